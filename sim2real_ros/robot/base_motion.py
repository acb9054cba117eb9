"""Estimating a floating base's orientation and velocity from an IMU, and odometry or the legs."""

import math
from dataclasses import dataclass, field

import numpy as np

from sim2real_ros.core.state import snapshot_state
from sim2real_ros.robot.feet import Feet
from sim2real_ros.robot.model import RobotModel
from sim2real_ros.robot.poses import quaternion_to_matrix
from sim2real_ros.robot.sensor_frames import imu_link
from sim2real_ros.robot.signals import Imu, JointSample, Odometry, Vector

# Filters the encoders' noise, and the moments in which no foot is on the floor.
_LEG_TIME_CONSTANT_S = 0.03


@snapshot_state("base_motion")
@dataclass(frozen=True)
class BaseMotion:
    """The orientation and velocity of the robot's base. The default is level and at rest.

    Attributes:
        rotation: (3, 3): from the base's axes to those of a frame whose z points up.
        twist: (6,): the linear (m/s) and then the angular (rad/s) velocity, in the base's axes.
    """

    rotation: Vector = field(default_factory=lambda: np.eye(3))
    twist: Vector = field(default_factory=lambda: np.zeros(6))

    @property
    def linear(self) -> Vector:
        """The linear velocity: (3,), m/s, in the base's axes."""
        return self.twist[:3]

    @property
    def angular(self) -> Vector:
        """The angular velocity: (3,), rad/s, in the base's axes."""
        return self.twist[3:]


@snapshot_state("base_motion_estimator")
class BaseMotionEstimator:
    """Estimates the root link's motion from sensors that may be mounted anywhere on the robot.

    Orientation and angular velocity come from the IMU. Linear velocity comes from odometry if
    there is any, and otherwise, with `from_legs`, from the feet on the floor, low-pass filtered.

    Attributes:
        period: The time between calls of `estimate`, in s. Infinity turns the filter off.
    """

    period: float
    _linear: Vector

    def __init__(self, model: RobotModel, home: Vector, period: float, from_legs: bool) -> None:
        """`home` is joint positions (rad) at which the robot stands on its feet."""
        self._model = model
        self._feet = Feet(model, home) if from_legs else None
        self.period = period
        self._linear = np.zeros(3)

    def estimate(
        self, joints: JointSample, imu: Imu, odometry: Odometry | None, use_legs: bool = True
    ) -> BaseMotion:
        """Return the base's motion. With no odometry and no legs, the linear velocity is held."""
        link = imu_link(self._model, imu.frame) or imu.frame
        mount = self._model.frame_on_base(link, joints)
        rotation = quaternion_to_matrix(*imu.quaternion_xyzw.tolist()).dot(mount.rotation.T)
        gyro = imu.gyro if mount.twist is None else imu.gyro - mount.twist[3:]
        angular = mount.rotation.dot(gyro)
        if odometry:
            mount = self._model.frame_on_base(odometry.frame, joints)
            linear = odometry.linear if mount.twist is None else odometry.linear - mount.twist[:3]
            self._linear = mount.rotation.dot(linear - mount.twist_transform[:3, 3:].dot(angular))
        elif self._feet and use_legs:
            measured = self._feet.base_velocity(joints, rotation[2], angular)
            gain = 1 - math.exp(-self.period / _LEG_TIME_CONSTANT_S)
            self._linear = self._linear + gain * (measured - self._linear)
        return BaseMotion(rotation, np.concatenate((self._linear, angular)))


def motion_at_frame(
    model: RobotModel, frame: str, base: BaseMotion, joints: JointSample
) -> BaseMotion:
    """Return the motion that a sensor fixed in `frame` would measure, in that frame's axes."""
    rotation, twist_transform, from_joints = model.frame_on_base(frame, joints)
    twist = twist_transform.dot(base.twist)
    if from_joints is not None:
        twist = twist + from_joints
    return BaseMotion(base.rotation.dot(rotation), twist)
