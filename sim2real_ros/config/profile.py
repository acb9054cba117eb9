"""All that the guard knows of a policy: enough to derive its limits, and to send its commands."""

import json
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from sim2real_ros.core.disk import sha256
from sim2real_ros.policy.bundle import Bundle
from sim2real_ros.robot.servo import Mask, Servo

_OF_SERVO = ("stiffness", "damping", "home")
_MASKS = ("starting_anywhere", "switched")


@dataclass(frozen=True)
class ControlProfile:
    """Vectors are in the order of the deployment's own policy. `steered`: it takes a velocity."""

    period: float
    servo: Servo
    starting_anywhere: Mask
    switched: Mask
    takes_velocity: bool

    @staticmethod
    def from_bundle(bundle: Bundle, joints: tuple[str, ...]) -> "ControlProfile":
        layout, servo = bundle.layout, bundle.servo
        order = [layout.joints.index(name) for name in joints]
        vectors = {key: getattr(servo, key)[order] for key in _OF_SERVO}
        servo = replace(servo, modes=tuple(servo.modes[index] for index in order), **vectors)
        anywhere, switched = (getattr(layout, key)[order] for key in _MASKS)
        return ControlProfile(
            layout.period, servo, anywhere, switched, layout.needs("velocity_command")
        )

    @property
    def key(self) -> str:
        return sha256(json.dumps(self.to_json()).encode())[:8]

    def to_json(self) -> dict[str, Any]:
        vectors = {key: getattr(self.servo, key).tolist() for key in _OF_SERVO}
        masks = {key: getattr(self, key).tolist() for key in _MASKS}
        return {"period": self.period, "steered": self.takes_velocity, **vectors, **masks}

    def with_json(self, written: Any) -> "ControlProfile | None":
        """Another policy's, for the same joints in the same modes. None if they make no sense."""
        try:
            rows = np.array([written[key] for key in (*_OF_SERVO, *_MASKS)], float)
            period, steered = float(written["period"]), bool(written["steered"])
        except (KeyError, TypeError, ValueError):
            return None
        whole = rows.shape[1:] == self.switched.shape and np.isfinite(rows).all()
        if not (whole and 0 < period <= 1 and (rows[:2] >= 0).all()):
            return None
        servo = replace(self.servo, stiffness=rows[0], damping=rows[1], home=rows[2])
        return ControlProfile(period, servo, rows[3] != 0, rows[4] != 0, steered)
