"""The guard's limits, from what the deployment states and what the model and the bundle imply."""

import math
from collections.abc import Collection
from pathlib import Path

import numpy as np

from sim2real_ros.control.deployment import Deployment
from sim2real_ros.errors import InputError
from sim2real_ros.files.schema import per_joint
from sim2real_ros.policy.bundle import Bundle
from sim2real_ros.robot.model import RobotModel
from sim2real_ros.robot.signals import Vector
from sim2real_ros.safety.limits import SafetyLimits

_SILENT_PERIODS = 3
_SHORTEST_SILENCE = 0.06
# How far (rad) a start may lead a leg that bears the body, or an arm beyond twice its sag at rest.
_LEG_LAG, _ARM_LAG = 1.0, 0.15


def safety_limits(
    path: Path,
    deployment: Deployment,
    bundle: Bundle,
    model: RobotModel,
    floating: bool,
    sources: Collection[str],
) -> SafetyLimits:
    stated, servo, period = deployment.limits, bundle.servo, bundle.layout.period

    def expanded(key: str, unstated: float) -> Vector:
        return per_joint(getattr(stated, key), model.joints, f"{path}: limits.{key}", unstated)

    own_lower, own_upper = expanded("lower", -math.inf), expanded("upper", math.inf)
    lower, upper = np.maximum(own_lower, model.lower), np.minimum(own_upper, model.upper)
    effort = np.minimum(expanded("effort", math.inf), model.effort_limit)
    for index, name in enumerate(model.joints):
        if not lower[index] < upper[index]:
            raise InputError(
                f"{path}: the limits leave '{name}' no room ({lower[index]:g} to {upper[index]:g}, "
                "within the model's range). Put limits.lower below limits.upper."
            )
        if servo.modes[index] == "effort" and not math.isfinite(effort[index]):
            raise InputError(
                f"{path}: the model has no effort limit for '{name}'. Add limits.effort."
            )
    if stated.silence is not None and stated.silence < 2 * period:
        raise InputError(
            f"{path}: limits.silence is {stated.silence:g}, which would stop a healthy robot. "
            f"Allow at least two policy periods, {2 * period:g}."
        )
    # A soft servo is asked for torque by a target beyond the range; a stiff arm's driver faults.
    soft = floating or all(each.interface == "impedance" for each in deployment.robot.command)
    beyond = np.where(soft & np.isfinite(effort), effort / np.maximum(servo.stiffness, 1e-9), 0.0)
    grips, still = model.fingers | bundle.layout.switched, np.zeros_like(servo.home)
    sag = np.abs(model.bias_torque(servo.home, still)) / np.maximum(servo.stiffness, 1.0)
    workspace = stated.workspace
    of_tool = {"limits.workspace": workspace, "limits.tool_speed": stated.tool_speed}
    for key, value in (of_tool | {"robot.wrench": deployment.robot.wrench}).items():
        if value and len(model.ends) != 1:
            raise InputError(f"{path}: has {key}, which needs a tool. Name one as robot.tool.")
    return SafetyLimits(
        servo=servo,
        lower=lower,
        upper=upper,
        target_lower=np.maximum(own_lower, model.lower - beyond),
        target_upper=np.minimum(own_upper, model.upper + beyond),
        velocity=np.minimum(expanded("velocity", math.inf), model.velocity_limit),
        effort=effort,
        workspace=(np.array(workspace.lower), np.array(workspace.upper)) if workspace else None,
        tool_speed=stated.tool_speed,
        straight=not floating,
        ramped=servo.by["position"] & ~bundle.layout.starting_anywhere,
        followed=servo.by["position"] & ~(grips & (not floating)),
        start_speed=stated.start_speed,
        start_lag=np.full_like(sag, _LEG_LAG) if floating else _ARM_LAG + 2 * sag,
        tilt=stated.tilt,
        force=stated.force,
        floating=floating,
        sensors=frozenset(sources) & {"wrench", "imu", "odometry"},
        period=period,
        silence=stated.silence or max(_SILENT_PERIODS * period, _SHORTEST_SILENCE),
    )
