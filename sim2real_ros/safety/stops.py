"""Plans a stop and produces its commands, for both the guard and the watchdog."""

from dataclasses import dataclass

import numpy as np

from sim2real_ros.core.state import snapshot_state
from sim2real_ros.robot.model import RobotModel
from sim2real_ros.robot.poses import displacement
from sim2real_ros.robot.signals import JointTargets, Vector
from sim2real_ros.safety.faults import Reason
from sim2real_ros.safety.limits import SafetyLimits, StopKind
from sim2real_ros.safety.step_limits import furthest_allowed_target

# After these faults, braking along the commanded path would keep pushing.
NO_BRAKING_REASONS = (Reason.contact_force, Reason.tracking_error, Reason.overspeed)
# After these, the measured pose is not where the robot is.
_FALSE_POSE_REASONS = (Reason.frozen_joint_state, Reason.jumping_joint_state)
_SETTLE_SECONDS = 1.0
_TINY_SECONDS = 1e-12
# A joint this far from where it settled has been moved by someone.
_ARM_MOVED_RAD = 0.02
_LEG_MOVED_RAD = 0.2
_BACK_OFF_M = 0.003  # how far the tool retreats from a contact
_MAX_BACK_OFF_RAD = 0.02  # the most that any joint turns for that


@snapshot_state("stop_trajectory")
@dataclass(frozen=True)
class StopTrajectory:
    """A stop in which the targets go from `start` to `rest`, slowing evenly for `seconds`.

    A commanded velocity falls at its joint's `braking` (rad/s^2), so as to end inside the range.
    """

    start: JointTargets
    rest: JointTargets
    seconds: float = 0.0
    braking: Vector | float = 0.0

    def at(self, elapsed: float) -> tuple[JointTargets, Vector]:
        """Return the command after `elapsed` (s), and the velocity of its targets (rad/s)."""
        distance = self.rest.position - self.start.position
        if elapsed >= self.seconds:
            return self.rest, 0 * distance
        left = 1 - elapsed / self.seconds
        # With the tiny time added, infinite braking gives zero speed at the start, and not NaN.
        speed = np.abs(self.start.drive_or_zero) - self.braking * (elapsed + _TINY_SECONDS)
        drive = np.sign(self.start.drive_or_zero) * np.maximum(speed, 0)
        command = JointTargets(
            None, self.rest.position - left**2 * distance, drive, self.rest.damping
        )
        return command, 2 * left * distance / self.seconds


@snapshot_state("running_stop")
class RunningStop:
    """A stop in progress. It repeats its last command until someone moves the robot away."""

    _trajectory: StopTrajectory
    _began_at: float
    _moved_limit: float  # rad
    _limp: bool
    _settled_position: Vector | None = None
    _released: bool = False

    def __init__(self, limits: SafetyLimits, trajectory: StopTrajectory, now: float) -> None:
        self._trajectory = trajectory
        self._began_at = now
        self._moved_limit = _LEG_MOVED_RAD if limits.floating else _ARM_MOVED_RAD
        # With no stiffness left, a stop pulls nowhere and is always safe to repeat.
        self._limp = not (limits.servo.command(trajectory.rest).stiffness * ~limits.grips).any()

    def arrived(self, now: float) -> bool:
        """Return whether the targets have come to rest."""
        return now - self._began_at >= self._trajectory.seconds

    def settled(self, now: float) -> bool:
        """Return whether the robot too has had time to come to rest."""
        return self.arrived(now - _SETTLE_SECONDS)

    def sample(self, now: float) -> tuple[JointTargets, Vector]:
        """Return the trajectory's command now, and the velocity of its targets (rad/s)."""
        return self._trajectory.at(now - self._began_at)

    def command(self, measured: Vector | None, now: float) -> JointTargets | None:
        """Return the command to send, if any. `measured` (rad) is None if it cannot be trusted."""
        if not self.settled(now) or self._limp:
            return self.sample(now)[0]
        if measured is None:
            return None
        if self._settled_position is None:
            self._settled_position = measured
        self._released |= bool(np.abs(measured - self._settled_position).max() > self._moved_limit)
        return None if self._released else self._trajectory.rest


@dataclass(frozen=True)
class StopContext:
    """The robot's situation as a stop begins, from which the stop is planned."""

    command: JointTargets  # the last one sent
    measured: Vector | None  # rad, the last finite positions
    fresh: bool  # whether those are recent and sound
    policy_in_control: bool
    reason: Reason | None = None  # None for an ordinary stop
    velocity: Vector | float = 0.0  # rad/s, of the targets
    sag: Vector | float = 0.0  # rad, command less position at rest
    contact_direction: Vector | None = None  # unit vector of a force on the tool, in its axes


def plan_stop(limits: SafetyLimits, model: RobotModel, context: StopContext) -> StopTrajectory:
    """Plan the stop that suits the robot and the reason: a stand, a brake or a hold."""
    kind = _choose_kind(limits, context)
    command = context.command
    velocity = command.drive_or_zero * limits.servo.mode_masks["velocity"]
    start = JointTargets(None, command.position, velocity)
    if kind == "stand":
        rest = furthest_allowed_target(limits, model, command.position, limits.servo.home)
        # Slowing down evenly, it starts at twice its mean speed.
        seconds = 2 * np.max(np.abs(rest - command.position) * limits.followed / limits.velocity)
    elif kind == "brake":
        seconds = np.max(np.abs(context.velocity + velocity) / limits.braking)
        rest = command.position + context.velocity * seconds / 2
        rest = furthest_allowed_target(limits, model, command.position, rest)
    else:
        rest, seconds = _held_position(limits, model, context), 0.0
    # A gripper that was sent to where it is would drop what it holds.
    rest = np.where(limits.followed, rest, command.position)
    end = JointTargets(None, rest, damping=stop_damping(limits, kind))
    return StopTrajectory(start, end, float(seconds), limits.braking)


def stop_damping(limits: SafetyLimits, kind: StopKind) -> Vector:
    """Return a stop's damping (N m s/rad). A joint that takes an effort is always damped."""
    damped = limits.servo.mode_masks["effort"] | (kind == "damping")
    return limits.stops.damping * (damped & ~limits.grips)


def _choose_kind(limits: SafetyLimits, context: StopContext) -> StopKind:
    stops = limits.stops
    if context.reason is Reason.tilt:
        return stops.fallen
    kind = stops.fault if context.reason else stops.ordinary
    if kind == "stand" and not context.policy_in_control:
        return "hold"
    blocked = context.reason in NO_BRAKING_REASONS or context.contact_direction is not None
    return "hold" if kind == "brake" and blocked else kind


def _held_position(limits: SafetyLimits, model: RobotModel, context: StopContext) -> Vector:
    command, measured = context.command.position, context.measured
    # A leg that was sent to where it is would collapse under the body.
    bears_body = limits.floating and context.reason is not Reason.tilt
    if measured is None or bears_body or context.reason in _FALSE_POSE_REASONS:
        return command
    if context.fresh:
        # From the measurement, however far ahead of it the command had run.
        wanted = measured + context.sag + _back_off_step(model, measured, context.contact_direction)
    else:
        reach = limits.velocity * limits.horizon
        wanted = np.clip(command, measured - reach, measured + reach)
    return furthest_allowed_target(limits, model, measured, wanted)


def _back_off_step(model: RobotModel, measured: Vector, direction: Vector | None) -> Vector | float:
    """Return the step of the joints (rad) that moves the tool a little along a contact force."""
    if direction is None:
        return 0.0
    away = model.tool_pose(measured) * displacement(direction * _BACK_OFF_M)
    step = model.inverse_kinematics(away, measured) - measured
    # Near a singularity a short move of the tool is a swing of the wrist.
    return step * _MAX_BACK_OFF_RAD / max(np.abs(step).max(), _MAX_BACK_OFF_RAD)
