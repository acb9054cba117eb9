"""How a floating base is turned and moving, from its IMU and its odometry or its legs."""

import math
from dataclasses import dataclass, field

import numpy as np

from sim2real_ros.robot.feet import Feet
from sim2real_ros.robot.model import RobotModel
from sim2real_ros.robot.poses import quaternion_to_matrix
from sim2real_ros.robot.signals import Imu, JointSample, Odometry, Vector

# Smooths the encoders' noise and the moments in which no foot stands, in s.
_LEG_TIME_CONSTANT = 0.03


@dataclass(frozen=True)
class BaseMotion:
    """`rotation` (3, 3) takes the base's axes to a level frame. `twist` (6,) is the linear and then
    the angular velocity, in the base's axes.
    """

    rotation: Vector = field(default_factory=lambda: np.eye(3))
    twist: Vector = field(default_factory=lambda: np.zeros(6))

    @property
    def linear(self) -> Vector:
        return self.twist[:3]

    @property
    def angular(self) -> Vector:
        return self.twist[3:]


class BaseMotionEstimator:
    def __init__(self, model: RobotModel, home: Vector, period: float, from_legs: bool) -> None:
        """With `from_legs` it keeps a filter, and must be called once every `period`."""
        self._model = model
        self._feet = Feet(model, home) if from_legs else None
        self.period = period
        self._linear: Vector = np.zeros(3)

    def estimate(
        self, joints: JointSample, imu: Imu, odometry: Odometry | None, wanted: bool = True
    ) -> BaseMotion:
        """The legs are read only if the base's velocity is `wanted`."""
        own = self._model.frame_on_base(self._model.imu, joints)
        rotation = quaternion_to_matrix(*imu.quaternion_xyzw.tolist()).dot(own.rotation.T)
        angular = own.rotation.dot(imu.gyro if own.twist is None else imu.gyro - own.twist[3:])
        if odometry:
            own = self._model.frame_on_base(odometry.frame, joints)
            linear = odometry.linear if own.twist is None else odometry.linear - own.twist[:3]
            self._linear = own.rotation.dot(linear - own.twist_transform[:3, 3:].dot(angular))
        elif self._feet and wanted:
            seen = self._feet.base_velocity(joints, rotation[2], angular)
            follow = 1 - math.exp(-self.period / _LEG_TIME_CONSTANT)
            self._linear = self._linear + follow * (seen - self._linear)
        return BaseMotion(rotation, np.concatenate((self._linear, angular)))


def motion_at_frame(
    model: RobotModel, frame: str, base: BaseMotion, joints: JointSample
) -> BaseMotion:
    """The same motion as a sensor in that frame has it, in its own axes."""
    rotation, to_own, added = model.frame_on_base(frame, joints)
    twist = to_own.dot(base.twist)
    return BaseMotion(base.rotation.dot(rotation), twist if added is None else twist + added)
