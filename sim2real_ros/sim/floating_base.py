"""A simulated robot with a floating base."""

import mujoco
import numpy as np
import pinocchio as pin

from sim2real_ros.robot import mjcf
from sim2real_ros.robot.base_motion import BaseMotion
from sim2real_ros.robot.feet import Feet
from sim2real_ros.robot.model import RobotModel
from sim2real_ros.robot.servo import Servo
from sim2real_ros.robot.signals import JointSample, Vector
from sim2real_ros.sim.mujoco_physics import MujocoPhysics
from sim2real_ros.sim.site import Conditions

# It is set down from this height, in m.
_DROP = 0.005
_LOOKING_AHEAD = pin.SE3(np.array([[0.0, 0, 1], [-1, 0, 0], [0, -1, 0]]), np.array([0.4, 0, 0]))


class FloatingBase(MujocoPhysics):
    """A biped cannot stand without its policy, so it is `supported` until someone lets go."""

    def __init__(
        self, model: mujoco.MjModel, robot: RobotModel, servo: Servo, substeps: int
    ) -> None:
        super().__init__(model, robot, servo, substeps)
        self._pose, self._twist, self._floor = mjcf.base_and_floor(model)
        self._feet = feet = Feet(robot, servo.home)
        self.standing_height, self.is_biped = feet.height, feet.is_biped
        self.stand(servo.home, yaw=0.0)

    def set_conditions(self, conditions: Conditions) -> None:
        super().set_conditions(conditions)
        if conditions.floor_friction is not None:
            # On the feet too: MuJoCo takes the larger of two surfaces' values.
            self.model.geom_friction[:, 0] = conditions.floor_friction
            self.model.pair_friction[:, :2] = conditions.floor_friction

    def stand(self, position: Vector, yaw: float) -> None:
        height = self._floor + self.standing_height + _DROP
        self._support = np.array([0, 0, height, np.cos(yaw / 2), 0, 0, np.sin(yaw / 2)])
        self.data.qpos[self._pose] = self._support
        self.supported = self.is_biped
        self.place(position)

    def set_down(self, joints: JointSample, base: BaseMotion) -> None:
        """Turned and moving so, with its lowest foot on the floor."""
        x, y, z, w = pin.Quaternion(base.rotation).coeffs()
        height = self._floor + self._feet.depth_below_base(joints, base.rotation[2])
        self.data.qpos[self._pose] = self._support = np.array([0, 0, height, w, x, y, z])
        self.data.qvel[self._twist] = np.r_[base.rotation @ base.linear, base.angular]

    def lie_down(self) -> None:
        """In the model's lowest upright keyframe, if that is lower than standing."""
        for key in sorted(self.model.key_qpos, key=lambda key: key[self._pose][2]):
            _, _, height, _, x, y, _ = key[self._pose]
            if (
                x**2 + y**2 < 0.01
                and 0 < height - self._floor < 0.7 * self.standing_height
                and not self.is_biped
            ):
                self.data.qpos[:] = key
                self.place(self.position)
                return

    def _after_step(self) -> None:
        if self.supported:
            self.data.qpos[self._pose] = self._support
            self.data.qvel[self._twist] = 0

    @property
    def pose(self) -> pin.SE3:
        x, y, z, w, *vector = self.data.qpos[self._pose]
        return pin.XYZQUATToSE3(np.array([x, y, z, *vector, w]))

    @property
    def height(self) -> float:
        return float(self.pose.translation[2] - self._floor)

    @property
    def base(self) -> BaseMotion:
        rotation, twist = self.pose.rotation.copy(), self.data.qvel[self._twist]
        return BaseMotion(rotation, np.r_[twist[:3] @ rotation, twist[3:]])

    @property
    def viewpoint(self) -> pin.SE3:
        return self.pose * _LOOKING_AHEAD
