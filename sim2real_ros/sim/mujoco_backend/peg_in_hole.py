"""An arm with a peg, and a part with a square hole, simulated in MuJoCo."""

import math

import numpy as np
import pinocchio as pin
from typing_extensions import override

from sim2real_ros.robot.model import RobotModel
from sim2real_ros.robot.poses import displacement
from sim2real_ros.robot.servo import Servo
from sim2real_ros.robot.signals import Vector, Wrench
from sim2real_ros.sim.mujoco_backend import peg_in_hole_model
from sim2real_ros.sim.mujoco_backend.clutter import Clutter
from sim2real_ros.sim.mujoco_backend.physics import MujocoPhysics
from sim2real_ros.tasks.insertion.task import InsertionSection

# How far a part may lie from its nominal pose: along each sideways axis, and in yaw.
_PART_SPREAD_M = 0.03
_PART_SPREAD_RAD = 0.25
# The nominal hole is straight ahead of the tool's default pose, by this more than the standoff.
_HOME_CLEARANCE_M = 0.015


class PegInHole(MujocoPhysics):
    """The world of the insertion scene, in which the base policy is also trained.

    Attributes:
        hole_pose: The true pose of the hole's opening in the world frame, with z pointing in.
        peak_force: The largest contact force at the wrist since the caller zeroed this, in N.
        clutter: The visual distractors around the part.
    """

    # The arm's rough collision shapes would only hide the peg.
    visible_groups = (peg_in_hole_model.VISIBLE_GROUP,)

    def __init__(
        self, robot: RobotModel, servo: Servo, task: InsertionSection, clutter: int = 0
    ) -> None:
        """Build the world, with up to `clutter` objects, and the part at its nominal pose."""
        model = peg_in_hole_model.build_model(robot, servo, task, clutter)
        super().__init__(model, robot, servo, peg_in_hole_model.SUBSTEPS)
        self._task = task
        self.peak_force = 0.0
        self.clutter = Clutter(model, self.data, clutter, peg_in_hole_model.part_size(task))
        self._peg = model.body(peg_in_hole_model.PEG).id
        self._grip = peg_in_hole_model.grip_joints(model)
        ahead = np.array([0, 0, task.standoff + _HOME_CLEARANCE_M])
        self._nominal_hole_pose = robot.tool_pose(servo.home) * displacement(ahead)
        self.place_part(self._nominal_hole_pose)
        self.place(servo.home)

    def draw_hole_pose(self, rng: np.random.Generator) -> pin.SE3:
        """Return a random pose for the hole, near its nominal pose."""
        shift = np.r_[rng.uniform(-_PART_SPREAD_M, _PART_SPREAD_M, 2), 0]
        turn = np.array([0, 0, rng.uniform(-_PART_SPREAD_RAD, _PART_SPREAD_RAD)])
        return self._nominal_hole_pose * displacement(shift, turn)

    def place_part(self, hole_pose: pin.SE3) -> None:
        """Teleport the part, so that its hole has this pose."""
        self.hole_pose = hole_pose
        self.data.mocap_pos[0] = hole_pose.translation
        self.data.mocap_quat[0] = np.roll(pin.SE3ToXYZQUAT(hole_pose)[3:], 1)

    @property
    def peg_pose(self) -> pin.SE3:
        """The pose of the peg's tip in the world frame."""
        return pin.SE3(self.data.xmat[self._peg].reshape(3, 3), self.data.xpos[self._peg])

    def peg_depth(self) -> float:
        """Return how far (m) the peg's tip is inside the hole; zero when it is anywhere else."""
        x, y, depth = self.hole_pose.actInv(self.peg_pose.translation)
        return max(float(depth), 0.0) if max(abs(x), abs(y)) < self._task.peg_width / 2 else 0.0

    @override
    def place(self, position: Vector, velocity: Vector | float = 0.0) -> None:
        self.data.qpos[self._grip] = 0
        super().place(position, velocity)

    @property
    @override
    def wrench(self) -> Wrench:
        # MuJoCo gives the torque on the peg, with its weight. A driver gives the reverse, tared.
        weight = self.peg_pose.rotation.T @ self.model.opt.gravity * self.model.body_mass[self._peg]
        moment = pin.skew(self.model.body_ipos[self._peg]) @ weight
        return Wrench(self._wrist_force(), -self.data.sensordata - moment)

    def _wrist_force(self) -> Vector:
        """Return the force (N, tool frame) that the grip's springs and dampers carry."""
        return -(self.data.qfrc_spring[self._grip] + self.data.qfrc_damper[self._grip])

    @override
    def _after_step(self) -> None:
        if self.data.ncon:
            self.peak_force = max(self.peak_force, math.hypot(*self._wrist_force()))

    @override
    def _tint(self, origin: Vector, directions: Vector, distances: Vector) -> Vector | float:
        return self.clutter.tint(origin, directions, distances)
