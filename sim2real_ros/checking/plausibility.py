"""What a bundle's numbers say beside its robot's and its trace's, with no replay."""

from collections.abc import Iterator

import numpy as np

from sim2real_ros.checking.trace import Trace
from sim2real_ros.policy.bundle import Bundle
from sim2real_ros.robot.model import RobotModel
from sim2real_ros.robot.signals import Vector

_GAIN_TOLERANCE = 0.02
_RANGE_MARGIN = 0.02


def robot_problems(bundle: Bundle, model: RobotModel) -> Iterator[str]:
    home = bundle.servo.home
    for index in np.flatnonzero(
        np.abs(home - np.clip(home, model.lower, model.upper)) > _RANGE_MARGIN
    ):
        yield (
            f"default_position puts '{model.joints[index]}' at {home[index]:g}, outside its "
            f"range of {model.lower[index]:g} to {model.upper[index]:g}. Check the joint order."
        )
    if (gains := _gains(bundle, model)) and _differing(*gains):
        ours, theirs = (np.sort(each, axis=0) for each in gains)
        if not _differing(ours, theirs):
            yield (
                f"gains: {_first_difference(bundle, model)} They are the model's gains on other "
                "joints, so they are probably listed in another joint order."
            )


def robot_warnings(bundle: Bundle, model: RobotModel) -> Iterator[str]:
    if (gains := _gains(bundle, model)) and _differing(*gains):
        yield f"{_first_difference(bundle, model)} The simulator will use the bundle's."


def trace_problems(bundle: Bundle, trace: Trace) -> Iterator[str]:
    stated = np.ravel(trace.arrays.get("dt", []))
    if (
        stated.size
        and stated.dtype.kind == "f"
        and not np.isclose(stated[0], bundle.layout.period, 1e-3)
    ):
        yield f"rate is {bundle.layout.rate:g}, but the trace's steps are {stated[0]:.4g} s apart."


def trace_warnings(bundle: Bundle, trace: Trace, speed_limit: Vector) -> Iterator[str]:
    if "joint_targets" not in trace.arrays:
        yield "The trace has no joint_targets, so the action's scale and offset were not checked."
    if "dq" not in trace.arrays:
        return
    joints = bundle.layout.joints
    fastest = np.abs(trace.by_joint("dq", joints)).max(axis=0)
    if (fastest > speed_limit).any():
        worst = int(np.argmax(fastest / speed_limit))
        yield (
            f"The trace is faster than the robot's limits allow: '{joints[worst]}' reaches "
            f"{fastest[worst]:.1f} rad/s, and its limit is {speed_limit[worst]:g}. The guard will "
            "slow it, so it will not move as in training."
        )
    elif not np.isfinite(speed_limit).all():
        yield (
            f"The trace reaches {fastest.max():.1f} rad/s at '{joints[int(fastest.argmax())]}', "
            "and the model has no speed limit to compare with. Give --deployment, or a URDF."
        )


def _gains(bundle: Bundle, model: RobotModel) -> tuple[Vector, Vector] | None:
    """(joints, 2) of the bundle and of the model, if the model has a servo on every joint."""
    stated, servo = model.file.gains, bundle.servo
    if not stated.keys() >= set(model.joints):
        return None
    return np.c_[servo.stiffness, servo.damping], np.array([stated[name] for name in model.joints])


def _differing(ours: Vector, theirs: Vector) -> list[int]:
    return np.flatnonzero(~np.isclose(ours, theirs, _GAIN_TOLERANCE).all(axis=1)).tolist()


def _first_difference(bundle: Bundle, model: RobotModel) -> str:
    ours, theirs = _gains(bundle, model) or (np.zeros(0), np.zeros(0))
    index = _differing(ours, theirs)[0]
    return "'{}' has stiffness {:g} and damping {:g}, and the model {:g} and {:g}.".format(
        model.joints[index], *ours[index], *theirs[index]
    )
