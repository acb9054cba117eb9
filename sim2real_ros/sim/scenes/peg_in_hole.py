"""The simulated arm, peg and part of an insertion."""

import math

import numpy as np
import pinocchio as pin

from sim2real_ros.robot.model import RobotModel, displacement
from sim2real_ros.robot.servo import Servo
from sim2real_ros.robot.signals import Vector, Wrench
from sim2real_ros.sim.mujoco_physics import MujocoPhysics
from sim2real_ros.sim.scenes import insertion_model
from sim2real_ros.sim.scenes.clutter import Clutter
from sim2real_ros.tasks.sections import InsertionSection

# Parts lie within this distance (m, on each sideways axis) and yaw (rad) of the nominal place.
PART_SPREAD = 0.03
PART_YAW = 0.25


class PegInHole(MujocoPhysics):
    def __init__(
        self, robot: RobotModel, servo: Servo, task: InsertionSection, clutter: int = 0
    ) -> None:
        super().__init__(
            insertion_model.build_insertion_model(robot, servo, task, clutter),
            robot,
            servo,
            insertion_model.SUBSTEPS,
        )
        self._task = task
        self.clutter = Clutter(self.model, self.data, clutter, insertion_model.part_size(task))
        self._peg = self.model.body(insertion_model.PEG).id
        self._grip = insertion_model.grip_joints(self.model)
        self._nominal_mouth = insertion_model.nominal_hole_pose(robot, servo, task)
        self.place_part(self._nominal_mouth)
        self.place(servo.home)

    def draw_hole_pose(self, rng: np.random.Generator) -> pin.SE3:
        shift = np.r_[rng.uniform(-PART_SPREAD, PART_SPREAD, 2), 0]
        turn = np.array([0, 0, rng.uniform(-PART_YAW, PART_YAW)])
        return self._nominal_mouth * displacement(shift, turn)

    def place_part(self, mouth: pin.SE3) -> None:
        self.hole_pose = mouth
        x, y, z, w = pin.SE3ToXYZQUAT(mouth)[3:]
        self.data.mocap_pos[0] = mouth.translation
        self.data.mocap_quat[0] = [w, x, y, z]

    def place(self, position: Vector, velocity: Vector | float = 0.0) -> None:
        self.data.qpos[self._grip] = 0
        super().place(position, velocity)

    def _after_step(self) -> None:
        if self.data.ncon:
            self.peak_force = max(self.peak_force, math.hypot(*self._force()))

    @property
    def peg_pose(self) -> pin.SE3:
        return pin.SE3(self.data.xmat[self._peg].reshape(3, 3), self.data.xpos[self._peg])

    @property
    def wrench(self) -> Wrench:
        """MuJoCo gives the torque on the peg, weight and all; a driver gives the reverse, tared."""
        weight = self.peg_pose.rotation.T @ self.model.opt.gravity * self.model.body_mass[self._peg]
        moment = pin.skew(self.model.body_ipos[self._peg]) @ weight
        return Wrench(self._force(), -self.data.sensordata - moment)

    def _force(self) -> Vector:
        """What reaches the wrist is what the grip's springs and dampers carry."""
        return -(self.data.qfrc_spring[self._grip] + self.data.qfrc_damper[self._grip])

    def peg_depth(self) -> float:
        """How far the tip truly is inside the hole, in m; zero when it is anywhere else."""
        x, y, depth = self.hole_pose.actInv(self.peg_pose.translation)
        return max(float(depth), 0.0) if max(abs(x), abs(y)) < self._task.peg_width / 2 else 0.0
