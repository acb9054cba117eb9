"""Runs a simulated graph of real nodes, and measures `sim2real` commands on what it recorded."""

import json
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from campaign.live import private_graph
from campaign.processes import Processes

from sim2real_ros.ros import topics
from sim2real_ros.ros.client import GraphClient

# A command runs under this small process, since a child's peak memory starts at its parent's.
_MEMORY_WRAPPER = (
    "import resource as r, subprocess as s, sys; "
    "s.run(sys.argv[1:]); print(r.getrusage(r.RUSAGE_CHILDREN).ru_maxrss)"
)


@dataclass
class Live:
    """A running graph: a client of it, its processes, its run folder and the guard's states."""

    remote: GraphClient
    processes: Processes
    run: Path
    states: list[str] = field(default_factory=list)

    def go(self, seconds: float) -> None:
        """Let the robot run for this long, and reset and enable it after each fault."""
        end = time.monotonic() + seconds
        while (left := end - time.monotonic()) > 0:
            if self.remote.wait(lambda: self.states[-1] == "fault", left):
                self.remote.call_guard("reset", 10)
                self.remote.call_guard("enable", 10)
                self.remote.wait(lambda: self.states[-1] == "active", 5)

    def end(self) -> None:
        """Shut the nodes down in order, as Ctrl-C does."""
        for child in self.processes.children.values():
            child.terminate()
            child.wait()


@contextmanager
def live(folder: Path, deployment: dict[str, Any], site: dict[str, Any]) -> Iterator[Live]:
    """Start a recording graph in a private DDS domain, and wait until the policy drives."""
    keys = {"autostart": True, "record": {"dir": "runs"}}
    with private_graph(folder, deployment | keys, site) as (remote, graph):
        running = Live(remote, Processes(graph, folder / "log"), graph.run)
        try:
            remote.subscribe(topics.STATE, lambda state: running.states.append(state.data))
            if not remote.wait(lambda: "active" in running.states, 120):
                raise TimeoutError(running.processes.log.read_text())
            yield running
        finally:
            running.processes.end()


def sim2real(*arguments: object) -> dict[str, Any]:
    """Run a command. Return its JSON, plus `wall_s` and the `peak_mb` of its largest process."""
    command = [sys.executable, "-m", "sim2real_ros.cli.main", *map(str, arguments), "--json"]
    began = time.monotonic()
    done = subprocess.run([sys.executable, "-c", _MEMORY_WRAPPER, *command], capture_output=True)
    *output, peak_kb = done.stdout.splitlines()
    cost = {"wall_s": time.monotonic() - began, "peak_mb": int(peak_kb) / 1e3}
    return (json.loads(output[0]) if output else {"identical": False, "ticks": 0}) | cost
