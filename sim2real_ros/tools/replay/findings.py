"""Replaying one node: whether it comes out the same, and what happened to it."""

import bisect
from array import array
from collections import deque
from dataclasses import dataclass, field
from typing import Any

from sim2real_ros.config.loaded import LoadedDeployment
from sim2real_ros.core.errors import InputError
from sim2real_ros.recording.recorded_run import RecordedRun
from sim2real_ros.runtime.guard_runtime import GuardRuntime
from sim2real_ros.runtime.policy_runtime import PolicyRuntime
from sim2real_ros.safety.faults import Reason
from sim2real_ros.tools.replay.comparison import OutputComparison
from sim2real_ros.tools.replay.journal_reader import JournalReader
from sim2real_ros.tools.replay.replayer import Gap, Replayer, ReplayStep

# The timeline keeps this many entries of each node, and this many failures.
_KEPT = 200
# A journal that ends this long (ns) before its bag has a gap. A graph takes a while to end.
_SILENT = 3e9


@dataclass(frozen=True, order=True)
class TimelineEntry:
    """`time` is in ns. `fault` is the reason's name."""

    time: int
    text: str
    fault: str | None = field(default=None, compare=False)


@dataclass
class NodeFindings:
    """Of one node. `divergence` is a time and a signal. Times are in ns."""

    began: int = 0
    ended: int = 0
    last_event_at: int = 0
    # The first tick that was replayed, if others came before it.
    resumed_at: int = 0
    replayed: int = 0
    skipped: int = 0
    max_error: float = 0.0
    divergence: tuple[int, str] | None = None
    gaps: list[Gap] = field(default_factory=list)
    entries: deque[TimelineEntry] = field(default_factory=lambda: deque(maxlen=_KEPT))
    faults: deque[TimelineEntry] = field(default_factory=lambda: deque(maxlen=_KEPT))
    tick_times: "array[int]" = field(default_factory=lambda: array("q"))
    tick_numbers: "array[int]" = field(default_factory=lambda: array("q"))


def replay_node(
    recording: RecordedRun, loaded: LoadedDeployment, node: str, tolerance: float
) -> NodeFindings:
    feed, found, comparison = (
        JournalReader(recording, loaded, node),
        NodeFindings(),
        OutputComparison(tolerance),
    )
    fresh = (PolicyRuntime if node == "policy" else GuardRuntime)(loaded)
    rerun = Replayer(feed, fresh, anchored=tolerance > 0)
    counted, changed = "tick" if node == "policy" else "command", None
    for step in rerun.steps():
        found.last_event_at = step.time
        changed = changed or (step.changed and (step.time, step.changed))
        if not (step.recorded or step.output):
            continue
        recorded = step.recorded or {}
        if counted in recorded:
            if step.replayed and found.skipped and not found.replayed:
                found.resumed_at = step.time
            found.replayed += step.replayed
            found.skipped += not step.replayed
        if "tick" in recorded:
            found.tick_times.append(step.time)
            found.tick_numbers.append(recorded["tick"])
        _narrate(step, found)
        if step.replayed:
            signal = comparison.first_difference(step.recorded, step.output) or (
                changed and changed[1]
            )
            found.divergence = found.divergence or (signal and (step.time, signal)) or None
    found.divergence = found.divergence or changed or None
    found.began, found.ended = feed.began or 0, feed.ended
    found.gaps, found.max_error = rerun.gaps, comparison.max_error
    if found.ended - found.last_event_at > _SILENT:
        found.gaps.append(Gap(max(found.last_event_at, found.began), "its journal has ended"))
    if node == "guard" and feed.faulted_at:
        _add_unseen_fault(found, feed.faulted_at)
    return found


def _narrate(step: ReplayStep, found: NodeFindings) -> None:
    recorded = step.recorded or {}
    if "tick" in recorded and "words" in recorded:
        found.entries.append(TimelineEntry(step.time, str(recorded["words"])))
    if "fault" in recorded and recorded["state"] == "fault":
        found.faults.append(
            TimelineEntry(step.time, f"fault: {recorded['words']}", recorded["fault"])
        )
    elif "state" in recorded:
        found.entries.append(TimelineEntry(step.time, str(recorded["state"])))
    elif "refused" in recorded:
        found.entries.append(
            TimelineEntry(step.time, f"{step.kind} was refused: {recorded['words']}")
        )
    elif recorded.get("success") is False:
        found.entries.append(
            TimelineEntry(step.time, f"an attempt failed, at tick {recorded['tick']}")
        )


def _add_unseen_fault(found: NodeFindings, time: int) -> None:
    """The bag ends in a fault of which the guard's journal has no word."""
    if found.last_event_at < time and not any(each.time > time - _SILENT for each in found.faults):
        text = "fault: its cause is not recorded, as the guard had gone silent"
        found.faults.append(TimelineEntry(time, text, Reason.silent_guard.name))


# The policy's and the guard's findings as one result.


def summarise_findings(
    recording: RecordedRun, policy: NodeFindings, guard: NodeFindings
) -> dict[str, Any]:
    """The JSON object of `replay`. Its times are in seconds from the recording's beginning."""
    if not policy.replayed:
        raise InputError(
            f"{recording.files[0].path}: holds no tick that can be replayed. It is empty or cut "
            "short: copy it again, or give the whole run folder."
        )

    def seconds(time: int) -> float:
        return round((time - policy.began) / 1e9, 3)

    nodes = {"policy": policy, "guard": guard}
    first: dict[str, Any] | None = None
    diverged = [(*each.divergence, name) for name, each in nodes.items() if each.divergence]
    for time, signal, name in diverged:
        # The policy's is at its tick; the guard's comes after one.
        place = max(bisect.bisect(policy.tick_times, time) - 1, 0)
        tick = policy.tick_numbers[place]
        # The guard hears a changed message too, but the tick says more of what came of it.
        if first is None or tick < first["tick"] - 1:
            first = {"tick": tick, "signal": signal, "node": name, "time_s": seconds(time)}
    gaps = [(name, gap) for name, each in nodes.items() for gap in each.gaps]
    entries = [*policy.entries, *guard.entries, *guard.faults]
    entries += [
        TimelineEntry(gap.start, f"gap in the {name}'s record: {gap.cause}") for name, gap in gaps
    ]
    entries += [
        TimelineEntry(gap.end, f"the {name} is replayed again") for name, gap in gaps if gap.end
    ]
    if policy.resumed_at:
        entries.append(TimelineEntry(policy.resumed_at, "the replay begins, at a snapshot"))
    fault = guard.faults[-1] if guard.faults else None
    return {
        "ticks": policy.replayed,
        "identical": first is None,
        "first_divergence": first,
        "commands": guard.replayed,
        "skipped_ticks": policy.skipped,
        "max_error": max(policy.max_error, guard.max_error),
        "seconds": seconds(policy.ended),
        "gaps": [
            {"node": name, "from_s": seconds(gap.start), "to_s": gap.end and seconds(gap.end)}
            for name, gap in gaps
        ],
        "fault": fault
        and {"reason": fault.fault, "time_s": seconds(fault.time), "cause": fault.text},
        "timeline": [{"time_s": seconds(e.time), "event": e.text} for e in sorted(entries)],
    }
