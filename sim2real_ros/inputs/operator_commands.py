"""The sensor kind that carries an operator's command of a base's velocity."""

import math
from typing import Any

import numpy as np
from typing_extensions import override

from sim2real_ros.core.errors import InputError
from sim2real_ros.inputs.sensor_kind import MessageFields, SensorKind
from sim2real_ros.robot.model import RobotModel
from sim2real_ros.robot.signals import Vector, VelocityCommand, all_finite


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
