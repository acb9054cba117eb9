"""How a journal stores a runtime's events and outputs as JSON values."""

import binascii
import zlib
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from sim2real_ros.inputs.pose_sensor import StampedPose
from sim2real_ros.inputs.sensor_kind import SensorKind
from sim2real_ros.robot.signals import JointTargets, Vector
from sim2real_ros.runtime import events
from sim2real_ros.runtime.guard_runtime import GuardDecision
from sim2real_ros.safety.states import GuardState

# The guard runs no model, and starts sooner without these imports.
if TYPE_CHECKING:
    from sim2real_ros.residual.weights import Weights
    from sim2real_ros.runtime.tick_result import TickResult

# An output's signals by name, causes before their effects. A vector is a list of one string.
OutputRecord = dict[str, Any]

_TARGET_EVENTS = (events.Setpoint, events.CommandSent, events.Handback)
# Of a longer observation, at most this many evenly spread values are stored.
_MAX_OBSERVATION_VALUES = 4096


def encode_event(event: events.Event, sensors: Mapping[str, SensorKind]) -> dict[str, Any]:
    """Return the stored fields of an event. `sensors` has the kind of each source.

    Sensor readings and weights are in the bag, and a swap's bundle is in the run folder, so these
    are only identified. Checksums cover a message's values, since tools pad its bytes differently.
    """
    if isinstance(event, events.SensorReading):
        checksum = sensors[event.source].checksum(event.value)
        fields = {"source": event.source, "stamp": event.stamp, "checksum": checksum}
        # TF's answer is stored whole, so that a replay needs no message from before an incident.
        placement = event.value.placement if type(event.value) is StampedPose else None
        return fields | {"placement": placement} if placement else fields
    if isinstance(event, _TARGET_EVENTS):
        targets = event.targets
        return {
            "stamp": targets.stamp,
            "position": _encode_vector(targets.position),
            "drive": _encode_vector(targets.drive),
            "profile": targets.profile,
        }
    if isinstance(event, events.WeightsOffered):
        return {"version": event.weights.version, "checksum": weights_checksum(event.weights)}
    if isinstance(event, events.SwapRequested):
        return {"origin": event.candidate.origin, "name": event.candidate.name}
    if isinstance(event, events.GuardStateChanged):
        return {"state": event.state.value}
    return vars(event)


def decode_event(kind: str, fields: dict[str, Any]) -> events.Event:
    """Rebuild an event that the journal stores whole: not a reading, weights or a swap."""
    event_type = events.EVENT_TYPES[kind]
    if issubclass(event_type, _TARGET_EVENTS):
        position = decode_vector(fields["position"])
        drive = fields["drive"] and decode_vector(fields["drive"])
        return event_type(JointTargets(fields["stamp"], position, drive, None, fields["profile"]))
    if event_type is events.GuardStateChanged:
        return events.GuardStateChanged(GuardState(fields["state"]))
    return event_type(**fields)


def weights_checksum(weights: "Weights") -> int:
    """Return the checksum by which a journal identifies a residual's weights."""
    return zlib.crc32(weights.encode())


def encode_output(output: "TickResult | GuardDecision | Exception | None") -> OutputRecord | None:
    """Return the signals that a replay compares, of a runtime's output or of its exception."""
    if output is None:
        return None
    if isinstance(output, Exception):
        return {"error": type(output).__name__}
    record = _encode_decision(output) if isinstance(output, GuardDecision) else _encode_tick(output)
    return {signal: value for signal, value in record.items() if value is not None}


def decode_vector(encoded: list[str]) -> Vector:
    """Decode a vector of an event or an output record, bit for bit."""
    return np.frombuffer(binascii.a2b_base64(encoded[0]), "<f8").copy()


def _encode_vector(vector: Vector | None) -> list[str] | None:
    if vector is None:
        return None
    return [binascii.b2a_base64(np.asarray(vector, "<f8").tobytes(), newline=False).decode()]


def _encode_tick(tick: "TickResult") -> OutputRecord:
    observation = tick.observation
    if observation is not None:
        observation = observation[:: 1 + (len(observation) - 1) // _MAX_OBSERVATION_VALUES]
    return {
        "tick": tick.number,
        "policy": tick.policy_origin or None,
        "residual_version": tick.residual_version,
        "tracking_version": tick.tracking_version or None,
        "correction": _encode_vector(tick.correction),
        "observation": _encode_vector(observation),
        "residual_action": _encode_vector(tick.residual_action),
        "action": _encode_vector(tick.action),
        "residual_torque": _encode_vector(tick.residual_torque),
        "setpoint": _encode_vector(tick.setpoint.position),
        "drive": _encode_vector(tick.setpoint.drive),
        "profile": tick.setpoint.profile or None,
        "phase": tick.phase,
        "success": tick.outcome and tick.outcome.success,
        "message": " ".join(filter(None, (tick.swap_message, tick.residual_message))) or None,
    }


def _encode_decision(decision: GuardDecision) -> OutputRecord:
    command, state, fault, refusal = decision
    return {
        "fault": fault and fault.reason.name,
        "state": state and state.value,
        "refused": True if refusal else None,
        "command": command and _encode_vector(command.position),
        "command_drive": command and _encode_vector(command.drive),
        "command_damping": command and _encode_vector(command.damping),
        "command_profile": (command and command.profile) or None,
        "message": refusal or (fault and str(fault)),
    }
