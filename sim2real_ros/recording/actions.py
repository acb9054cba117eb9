"""Finds in the journals what was done to a run: the entries of every timeline.

Those are the changes of parameters, the operator's requests, swaps and promotions, and the guard's
states and faults. They are read from what was recorded, so no runtime has to be replayed.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from datetime import datetime, timezone
from typing import Any, Literal

from sim2real_ros.config.loaded import LoadedDeployment, load_deployment
from sim2real_ros.core.errors import InputError
from sim2real_ros.recording import bag_topics
from sim2real_ros.recording import parameter_values as values
from sim2real_ros.recording.journal import read_page
from sim2real_ros.recording.message_codec import decode_message
from sim2real_ros.recording.recorded_run import RecordedRun
from sim2real_ros.recording.snapshot import MALFORMED, Snapshot, SnapshotError
from sim2real_ros.runtime import events, guard_events
from sim2real_ros.runtime.profiles import ProfileRegistry

# "in_force" is a parameter's value that a snapshot shows, and whose change was not recorded.
# "policy" is what came of a swap, or of a residual's trial. A "note" is what a replay adds.
ActionKind = Literal["parameter", "in_force", "operator", "policy", "state", "fault", "note"]

_CLAMPING_LIMITS = "velocity effort tool_speed acceleration workspace lower upper"
# For each fault, the keys of `limits` that can bring it about.
_LIMITS_BEHIND = {
    "contact_force": "force",
    "tilt": "tilt velocity effort",
    "overspeed": "overspeed",
    "tracking_error": "tracking_error effort",
    "lasting_clamp": f"clamp_seconds {_CLAMPING_LIMITS}",
    "start_blocked": _CLAMPING_LIMITS,
    "not_following": "effort",
}
_POLICY_EVENTS = (
    events.SettingsChanged,
    events.SwapRequested,
    events.ForcedSwapRequested,
    events.RollbackRequested,
    events.ShadowChanged,
)
# A page with one of these has a tick's message, or a snapshot, or the other names of format 1.
_PAGE_MARKS = ('"message":', '"snapshot": [', '"format": 1,')


@dataclass(frozen=True, order=True)
class Action:
    """One entry of a timeline, at a `time` in ns since 1970.

    `details` holds JSON values: a parameter's `name`, `old` and `new` value, the guard's `state`,
    or a fault's `reason` and the `parameters` that were changed and can bring it about.
    """

    time: int
    kind: ActionKind = field(compare=False)
    text: str = field(compare=False)
    details: dict[str, Any] = field(default_factory=dict, compare=False)


def wall_time(time: int) -> str:
    """Return a time (ns since 1970) in ISO 8601, in this computer's time zone."""
    moment = datetime.fromtimestamp(time / 1e9, timezone.utc).astimezone()
    return moment.isoformat(timespec="milliseconds")


class ActionLog:
    """Turns the pages of a run's journals into actions. Give it each node's pages in order."""

    def __init__(self, loaded: LoadedDeployment) -> None:
        self._loaded = loaded
        self._deployed = values.setting_parameters(values.deployed_settings(loaded))
        self._in_force = dict(self._deployed)
        self._limit_changes: dict[str, Any] = {}
        self._pressed_estops: set[str] = set()
        self._deadman_held: bool | None = None
        self._has_shadow = False
        # Verdicts on a success topic come from a program, and often with every tick.
        self._operator_judges = not loaded.deployment.success_topic
        kinds = [event.kind for event in _POLICY_EVENTS]
        kinds += [events.Verdict.kind] if self._operator_judges else []
        self._marks = [*(f'["{kind}",' for kind in kinds), *_PAGE_MARKS]

    @property
    def changed(self) -> dict[str, tuple[Any, Any]]:
        """The deployment's value and the value in force of each parameter in which they differ."""
        pairs = {name: (self._deployed[name], value) for name, value in self._in_force.items()}
        return {name: pair for name, pair in pairs.items() if pair[0] != pair[1]}

    def may_hold_actions(self, text: str) -> bool:
        """Return False if a page of the policy's journal is not worth parsing, as most are not."""
        return any(mark in text for mark in self._marks)

    def read_page(self, node: str, page: Mapping[str, Any], time: int) -> list[Action]:
        """Return the actions on a page of the "policy" or "guard" journal, recorded at `time` (ns).

        Raises:
            InputError: A recorded limit does not suit the deployment.
        """
        read_event = self._read_policy_event if node == "policy" else self._read_guard_event
        actions: list[Action] = []
        for kind, now, fields, output in page["events"]:
            event_time = time + round((now - page["now"]) * 1e9)
            actions += read_event(event_time, kind, fields, output or {})
        if page["snapshot"]:
            actions += self._read_snapshot(node, page["snapshot"], page["page"] == 0, time)
        return actions

    def _read_snapshot(
        self, node: str, snapshot: Snapshot, restarted: bool, time: int
    ) -> Iterator[Action]:
        """Find the changes that no page showed: those before the recording, or by a restart."""
        if node == "policy":
            settings = values.deployed_settings(self._loaded) | values.stored_settings(snapshot)
            changes = self._update(values.setting_parameters(settings))
        else:
            changes = self._update_limits(values.stored_limit_changes(snapshot))
        for name, old, new in changes:
            details = {"name": name, "old": old, "new": new}
            if restarted:
                text = f"{values.describe_change(name, old, new)}, as the {node} restarted"
                yield Action(time, "parameter", text, details)
            else:
                yield Action(time, "in_force", f"set earlier: {self._describe(name)}", details)

    def _read_policy_event(
        self, time: int, kind: str, fields: Any, output: Mapping[str, Any]
    ) -> Iterator[Action]:
        if kind == events.SettingsChanged.kind:
            changes = self._update(values.setting_parameters(fields["settings"]))
            yield from _parameter_actions(time, changes)
        elif request := self._describe_policy_request(kind, fields):
            yield Action(time, "operator", request)
        elif "message" in output:
            yield Action(time, "policy", str(output["message"]))

    def _describe_policy_request(self, kind: str, fields: Any) -> str | None:
        match kind:
            case events.SwapRequested.kind:
                return f"a swap to {fields['name']} was requested"
            case events.ForcedSwapRequested.kind:
                return f"a forced swap to {fields['name']} was requested"
            case events.RollbackRequested.kind:
                return "a rollback was requested"
            case events.ShadowChanged.kind:
                had_shadow, self._has_shadow = self._has_shadow, bool(fields["required_inputs"])
                if self._has_shadow:
                    return "a shadow policy was started"
                return "the shadow policy was removed" if had_shadow else None
            case events.Verdict.kind if self._operator_judges:
                return f"the attempt was judged a {'success' if fields['success'] else 'failure'}"
        return None

    def _read_guard_event(
        self, time: int, kind: str, fields: Any, output: Mapping[str, Any]
    ) -> Iterator[Action]:
        if "refused" in output:
            refused = kind if kind in guard_events.REQUESTS else "a change of limits"
            yield Action(time, "operator", f"{refused} was refused: {output['message']}")
        elif kind == guard_events.LimitsChanged.kind:
            changes = self._update_limits(self._limit_changes | fields["changes"])
            yield from _parameter_actions(time, changes)
        elif request := self._describe_guard_request(kind, fields):
            yield Action(time, "operator", request)
        if "fault" in output and output["state"] == "fault":
            yield self._fault_action(time, str(output["fault"]), output["message"])
        elif "state" in output:
            yield Action(time, "state", str(output["state"]), {"state": output["state"]})

    def _describe_guard_request(self, kind: str, fields: Any) -> str | None:
        """Describe a request, or a switch that has changed. Switches repeat their messages."""
        if kind in guard_events.REQUESTS:
            return f"{kind} was requested"
        if kind == guard_events.EstopSignal.kind:
            topic, pressed = fields["topic"], fields["pressed"]
            if pressed != (topic in self._pressed_estops):
                self._pressed_estops ^= {topic}
                return f"the e-stop {topic} was {'pressed' if pressed else 'released'}"
        if kind == guard_events.DeadmanSignal.kind:
            was_held, self._deadman_held = self._deadman_held, fields["held"]
            if was_held not in (None, self._deadman_held):
                return f"the dead-man switch was {'released' if was_held else 'pressed'}"
        return None

    def _fault_action(self, time: int, reason: str, message: str) -> Action:
        names = [values.LIMITS_PREFIX + key for key in _LIMITS_BEHIND.get(reason, "").split()]
        names = [name for name in names if name in self.changed]
        notes = [f"By a parameter, {self._describe(name)}." for name in names]
        text = " ".join([f"fault: {message}", *notes])
        return Action(time, "fault", text, {"reason": reason, "parameters": names})

    def _describe(self, name: str) -> str:
        deployed, in_force = values.describe_values(self._deployed[name], self._in_force[name])
        return f"{name} is {in_force}, where the deployment has {deployed}"

    def _update_limits(self, changes: dict[str, Any]) -> list[tuple[str, Any, Any]]:
        """Take `changes` for all the limits that are set at run time. Return as `_update` does."""
        if changes == self._limit_changes:
            return []
        keys, self._limit_changes = self._limit_changes | changes, changes
        self._deployed |= values.limit_parameters(self._loaded.limits, keys)
        limits = ProfileRegistry(self._loaded).with_limit_changes(changes).limits_or_default("")
        return self._update(values.limit_parameters(limits, keys))

    def _update(self, parameters: dict[str, Any]) -> list[tuple[str, Any, Any]]:
        """Put values in force. Return the name, old and new value of each that has changed."""
        old = self._deployed | self._in_force
        self._in_force |= parameters
        return [(name, old[name], new) for name, new in parameters.items() if new != old[name]]


def _parameter_actions(time: int, changes: list[tuple[str, Any, Any]]) -> Iterator[Action]:
    for name, old, new in changes:
        details = {"name": name, "old": old, "new": new}
        yield Action(time, "parameter", values.describe_change(name, old, new), details)


def read_actions(recording: RecordedRun) -> list[Action]:
    """Return all actions in a recording's bags, in order. Raise InputError for a damaged page."""
    log, actions = ActionLog(load_deployment(recording.deployment)), []
    nodes = {recording.topic_name(topic): node for node, topic in bag_topics.JOURNALS.items()}
    for channel, content, time in recording.messages(nodes):
        node, text = nodes[channel.name], decode_message(channel, content).data
        try:
            if node == "guard" or log.may_hold_actions(text):
                actions += log.read_page(node, read_page(text), time)
        except (SnapshotError, *MALFORMED):
            message = f"{recording.folder}: {channel.name} is damaged. Copy the run again."
            raise InputError(message) from None
    return sorted(actions)
