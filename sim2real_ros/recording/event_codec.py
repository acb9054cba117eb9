"""How a station's events, and its answers to them, are written in a journal."""

import base64
import zlib
from typing import TYPE_CHECKING, Any

import numpy as np

from sim2real_ros.inputs.built_in import READERS
from sim2real_ros.robot.joint_mapping import DriverState
from sim2real_ros.robot.signals import Image, JointTargets, Vector
from sim2real_ros.runtime.guard_runtime import GuardDecision

if TYPE_CHECKING:
    from sim2real_ros.runtime.tick_result import TickResult

# These are in the bag already, so the journal only says which message it was.
REFERRED = frozenset({*READERS, "weights"})
# These bring a policy, whose bundle is in the run's folder.
NEWCOMERS = frozenset({"swap", "forced"})
_TARGETS = frozenset({"command", "setpoint", "handback"})
# Of a longer observation or a larger image, this many evenly spread values or rows stand for all.
_VALUES, _ROWS = 4096, 96

OutputRecord = dict[str, Any]


def checksum(value: Any) -> int:
    """Of a message's values, and not of its bytes, which any tool may pad in its own way."""
    if isinstance(value, DriverState):
        parts = [value.position, value.velocity, value.effort]
    elif isinstance(value, Image):
        return zlib.crc32(value.pixels[:: max(len(value.pixels) // _ROWS, 1)].tobytes())
    elif hasattr(value, "actor"):
        return zlib.crc32(value.encode())
    else:
        parts = [part for part in vars(value).values() if not isinstance(part, str)]
    mark = 0
    for part in parts:
        mark = zlib.crc32(np.ascontiguousarray(part, float).data, mark)
    return mark


def write_value(kind: str, value: Any, stamp: int) -> Any:
    if kind in REFERRED:
        return [stamp, checksum(value)]
    if kind in _TARGETS:
        return [value.stamp, _text(value.position), _text(value.drive), value.profile]
    if kind in NEWCOMERS:
        return [value.origin, value.name]
    return value


def read_value(kind: str, written: Any) -> Any:
    """Of a kind that is neither referred to nor a newcomer."""
    if kind not in _TARGETS:
        return written
    stamp, position, drive, tuning = written
    return JointTargets(
        stamp, decode_vector(position), drive and decode_vector(drive), None, tuning
    )


def encode_output(result: "TickResult | GuardDecision | Exception | None") -> OutputRecord | None:
    """Its signals, causes before their effects. A vector is a list of one text."""
    if result is None:
        return None
    if isinstance(result, Exception):
        return {"error": type(result).__name__}
    answer = _of_decision(result) if isinstance(result, GuardDecision) else _of_tick(result)
    return {signal: value for signal, value in answer.items() if value is not None}


def decode_vector(written: list[str]) -> Vector:
    return np.frombuffer(base64.b64decode(written[0]), "<f8").copy()


def _of_tick(tick: "TickResult") -> OutputRecord:
    seen = tick.observation
    return {
        "tick": tick.number,
        "policy": tick.policy_origin or None,
        "residual_version": tick.residual_version,
        "tracking_version": tick.tracking_version or None,
        "correction": _text(tick.correction),
        "observation": None if seen is None else _text(seen[:: 1 + (len(seen) - 1) // _VALUES]),
        "residual_action": _text(tick.residual_action),
        "action": _text(tick.action),
        "residual_torque": _text(tick.residual_torque),
        "setpoint": _text(tick.setpoint.position),
        "drive": _text(tick.setpoint.drive),
        "tuning": tick.setpoint.profile or None,
        "phase": tick.phase,
        "success": tick.outcome and tick.outcome.success,
        "words": " ".join(filter(None, (tick.swap_message, tick.residual_message))) or None,
    }


def _of_decision(decision: GuardDecision) -> OutputRecord:
    command, state, fault, refusal = decision
    return {
        "fault": fault and fault.reason.name,
        "state": state and state.value,
        "refused": True if refusal else None,
        "command": command and _text(command.position),
        "command_drive": command and _text(command.drive),
        "command_damping": command and _text(command.damping),
        "command_tuning": (command and command.profile) or None,
        "words": refusal or (fault and str(fault)),
    }


def _text(vector: Vector | None) -> list[str] | None:
    if vector is None:
        return None
    return [base64.b64encode(np.asarray(vector, "<f8").tobytes()).decode()]
