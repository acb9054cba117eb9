"""The stops that suit a robot and its interfaces, and those that its deployment asks for."""

from pathlib import Path

import numpy as np

from sim2real_ros.config.command_channels import CommandChannel
from sim2real_ros.config.deployment import Deployment
from sim2real_ros.config.profile import ControlProfile
from sim2real_ros.core.errors import InputError
from sim2real_ros.core.schema import expand_per_joint
from sim2real_ros.robot.model import RobotModel
from sim2real_ros.robot.servo import Mask
from sim2real_ros.robot.signals import Vector
from sim2real_ros.safety.limits import StopKind, StopSettings

# Damping ends a free joint's motion in about this time (s), and is at least this, in N m s/rad.
_DAMPING_SECONDS, _SOME_DAMPING = 0.1, 0.1


def choose_stops(
    path: Path,
    deployment: Deployment,
    traits: ControlProfile,
    model: RobotModel,
    outlets: list[CommandChannel],
    floating: bool,
    biped: bool,
    grips: Mask,
    inertia: Vector,
) -> StopSettings:
    stated, servo = deployment.stop, traits.servo
    gains = all(each.field == "all" or grips[each.indices].all() for each in outlets)
    steered = floating and traits.takes_velocity
    unsuited = {
        "damping": not gains and "a command interface that carries gains, such as impedance",
        "zero_velocity": (
            ~servo.mode_masks["velocity"] & ~servo.mode_masks["passive"] & ~grips
        ).any()
        and "a policy that commands every joint's velocity",
        "stand": not floating and "a floating base",
        "balance": not (steered and stated.stand_seconds)
        and "a walker that takes a velocity command, and stop.stand_seconds above zero",
    }
    for key, kind in (("ordinary", stated.ordinary), ("fault", stated.fault)):
        if need := unsuited.get(kind or ""):
            raise InputError(f"{path}: stop.{key} is {kind}, which needs {need}. Choose another.")
    usual: StopKind = "stand" if floating else "brake" if deployment.limits.acceleration else "hold"
    # No fixed pose keeps a biped up.
    topples = not unsuited["balance"] and biped
    usual_damping = np.maximum(servo.damping, np.maximum(inertia / _DAMPING_SECONDS, _SOME_DAMPING))
    return StopSettings(
        ordinary=usual
        if stated.ordinary is None or stated.ordinary == "balance"
        else stated.ordinary,
        fault=stated.fault or usual,
        fallen="damping" if gains and stated.fault != "hold" else "hold",
        damping=expand_per_joint(
            stated.damping, model.joints, f"{path}: stop.damping", usual_damping
        )
        * gains,
        stand_seconds=stated.stand_seconds if steered else 0.0,
        balance=stated.ordinary == "balance" or (stated.ordinary is None and topples),
        keep_sending=floating or gains if stated.keep_sending is None else stated.keep_sending,
    )
