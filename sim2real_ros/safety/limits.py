"""The limits of a robot, and the shaping of setpoints into commands that keep to them."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from sim2real_ros.robot.model import RobotModel
from sim2real_ros.robot.signals import Vector

_BISECTIONS = 10


@dataclass(frozen=True)
class SafetyLimits:
    """SI units. The workspace bounds the tool's origin, in the root frame; none is infinite."""

    lower: Vector
    upper: Vector
    velocity: Vector
    workspace_lower: Vector
    workspace_upper: Vector
    tool_speed: float
    force: float | None
    needs_wrench: bool
    period: float
    silence: float

    def beyond_range(self, position: Vector) -> float:
        """The furthest that any joint is outside its range; zero inside."""
        return _excess(position, self.lower, self.upper)

    def beyond_workspace(self, point: Vector) -> float:
        return _excess(point, self.workspace_lower, self.workspace_upper)


class Shaper:
    def __init__(self, limits: SafetyLimits, model: RobotModel) -> None:
        self._limits = limits
        self._model = model
        self.clamps: Counter[str] = Counter()

    def shape(self, previous: Vector, wanted: Vector, seconds: float) -> Vector:
        """The furthest allowed point on the line from the `previous` command to a finite one.

        Shortening the whole step keeps its direction, which clamping each joint would bend.
        """
        limits = self._limits
        # A joint that begins just outside its range comes back at a legal speed, not in one jump.
        lower, upper = np.minimum(limits.lower, previous), np.maximum(limits.upper, previous)
        in_range = np.clip(wanted, lower, upper)
        if (in_range != wanted).any():
            self.clamps["position"] += 1
        step = in_range - previous
        allowed = limits.velocity * seconds
        too_fast = np.abs(step) > allowed
        if too_fast.any():
            self.clamps["velocity"] += 1
            step = step * np.min(allowed[too_fast] / np.abs(step[too_fast]))
        shaped: Vector = np.clip(previous + self._limit_tool(previous, step, seconds), lower, upper)
        return shaped

    def _limit_tool(self, previous: Vector, step: Vector, seconds: float) -> Vector:
        limits = self._limits
        origin = self._model.tool_pose(previous).translation
        already_outside = limits.beyond_workspace(origin)

        def broken(share: float) -> str | None:
            point = self._model.tool_pose(previous + share * step).translation
            if limits.beyond_workspace(point) > already_outside:
                return "workspace"
            if np.linalg.norm(point - origin) / limits.tool_speed > seconds:
                return "tool_speed"
            return None

        limit = broken(1.0)
        if limit is None:
            return step
        self.clamps[limit] += 1
        good, bad = 0.0, 1.0
        for _ in range(_BISECTIONS):
            middle = (good + bad) / 2
            good, bad = (good, middle) if broken(middle) else (middle, bad)
        return good * step


def _excess(value: Vector, lower: Vector, upper: Vector) -> float:
    return float(np.max(np.maximum(lower - value, value - upper), initial=0.0))
