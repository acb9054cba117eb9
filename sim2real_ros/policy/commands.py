"""The schema of `commands` in `policy.yaml`: the ranges that a policy was trained on."""

import numpy as np
import pinocchio as pin
from pydantic import Field

from sim2real_ros.core.schema import Positive, Range, Section
from sim2real_ros.robot.description import BASE_LINK
from sim2real_ros.robot.signals import Goal, Vector


class VelocityRanges(Section):
    """The trained ranges of the velocity command: forward and leftward m/s, and yaw rad/s."""

    x: Range
    y: Range
    yaw: Range

    def clamp(self, command: Vector) -> Vector:
        """Clamp a (3,) command to the ranges, extended to include zero so it never speeds up."""
        pairs = zip(command.tolist(), (self.x, self.y, self.yaw), strict=True)
        return np.array([min(max(x, min(low, 0.0)), max(high, 0.0)) for x, (low, high) in pairs])


class PoseRanges(Section):
    """The trained ranges of the goal pose: m and rad, in `frame`, with one goal every `seconds`.

    The goals in a trace for `check` are in `frame` too.
    """

    frame: str = BASE_LINK
    seconds: Positive = Field(4.0, le=600)
    x: Range | None = None
    y: Range | None = None
    z: Range | None = None
    roll: Range = (0.0, 0.0)
    pitch: Range = (0.0, 0.0)
    yaw: Range = (0.0, 0.0)

    def sample(self, rng: np.random.Generator) -> Goal | None:
        """Draw a goal uniformly, or return None unless x, y and z all have a range."""
        if not (self.x and self.y and self.z):
            return None
        ranges = (self.x, self.y, self.z, self.roll, self.pitch, self.yaw)
        values = rng.uniform(*np.transpose(ranges))
        return Goal(values[:3], quaternion_from_rpy(values[3:]), self.frame)


class Commands(Section):
    """The ranges of the commands that a policy was given in training, where they are known."""

    velocity: VelocityRanges | None = None
    pose: PoseRanges | None = None


def quaternion_from_rpy(rpy: Vector) -> Vector:
    """Return roll, pitch and yaw (rad) as xyzw, with the sign that training simulators give it."""
    product = pin.Quaternion.Identity()
    for angle, axis in zip(rpy, np.eye(3), strict=True):
        product = pin.Quaternion(np.r_[np.sin(angle / 2) * axis, np.cos(angle / 2)]) * product
    return np.array(product.coeffs())
