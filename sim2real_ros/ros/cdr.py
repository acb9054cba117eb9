"""Fast serialisation of the messages that pass in every tick, directly to and from CDR bytes.

rclpy takes longer to build one odometry message than the policy takes to run. A message that is
not plain little-endian CDR falls back to rclpy. Stamps are in ns throughout.
"""

import struct
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from types import SimpleNamespace
from typing import Any

import numpy as np
from nav_msgs import msg as nav_msgs
from rclpy.serialization import deserialize_message
from sensor_msgs import msg as sensor_msgs
from std_msgs import msg as std_msgs

from sim2real_ros.config.loaded import LoadedDeployment
from sim2real_ros.inputs.built_in import BUILT_IN_SENSORS, JOINTS, ODOMETRY, ImuSensor
from sim2real_ros.inputs.sensor_kind import SensorKind, stamp_of
from sim2real_ros.inputs.transforms import Transform
from sim2real_ros.robot.joint_mapping import DriverState
from sim2real_ros.robot.signals import Imu, JointTargets, Odometry, Vector

# Every message starts with a preamble that names its encoding. Alignment counts from its end.
PREAMBLE_BYTES = 4
_PREAMBLE = b"\0\1\0\0"
_LITTLE_ENDIAN = _PREAMBLE[:2]
_STAMP = struct.Struct("<iI")
_UINT32 = struct.Struct("<I")
_IMAGE_SIZE = struct.Struct("<II")
_FLOAT64 = struct.Struct("<d")
_FRAME_OFFSET = PREAMBLE_BYTES + _STAMP.size
_PARSE_ERRORS = (struct.error, ValueError)
_EMPTY: Vector = np.zeros(0)
# No message's frame and names start with these bytes.
_NOTHING_CACHED = b"nothing"
_DEFAULT_IMU = ImuSensor()


class JointReader:
    """Parses serialised JointStates. `frame` is the `frame_id` of the last one."""

    def __init__(self) -> None:
        self._cached_bytes = _NOTHING_CACHED
        self._names: list[str] = []
        self.frame = ""

    def read(self, content: bytes) -> DriverState:
        """Parse one message. Its frame and names are parsed only if they differ from the last's."""
        with suppress(*_PARSE_ERRORS):
            stamp = _read_stamp(content)
            if not content.startswith(self._cached_bytes, _FRAME_OFFSET):
                self._read_frame_and_names(content)
            offset = _FRAME_OFFSET + len(self._cached_bytes)
            fields = []
            for _ in range(3):
                (count,) = _UINT32.unpack_from(content, offset)
                offset += 4
                values, offset = _read_floats(content, offset, count) if count else (_EMPTY, offset)
                fields.append(values)
            return DriverState(stamp, self._names, *fields)
        message = deserialize_message(content, sensor_msgs.JointState)
        self._cached_bytes = _NOTHING_CACHED
        self.frame = message.header.frame_id
        return BUILT_IN_SENSORS[JOINTS].decode(message)

    def _read_frame_and_names(self, content: bytes) -> None:
        frame, offset = _read_text(content, _FRAME_OFFSET)
        (count,) = _UINT32.unpack_from(content, offset)
        offset += 4
        names = []
        for _ in range(count):
            name, offset = _read_text(content, offset)
            names.append(name)
        self._cached_bytes, self._names, self.frame = content[_FRAME_OFFSET:offset], names, frame


class JointWriter:
    """Serialises JointStates for a fixed list of joint names."""

    def __init__(self, names: Sequence[str]) -> None:
        self._names = _UINT32.pack(len(names)) + b"".join(map(_pack_text, names))

    def write(
        self,
        stamp: int,
        position: Vector = _EMPTY,
        velocity: Vector = _EMPTY,
        effort: Vector = _EMPTY,
        frame: str = "",
    ) -> bytes:
        """Serialise one message. Each field is empty, or has a value for each name."""
        content = _pack_header(stamp, frame) + self._names
        for values in (position, velocity, effort):
            content += _UINT32.pack(len(values))
            if len(values):
                padding = bytes((PREAMBLE_BYTES - len(content)) % 8)
                content += padding + np.asarray(values, "<f8").tobytes()
        return content


class TargetCodec:
    """Serialises joint targets as JointStates, for the runtime's own topics.

    They keep the model's names, signs and offsets. `frame_id` names a swapped policy's gains.
    """

    def __init__(self, loaded: LoadedDeployment) -> None:
        self._joints = list(loaded.model.joints)
        self._servo = loaded.bundle.servo
        self._reader = JointReader()
        self._writer = JointWriter(self._joints)

    def write(self, targets: JointTargets, stamp: int) -> bytes:
        """Serialise targets, with velocities and efforts only if some joint is driven by them."""
        if not self._servo.has_drive:
            return self._writer.write(stamp, targets.position, frame=targets.profile)
        command = self._servo.command(targets)
        return self._writer.write(
            stamp, command.position, command.velocity, command.effort, targets.profile
        )

    def read(self, content: bytes) -> JointTargets:
        """Parse targets. A joint that the message leaves out gets NaN."""
        state = self._reader.read(content)
        position, drive = self._in_model_order(state.names, state.position), None
        if self._servo.has_drive:
            effort = self._in_model_order(state.names, state.effort)
            velocity = self._in_model_order(state.names, state.velocity)
            drive = np.where(self._servo.mode_masks["effort"], effort, velocity)
        return JointTargets(state.stamp, position, drive, profile=self._reader.frame)

    def _in_model_order(self, names: Sequence[str], values: Sequence[float] | Vector) -> Vector:
        row = np.array(values, float)
        if len(row) == len(names) and names == self._joints:
            return row
        by_name = dict(zip(names, row, strict=True)) if len(row) == len(names) else {}
        return np.array([by_name.get(joint, np.nan) for joint in self._joints])


def read_imu(content: bytes, kind: ImuSensor = _DEFAULT_IMU) -> tuple[Imu, int]:
    """Parse a sensor_msgs/Imu into its reading and its stamp."""
    with suppress(*_PARSE_ERRORS):
        stamp = _read_stamp(content)
        frame, offset = _read_text(content, _FRAME_OFFSET)
        # The orientation (4), its covariance (9), the gyro (3), and the start of its covariance.
        values, _ = _read_floats(content, offset, 17)
        return kind.reading(values[:4], values[4], values[13:16].copy(), values[16], frame), stamp
    message = deserialize_message(content, sensor_msgs.Imu)
    return kind.decode(message), stamp_of(message)


def read_odometry(content: bytes) -> tuple[Odometry, int]:
    """Parse a nav_msgs/Odometry into its reading and its stamp."""
    with suppress(*_PARSE_ERRORS):
        stamp = _read_stamp(content)
        _, offset = _read_text(content, _FRAME_OFFSET)
        child_frame, offset = _read_text(content, offset)
        # The pose (7), its covariance (36), the linear velocity (3).
        values, _ = _read_floats(content, offset, 46)
        return Odometry(values[43:].copy(), child_frame), stamp
    message = deserialize_message(content, nav_msgs.Odometry)
    return BUILT_IN_SENSORS[ODOMETRY].decode(message), stamp_of(message)


def read_transforms(content: bytes) -> list[Transform]:
    """Parse a tf2_msgs/TFMessage. One that is not plain little-endian CDR has no transforms."""
    transforms = []
    with suppress(*_PARSE_ERRORS):
        if content.startswith(_LITTLE_ENDIAN):
            offset = PREAMBLE_BYTES + _UINT32.size
            for _ in range(_UINT32.unpack_from(content, PREAMBLE_BYTES)[0]):
                seconds, nanoseconds = _STAMP.unpack_from(content, offset)
                parent, offset = _read_text(content, offset + _STAMP.size)
                child, offset = _read_text(content, offset)
                values, offset = _read_floats(content, offset, 7)
                stamp = seconds * 1_000_000_000 + nanoseconds
                transforms.append(Transform(stamp, parent, child, values))
    return transforms


def read_frame(content: bytes) -> str:
    """Return the frame of a message that begins with a header, or "" if it cannot be parsed."""
    with suppress(*_PARSE_ERRORS):
        return _read_text(content, _FRAME_OFFSET)[0]
    return ""


def read_header_stamp(content: bytes) -> int:
    """Return the stamp of a message that begins with a header, or 0 if it cannot be parsed."""
    with suppress(*_PARSE_ERRORS):
        return _read_stamp(content)
    return 0


def read_image(content: bytes, message_type: Any) -> Any:
    """Parse an Image or a CompressedImage into an object like it, without copying its `data`."""
    with suppress(*_PARSE_ERRORS):
        sec, nanosec = divmod(_read_stamp(content), 1_000_000_000)
        header = SimpleNamespace(stamp=SimpleNamespace(sec=sec, nanosec=nanosec))
        image = SimpleNamespace(header=header)
        _, offset = _read_text(content, _FRAME_OFFSET)
        if message_type is sensor_msgs.CompressedImage:
            image.format, offset = _read_text(content, offset)
        else:
            image.height, image.width = _IMAGE_SIZE.unpack_from(content, offset)
            offset += _IMAGE_SIZE.size
            image.encoding, _ = _read_text(content, offset)
            # A single byte follows the text with no padding.
            offset += 4 + _UINT32.unpack_from(content, offset)[0]
            (image.is_bigendian,) = struct.unpack_from("B", content, offset)
            offset += 4 - offset % 4
            (image.step,) = _UINT32.unpack_from(content, offset)
            offset += 4
        (size,) = _UINT32.unpack_from(content, offset)
        image.data = np.frombuffer(content, np.uint8, size, offset + 4)
        return image
    return deserialize_message(content, message_type)


def fast_decoder(kind: SensorKind) -> Callable[[bytes], tuple[Any, int]] | None:
    """Return a faster equivalent of a sensor kind's `decode`, with the stamp, if there is one."""
    if type(kind) is ImuSensor:
        return partial(read_imu, kind=kind)
    return read_odometry if kind is BUILT_IN_SENSORS[ODOMETRY] else None


def write_bool(value: bool) -> bytes:
    """Serialise a std_msgs/Bool."""
    return _PREAMBLE + _UINT32.pack(value)


def read_bool(content: bytes) -> bool:
    """Parse a std_msgs/Bool."""
    if content.startswith(_LITTLE_ENDIAN) and len(content) > PREAMBLE_BYTES:
        return bool(content[PREAMBLE_BYTES])
    return bool(deserialize_message(content, std_msgs.Bool).data)


def write_float64(value: float) -> bytes:
    """Serialise a std_msgs/Float64."""
    return _PREAMBLE + _FLOAT64.pack(value)


def read_float64(content: bytes) -> float:
    """Parse a std_msgs/Float64."""
    if content.startswith(_LITTLE_ENDIAN) and len(content) >= PREAMBLE_BYTES + _FLOAT64.size:
        return _FLOAT64.unpack_from(content, PREAMBLE_BYTES)[0]
    return deserialize_message(content, std_msgs.Float64).data


def write_string(text: str) -> bytes:
    """Serialise a std_msgs/String."""
    return _PREAMBLE + _pack_text(text)


def write_diagnostics(
    stamp: int, level: bytes, name: str, summary: str, values: Mapping[str, object]
) -> bytes:
    """Serialise a DiagnosticArray that holds one status."""
    status = level.ljust(4, b"\0") + _pack_text(name) + _pack_text(summary) + _pack_text("")
    pairs = b"".join(_pack_text(key) + _pack_text(str(value)) for key, value in values.items())
    return _pack_header(stamp, "") + _UINT32.pack(1) + status + _UINT32.pack(len(values)) + pairs


def _pack_header(stamp: int, frame: str) -> bytes:
    return _PREAMBLE + _STAMP.pack(*divmod(stamp, 1_000_000_000)) + _pack_text(frame)


def _pack_text(text: str) -> bytes:
    content = text.encode(errors="replace").replace(b"\0", b"?") + b"\0"
    return _UINT32.pack(len(content)) + content + bytes(-len(content) % 4)


def _read_stamp(content: bytes) -> int:
    if not content.startswith(_LITTLE_ENDIAN):
        raise ValueError("the message is not little-endian CDR")
    seconds, nanoseconds = _STAMP.unpack_from(content, PREAMBLE_BYTES)
    return seconds * 1_000_000_000 + nanoseconds


def _read_text(content: bytes, offset: int) -> tuple[str, int]:
    """Return the string at a byte offset, and the next offset that is aligned to 4 bytes."""
    end = offset + 4 + _UINT32.unpack_from(content, offset)[0]
    return content[offset + 4 : end].rstrip(b"\0").decode(), end + -end % 4


def _read_floats(content: bytes, offset: int, count: int) -> tuple[Vector, int]:
    """Return `count` float64 values from the next aligned offset, and the offset after them."""
    offset += (PREAMBLE_BYTES - offset) % 8
    return np.frombuffer(content[offset : offset + 8 * count], "<f8", count), offset + 8 * count
