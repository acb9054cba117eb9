"""Checks that long live runs, and an incident from the middle of each, replay exactly."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import yaml
from campaign import robots
from delays.cases import rough_site
from mcap.reader import make_reader
from rosbags.highlevel import AnyReader

from replays.graphs import live, sim2real
from sim2real_ros.core.packages import shipped_config
from sim2real_ros.ros import topics

_RECURRENT = "unitree_rl_gym_g1_lstm"


def go1(root: Path, folder: Path) -> Iterator[str]:
    """Replay a Go1 that walks with delay prediction."""
    deployment = robots.go1(root / "playground_go1", folder)
    return _run_and_replay("Go1 at 60 ms", folder, deployment, rough_site(True, 0.04, 0.02), 300)


def recurrent(root: Path, folder: Path) -> Iterator[str]:
    """Replay a G1 whose policy has an LSTM."""
    deployment = {
        "format": 1,
        "robot": {"model": str(root / _RECURRENT / "robot.xml")},
        "policy": str(robots.bundle(root / _RECURRENT, _RECURRENT, folder)),
        "limits": {"velocity": 30},
        "task": {"kind": "walk", "seconds": 3600},
    }
    return _run_and_replay("G1, recurrent", folder, deployment, robots.SITE, 205)


def insertion(_: Path, folder: Path) -> Iterator[str]:
    """Replay insertions during which a residual is learned."""
    site = yaml.safe_load(shipped_config("sites/hard.yaml").read_text())
    return _run_and_replay("insertion, learning", folder, robots.arm(), site, 505)


def _run_and_replay(
    name: str, folder: Path, deployment: dict[str, Any], site: dict[str, Any], seconds: float
) -> Iterator[str]:
    delays: list[float] = []
    with live(folder, deployment, site) as graph:
        graph.remote.subscribe(topics.DELAY, lambda delay: delays.append(1e3 * delay.data))
        graph.go(seconds / 2)
        _, incident = graph.remote.request_snapshot(30) or (False, "")
        graph.go(seconds / 2)
        graph.end()
    spread = np.nanpercentile(delays, [0, 50, 100]).round(1)
    yield f"{name}: {graph.states.count('fault')} faults; min, median and max delay {spread} ms"
    for part, path in (("run", graph.run), ("incident", Path(incident))):
        result = sim2real("replay", path)
        promotions = sum("is live" in entry["event"] for entry in result["timeline"])
        yield (
            f"  {part}: identical {result['identical']}, {result['ticks']} ticks, "
            f"{result['commands']} commands, gaps {result['gaps']}, {promotions} changes of "
            f"weights, {_topics_read(path)} topics read by rosbags and mcap; "
            f"{result['seconds'] / result['wall_s']:.1f} x real time"
        )


def _topics_read(run: Path) -> int:
    """Count the topics that rosbags decodes from the bag alone. 0 if mcap lists others."""
    with AnyReader(sorted(run.glob("bag-*"))) as bag:
        read = {c.topic for c, _, data in bag.messages() if bag.deserialize(data, c.msgtype)}
    listed = set()
    for file in run.glob("bag-*/*.mcap"):
        with file.open("rb") as stream:
            listed |= {channel.topic for _, channel, _ in make_reader(stream).iter_messages()}
    return len(read) if read == listed else 0
