"""Decides which commands of a planned stop may be sent, for both the guard and the watchdog."""

import math
from dataclasses import replace

import numpy as np

from sim2real_ros.core.state import snapshot_state
from sim2real_ros.robot.model import RobotModel
from sim2real_ros.robot.signals import JointTargets, Vector
from sim2real_ros.safety import stops
from sim2real_ros.safety.limits import SafetyLimits

_SETTLE_SECONDS = 1.0
_OVERSHOOT_SECONDS = 0.5  # a robot may swing past its final targets for this long
# With no joint state, a stop's targets go on moving only in this first time, as a stand needs.
_BLIND_SECONDS = 0.25
# After this many periods with no joint state, and at least this long, an arm counts as away.
_AWAY_PERIODS = 3
_MIN_AWAY_SECONDS = 0.0625
# A joint this far from where it settled has been moved by someone.
_ARM_MOVED_RAD = 0.02
_LEG_MOVED_RAD = 0.2
_NEAR_RAD = 0.1  # a target may always lie this far from its joint
_LEG_LEAD_RAD = 0.5  # and this far from a leg that bears the body, or as far as it was
_SAG_FACTOR = 1.5  # how much further than expected a joint may sag
_LEAD_MARGIN_RAD = 0.05  # added to a lead that is known to be needed
_LET_GO_SECONDS = 0.0625  # an arm's zero efforts are always sent for this long, to end the last


def away_seconds(limits: SafetyLimits) -> float:
    """Return how long (s) joint states may pause before the robot may be somewhere else."""
    usual = max(_AWAY_PERIODS * limits.period, _MIN_AWAY_SECONDS)
    return limits.silence if limits.floating else min(usual, limits.silence)


def _is_limp(limits: SafetyLimits, rest: JointTargets) -> bool:
    """Return whether a stop's final command pulls no joint but a gripper's, and must be sent."""
    stiff = limits.servo.command(rest).stiffness > 0
    # With no stiffness left but a gripper's, the damping or the zero drive is always repeated.
    only_grips = stiff.any() and not (limits.servo.has_drive or np.any(rest.damping))
    return not ((stiff & ~limits.gripping).any() or only_grips)


@snapshot_state("running_stop")
class RunningStop:
    """A stop in progress. It repeats its last command for as long as that moves nothing.

    A driver that has restarted, or a controller that is activated again, takes the robot to the
    next target at full speed. So a command is held back if no joint state shows where the robot
    is, or if a target's lead, its distance from its joint, is more than the stop needs. The driver
    then keeps the command before it. A robot that has been moved is released for good.

    A limp stop must go on, so it sends a gripper that is too far from its target to where it is.
    But zero efforts would drop an arm that has been away, and that its driver is now holding.

    Args:
        limits: The robot's limits.
        trajectory: The planned stop.
        now: Its start.
        lead: The command before the stop, less the joints' positions (rad).
        sag: The lead (rad) with which the joints are expected to bear their load.
        coasts: Whether the robot may be moving freely, and so overshoot its final targets.
    """

    _trajectory: stops.StopTrajectory
    _began_at: float
    _moved_limit: float  # rad
    _limp: bool
    _settled_position: Vector | None = None
    _released: bool = False
    _sent: JointTargets | None = None  # the last command
    _ended: bool = False  # whether the final command has been sent
    _away: bool = False  # whether the robot has gone unseen since the last command
    _has_drive: bool = False
    _gripping: Vector | float = 0.0  # 1 for a gripper's joints
    _seen_lead: Vector | float = 0.0  # rad, signed: that of a robot at rest, or of a gripper
    # The largest leads (rad): until the final command, while it may overshoot, and after that.
    _moving_lead: Vector | float = math.inf
    _settling_lead: Vector | float = math.inf
    _resting_lead: Vector | float = math.inf
    _near: Vector | float = math.inf  # rad, the lead that is always allowed
    _lowest: Vector | float = -math.inf  # rad, the range of the targets
    _highest: Vector | float = math.inf
    _let_go_at: float = math.inf  # since when no efforts have held the arm up
    _left_to_driver: bool = False  # whether it has been away since, and has not moved again
    _found_at: Vector | None = None  # rad, where it came back

    def __init__(
        self,
        limits: SafetyLimits,
        trajectory: stops.StopTrajectory,
        now: float,
        lead: Vector | float = 0.0,
        sag: Vector | float = 0.0,
        coasts: bool = True,
    ) -> None:
        self._trajectory = trajectory
        self._began_at = now
        self._moved_limit = _LEG_MOVED_RAD if limits.floating else _ARM_MOVED_RAD
        self._has_drive = limits.servo.has_drive
        self._gripping = limits.gripping.astype(float)
        stiff = limits.servo.command(trajectory.rest).stiffness > 0
        self._limp = _is_limp(limits, trajectory.rest)
        self._lowest, self._highest = limits.target_lower, limits.target_upper
        self._near = np.where(stiff, _NEAR_RAD, math.inf)
        self._seen_lead = np.where(limits.gripping, lead, 0.0)
        if limits.floating:
            # Any leg may come to bear what the most loaded one did.
            sag = float(np.max(np.abs(np.where(limits.followed, lead, 0.0))))
        borne = _SAG_FACTOR * sag + _LEAD_MARGIN_RAD
        if limits.floating:
            borne = np.maximum(np.minimum(borne, limits.start_lag), _LEG_LEAD_RAD)
        self._resting_lead = np.maximum(self._near, borne + np.abs(self._seen_lead))
        swing = _LEG_LEAD_RAD * limits.floating
        self._moving_lead = self._resting_lead + np.abs(lead) + swing
        # Only a driver that times out would let go of a robot that overshoots.
        overshoots = coasts and limits.stops.keep_sending
        self._settling_lead = self._moving_lead if overshoots else self._resting_lead

    @property
    def limp(self) -> bool:
        """Whether no joint but a gripper's is pulled toward a position."""
        return self._limp

    @property
    def released(self) -> bool:
        """Whether the robot has been moved, so that the stop's targets no longer apply."""
        return self._released

    @property
    def targets(self) -> Vector | None:
        """The targets (rad) that were last sent, unless the robot has been released since."""
        return self._sent.position if self._sent and not self._released else None

    def arrived(self, now: float) -> bool:
        """Return whether the targets have come to rest."""
        return now - self._began_at >= self._trajectory.seconds

    def settled(self, now: float) -> bool:
        """Return whether the robot too has had time to come to rest."""
        return self.arrived(now - _SETTLE_SECONDS)

    def sample(self, now: float) -> tuple[JointTargets, Vector]:
        """Return the command and the targets' velocity (rad/s) that another stop starts from."""
        command, velocity = self._trajectory.at(now - self._began_at)
        if self._trajectory.retreats:
            return self._sent or command, 0 * velocity
        return command, velocity

    def mark_away(self) -> None:
        """Note that the robot may have been moved unseen, or while it took no commands."""
        self._away = True

    def command(
        self, measured: Vector | None, now: float, exiting: bool = False, lets_go: bool = False
    ) -> JointTargets | None:
        """Return the command to send, if any.

        Args:
            measured: The joints' positions (rad), or None if they are not known.
            now: The time.
            exiting: The process takes no more joint states, and finishes the stop without them.
            lets_go: The arm takes efforts, and the caller adds none that hold it up.
        """
        command = self._trajectory.at(now - self._began_at)[0]
        if self._limp:
            allowed = not self._would_drop_arm(measured, now, lets_go)
            command = self._with_near_grip(command, measured, now)
        elif measured is None:
            self._away = True
            allowed = not self._ended and (exiting or now - self._began_at <= _BLIND_SECONDS)
        else:
            allowed = self._is_near(command.position, measured, now)
        if allowed:
            self._sent, self._ended = command, self.arrived(now)
            return command
        return None if self._ended else self._cut_short()

    def _would_drop_arm(self, measured: Vector | None, now: float, lets_go: bool) -> bool:
        """Return whether a limp command would take an arm from a driver that may be holding it."""
        if not lets_go:
            self._let_go_at, self._left_to_driver = math.inf, False
            return False
        self._let_go_at = min(self._let_go_at, now)
        if self._away or measured is None:
            self._left_to_driver, self._found_at = True, measured
        elif self._found_at is None:
            self._found_at = measured
        elif np.max(np.abs(measured - self._found_at) * (1 - self._gripping)) > _NEAR_RAD:
            # Nothing holds it, and the command that was to end its efforts may have been lost.
            self._left_to_driver = False
        return self._left_to_driver and now - self._let_go_at > _LET_GO_SECONDS

    def _with_near_grip(
        self, command: JointTargets, measured: Vector | None, now: float
    ) -> JointTargets:
        """Return a limp stop's command, with no target for a gripper that has been moved away."""
        if measured is None:
            self._away = True
            grip = (self._sent or command).position
        elif self._is_near(command.position, measured, now):
            return command
        else:
            grip = np.clip(measured, self._lowest, self._highest)
        return replace(command, position=np.where(self._gripping, grip, command.position))

    def _is_near(self, target: Vector, measured: Vector, now: float) -> bool:
        """Return whether the targets (rad) are near enough to the joints to be sent."""
        signed = target - measured
        lead = np.abs(signed)
        away, self._away = self._away, False
        if away:
            # A robot that comes back may have the lead with which it stood, sagged or gripped.
            # With less, a loaded joint would sink back, while a gripper has only closed further.
            grown = lead - np.sign(signed) * self._seen_lead
            changed = (grown > _LEAD_MARGIN_RAD) | (-grown * (1 - self._gripping) > _NEAR_RAD)
            self._released |= bool((changed & (lead > self._near)).any())
        limit = self._moving_lead
        if self._ended:
            swinging = not self.arrived(now - _OVERSHOOT_SECONDS)
            limit = self._settling_lead if swinging else self._resting_lead
        elif self._trajectory.retreats:
            # A joint that has coasted past its retreating target is not pulled ever further back.
            way = self._trajectory.rest.position - self._trajectory.start.position
            limit = np.where(signed * way > 0, self._resting_lead, limit)
        if self._ended and self.settled(now):
            if self._settled_position is None:
                self._settled_position = measured
            moved = np.abs(measured - self._settled_position).max() > self._moved_limit
            self._released |= bool((moved and not self._limp) or (lead > self._resting_lead).any())
        if self._released or (lead > limit).any():
            return False
        if not away:
            self._seen_lead = signed * (self._ended or self._gripping)
        return True

    def _cut_short(self) -> JointTargets | None:
        """End the stop at its last targets. Return a command only if a drive must be ended."""
        position = (self._sent or self._trajectory.start).position
        hold = replace(self._trajectory.rest, position=position)
        self._trajectory, self._ended = stops.StopTrajectory(hold, hold), True
        return hold if self._has_drive else None


def begin_stop(
    limits: SafetyLimits, model: RobotModel, context: stops.StopContext, now: float
) -> RunningStop:
    """Plan the stop for this situation, and return it with the leads that it needs."""
    trajectory = stops.plan_stop(limits, model, context)
    lead: Vector | float = 0.0
    if context.measured is not None:
        lead = context.command.position - context.measured
        if context.reason in stops.FALSE_POSE_REASONS:
            # A limp stop would open a gripper whose lead it did not allow.
            lead = lead * limits.gripping * _is_limp(limits, trajectory.rest)
    sag = np.maximum(np.abs(context.sag), modelled_sag(limits, model, trajectory.rest.position))
    coasts = context.reason not in stops.NO_BRAKING_REASONS
    return RunningStop(limits, trajectory, now, lead, sag, coasts)


def modelled_sag(limits: SafetyLimits, model: RobotModel, position: Vector) -> Vector | float:
    """Return the lead (rad) that bears an arm's weight, if its stop is sent for good."""
    if limits.servo.gravity_compensation or not limits.stops.keep_sending:
        return 0.0
    return limits.servo.offset_for_torque(np.abs(model.bias_torque(position, 0 * position)))
