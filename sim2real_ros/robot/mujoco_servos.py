"""A bundle's servos as MuJoCo actuators, and where their joints are in MuJoCo's arrays."""

import mujoco
import numpy as np

from sim2real_ros.robot.model import RobotModel
from sim2real_ros.robot.signals import Vector

# `blew_up` reports it; MuJoCo's own handler would leave a log in the working folder.
mujoco.set_mju_user_warning(lambda message: None)


def add_servos(spec: mujoco.MjSpec, robot: RobotModel) -> None:
    """Their control is a torque, from which their gains take what the joint's state asks."""
    for name, effort in zip(robot.joints, robot.effort_limit, strict=True):
        add_torque_actuator(spec, f"sim_{name}", name, effort)


def add_torque_actuator(spec: mujoco.MjSpec, name: str, joint: str, limit: float) -> None:
    motor = spec.add_actuator(name=name, target=joint, trntype=mujoco.mjtTrn.mjTRN_JOINT)
    # Not whatever the model's default class makes of an actuator.
    motor.gaintype, motor.dyntype = mujoco.mjtGain.mjGAIN_FIXED, mujoco.mjtDyn.mjDYN_NONE
    motor.biastype = mujoco.mjtBias.mjBIAS_AFFINE
    motor.gear[0] = motor.gainprm[0] = 1
    motor.biasprm[:3] = 0
    motor.inheritrange, motor.ctrllimited = 0, False
    motor.forcelimited = bool(np.isfinite(limit))
    motor.forcerange = [-limit, limit] if np.isfinite(limit) else [0, 0]


def add_armature(spec: mujoco.MjSpec, robot: RobotModel) -> None:
    """MuJoCo's reader of URDF passes over the one that a joint's <dynamics/> states."""
    stated = robot.file.dynamics(robot.joints, "armature")
    for name, armature in zip(robot.joints, stated, strict=True):
        if armature and not robot.file.is_mjcf:
            spec.joint(name).armature = armature


class Servos:
    """Indices into `qpos`, `qvel` and `ctrl`, in the order of the robot's joints."""

    def __init__(self, model: mujoco.MjModel, robot: RobotModel) -> None:
        self._model = model
        self.angles = np.array([model.joint(name).qposadr[0] for name in robot.joints])
        self.dofs = np.array([model.joint(name).dofadr[0] for name in robot.joints])
        self.actuators = np.array([model.actuator(f"sim_{name}").id for name in robot.joints])

    def set_gains(self, stiffness: Vector, damping: Vector) -> None:
        self._model.actuator_biasprm[self.actuators, 1] = -stiffness
        self._model.actuator_biasprm[self.actuators, 2] = -damping


def has_diverged(data: mujoco.MjData) -> bool:
    """Whether the simulation did, after which MuJoCo quietly starts again."""
    return bool(data.warning[mujoco.mjtWarning.mjWARN_BADQACC].number)
