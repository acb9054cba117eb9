"""Limits the positions that a setpoint asks for."""

import numpy as np

from sim2real_ros.core.state import snapshot_state
from sim2real_ros.robot.model import RobotModel
from sim2real_ros.robot.signals import JointSample, Vector, clipped
from sim2real_ros.safety.clamps import ClampCounts
from sim2real_ros.safety.limits import HasLimits, SafetyLimits
from sim2real_ros.safety.sag import model_sag
from sim2real_ros.safety.step_limits import fitting_share, limit_tool_step, stoppable_step


@snapshot_state("command_limiter")
class CommandLimiter(HasLimits):
    """Turns position setpoints into targets that keep to every limit, beginning at `start`.

    Where limits conflict, the range and the workspace come first, then speed, then acceleration,
    and torque last. Each limit that acts is counted in `clamps`.
    """

    position: Vector  # rad, the last target
    velocity: Vector  # rad/s, of the step to it
    sag_share: float = 0.0  # how much the arm sags, as a share of what the model's servo would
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
        within = self._clamps.clip("acceleration", step, coasting - change, coasting + change)
        if not limits.floating and np.count_nonzero(within != step):
            share = fitting_share((step - coasting) * ~limits.gripping, within - coasting)
            scaled = coasting + (step - coasting) * share
            # A joint that has to brake, so as not to pass its setpoint, does not wait for the rest.
            passes = (np.abs(scaled) > arriving) & (np.abs(within) < np.abs(scaled))
            within = np.where(passes | limits.gripping, within, scaled)
        return self._limit_tool(start, within, seconds)

    def _shorten(self, limit: str, step: Vector, longest: Vector) -> Vector:
        """Clip a step. An arm's is scaled as a whole, so that its tool stays on its path.

        Each finger is clipped by itself, and does not slow the arm.
        """
        within = self._clamps.clip(limit, step, -longest, longest)
        if self.limits.floating or not np.count_nonzero(within != step):
            return within
        fingers = self.limits.gripping
        return np.where(fingers, within, step * fitting_share(step * ~fingers, within))

    def _limit_tool(self, start: Vector, step: Vector, seconds: float) -> Vector:
        limits, model = self.limits, self._model
        step, limit = limit_tool_step(limits, model, start, step, seconds)
        if self.sag_share and limits.workspace:
            # The tool hangs below its target, and must stay inside as well.
            ends = start, start + step
            here, there = (end - self.sag_share * model_sag(limits, model, end) for end in ends)
            allowed, sagged_limit = limit_tool_step(limits, model, here, there - here, seconds)
            step, limit = step * fitting_share(there - here, allowed), limit or sagged_limit
        if limit:
            self._clamps[limit] += 1
        return step
