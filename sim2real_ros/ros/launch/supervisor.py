"""Starting a graph's processes, and leaving none of them behind."""

import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from types import FrameType
from typing import IO, Any

from sim2real_ros.ros.launch.graph import Graph, NodeProcess
from sim2real_ros.ros.local_stop import request_stop
from sim2real_ros.ros.names import PACKAGE, RESPAWN_SECONDS, STOP_SIGNALS

# The exit status of a node that refuses its files.
_BAD_INPUT = 2
_POLL_SECONDS = 0.1
_STOP_ANSWER_SECONDS = 1.0


class Supervisor:
    """A context manager that starts a graph's nodes as child processes, and ends them in order.

    Inside it, a stop signal only sets `interrupted` to its number, for the caller to act on.
    Ctrl-Z stops the robot, and then suspends this process alone.
    """

    def __init__(self, graph: Graph, log: IO[Any], use_sim_time: bool = False) -> None:
        self._graph = graph
        self._use_sim_time = use_sim_time
        self._log = log
        self._node_environment = graph.node_environment
        self._children: dict[str, subprocess.Popen[bytes]] = {}
        self.interrupted: int | None = None

    def __enter__(self) -> "Supervisor":
        self._handlers = {number: signal.signal(number, self._on_signal) for number in STOP_SIGNALS}
        self._handlers[signal.SIGTSTP] = signal.signal(signal.SIGTSTP, self._on_suspend)
        for process in self._graph.processes:
            self._start(process)
        return self

    def __exit__(self, *_: object) -> None:
        # The guard first, while the robot can still receive its stop and the recorder record it.
        self._end([name for name in self._children if name == "guard"])
        self._end([name for name in self._children if name != "guard"])
        for number, handler in self._handlers.items():
            signal.signal(number, handler)

    def run(self, report: Callable[[str], object]) -> int:
        """Wait for a stop signal or the last node's end, reporting each exit and restart.

        The other nodes outlive a lost one, since it is they that hold the robot and record why.
        Returns 2 if a node refused its files at its first start, 1 if any failed, and otherwise 0.
        """
        statuses: dict[str, int] = {}
        restarted: set[str] = set()
        respawn_at = 0.0
        while not self.interrupted and len(statuses) < len(self._graph.processes):
            time.sleep(_POLL_SECONDS)
            for name, status in self.exited().items():
                if name not in statuses:
                    statuses[name] = status
                    respawn_at = time.monotonic() + RESPAWN_SECONDS
                    report(f"The {name} node ended with status {status}.")
            if statuses and time.monotonic() > respawn_at:
                for name in self._respawn():
                    statuses.pop(name, None)
                    restarted.add(name)
                    report(f"The {name} node is started again.")
            # A file that has changed since the start is no reason to drop a moving robot.
            if any(statuses[name] == _BAD_INPUT for name in statuses.keys() - restarted):
                return _BAD_INPUT
        return int(any(statuses.values()))

    def exited(self) -> dict[str, int]:
        """Return the exit status of each node that has ended."""
        statuses = {name: child.poll() for name, child in self._children.items()}
        return {name: status for name, status in statuses.items() if status is not None}

    def _respawn(self) -> list[str]:
        """Restart the respawning nodes that a signal has killed, and return their names."""
        killed = {name for name, status in self.exited().items() if status < 0}
        nodes = [node for node in self._graph.processes if node.respawns and node.name in killed]
        for node in nodes:
            self._start(node)
        return [node.name for node in nodes]

    def _start(self, process: NodeProcess) -> None:
        self._children[process.name] = subprocess.Popen(
            self._command(process),
            stdin=subprocess.DEVNULL,
            stdout=self._log,
            stderr=self._log,
            env=os.environ | self._node_environment,
            # Ctrl-C then reaches this process alone, which ends the nodes in order.
            # A new session would too, but Linux compares niceness only within a session.
            preexec_fn=os.setpgrp,
        )

    def _on_signal(self, number: int, _: FrameType | None) -> None:
        self.interrupted = number

    def _on_suspend(self, number: int, _: FrameType | None) -> None:
        # The guard also watches for a suspended supervisor, but could miss a short suspension.
        with suppress(TimeoutError):
            if "guard" in self._children:
                request_stop("stop", self._graph.namespace, _STOP_ANSWER_SECONDS)
        signal.signal(signal.SIGTSTP, signal.SIG_DFL)
        signal.raise_signal(number)
        signal.signal(signal.SIGTSTP, self._on_suspend)

    def _command(self, process: NodeProcess) -> list[str]:
        command = [sys.executable, "-m", f"{PACKAGE}.nodes.{process.executable}"]
        command += [*process.arguments, "--supervisor", str(os.getpid()), "--ros-args"]
        for source, target in {"__ns": self._graph.namespace, **self._graph.remappings}.items():
            command += ["-r", f"{source}:={target}"]
        return [*command, "-p", "use_sim_time:=true"] if self._use_sim_time else command

    def _end(self, names: list[str]) -> None:
        """Terminate these nodes, even suspended ones, and kill any that overruns its time."""
        children = [self._children[name] for name in names]
        for child in children:
            child.terminate()
            child.send_signal(signal.SIGCONT)
        deadline = time.monotonic() + self._graph.shutdown_seconds
        for child in children:
            with suppress(subprocess.TimeoutExpired):
                child.wait(max(deadline - time.monotonic(), 0))
            child.kill()
            child.wait()
