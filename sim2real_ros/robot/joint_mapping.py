"""Converting between a driver's joints and the model's: names, order, signs and offsets."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from sim2real_ros.core.schema import Number, Section
from sim2real_ros.core.state import snapshot_state
from sim2real_ros.robot.servo import JointCommand, Mask
from sim2real_ros.robot.signals import JointSample, Vector, all_finite

# A gripper's driver is often slow, and may be silent this much longer than the arm's.
_GRIPPER_GRACE_S = 0.5
_FIELDS = ("velocity", "effort")


class JointCalibration(Section):
    """How the driver reports one joint: under `name`, if that differs from the model's.

    The model's position is `sign` times the driver's, plus `offset` (rad).
    """

    name: str | None = None
    sign: Literal[1, -1] = 1
    offset: Number = 0.0


@dataclass(frozen=True)
class DriverState:
    """The contents of one JointState message, in the driver's names, order, signs and offsets.

    `stamp` is in ns, and the rest in rad, rad/s and N m. An unfilled field is empty or NaN.
    """

    stamp: int
    names: Sequence[str]
    position: Sequence[float] | Vector
    velocity: Sequence[float] | Vector
    effort: Sequence[float] | Vector


class JointMapping:
    """The driver's name, sign and offset of each joint, in the model's joint order.

    Attributes:
        calibrated: Whether any sign or offset differs from the model's.
    """

    def __init__(self, joints: Sequence[str], stated: Mapping[str, JointCalibration]) -> None:
        entries = [stated.get(joint, JointCalibration()) for joint in joints]
        self.names = [entry.name or joint for entry, joint in zip(entries, joints, strict=True)]
        self.sign = np.array([float(entry.sign) for entry in entries])
        self.offset = np.array([entry.offset for entry in entries])
        self.calibrated = any(entry.sign < 0 or entry.offset for entry in entries)

    def to_driver(self, command: JointCommand) -> JointCommand:
        """Convert a command from the model's signs and offsets to the driver's."""
        if not self.calibrated:
            return command
        return self._with_signs(command, self.sign * (command.position - self.offset))

    def from_driver(self, command: JointCommand) -> JointCommand:
        """Convert a command from the driver's signs and offsets to the model's."""
        return self._with_signs(command, self.sign * command.position + self.offset)

    def to_driver_state(self, sample: JointSample) -> DriverState:
        """Return the message that the driver would publish for a sample."""
        effort = [] if sample.effort is None else self.sign * sample.effort
        position = self.sign * (sample.position - self.offset)
        return DriverState(sample.stamp, self.names, position, self.sign * sample.velocity, effort)

    def _with_signs(self, command: JointCommand, position: Vector) -> JointCommand:
        velocity, effort = self.sign * command.velocity, self.sign * command.effort
        return JointCommand(position, velocity, command.stiffness, command.damping, effort)


@snapshot_state("joint_state_assembler")
class JointStateAssembler:
    """Turns a driver's joint state messages into samples in the model's joint order.

    Several publishers may each send some of the joints. A sample is then made for every message
    that has the model's first joint, as long as all other joints are fresh.

    Attributes:
        shared: Whether any message has lacked some of the joints.
        unknown_names: The names in such messages that are none of the robot's joints.
    """

    shared: bool
    unknown_names: set[str]
    _values: Vector  # (3, joints): position, velocity and effort, as the driver sent them
    _optional: Mask  # (3, joints): where a value that is not finite may be replaced by zero
    _received_at: Vector  # s, for each joint, with a gripper's grace added
    # The layout of the last message, which the next one usually repeats.
    _names: Sequence[str] | None
    _joint_indices: NDArray[np.int_]
    _message_indices: NDArray[np.int_]
    _has_first_joint: bool
    _has_all_joints: bool
    _nan_row: Vector

    def __init__(
        self,
        mapping: JointMapping,
        required: Mapping[str, Mask],
        silence: float,
        grippers: Mask | bool = False,
    ) -> None:
        """Create an assembler that has received nothing.

        Args:
            mapping: The driver's joint names, signs and offsets.
            required: As for `require`.
            silence: The age at which a joint's state is stale, in s.
            grippers: The joints whose state may be older than that by a grace period.
        """
        self._mapping = mapping
        self._silence = silence
        self._index = {name: index for index, name in enumerate(mapping.names)}
        self._grace = np.broadcast_to(_GRIPPER_GRACE_S * grippers, len(mapping.names))
        self.require(required)
        self._values = np.full(self._optional.shape, np.nan)
        self._received_at = np.full(len(self._index), -math.inf)
        self._names = None
        self._joint_indices = self._message_indices = np.zeros(0, int)
        self._nan_row = np.zeros(0)
        self.shared = self._has_first_joint = self._has_all_joints = False
        self.unknown_names = set()

    def require(self, required: Mapping[str, Mask]) -> None:
        """Set which joints must report "velocity" and "effort". All must report a position."""
        positions = np.ones(len(self._index), bool)
        self._optional = ~np.array([positions, *(required[field] for field in _FIELDS)])

    def unreported_field(self, required: Mapping[str, Mask]) -> tuple[str, str] | None:
        """Return the first required field that the driver leaves out, and its joint's name."""
        for field, values in zip(_FIELDS, self._values[1:], strict=True):
            for index in np.flatnonzero(required[field] & ~np.isfinite(values)):
                return field, self._mapping.names[index]
        return None

    def missing_joints(self, now: float) -> list[str]:
        """Return the driver's names of the joints whose state is stale."""
        ages = now - self._received_at
        return [name for name, index in self._index.items() if ages[index] > self._silence]

    def add(self, state: DriverState, now: float) -> JointSample | None:
        """Take a message that arrived at `now` (s), and return the sample that it completes."""
        if state.names is not self._names and state.names != self._names:
            self._index_message(state.names)
        count = len(state.names)
        fields = (state.position, state.velocity, state.effort)
        rows = [field if len(field) == count else self._nan_row for field in fields]
        received = np.array(rows, float).take(self._message_indices, axis=1)
        if self._has_all_joints:
            self._values = received
            self._received_at = now + self._grace
        else:
            self._values[:, self._joint_indices] = received
            self._received_at[self._joint_indices] = now + self._grace[self._joint_indices]
        age = max(now - float(self._received_at.min()), 0.0) if self.shared else 0.0
        if not self._has_first_joint or age > self._silence:
            return None
        values = self._values
        if not all_finite(values.ravel()):
            values = np.where(self._optional & ~np.isfinite(values), 0.0, values)
        if self._mapping.calibrated:
            values = self._mapping.sign * values
            values[0] += self._mapping.offset
        elif self.shared:
            values = values.copy()
        return JointSample(state.stamp, values[0], values[1], values[2], age)

    def _index_message(self, names: Sequence[str]) -> None:
        """Find where the robot's joints are in messages that have these names."""
        places = {self._index[name]: i for i, name in enumerate(names) if name in self._index}
        self._names = names
        self._has_first_joint = 0 in places
        self._has_all_joints = len(places) == len(self._index)
        self._joint_indices = np.array(sorted(places), int)
        self._message_indices = np.array([places[joint] for joint in sorted(places)], int)
        self._nan_row = np.full(len(names), np.nan)
        if not self._has_all_joints:
            self.shared = True
            # The last sample may be a view of the array that `add` now writes into.
            self._values = self._values.copy()
            self.unknown_names = {*self.unknown_names, *names} - self._index.keys()
