"""Converts a journal page and its events from format 1 to format 2."""

from typing import Any

from sim2real_ros.recording.migration.snapshots import migrate_snapshot

_SENSORS = ("joints", "imu", "odometry", "wrench", "camera", "goal", "velocity")
_TARGETS = ("stamp", "position", "drive", "profile")
# Each kind of event in format 1: its kind in format 2, and the names of its fields. Format 1 stored
# a single field as it was, and several as a list.
_EVENTS: dict[str, tuple[str, ...]] = {
    "attend": ("standby_step",),
    "between": ("interpolate",),
    "bridge": ("joint_state_lost",),
    "call_off": ("swap_cancelled",),
    "command": ("command", *_TARGETS),
    "deadman": ("deadman", "held"),
    "delay": ("delay", "seconds"),
    "enable": ("enable",),
    "error": ("error",),
    "estop": ("estop", "topic", "pressed"),
    "forced": ("forced_swap", "origin", "name"),
    "halt": ("halt",),
    "handback": ("handback", *_TARGETS),
    "limits": ("limits", "changes"),
    "overdue": ("inference_timeout", "policy_number", "run"),
    "phase": ("guard_state", "state"),
    "poll": ("poll",),
    "rehearsal": ("warmup", "result"),
    "release": ("release", "differences"),
    "reset": ("reset",),
    "reset_answer": ("reset_answer", "attempt", "success", "message"),
    "rollback": ("rollback",),
    "setpoint": ("setpoint", *_TARGETS),
    "settings": ("settings", "settings"),
    "shadow": ("shadow", "required_inputs"),
    "stop": ("stop",),
    "swap": ("swap", "origin", "name"),
    "tunings": ("profiles_offered", "profiles"),
    "verdict": ("verdict", "success"),
    "watchdog": ("watchdog_heartbeat", "stopping"),
    "weights": ("weights", "version", "checksum"),
    "wind_down": ("shutdown",),
    "woke": ("stalled", "since", "heartbeat_age"),
    "writer": ("second_writer", "topic"),
}
_OUTPUT_SIGNALS = {"words": "message", "tuning": "profile", "command_tuning": "command_profile"}


def migrate_page(page: dict[str, Any]) -> dict[str, Any]:
    """Return a page of format 1 in format 2."""
    events = [_migrate_event(*event) for event in page["events"]]
    snapshot = page["snapshot"] and migrate_snapshot(page["snapshot"])
    return page | {"format": 2, "events": events, "snapshot": snapshot}


def _migrate_event(kind: str, now: float, value: Any, output: dict[str, Any] | None) -> list[Any]:
    output = output and {_OUTPUT_SIGNALS.get(name, name): output[name] for name in output}
    if kind in _SENSORS:
        stamp, checksum = value
        return ["reading", now, {"source": kind, "stamp": stamp, "checksum": checksum}, output]
    kind, *names = _EVENTS[kind]
    values = value if len(names) > 1 else [value] * len(names)
    return [kind, now, dict(zip(names, values, strict=True)), output]
