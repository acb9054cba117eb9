"""A robot and its servos, simulated in MuJoCo with a site's payload, friction and backlash."""

import math
from collections.abc import Sequence
from typing import ClassVar

import mujoco
import numpy as np
import pinocchio as pin
from typing_extensions import override

from sim2real_ros.core.schema import expand_per_joint
from sim2real_ros.robot.model import RobotModel
from sim2real_ros.robot.mujoco_scene import robot_bodies
from sim2real_ros.robot.mujoco_servos import Servos, add_torque_actuator, has_diverged
from sim2real_ros.robot.servo import JointCommand, Servo
from sim2real_ros.robot.signals import Vector
from sim2real_ros.sim.mujoco_backend.objects import MujocoObjects, find_id, override_friction
from sim2real_ros.sim.mujoco_backend.sensors import MujocoSensors
from sim2real_ros.sim.physics import Physics, RayHits
from sim2real_ros.sim.site import Conditions

# The names of the body that carries a site's payload, and of each joint's backlash actuator.
PAYLOAD = "sim_payload"
_BACKLASH_PREFIX = "sim_play_"
_MIN_PAYLOAD_KG = 1e-6  # MuJoCo needs every body to have some mass
# The arrays of the model that a site changes.
_SITE_ARRAYS = (
    *("dof_frictionloss", "dof_damping", "dof_armature", "body_mass", "body_inertia"),
    *("geom_friction", "geom_priority", "geom_condim", "pair_friction"),
)


def add_payload(body: mujoco.MjsBody, position: Sequence[float] | Vector) -> None:
    """Attach a point mass, which a site's `payload` sets, at a position (m) in the body's frame."""
    payload = body.add_body(name=PAYLOAD, pos=position, mass=_MIN_PAYLOAD_KG, inertia=[1e-9] * 3)
    payload.explicitinertial = True
    # With no `ipos`, MuJoCo would apply the offset twice.
    payload.ipos = [0, 0, 0]


def add_backlash(spec: mujoco.MjSpec, robot: RobotModel) -> None:
    """Give each joint a second actuator, which cancels the servo's spring within the backlash."""
    for name in robot.joints:
        add_torque_actuator(spec, _BACKLASH_PREFIX + name, name, 1.0)


class MujocoPhysics(Physics):
    """A fixed-base robot in MuJoCo, and the base class of the other MuJoCo worlds.

    Attributes:
        model: The compiled model, which includes the payload body and the backlash actuators.
        data: MuJoCo's state.
        servos: Where the robot's joints and actuators are in MuJoCo's arrays.
        visible_groups: The geom groups that the camera sees.
        has_brakes: Whether joints that take efforts stand still until their first command.
    """

    objects: MujocoObjects
    visible_groups: ClassVar[Sequence[int]] = (0, 1, 2)
    has_brakes: ClassVar[bool] = True
    _braked_at: Vector | None = None  # the positions of those joints, while their brakes are on

    def __init__(
        self, model: mujoco.MjModel, robot: RobotModel, servo: Servo, substeps: int
    ) -> None:
        """Wrap a compiled model. One step of this world is `substeps` of MuJoCo's steps."""
        super().__init__(robot, servo, float(model.opt.timestep * substeps))
        self.model = model
        self.data = mujoco.MjData(model)
        self.servos = Servos(model, robot)
        self.objects = MujocoObjects(model, self.data, robot_bodies(model, robot))
        self.sensors = MujocoSensors(model, self.data, self.objects.ground_geoms)
        self._root_pose = pin.SE3.Identity()
        self._substeps = substeps
        self._backlash = np.array([model.actuator(_BACKLASH_PREFIX + j).id for j in robot.joints])
        model.actuator_gainprm[self._backlash, 0] = 1
        self._nominal = {name: getattr(model, name).copy() for name in _SITE_ARRAYS}
        self._effort_range = model.actuator_forcerange[self.servos.actuators].copy()
        self.set_conditions(Conditions())

    @override
    def set_conditions(self, conditions: Conditions) -> None:
        def per_joint(key: str, default: float = 0.0) -> Vector:
            return expand_per_joint(getattr(conditions, key), self._robot.joints, key, default)

        model, servos = self.model, self.servos
        for name, nominal in self._nominal.items():
            getattr(model, name)[:] = nominal
        model.dof_frictionloss[servos.dofs] += per_joint("joint_friction")
        model.dof_damping[servos.dofs] += per_joint("joint_damping")
        model.dof_armature[servos.dofs] += per_joint("armature")
        self._strength = per_joint("motor_strength", default=1.0)
        self._half_backlash = per_joint("backlash") / 2
        self._has_backlash = bool(self._half_backlash.any())
        model.actuator_forcerange[servos.actuators] = self._strength[:, None] * self._effort_range
        model.actuator_forcerange[self._backlash] = 0
        model.body(PAYLOAD).mass[0] = max(conditions.payload, _MIN_PAYLOAD_KG)
        if conditions.floor_friction is not None:
            self._set_floor_friction(conditions.floor_friction)
        self.objects.set_conditions(conditions.objects)
        # This call overwrites the state that it is given.
        mujoco.mj_setConst(model, mujoco.MjData(model))
        lag = conditions.actuator_lag
        self._lag_filter_gain = 1 - math.exp(-self.timestep / lag) if lag else 1.0
        self._drive_servos(self.held)

    def _set_floor_friction(self, friction: float) -> None:
        override_friction(self.model, self.objects.ground_geoms, friction)

    @override
    def command(self, command: JointCommand) -> None:
        self._braked_at = None
        self._drive_servos(command)

    def _drive_servos(self, command: JointCommand) -> None:
        self.held = command
        stiffness = self._strength * command.stiffness
        self.servos.set_gains(stiffness, self._strength * command.damping)
        self._target_control = self.controls(command)
        if self._has_backlash:
            self.model.actuator_biasprm[self._backlash, 1] = stiffness
            force_range = np.outer(stiffness * self._half_backlash, (-1, 1))
            self.model.actuator_forcerange[self._backlash] = force_range

    def controls(self, command: JointCommand) -> Vector:
        """Return MuJoCo's `ctrl` (..., nu) for a command whose arrays are (..., joints)."""
        controls = np.zeros((*command.position.shape[:-1], self.model.nu))
        controls[..., self.servos.actuators] = self._strength * command.torque_at_zero
        controls[..., self._backlash] = -self._strength * command.stiffness * command.position
        return controls

    def effort_at(self, controls: Vector, position: Vector, velocity: Vector) -> Vector:
        """Return what `effort` would be for controls (..., nu) and joint states (..., joints)."""
        model, total = self.model, -self.servos.unlimited_damping * velocity
        for actuators in (self.servos.actuators, self._backlash):
            _, spring, damper = model.actuator_biasprm[actuators, :3].T
            force = controls[..., actuators] + spring * position + damper * velocity
            limited = np.clip(force, *model.actuator_forcerange[actuators].T)
            total += np.where(model.actuator_forcelimited[actuators], limited, force)
        return total

    @override
    def place(self, position: Vector, velocity: Vector | float = 0.0) -> None:
        self.data.qvel[:] = 0
        self.servos.place(
            self.data.qpos, self.data.qvel, position, np.full(len(position), velocity)
        )
        self.data.warning.number[:] = 0  # the new state has not diverged
        self.hold(position)
        if self.has_brakes and "effort" in self._servo.modes and not np.any(velocity):
            self._braked_at = position[self._servo.mode_masks["effort"]]
        self.data.ctrl[:] = self._target_control
        mujoco.mj_forward(self.model, self.data)

    @override
    def step(self, steps: int) -> None:
        control = self.data.ctrl
        for _ in range(steps):
            control += self._lag_filter_gain * (self._target_control - control)
            mujoco.mj_step(self.model, self.data, self._substeps)
            if self._braked_at is not None:
                self._apply_brakes(self._braked_at)
            self._after_step()

    def _apply_brakes(self, position: Vector) -> None:
        braked = self._servo.mode_masks["effort"]
        self.data.qpos[self.servos.angles[braked]] = position
        self.data.qvel[self.servos.dofs[braked]] = 0

    def _after_step(self) -> None:
        """Let a subclass measure something, or hold something in place, after every step."""

    @property
    @override
    def position(self) -> Vector:
        return np.array(self.data.qpos[self.servos.angles])

    @property
    @override
    def velocity(self) -> Vector:
        return np.array(self.data.qvel[self.servos.dofs])

    @property
    @override
    def effort(self) -> Vector:
        return np.array(self.data.qfrc_actuator[self.servos.dofs])

    @property
    @override
    def tool_position(self) -> Vector:
        return np.array(self.data.body(PAYLOAD).xpos)

    @property
    @override
    def unstable(self) -> bool:
        return has_diverged(self.data)

    @override
    def body_pose(self, name: str) -> pin.SE3:
        return self._pose(*find_id(self.model, "body", name=name))

    @override
    def site_pose(self, name: str) -> pin.SE3:
        return self._pose(*find_id(self.model, "site", name=name))

    @override
    def frame_pose(self, name: str) -> pin.SE3:
        return self._pose(*find_id(self.model, "body", "site", name=name))

    def _pose(self, kind: str, index: int) -> pin.SE3:
        frame = getattr(self.data, kind)(index)
        return pin.SE3(frame.xmat.reshape(3, 3), frame.xpos)

    @property
    @override
    def root_pose(self) -> pin.SE3:
        return self._root_pose

    @override
    def cast_rays(self, origin: Vector, directions: Vector, max_distance: float) -> RayHits:
        count = len(directions)
        groups = np.isin(range(mujoco.mjNGROUP), self.visible_groups).astype(np.uint8)
        geoms, distances, normals = np.zeros(count, np.int32), np.zeros(count), np.zeros(3 * count)
        # Static geoms are included, and no body is excluded.
        query = origin, directions.ravel(), groups, True, -1
        mujoco.mj_multiRay(
            self.model, self.data, *query, geoms, distances, normals, count, max_distance
        )
        colours = self.model.geom_rgba[:, :3].take(geoms, axis=0)
        reflectance = np.where(geoms >= 0, self._tint(origin, directions, distances), 0.0)
        return RayHits(normals.reshape(-1, 3), colours, reflectance)

    def _tint(self, origin: Vector, directions: Vector, distances: Vector) -> Vector | float:
        """Let a subclass paint surfaces: return a brightness factor for each ray's hit."""
        return 1.0
