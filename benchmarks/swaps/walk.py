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

from sim2real_ros.ros.names import simulated_name
from sim2real_ros.ros.topics import STREAM, Topic

PERIOD = 0.02  # s
_TIMEOUT_SECONDS = 120
_COMMANDS = simulated_name("/joint_command")
_ODOMETRY = simulated_name("/odom")


class Walk:
    """A client of a live graph with a walking robot: requests swaps and times the commands."""

    def __init__(self, graph: Live, bundle: Path) -> None:
        self.graph = graph
        self.bundle = bundle
        self.client = graph.remote
        self._sent: list[int] = []
        self.client.subscribe(Topic(_COMMANDS, JointState, STREAM), self._on_command)
        self._faults = 0
        self.client.wait(lambda: len(self._sent) > 100, _TIMEOUT_SECONDS)
        self.take_figures()

    def _on_command(self, _: JointState, info: Any) -> None:
        # When the guard sent it, so that a pause of this process is no gap.
        self._sent.append(info["source_timestamp"])

    def _speed(self) -> float:
        """Return the mean speed (m/s) over a second. A lasting subscription would add load."""
        received: list[Odometry] = []
        subscription = self.client.subscribe(Topic(_ODOMETRY, Odometry, STREAM), received.append)
        self.client.wait(lambda: len(received) >= 100, 10)
        self.client.node.destroy_subscription(subscription)
        return round(float(np.mean([odom.twist.twist.linear.x for odom in received] or [0])), 2)

    def swap(self, **values: Any) -> tuple[bool, str, float]:
        """Set the policy node's parameters. Return success, any reason, and the time taken (s)."""
        self._recover()
        began = time.monotonic()
        texts = {name: str(value) for name, value in values.items()}
        answer = self.client.set_parameters("policy", texts, _TIMEOUT_SECONDS)
        accepted, reason = answer or (False, "no answer")
        return accepted, reason, time.monotonic() - began

    def _recover(self) -> None:
        """Restart after a fault, since swaps on a stopped robot would be too easy."""
        if self.graph.states[-1] == "fault":
            self.wait(2)
            self.graph.go(0.1)

    def run(self, command: list[Any]) -> int | None:
        """Run a command line while the walk goes on, and return its exit status."""
        with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
            self.client.wait(lambda: process.poll() is not None, _TIMEOUT_SECONDS)
            process.kill()
        return process.returncode

    def wait(self, seconds: float) -> None:
        """Let the robot walk for this long."""
        self.client.wait(bool, seconds)

    def take_figures(self) -> dict[str, Any]:
        """Return the gaps between commands and the faults since the last call, and the speed."""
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
        """Return the log's lines about faults and errors."""
        log = self.graph.processes.log.read_text()
        return [line for line in log.splitlines() if "fault: " in line or "Error" in line]

    def replayed(self) -> dict[str, Any]:
        """End the graph, replay its recording, and return whether that was identical."""
        self.graph.end()
        result = sim2real("replay", self.graph.run)
        return {key: result.get(key) for key in ("identical", "ticks", "gaps")}


@contextmanager
def walking(source: Path, folder: Path) -> Iterator[Walk]:
    """Start a graph in `folder` with the Go1 policy from `source`."""
    policies = folder / "policies"
    policies.mkdir()
    deployment = go1(source, policies)
    with live(folder, deployment, SITE) as graph:
        yield Walk(graph, Path(deployment["policy"]))
