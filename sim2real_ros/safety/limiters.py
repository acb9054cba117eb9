"""Shaping position setpoints into targets that keep to the limits."""

import numpy as np

from sim2real_ros.robot.model import RobotModel
from sim2real_ros.robot.signals import JointSample, Vector, clipped
from sim2real_ros.safety.clamps import ClampCounts
from sim2real_ros.safety.limits import HasLimits, SafetyLimits
from sim2real_ros.safety.step_limits import limit_tool_step, stoppable_step


class CommandLimiter(HasLimits):
    """`position` is the last target, and `velocity` how fast it moved to get there."""

    def __init__(
        self, limits: SafetyLimits, model: RobotModel, clamps: ClampCounts, start: Vector
    ) -> None:
        self.limits, self._model, self._clamps = limits, model, clamps
        self.position = start
        self.velocity: Vector = np.zeros_like(start)

    def limit(self, wanted: Vector, joints: JointSample, seconds: float) -> Vector:
        """The next target on the way to a finite one. Where limits disagree, the range and the
        workspace come first, then speed, then acceleration, and torque last.
        """
        limits, by_position = self.limits, self.limits.servo.mode_masks["position"]
        lower, upper = limits.target_lower, limits.target_upper
        # A joint that takes no position is given its measured one, which means nothing to it.
        start = np.where(by_position, self.position, clipped(joints.position, lower, upper))
        wanted = np.where(by_position, self._limit_torque(wanted, joints), start)
        step = self._clamps.clip("position", wanted, lower, upper) - start
        step = self._shorten("velocity", step, limits.velocity * seconds)
        room = np.where(step > 0, upper - start, start - lower)
        step = self._shorten("braking", step, stoppable_step(room, limits.braking, seconds))
        step = self._limit_tool(start, step, seconds)
        if np.count_nonzero(np.isfinite(limits.acceleration[by_position])):
            step = self._limit_acceleration(start, wanted, step, seconds)
        self.position = clipped(start + step, lower, upper)
        self.velocity = (self.position - start) / seconds
        return self.position

    def _limit_torque(self, wanted: Vector, joints: JointSample) -> Vector:
        """The servo's torque grows with its target's lead, so that is what is bounded."""
        limits, servo = self.limits, self.limits.servo
        drag = servo.damping * joints.velocity
        least = joints.position + servo.offset_for_torque(drag - limits.effort)
        most = joints.position + servo.offset_for_torque(drag + limits.effort)
        least = np.where(limits.torque_capped, least, np.minimum(least, limits.lower))
        most = np.where(limits.torque_capped, most, np.maximum(most, limits.upper))
        # So that a joint with no target is not counted.
        wanted = np.where(servo.mode_masks["position"], wanted, least)
        return self._clamps.clip("effort", wanted, least, most)

    def _limit_acceleration(
        self, start: Vector, wanted: Vector, step: Vector, seconds: float
    ) -> Vector:
        limits = self.limits
        distance = np.abs(np.clip(wanted, limits.target_lower, limits.target_upper) - start)
        # So that it does not overshoot where it is going.
        arriving = stoppable_step(distance, limits.acceleration, seconds)
        step = self._shorten("arrival", step, arriving)
        coasting, change = self.velocity * seconds, limits.acceleration * seconds**2
        step = self._clamps.clip("acceleration", step, coasting - change, coasting + change)
        return self._limit_tool(start, step, seconds)

    def _shorten(self, limit: str, step: Vector, longest: Vector) -> Vector:
        """An arm's step keeps its direction, so that its tool keeps to its path."""
        within = self._clamps.clip(limit, step, -longest, longest)
        if self.limits.floating or not (cut := within != step).any():
            return within
        return step * np.min(within[cut] / step[cut])

    def _limit_tool(self, start: Vector, step: Vector, seconds: float) -> Vector:
        step, limit = limit_tool_step(self.limits, self._model, start, step, seconds)
        if limit:
            self._clamps[limit] += 1
        return step


# Shaping the velocities and efforts of the joints that take those.


class DriveLimiter(HasLimits):
    """No target holds these joints, so each command must be safe for the whole `horizon`."""

    def __init__(self, limits: SafetyLimits, model: RobotModel, clamps: ClampCounts) -> None:
        self.limits, self._model, self._clamps = limits, model, clamps
        self._velocity: Vector = np.zeros_like(limits.lower)

    def limit(self, wanted: Vector, joints: JointSample, seconds: float) -> Vector:
        limits, by = self.limits, self.limits.servo.mode_masks
        room = np.maximum([joints.position - limits.lower, limits.upper - joints.position], 0)
        down, up = stoppable_step(room, limits.braking, limits.horizon) / limits.horizon
        clip, change = self._clamps.clip, limits.acceleration * seconds
        velocity = clip("velocity", wanted * by["velocity"], -limits.velocity, limits.velocity)
        velocity = clip("acceleration", velocity, self._velocity - change, self._velocity + change)
        step = clip("braking", velocity, -down, up) * limits.horizon
        step, limit = limit_tool_step(limits, self._model, joints.position, step, limits.horizon)
        if limit:
            self._clamps[limit] += 1
        self._velocity = np.clip(step / limits.horizon, -limits.velocity, limits.velocity)
        least = -self._most_effort(room[0], down, -joints.velocity)
        most = self._most_effort(room[1], up, joints.velocity)
        effort = clip("effort", wanted * by["effort"], least * by["effort"], most * by["effort"])
        return self._velocity + effort

    def _most_effort(self, room: Vector, safe: Vector, speed: Vector) -> Vector:
        """Toward one end of the range: all of it, or none, or a push back in order to brake."""
        limits = self.limits
        most = np.where((room > 0) & (speed < limits.velocity), limits.effort, 0.0)
        # Shedding the excess over one period would overshoot on a late measurement.
        push = np.minimum(limits.inertia * (speed - safe) / (limits.horizon / 2), limits.effort)
        return np.where((speed > safe) & np.isfinite(limits.braking), -push, most)
