"""Measures the time from starting `./run stop` or `./run halt` to the robot's stop.

.venv/bin/python benchmarks/stop.py

The shipped arm runs in the simulator. It is enabled before each request. The guard's time is when
its new state arrives here, and the answer's is when the command has exited.
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from campaign.live import private_graph
from campaign.robots import SITE, arm

from sim2real_ros.ros import topics
from sim2real_ros.ros.client import GraphClient
from sim2real_ros.ros.launch.supervisor import Supervisor

_RUN = Path(__file__).resolve().parent.parent / "run"
_TIMEOUT_SECONDS = 120.0
_WANTED_SECONDS = 0.5


def time_request(client: GraphClient, states: list[tuple[str, float]], verb: str) -> list[float]:
    """Enable the robot and run `./run VERB`. Return the guard's and the answer's time (s)."""

    def enable() -> bool:
        answer = client.call_guard("enable", _TIMEOUT_SECONDS)
        return bool(answer and answer[0])

    enabled = client.wait(enable, _TIMEOUT_SECONDS)
    if not (enabled and client.wait(lambda: states[-1][0] == "active", _TIMEOUT_SECONDS)):
        sys.exit(f"The robot did not start. Its states were {[state for state, _ in states]}.")
    began = time.monotonic()
    with subprocess.Popen([_RUN, verb], stdout=subprocess.DEVNULL) as command:
        client.wait(lambda: states[-1][0] != "active", _TIMEOUT_SECONDS)
    answered = time.monotonic()
    state, changed = states[-1]
    if command.returncode or state != "stopped":
        sys.exit(f"{verb} exited with {command.returncode}, and the state is {state}.")
    return [changed - began, answered - began]


def main() -> None:
    """Print the median and the longest times as JSON. Exit with 1 if a stop took too long."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--requests", type=int, default=20, help="of each kind")
    options = parser.parse_args()
    deployment = arm() | {"residual": None}
    deployment["robot"]["camera"] = None
    states: list[tuple[str, float]] = []
    figures = {}
    with (
        tempfile.TemporaryDirectory() as folder,
        private_graph(Path(folder), deployment, SITE) as (client, graph),
        Supervisor(graph, sys.stderr),
    ):
        client.subscribe(topics.STATE, lambda new: states.append((new.data, time.monotonic())))
        client.wait(lambda: states, _TIMEOUT_SECONDS)
        for verb in ("stop", "halt"):
            times = [time_request(client, states, verb) for _ in range(options.requests)]
            for name, seconds in zip(("guard", "answer"), zip(*times, strict=True), strict=True):
                figures[f"{verb}_{name}_median_s"] = round(statistics.median(seconds), 3)
                figures[f"{verb}_{name}_max_s"] = round(max(seconds), 3)
    print(json.dumps(figures))
    sys.exit(max(figures["stop_guard_max_s"], figures["halt_guard_max_s"]) > _WANTED_SECONDS)


if __name__ == "__main__":
    main()
