"""Sending a stop, for both the guard and the watchdog."""

from dataclasses import dataclass

import numpy as np

from sim2real_ros.robot.model import RobotModel, displacement
from sim2real_ros.robot.signals import JointTargets, Vector
from sim2real_ros.safety.faults import Reason
from sim2real_ros.safety.limits import SafetyLimits, StopKind
from sim2real_ros.safety.step_limits import furthest_allowed_target

_SETTLE_SECONDS = 1.0
_INSTANT = 1e-12
# A joint this far (rad) from where it settled was moved by someone: an arm's, and a leg's.
_MOVED, _LEG_MOVED = 0.02, 0.2


@dataclass(frozen=True)
class StopTrajectory:
    """The targets go from `start` to `rest`, slowing down evenly for `seconds`.

    A commanded velocity runs down at its own joint's `braking`, so as to end inside its range.
    """

    start: JointTargets
    rest: JointTargets
    seconds: float = 0.0
    braking: Vector | float = 0.0

    def at(self, elapsed: float) -> tuple[JointTargets, Vector]:
        """The command, and the velocity of its targets."""
        way = self.rest.position - self.start.position
        if elapsed >= self.seconds:
            return self.rest, 0 * way
        left, drive = 1 - elapsed / self.seconds, self.start.drive_or_zero
        # At the very start, infinite braking has taken all of the speed and not NaN of it.
        drive = np.sign(drive) * np.maximum(np.abs(drive) - self.braking * (elapsed + _INSTANT), 0)
        command = JointTargets(None, self.rest.position - left**2 * way, drive, self.rest.damping)
        return command, 2 * left * way / self.seconds


class RunningStop:
    """A stop, repeated, until it would pull back a robot that someone has moved."""

    def __init__(self, limits: SafetyLimits, stop: StopTrajectory, now: float) -> None:
        self._moved = _LEG_MOVED if limits.floating else _MOVED
        # With no stiffness left, a stop pulls nowhere and is always safe to repeat.
        self._limp = not (limits.servo.command(stop.rest).stiffness * ~limits.grips).any()
        self._stop, self._since = stop, now
        self._rest: Vector | None = None
        self._let_go = False

    def arrived(self, now: float) -> bool:
        return now - self._since >= self._stop.seconds

    def settled(self, now: float) -> bool:
        return self.arrived(now - _SETTLE_SECONDS)

    def sample(self, now: float) -> tuple[JointTargets, Vector]:
        return self._stop.at(now - self._since)

    def command(self, measured: Vector | None, now: float) -> JointTargets | None:
        """`measured` is None while the joint states cannot be trusted."""
        if not self.settled(now) or self._limp:
            return self.sample(now)[0]
        if measured is None:
            return None
        if self._rest is None:
            self._rest = measured
        self._let_go |= bool(np.abs(measured - self._rest).max() > self._moved)
        return None if self._let_go else self._stop.rest


# Choosing how a robot is stopped, by the guard or by the watchdog.


# In contact the tool gives way by this distance (m), but no joint by more than this angle (rad).
_BACK_OFF, _BACK_OFF_TURN = 0.003, 0.02
# After these, braking along the commanded path would push on.
NO_BRAKING_REASONS = (Reason.contact_force, Reason.tracking_error, Reason.overspeed)
# After these, the measured pose is not where the robot is.
_MISLEADING = (Reason.frozen_joint_state, Reason.jumping_joint_state)


@dataclass(frozen=True)
class StopContext:
    """What is known as a stop begins. `reason` is None for an ordinary stop.

    `measured` is the last finite measurement, and `velocity` that of the targets. `sag` is how far
    from its command a load holds each joint, and `push` the direction of a contact force.
    """

    command: JointTargets
    measured: Vector | None
    fresh: bool
    policy_in_control: bool
    reason: Reason | None = None
    velocity: Vector | float = 0.0
    sag: Vector | float = 0.0
    contact_direction: Vector | None = None


def plan_stop(limits: SafetyLimits, model: RobotModel, moment: StopContext) -> StopTrajectory:
    kind, command = _kind(limits, moment), moment.command
    start = JointTargets(
        None, command.position, command.drive_or_zero * limits.servo.mode_masks["velocity"]
    )
    if kind == "stand":
        rest = furthest_allowed_target(limits, model, command.position, limits.servo.home)
        # Slowing down evenly, it starts at twice its mean speed.
        seconds = 2 * np.max(np.abs(rest - command.position) * limits.followed / limits.velocity)
    elif kind == "brake":
        seconds = np.max(np.abs(moment.velocity + start.drive_or_zero) / limits.braking)
        rest = command.position + moment.velocity * seconds / 2
        rest = furthest_allowed_target(limits, model, command.position, rest)
    else:
        rest, seconds = _held_position(limits, model, moment), 0.0
    # A gripper that was sent to where it is would drop what it holds.
    rest = np.where(limits.followed, rest, command.position)
    end = JointTargets(None, rest, damping=stop_damping(limits, kind))
    return StopTrajectory(start, end, float(seconds), limits.braking)


def stop_damping(limits: SafetyLimits, kind: StopKind) -> Vector:
    """No target holds a joint that takes an effort, so it is damped in every stop."""
    damped = limits.servo.mode_masks["effort"] | (kind == "damping")
    return limits.stops.damping * (damped & ~limits.grips)


def _kind(limits: SafetyLimits, moment: StopContext) -> StopKind:
    stops = limits.stops
    if moment.reason is Reason.tilt:
        return stops.fallen
    kind = stops.fault if moment.reason else stops.ordinary
    if kind == "stand" and not moment.policy_in_control:
        return "hold"
    if kind == "brake" and (
        moment.reason in NO_BRAKING_REASONS or moment.contact_direction is not None
    ):
        return "hold"
    return kind


def _held_position(limits: SafetyLimits, model: RobotModel, moment: StopContext) -> Vector:
    command, measured = moment.command.position, moment.measured
    # A leg that was sent to where it is would give way under the body.
    bearing = limits.floating and moment.reason is not Reason.tilt
    if measured is None or bearing or moment.reason in _MISLEADING:
        return command
    if moment.fresh:
        # From the measurement, however far ahead of it the command had run.
        wanted = measured + moment.sag + _way_back(model, measured, moment.contact_direction)
    else:
        reach = limits.velocity * limits.horizon
        wanted = np.clip(command, measured - reach, measured + reach)
    return furthest_allowed_target(limits, model, measured, wanted)


def _way_back(model: RobotModel, measured: Vector, push: Vector | None) -> Vector | float:
    if push is None:
        return 0.0
    away = model.tool_pose(measured) * displacement(push * _BACK_OFF)
    step = model.inverse_kinematics(away, measured) - measured
    # Near a singularity a short move of the tool is a swing of the wrist.
    return step * _BACK_OFF_TURN / max(np.abs(step).max(), _BACK_OFF_TURN)
