"""The sensor kinds that carry an operator's commands: a goal, and a base's velocity."""

import math
from typing import Any

import numpy as np
from typing_extensions import override

from sim2real_ros.core.errors import InputError
from sim2real_ros.inputs.sensor_kind import MessageFields, SensorKind, xyz_of, xyzw_fields, xyzw_of
from sim2real_ros.robot.model import RobotModel
from sim2real_ros.robot.signals import Goal, Vector, VelocityCommand, all_finite


class GoalSensor(SensorKind):
    """The pose that an operator or a perception node asks the tool to reach."""

    message_types = ("geometry_msgs/msg/PoseStamped",)
    checksum_fields = ("position", "quaternion_xyzw")
    periodic = False
    timeout: float = math.inf

    @override
    def decode(self, message: Any) -> Goal:
        pose = message.pose
        return Goal(xyz_of(pose.position), xyzw_of(pose.orientation), message.header.frame_id)

    @override
    def encode(self, reading: Goal) -> MessageFields:
        position, orientation = xyzw_fields(reading.position), xyzw_fields(reading.quaternion_xyzw)
        return {"pose": {"position": position, "orientation": orientation}}

    @override
    def blank(self) -> Goal:
        return Goal(np.zeros(3), np.array([0.0, 0, 0, 1]))

    @override
    def frame_id(self, reading: Goal, model: RobotModel) -> str:
        return reading.frame


class VelocityCommandSensor(SensorKind):
    """The velocity that a joystick or a planner asks of a mobile base, as on `cmd_vel`."""

    message_types = ("geometry_msgs/msg/Twist", "geometry_msgs/msg/TwistStamped")
    checksum_fields = ("value",)
    periodic = False
    timeout: float = math.inf

    @override
    def decode(self, message: Any) -> VelocityCommand:
        twist = getattr(message, "twist", message)
        return VelocityCommand(np.array([twist.linear.x, twist.linear.y, twist.angular.z]))

    @override
    def encode(self, reading: VelocityCommand) -> MessageFields:
        forward, leftward, yaw_rate = map(float, reading.value)
        return {"linear": {"x": forward, "y": leftward}, "angular": {"z": yaw_rate}}

    @override
    def blank(self) -> VelocityCommand:
        return VelocityCommand(np.zeros(3))

    @override
    def accept(self, reading: VelocityCommand, model: RobotModel) -> Vector:
        if not all_finite(reading.value):
            raise InputError("it is not finite.")
        return reading.value
