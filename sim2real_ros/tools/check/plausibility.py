"""Checks of a bundle's numbers against its robot and its trace, and of what a trace leaves open.

Each function yields sentences for the user. A problem fails `check`; a warning does not.
"""

from collections.abc import Iterator

import numpy as np

from sim2real_ros.policy.actions import ToolIncrement
from sim2real_ros.policy.bundle import Bundle, default_pose_problem
from sim2real_ros.robot.description import BASE_LINK
from sim2real_ros.robot.model import RobotModel
from sim2real_ros.robot.signals import JointSample, Vector
from sim2real_ros.tools.check.trace import Trace
from sim2real_ros.tools.check.trace_replay import TraceReplay

_GAIN_TOLERANCE = 0.02  # relative
_STAND_METRES = 0.5  # an arm whose first joint is further from base_link is probably on a stand


def robot_problems(bundle: Bundle, model: RobotModel) -> Iterator[str]:
    """Report a default pose that the robot cannot take, and gains in the wrong joint order."""
    if problem := default_pose_problem(bundle, model):
        yield problem
    difference, is_permutation = _compare_gains(bundle, model)
    if difference and is_permutation:
        yield (
            f"gains: {difference} They are the model's gains on other joints, so they are "
            "probably listed in another joint order."
        )


def robot_warnings(bundle: Bundle, model: RobotModel) -> Iterator[str]:
    """Report gains unlike the model's, and reasons for which the tool's pose may be wrong."""
    if difference := _compare_gains(bundle, model)[0]:
        yield f"{difference} The simulator will use the bundle's."
    layout, home = bundle.layout, bundle.servo.home
    observes_tool = any("tool" in term.term for term in layout.terms)
    if not (layout.needs("goal") or layout.tool_action or observes_tool):
        return
    if ignored := model.ignored_joints:
        yield (
            f"{', '.join(ignored)} can move the tool, but the policy does not name them, so they "
            "count as fixed at zero."
        )
    at_home = JointSample(0, home, np.zeros_like(home))
    base = model.motion(BASE_LINK, at_home)[0]
    links = [model.motion(name, at_home)[0] for name in model.frames if model.parent_joint(name)[0]]
    distance = min(np.linalg.norm(base.actInv(pose.translation)) for pose in links)
    if distance > _STAND_METRES:
        yield (
            f"Poses are measured from '{model.link(BASE_LINK)}', and the arm begins {distance:.2f} "
            "m from there. If training used its own base, state frames: {base_link: NAME}."
        )


def trace_problems(bundle: Bundle, trace: Trace) -> Iterator[str]:
    """Report a trace that cannot check the action's mapping, and a rate that differs from it."""
    dt, layout = np.ravel(trace.arrays.get("dt", [])), bundle.layout
    drives_joints = not all(isinstance(action, ToolIncrement) for action in layout.action)
    if drives_joints and "joint_targets" not in trace.arrays:
        yield (
            "The trace has no joint_targets, so a wrong scale, offset or joint order of the action "
            "would go unseen. Record the targets that each step sends to the joints as well."
        )
    if dt.size and dt.dtype.kind == "f" and not np.isclose(dt[0], layout.period, 1e-3):
        yield f"rate is {layout.rate:g}, but the trace's steps are {dt[0]:.4g} s apart."


def trace_warnings(replay: TraceReplay, speed_limit: Vector) -> Iterator[str]:
    """Report what the trace cannot check, and joints faster than `speed_limit` (rad/s)."""
    trace, joints = replay.trace, replay.bundle.layout.joints
    if "dt" not in trace.arrays:
        yield "The trace has no dt, so the rate was not checked."
    for placed in replay.terms:
        zero, term = ~replay.compare_term(placed).recorded.any(axis=(0, 1)), placed.term
        if zero.any() if term.term == "velocity_command" else zero.all() and term.needs:
            yield (
                f"{term.term} has {zero.sum()} values that are zero throughout the trace, "
                "so their scale and order were not checked."
            )
    if replay.bundle.layout.tool_action:
        yield "A trace holds no targets for the tool, so the increments' scale was not checked."
    if "dq" not in trace.arrays:
        return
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


def _compare_gains(bundle: Bundle, model: RobotModel) -> tuple[str | None, bool]:
    """Describe the first joint whose gains differ, and say whether only their order differs."""
    if not model.file.gains.keys() >= set(model.joints):
        return None, False
    bundled = np.c_[bundle.servo.stiffness, bundle.servo.damping]
    modelled = np.array([model.file.gains[name] for name in model.joints])
    for name, gains, model_gains in zip(model.joints, bundled, modelled, strict=True):
        if not np.allclose(gains, model_gains, _GAIN_TOLERANCE):
            text = "'{}' has stiffness {:g} and damping {:g}, and the model {:g} and {:g}."
            same = np.allclose(np.sort(bundled, axis=0), np.sort(modelled, axis=0), _GAIN_TOLERANCE)
            return text.format(name, *gains, *model_gains), same
    return None, False
