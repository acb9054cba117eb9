"""Go1 walking in a live graph, and the time between its commands as another process sees it."""

import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from campaign.robots import SITE, go1
from nav_msgs.msg import Odometry
from replays.graphs import Live, live, sim2real
from sensor_msgs.msg import JointState

from sim2real_ros.ros.topics import STREAM, Topic

PERIOD = 0.02
_PATIENCE = 120


class Walk:
    def __init__(self, graph: Live, bundle: Path) -> None:
        self.graph, self.bundle, self.remote = graph, bundle, graph.remote
        self._sent: list[int] = []
        self.remote.node.create_subscription(JointState, "/joint_command", self._note, STREAM)
        self._faults = 0
        self.remote.wait(lambda: len(self._sent) > 100, _PATIENCE)
        self.take()

    def _note(self, _: JointState, info: Any) -> None:
        # When the guard sent it, so that a pause of this process is no gap.
        self._sent.append(info["source_timestamp"])

    def _speed(self) -> float:
        """Over a second. Listening all the time would load the machine."""
        heard: list[Odometry] = []
        subscription = self.remote.subscribe(Topic("/odom", Odometry, STREAM), heard.append)
        self.remote.wait(lambda: len(heard) >= 100, 10)
        self.remote.node.destroy_subscription(subscription)
        return round(float(np.mean([each.twist.twist.linear.x for each in heard] or [0])), 2)

    def swap(self, **values: Any) -> tuple[bool, str, float]:
        """Whether it was made, the reason if not, and the seconds until the answer."""
        self._recover()
        began = time.monotonic()
        texts = {name: str(value) for name, value in values.items()}
        answer = self.remote.set_parameters("policy", texts, _PATIENCE) or (False, "no answer")
        return *answer, time.monotonic() - began

    def _recover(self) -> None:
        """A fault is counted, and must not make the swaps after it easy ones."""
        if self.graph.states[-1] == "fault":
            self.go(2)
            self.graph.go(0.1)

    def run(self, command: list[Any]) -> int | None:
        with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
            self.remote.wait(lambda: process.poll() is not None, _PATIENCE)
            process.kill()
        return process.returncode

    def go(self, seconds: float) -> None:
        self.remote.wait(bool, seconds)

    def take(self) -> dict[str, Any]:
        """The figures since the last call."""
        gaps = np.diff(self._sent) / 1e9 / PERIOD
        figures = {
            "seconds": round(float(gaps.sum() * PERIOD), 1),
            "longest_gap_periods": round(float(gaps.max(initial=0)), 2),
            "gaps_over_2_periods": int((gaps > 2).sum()),
            "faults": self.graph.states.count("fault") - self._faults,
        }
        del self._sent[:-1]
        self._faults = self.graph.states.count("fault")
        figures["speed_at_the_end"] = self._speed()
        return figures

    def faults(self) -> list[str]:
        log = self.graph.processes.log.read_text()
        return [line for line in log.splitlines() if "fault: " in line or "Error" in line]

    def replayed(self) -> dict[str, Any]:
        self.graph.end()
        result = sim2real("replay", self.graph.run)
        return {key: result.get(key) for key in ("identical", "ticks", "gaps")}


@contextmanager
def walking(source: Path, folder: Path) -> Iterator[Walk]:
    (policies := folder / "policies").mkdir()
    deployment = go1(source, policies)
    with live(folder, deployment, SITE) as graph:
        yield Walk(graph, Path(deployment["policy"]))
