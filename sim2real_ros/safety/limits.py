"""The limits of a robot."""

from dataclasses import dataclass

import numpy as np

from sim2real_ros.robot.servo import Mask, Servo
from sim2real_ros.robot.signals import Vector

# The least silence (s) allowed to a source that is slower than the joints by nature.
_SLOW_SOURCES = {"watchdog": 0.5, "odometry": 0.25}


@dataclass(frozen=True)
class SafetyLimits:
    """SI units. The workspace bounds the tool's origin, in the root frame.

    Joints belong between `lower` and `upper`, and their targets between `target_lower` and
    `target_upper`. With `straight`, a step that is too long keeps its direction. The
    `ramped` joints are brought to the servo's rest pose before the policy takes over. The
    `followed` ones stay within `start_lag` of their command; a gripper on a part does not.
    """

    servo: Servo
    lower: Vector
    upper: Vector
    target_lower: Vector
    target_upper: Vector
    velocity: Vector
    effort: Vector
    workspace: tuple[Vector, Vector] | None
    tool_speed: float | None
    straight: bool
    ramped: Mask
    followed: Mask
    start_speed: float
    start_lag: Vector
    tilt: float
    force: float | None
    floating: bool
    sensors: frozenset[str]
    period: float
    silence: float

    def silence_of(self, source: str) -> float:
        return max(self.silence, _SLOW_SOURCES.get(source, 0.0))

    def beyond_range(self, position: Vector) -> Vector:
        """How far each joint is outside its range; zero inside."""
        return _excess(position, self.lower, self.upper)

    def beyond_workspace(self, point: Vector) -> float:
        return float(_excess(point, *self.workspace).max()) if self.workspace else 0.0


def _excess(value: Vector, lower: Vector, upper: Vector) -> Vector:
    return np.maximum(np.maximum(lower - value, value - upper), 0.0)
