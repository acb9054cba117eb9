"""A bundle's PD servos as MuJoCo actuators, and their joints' indices in MuJoCo's arrays."""

import mujoco
import numpy as np

from sim2real_ros.robot.coupling import Coordinates
from sim2real_ros.robot.model import RobotModel
from sim2real_ros.robot.mujoco_coupling import (
    ADDED_PREFIX,
    constrained_couplings,
    joint_name,
    motor_moments,
)
from sim2real_ros.robot.signals import Vector

# MuJoCo's own handler would leave a log file in the working folder. See `has_diverged`.
mujoco.set_mju_user_warning(lambda message: None)


def add_servos(spec: mujoco.MjSpec, robot: RobotModel) -> None:
    """Add an actuator to each joint: torque = ctrl - stiffness * q - damping * dq."""
    for name, effort in zip(robot.joints, robot.effort_limit, strict=True):
        add_torque_actuator(spec, ADDED_PREFIX + name, name, effort)


def add_torque_actuator(spec: mujoco.MjSpec, name: str, joint: str, limit: float) -> None:
    """Add an actuator whose control is a torque, saturating at `limit` (N m; may be infinite)."""
    motor = spec.add_actuator(name=name, target=joint, trntype=mujoco.mjtTrn.mjTRN_JOINT)
    # Override whatever the model's default class sets for actuators.
    motor.gaintype = mujoco.mjtGain.mjGAIN_FIXED
    motor.dyntype = mujoco.mjtDyn.mjDYN_NONE
    motor.biastype = mujoco.mjtBias.mjBIAS_AFFINE
    motor.gear[0] = motor.gainprm[0] = 1
    motor.biasprm[:3] = 0
    motor.inheritrange = 0
    motor.ctrllimited = False
    motor.forcelimited = bool(np.isfinite(limit))
    motor.forcerange = [-limit, limit] if np.isfinite(limit) else [0, 0]


def add_couplings(spec: mujoco.MjSpec, original: mujoco.MjModel, robot: RobotModel) -> None:
    """Tie each follower to its leader, unless the compiled `original` of the spec does.

    A URDF's mimic joints are also tied if the policy names several. An MJCF's keep their own play.
    """
    references = original.qpos0[original.jnt_qposadr]
    starts = {joint_name(original, index): start for index, start in enumerate(references)}
    existing = constrained_couplings(original)
    relations = dict(robot.followers)
    for index, name in enumerate(() if robot.file.is_mjcf else robot.joints):
        if mimic := robot.file.couplings.follow(name, robot.joints[:index]):
            relations[name] = mimic
    for name, mimic in relations.items():
        if name in starts and existing.root(name) != existing.root(mimic.leader):
            shift = mimic.position(starts[mimic.leader]) - starts[name]
            add_equality(spec, name, shift, mimic.leader, mimic.multiplier)


def add_equality(
    spec: mujoco.MjSpec, joint: str, shift: float, leader: str = "", multiplier: float = 0.0
) -> None:
    """Hold a joint stiffly at `shift` plus a multiple of `leader`, both from their references."""
    tie = spec.add_equality(type=mujoco.mjtEq.mjEQ_JOINT, name1=joint, name2=leader)
    tie.data[:5] = [shift, multiplier, 0, 0, 0]
    tie.solref = [2 * spec.option.timestep, 1]
    tie.solimp = [0.9999, 0.9999, 0.001, 0.5, 2]


def add_armature(spec: mujoco.MjSpec, robot: RobotModel) -> None:
    """Set the rotor inertia that a URDF joint's <dynamics/> states, which MuJoCo ignores."""
    stated = robot.file.dynamics(robot.joints, "armature")
    for name, armature in zip(robot.joints, stated, strict=True):
        if armature and not robot.file.is_mjcf:
            spec.joint(name).armature = armature


class Servos:
    """The actuators that `add_servos` added, in a compiled model, in the robot's joint order.

    Attributes:
        angles: The joints' indices in `qpos`.
        dofs: Their indices in `qvel`.
        actuators: Their indices in `ctrl`.
        unlimited_damping: The part of each servo's damping (N m s/rad) that does not saturate.
    """

    def __init__(self, model: mujoco.MjModel, robot: RobotModel) -> None:
        self._model = model
        self.angles = np.array([model.joint(name).qposadr[0] for name in robot.joints])
        self.dofs = np.array([model.joint(name).dofadr[0] for name in robot.joints])
        self.actuators = np.array([model.actuator(ADDED_PREFIX + name).id for name in robot.joints])
        moments = motor_moments(model)[:, model.dof_jntid[self.dofs]]
        self.unlimited_damping = -model.actuator_biasprm[:, 2] @ moments**2
        followers = constrained_couplings(model).followers(robot.joints)
        ids = [i for i in range(model.njnt) if joint_name(model, i) in {*robot.joints, *followers}]
        moved = [joint_name(model, joint) for joint in ids]
        self._coordinates = Coordinates(robot.joints, moved, followers)
        self._moved_angles, self._moved_dofs = model.jnt_qposadr[ids], model.jnt_dofadr[ids]

    def place(self, qpos: Vector, qvel: Vector, position: Vector, velocity: Vector) -> None:
        """Write the joints' state (rad, rad/s) into MuJoCo's arrays, with their followers'."""
        qpos[self._moved_angles] = self._coordinates.positions(position)
        qvel[self._moved_dofs] = self._coordinates.rates(velocity)

    def set_gains(self, stiffness: Vector, damping: Vector) -> None:
        """Set each joint's stiffness (N m/rad) and damping (N m s/rad)."""
        self._model.actuator_biasprm[self.actuators, 1] = -stiffness
        self._model.actuator_biasprm[self.actuators, 2] = self.unlimited_damping - damping


def has_diverged(data: mujoco.MjData) -> bool:
    """Return whether the simulation became unstable, after which MuJoCo silently resets it."""
    return bool(data.warning[mujoco.mjtWarning.mjWARN_BADQACC].number)
