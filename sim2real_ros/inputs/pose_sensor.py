"""The sensor kinds that carry a pose: an object's, and the goal on `inputs.pose`."""

import math
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np
from typing_extensions import override

from sim2real_ros.inputs.sensor_kind import (
    MessageFields,
    SensorKind,
    stamp_of,
    xyz_of,
    xyzw_fields,
    xyzw_of,
)
from sim2real_ros.robot.model import RobotModel
from sim2real_ros.robot.signals import Goal

_POSE_TYPES = (
    "geometry_msgs/msg/PoseStamped",
    "geometry_msgs/msg/PoseWithCovarianceStamped",
    "geometry_msgs/msg/TransformStamped",
    "nav_msgs/msg/Odometry",
)


class FramePlacement(NamedTuple):
    """Where TF had a pose's frame at that pose's stamp. A journal stores it with the reading.

    Attributes:
        parent: The frame of the robot's model in which it is given.
        xyz_xyzw: The position in m, and then the quaternion.
        static: Whether it comes from /tf_static alone.
    """

    parent: str
    xyz_xyzw: list[float]
    static: bool


@dataclass(frozen=True)
class StampedPose(Goal):
    """A pose as it was sent, in any frame.

    Attributes:
        stamp: When it was seen, in ns on its sender's clock; 0 if that is not known.
        placement: Where its frame was, if the robot's model cannot tell.
    """

    stamp: int = 0
    placement: FramePlacement | None = None


class PoseSensor(SensorKind):
    """The pose of an object that perception tracks. Terms get it as a `Goal` in the root frame."""

    message_types: ClassVar[tuple[str, ...]] = _POSE_TYPES
    checksum_fields = ("position", "quaternion_xyzw")

    @override
    def decode(self, message: Any) -> StampedPose:
        if hasattr(message, "transform"):
            position, rotation = message.transform.translation, message.transform.rotation
        else:
            pose = getattr(message.pose, "pose", message.pose)
            position, rotation = pose.position, pose.orientation
        frame = message.header.frame_id
        return StampedPose(xyz_of(position), xyzw_of(rotation), frame, stamp_of(message))

    @override
    def encode(self, reading: Goal) -> MessageFields:
        position, orientation = xyzw_fields(reading.position), xyzw_fields(reading.quaternion_xyzw)
        return {"pose": {"position": position, "orientation": orientation}}

    @override
    def blank(self) -> StampedPose:
        return StampedPose(np.zeros(3), np.array([0.0, 0, 0, 1]))

    @override
    def frame_id(self, reading: Goal, model: RobotModel) -> str:
        return reading.frame


class GoalSensor(PoseSensor):
    """The pose that an operator or a perception node sends now and then, for the tool to reach."""

    message_types = _POSE_TYPES[:1]
    periodic = False
    timeout: float = math.inf
