"""The nodes of a graph as processes that can be killed and started again one by one."""

import os
import signal
import subprocess
import sys
from pathlib import Path

from sim2real_ros.ros.launch.graph import Graph

_INJECTABLE_NODES = ("sim", "policy", "guard")


class Processes:
    """Starts every node of a graph as one of its `children`, all writing to `log`.

    With `inject_faults`, the simulator, policy and guard are those of campaign.faulty_nodes.
    """

    def __init__(self, graph: Graph, log: Path, inject_faults: bool = False) -> None:
        self._graph = graph
        self.log = log
        self._inject_faults = inject_faults
        self.children: dict[str, subprocess.Popen[bytes]] = {}
        for process in graph.processes:
            self.start(process.name)

    def start(self, name: str) -> None:
        """Start the named node."""
        (process,) = (node for node in self._graph.processes if node.name == name)
        module = [f"sim2real_ros.nodes.{process.executable}"]
        if self._inject_faults and name in _INJECTABLE_NODES:
            module = ["campaign.faulty_nodes", process.executable]
        arguments = [*process.arguments, "--supervisor", str(os.getpid())]
        paths = [str(Path(__file__).parents[1]), os.environ.get("PYTHONPATH", "")]
        with self.log.open("ab") as log:
            self.children[name] = subprocess.Popen(
                [sys.executable, "-m", *module, *arguments],
                stdout=log,
                stderr=log,
                env=os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, paths))},
                # Each node sets its own priority, counted from the usual one.
                preexec_fn=lambda: os.setpriority(os.PRIO_PROCESS, 0, max(os.nice(0), 0)),
            )

    def revive(self, name: str, kill_signal: signal.Signals) -> None:
        """Resume or restart a node that was sent this signal."""
        if kill_signal == signal.SIGSTOP:
            self.children[name].send_signal(signal.SIGCONT)
        else:
            self.children[name].wait()
            self.start(name)

    def resident_mb(self) -> dict[str, float]:
        """Return each node's resident memory, in MB."""
        pages = {
            name: int(Path(f"/proc/{child.pid}/statm").read_text().split()[1])
            for name, child in self.children.items()
        }
        return {name: count * os.sysconf("SC_PAGE_SIZE") / 1e6 for name, count in pages.items()}

    def end(self) -> None:
        """Kill every node."""
        for child in self.children.values():
            child.kill()
            child.wait()
