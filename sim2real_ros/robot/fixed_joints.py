"""Watching the joints that move the tool but are not the policy's, such as a rail or a lift."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from sim2real_ros.core.state import snapshot_state
from sim2real_ros.robot.signals import Vector

_GRACE_SECONDS = 1.0  # their driver is often slow, and may be silent this much longer


class FixedJoint(NamedTuple):
    """A joint that the model holds still. Values are in rad or m, in the driver's convention.

    Attributes:
        position: Where the model has it.
        tolerance: How far from there it may be.
        stated: Whether the user has stated that position, so that it need not be reported.
        endless: Whether whole turns make no difference.
    """

    position: float
    tolerance: float
    stated: bool
    endless: bool


@snapshot_state("fixed_joints")
class FixedJoints:
    """Compares the reports of fixed joints with the model. `joints` has the driver's names."""

    _distances: dict[str, float]  # of each reported joint from its position
    _reported_at: dict[str, float]

    def __init__(self, joints: Mapping[str, FixedJoint], silence: float) -> None:
        self.joints = joints
        self._timeout = silence + _GRACE_SECONDS
        self._distances, self._reported_at = {}, {}

    def on_message(
        self, names: Sequence[str], positions: Sequence[float] | Vector, now: float
    ) -> None:
        """Take the positions of a joint state message that arrived at `now` (s)."""
        for name, position in zip(names, positions, strict=False):
            if (joint := self.joints.get(name)) and math.isfinite(position):
                error = float(position - joint.position)
                error = math.remainder(error, math.tau) if joint.endless else error
                self._distances[name] = abs(error)
                self._reported_at[name] = now

    def unreported(self, now: float) -> str | None:
        """Return a joint whose position is neither stated nor being reported."""
        for name, joint in self.joints.items():
            if not joint.stated and now - self._reported_at.get(name, -math.inf) > self._timeout:
                return name
        return None

    def displaced(self) -> tuple[str, float, float] | None:
        """Return a joint that is away from its position, with its distance and its tolerance."""
        for name, distance in self._distances.items():
            if distance > self.joints[name].tolerance:
                return name, distance, self.joints[name].tolerance
        return None
