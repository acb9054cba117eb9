"""Plans a stop, for both the guard and the watchdog."""

import math
from dataclasses import dataclass

import numpy as np

from sim2real_ros.core.state import snapshot_state
from sim2real_ros.robot.model import RobotModel
from sim2real_ros.robot.poses import displacement
from sim2real_ros.robot.servo import Mask
from sim2real_ros.robot.signals import JointTargets, Vector
from sim2real_ros.safety.faults import Reason
from sim2real_ros.safety.limits import SafetyLimits, StopKind
from sim2real_ros.safety.step_limits import furthest_allowed_target

# After these faults, braking along the commanded path would keep pushing.
NO_BRAKING_REASONS = (
    Reason.contact_force,
    Reason.tracking_error,
    Reason.overspeed,
    Reason.wrong_turn,
    Reason.flipped_wrench,
)
# After these, the measured pose is not where the robot is, or not where its commands took it.
FALSE_POSE_REASONS = (
    Reason.frozen_joint_state,
    Reason.jumping_joint_state,
    Reason.late_joint_state,
    Reason.inactive_controller,
)
# A retreat starts at twice its mean speed. This many times the least duration leaves a margin.
_RETREAT_SLOWDOWN = 2.5
_PUSH_SHARE = 0.5  # of the effort that a lead asks for; a joint that reports more is blocked
_TINY_SECONDS = 1e-12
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
    retreats: bool = False  # the targets go back to the joints, which do not share their velocity

    def at(self, elapsed: float) -> tuple[JointTargets, Vector]:
        """Return the command after `elapsed` (s), and the velocity of its targets (rad/s)."""
        distance = self.rest.position - self.start.position
        if elapsed >= self.seconds:
            return self.rest, 0 * distance
        left = 1 - elapsed / self.seconds
        # With the tiny time added, infinite braking gives zero speed at the start, and not NaN.
        speed = np.abs(self.start.drive_or_zero) - self.braking * (elapsed + _TINY_SECONDS)
        drive = np.sign(self.start.drive_or_zero) * np.maximum(speed, 0)
        position = self.rest.position - left**2 * distance
        command = JointTargets(None, position, drive + self.rest.drive_or_zero, self.rest.damping)
        return command, 2 * left * distance / self.seconds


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
    unseen: Vector | float = 0.0  # rad that the joints may have moved on since they were measured
    moving: Mask | bool = False  # the joints whose reading is moving, and so is not stuck
    maybe_late: Mask | bool = False  # the joints whose reading is of unknown age
    effort: Vector | None = None  # N m, as measured
    slipped: bool = False  # whether a joint's lead came from a step of its reading
    quiet: Mask | bool = False  # the joints whose noisy reading has begun to repeat itself exactly
    repeating: bool = False  # whether the whole joint state has been the same for a while


def plan_stop(limits: SafetyLimits, model: RobotModel, context: StopContext) -> StopTrajectory:
    """Plan the stop that suits the robot and the reason: a stand, a brake or a hold."""
    kind = choose_kind(limits, context)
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
    end = JointTargets(None, rest, grip_effort(limits, command), stop_damping(limits, kind))
    if kind == "hold":
        # Dropping the lead of a joint whose reading is sound moves its target, and not the joint.
        sound = (context.moving | _pushing(limits, model, context)) & context.fresh
        if gradual := retreat(limits, model, np.where(sound, rest, command.position), end):
            return gradual
    return StopTrajectory(start, end, float(seconds), limits.braking)


def retreat(
    limits: SafetyLimits, model: RobotModel, last: Vector, end: JointTargets
) -> StopTrajectory | None:
    """Return the hold that takes the `last` targets (rad) to `end` within the speed limits.

    If an encoder is stuck or late, the robot is at its last targets and makes this whole move.
    Return None if the move fits in one period.
    """
    step = end.position - last
    seconds = float(np.max(np.abs(step) / limits.velocity))
    if limits.tool_speed:
        points = (model.tool_pose(position).translation for position in (last, end.position))
        seconds = max(seconds, math.dist(*points) / limits.tool_speed)
    if seconds <= limits.period:
        return None
    start = JointTargets(None, last + step * limits.period / seconds)
    return StopTrajectory(start, end, _RETREAT_SLOWDOWN * (seconds - limits.period), retreats=True)


def in_target_range(limits: SafetyLimits, position: Vector) -> bool:
    """Return whether these positions (rad) may be sent as targets."""
    return bool(((limits.target_lower <= position) & (position <= limits.target_upper)).all())


def grip_effort(limits: SafetyLimits, command: JointTargets) -> Vector | None:
    """Return the efforts (N m) with which a command grips, if a gripper takes efforts."""
    gripping = limits.gripping & limits.servo.mode_masks["effort"]
    return command.drive_or_zero * gripping if gripping.any() else None


def stop_damping(limits: SafetyLimits, kind: StopKind) -> Vector:
    """Return a stop's damping (N m s/rad). An effort joint is always damped, unless it grips."""
    damped = limits.servo.mode_masks["effort"] | (kind == "damping")
    return limits.stops.damping * (damped & ~limits.gripping)


def holds_by_effort(limits: SafetyLimits, kind: StopKind) -> bool:
    """Return whether a limp stop of this kind bears the arm's weight, and can keep that up."""
    return limits.stops.keep_sending and kind != "damping" and bool(limits.held.any())


def choose_kind(limits: SafetyLimits, context: StopContext) -> StopKind:
    """Return the kind of stop for this situation."""
    stops = limits.stops
    if context.reason is Reason.tilt:
        return stops.fallen
    kind = stops.fault if context.reason else stops.ordinary
    if kind == "stand" and not context.policy_in_control:
        return "hold"
    blocked = context.reason in NO_BRAKING_REASONS or context.contact_direction is not None
    return "hold" if kind == "brake" and blocked else kind


def _pushing(limits: SafetyLimits, model: RobotModel, context: StopContext) -> Mask | bool:
    """Return the joints whose effort shows that they really are as far behind as they read."""
    if context.measured is None or context.effort is None:
        return False
    lead = context.command.position - context.measured
    weight = model.bias_torque(context.measured, 0 * lead)
    # A driver's efforts may or may not include the weight.
    push = np.minimum(np.sign(lead) * context.effort, np.sign(lead) * (context.effort - weight))
    return push > _PUSH_SHARE * np.minimum(limits.servo.stiffness * np.abs(lead), limits.effort)


def _untrusted(limits: SafetyLimits, model: RobotModel, context: StopContext) -> Mask:
    """Return the joints whose reading may be frozen or late, and is unlike a blocked joint's.

    A blocked joint would keep its noise, and would report its push. If the whole joint state
    repeats, one joint's evidence counts for all.
    """
    has_efforts = context.effort is not None and bool(context.effort.any())
    all_frozen = context.repeating and (has_efforts or bool(np.any(context.quiet)))
    suspect = context.quiet | all_frozen | context.maybe_late
    return np.logical_and(suspect, np.logical_not(_pushing(limits, model, context)))


def _held_position(limits: SafetyLimits, model: RobotModel, context: StopContext) -> Vector:
    command, measured = context.command.position, context.measured
    # A leg that was sent to where it is would collapse under the body.
    bears_body = limits.floating and context.reason is not Reason.tilt
    if measured is None or bears_body or context.slipped or context.reason in FALSE_POSE_REASONS:
        return command
    if context.fresh:
        # From the measurement, however far ahead of it the command had run.
        wanted = measured + context.sag + _back_off_step(model, measured, context.contact_direction)
        # A robot that has moved on toward its command is not sent back to where it was seen.
        far = np.abs(command - wanted) * limits.followed > limits.velocity * limits.period
        if far.any() and context.contact_direction is None:
            wanted = np.clip(command, wanted - context.unseen, wanted + context.unseen)
            wanted = np.where(_untrusted(limits, model, context), command, wanted)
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
