"""Limits the velocities and efforts that a setpoint asks for."""

import numpy as np

from sim2real_ros.core.state import snapshot_state
from sim2real_ros.robot.model import RobotModel
from sim2real_ros.robot.servo import Mask
from sim2real_ros.robot.signals import JointSample, Vector, clipped
from sim2real_ros.safety.clamps import CLAMP_TOLERANCE, ClampCounts
from sim2real_ros.safety.limits import HasLimits, SafetyLimits
from sim2real_ros.safety.step_limits import fitting_share, limit_tool_step, stoppable_step


@snapshot_state("drive_limiter")
class DriveLimiter(HasLimits):
    """Limits the commands of the joints that take a velocity or an effort.

    No position target holds these joints, so a command must be safe for all of `limits.horizon`,
    and for the delay besides. The wheels are scaled together, so that the base keeps its curve.
    So are an arm's velocities, so that its tool keeps its path.
    """

    _velocity: Vector  # rad/s, as last commanded
    _model: RobotModel
    _clamps: ClampCounts

    def __init__(self, limits: SafetyLimits, model: RobotModel, clamps: ClampCounts) -> None:
        self.limits = limits
        self._model = model
        self._clamps = clamps
        self._velocity = np.zeros_like(limits.lower)

    def limit(
        self, wanted: Vector, joints: JointSample, seconds: float, delay: float = 0.0
    ) -> Vector:
        """Return each joint's velocity (rad/s) or effort (N m), `seconds` after the last.

        `delay` (s) is the round trip: for that long the robot moves on, beyond what `joints` shows.
        """
        limits, modes = self.limits, self.limits.servo.mode_masks
        horizon = limits.horizon + delay
        room = np.maximum([joints.position - limits.lower, limits.upper - joints.position], 0)
        safe = stoppable_step(room, limits.braking, horizon) / horizon  # rad/s, down and up
        velocity = wanted * modes["velocity"]
        self._velocity = self._limit_velocity(velocity, joints.position, safe, seconds, horizon)
        if "effort" not in limits.servo.modes:
            return self._velocity
        effort = wanted * modes["effort"]
        return self._velocity + self._limit_effort(effort, joints, room, safe, horizon)

    def _limit_velocity(
        self, wanted: Vector, position: Vector, safe: Vector, seconds: float, horizon: float
    ) -> Vector:
        limits, last = self.limits, self._velocity
        groups = (limits.wheels, ~(limits.wheels | limits.gripping))
        velocity = self._scale("velocity", wanted, -limits.velocity, limits.velocity, *groups)
        # A joint that only leans on the end of its range must not stop the others.
        leaning = np.abs(velocity) <= CLAMP_TOLERANCE
        velocity = np.where(leaning, clipped(velocity, -safe[0], safe[1]), velocity)
        velocity = self._scale("braking", velocity, -safe[0], safe[1], *groups)
        change = limits.acceleration * seconds
        if np.count_nonzero(np.abs(velocity - last) > change):
            velocity = last + self._scale("acceleration", velocity - last, -change, change, *groups)
            velocity = clipped(velocity, -safe[0], safe[1])
        step, travel = velocity * limits.horizon, velocity * horizon
        allowed, limit = limit_tool_step(limits, self._model, position, travel, horizon)
        if limit:
            self._clamps[limit] += 1
            step *= fitting_share(travel, allowed)
        return clipped(step / limits.horizon, -limits.velocity, limits.velocity)

    def _limit_effort(
        self, wanted: Vector, joints: JointSample, room: Vector, safe: Vector, horizon: float
    ) -> Vector:
        limits, by_effort = self.limits, self.limits.servo.mode_masks["effort"]
        weight = np.zeros_like(wanted)
        if limits.weight_share:
            weight = limits.weight_share * self._model.bias_torque(joints.position, weight)
        if np.count_nonzero(np.isfinite(limits.acceleration[by_effort])):
            wanted = self._limit_acceleration(wanted, weight * by_effort, joints.position)
        # A gripper closes against its end stop, and a walker's legs were trained against theirs.
        brakes = np.isfinite(limits.braking)
        fastest = np.where(brakes, np.minimum(safe, limits.velocity), limits.velocity)
        coasting = joints.velocity * horizon
        step, limit = limit_tool_step(limits, self._model, joints.position, coasting, horizon)
        if limit:
            self._clamps[limit] += 1
            # Efforts that are still on their way add speed, so at the workspace it brakes to rest.
            fastest = np.minimum(fastest, np.abs(step) / horizon) * (limit != "workspace")
        speed = np.array([-joints.velocity, joints.velocity])
        excess = speed - fastest
        # Shedding the excess over one period would overshoot on a late measurement.
        braking = limits.inertia * np.where(brakes, np.maximum(excess, 0), 0) / (horizon / 2)
        bounded = clipped(np.array([-weight, weight]) - braking, -limits.effort, limits.effort)
        free = (room > 0) & (excess <= 0) & (speed < limits.velocity)
        down, up = np.where(free, limits.effort, bounded) * by_effort
        # An arm's efforts are not scaled together, since each has to bear its own joint's weight.
        return self._scale("effort", wanted, -down, up, limits.wheels)

    def _limit_acceleration(self, wanted: Vector, weight: Vector, position: Vector) -> Vector:
        """Scale the efforts beyond `weight` (N m), so that a free arm keeps to the limit."""
        limits, by_effort = self.limits, self.limits.servo.mode_masks["effort"]
        mass = self._model.mass_matrix(position)[np.ix_(by_effort, by_effort)]
        acceleration: Vector = np.linalg.pinv(mass) @ (wanted - weight)[by_effort]
        most = limits.acceleration[by_effort]
        share = fitting_share(acceleration, clipped(acceleration, -most, most))
        if share == 1:
            return wanted
        self._clamps["acceleration"] += 1
        return weight + share * (wanted - weight)

    def _scale(
        self, limit: str, values: Vector, lower: Vector, upper: Vector, *groups: Mask | np.bool_
    ) -> Vector:
        """Bring values within bounds: each of `groups` by one factor, and the rest by clipping."""
        within = self._clamps.clip(limit, values, lower, upper)
        if np.count_nonzero(within != values):
            for group in groups:
                share = fitting_share(values[group], within[group])
                within = np.where(group, clipped(share * values, lower, upper), within)
        return within
