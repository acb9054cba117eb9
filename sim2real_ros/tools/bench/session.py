"""The timing over DDS: each baseline, and then the graph, drives the mock robot in turn."""

import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import IO, Any

import numpy as np

from sim2real_ros.config.loaded import LoadedDeployment
from sim2real_ros.core.errors import InputError
from sim2real_ros.inputs.built_in import JOINTS
from sim2real_ros.recording.bag_topics import JOURNALS
from sim2real_ros.recording.journal import read_page
from sim2real_ros.recording.message_codec import decode_message
from sim2real_ros.recording.recorded_run import RecordedRun, find_recording
from sim2real_ros.ros import isolation, topics
from sim2real_ros.ros.client import GraphClient
from sim2real_ros.ros.names import NAMESPACE, PACKAGE
from sim2real_ros.ros.priority import exit_with_parent, set_real_time_priority, thread_ids
from sim2real_ros.runtime.events import Setpoint
from sim2real_ros.tools.bench.baselines import ROLES
from sim2real_ros.tools.bench.mock_robot import MockRobot
from sim2real_ros.tools.bench.rig import BENCH_NAMESPACE

# A part of the JSON that `bench` prints.
Figures = dict[str, Any]
_Process = subprocess.Popen[bytes]
_START_TIMEOUT_SECONDS = 120.0
_EXIT_TIMEOUT_SECONDS = 15.0
_WARM_UP_SECONDS = 1.0
# A graph with this fraction of late ticks has filled the machine, and no load would get to start.
_OVERLOADED_FRACTION = 0.25
_CONTROL_NODES = ("policy", "guard", "watchdog")
_STAGES = ("to_the_policy", "policy_and_on_to_the_guard", "guard_and_back")


def require_no_robot(loaded: LoadedDeployment) -> None:
    """Raise InputError if a guard is running, since `bench` would take the processor from it."""
    for name in (NAMESPACE, *loaded.deployment.robot.command_topics):
        try:
            isolation.claim_name(name).close()
        except InputError:
            raise InputError(
                f"a guard is running {name}, and would be starved. End it first."
            ) from None


def measure(
    loaded: LoadedDeployment, seconds: float, baselines: bool, progress: Callable[[str], None]
) -> Figures:
    """Time a deployment from `write_bench_deployment`, for `seconds` in each configuration.

    With `baselines`, it also times those, and the graph on a busy machine.
    """
    isolation.isolate()
    threads_before_dds = thread_ids()
    with GraphClient(BENCH_NAMESPACE) as client, (loaded.path.parent / "log").open("w+") as log:
        session = _Session(loaded, client, log, seconds)
        real_time = set_real_time_priority("sim", thread_ids() - threads_before_dds)
        for name, roles in ROLES.items() if baselines else ():
            progress(f"Timing the baseline: {name.replace('_', ' ')}")
            session.time_baseline(name, roles)
        progress("Timing the graph")
        figures = session.time_graph(under_load=baselines)
    return {"real_time": real_time, "latency": session.latency} | figures


class _Session:
    """Starts the processes to be timed, and collects the `latency` of each configuration."""

    def __init__(
        self, loaded: LoadedDeployment, client: GraphClient, log: IO[str], seconds: float
    ) -> None:
        self._loaded = loaded
        self._log = log
        self._seconds = seconds
        self._robot = MockRobot(client, loaded)
        self.latency: Figures = {}
        # When the guard first reported each state.
        self._states: dict[str, float] = {}
        client.subscribe(topics.STATE, lambda x: self._states.setdefault(x.data, time.monotonic()))

    def time_baseline(self, name: str, roles: tuple[str, ...]) -> None:
        """Time the baseline whose nodes have these roles."""
        with ExitStack() as stack:
            path, robot = self._loaded.path, self._robot
            nodes = [self._start(stack, "tools.bench.baselines", role, path) for role in roles]
            # A command for an earlier joint state would be from the previous baseline.
            self._run_until(lambda: robot.answered.keys() & robot.sent.keys(), nodes)
            self.latency[name] = self._measure_latency()

    def time_graph(self, under_load: bool) -> Figures:
        """Time the graph, and return its use of CPU and memory, and the time of each stage."""
        self._robot.go_home()
        with ExitStack() as stack:
            launched_at = time.monotonic()
            options = ("--autostart", "--namespace", BENCH_NAMESPACE)
            graph = self._start(stack, "cli.main", "up", self._loaded.path, *options)
            self._run_until(lambda: "active" in self._states, [graph])
            pids = _node_pids(graph.pid)
            cpu_before, since = _cpu_seconds(pids), time.monotonic()
            self.latency["graph"] = self._measure_latency()
            shares = (_cpu_seconds(pids) - cpu_before) / (time.monotonic() - since)
            sent, answered = self._robot.sent, self._robot.answered
            figures: Figures = {
                "cpu_share": dict(zip(pids, shares.round(3).tolist(), strict=True)),
                "memory_mb": _resident_megabytes([pids[name] for name in _CONTROL_NODES]),
                "start_s": round(self._states.get("starting", since) - launched_at, 2),
            }
            if under_load and self.latency["graph"]["late"] < _OVERLOADED_FRACTION:
                self.latency["graph_loaded"] = self._measure_under_load()
            figures["fault"] = self._last_log_line("fault: ") if "fault" in self._states else None
        return figures | {"stages_ms": self._stage_times(sent, answered)}

    def _measure_under_load(self) -> Figures:
        def started() -> bool:
            return "learning" in self._read_log() or self._read_log().count("looping") > 1

        with ExitStack() as stack:
            loads = [self._start(stack, "tools.bench.load", kind) for kind in ("learner", "loop")]
            self._run_until(started, loads)
            return self._measure_latency() | {"with_learner": "learning" in self._read_log()}

    def _measure_latency(self) -> Figures:
        """A joint state that gets no command counts as late, and as slower than any other."""
        robot = self._robot
        robot.run(_WARM_UP_SECONDS)
        robot.run(self._seconds)
        # The commands for the last two may still be on their way.
        states = list(robot.sent.items())[:-2]
        delays = np.array([robot.answered.get(stamp, np.inf) - at for stamp, at in states])
        quantiles = 1000 * np.quantile(delays, [0.5, 0.99], method="nearest")
        median, p99 = (round(float(ms), 3) if np.isfinite(ms) else None for ms in quantiles)
        late = round(float(np.mean(delays > self._loaded.limits.period)), 6)
        return {"median_ms": median, "p99_ms": p99, "late": late, "ticks": len(states)}

    def _stage_times(self, sent: dict[int, float], answered: dict[int, float]) -> Figures:
        """Return each stage's median (ms). The journals' times are on the same monotonic clock."""
        recording = find_recording(self._loaded.path.parent / "runs")
        if recording is None:
            return {}
        at_policy = {
            fields["stamp"]: now
            for _, now, fields, _ in _journal_events(recording, "policy")
            if fields.get("source") == JOINTS
        }
        at_guard = {
            fields["stamp"]: now
            for kind, now, fields, _ in _journal_events(recording, "guard")
            if kind == Setpoint.kind
        }
        times = [sent, at_policy, at_guard, answered]
        stamps = [stamp for stamp in sent if all(stamp in stage for stage in times)]
        rows = [[stage[stamp] for stage in times] for stamp in stamps]
        medians: Any = 1000 * np.median(np.diff(rows), axis=0) if rows else []
        return {name: round(float(ms), 3) for name, ms in zip(_STAGES, medians, strict=False)}

    def _start(self, stack: ExitStack, module: str, *arguments: object) -> _Process:
        """Start one of the package's modules, to be terminated when `stack` closes."""
        command = [sys.executable, "-m", f"{PACKAGE}.{module}", *map(str, arguments)]
        log = self._log
        process = subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, preexec_fn=exit_with_parent
        )
        stack.callback(_end_process, process)
        return process

    def _run_until(self, condition: Callable[[], object], processes: list[_Process]) -> None:
        deadline = time.monotonic() + _START_TIMEOUT_SECONDS
        self._robot.run(0.3)
        while not condition():
            failed = "fault" in self._states and "active" not in self._states
            exited = any(process.poll() is not None for process in processes)
            if failed or exited or time.monotonic() > deadline:
                raise InputError(f"it could not be timed. Its nodes said: {self._last_log_line()}")
            self._robot.run(0.3)

    def _read_log(self) -> str:
        return Path(self._log.name).read_text(errors="replace")

    def _last_log_line(self, containing: str = "") -> str:
        lines = self._read_log().splitlines()
        return next((line for line in reversed(lines) if line and containing in line), "")


def _end_process(process: _Process) -> None:
    """Terminate a process, or kill it: a plain rclpy node can miss SIGTERM on a busy machine."""
    process.terminate()
    with suppress(subprocess.TimeoutExpired):
        process.wait(_EXIT_TIMEOUT_SECONDS)
    process.kill()
    process.wait()


def _journal_events(recording: RecordedRun, node: str) -> Iterator[list[Any]]:
    """Yield each event of a node's journal, as its kind, time, fields and output."""
    for message in recording.messages({recording.topic_name(JOURNALS[node])}):
        yield from read_page(decode_message(*message[:2]).data)["events"]


def _node_pids(parent: int) -> dict[str, int]:
    """Find the control nodes and the recorder among a process's children."""
    pids: dict[str, int] = {}
    for entry in Path("/proc").glob("[0-9]*"):
        pid = int(entry.name)
        with suppress(OSError):
            if int(_stat_fields(pid)[1]) == parent:
                line = (entry / "cmdline").read_text()
                pids |= {n: pid for n in (*_CONTROL_NODES, "recorder") if f"{n}_node" in line}
    return pids


def _stat_fields(pid: int) -> list[str]:
    """Return the fields of /proc/PID/stat after the name: state, parent, ..., utime (11), stime."""
    return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2].split()


def _cpu_seconds(pids: dict[str, int]) -> Any:
    ticks = [sum(map(int, _stat_fields(pid)[11:13])) for pid in pids.values()]
    return np.array(ticks) / os.sysconf("SC_CLK_TCK")


def _resident_megabytes(pids: list[int]) -> int:
    """Add up each process's private memory, and count the files that they share once."""
    rows = [[int(x) for x in Path(f"/proc/{pid}/statm").read_text().split()[1:3]] for pid in pids]
    pages = sum(resident - shared for resident, shared in rows) + max(shared for _, shared in rows)
    return round(pages * os.sysconf("SC_PAGE_SIZE") / 1e6)
