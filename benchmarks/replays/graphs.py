"""A live graph that is enabled and watched, and the replay of what it recorded."""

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

# Through a small process, since a child's peak memory starts at its parent's.
_MEASURED = (
    "import resource as r, subprocess as s, sys; "
    "s.run(sys.argv[1:]); print(r.getrusage(r.RUSAGE_CHILDREN).ru_maxrss)"
)


@dataclass
class Live:
    remote: GraphClient
    processes: Processes
    run: Path
    states: list[str] = field(default_factory=list)

    def go(self, seconds: float) -> None:
        """After a fault it is started again."""
        end = time.monotonic() + seconds
        while (left := end - time.monotonic()) > 0:
            if self.remote.wait(lambda: self.states[-1] == "fault", left):
                self.remote.call_guard("reset", 10)
                self.remote.call_guard("enable", 10)
                self.remote.wait(lambda: self.states[-1] == "active", 5)

    def end(self) -> None:
        """As Ctrl-C does."""
        for child in self.processes.children.values():
            child.terminate()
            child.wait()


@contextmanager
def live(folder: Path, deployment: dict[str, Any], site: dict[str, Any]) -> Iterator[Live]:
    keys = {"autostart": True, "record": {"dir": "runs"}}
    with private_graph(folder, deployment | keys, site) as (remote, graph):
        running = Live(remote, Processes(graph, folder / "log", rigged=False), graph.run)
        try:
            remote.subscribe(topics.STATE, lambda state: running.states.append(state.data))
            if not remote.wait(lambda: "active" in running.states, 120):
                raise TimeoutError(running.processes.log.read_text())
            yield running
        finally:
            running.processes.end()


def sim2real(*arguments: object) -> dict[str, Any]:
    """Its JSON, with the `wall_s` that it took and the `peak_mb` of its largest process."""
    command = [sys.executable, "-m", "sim2real_ros.cli.main", *map(str, arguments), "--json"]
    began = time.monotonic()
    done = subprocess.run([sys.executable, "-c", _MEASURED, *command], capture_output=True)
    *output, peak_kb = done.stdout.splitlines()
    cost = {"wall_s": time.monotonic() - began, "peak_mb": int(peak_kb) / 1e3}
    return (json.loads(output[0]) if output else {"identical": False, "ticks": 0}) | cost
