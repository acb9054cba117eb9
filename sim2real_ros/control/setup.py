"""A deployment with everything that it names, loaded and checked against each other."""

import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from sim2real_ros.control.deployment import Deployment
from sim2real_ros.errors import InputError
from sim2real_ros.files import schema
from sim2real_ros.files.schema import per_joint
from sim2real_ros.policy.bundle import Bundle, load_bundle
from sim2real_ros.robot.model import RobotModel
from sim2real_ros.safety.limits import SafetyLimits

_SILENT_PERIODS = 3
_SHORTEST_SILENCE = 0.06


@dataclass(frozen=True)
class Setup:
    path: Path
    deployment: Deployment
    bundle: Bundle
    model: RobotModel
    limits: SafetyLimits


def load_setup(path: Path) -> Setup:
    deployment = schema.load(path, Deployment)
    bundle = load_bundle(deployment.policy)
    model = RobotModel(deployment.robot.model, bundle.layout.joints, deployment.robot.tool)
    limits = _safety_limits(path, deployment, model, bundle.layout.period)
    return Setup(path, deployment, bundle, model, limits)


def _safety_limits(
    path: Path, deployment: Deployment, model: RobotModel, period: float
) -> SafetyLimits:
    stated, joints = deployment.limits, model.joints
    lower = per_joint(stated.lower, joints, f"{path}: limits.lower", model.lower)
    upper = per_joint(stated.upper, joints, f"{path}: limits.upper", model.upper)
    lower, upper = np.maximum(lower, model.lower), np.minimum(upper, model.upper)
    velocity = per_joint(stated.velocity, joints, f"{path}: limits.velocity", model.velocity_limit)
    for name, low, high, speed in zip(joints, lower, upper, velocity, strict=True):
        if not low < high:
            raise InputError(
                f"{path}: the limits leave '{name}' no room ({low:g} to {high:g}, within the "
                "model's range). Put limits.lower below limits.upper."
            )
        if not math.isfinite(speed):
            raise InputError(
                f"{path}: {model.path.name} has no speed limit for '{name}'. Add limits.velocity."
            )
    if stated.silence is not None and stated.silence < 2 * period:
        raise InputError(
            f"{path}: limits.silence is {stated.silence:g}, which would stop a healthy robot. "
            f"Allow at least two policy periods, {2 * period:g}."
        )
    workspace = stated.workspace
    return SafetyLimits(
        lower=lower,
        upper=upper,
        velocity=np.minimum(velocity, model.velocity_limit),
        workspace_lower=np.array(workspace.lower if workspace else [-math.inf] * 3),
        workspace_upper=np.array(workspace.upper if workspace else [math.inf] * 3),
        tool_speed=stated.tool_speed or math.inf,
        force=stated.force,
        needs_wrench=deployment.robot.wrench is not None,
        period=period,
        silence=stated.silence or max(_SILENT_PERIODS * period, _SHORTEST_SILENCE),
    )
