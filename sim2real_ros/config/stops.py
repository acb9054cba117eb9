"""Chooses how a robot is stopped, from its deployment's `stop` section and what suits it."""

from pathlib import Path

import numpy as np

from sim2real_ros.config.command_channels import CommandChannel
from sim2real_ros.config.deployment import Deployment
from sim2real_ros.config.profile import ControlProfile
from sim2real_ros.core.errors import InputError
from sim2real_ros.core.schema import expand_per_joint
from sim2real_ros.robot.servo import Mask
from sim2real_ros.robot.signals import Vector
from sim2real_ros.safety.limits import StopKind, StopSettings

_DAMPING_SECONDS = 0.1  # the default damping ends a free joint's motion in about this time
_MIN_DAMPING = 0.1  # N m s/rad


def choose_stops(
    path: Path,
    deployment: Deployment,
    profile: ControlProfile,
    joints: tuple[str, ...],
    channels: list[CommandChannel],
    floating: bool,
    biped: bool,
    grips: Mask,
    inertia: Vector,
) -> StopSettings:
    """Return the stop for each occasion. Raise InputError for one that the robot cannot make.

    `path` is the deployment's file. `grips` marks the gripper's joints, and `inertia` is each
    joint's, in kg m^2.
    """
    stated, servo = deployment.stop, profile.servo
    has_gains = all(channel.field == "all" or grips[channel.indices].all() for channel in channels)
    steered = floating and profile.takes_velocity
    by_velocity = (servo.mode_masks["velocity"] | servo.mode_masks["passive"] | grips).all()
    # For each kind of stop, what it needs and this robot lacks.
    lacking = {
        "damping": not has_gains and "a command interface that carries gains, such as impedance",
        "zero_velocity": not by_velocity and "a policy that commands every joint's velocity",
        "stand": not floating and "a floating base",
        "balance": not (steered and stated.stand_seconds)
        and "a walker that takes a velocity command, and stop.stand_seconds above zero",
    }
    for key, kind in (("ordinary", stated.ordinary), ("fault", stated.fault)):
        if need := lacking.get(kind or ""):
            raise InputError(f"{path}: stop.{key} is {kind}, which needs {need}. Choose another.")
    default: StopKind = (
        "stand" if floating else "brake" if deployment.limits.acceleration else "hold"
    )
    # No fixed pose keeps a biped up.
    topples = not lacking["balance"] and biped
    damping = np.maximum(servo.damping, np.maximum(inertia / _DAMPING_SECONDS, _MIN_DAMPING))
    damping = expand_per_joint(stated.damping, joints, f"{path}: stop.damping", damping)
    return StopSettings(
        ordinary=default if stated.ordinary == "balance" else stated.ordinary or default,
        fault=stated.fault or default,
        fallen="damping" if has_gains and stated.fault != "hold" else "hold",
        damping=damping * has_gains,
        stand_seconds=stated.stand_seconds if steered else 0.0,
        balance=stated.ordinary == "balance" or (stated.ordinary is None and topples),
        keep_sending=floating or has_gains if stated.keep_sending is None else stated.keep_sending,
    )
