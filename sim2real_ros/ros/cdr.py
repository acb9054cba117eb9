"""The messages of every tick, to and from their bytes.

rclpy takes longer to build one odometry message than the policy takes to run. Whatever is not
plain little-endian CDR is left to it.
"""

import struct
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from nav_msgs import msg as nav_msgs
from rclpy.serialization import deserialize_message
from sensor_msgs import msg as sensor_msgs
from std_msgs import msg as std_msgs

from sim2real_ros.config.loaded import LoadedDeployment
from sim2real_ros.inputs import built_in
from sim2real_ros.robot.joint_mapping import DriverState
from sim2real_ros.robot.signals import Imu, JointTargets, Odometry, Vector

_LITTLE_ENDIAN = b"\0\1\0\0"
_STAMP, _COUNT, _NUMBER = struct.Struct("<iI"), struct.Struct("<I"), struct.Struct("<d")
# Alignment counts from the end of the preamble, and the frame's name follows the stamp.
_ORIGIN, _FRAME = 4, 12
_GARBLED = (struct.error, ValueError)
_NONE: Vector = np.zeros(0)


class JointReader:
    """`frame` is that of the last message."""

    def __init__(self) -> None:
        self._head = b"unheard"
        self._names: list[str] = []
        self.frame = ""

    def read(self, content: bytes) -> DriverState:
        with suppress(*_GARBLED):
            stamp = _stamp(content)
            # The names are nearly always those of the last message.
            if not content.startswith(self._head, _FRAME):
                self._read_head(content)
            place, fields = _FRAME + len(self._head), []
            for _ in range(3):
                (count,), place = _COUNT.unpack_from(content, place), place + 4
                values, place = _doubles(content, place, count) if count else (_NONE, place)
                fields.append(values)
            return DriverState(stamp, self._names, *fields)
        message = deserialize_message(content, sensor_msgs.JointState)
        self._head, self.frame = b"unheard", message.header.frame_id
        return built_in.to_driver_state(message)

    def _read_head(self, content: bytes) -> None:
        frame, place = _text(content, _FRAME)
        (count,), place, names = _COUNT.unpack_from(content, place), place + 4, []
        for _ in range(count):
            name, place = _text(content, place)
            names.append(name)
        self._head, self._names, self.frame = content[_FRAME:place], names, frame


class JointWriter:
    def __init__(self, names: Sequence[str]) -> None:
        self._names = _COUNT.pack(len(names)) + b"".join(map(_packed, names))

    def write(
        self,
        stamp: int,
        position: Vector = _NONE,
        velocity: Vector = _NONE,
        effort: Vector = _NONE,
        frame: str = "",
    ) -> bytes:
        content = _header(stamp, frame) + self._names
        for values in (position, velocity, effort):
            content += _COUNT.pack(len(values))
            if len(values):
                content += bytes((_ORIGIN - len(content)) % 8) + np.asarray(values, "<f8").tobytes()
        return content


def read_imu(content: bytes) -> tuple[Imu, int]:
    """And its stamp."""
    with suppress(*_GARBLED):
        stamp, (values, _) = _stamp(content), _doubles(content, _text(content, _FRAME)[1], 16)
        return Imu(values[:4] * bool(values[4] != -1), values[13:].copy()), stamp
    message = deserialize_message(content, sensor_msgs.Imu)
    return built_in.to_imu(message), built_in.stamp_of(message)


def read_odometry(content: bytes) -> tuple[Odometry, int]:
    with suppress(*_GARBLED):
        stamp, (frame, place) = _stamp(content), _text(content, _text(content, _FRAME)[1])
        # After the pose and its covariance.
        return Odometry(_doubles(content, place, 46)[0][43:].copy(), frame), stamp
    message = deserialize_message(content, nav_msgs.Odometry)
    return built_in.to_odometry(message), built_in.stamp_of(message)


QUICK_READERS: dict[str, Callable[[bytes], tuple[Any, int]]] = {
    "imu": read_imu,
    "odometry": read_odometry,
}


def write_bool(value: bool) -> bytes:
    """A std_msgs/Bool."""
    return _LITTLE_ENDIAN + _COUNT.pack(value)


def read_bool(content: bytes) -> bool:
    if content.startswith(_LITTLE_ENDIAN[:2]) and len(content) > _ORIGIN:
        return bool(content[_ORIGIN])
    return bool(deserialize_message(content, std_msgs.Bool).data)


def write_float64(value: float) -> bytes:
    """A std_msgs/Float64."""
    return _LITTLE_ENDIAN + _NUMBER.pack(value)


def read_float64(content: bytes) -> float:
    if content.startswith(_LITTLE_ENDIAN[:2]) and len(content) >= _ORIGIN + _NUMBER.size:
        return _NUMBER.unpack_from(content, _ORIGIN)[0]
    return deserialize_message(content, std_msgs.Float64).data


def write_string(text: str) -> bytes:
    """A std_msgs/String."""
    return _LITTLE_ENDIAN + _packed(text)


def write_diagnostics(
    stamp: int, level: bytes, name: str, summary: str, values: Mapping[str, object]
) -> bytes:
    """A DiagnosticArray of one status."""
    status = level.ljust(4, b"\0") + _packed(name) + _packed(summary) + _packed("")
    pairs = b"".join(_packed(key) + _packed(str(value)) for key, value in values.items())
    return _header(stamp, "") + _COUNT.pack(1) + status + _COUNT.pack(len(values)) + pairs


def _header(stamp: int, frame: str) -> bytes:
    return _LITTLE_ENDIAN + _STAMP.pack(*divmod(stamp, 1_000_000_000)) + _packed(frame)


def _stamp(content: bytes) -> int:
    if not content.startswith(_LITTLE_ENDIAN[:2]):
        raise ValueError("another encoding")
    seconds, rest = _STAMP.unpack_from(content, _ORIGIN)
    return seconds * 1_000_000_000 + rest


def _text(content: bytes, place: int) -> tuple[str, int]:
    """And the place of the next count."""
    end = place + 4 + _COUNT.unpack_from(content, place)[0]
    return content[place + 4 : end].rstrip(b"\0").decode(), end + -end % 4


def _doubles(content: bytes, place: int, count: int) -> tuple[Vector, int]:
    place += (_ORIGIN - place) % 8
    return np.frombuffer(content[place : place + 8 * count], "<f8", count), place + 8 * count


def _packed(text: str) -> bytes:
    content = text.encode(errors="replace").replace(b"\0", b"?") + b"\0"
    return _COUNT.pack(len(content)) + content + bytes(-len(content) % 4)


# Targets on the runtime's own topics, which keep the model's names, signs and offsets.


class TargetCodec:
    def __init__(self, loaded: LoadedDeployment) -> None:
        self._joints, self._servo = list(loaded.model.joints), loaded.bundle.servo
        self._reader, self._writer = JointReader(), JointWriter(self._joints)

    def write(self, targets: JointTargets, stamp: int) -> bytes:
        if not self._servo.has_drive:
            return self._writer.write(stamp, targets.position, frame=targets.profile)
        own = self._servo.command(targets)
        return self._writer.write(stamp, own.position, own.velocity, own.effort, targets.profile)

    def read(self, content: bytes) -> JointTargets:
        """NaN for every joint that the message leaves out."""
        state, drive = self._reader.read(content), None

        def ordered(values: object) -> Vector:
            row = np.array(values, float)
            if len(row) == len(state.names) and state.names == self._joints:
                return row
            known = dict(zip(state.names, row, strict=True)) if len(row) == len(state.names) else {}
            return np.array([known.get(joint, np.nan) for joint in self._joints])

        if self._servo.has_drive:
            drive = np.where(
                self._servo.mode_masks["effort"], ordered(state.effort), ordered(state.velocity)
            )
        return JointTargets(state.stamp, ordered(state.position), drive, profile=self._reader.frame)
