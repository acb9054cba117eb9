"""The commands that a policy was trained on."""

import numpy as np
import pinocchio as pin
from pydantic import Field

from sim2real_ros.core.schema import Positive, Range, Section
from sim2real_ros.robot.description import BASE_LINK
from sim2real_ros.robot.signals import Goal, Vector


class VelocityRanges(Section):
    """A command is clamped to them: m/s, m/s and rad/s."""

    x: Range
    y: Range
    yaw: Range

    def clamp(self, command: Vector) -> Vector:
        """Never faster than was asked, even if training left out standing still."""
        pairs = zip(command.tolist(), (self.x, self.y, self.yaw), strict=True)
        return np.array([min(max(x, min(low, 0.0)), max(high, 0.0)) for x, (low, high) in pairs])


class PoseRanges(Section):
    """Where goals lay, in `frame`, and for how many `seconds` each. A trace's use `frame` too."""

    frame: str = BASE_LINK
    seconds: Positive = Field(4.0, le=600)
    x: Range | None = None
    y: Range | None = None
    z: Range | None = None
    roll: Range = (0.0, 0.0)
    pitch: Range = (0.0, 0.0)
    yaw: Range = (0.0, 0.0)

    def sample(self, rng: np.random.Generator) -> Goal | None:
        if not (self.x and self.y and self.z):
            return None
        ranges = (self.x, self.y, self.z, self.roll, self.pitch, self.yaw)
        values = rng.uniform(*np.transpose(ranges))
        return Goal(values[:3], quaternion_from_rpy(values[3:]), self.frame)


class Commands(Section):
    velocity: VelocityRanges | None = None
    pose: PoseRanges | None = None


def quaternion_from_rpy(rpy: Vector) -> Vector:
    """As xyzw, with the sign that simulators give it: that of the product of the three turns."""
    turn = pin.Quaternion.Identity()
    for angle, axis in zip(rpy, np.eye(3), strict=True):
        turn = pin.Quaternion(np.r_[np.sin(angle / 2) * axis, np.cos(angle / 2)]) * turn
    return np.array(turn.coeffs())
