"""How often each observation term was outside the range that the policy was trained on."""

import itertools
import json
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np

from sim2real_ros.config.loaded import LoadedDeployment
from sim2real_ros.core.errors import InputError
from sim2real_ros.inputs.observation import RobotObservation
from sim2real_ros.policy.layout import MAIN_INPUT
from sim2real_ros.policy.loaded_policy import LoadedPolicy
from sim2real_ros.recording.bag_topics import TICK
from sim2real_ros.recording.message_codec import decode_message
from sim2real_ros.recording.recorded_run import find_recording
from sim2real_ros.robot.signals import JointSample, Vector
from sim2real_ros.tools.report.runs import Run

_MAX_RUNS = 12
_MAX_TICKS_PER_RUN = 3000
# A sample of training does not reach the ends of its range. So each range is widened by this
# fraction of the widest range in its term, and by at least the minimum.
_MARGIN_FRACTION = 0.1
_MIN_MARGIN = 0.01


def recorded_observations(runs: list[Run], fingerprint: str, size: int) -> Vector:
    """Return one policy's first observations in a few evenly spread runs, shape (ticks, size)."""
    rows: list[Vector] = []
    for index in np.unique(np.linspace(0, len(runs) - 1, _MAX_RUNS).round().astype(int)):
        # The quota may have removed this run's bags.
        with suppress(InputError):
            observations = _read_observations(runs[index], fingerprint, size)
            rows += list(itertools.islice(observations, _MAX_TICKS_PER_RUN))
    return np.reshape(rows, (-1, size))


def _read_observations(run: Run, fingerprint: str, size: int) -> Iterator[Vector]:
    if (recording := find_recording(run.folder)) is None:
        return
    for channel, content, _ in recording.messages({recording.topic_name(TICK)}):
        with suppress(ValueError, KeyError, TypeError):
            tick = json.loads(decode_message(channel, content).data)
            observation = tick["observation"]
            if observation and len(observation) == size and tick["fingerprint"] == fingerprint:
                yield np.array(observation, float)


def out_of_range_by_term(
    loaded: LoadedDeployment, reference: Vector, recorded: Vector
) -> list[dict[str, Any]]:
    """For each term, return the fraction of `recorded` ticks outside the range of `reference`.

    Both have shape (ticks, size). Of a term with a history, only the newest frame counts.
    """
    policy = LoadedPolicy(loaded.bundle, loaded.model)
    home = loaded.bundle.servo.home
    # The terms' sizes are known after one step.
    policy.step(RobotObservation(JointSample(0, home, 0 * home)))
    stack = policy.observation_builder.stacks[MAIN_INPUT]
    rows = []
    for term, columns in zip(stack.terms, stack.columns(), strict=True):
        # The runtime keeps a command within the ranges that the bundle states.
        if term.term == "velocity_command" and loaded.bundle.layout.commands.velocity:
            continue
        newest = columns[-1]
        values = recorded[:, newest]
        low, high = reference[:, newest].min(axis=0), reference[:, newest].max(axis=0)
        margin = max(_MARGIN_FRACTION * (high - low).max(), _MIN_MARGIN)
        excess = np.nan_to_num(np.maximum(low - values, values - high), nan=np.inf)
        worst = int(excess.max(axis=0).argmax())
        rows.append(
            {
                "term": term.term,
                "outside": round(float((excess > margin).any(axis=1).mean()), 4),
                "index": int(newest[worst]),
                "known": [round(float(end[worst]), 4) for end in (low, high)],
                "seen": [round(float(end(values[:, worst])), 4) for end in (np.nanmin, np.nanmax)],
            }
        )
    return rows
