"""How far an arm's own weight pulls its joints from their targets."""

import numpy as np

from sim2real_ros.robot.model import RobotModel
from sim2real_ros.robot.signals import Vector
from sim2real_ros.safety.limits import SafetyLimits

_VISIBLE_SAG_RAD = 0.002  # a pose with less sag than this shows little of the servos
_MAX_SAG_SHARE = 2.0  # a payload explains no more


def model_sag(limits: SafetyLimits, model: RobotModel, position: Vector) -> Vector:
    """Return each target less its joint's position (rad), at rest under the policy's servo."""
    weight = model.bias_torque(position, np.zeros_like(position))
    return limits.servo.offset_for_torque(weight * limits.followed)


def measure_sag_share(
    limits: SafetyLimits, model: RobotModel, target: Vector, measured: Vector
) -> float:
    """Return how much of `model_sag` an arm at rest shows. Stiff position hardware shows none."""
    if not limits.weight_share:
        return 0.0
    sag = model_sag(limits, model, measured)
    share = ((target - measured) @ sag + _VISIBLE_SAG_RAD**2) / (sag @ sag + _VISIBLE_SAG_RAD**2)
    return min(max(float(share), 0.0), _MAX_SAG_SHARE)
