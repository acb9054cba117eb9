"""The long runs in docs/results.md: a healthy robot must not be stopped, nor memory grow.

.venv/bin/python benchmarks/endurance.py insertion
.venv/bin/python benchmarks/endurance.py GO1_FOLDER
"""

import argparse
import json
import tempfile
import time
from pathlib import Path

import yaml
from campaign import robots
from campaign.live import private_graph
from campaign.processes import Processes

from sim2real_ros.core.packages import shipped_config
from sim2real_ros.ros import topics
from sim2real_ros.ros.client import GraphClient

_WARM_SECONDS = 300


def run(remote: GraphClient, processes: Processes, minutes: float) -> None:
    states: list[str] = []
    outcomes: list[dict[str, float]] = []
    remote.subscribe(topics.STATE, lambda state: states.append(state.data))
    remote.subscribe(topics.OUTCOME, lambda outcome: outcomes.append(json.loads(outcome.data)))
    if not remote.wait(lambda: "active" in states, 120):
        raise TimeoutError(processes.log.read_text())
    began, memory = time.monotonic(), []
    for seconds in (min(_WARM_SECONDS, 15 * minutes), 60 * minutes):
        while (left := began + seconds - time.monotonic()) > 0:
            # After a false stop the run goes on, so that they can be counted.
            if remote.wait(lambda: states[-1] != "active", left):
                remote.call_guard("reset", 10)
                remote.call_guard("enable", 10)
                remote.wait(lambda: states[-1] == "active", 5)
        memory.append(processes.resident_mb())
    print(f"{minutes:g} minutes, {states.count('fault')} stops.")
    print(*(line for line in processes.log.read_text().splitlines() if "fault:" in line), sep="\n")
    if outcomes:
        successes, version = (
            sum(each["success"] for each in outcomes),
            outcomes[-1]["residual_version"],
        )
        print(f"{successes} of {len(outcomes)} attempts succeeded; residual version {version}.")
    warm, last = ({**each, "all": sum(each.values())} for each in memory)
    for name in warm:
        growth = last[name] / warm[name] - 1
        print(f"{name}: {warm[name]:.0f} MB when warm, {last[name]:.0f} at the end, {growth:+.1%}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what")
    parser.add_argument("--minutes", type=float, default=20)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder, site = Path(scratch), robots.SITE
        if options.what == "insertion":
            deployment, site = (
                robots.arm(),
                yaml.safe_load(shipped_config("sites/hard.yaml").read_text()),
            )
        else:
            deployment = robots.go1(Path(options.what).resolve(), folder)
        with private_graph(folder, deployment | {"autostart": True}, site) as (remote, graph):
            processes = Processes(graph, folder / "log", rigged=False)
            try:
                run(remote, processes, options.minutes)
            finally:
                processes.end()


if __name__ == "__main__":
    main()
