"""Runs the live graph on the hard site with 640x480 images, and its learner as if remote.

sudo .venv/bin/python benchmarks/remote_learning.py

Robot and learner each get a network namespace, joined only to each other, and the learner cannot
see the robot's folder or the shipped files. It is killed once, and its link is cut once.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from campaign.robots import arm
from learners.cases import site
from replays.graphs import Live, live, sim2real

from sim2real_ros.core.packages import shipped_config
from sim2real_ros.ros import topics

_ROBOT = "10.77.0.1"
_WORKSTATION = "10.77.0.2"
_INSIDE = "--inside-its-namespace"


def ip(arguments: str, holder: subprocess.Popen[bytes] | None = None) -> None:
    """Run `ip` here, or in the network namespace of the process `holder`."""
    enter = ["nsenter", f"--target={holder.pid}", "--net"] if holder else []
    subprocess.run([*enter, "ip", *arguments.split()], check=True)


@contextmanager
def workstation(hidden: list[Path]) -> Iterator[subprocess.Popen[bytes]]:
    """Create the learner's namespaces, and yield a process that holds them open."""
    hide = 'for each; do mount -t tmpfs none "$each"; done; echo ready; exec cat'
    line = ["unshare", "--net", "--mount", "sh", "-c", hide, "sh", *map(str, hidden)]
    with subprocess.Popen(line, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        holder.stdout.readline()
        ip(f"link add name robot0 type veth peer name remote0 netns {holder.pid}")
        for name, address, where in (("robot0", _ROBOT, None), ("remote0", _WORKSTATION, holder)):
            for arguments in ("link set lo up", f"address add {address}/24 dev {name}"):
                ip(arguments, where)
            ip(f"link set {name} up", where)
        yield holder


def start_learner(holder: subprocess.Popen[bytes], folder: str) -> subprocess.Popen[bytes]:
    """Start `sim2real learner` in the namespaces of `holder`."""
    enter = ["nsenter", f"--target={holder.pid}", "--net", "--mount"]
    line = [*enter, sys.executable, "-m", "sim2real_ros.cli.main", "learner", "-o", folder]
    environment = {key: os.environ[key] for key in os.environ if not key.endswith("PROFILES_FILE")}
    return subprocess.Popen(line, env=environment | {"ROS_STATIC_PEERS": _ROBOT})


class ProgressMonitor:
    """Collects the outcomes and the diagnostics of a live graph."""

    def __init__(self, graph: Live) -> None:
        self._graph = graph
        self.outcomes: list[dict[str, Any]] = []
        self.values: dict[str, str] = {}
        graph.remote.subscribe(topics.OUTCOME, lambda x: self.outcomes.append(json.loads(x.data)))
        graph.remote.subscribe(topics.DIAGNOSTICS, self._on_diagnostics)

    def _on_diagnostics(self, message: Any) -> None:
        self.values |= {x.key: x.value for status in message.status for x in status.values}

    def run_stage(self, name: str, seconds: float = 0.0, attempts: int = 0) -> None:
        """Let the graph run for at least that long and that many attempts, and print a summary."""
        self.outcomes.clear()
        end = time.monotonic() + seconds
        while time.monotonic() < end or len(self.outcomes) < attempts:
            self._graph.go(0.5)
        cycles = [outcome["seconds"] for outcome in self.outcomes if outcome["success"]]
        print(
            f"{name}: {len(cycles)} of {len(self.outcomes)}, mean cycle "
            f"{sum(cycles) / max(len(cycles), 1):.2f} s, version {self.values['residual_version']} "
            f"live, {self._graph.states.count('fault')} faults so far",
            flush=True,
        )


def main() -> None:
    """Enter a private network namespace, and run the stages there."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--attempts", type=int, default=100)
    parser.add_argument(_INSIDE, action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if not options.inside_its_namespace:
        os.execvp("unshare", ["unshare", "--net", sys.executable, *sys.argv, _INSIDE])
    deployment = arm() | {
        "residual": {"learner": "hindsight", "remote": True},
        "allow_remote": True,
    }
    conditions = site("hard") | {"camera_size": [640, 480]}
    with (
        tempfile.TemporaryDirectory() as robot,
        tempfile.TemporaryDirectory() as learner_folder,
        workstation([Path(robot), shipped_config("policies"), shipped_config("robots")]) as holder,
        live(Path(robot), deployment, conditions) as graph,
    ):
        monitor = ProgressMonitor(graph)
        learner = start_learner(holder, learner_folder)
        try:
            monitor.run_stage("learning, 0 to 90 s", 90)
            learner.kill()
            learner.wait()
            print(f"killed after {monitor.values.get('updates')} updates")
            learner = start_learner(holder, learner_folder)
            monitor.run_stage("learning, 90 to 180 s", 90)
            print(f"{monitor.values['updates']} updates, keeping up {monitor.values['keeping_up']}")
            ip("link set robot0 down")
            monitor.run_stage("link cut for 30 s", 30)
            ip("link set robot0 up")
            monitor.run_stage("learning, 210 to 300 s", 90)
            graph.remote.set_policy_parameters({"residual.mode": "frozen"}, 10)
            monitor.run_stage("frozen", attempts=options.attempts)
        finally:
            learner.terminate()
            learner.wait()
        graph.end()
        files = sorted(path.name for path in Path(learner_folder, "residual").iterdir())
        print(f"the workstation has {files}")
        replayed = sim2real("replay", graph.run)
        print("replay:", {key: replayed[key] for key in ("identical", "ticks", "gaps")})


if __name__ == "__main__":
    main()
