"""ROS messages to the runtime's signals, and back.

Numbers are cast to float on the way out: rclpy silently garbles integers and NumPy scalars.
"""

import array
from collections.abc import Sequence

import numpy as np
from builtin_interfaces.msg import Time
from geometry_msgs.msg import Point, PoseStamped, Quaternion, Vector3, WrenchStamped
from sensor_msgs.msg import Image, JointState
from std_msgs.msg import Header, UInt8MultiArray

from sim2real_ros.errors import InputError
from sim2real_ros.robot.signals import Frame, Goal, JointSample, JointTargets, Vector, Wrench

# For each encoding: bytes a pixel, and which of them are red, green and blue.
_ENCODINGS: dict[str, tuple[int, slice | list[int]]] = {
    "rgb8": (3, slice(None)),
    "bgr8": (3, slice(None, None, -1)),
    "mono8": (1, [0, 0, 0]),
}


def nanoseconds(stamp: Time) -> int:
    return int(stamp.sec * 1_000_000_000 + stamp.nanosec)


def header(stamp: int, frame: str = "") -> Header:
    seconds, rest = divmod(stamp, 1_000_000_000)
    return Header(stamp=Time(sec=seconds, nanosec=rest), frame_id=frame)


def to_joints(message: JointState, joints: Sequence[str]) -> JointSample | None:
    """In the order of `joints`, with NaN for what is missing; None if it names none of them."""
    places = {name: index for index, name in enumerate(message.name)}
    if places.keys().isdisjoint(joints):
        return None

    def ordered(values: Sequence[float]) -> Vector:
        whole = len(values) == len(message.name)
        return np.array([values[places[j]] if whole and j in places else np.nan for j in joints])

    stamp = nanoseconds(message.header.stamp)
    return JointSample(stamp, ordered(message.position), ordered(message.velocity))


def to_targets(message: JointState, joints: Sequence[str]) -> JointTargets:
    """NaN for every joint that the message leaves out."""
    sample = to_joints(message, joints)
    position = sample.position if sample else np.full(len(joints), np.nan)
    return JointTargets(nanoseconds(message.header.stamp), position)


def from_joints(
    stamp: int, joints: Sequence[str], position: Vector, velocity: Vector | None = None
) -> JointState:
    message = JointState(header=header(stamp), name=list(joints))
    message.position = array.array("d", position)
    if velocity is not None:
        message.velocity = array.array("d", velocity)
    return message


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


def to_frame(message: Image) -> Frame:
    if message.encoding not in _ENCODINGS:
        raise InputError(f"its encoding is '{message.encoding}'. Use {', '.join(_ENCODINGS)}.")
    channels, rgb = _ENCODINGS[message.encoding]
    rows, columns, row_bytes = message.height, message.width, message.step
    if not (rows and 0 < columns * channels <= row_bytes and len(message.data) == rows * row_bytes):
        raise InputError("its height, width and step do not fit its data. Check the driver.")
    padded = np.frombuffer(message.data, np.uint8).reshape(rows, row_bytes)
    pixels = padded[:, : columns * channels].reshape(rows, columns, channels)
    return Frame(nanoseconds(message.header.stamp), pixels[:, :, rgb])


def from_frame(frame: Frame, stamp: int) -> Image:
    rows, columns, channels = frame.pixels.shape
    message = Image(header=header(stamp, "wrist_camera"), height=rows, width=columns)
    message.encoding, message.step = "rgb8", columns * channels
    message.data = array.array("B", frame.pixels.tobytes())
    return message


def from_bytes(content: bytes) -> UInt8MultiArray:
    return UInt8MultiArray(data=array.array("B", content))


def _xyz(vector: Vector3 | Point | Quaternion) -> Vector:
    return np.array([vector.x, vector.y, vector.z])


def _named(values: Vector) -> dict[str, float]:
    return {axis: float(value) for axis, value in zip("xyzw", values, strict=False)}
