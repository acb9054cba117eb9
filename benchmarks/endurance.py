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

# Memory growth is counted from this time on, or from a quarter of a shorter run.
_WARM_SECONDS = 300


def run(client: GraphClient, processes: Processes, minutes: float) -> None:
    """Keep the robot active for this long, and print its stops, successes and memory growth."""
    states: list[str] = []
    outcomes: list[dict[str, float]] = []
    client.subscribe(topics.STATE, lambda state: states.append(state.data))
    client.subscribe(topics.OUTCOME, lambda outcome: outcomes.append(json.loads(outcome.data)))
    if not client.wait(lambda: "active" in states, 120):
        raise TimeoutError(processes.log.read_text())
    began = time.monotonic()
    memory = []
    for seconds in (min(_WARM_SECONDS, 15 * minutes), 60 * minutes):
        while (left := began + seconds - time.monotonic()) > 0:
            # After a false stop the run goes on, so that they can be counted.
            if client.wait(lambda: states[-1] != "active", left):
                client.call_guard("reset", 10)
                client.call_guard("enable", 10)
                client.wait(lambda: states[-1] == "active", 5)
        memory.append(processes.resident_mb())
    print(f"{minutes:g} minutes, {states.count('fault')} stops.")
    print(*(line for line in processes.log.read_text().splitlines() if "fault:" in line), sep="\n")
    if outcomes:
        successes = sum(outcome["success"] for outcome in outcomes)
        version = outcomes[-1]["residual_version"]
        print(f"{successes} of {len(outcomes)} attempts succeeded; residual version {version}.")
    warm, last = ({**sizes, "all": sum(sizes.values())} for sizes in memory)
    for name in warm:
        growth = last[name] / warm[name] - 1
        print(f"{name}: {warm[name]:.0f} MB when warm, {last[name]:.0f} at the end, {growth:+.1%}")


def main() -> None:
    """Run the insertion, or a walking Go1."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("subject")
    parser.add_argument("--minutes", type=float, default=20)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder, site = Path(scratch), robots.SITE
        if options.subject == "insertion":
            deployment = robots.arm()
            site = yaml.safe_load(shipped_config("sites/hard.yaml").read_text())
        else:
            deployment = robots.go1(Path(options.subject).resolve(), folder)
        with private_graph(folder, deployment | {"autostart": True}, site) as (client, graph):
            processes = Processes(graph, folder / "log")
            try:
                run(client, processes, options.minutes)
            finally:
                processes.end()


if __name__ == "__main__":
    main()
