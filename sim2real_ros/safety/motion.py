"""The commands between two setpoints, for a driver that is faster than the policy."""

from dataclasses import replace

from sim2real_ros.robot.model import RobotModel
from sim2real_ros.robot.signals import JointSample, JointTargets, Vector, all_finite
from sim2real_ros.safety.clamps import ClampCounts, LastingClampDetector
from sim2real_ros.safety.faults import Fault, Reason
from sim2real_ros.safety.limiters import CommandLimiter, DriveLimiter
from sim2real_ros.safety.limits import HasLimits, SafetyLimits
from sim2real_ros.safety.start import DelayProbe, StartRamp
from sim2real_ros.safety.tracking import TrackingMonitor


class Interpolator(HasLimits):
    """Each lies between the last one `sent` and a target that the limits have passed."""

    def __init__(self, limits: SafetyLimits, start: JointTargets, now: float) -> None:
        self.limits = limits
        self.command = start
        self.set_target(start, now)

    def set_target(self, target: JointTargets, now: float) -> None:
        self._origin, self._target, self._aimed_at = self.command.position, target, now
        self._due = now
        self._advance(now)

    def next_command(self, now: float) -> JointTargets | None:
        """The next command, if one is due. A timer's call may come a little early."""
        step = self.limits.command_period
        if step >= self.limits.period or now < self._due - step / 4:
            return None
        self._advance(now)
        return self.command

    def _advance(self, now: float) -> None:
        limits, target = self.limits, self._target
        self._due = max(self._due, now - limits.command_period / 4) + limits.command_period
        share = (now - self._aimed_at + limits.command_period) / limits.period
        self.command = target
        if limits.interpolate and share < 1:
            position = self._origin + share * (target.position - self._origin)
            self.command = replace(target, position=position)


# One spell of motion, from an enable to its stop: its commands, and how the robot follows.


_INSTANT = 1e-6


class Motion(HasLimits):
    """`command` is the last one that was fit to send. After a `fault` no other is."""

    def __init__(
        self,
        limits: SafetyLimits,
        model: RobotModel,
        clamps: ClampCounts,
        start: Vector,
        probe: DelayProbe,
        now: float,
    ) -> None:
        self.limits = limits
        self._shaper = CommandLimiter(limits, model, clamps, start)
        self._drive = DriveLimiter(limits, model, clamps)
        self._lasting = LastingClampDetector(limits)
        self._tracking: TrackingMonitor | None = None
        self._sent_at = now
        self.ramp = StartRamp(limits, start, now)
        self.probe = probe
        self.interpolator = Interpolator(limits, JointTargets(None, start), now)
        self.fault: Fault | None = None

    @property
    def command(self) -> JointTargets:
        return self.interpolator.command

    def velocity(self, now: float) -> Vector:
        """How fast the targets are moving. They stand still once a setpoint is overdue."""
        return self._shaper.velocity * (now - self._sent_at < 2 * self.limits.period)

    def hand_over(self, measured: Vector, now: float) -> None:
        """The ramp is over, and the policy's setpoints are followed from now on."""
        self._tracking = TrackingMonitor(self.limits, measured, now)

    def check_tracking(self, measured: Vector, repeating: bool, now: float) -> None:
        if self._tracking:
            astray = self._tracking.check(self.command, measured, repeating, now)
            self.fault = astray or self._lasting.fault(now)

    def follow(
        self, setpoint: JointTargets, joints: JointSample, delay_known: bool, now: float
    ) -> None:
        # Time saved up by a late setpoint must not buy a jump.
        seconds = min(max(now - self._sent_at, _INSTANT), self.limits.period)
        self._sent_at = now
        if self._tracking is None:
            wanted = self.ramp.advance(self._shaper.position, joints.position, seconds, now)
            self._advance_probe(delay_known, now)
            setpoint = JointTargets(setpoint.stamp, wanted + self.probe.offset, self.probe.velocity)
        position, drive = self._shaper.limit(setpoint.position, joints, seconds), None
        if self.limits.servo.has_drive:
            drive = self._drive.limit(setpoint.drive_or_zero, joints, seconds)
        command = JointTargets(setpoint.stamp, position, drive)
        if not (all_finite(position) and all_finite(command.drive_or_zero)):
            self.fault = Fault(Reason.guard_error)
        else:
            self.interpolator.set_target(command, now)
            if self._tracking:
                self._lasting.update(setpoint, command, now)

    def _advance_probe(self, delay_known: bool, now: float) -> None:
        """A walker is probed while it settles, and so stands no longer without its policy."""
        if self.ramp.arrived and not self.probe.done:
            self.probe.advance(delay_known, now)
            if not self.limits.floating:
                self.ramp.restart_settling(now)
