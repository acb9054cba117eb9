"""Replays each node, and reports whether it computes the same outputs and what happened to it."""

import bisect
import math
from array import array
from collections import deque
from dataclasses import dataclass, field
from typing import Any

from sim2real_ros import __version__
from sim2real_ros.config.loaded import LoadedDeployment
from sim2real_ros.core.errors import InputError
from sim2real_ros.recording.recorded_run import RecordedRun
from sim2real_ros.safety.faults import Reason
from sim2real_ros.tools.replay.comparison import OutputComparison
from sim2real_ros.tools.replay.replayer import Gap, Replayer, ReplayStep, refuse_unfit_journal

# The timeline keeps this many of each node's last entries, and this many faults.
_MAX_ENTRIES = 200
# A journal that ends this long before its bag has a gap. A graph takes a while to shut down.
_SHUTDOWN_NS = 3e9


@dataclass(frozen=True, order=True)
class TimelineEntry:
    """One line of a replay's timeline, at a `time` in ns. `fault` is the name of a fault."""

    time: int
    text: str
    fault: str | None = field(default=None, compare=False)


@dataclass
class NodeFindings:
    """The result of replaying one node's journal. Times are the bag's, in ns.

    Attributes:
        resumed_at: The time of the first replayed tick, if earlier ticks had to be skipped.
        replayed: How many ticks (policy) or commands (guard) were recomputed, and not `skipped`.
        divergence: The time and the signal of the first difference from the recording.
        changed_at: The time of the first message that is not the one that the node used.
    """

    began: int = 0
    ended: int = 0
    last_event_at: int = 0
    resumed_at: int = 0
    replayed: int = 0
    skipped: int = 0
    max_error: float = 0.0
    divergence: tuple[int, str] | None = None
    changed_at: float = math.inf
    gaps: list[Gap] = field(default_factory=list)
    entries: deque[TimelineEntry] = field(default_factory=lambda: deque(maxlen=_MAX_ENTRIES))
    faults: deque[TimelineEntry] = field(default_factory=lambda: deque(maxlen=_MAX_ENTRIES))
    tick_times: "array[int]" = field(default_factory=lambda: array("q"))
    tick_numbers: "array[int]" = field(default_factory=lambda: array("q"))


@refuse_unfit_journal()
def replay_node(
    recording: RecordedRun, loaded: LoadedDeployment, node: str, tolerance: float
) -> NodeFindings:
    """Replay the "policy" or "guard" node. With a tolerance, every snapshot is restored."""
    replayer = Replayer(recording, loaded, node, restore_all=tolerance > 0)
    findings, comparison = NodeFindings(), OutputComparison(tolerance)
    counted_signal = "tick" if node == "policy" else "command"
    # The first message that differs from the one that the node used: its time and topic.
    changed = None
    for step in replayer.steps():
        findings.last_event_at = step.time
        if step.changed_topic and not changed:
            changed = step.time, step.changed_topic
            findings.changed_at = step.time
        if not (step.recorded or step.output):
            continue
        recorded = step.recorded or {}
        if counted_signal in recorded:
            if step.event and findings.skipped and not findings.replayed:
                findings.resumed_at = step.time
            findings.replayed += step.event is not None
            findings.skipped += step.event is None
        if "tick" in recorded:
            findings.tick_times.append(step.time)
            findings.tick_numbers.append(recorded["tick"])
        _add_to_timeline(step, findings)
        if step.event:
            signal = comparison.first_difference(recorded, step.output) or (changed and changed[1])
            if signal and not findings.divergence:
                findings.divergence = step.time, signal
    reader = replayer.reader
    findings.divergence = findings.divergence or changed
    findings.began, findings.ended = reader.began, reader.ended
    findings.gaps, findings.max_error = replayer.gaps, comparison.max_error
    if reader.ended - findings.last_event_at > _SHUTDOWN_NS:
        silent_since = max(findings.last_event_at, reader.began)
        findings.gaps.append(Gap(silent_since, "its journal has ended"))
    if node == "guard" and reader.faulted_at:
        _add_watchdog_fault(findings, reader.faulted_at)
    return findings


def _add_to_timeline(step: ReplayStep, findings: NodeFindings) -> None:
    recorded, texts = step.recorded or {}, []
    if "tick" in recorded and "message" in recorded:
        texts.append(str(recorded["message"]))
    if "fault" in recorded and recorded["state"] == "fault":
        text = f"fault: {recorded['message']}"
        findings.faults.append(TimelineEntry(step.time, text, str(recorded["fault"])))
    elif "state" in recorded:
        texts.append(str(recorded["state"]))
    elif "refused" in recorded:
        texts.append(f"{step.kind} was refused: {recorded['message']}")
    elif recorded.get("success") is False:
        texts.append(f"an attempt failed, at tick {recorded['tick']}")
    findings.entries.extend(TimelineEntry(step.time, text) for text in texts)


def _add_watchdog_fault(findings: NodeFindings, time: int) -> None:
    """Add the fault in which the bag ends, if the guard's journal had stopped without it."""
    journalled = any(fault.time > time - _SHUTDOWN_NS for fault in findings.faults)
    if findings.last_event_at < time and not journalled:
        text = "fault: its cause is not recorded, as the guard had gone silent"
        findings.faults.append(TimelineEntry(time, text, Reason.silent_guard.name))


def summarise_findings(
    recording: RecordedRun, policy: NodeFindings, guard: NodeFindings
) -> dict[str, Any]:
    """Merge both nodes' findings into the JSON of `replay`, with times in s from the beginning."""
    if not policy.replayed:
        raise InputError(
            f"{recording.files[0].path}: holds no tick that can be replayed. It is empty or cut "
            "short: copy it again, or give the whole run folder."
        )

    def seconds(time: int) -> float:
        return round((time - policy.began) / 1e9, 3)

    first: dict[str, Any] | None = None
    gaps, entries = [], [*policy.entries, *guard.entries, *guard.faults]
    for node, findings in (("policy", policy), ("guard", guard)):
        if findings.divergence:
            time, signal = findings.divergence
            # The policy diverges at a tick, and the guard after one.
            tick = policy.tick_numbers[max(bisect.bisect(policy.tick_times, time) - 1, 0)]
            # A changed message reaches the guard too, but the policy's tick shows its effect.
            if first is None or tick < first["tick"] - 1:
                first = {"tick": tick, "signal": signal, "node": node, "time_s": seconds(time)}
        for gap in findings.gaps:
            end = gap.end and seconds(gap.end)
            gaps.append({"node": node, "from_s": seconds(gap.start), "to_s": end})
            entries.append(TimelineEntry(gap.start, f"gap in the {node}'s record: {gap.cause}"))
            if gap.end:
                entries.append(TimelineEntry(gap.end, f"the {node} is replayed again"))
    if policy.resumed_at:
        entries.append(TimelineEntry(policy.resumed_at, "the replay begins, at a snapshot"))
    faults = [{"reason": x.fault, "time_s": seconds(x.time), "cause": x.text} for x in guard.faults]
    return {
        "ticks": policy.replayed,
        "identical": first is None,
        "first_divergence": first,
        "release": recording.release,
        "differs_by_release": recording.release != __version__ and _logic_differs(policy, guard),
        "commands": guard.replayed,
        "skipped_ticks": policy.skipped,
        "max_error": max(policy.max_error, guard.max_error),
        "seconds": seconds(policy.ended),
        "gaps": gaps,
        "fault": faults[-1] if faults else None,
        "timeline": [{"time_s": seconds(x.time), "event": x.text} for x in sorted(entries)],
    }


def _logic_differs(*nodes: NodeFindings) -> bool:
    """Return whether an output differs before any message in the bag does."""
    changed_at = min(node.changed_at for node in nodes)
    return any(node.divergence and node.divergence[0] < changed_at for node in nodes)
