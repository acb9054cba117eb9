"""Kills a whole graph at random moments, and checks that what it had recorded replays."""

import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from campaign import robots
from rosbags.highlevel import AnyReader

from replays.graphs import live, sim2real
from sim2real_ros.recording.recorded_run import find_recording

_KILLS = 50


def kills(_: Path, scratch: Path) -> Iterator[str]:
    """Report how many killed runs replay and can be repaired, and how much of each is lost."""
    rng = np.random.default_rng(0)
    losses = []
    replayed = repaired = 0
    deployment = robots.arm() | {"residual": None}
    for number in range(_KILLS):
        (folder := scratch / str(number)).mkdir()
        with live(folder, deployment, robots.SITE) as graph:
            graph.go(rng.uniform(0, 3))
            graph.processes.children["recorder"].kill()
            killed_at = time.time_ns()
        result = sim2real("replay", graph.run)
        replayed += bool(result["identical"] and result["ticks"])
        pages = find_recording(graph.run).messages({"/sim2real/policy/journal"})
        losses.append((killed_at - max((page.time for page in pages), default=0)) / 1e9)
        sim2real("replay", graph.run, "--repair")
        with AnyReader(sorted(graph.run.glob("bag-*"))) as bag:
            repaired += sum(1 for _ in bag.messages()) == bag.message_count > 0
    yield (
        f"{replayed} of {_KILLS} killed runs replay, and {repaired} open in rosbags once repaired. "
        f"The replay ends {np.median(losses):.2f} s before the kill, and at most {max(losses):.2f}."
    )
