"""Between the driver's joints and the model's: names, signs, offsets and several publishers."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from sim2real_ros.core.schema import Number, Section
from sim2real_ros.robot.servo import JointCommand, Mask
from sim2real_ros.robot.signals import JointSample, Vector, all_finite

# A gripper's driver is often slow, and may be silent this much longer (s) than the arm's.
_GRIPPER_SLACK = 0.5
_FIELDS = ("velocity", "effort")


class JointCalibration(Section):
    """The model's angle is `sign` times the driver's, plus `offset`."""

    name: str | None = None
    sign: Literal[1, -1] = 1
    offset: Number = 0.0


@dataclass(frozen=True)
class DriverState:
    """One message of a driver. A field that it does not fill may be empty, or NaN."""

    stamp: int
    names: Sequence[str]
    position: Sequence[float] | Vector
    velocity: Sequence[float] | Vector
    effort: Sequence[float] | Vector


class JointMapping:
    def __init__(self, joints: Sequence[str], stated: Mapping[str, JointCalibration]) -> None:
        each = [stated.get(joint, JointCalibration()) for joint in joints]
        self.names = [own.name or joint for own, joint in zip(each, joints, strict=True)]
        self.sign = np.array([float(own.sign) for own in each])
        self.offset = np.array([own.offset for own in each])
        self.calibrated = any(own.sign < 0 or own.offset for own in each)

    def to_driver(self, command: JointCommand) -> JointCommand:
        if not self.calibrated:
            return command
        return JointCommand(
            self.sign * (command.position - self.offset),
            self.sign * command.velocity,
            command.stiffness,
            command.damping,
            self.sign * command.effort,
        )

    def from_driver(self, command: JointCommand) -> JointCommand:
        return JointCommand(
            self.sign * command.position + self.offset,
            self.sign * command.velocity,
            command.stiffness,
            command.damping,
            self.sign * command.effort,
        )

    def to_driver_state(self, sample: JointSample) -> DriverState:
        effort = [] if sample.effort is None else self.sign * sample.effort
        position = self.sign * (sample.position - self.offset)
        return DriverState(sample.stamp, self.names, position, self.sign * sample.velocity, effort)


class JointStateAssembler:
    """Joins messages into samples, at the pace of the publisher that has the first joint."""

    def __init__(
        self,
        wiring: JointMapping,
        used: Mapping[str, Mask],
        silence: float,
        grips: Mask | bool = False,
    ) -> None:
        """`used` says of "velocity" and "effort" which joints must have it."""
        self._slack = np.broadcast_to(_GRIPPER_SLACK * grips, len(wiring.names))
        self._wiring = wiring
        self._index = {name: index for index, name in enumerate(wiring.names)}
        self.require(used)
        self._silence = silence
        self._values = np.full(self._unused.shape, np.nan)
        self._heard = np.full(len(self._index), -math.inf)
        self._names: Sequence[str] | None = None
        self.shared = False
        self.unknown_names: set[str] = set()

    def require(self, used: Mapping[str, Mask]) -> None:
        self._unused = ~np.array([np.ones(len(self._index), bool), *(used[f] for f in _FIELDS)])

    def unreported_field(self, used: Mapping[str, Mask]) -> tuple[str, str] | None:
        """A field that is used and that the driver does not give, and the name of its joint."""
        for field, values in zip(_FIELDS, self._values[1:], strict=True):
            for index in np.flatnonzero(used[field] & ~np.isfinite(values)):
                return field, self._wiring.names[index]
        return None

    def add(self, state: DriverState, now: float) -> JointSample | None:
        if state.names is not self._names and state.names != self._names:
            self._match(state.names)
        fields, count = (state.position, state.velocity, state.effort), len(state.names)
        rows = [each if len(each) == count else self._unknown for each in fields]
        heard = np.array(rows, float).take(self._places, axis=1)
        if self._whole:
            self._values, self._heard = heard, now + self._slack
        else:
            self._values[:, self._joints] = heard
            self._heard[self._joints] = now + self._slack[self._joints]
        age = max(now - float(self._heard.min()), 0.0) if self.shared else 0.0
        if not self._paces or age > self._silence:
            return None
        filled, wiring = self._values, self._wiring
        if not all_finite(filled.ravel()):
            filled = np.where(self._unused & ~np.isfinite(filled), 0.0, filled)
        if wiring.calibrated:
            filled = wiring.sign * filled
            filled[0] += wiring.offset
        elif self.shared:
            filled = filled.copy()
        return JointSample(state.stamp, filled[0], filled[1], filled[2], age)

    def _match(self, names: Sequence[str]) -> None:
        """Kept for the next message, which most often has the same names."""
        places = {self._index[x]: place for place, x in enumerate(names) if x in self._index}
        self._names, self._paces, self._whole = names, 0 in places, len(places) == len(self._index)
        self._joints = np.array(sorted(places), int)
        self._places = np.array([places[joint] for joint in sorted(places)], int)
        self._unknown = np.full(len(names), np.nan)
        if not self._whole:
            self.shared, self._values = True, self._values.copy()
            self.unknown_names = {*self.unknown_names, *names} - self._index.keys()

    def missing_joints(self, now: float) -> list[str]:
        """The driver's names of the joints that have not been heard lately."""
        return [name for name, i in self._index.items() if now - self._heard[i] > self._silence]
