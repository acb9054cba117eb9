"""Starting each contender in turn on the puppet, and what it measures of them."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO, Any

import numpy as np

from sim2real_ros.config.loaded import LoadedDeployment
from sim2real_ros.core.errors import InputError
from sim2real_ros.recording.bag_topics import JOURNALS
from sim2real_ros.recording.message_codec import decode_message
from sim2real_ros.recording.recorded_run import find_recording
from sim2real_ros.ros import isolation, topics
from sim2real_ros.ros.client import GraphClient
from sim2real_ros.ros.isolation import claim_name
from sim2real_ros.ros.names import NAMESPACE, PACKAGE
from sim2real_ros.ros.priority import exit_with_parent, set_real_time_priority, thread_ids
from sim2real_ros.tools.bench.baselines import ROLES
from sim2real_ros.tools.bench.mock_robot import MockRobot
from sim2real_ros.tools.bench.rig import BENCH_NAMESPACE

Figures = dict[str, Any]
_PATIENCE, _WARM_UP = 120.0, 1.0
_OVERRUN = 0.25
_CONTROL_NODES = ("policy", "guard", "watchdog")


def require_no_robot(loaded: LoadedDeployment) -> None:
    """It shares no topic with a running graph, but would take the processor from it."""
    for name in (NAMESPACE, *loaded.deployment.robot.command_topics):
        try:
            claim_name(name).close()
        except InputError:
            raise InputError(
                f"a guard is running {name}, and would be starved. End it first."
            ) from None


def measure(
    loaded: LoadedDeployment, seconds: float, baselines: bool, tell: Callable[[str], None]
) -> Figures:
    """`setup` is a rig's. Without the `baselines`, only the graph is timed, on an idle machine."""
    isolation.isolate()
    before_dds = thread_ids()
    with GraphClient(BENCH_NAMESPACE) as remote, (loaded.path.parent / "log").open("w+") as log:
        session = _Session(loaded, remote, log, seconds)
        found: Figures = {
            "real_time": set_real_time_priority("sim", thread_ids() - before_dds),
            "latency": {},
        }
        for name, roles in ROLES.items() if baselines else ():
            tell(f"Timing the baseline: {name.replace('_', ' ')}")
            found["latency"][name] = session.time_baseline(roles)
        tell("Timing the graph")
        return found | session.time_graph(found["latency"], loaded=baselines)


class _Session:
    def __init__(
        self, loaded: LoadedDeployment, remote: GraphClient, log: IO[str], seconds: float
    ) -> None:
        self._loaded, self._log, self._seconds = loaded, log, seconds
        self._puppet = MockRobot(remote, loaded)
        self._states: dict[str, float] = {}
        remote.subscribe(topics.STATE, lambda x: self._states.setdefault(x.data, time.monotonic()))

    def time_baseline(self, roles: tuple[str, ...]) -> Figures:
        with ExitStack() as stack:
            own = [
                self._started(stack, "nodes.bench.baselines", x, self._loaded.path) for x in roles
            ]
            # An answer to an earlier joint state is the last contender's.
            self._await(lambda: self._puppet.answered.keys() & self._puppet.sent.keys(), own)
            return self._timed()

    def time_graph(self, latency: Figures, loaded: bool) -> Figures:
        """It adds to `latency`."""
        self._puppet.go_home()
        with ExitStack() as stack:
            began, options = time.monotonic(), ("--autostart", "--namespace", BENCH_NAMESPACE)
            graph = self._started(stack, "cli.main", "up", self._loaded.path, *options)
            self._await(lambda: "active" in self._states, [graph])
            nodes = _nodes(graph.pid)
            spent, since = _processor_seconds(nodes), time.monotonic()
            latency["graph"] = self._timed()
            shares = (_processor_seconds(nodes) - spent) / (time.monotonic() - since)
            sent, answered = self._puppet.sent, self._puppet.answered
            found = {
                "cpu_share": dict(zip(nodes, shares.round(3).tolist(), strict=True)),
                "memory_mb": _megabytes([nodes[name] for name in _CONTROL_NODES]),
                "start_s": round(self._states.get("starting", since) - began, 2),
            }
            # A graph that cannot keep up has filled the machine, and no load would get to start.
            if loaded and latency["graph"]["late"] < _OVERRUN:
                latency["graph_loaded"] = self._time_loaded()
            found["fault"] = self._last_words("fault: ") if "fault" in self._states else None
        return found | {"stages_ms": self._stages(sent, answered)}

    def _time_loaded(self) -> Figures:
        with ExitStack() as stack:
            own = [self._started(stack, "nodes.bench.load", each) for each in ("learner", "loop")]
            self._await(lambda: self._last_words("learning") or self._said("looping") > 1, own)
            return self._timed() | {"with_learner": bool(self._last_words("learning"))}

    def _timed(self) -> Figures:
        """A joint state that gets no command counts as late, and as slower than any other."""
        puppet, period = self._puppet, self._loaded.limits.period
        puppet.run(_WARM_UP)
        puppet.run(self._seconds)
        # The last may still be on their way.
        states = list(puppet.sent.items())[:-2]
        taken = np.array([puppet.answered.get(stamp, np.inf) - at for stamp, at in states])
        ends = 1000 * np.quantile(taken, [0.5, 0.99], method="nearest")
        median, p99 = (round(float(each), 3) if np.isfinite(each) else None for each in ends)
        late = round(float(np.mean(taken > period)), 6)
        return {"median_ms": median, "p99_ms": p99, "late": late, "ticks": len(states)}

    def _stages(self, sent: dict[int, float], answered: dict[int, float]) -> Figures:
        """The journals have the nodes' times, on the clock that all processes share."""
        recording, times = find_recording(self._loaded.path.parent / "runs"), [sent]
        for node, wanted in (("policy", "joints"), ("guard", "setpoint")):
            pages = recording.messages({recording.topic_name(JOURNALS[node])}) if recording else ()
            events = (
                x for page in pages for x in json.loads(decode_message(*page[:2]).data)["events"]
            )
            times.append({value[0]: now for kind, now, value, _ in events if kind == wanted})
        times.append(answered)
        rows = [[each[stamp] for each in times] for stamp in sent if all(stamp in x for x in times)]
        medians: Any = 1000 * np.median(np.diff(rows), axis=0) if rows else []
        names = ("to_the_policy", "policy_and_on_to_the_guard", "guard_and_back")
        return {name: round(float(each), 3) for name, each in zip(names, medians, strict=False)}

    def _started(
        self, stack: ExitStack, module: str, *arguments: object
    ) -> "subprocess.Popen[bytes]":
        command = [sys.executable, "-m", f"{PACKAGE}.{module}", *map(str, arguments)]
        return stack.enter_context(_process(command, self._log))

    def _await(self, condition: Callable[[], object], own: "list[subprocess.Popen[bytes]]") -> None:
        def over() -> bool:
            return self._states.keys() & {"fault", "active"} == {"fault"} or any(
                each.poll() is not None for each in own
            )

        deadline = time.monotonic() + _PATIENCE
        self._puppet.run(0.3)
        while not condition():
            if over() or time.monotonic() > deadline:
                raise InputError(f"it could not be timed. Its nodes said: {self._last_words('')}")
            self._puppet.run(0.3)

    def _said(self, word: str) -> int:
        return Path(self._log.name).read_text(errors="replace").count(word)

    def _last_words(self, containing: str) -> str:
        lines = Path(self._log.name).read_text(errors="replace").splitlines()
        return next((each for each in reversed(lines) if each and containing in each), "")


@contextmanager
def _process(command: list[str], log: IO[str]) -> "Iterator[subprocess.Popen[bytes]]":
    with subprocess.Popen(
        command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, preexec_fn=exit_with_parent
    ) as process:
        try:
            yield process
        finally:
            process.terminate()


def _nodes(parent: int) -> dict[str, int]:
    found: dict[str, int] = {}
    for entry in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if int(_stat(int(entry.name))[1]) == parent:
                line = (entry / "cmdline").read_text()
                found |= {
                    x: int(entry.name) for x in (*_CONTROL_NODES, "recorder") if f"{x}_node" in line
                }
    return found


def _stat(pid: int) -> list[str]:
    return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2].split()


def _processor_seconds(nodes: dict[str, int]) -> Any:
    ticks = [sum(map(int, _stat(pid)[11:13])) for pid in nodes.values()]
    return np.array(ticks) / os.sysconf("SC_CLK_TCK")


def _megabytes(pids: list[int]) -> int:
    """Resident: each one's own, and once the files that they share."""
    rows = [[int(x) for x in Path(f"/proc/{pid}/statm").read_text().split()[1:3]] for pid in pids]
    pages = sum(resident - shared for resident, shared in rows) + max(shared for _, shared in rows)
    return round(pages * os.sysconf("SC_PAGE_SIZE") / 1e6)
