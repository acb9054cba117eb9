"""Shaping the velocities and efforts of the joints that take those."""

import numpy as np

from sim2real_ros.robot.model import RobotModel
from sim2real_ros.robot.signals import JointSample, Vector
from sim2real_ros.safety.clamps import Clamps
from sim2real_ros.safety.limits import Limited, SafetyLimits
from sim2real_ros.safety.reach import stoppable_step, tool_step


class DriveShaper(Limited):
    """No target holds these joints, so each command must be safe for the whole `horizon`."""

    def __init__(self, limits: SafetyLimits, model: RobotModel, clamps: Clamps) -> None:
        self._limits, self._model, self._clamps = limits, model, clamps
        self._velocity: Vector = np.zeros_like(limits.lower)

    def shape(self, wanted: Vector, joints: JointSample, seconds: float) -> Vector:
        limits, by = self._limits, self._limits.servo.by
        room = np.maximum([joints.position - limits.lower, limits.upper - joints.position], 0)
        down, up = stoppable_step(room, limits.braking, limits.horizon) / limits.horizon
        clip, change = self._clamps.clip, limits.acceleration * seconds
        velocity = clip("velocity", wanted * by["velocity"], -limits.velocity, limits.velocity)
        velocity = clip("acceleration", velocity, self._velocity - change, self._velocity + change)
        step = clip("braking", velocity, -down, up) * limits.horizon
        step, limit = tool_step(limits, self._model, joints.position, step, limits.horizon)
        if limit:
            self._clamps[limit] += 1
        self._velocity = np.clip(step / limits.horizon, -limits.velocity, limits.velocity)
        least = -self._most_effort(room[0], down, -joints.velocity)
        most = self._most_effort(room[1], up, joints.velocity)
        effort = clip("effort", wanted * by["effort"], least * by["effort"], most * by["effort"])
        return self._velocity + effort

    def _most_effort(self, room: Vector, safe: Vector, speed: Vector) -> Vector:
        """Toward one end of the range: all of it, or none, or a push back in order to brake."""
        limits = self._limits
        most = np.where((room > 0) & (speed < limits.velocity), limits.effort, 0.0)
        # Shedding the excess over one period would overshoot on a late measurement.
        push = np.minimum(limits.inertia * (speed - safe) / (limits.horizon / 2), limits.effort)
        return np.where((speed > safe) & np.isfinite(limits.braking), -push, most)
