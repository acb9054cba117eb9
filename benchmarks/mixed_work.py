"""The live hour in docs/results.md: healthy robots at varied work must never be stopped falsely.

.venv/bin/python benchmarks/mixed_work.py GO1_FOLDER UR10_FOLDER

Three robots run in turn, with default limits and `delay: auto`, while an operator uses the command
line: the shipped arm inserts and learns, Go1 follows a joystick, and a UR10 shuttles between goals.
"""

import argparse
import random
import shutil
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path
from typing import Any

import yaml
from campaign import robots
from geometry_msgs.msg import Twist
from replays.graphs import Live, live
from swaps.variants import variant

from sim2real_ros.core.packages import shipped_config
from sim2real_ros.ros.topics import NEWEST, Topic

_PAUSE_SECONDS = (5, 25)  # the range of the time between two actions of the operator
_TIMEOUT_SECONDS = 60
_JOYSTICK_PERIOD_SECONDS = 0.1
_JOYSTICK_HOLD_SECONDS = 4  # the mean time for which the stick stays in one place
# x, y, z in m and qw, qx, qy, qz, within the UR10's trained ranges.
_SHUTTLE_GOALS = [[0.45, y, 0.3, 0.7071, 0, 0.7071, 0] for y in (-0.15, 0.15)]


class Operator:
    """Runs `sim2real` commands against a live graph, and counts them by name and outcome."""

    def __init__(self, graph: Live, bundles: list[Path], rng: random.Random) -> None:
        self._graph = graph
        self._bundles = bundles
        self._rng = rng
        self.counts = Counter[str]()

    def act(self) -> None:
        """Do one thing, chosen at random."""
        action = self._rng.choice(("status", "snapshot", "pause", "swap"))
        if action == "pause":
            self._run("stop")
            self._graph.remote.wait(bool, self._rng.uniform(2, 4))
            self._run("enable")
        elif action == "swap":
            self._bundles.reverse()
            self._run("swap", str(self._bundles[0]))
        else:
            self._run(action)

    def _run(self, *arguments: str) -> None:
        command = [sys.executable, "-m", "sim2real_ros.cli.main", *arguments, "--json"]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
            self._graph.remote.wait(lambda: process.poll() is not None, _TIMEOUT_SECONDS)
            process.kill()
            answer = process.communicate()[0]
        self.counts[arguments[0] + (" refused" if process.returncode else "")] += 1
        if process.returncode:
            print(f"{arguments[0]}: {answer.strip():.300}", flush=True)


def start_joystick(graph: Live, rng: random.Random) -> None:
    """Publish a velocity command that changes every few seconds, and is sometimes zero."""
    publisher = graph.remote.advertise(Topic("/cmd_vel", Twist, NEWEST))
    twist = Twist()

    def publish() -> None:
        if rng.random() < _JOYSTICK_PERIOD_SECONDS / _JOYSTICK_HOLD_SECONDS:
            size = rng.choice((0, 1, 1, 1))
            twist.linear.x = size * rng.uniform(-0.4, 0.7)
            twist.linear.y = size * rng.uniform(-0.3, 0.3)
            twist.angular.z = size * rng.uniform(-0.8, 0.8)
        publisher.publish(twist)

    graph.remote.node.create_timer(_JOYSTICK_PERIOD_SECONDS, publish)


def describe_work(name: str, options: argparse.Namespace, folder: Path) -> tuple[Any, Any]:
    """Return one robot's deployment and site. Its bundle is put in `folder`."""
    if name == "insertion":
        deployment = robots.arm()
        copy = folder / "bundle"
        copy.symlink_to(deployment["policy"])
        site = yaml.safe_load(shipped_config("sites/hard.yaml").read_text())
        return deployment | {"policy": str(variant(copy, "insertion"))}, site
    if name == "go1":
        deployment = robots.go1(options.go1.resolve(), folder)
        del deployment["task"], deployment["stop"]
        return deployment, robots.SITE | {"delay": {"command": 0.02}}
    # A real UR10's torque. At the 87 N m of its training, the policy can make the arm collapse.
    model = folder / "ur10.xml"
    model.write_text((options.ur10 / "robot.xml").read_text().replace('"-87 87"', '"-330 330"'))
    deployment = {
        "format": 1,
        "robot": {"model": str(model)},
        "policy": str(robots.bundle(options.ur10, "isaaclab_ur10_reach", folder)),
        "limits": {"velocity": 2},  # its model states none
        "task": {"kind": "reach", "seconds": 3, "goals": _SHUTTLE_GOALS},
    }
    return deployment, robots.SITE


def work(name: str, options: argparse.Namespace, folder: Path) -> int:
    """Run one robot, print what was done, and return the number of faults."""
    rng = random.Random(options.seed)
    (folder / "policies").mkdir()
    deployment, site = describe_work(name, options, folder / "policies")
    bundle = Path(deployment["policy"])
    with live(folder, deployment, site) as graph:
        if name == "go1":
            start_joystick(graph, rng)
        operator = Operator(graph, [bundle, variant(bundle, "copy")], rng)
        began = time.monotonic()
        while time.monotonic() - began < 60 * options.minutes:
            graph.go(rng.uniform(*_PAUSE_SECONDS))
            operator.act()
        minutes, faults = (time.monotonic() - began) / 60, graph.states.count("fault")
        print(f"{name}: {minutes:.1f} minutes, {faults} faults, {dict(operator.counts)}")
        log = graph.processes.log.read_text().splitlines()
        print(*(line for line in log if "fault:" in line), sep="\n", flush=True)
    return faults


def main() -> None:
    """Run each robot in turn. Exit with 1 if any had a fault."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("go1", type=Path)
    parser.add_argument("ur10", type=Path)
    parser.add_argument("--minutes", type=float, default=20, help="for each robot")
    parser.add_argument("--only", choices=("insertion", "go1", "ur10"))
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    faults = 0
    for name in [options.only] if options.only else ("insertion", "go1", "ur10"):
        folder = Path(tempfile.mkdtemp())
        if count := work(name, options, folder):
            print(f"Its log and its recording are kept in {folder}.")
        else:
            shutil.rmtree(folder)
        faults += count
    sys.exit(bool(faults))


if __name__ == "__main__":
    main()
