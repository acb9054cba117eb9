"""The runtime's signals as ROS messages.

Numbers are cast to float on the way out: rclpy silently garbles integers and NumPy scalars.
"""

import array
import json
from typing import Any

from builtin_interfaces.msg import Time
from geometry_msgs.msg import (
    Point,
    PoseStamped,
    Quaternion,
    Vector3,
    WrenchStamped,
)
from nav_msgs import msg as nav_msgs
from sensor_msgs import msg as sensor_msgs
from sensor_msgs.msg import JointState
from std_msgs.msg import Header, String, UInt8MultiArray

from sim2real_ros.robot.joint_mapping import DriverState
from sim2real_ros.robot.signals import Goal, Image, Imu, Odometry, Vector, Wrench


def header(stamp: int, frame: str = "") -> Header:
    seconds, rest = divmod(stamp, 1_000_000_000)
    return Header(stamp=Time(sec=seconds, nanosec=rest), frame_id=frame)


def from_driver_state(state: DriverState, stamp: int) -> JointState:
    message = JointState(header=header(stamp), name=list(state.names))
    message.position = array.array("d", state.position)
    message.velocity = array.array("d", state.velocity)
    message.effort = array.array("d", state.effort)
    return message


def from_imu(imu: Imu, stamp: int, frame: str) -> sensor_msgs.Imu:
    message = sensor_msgs.Imu(header=header(stamp, frame))
    message.orientation = Quaternion(**_named(imu.quaternion_xyzw))
    message.angular_velocity = Vector3(**_named(imu.gyro))
    message.linear_acceleration_covariance[0] = -1.0
    return message


def from_odometry(odometry: Odometry, stamp: int) -> nav_msgs.Odometry:
    message = nav_msgs.Odometry(header=header(stamp, "odom"), child_frame_id=odometry.frame)
    message.twist.twist.linear = Vector3(**_named(odometry.linear))
    return message


def from_wrench(wrench: Wrench, stamp: int, frame: str) -> WrenchStamped:
    message = WrenchStamped(header=header(stamp, frame))
    message.wrench.force = Vector3(**_named(wrench.force))
    message.wrench.torque = Vector3(**_named(wrench.torque))
    return message


def from_goal(goal: Goal, stamp: int) -> PoseStamped:
    message = PoseStamped(header=header(stamp, goal.frame))
    message.pose.position = Point(**_named(goal.position))
    message.pose.orientation = Quaternion(**_named(goal.quaternion_xyzw))
    return message


def from_frame(frame: Image, stamp: int) -> sensor_msgs.Image:
    rows, columns, channels = frame.pixels.shape
    message = sensor_msgs.Image(header=header(stamp, "camera"), height=rows, width=columns)
    message.encoding, message.step = "rgb8", columns * channels
    message.data = array.array("B", frame.pixels.tobytes())
    return message


def to_json_object(message: String) -> dict[str, Any]:
    """Empty unless it is a JSON object."""
    try:
        data = json.loads(message.data)
    except (ValueError, RecursionError):
        return {}
    return data if isinstance(data, dict) else {}


def from_bytes(content: bytes) -> UInt8MultiArray:
    return UInt8MultiArray(data=array.array("B", content))


def _named(values: Vector) -> dict[str, float]:
    return {axis: float(value) for axis, value in zip("xyzw", values, strict=False)}
