"""How a floating base is turned and moving, from its IMU and its odometry or its legs."""

import math
from dataclasses import dataclass, field

import numpy as np
import pinocchio as pin

from sim2real_ros.robot.feet import Feet
from sim2real_ros.robot.model import RobotModel
from sim2real_ros.robot.signals import Imu, JointSample, Odometry, Vector

# Smooths the encoders' noise and the moments in which no foot stands, in s.
_LEG_TIME_CONSTANT = 0.03


@dataclass(frozen=True)
class BaseMotion:
    """`rotation` (3, 3) takes the base's axes to a level frame; `twist` is in the base's axes."""

    rotation: Vector = field(default_factory=lambda: np.eye(3))
    twist: pin.Motion = field(default_factory=pin.Motion.Zero)


class BaseEstimator:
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
        pose, relative = self._model.motion(self._model.imu, joints)
        measured = pin.Quaternion(imu.quaternion_xyzw).normalized().matrix()
        rotation = measured @ pose.rotation.T
        angular = pose.rotation @ (imu.gyro - relative.angular)
        if odometry:
            pose, relative = self._model.motion(odometry.frame, joints)
            of_frame = pose.rotation @ (odometry.linear - relative.linear)
            self._linear = of_frame - pin.skew(angular) @ pose.translation
        elif self._feet and wanted:
            seen = self._feet.base_velocity(joints, rotation[2], angular)
            follow = 1 - math.exp(-self.period / _LEG_TIME_CONSTANT)
            self._linear = self._linear + follow * (seen - self._linear)
        return BaseMotion(rotation, pin.Motion(self._linear, angular))


def sense_at(model: RobotModel, frame: str, base: BaseMotion, joints: JointSample) -> BaseMotion:
    """The same motion as a sensor in that frame has it, in its own axes."""
    pose, relative = model.motion(frame, joints)
    return BaseMotion(base.rotation @ pose.rotation, pose.actInv(base.twist) + relative)
