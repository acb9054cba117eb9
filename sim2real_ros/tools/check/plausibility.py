"""What a bundle's numbers say beside its robot's and its trace's, with no replay."""

from collections.abc import Iterator

import numpy as np

from sim2real_ros.policy.bundle import Bundle, default_pose_problem
from sim2real_ros.robot.description import BASE_LINK
from sim2real_ros.robot.model import RobotModel
from sim2real_ros.robot.signals import JointSample, Vector
from sim2real_ros.tools.check.trace import Trace
from sim2real_ros.tools.check.trace_replay import TraceReplay

_GAIN_TOLERANCE = 0.02
# An arm's first joint is taken to be on a stand if it is further than this (m) from base_link.
_ON_A_STAND = 0.5


def robot_problems(bundle: Bundle, model: RobotModel) -> Iterator[str]:
    if problem := default_pose_problem(bundle, model):
        yield problem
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
    layout, home = bundle.layout, bundle.servo.home
    if not (
        layout.needs("goal") or layout.tool_action or any("tool" in t.term for t in layout.terms)
    ):
        return
    if ignored := model.ignored_joints:
        yield (
            f"{', '.join(ignored)} can move the tool, but the policy does not name them, so they "
            "count as fixed at zero. That holds for a mimic joint too."
        )
    at_home = JointSample(0, home, np.zeros_like(home))
    base = model.motion(BASE_LINK, at_home)[0]
    moving = [
        model.motion(name, at_home)[0] for name in model.frames if model.parent_joint(name)[0]
    ]
    distance = min(np.linalg.norm(base.actInv(pose.translation)) for pose in moving)
    if distance > _ON_A_STAND:
        yield (
            f"Poses are measured from '{model.link(BASE_LINK)}', and the arm begins {distance:.2f} m "
            "from there. If training used its own base, state frames: {base_link: NAME}."
        )


def trace_problems(bundle: Bundle, trace: Trace) -> Iterator[str]:
    stated = np.ravel(trace.arrays.get("dt", []))
    if (
        stated.size
        and stated.dtype.kind == "f"
        and not np.isclose(stated[0], bundle.layout.period, 1e-3)
    ):
        yield f"rate is {bundle.layout.rate:g}, but the trace's steps are {stated[0]:.4g} s apart."


def trace_warnings(replay: TraceReplay, speed_limit: Vector) -> Iterator[str]:
    bundle, trace = replay.bundle, replay.trace
    if "dt" not in trace.arrays:
        yield "The trace has no dt, so the rate was not checked."
    for placed in replay.terms:
        silent = ~replay.compare_term(placed).recorded.any(axis=(0, 1))
        if (
            silent.any()
            if placed.term.term == "velocity_command"
            else silent.all() and placed.term.needs
        ):
            yield (
                f"{placed.term.term} has {silent.sum()} values that are zero throughout the trace, "
                "so their scale and order were not checked."
            )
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
