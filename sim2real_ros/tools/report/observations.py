"""How often each term of the observation was outside the range that the policy knows."""

import itertools
import json
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import numpy as np

from sim2real_ros.config.loaded import LoadedDeployment
from sim2real_ros.core.errors import InputError
from sim2real_ros.policy.layout import MAIN_INPUT
from sim2real_ros.policy.loaded_policy import LoadedPolicy
from sim2real_ros.policy.situation import RobotObservation
from sim2real_ros.recording.bag_topics import TICK
from sim2real_ros.recording.message_codec import decode_message
from sim2real_ros.recording.recorded_run import find_recording
from sim2real_ros.robot.signals import JointSample, Vector
from sim2real_ros.tools.report.runs import Run

_MOST_RUNS, _MOST_TICKS = 12, 3000
# A sample of training does not show its very ends, so a range is widened by this share of its
# term's widest, and by no less than the second.
_SLACK, _LEAST_SLACK = 0.1, 0.01


def recorded_observations(runs: list[Run], fingerprint: str, size: int) -> Vector:
    """(ticks, size): the first ticks of a few runs, which are spread evenly over all of them."""
    rows = []
    for place in np.unique(np.linspace(0, len(runs) - 1, _MOST_RUNS).round().astype(int)):
        # The quota may have removed its bags.
        with suppress(InputError):
            rows += list(itertools.islice(_observed(runs[place], fingerprint, size), _MOST_TICKS))
    return np.reshape(rows, (-1, size))


def _observed(run: Run, fingerprint: str, size: int) -> Iterable[Vector]:
    recording = find_recording(run.folder)
    for channel, content, _ in (
        recording.messages({recording.topic_name(TICK)}) if recording else ()
    ):
        with suppress(ValueError, KeyError, TypeError):
            tick = json.loads(decode_message(channel, content).data)
            seen = tick["observation"]
            if seen and len(seen) == size and tick["fingerprint"] == fingerprint:
                yield np.array(seen, float)


def out_of_range_by_term(
    loaded: LoadedDeployment, known: Vector, seen: Vector
) -> list[dict[str, Any]]:
    """`known` and `seen` have an observation in each row. Of a history, the newest frame counts."""
    policy, home = LoadedPolicy(loaded.bundle, loaded.model), loaded.bundle.servo.home
    policy.step(RobotObservation(JointSample(0, home, 0 * home)))
    stack, rows = policy.observer.stacks[MAIN_INPUT], []
    for term, columns in zip(stack.terms, stack.columns(), strict=True):
        # The runtime keeps a command within the ranges that the bundle states.
        if term.term == "velocity_command" and loaded.bundle.layout.commands.velocity:
            continue
        own, values = known[:, columns[-1]], seen[:, columns[-1]]
        low, high = own.min(axis=0), own.max(axis=0)
        slack = max(_SLACK * (high - low).max(), _LEAST_SLACK)
        excess = np.nan_to_num(np.maximum(low - values, values - high), nan=np.inf)
        worst = int(excess.max(axis=0).argmax())
        rows.append(
            {
                "term": term.term,
                "outside": round(float((excess > slack).any(axis=1).mean()), 4),
                "index": int(columns[-1][worst]),
                "known": [round(float(each[worst]), 4) for each in (low, high)],
                "seen": [round(float(f(values[:, worst])), 4) for f in (np.nanmin, np.nanmax)],
            }
        )
    return rows
