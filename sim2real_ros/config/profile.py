"""The part of a policy that the guard needs, to derive its limits and to send its commands."""

import json
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from sim2real_ros.core.disk import sha256
from sim2real_ros.core.state import snapshot_state
from sim2real_ros.policy.bundle import Bundle
from sim2real_ros.robot.servo import Mask, Servo

# These are keys of the JSON form, whose hash is stored in recordings.
_SERVO_VECTORS = ("stiffness", "damping", "home")
_MASKS = ("starting_anywhere", "switched")


@snapshot_state("control_profile", immutable=True)
@dataclass(frozen=True)
class ControlProfile:
    """A policy's rate, gains and default pose, in the joint order of the deployment's own policy.

    Attributes:
        period: The control period, in s.
        servo: The gains, default pose and control modes that the policy was trained with.
        starting_anywhere: The joints that need not be moved to the default pose at the start.
        switched: The joints whose action is a switch between two targets, such as a gripper's.
        takes_velocity: Whether the policy observes a velocity command.
    """

    period: float
    servo: Servo
    starting_anywhere: Mask
    switched: Mask
    takes_velocity: bool

    @staticmethod
    def from_bundle(bundle: Bundle, joints: tuple[str, ...]) -> "ControlProfile":
        """Return a bundle's profile, with its vectors in the order of `joints`."""
        layout, servo = bundle.layout, bundle.servo
        order = [layout.joints.index(name) for name in joints]
        vectors = {key: getattr(servo, key)[order] for key in _SERVO_VECTORS}
        return ControlProfile(
            layout.period,
            replace(servo, modes=tuple(servo.modes[index] for index in order), **vectors),
            layout.starting_anywhere[order],
            layout.switched[order],
            layout.needs("velocity_command"),
        )

    @property
    def key(self) -> str:
        """A short hash, by which a setpoint names the profile that it is meant for."""
        return sha256(json.dumps(self.to_json()).encode())[:8]

    def to_json(self) -> dict[str, Any]:
        """Return the form in which the policy node sends the profile to the guard."""
        vectors = {key: getattr(self.servo, key).tolist() for key in _SERVO_VECTORS}
        masks = {key: getattr(self, key).tolist() for key in _MASKS}
        return {"period": self.period, "steered": self.takes_velocity, **vectors, **masks}

    def with_json(self, data: Any) -> "ControlProfile | None":
        """Read another policy's profile for the same joints and modes. None if it is invalid."""
        try:
            rows = np.array([data[key] for key in (*_SERVO_VECTORS, *_MASKS)], float)
            period, takes_velocity = float(data["period"]), bool(data["steered"])
        except (KeyError, TypeError, ValueError):
            return None
        complete = rows.shape[1:] == self.switched.shape and np.isfinite(rows).all()
        if not (complete and 0 < period <= 1 and (rows[:2] >= 0).all()):
            return None
        servo = replace(self.servo, stiffness=rows[0], damping=rows[1], home=rows[2])
        return ControlProfile(period, servo, rows[3] != 0, rows[4] != 0, takes_velocity)
