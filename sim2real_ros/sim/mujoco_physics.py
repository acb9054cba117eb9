"""A simulated robot and its servos, with the ground truth that only the simulator's side reads."""

import math
from collections.abc import Sequence

import mujoco
import numpy as np
import pinocchio as pin

from sim2real_ros.core.schema import expand_per_joint
from sim2real_ros.robot import mjcf
from sim2real_ros.robot.base_motion import BaseMotion
from sim2real_ros.robot.model import RobotModel
from sim2real_ros.robot.mujoco_servos import Servos, add_torque_actuator, has_diverged
from sim2real_ros.robot.servo import JointCommand, Servo
from sim2real_ros.robot.signals import JointTargets, Vector, Wrench
from sim2real_ros.sim.site import Conditions

PAYLOAD = "sim_payload"
_CHANGED = ("dof_frictionloss", "dof_damping", "dof_armature", "geom_friction", "pair_friction")


def add_payload(body: mujoco.MjsBody, position: Sequence[float] | Vector) -> None:
    payload = body.add_body(name=PAYLOAD, pos=position, mass=1e-6, inertia=[1e-9] * 3)
    # With no `ipos`, MuJoCo would put the mass as far off again.
    payload.explicitinertial, payload.ipos = True, [0, 0, 0]


def add_backlash(spec: mujoco.MjSpec, robot: RobotModel) -> None:
    """Backlash: a second actuator undoes the servo's spring while the error is within the play."""
    for name in robot.joints:
        add_torque_actuator(spec, f"sim_play_{name}", name, 1.0)


def add_site_parts(spec: mujoco.MjSpec, own: mujoco.MjModel, robot: RobotModel) -> None:
    """The payload is at the base's centre of mass, or at the tool."""
    add_backlash(spec, robot)
    if body := mjcf.floating_base(own):
        add_payload(spec.bodies[body], own.body_ipos[body])
        return
    name, placement = robot.parent_joint(robot.tool_candidates[0])
    joint = own.joint(name or robot.joints[-1])
    add_payload(spec.bodies[joint.bodyid[0]], joint.pos + placement.translation)


class MujocoPhysics:
    def __init__(
        self, model: mujoco.MjModel, robot: RobotModel, servo: Servo, substeps: int
    ) -> None:
        """One of its steps is `substeps` of MuJoCo's."""
        self.model, self.data = model, mujoco.MjData(model)
        self.timestep = float(model.opt.timestep * substeps)
        self._substeps, self._robot, self._servo = substeps, robot, servo
        self._motors = motors = Servos(model, robot)
        self._angles, self._dofs, self._servos = motors.angles, motors.dofs, motors.actuators
        self._plays = np.array([model.actuator(f"sim_play_{name}").id for name in robot.joints])
        model.actuator_gainprm[self._plays, 0] = 1
        self._nominal = {name: getattr(model, name).copy() for name in _CHANGED}
        self._effort_range = model.actuator_forcerange[self._servos].copy()
        self.held = servo.command(JointTargets(None, servo.home))
        self.peak_force = 0.0
        self.set_conditions(Conditions())

    def set_conditions(self, conditions: Conditions) -> None:
        model, joints = self.model, self._robot.joints
        for name, nominal in self._nominal.items():
            getattr(model, name)[:] = nominal
        for name, added in (
            ("dof_frictionloss", conditions.joint_friction),
            ("dof_damping", conditions.joint_damping),
            ("dof_armature", conditions.armature),
        ):
            getattr(model, name)[self._dofs] += expand_per_joint(added, joints, name, default=0.0)
        self._strength = expand_per_joint(
            conditions.motor_strength, joints, "motor_strength", default=1.0
        )
        self._half_play = expand_per_joint(conditions.backlash, joints, "backlash", default=0.0) / 2
        self._has_play = bool(self._half_play.any())
        model.actuator_forcerange[self._servos] = self._strength[:, None] * self._effort_range
        model.actuator_forcerange[self._plays] = 0
        model.body(PAYLOAD).mass[0] = max(conditions.payload, 1e-6)
        # This call overwrites the state that it is given.
        mujoco.mj_setConst(model, mujoco.MjData(model))
        lag = conditions.actuator_lag
        self._follow = 1 - math.exp(-self.timestep / lag) if lag else 1.0
        self.command(self.held)

    def command(self, command: JointCommand) -> None:
        self.held = command
        self._motors.set_gains(self._strength * command.stiffness, self._strength * command.damping)
        self._control = self.controls(command)
        if self._has_play:
            spring = self._strength * command.stiffness
            self.model.actuator_biasprm[self._plays, 1] = spring
            self.model.actuator_forcerange[self._plays] = np.outer(
                spring * self._half_play, (-1, 1)
            )

    def controls(self, command: JointCommand) -> Vector:
        """MuJoCo's `ctrl` for a command, or a row of it for each row of the command's values."""
        controls = np.zeros((*command.position.shape[:-1], self.model.nu))
        controls[..., self._servos] = self._strength * command.torque_at_zero
        controls[..., self._plays] = -self._strength * command.stiffness * command.position
        return controls

    def hold(self, position: Vector) -> None:
        self.command(self._servo.command(JointTargets(None, position)))

    def place(self, position: Vector, velocity: Vector | float = 0.0) -> None:
        """In that pose, with the servos holding it."""
        self.data.qpos[self._angles] = position
        self.data.qvel[:] = 0
        self.data.qvel[self._dofs] = velocity
        self.hold(position)
        self.data.ctrl[:] = self._control
        mujoco.mj_forward(self.model, self.data)

    def step(self, steps: int) -> None:
        control = self.data.ctrl
        for _ in range(steps):
            control += self._follow * (self._control - control)
            mujoco.mj_step(self.model, self.data, self._substeps)
            self._after_step()

    def _after_step(self) -> None:
        """For a scene that has something to note or to keep in place."""

    @property
    def position(self) -> Vector:
        return np.array(self.data.qpos[self._angles])

    @property
    def velocity(self) -> Vector:
        return np.array(self.data.qvel[self._dofs])

    @property
    def effort(self) -> Vector:
        return np.array(self.data.qfrc_actuator[self._dofs])

    def effort_at(self, controls: Vector, position: Vector, velocity: Vector) -> Vector:
        """What `effort` would be, for any number of rows of these."""
        model, total = self.model, np.zeros_like(position)
        for each in (self._servos, self._plays):
            _, spring, damper = model.actuator_biasprm[each, :3].T
            force = controls[..., each] + spring * position + damper * velocity
            limited = np.clip(force, *model.actuator_forcerange[each].T)
            total += np.where(model.actuator_forcelimited[each], limited, force)
        return total

    @property
    def tool_position(self) -> Vector:
        return np.array(self.data.body(PAYLOAD).xpos)

    @property
    def unstable(self) -> bool:
        return has_diverged(self.data)

    @property
    def base(self) -> BaseMotion:
        return BaseMotion()

    @property
    def wrench(self) -> Wrench:
        return Wrench(np.zeros(3), np.zeros(3))

    @property
    def viewpoint(self) -> pin.SE3:
        """The frame that carries the camera, which looks along its z."""
        return self._robot.tool_pose(self.position)
