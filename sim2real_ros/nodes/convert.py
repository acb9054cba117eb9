"""ROS messages to the runtime's signals, and back.

Numbers are cast to float on the way out: rclpy silently garbles integers and NumPy scalars.
"""

import array
from collections.abc import Sequence

import numpy as np
from builtin_interfaces.msg import Time
from geometry_msgs.msg import (
    Point,
    PoseStamped,
    Quaternion,
    Twist,
    TwistStamped,
    Vector3,
    WrenchStamped,
)
from nav_msgs import msg as nav_msgs
from sensor_msgs import msg as sensor_msgs
from sensor_msgs.msg import JointState
from std_msgs.msg import Header, UInt8MultiArray

from sim2real_ros.control.setup import Setup
from sim2real_ros.robot.signals import (
    Goal,
    Imu,
    JointTargets,
    Odometry,
    Vector,
    VelocityCommand,
    Wrench,
)
from sim2real_ros.robot.wiring import DriverState


def nanoseconds(stamp: Time) -> int:
    return int(stamp.sec * 1_000_000_000 + stamp.nanosec)


def header(stamp: int, frame: str = "") -> Header:
    seconds, rest = divmod(stamp, 1_000_000_000)
    return Header(stamp=Time(sec=seconds, nanosec=rest), frame_id=frame)


def to_driver_state(message: JointState) -> DriverState:
    stamp = nanoseconds(message.header.stamp)
    return DriverState(stamp, message.name, message.position, message.velocity, message.effort)


def from_driver_state(state: DriverState, stamp: int) -> JointState:
    message = JointState(header=header(stamp), name=list(state.names))
    message.position = array.array("d", state.position)
    message.velocity = array.array("d", state.velocity)
    message.effort = array.array("d", state.effort)
    return message


def to_targets(message: JointState, setup: Setup) -> JointTargets:
    """From one of the runtime's own topics. NaN for every joint that the message leaves out."""
    places, servo = {name: place for place, name in enumerate(message.name)}, setup.bundle.servo

    def ordered(values: Sequence[float]) -> Vector:
        known = places if len(values) == len(message.name) else {}
        return np.array([values[known[j]] if j in known else np.nan for j in setup.model.joints])

    drive = None
    if servo.has_drive:
        drive = np.where(servo.by["effort"], ordered(message.effort), ordered(message.velocity))
    return JointTargets(nanoseconds(message.header.stamp), ordered(message.position), drive)


def from_targets(targets: JointTargets, stamp: int, setup: Setup) -> JointState:
    """For the runtime's own topics, which keep the model's names, signs and offsets."""
    command = setup.bundle.servo.command(targets)
    drives = (
        [command.velocity, command.effort] if setup.bundle.servo.has_drive else [np.zeros(0)] * 2
    )
    return from_driver_state(
        DriverState(stamp, setup.model.joints, command.position, *drives), stamp
    )


def to_imu(message: sensor_msgs.Imu) -> Imu:
    """A sensor says that it gives no orientation with a first covariance of -1."""
    turn = message.orientation
    quaternion = np.append(_xyz(turn), turn.w) * (message.orientation_covariance[0] != -1)
    return Imu(quaternion, _xyz(message.angular_velocity))


def from_imu(imu: Imu, stamp: int, frame: str) -> sensor_msgs.Imu:
    message = sensor_msgs.Imu(header=header(stamp, frame))
    message.orientation = Quaternion(**_named(imu.quaternion_xyzw))
    message.angular_velocity = Vector3(**_named(imu.gyro))
    message.linear_acceleration_covariance[0] = -1.0
    return message


def to_odometry(message: nav_msgs.Odometry) -> Odometry:
    return Odometry(_xyz(message.twist.twist.linear), message.child_frame_id)


def from_odometry(odometry: Odometry, stamp: int) -> nav_msgs.Odometry:
    message = nav_msgs.Odometry(header=header(stamp, "odom"), child_frame_id=odometry.frame)
    message.twist.twist.linear = Vector3(**_named(odometry.linear))
    return message


def to_velocity(message: Twist | TwistStamped) -> VelocityCommand:
    twist = message.twist if isinstance(message, TwistStamped) else message
    return VelocityCommand(np.array([twist.linear.x, twist.linear.y, twist.angular.z]))


def to_wrench(message: WrenchStamped) -> Wrench:
    return Wrench(_xyz(message.wrench.force), _xyz(message.wrench.torque))


def from_wrench(wrench: Wrench, stamp: int, frame: str) -> WrenchStamped:
    message = WrenchStamped(header=header(stamp, frame))
    message.wrench.force = Vector3(**_named(wrench.force))
    message.wrench.torque = Vector3(**_named(wrench.torque))
    return message


def to_goal(message: PoseStamped) -> Goal:
    turn = message.pose.orientation
    return Goal(_xyz(message.pose.position), np.append(_xyz(turn), turn.w), message.header.frame_id)


def from_goal(goal: Goal, stamp: int) -> PoseStamped:
    message = PoseStamped(header=header(stamp, goal.frame))
    message.pose.position = Point(**_named(goal.position))
    message.pose.orientation = Quaternion(**_named(goal.quaternion_xyzw))
    return message


def from_bytes(content: bytes) -> UInt8MultiArray:
    return UInt8MultiArray(data=array.array("B", content))


def _xyz(vector: Vector3 | Point | Quaternion) -> Vector:
    return np.array([vector.x, vector.y, vector.z])


def _named(values: Vector) -> dict[str, float]:
    return {axis: float(value) for axis, value in zip("xyzw", values, strict=False)}
