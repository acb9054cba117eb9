"""A legged robot on a floor, simulated in MuJoCo."""

import mujoco
import numpy as np
import pinocchio as pin
from typing_extensions import override

from sim2real_ros.robot import mjcf
from sim2real_ros.robot.base_motion import BaseMotion
from sim2real_ros.robot.feet import Feet
from sim2real_ros.robot.model import RobotModel
from sim2real_ros.robot.servo import Servo
from sim2real_ros.robot.signals import JointSample, Vector
from sim2real_ros.sim.mujoco_backend.physics import MujocoPhysics

DROP_HEIGHT_M = 0.005
# A keyframe is a resting pose if the base is upright and below this fraction of standing height.
_MAX_RESTING_HEIGHT = 0.7
# The camera's mount in the base frame: 0.4 m ahead, looking forward.
_CAMERA_MOUNT = pin.SE3(np.array([[0.0, 0, 1], [-1, 0, 0], [0, -1, 0]]), np.array([0.4, 0, 0]))


class FloatingBase(MujocoPhysics):
    """A robot with a floating base. A biped starts `supported`, as it falls without its policy."""

    has_brakes = False

    def __init__(
        self, model: mujoco.MjModel, robot: RobotModel, servo: Servo, substeps: int
    ) -> None:
        """Wrap a compiled model that has a free joint and a floor, and stand the robot up."""
        super().__init__(model, robot, servo, substeps)
        self.base_body = model.body(mjcf.floating_base(model, robot.joints)).name
        base_and_floor = mjcf.base_and_floor(model, robot.joints)
        self._base_qpos, self._base_qvel, self._floor_height = base_and_floor
        self._feet = Feet(robot, servo.home)
        self.standing_height = self._feet.height
        self.stand(servo.home, yaw=0.0)

    @override
    def _set_floor_friction(self, friction: float) -> None:
        # On the feet too: MuJoCo takes the larger of two surfaces' values.
        self.model.geom_friction[:, 0] = friction
        self.model.pair_friction[:, :2] = friction

    @override
    def stand(self, position: Vector, yaw: float) -> None:
        height = self._floor_height + self.standing_height + DROP_HEIGHT_M
        self._support_pose = np.array([0, 0, height, np.cos(yaw / 2), 0, 0, np.sin(yaw / 2)])
        self.data.qpos[self._base_qpos] = self._support_pose
        self.supported = self._feet.is_biped
        self.place(position)

    @override
    def set_down(self, joints: JointSample, base: BaseMotion, supported: bool = False) -> None:
        x, y, z, w = pin.Quaternion(base.rotation).coeffs()
        height = self._floor_height + self._feet.depth_below_base(joints, base.rotation[2])
        self.data.qpos[self._base_qpos] = self._support_pose = np.array([0, 0, height, w, x, y, z])
        self.data.qvel[self._base_qvel] = np.r_[base.rotation @ base.linear, base.angular]
        self.supported = supported and self._feet.is_biped

    @override
    def lie_down(self) -> None:
        if self._feet.is_biped:
            return
        for keyframe in sorted(self.model.key_qpos, key=lambda qpos: qpos[self._base_qpos][2]):
            _, _, z, _, qx, qy, _ = keyframe[self._base_qpos]
            upright = qx**2 + qy**2 < 0.01
            if upright and 0 < z - self._floor_height < _MAX_RESTING_HEIGHT * self.standing_height:
                self.data.qpos[self.objects.robot_qpos] = keyframe[self.objects.robot_qpos]
                self.place(self.position)
                return

    @override
    def _after_step(self) -> None:
        if self.supported:
            self.data.qpos[self._base_qpos] = self._support_pose
            self.data.qvel[self._base_qvel] = 0

    @property
    def pose(self) -> pin.SE3:
        """The pose of the base in the world frame."""
        x, y, z, qw, *qxyz = self.data.qpos[self._base_qpos]
        return pin.XYZQUATToSE3(np.array([x, y, z, *qxyz, qw]))

    @property
    @override
    def root_pose(self) -> pin.SE3:
        return self.pose

    @property
    @override
    def height(self) -> float:
        return float(self.pose.translation[2] - self._floor_height)

    @property
    @override
    def base(self) -> BaseMotion:
        rotation, twist = self.pose.rotation.copy(), self.data.qvel[self._base_qvel]
        return BaseMotion(rotation, np.r_[twist[:3] @ rotation, twist[3:]])

    @property
    @override
    def viewpoint(self) -> pin.SE3:
        return self.pose * _CAMERA_MOUNT
