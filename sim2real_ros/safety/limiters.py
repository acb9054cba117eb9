"""Limits the positions, velocities and efforts that a setpoint asks for."""

import numpy as np

from sim2real_ros.core.state import snapshot_state
from sim2real_ros.robot.model import RobotModel
from sim2real_ros.robot.signals import JointSample, Vector, clipped
from sim2real_ros.safety.clamps import ClampCounts
from sim2real_ros.safety.limits import HasLimits, SafetyLimits
from sim2real_ros.safety.step_limits import limit_tool_step, stoppable_step


@snapshot_state("command_limiter")
class CommandLimiter(HasLimits):
    """Turns position setpoints into targets that keep to every limit, beginning at `start`.

    Where limits conflict, the range and the workspace come first, then speed, then acceleration,
    and torque last. Each limit that acts is counted in `clamps`.
    """

    position: Vector  # rad, the last target
    velocity: Vector  # rad/s, of the step to it
    _model: RobotModel
    _clamps: ClampCounts

    def __init__(
        self, limits: SafetyLimits, model: RobotModel, clamps: ClampCounts, start: Vector
    ) -> None:
        self.limits = limits
        self._model = model
        self._clamps = clamps
        self.position = start
        self.velocity = np.zeros_like(start)

    def limit(self, wanted: Vector, joints: JointSample, seconds: float) -> Vector:
        """Return the target (rad) after a step of `seconds` toward `wanted`, which is finite."""
        limits = self.limits
        by_position = limits.servo.mode_masks["position"]
        lower, upper = limits.target_lower, limits.target_upper
        # A joint that takes no position is given its measured one, which its servo ignores.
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
        """Bound how far each target leads its joint, since the servo's torque grows with that."""
        limits, servo = self.limits, self.limits.servo
        drag = servo.damping * joints.velocity
        least = joints.position + servo.offset_for_torque(drag - limits.effort)
        most = joints.position + servo.offset_for_torque(drag + limits.effort)
        least = np.where(limits.torque_capped, least, np.minimum(least, limits.lower))
        most = np.where(limits.torque_capped, most, np.maximum(most, limits.upper))
        # A joint that takes no position must not count as clamped.
        wanted = np.where(servo.mode_masks["position"], wanted, least)
        return self._clamps.clip("effort", wanted, least, most)

    def _limit_acceleration(
        self, start: Vector, wanted: Vector, step: Vector, seconds: float
    ) -> Vector:
        limits = self.limits
        distance = np.abs(np.clip(wanted, limits.target_lower, limits.target_upper) - start)
        # Slow down in time not to overshoot the setpoint.
        arriving = stoppable_step(distance, limits.acceleration, seconds)
        step = self._shorten("arrival", step, arriving)
        coasting, change = self.velocity * seconds, limits.acceleration * seconds**2
        step = self._clamps.clip("acceleration", step, coasting - change, coasting + change)
        return self._limit_tool(start, step, seconds)

    def _shorten(self, limit: str, step: Vector, longest: Vector) -> Vector:
        """Clip a step. An arm's is scaled as a whole, so that its tool stays on its path."""
        within = self._clamps.clip(limit, step, -longest, longest)
        if self.limits.floating or not (cut := within != step).any():
            return within
        return step * np.min(within[cut] / step[cut])

    def _limit_tool(self, start: Vector, step: Vector, seconds: float) -> Vector:
        step, limit = limit_tool_step(self.limits, self._model, start, step, seconds)
        if limit:
            self._clamps[limit] += 1
        return step


@snapshot_state("drive_limiter")
class DriveLimiter(HasLimits):
    """Limits the commands of the joints that take a velocity or an effort.

    No position target holds these joints, so a command must be safe for all of `limits.horizon`.
    """

    _velocity: Vector  # rad/s, as last commanded
    _model: RobotModel
    _clamps: ClampCounts

    def __init__(self, limits: SafetyLimits, model: RobotModel, clamps: ClampCounts) -> None:
        self.limits = limits
        self._model = model
        self._clamps = clamps
        self._velocity = np.zeros_like(limits.lower)

    def limit(self, wanted: Vector, joints: JointSample, seconds: float) -> Vector:
        """Return each joint's velocity (rad/s) or effort (N m), `seconds` after the last."""
        limits, clip = self.limits, self._clamps.clip
        by_velocity = limits.servo.mode_masks["velocity"]
        by_effort = limits.servo.mode_masks["effort"]
        room = np.maximum([joints.position - limits.lower, limits.upper - joints.position], 0)
        down, up = stoppable_step(room, limits.braking, limits.horizon) / limits.horizon
        change = limits.acceleration * seconds
        velocity = clip("velocity", wanted * by_velocity, -limits.velocity, limits.velocity)
        velocity = clip("acceleration", velocity, self._velocity - change, self._velocity + change)
        step = clip("braking", velocity, -down, up) * limits.horizon
        step, limit = limit_tool_step(limits, self._model, joints.position, step, limits.horizon)
        if limit:
            self._clamps[limit] += 1
        self._velocity = np.clip(step / limits.horizon, -limits.velocity, limits.velocity)
        least = -self._max_effort(room[0], down, -joints.velocity)
        most = self._max_effort(room[1], up, joints.velocity)
        effort = clip("effort", wanted * by_effort, least * by_effort, most * by_effort)
        return self._velocity + effort

    def _max_effort(self, room: Vector, safe_speed: Vector, speed: Vector) -> Vector:
        """Return the most effort allowed toward one end of the range, negative if it must brake."""
        limits = self.limits
        most = np.where((room > 0) & (speed < limits.velocity), limits.effort, 0.0)
        # Shedding the excess over one period would overshoot on a late measurement.
        needed = limits.inertia * (speed - safe_speed) / (limits.horizon / 2)
        must_brake = (speed > safe_speed) & np.isfinite(limits.braking)
        return np.where(must_brake, -np.minimum(needed, limits.effort), most)
