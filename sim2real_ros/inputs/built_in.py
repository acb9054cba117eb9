"""Standard messages as signals. It goes by their fields, so they may come from rclpy or a bag."""

from collections.abc import Callable
from typing import Any

import numpy as np

from sim2real_ros.inputs.images import to_pixels
from sim2real_ros.robot.joint_mapping import DriverState
from sim2real_ros.robot.signals import (
    Goal,
    Image,
    Imu,
    JointSample,
    Odometry,
    Vector,
    VelocityCommand,
    Wrench,
)


def stamp_of(message: Any) -> int:
    """In ns; zero for a message with no header."""
    return nanoseconds(message.header.stamp) if hasattr(message, "header") else 0


def to_image(message: Any) -> Image:
    return Image(stamp_of(message), to_pixels(message))


def nanoseconds(stamp: Any) -> int:
    return int(stamp.sec * 1_000_000_000 + stamp.nanosec)


def to_driver_state(message: Any) -> DriverState:
    stamp = stamp_of(message)
    return DriverState(stamp, message.name, message.position, message.velocity, message.effort)


def to_imu(message: Any) -> Imu:
    """A sensor says that it gives no orientation with a first covariance of -1."""
    turn = message.orientation
    quaternion = np.array([turn.x, turn.y, turn.z, turn.w]) * bool(
        message.orientation_covariance[0] != -1
    )
    return Imu(quaternion, _xyz(message.angular_velocity))


def to_odometry(message: Any) -> Odometry:
    return Odometry(_xyz(message.twist.twist.linear), message.child_frame_id)


def to_velocity(message: Any) -> VelocityCommand:
    twist = getattr(message, "twist", message)
    return VelocityCommand(np.array([twist.linear.x, twist.linear.y, twist.angular.z]))


def to_wrench(message: Any) -> Wrench:
    return Wrench(_xyz(message.wrench.force), _xyz(message.wrench.torque))


def to_goal(message: Any) -> Goal:
    turn = message.pose.orientation
    return Goal(_xyz(message.pose.position), np.append(_xyz(turn), turn.w), message.header.frame_id)


def _xyz(vector: Any) -> Vector:
    return np.array([vector.x, vector.y, vector.z])


# For each source: how its messages are read, and the types that they may come in.
READERS: dict[str, Callable[[Any], Any]] = {
    "joints": to_driver_state,
    "wrench": to_wrench,
    "imu": to_imu,
    "odometry": to_odometry,
    "camera": to_image,
    "goal": to_goal,
    "velocity": to_velocity,
}
MESSAGE_TYPES = {
    "joints": ("sensor_msgs/msg/JointState",),
    "wrench": ("geometry_msgs/msg/WrenchStamped",),
    "imu": ("sensor_msgs/msg/Imu",),
    "odometry": ("nav_msgs/msg/Odometry",),
    "camera": ("sensor_msgs/msg/Image", "sensor_msgs/msg/CompressedImage"),
    "goal": ("geometry_msgs/msg/PoseStamped",),
    "velocity": ("geometry_msgs/msg/Twist", "geometry_msgs/msg/TwistStamped"),
}
SOURCE_OF: dict[type, str] = dict(
    zip((JointSample, Wrench, Imu, Odometry, Image, Goal, VelocityCommand), READERS, strict=True)
)
