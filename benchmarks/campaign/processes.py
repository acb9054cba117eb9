"""The nodes of a graph as processes that can be killed and started again one by one."""

import os
import signal
import subprocess
import sys
from pathlib import Path

from sim2real_ros.ros.launch.graph import Graph

_RIGGED = ("sim", "policy", "guard")


class Processes:
    def __init__(self, graph: Graph, log: Path, rigged: bool) -> None:
        self._graph, self.log, self._rigged = graph, log, rigged
        self.children: dict[str, subprocess.Popen[bytes]] = {}
        for process in graph.processes:
            self.start(process.name)

    def start(self, name: str) -> None:
        (process,) = (each for each in self._graph.processes if each.name == name)
        module = [f"sim2real_ros.nodes.{process.executable}"]
        if self._rigged and name in _RIGGED:
            module = ["campaign.rigged", process.executable]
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

    def revive(self, name: str, blow: signal.Signals) -> None:
        if blow == signal.SIGSTOP:
            self.children[name].send_signal(signal.SIGCONT)
        else:
            self.children[name].wait()
            self.start(name)

    def resident_mb(self) -> dict[str, float]:
        pages = {
            name: int(Path(f"/proc/{child.pid}/statm").read_text().split()[1])
            for name, child in self.children.items()
        }
        return {name: count * os.sysconf("SC_PAGE_SIZE") / 1e6 for name, count in pages.items()}

    def end(self) -> None:
        for child in self.children.values():
            child.kill()
            child.wait()
