"""The live graph on the hard site with 640x480 images, and its learner on "another machine".

sudo .venv/bin/python benchmarks/remote_learning.py

Robot and learner each get a network namespace, joined only to each other, and the learner cannot
see the robot's folder or the shipped files. On the way it is killed once, and its link is cut once.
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

_ROBOT, _WORKSTATION = "10.77.0.1", "10.77.0.2"
_INSIDE = "--inside-its-namespace"


def ip(words: str, holder: subprocess.Popen[bytes] | None = None) -> None:
    there = ["nsenter", f"--target={holder.pid}", "--net"] if holder else []
    subprocess.run([*there, "ip", *words.split()], check=True)


@contextmanager
def workstation(hidden: list[Path]) -> Iterator[subprocess.Popen[bytes]]:
    """Gives a process that holds its namespaces open."""
    hide = 'for each; do mount -t tmpfs none "$each"; done; echo ready; exec cat'
    line = ["unshare", "--net", "--mount", "sh", "-c", hide, "sh", *map(str, hidden)]
    with subprocess.Popen(line, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        holder.stdout.readline()
        ip(f"link add name robot0 type veth peer name station0 netns {holder.pid}")
        for name, address, where in (("robot0", _ROBOT, None), ("station0", _WORKSTATION, holder)):
            for words in ("link set lo up", f"address add {address}/24 dev {name}"):
                ip(words, where)
            ip(f"link set {name} up", where)
        yield holder


def start_learner(holder: subprocess.Popen[bytes], folder: str) -> subprocess.Popen[bytes]:
    there = ["nsenter", f"--target={holder.pid}", "--net", "--mount"]
    line = [*there, sys.executable, "-m", "sim2real_ros.cli.main", "learner", "-o", folder]
    environment = {k: x for k, x in os.environ.items() if not k.endswith("PROFILES_FILE")}
    return subprocess.Popen(line, env=environment | {"ROS_STATIC_PEERS": _ROBOT})


class Watch:
    def __init__(self, graph: Live) -> None:
        self._graph = graph
        self.outcomes: list[dict[str, Any]] = []
        self.values: dict[str, str] = {}
        graph.remote.subscribe(topics.OUTCOME, lambda x: self.outcomes.append(json.loads(x.data)))
        graph.remote.subscribe(topics.DIAGNOSTICS, self._on_diagnostics)

    def _on_diagnostics(self, message: Any) -> None:
        self.values |= {x.key: x.value for status in message.status for x in status.values}

    def stage(self, name: str, seconds: float = 0.0, attempts: int = 0) -> None:
        self.outcomes.clear()
        end = time.monotonic() + seconds
        while time.monotonic() < end or len(self.outcomes) < attempts:
            self._graph.go(0.5)
        cycles = [each["seconds"] for each in self.outcomes if each["success"]]
        print(
            f"{name}: {len(cycles)} of {len(self.outcomes)}, mean cycle "
            f"{sum(cycles) / max(len(cycles), 1):.2f} s, version {self.values['residual_version']} "
            f"live, {self._graph.states.count('fault')} faults so far",
            flush=True,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--attempts", type=int, default=100)
    parser.add_argument(_INSIDE, action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if not options.inside_its_namespace:
        os.execvp("unshare", ["unshare", "--net", sys.executable, *sys.argv, _INSIDE])
    deployment = arm() | {"residual": {"learner": "hindsight", "remote": True}}
    conditions = site("hard") | {"camera_size": [640, 480]}
    with (
        tempfile.TemporaryDirectory() as robot,
        tempfile.TemporaryDirectory() as own,
        workstation([Path(robot), shipped_config("policies"), shipped_config("robots")]) as holder,
        live(Path(robot), deployment, conditions) as graph,
    ):
        watch, learner = Watch(graph), start_learner(holder, own)
        try:
            watch.stage("learning, 0 to 90 s", 90)
            learner.kill()
            learner.wait()
            print(f"killed after {watch.values.get('updates')} updates")
            learner = start_learner(holder, own)
            watch.stage("learning, 90 to 180 s", 90)
            print(f"{watch.values['updates']} updates, keeping up {watch.values['keeping_up']}")
            ip("link set robot0 down")
            watch.stage("link cut for 30 s", 30)
            ip("link set robot0 up")
            watch.stage("learning, 210 to 300 s", 90)
            graph.remote.set_policy_parameters({"residual.mode": "frozen"}, 10)
            watch.stage("frozen", attempts=options.attempts)
        finally:
            learner.terminate()
            learner.wait()
        graph.end()
        print(f"the workstation has {sorted(x.name for x in Path(own, 'residual').iterdir())}")
        replayed = sim2real("replay", graph.run)
        print("replay:", {key: replayed[key] for key in ("identical", "ticks", "gaps")})


if __name__ == "__main__":
    main()
