"""Replays each node, and reports whether it computes the same outputs and what happened to it."""

import bisect
import math
from array import array
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from sim2real_ros import __version__
from sim2real_ros.config.loaded import LoadedDeployment
from sim2real_ros.core.errors import InputError
from sim2real_ros.recording.actions import Action, ActionLog, wall_time
from sim2real_ros.recording.recorded_run import RecordedRun
from sim2real_ros.runtime.policy_runtime import PolicyRuntime
from sim2real_ros.safety.faults import Reason
from sim2real_ros.tools.replay.comparison import OutputComparison
from sim2real_ros.tools.replay.journal_reader import JournalPage
from sim2real_ros.tools.replay.replayer import Gap, Replayer, refuse_unfit_journal

# A journal that ends this long before its bag has a gap. A graph takes a while to shut down.
_SHUTDOWN_NS = 3e9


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
    actions: list[Action] = field(default_factory=list)
    tick_times: "array[int]" = field(default_factory=lambda: array("q"))
    tick_numbers: "array[int]" = field(default_factory=lambda: array("q"))

    def tick_at(self, time: int) -> int:
        """Return the number of the last tick up to a time: the guard answers after a tick."""
        index = max(bisect.bisect(self.tick_times, time) - 1, 0)
        return self.tick_numbers[index] if self.tick_numbers else 0


@refuse_unfit_journal()
def replay_node(
    recording: RecordedRun, loaded: LoadedDeployment, node: str, tolerance: float
) -> NodeFindings:
    """Replay the "policy" or "guard" node. With a tolerance, every snapshot is restored."""
    replayer = Replayer(recording, loaded, node, restore_all=tolerance > 0)
    findings, comparison = NodeFindings(), OutputComparison(tolerance)
    _collect_actions(replayer, ActionLog(loaded), node, findings.actions)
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
        if recorded.get("success") is False:
            text = f"an attempt failed, at tick {recorded['tick']}"
            findings.actions.append(Action(step.time, "note", text))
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


def _collect_actions(replayer: Replayer, log: ActionLog, node: str, actions: list[Action]) -> None:
    """Have the replayer add each page's actions, and the policy that is live at the beginning."""

    def on_page(page: JournalPage) -> None:
        actions.extend(log.read_page(node, page.content, page.time))

    def on_first_snapshot(page: JournalPage) -> None:
        replayer.on_snapshot = lambda page: None
        if node == "policy" and page.number:
            texts = _describe_live_policy(replayer.runtime)
            actions.extend(Action(page.time, "in_force", f"set earlier: {x}") for x in texts)

    replayer.on_page, replayer.on_snapshot = on_page, on_first_snapshot


def _describe_live_policy(runtime: PolicyRuntime) -> Iterator[str]:
    if runtime.live_policy.origin:
        yield f"the policy is {runtime.live_policy.name}, which was swapped in"
    for layer in runtime.residuals.layers:
        if weights := layer.promotion.live:
            yield f"the residual has version {weights.version} of {weights.provenance.learner}"


def _add_watchdog_fault(findings: NodeFindings, time: int) -> None:
    """Add the fault in which the bag ends, if the guard's journal had stopped without it."""
    journalled = any(x.kind == "fault" and x.time > time - _SHUTDOWN_NS for x in findings.actions)
    if findings.last_event_at < time and not journalled:
        text = "fault: its cause is not recorded, as the guard had gone silent"
        details = {"reason": Reason.silent_guard.name, "parameters": []}
        findings.actions.append(Action(time, "fault", text, details))


def summarise_findings(
    recording: RecordedRun, policy: NodeFindings, guard: NodeFindings, earlier: list[Action]
) -> dict[str, Any]:
    """Merge both nodes' findings into the JSON of `replay`, with times in s from the beginning.

    The timeline starts with the `earlier` actions, whose times are negative.
    """
    if not (policy.replayed or policy.skipped or guard.actions):
        raise InputError(
            f"{recording.files[0].path}: holds no tick that can be replayed. It is empty or cut "
            "short: copy it again, or give the whole run folder."
        )

    def seconds(time: int) -> float:
        return seconds_since(policy.began, time)

    first: dict[str, Any] | None = None
    gaps, actions = [], [*earlier, *guard.actions, *policy.actions]
    for node, findings in (("policy", policy), ("guard", guard)):
        if findings.divergence:
            time, signal = findings.divergence
            tick = policy.tick_at(time)
            # A changed message reaches the guard too, but the policy's tick shows its effect.
            if first is None or tick < first["tick"] - 1:
                first = {"tick": tick, "signal": signal, "node": node, "time_s": seconds(time)}
        for gap in findings.gaps:
            end = gap.end and seconds(gap.end)
            gaps.append({"node": node, "from_s": seconds(gap.start), "to_s": end})
            actions.append(Action(gap.start, "note", f"gap in the {node}'s record: {gap.cause}"))
            if gap.end:
                actions.append(Action(gap.end, "note", f"the {node} is replayed again"))
    if policy.resumed_at:
        actions.append(Action(policy.resumed_at, "note", "the replay begins, at a snapshot"))
    timeline = [
        {"time_s": seconds(x.time), "wall_time": wall_time(x.time), "kind": x.kind, "event": x.text}
        | x.details
        for x in sorted(actions)
    ]
    # With no tick recomputed, nothing shows that the outputs are the same.
    identical = False if first else True if policy.replayed else None
    return {
        "ticks": policy.replayed,
        "identical": identical,
        "first_divergence": first,
        "release": recording.release,
        "differs_by_release": recording.release != __version__ and _logic_differs(policy, guard),
        "commands": guard.replayed,
        "skipped_ticks": policy.skipped,
        "max_error": max(policy.max_error, guard.max_error),
        "began": wall_time(policy.began),
        "seconds": seconds(policy.ended),
        "gaps": gaps,
        "fault": _last_fault(timeline),
        "timeline": timeline,
    }


def seconds_since(began: int, time: int) -> float:
    """Convert a time of the bag (ns) to the s since it `began`, as results give them."""
    return round((time - began) / 1e9, 3)


def _last_fault(timeline: list[dict[str, Any]]) -> dict[str, Any] | None:
    for entry in reversed(timeline):
        if entry["kind"] == "fault":
            keys = ("reason", "time_s", "wall_time", "parameters")
            return {key: entry[key] for key in keys} | {"cause": entry["event"]}
    return None


def _logic_differs(*nodes: NodeFindings) -> bool:
    """Return whether an output differs before any message in the bag does."""
    changed_at = min(node.changed_at for node in nodes)
    return any(node.divergence and node.divergence[0] < changed_at for node in nodes)
