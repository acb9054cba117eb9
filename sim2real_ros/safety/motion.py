"""Turns setpoints into commands, from an enable until the stop."""

from dataclasses import replace

import numpy as np

from sim2real_ros.core.state import snapshot_state
from sim2real_ros.robot.model import RobotModel
from sim2real_ros.robot.signals import JointSample, JointTargets, Vector, all_finite
from sim2real_ros.safety.clamps import ClampCounts, LastingClampDetector
from sim2real_ros.safety.dead_joints import DeadJointDetector
from sim2real_ros.safety.drive_limiter import DriveLimiter
from sim2real_ros.safety.effort_hold import EffortHold
from sim2real_ros.safety.faults import Fault, Reason
from sim2real_ros.safety.limiters import CommandLimiter
from sim2real_ros.safety.limits import HasLimits, SafetyLimits
from sim2real_ros.safety.sag import measure_sag_share
from sim2real_ros.safety.start import DelayProbe, StartRamp
from sim2real_ros.safety.tracking import TrackingMonitor

_MIN_STEP_SECONDS = 1e-6


@snapshot_state("interpolator")
class Interpolator(HasLimits):
    """Makes the commands between two setpoints, for a driver that is faster than the policy.

    Each lies between the last command sent and a target that is already within the limits.
    """

    command: JointTargets  # the newest
    _origin: Vector
    _target: JointTargets
    _target_at: float
    _due_at: float

    def __init__(self, limits: SafetyLimits, start: JointTargets, now: float) -> None:
        self.limits = limits
        self.command = start
        self.set_target(start, now)

    def set_target(self, target: JointTargets, now: float) -> None:
        """Head for a new target, and make `command` the first step toward it."""
        self._origin, self._target = self.command.position, target
        self._target_at = self._due_at = now
        self._advance(now)

    def next_command(self, now: float) -> JointTargets | None:
        """Return the next command if one is due, or nearly due, since a timer may fire early."""
        step = self.limits.command_period
        if step >= self.limits.period or now < self._due_at - step / 4:
            return None
        self._advance(now)
        return self.command

    def _advance(self, now: float) -> None:
        limits, target = self.limits, self._target
        self._due_at = max(self._due_at, now - limits.command_period / 4) + limits.command_period
        share = (now - self._target_at + limits.command_period) / limits.period
        self.command = target
        if limits.interpolate and share < 1:
            position = self._origin + share * (target.position - self._origin)
            self.command = replace(target, position=position)


@snapshot_state("motion")
class Motion(HasLimits):
    """Makes the commands from one enable until the stop, and checks that the robot follows them.

    Until `hand_over` the commands come from the start ramp and the delay probe, which begin at the
    targets `start` (rad). After that they come from the policy. Both pass through the limiters.
    A gripper that takes efforts keeps `grip_effort` (N m) during the start.
    """

    ramp: StartRamp
    probe: DelayProbe
    interpolator: Interpolator
    fault: Fault | None = None  # once it is set, no further command may be sent
    _model: RobotModel
    _hold: EffortHold | None = None  # during the start, if any joint is `limits.held`
    _grip_effort: Vector | None = None
    _position_limiter: CommandLimiter
    _drive_limiter: DriveLimiter
    _lasting_clamp: LastingClampDetector
    _tracking: TrackingMonitor | None = None  # None until `hand_over`
    _dead_joints: DeadJointDetector | None = None  # the same
    _sent_at: float

    def __init__(
        self,
        limits: SafetyLimits,
        model: RobotModel,
        clamps: ClampCounts,
        start: Vector,
        probe: DelayProbe,
        now: float,
        grip_effort: Vector | None = None,
    ) -> None:
        self.limits = limits
        self.ramp = StartRamp(limits, start, now)
        self.probe = probe
        self._model = model
        self._grip_effort = grip_effort
        self.interpolator = Interpolator(limits, JointTargets(None, start, grip_effort), now)
        self._position_limiter = CommandLimiter(limits, model, clamps, start)
        self._drive_limiter = DriveLimiter(limits, model, clamps)
        self._lasting_clamp = LastingClampDetector(limits)
        self._sent_at = now

    @property
    def command(self) -> JointTargets:
        """The newest command that was fit to send."""
        return self.interpolator.command

    @property
    def weight_share(self) -> float:
        """The share of the arm's weight that efforts must bear, as far as the start has shown."""
        return self._hold.weight_share if self._hold else self.limits.weight_share

    def velocity(self, now: float) -> Vector:
        """Return how fast (rad/s) the targets move. They stand still once a setpoint is overdue."""
        return self._position_limiter.velocity * (now - self._sent_at < 2 * self.limits.period)

    def hand_over(self, measured: Vector, now: float) -> None:
        """End the start, and follow the policy's setpoints from now on."""
        share = measure_sag_share(self.limits, self._model, self.command.position, measured)
        self._position_limiter.sag_share = share
        self._tracking = TrackingMonitor(self.limits, self._model, measured, now, share)
        self._dead_joints = DeadJointDetector(self.limits, self.command.position, measured, now)

    def check_tracking(
        self, joints: JointSample, repeating: bool, now: float, delay: float | None = None
    ) -> None:
        """Set `fault` if the robot does not follow, or a clamp has lasted too long."""
        if self._tracking:
            delay = self.limits.max_delay if delay is None else delay
            self.fault = (
                self._tracking.check(self.command, joints.position, repeating, now, delay)
                or (self._dead_joints and self._dead_joints.check(self.command, joints, delay, now))
                or self._lasting_clamp.fault(now)
            )

    def follow(
        self,
        setpoint: JointTargets,
        joints: JointSample,
        delay: float | None,
        now: float,
        delay_awaited: bool = False,
        lateness: float = 0.0,
    ) -> None:
        """Compute the next `command` from a setpoint. During the start only its stamp is used.

        `delay` (s) is the round trip, or None while it is unknown. `delay_awaited` is the probe's.
        `lateness` (s) is how much later than usual the joint state has arrived.
        """
        # A late setpoint must not be allowed a longer step than one on time.
        seconds = min(max(now - self._sent_at, _MIN_STEP_SECONDS), self.limits.period)
        self._sent_at = now
        limiter = self._position_limiter
        if self._tracking is None:
            wanted = self.ramp.advance(limiter.position, joints.position, seconds, now)
            self._advance_probe(delay is not None, delay_awaited, now)
            drive = self.probe.velocity + self._holding_effort(joints.position, delay, now)
            if self._grip_effort is not None:
                drive = drive + self._grip_effort
            setpoint = JointTargets(setpoint.stamp, wanted + self.probe.offset, drive)
        position = limiter.limit(setpoint.position, joints, seconds)
        command = JointTargets(
            setpoint.stamp, position, self._drive(setpoint, joints, seconds, delay, lateness)
        )
        if not (all_finite(position) and all_finite(command.drive_or_zero)):
            self.fault = Fault(Reason.guard_error)
            return
        self.interpolator.set_target(command, now)
        if self._tracking:
            self._lasting_clamp.update(setpoint, command, now)

    def _holding_effort(self, measured: Vector, delay: float | None, now: float) -> Vector | float:
        if not self.limits.held.any():
            return 0.0
        self._hold = self._hold or EffortHold(self.limits, self._model, delay=delay)
        if self._hold.failed:
            self.fault = Fault(Reason.not_following)
        return self._hold.effort(measured, now)

    def _drive(
        self,
        setpoint: JointTargets,
        joints: JointSample,
        seconds: float,
        delay: float | None,
        lateness: float,
    ) -> Vector | None:
        limits = self.limits
        if not limits.servo.has_drive:
            return None
        if delay is None:
            # A policy that gives efforts works only with a short delay.
            delay = 0.0 if "effort" in limits.servo.modes else limits.max_delay
        drive = self._drive_limiter.limit(setpoint.drive_or_zero, joints, seconds, delay + lateness)
        # The limiter relies on the expected weight, which the hold may have found to be wrong.
        return drive if self._tracking else np.where(limits.held, setpoint.drive_or_zero, drive)

    def _advance_probe(self, delay_known: bool, delay_awaited: bool, now: float) -> None:
        if self.ramp.arrived and not self.probe.done:
            self.probe.advance(delay_known, now, delay_awaited)
            # A walker is probed while it settles, so that it gets its policy no later.
            if not self.limits.floating:
                self.ramp.restart_settling(now)
