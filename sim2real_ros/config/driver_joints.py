"""Working out how a deployment's driver reports each joint, and which joints need special care."""

import math
from collections.abc import Iterator, Mapping
from pathlib import Path

from sim2real_ros.config.deployment import Deployment
from sim2real_ros.core.errors import InputError, suggest
from sim2real_ros.policy.layout import Layout
from sim2real_ros.policy.terms.joints import JointTerm
from sim2real_ros.policy.terms.objects import ObjectTerm
from sim2real_ros.policy.terms.tool import PoseTerm, VectorTerm
from sim2real_ros.robot.coupling import Couplings, Mimic
from sim2real_ros.robot.description import RobotFile
from sim2real_ros.robot.endless_joint import TurnSettings
from sim2real_ros.robot.fixed_joints import FixedJoint
from sim2real_ros.robot.joint_mapping import JointCalibration, JointMapping
from sim2real_ros.robot.model import RobotModel
from sim2real_ros.robot.urdf import UNLIMITED_RANGE
from sim2real_ros.safety.limits import SafetyLimits

_FIXED_TOLERANCE_M = 0.005
_FIXED_TOLERANCE_RAD = 0.01
_OVERSHOOT_RAD = 0.05  # by which noise and backlash may put a joint beyond its commands
_MAX_SWING_SECONDS = 0.1
_MIN_JUMP_RAD = 0.25  # more than the guard allows, so that it stops for any reading that is doubted


def with_fixed_positions(
    path: Path, deployment: Deployment, layout: Layout, file: RobotFile
) -> RobotFile:
    """Return a robot's file with each `fixed_at` applied. Raise InputError for a wrong joint."""
    stated = deployment.robot.joints
    for name in (name for name in stated if name not in file.joints):
        raise InputError(
            f"{path}: robot.joints has the unknown joint '{name}'. {suggest(name, file.joints)}"
        )
    positions = {name: at for name, entry in stated.items() if (at := entry.fixed_at) is not None}
    for name in (name for name in positions if name in layout.joints):
        raise InputError(
            f"{path}: robot.joints.{name} has fixed_at, but the policy names that joint. Remove it."
        )
    return file.with_fixed_positions(positions)


def map_joints(
    path: Path, deployment: Deployment, layout: Layout, model: RobotModel
) -> JointMapping:
    """Return the driver's name, sign and offset of each joint. Raise InputError if two clash."""
    fixed = fixed_joints(deployment, layout, model)
    stated = deployment.robot.joints
    mapping = JointMapping(model.joints, stated, fixed, Couplings(_driver_mimics(model, stated)))
    if len({*mapping.names, *fixed}) != len(mapping.names) + len(fixed):
        raise InputError(f"{path}: robot.joints gives two joints one name. Give each its own.")
    return mapping


def _driver_mimics(
    model: RobotModel, stated: Mapping[str, JointCalibration]
) -> Iterator[tuple[str, Mimic]]:
    """Yield the relations of the coupled joints that move, as the driver has those joints."""
    for name in (*model.joints, *model.followers):
        if mimic := model.file.couplings.follow(name, model.joints):
            own, leader = (stated.get(joint, JointCalibration()) for joint in (name, mimic.leader))
            leader_in_model = Mimic(leader.name or mimic.leader, leader.sign, leader.offset)
            own_in_driver = Mimic(name, own.sign, -own.sign * own.offset)
            yield own.name or name, own_in_driver.through(mimic).through(leader_in_model)


def fixed_joints(
    deployment: Deployment, layout: Layout, model: RobotModel
) -> dict[str, FixedJoint]:
    """Return the joints that the model holds still and that must be so, by the driver's names.

    They are those that move the tool, or a frame in which the policy observes it, without being the
    policy's. If nothing depends on the tool's pose, there are none.
    """
    limits, robot = deployment.limits, deployment.robot
    terms = [term for term in layout.terms if isinstance(term, PoseTerm | VectorTerm)]
    by_pose = any(entry.interface == "pose" for entry in robot.command)
    estimates_force = limits.force and not robot.wrench
    limited = limits.workspace or limits.tool_speed or estimates_force
    objects = [term for term in layout.terms if isinstance(term, ObjectTerm)]
    frames = [term.frame for term in terms if term.frame]
    frames += [frame for term in objects for frame in term.robot_frames(model)]
    if not (terms or frames or layout.tool_action or by_pose or limited):
        return {}
    joints = {}
    for name in model.ignored_joints_above(frames):
        entry = robot.joints.get(name, JointCalibration())
        position = entry.sign * (model.file.standing_position(name) - entry.offset)
        slides = name in model.file.sliding_joints
        tolerance = _FIXED_TOLERANCE_M if slides else _FIXED_TOLERANCE_RAD
        stated, endless = entry.fixed_at is not None, name in model.file.endless_joints
        joints[entry.name or name] = FixedJoint(position, tolerance, stated, endless)
    return joints


def endless_joints(
    layout: Layout, model: RobotModel, limits: SafetyLimits, mapping: JointMapping
) -> dict[int, TurnSettings]:
    """Return the settings of each joint that has no end stops, by its index."""
    observed = {
        name
        for term in layout.terms
        if isinstance(term, JointTerm) and term.term.startswith("joint_position")
        for name in term.joints or layout.joints
    }
    # No load that the motor can bear holds a joint further than this from its command.
    full_lead = limits.servo.offset_for_torque(limits.effort)
    # Inertia over stiffness is the inverse square of a servo's natural frequency.
    squared_swing = limits.servo.offset_for_torque(limits.inertia)
    settings = {}
    for index in map(int, model.endless.nonzero()[0]):
        sign, offset = float(mapping.sign[index]), float(mapping.offset[index])
        ends = (float(limits.lower[index]), float(limits.upper[index]))
        ends_or_none = (end if abs(end) < UNLIMITED_RANGE else end * math.inf for end in ends)
        lower, upper = sorted(sign * (end - offset) for end in ends_or_none)
        by_position = limits.servo.modes[index] == "position"
        turn_matters = by_position or model.joints[index] in observed
        home = sign * (float(limits.servo.home[index]) - offset)
        settings[index] = TurnSettings(
            home=home if turn_matters else None,
            lower=lower,
            upper=upper,
            by_position=by_position,
            speed=float(limits.overspeed[index]),
            jump=max(float(limits.jump[index]), _MIN_JUMP_RAD),
            overshoot=float(min(limits.start_lag[index], _OVERSHOOT_RAD + full_lead[index])),
            swing_seconds=min(math.sqrt(squared_swing[index]), _MAX_SWING_SECONDS),
            silence=limits.silence,
        )
    return settings
