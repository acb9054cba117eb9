"""Converting between a driver's joints and the model's: names, order, signs, offsets and turns."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import model_validator

from sim2real_ros.core.schema import Number, Section
from sim2real_ros.core.state import snapshot_state
from sim2real_ros.robot.coupling import Couplings, Mimic
from sim2real_ros.robot.endless_joint import EndlessJoint, TurnSettings
from sim2real_ros.robot.fixed_joints import FixedJoint, FixedJoints
from sim2real_ros.robot.servo import JointCommand, Mask
from sim2real_ros.robot.signals import JointSample, JointTargets, Vector, all_finite
from sim2real_ros.robot.velocities import VelocitySource

# A gripper's driver is often slow, and may be silent this much longer than the arm's.
_GRIPPER_GRACE_S = 0.5
_RUNAWAY_SECONDS = 0.5  # a joint counts as running away for this long after it was found to
_FIELDS = ("velocity", "effort")


class JointCalibration(Section):
    """How the driver reports one joint: under `name`, if that differs from the model's.

    The model's position is `sign` times the driver's, plus `offset` (rad). Its reported effort is
    `sign` times `effort_scale` times the driver's; for a motor current, that is the torque constant
    in N m/A. `fixed_at` is the model's position (rad or m) of a joint that the policy does not
    name, and that stands still.
    """

    name: str | None = None
    sign: Literal[1, -1] = 1
    offset: Number = 0.0
    effort_scale: Number = 1.0
    fixed_at: Number | None = None

    @model_validator(mode="after")
    def _effort_is_kept(self) -> "JointCalibration":
        if self.effort_scale == 0:
            raise ValueError("has an effort_scale of zero. Give the N m of one reported unit")
        return self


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

    def with_follower(self, name: str, mimic: Mimic) -> "DriverState":
        """Return a copy with one more joint, whose values follow from those of its leader."""
        leader = self.names.index(mimic.leader)

        def extended(values: Sequence[float] | Vector, factor: float, offset: float = 0) -> Vector:
            filled = len(values) == len(self.names)
            return np.append(values, factor * values[leader] + offset) if filled else np.zeros(0)

        position = extended(self.position, mimic.multiplier, mimic.offset)
        velocity = extended(self.velocity, mimic.multiplier)
        effort = extended(self.effort, 1 / mimic.multiplier)
        return DriverState(self.stamp, [*self.names, name], position, velocity, effort)


class JointMapping:
    """The driver's name, sign and offset of each joint, in the model's joint order.

    Attributes:
        renamed: The driver's name of each joint that has another in the model.
        calibrated: Whether any sign, offset or effort scale differs from the model's.
        factors: (3, joints): from the driver's position, velocity and effort to the model's.
        fixed: The other joints that must stand where the model has them, by the driver's names.
        couplings: The joints that move together, in the driver's names, signs and offsets.
    """

    def __init__(
        self,
        joints: Sequence[str],
        stated: Mapping[str, JointCalibration],
        fixed: Mapping[str, FixedJoint],
        couplings: Couplings,
    ) -> None:
        self.fixed, self.couplings = fixed, couplings
        entries = [stated.get(joint, JointCalibration()) for joint in joints]
        self.names = [entry.name or joint for entry, joint in zip(entries, joints, strict=True)]
        self.renamed = {joint: entry.name for joint, entry in stated.items() if entry.name}
        self.sign = np.array([float(entry.sign) for entry in entries])
        self.offset = np.array([entry.offset for entry in entries])
        effort_scale = np.array([entry.effort_scale for entry in entries])
        self.factors = np.array([self.sign, self.sign, self.sign * effort_scale])
        self.calibrated = bool(self.offset.any() or (self.factors != 1).any())
        self._substitutes = {x: found for x in self.names if (found := couplings.substitutes(x))}

    def with_coupled_joints(self, state: DriverState) -> DriverState:
        """Add to a message each joint that it lacks, if it has another that moves with that one."""
        for name, substitutes in self._substitutes.items():
            if name not in state.names:
                mimic = next((x for x in substitutes if x.leader in state.names), None)
                state = state.with_follower(name, mimic) if mimic else state
        return state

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
        effort = [] if sample.effort is None else sample.effort / self.factors[2]
        position = self.sign * (sample.position - self.offset)
        velocity = self.sign * sample.velocity
        if not self.fixed:
            return DriverState(sample.stamp, self.names, position, velocity, effort)
        still = [0.0] * len(self.fixed)
        return DriverState(
            sample.stamp,
            [*self.names, *self.fixed],
            np.append(position, [joint.position for joint in self.fixed.values()]),
            np.append(velocity, still),
            effort if sample.effort is None else np.append(effort, still),
        )

    def _with_signs(self, command: JointCommand, position: Vector) -> JointCommand:
        velocity, effort = self.sign * command.velocity, self.sign * command.effort
        return JointCommand(position, velocity, command.stiffness, command.damping, effort)


@snapshot_state("joint_state_assembler")
class JointStateAssembler:
    """Turns a driver's joint state messages into samples in the model's joint order.

    Several publishers may each send some of the joints. A sample is then made for every message
    that has the model's first joint, as long as all other joints are fresh.

    Endless joints are made continuous, and velocities that are of no use are derived. Pass it every
    command with `on_command`, and send each through `to_driver`.

    Attributes:
        fixed: The reports of the joints that the model holds still.
        shared: Whether any message has lacked some of the joints.
        unknown_names: The names in such messages that are none of the robot's joints.
    """

    fixed: FixedJoints
    shared: bool
    unknown_names: set[str]
    _values: Vector  # (3, joints): position, velocity and effort, in the driver's convention
    _optional: Mask  # (3, joints): where a value that is not finite may be replaced by zero
    _received_at: Vector  # s, for each joint, with a gripper's grace added
    _endless: dict[int, EndlessJoint]  # by the joint's index
    _sources: dict[tuple[int, ...], VelocitySource]  # by the indices of a publisher's joints
    # The layout of the last message, which the next one usually repeats.
    _names: Sequence[str] | None
    _joint_indices: NDArray[np.int_]
    _message_indices: NDArray[np.int_]
    _has_first_joint: bool
    _has_all_joints: bool
    _nan_row: Vector
    _layout: tuple[int, ...] = ()  # `_joint_indices`; empty until the next message sets it

    def __init__(
        self,
        mapping: JointMapping,
        required: Mapping[str, Mask],
        silence: float,
        period: float,
        grippers: Mask,
        endless: Mapping[int, TurnSettings],
    ) -> None:
        """Create an assembler that has received nothing.

        Args:
            mapping: The driver's joint names, signs and offsets.
            required: As for `require`.
            silence: The age at which a joint's state is stale, in s.
            period: The policy's period (s), over which a velocity is derived.
            grippers: The joints whose state may be older than `silence` by a grace period.
            endless: The settings of each joint with no end stops, by its index.
        """
        self._mapping = mapping
        self._silence, self._period = silence, period
        self._endless = {index: EndlessJoint(settings) for index, settings in endless.items()}
        self._sources = {}
        self.fixed = FixedJoints(mapping.fixed, silence)
        self._index = {name: index for index, name in enumerate(mapping.names)}
        self._grace = _GRIPPER_GRACE_S * grippers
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

    def runaway_joint(self, now: float) -> str | None:
        """Return the driver's name of an endless joint that has just run from its command."""
        for index, joint in self._endless.items():
            if now - joint.ran_away_at < _RUNAWAY_SECONDS:
                return self._mapping.names[index]
        return None

    def on_command(self, command: JointTargets, now: float) -> None:
        """Note a command of the guard or the watchdog, whose turns the next samples then have."""
        mapping = self._mapping
        if self._endless and command.position.shape == mapping.sign.shape:
            targets = (mapping.sign * (command.position - mapping.offset)).tolist()
            for index, joint in self._endless.items():
                joint.on_command(targets[index], now)

    def to_driver(self, command: JointCommand) -> JointCommand:
        """Convert a command from the model's signs, offsets and turns to the driver's."""
        return self._mapping.to_driver(self.on_driver_turns(command))

    def on_driver_turns(self, command: JointCommand) -> JointCommand:
        """Move a command to the driver's turns, but leave it in the model's signs and offsets."""
        for index, joint in self._endless.items():
            if joint.command_turns:
                command = replace(command, position=command.position.copy())
                command.position[index] += (
                    math.tau * joint.command_turns * self._mapping.sign[index]
                )
        return command

    def add(self, state: DriverState, now: float) -> JointSample | None:
        """Take a message that arrived at `now` (s), and return the sample that it completes."""
        state = self._mapping.with_coupled_joints(state)
        if not self._layout or (state.names is not self._names and state.names != self._names):
            self._index_message(state.names)
        if self.fixed.joints:
            self.fixed.on_message(state.names, state.position, now)
        if not self._layout:
            return None
        count = len(state.names)
        fields = (state.position, state.velocity, state.effort)
        rows = [field if len(field) == count else self._nan_row for field in fields]
        received = np.array(rows, float).take(self._message_indices, axis=1)
        self._correct(received, state.stamp, now)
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
            values = self._mapping.factors * values
            values[0] += self._mapping.offset
        elif self.shared:
            values = values.copy()
        return JointSample(state.stamp, values[0], values[1], values[2], age, self._derived())

    def _correct(self, received: Vector, stamp: int, now: float) -> None:
        """Mend a message's (3, joints) values in place: first its turns, then its velocities."""
        layout = self._layout
        endless = [(layout.index(i), joint) for i, joint in self._endless.items() if i in layout]
        for column, joint in endless:
            joint.on_report(received.item(0, column), received.item(1, column), now)
            if joint.unwrapped:
                received[0, column] += math.tau * joint.unwrapped
        self._sources[layout].correct(received, stamp, now)
        for column, joint in endless:
            if joint.recentred:
                received[0, column] += math.tau * joint.recentred

    def _derived(self) -> Mask | None:
        """Return the joints whose velocity is derived, or None if there are none."""
        if not self.shared:
            return self._sources[self._layout].derived
        derived = np.zeros(len(self._index), bool)
        for layout, source in self._sources.items():
            if source.derived is not None:
                derived[list(layout)] |= source.derived
        return derived if derived.any() else None

    def _index_message(self, names: Sequence[str]) -> None:
        """Find where the robot's joints are in messages that have these names."""
        places = {self._index[name]: i for i, name in enumerate(names) if name in self._index}
        self._names = names
        self._has_first_joint = 0 in places
        self._has_all_joints = len(places) == len(self._index)
        self._layout = layout = tuple(sorted(places))
        if layout and layout not in self._sources:
            self._sources[layout] = VelocitySource(len(layout), self._period, self._silence)
        self._joint_indices = np.array(layout, int)
        self._message_indices = np.array([places[joint] for joint in layout], int)
        self._nan_row = np.full(len(names), np.nan)
        if not self._has_all_joints:
            self.shared = True
            # The last sample may be a view of the array that `add` now writes into.
            self._values = self._values.copy()
            self.unknown_names = {*self.unknown_names, *names} - {*self._index, *self.fixed.joints}
