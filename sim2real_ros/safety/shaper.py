"""Shaping setpoints into commands that keep to the limits."""

import math
from collections import Counter

import numpy as np

from sim2real_ros.robot.model import RobotModel
from sim2real_ros.robot.signals import JointSample, Vector
from sim2real_ros.safety.limits import SafetyLimits

_BISECTIONS = 10
_INSTANT = 1e-9


class Shaper:
    def __init__(self, limits: SafetyLimits, model: RobotModel) -> None:
        self._limits = limits
        self._model = model
        self.clamps: Counter[str] = Counter()

    def shape(self, previous: Vector, wanted: Vector, seconds: float) -> Vector:
        """The furthest allowed position on the way from the `previous` command to a finite one."""
        limits, seconds = self._limits, max(seconds, _INSTANT)
        # A joint that begins just outside its range comes back at a legal speed, not in one jump.
        lower = np.minimum(limits.target_lower, previous)
        upper = np.maximum(limits.target_upper, previous)
        step = self._clip("position", wanted, lower, upper) - previous
        allowed = limits.velocity * seconds
        clamped = self._clip("velocity", step, -allowed, allowed)
        if limits.straight and (cut := clamped != step).any():
            clamped = step * np.min(clamped[cut] / step[cut])
        return np.clip(previous + self._limit_tool(previous, clamped, seconds), lower, upper)

    def shape_drive(self, wanted: Vector, joints: JointSample) -> Vector:
        """Velocities and efforts. Neither may carry a joint past a limit before the next stop."""
        limits, by = self._limits, self._limits.servo.by
        horizon = limits.silence + limits.period
        below = np.minimum(limits.lower - joints.position, 0.0)
        above = np.maximum(limits.upper - joints.position, 0.0)
        velocity = self._clip(
            "velocity", wanted * by["velocity"], -limits.velocity, limits.velocity
        )
        step = self._clip("position", velocity * horizon, below, above)
        velocity = self._limit_tool(joints.position, step, horizon) / horizon
        may_lower = (below < 0) & (joints.velocity > -limits.velocity)
        may_raise = (above > 0) & (joints.velocity < limits.velocity)
        least, most = np.where(may_lower, -limits.effort, 0), np.where(may_raise, limits.effort, 0)
        return velocity + self._clip("effort", wanted * by["effort"], least, most)

    def _clip(self, limit: str, values: Vector, lower: Vector, upper: Vector) -> Vector:
        clipped = np.clip(values, lower, upper)
        if (clipped != values).any():
            self.clamps[limit] += 1
        return clipped

    def _limit_tool(self, previous: Vector, step: Vector, seconds: float) -> Vector:
        limits = self._limits
        if limits.workspace is None and limits.tool_speed is None:
            return step
        origin = self._model.tool_pose(previous).translation
        already_outside = limits.beyond_workspace(origin)

        def broken(share: float) -> str | None:
            point = self._model.tool_pose(previous + share * step).translation
            if limits.beyond_workspace(point) > already_outside:
                return "workspace"
            if np.linalg.norm(point - origin) / (limits.tool_speed or math.inf) > seconds:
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
