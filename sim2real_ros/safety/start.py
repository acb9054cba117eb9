"""The start: a ramp to the policy's default pose, and a probe that reveals the robot's delay."""

import math

import numpy as np

from sim2real_ros.core.state import snapshot_state
from sim2real_ros.robot.signals import Vector
from sim2real_ros.safety.faults import Fault, Reason, worst_joint_fault
from sim2real_ros.safety.limits import SafetyLimits

_SETTLE_SECONDS = 0.3  # the start ends once nothing has moved for this long,
_MAX_SETTLE_SECONDS = 1.5  # or else this long after the ramp's end
_BLOCKED_SECONDS = 2.0  # the longest wait for a lagging robot, or at a limit
_STILL_RAD = 1e-3  # a joint that moves less is at rest
_ON_TRACK_RAD = 1e-3  # a command this near the ramp is not held back

_MIN_PULSE_SECONDS = 0.03
_MAX_PULSE_MULTIPLE = 3  # an arm's pulses are up to this many times as long
_MIN_PROBE_SECONDS = 0.3
_MAX_AWAITED_SECONDS = 1.5  # the longest probe of a walker whose delay is still awaited
# An arm's probe starts small, and grows only while friction hides the response.
_INITIAL_SIZE_SHARE = 0.25
_GROWTH_SECONDS = 1.0  # the time in which it grows by its full size


@snapshot_state("start_ramp")
class StartRamp:
    """Moves the targets (rad) along a half cosine, from `start` to the policy's default pose.

    It advances only while the command keeps up with the ramp, and the robot with the command.
    """

    _limits: SafetyLimits
    _start: Vector
    _end: Vector
    _seconds: float  # the duration if it never waits
    _tolerance: Vector  # rad by which the command may trail the ramp
    _elapsed: float = 0.0
    _wanted: Vector
    _advanced_at: float
    _rest: Vector  # the measured positions at `_moved_at`
    _moved_at: float
    _obstacle: Fault | None = None  # why it is waiting

    def __init__(self, limits: SafetyLimits, start: Vector, now: float) -> None:
        self._limits = limits
        self._start = self._wanted = self._rest = start
        home = np.clip(limits.servo.home, limits.target_lower, limits.target_upper)
        self._end = np.where(limits.ramped, home, start)
        speed = np.minimum(limits.velocity, limits.start_speed)
        # A half cosine's top speed is pi / 2 times its mean.
        self._seconds = math.pi / 2 * float(np.max(np.abs(self._end - start) / speed))
        # A command whose acceleration is limited trails by its stopping distance.
        trailing = speed**2 / limits.acceleration
        self._tolerance = np.where(limits.ramped, _ON_TRACK_RAD + trailing + limits.probe, np.inf)
        self._advanced_at = self._moved_at = now

    def advance(self, command: Vector, measured: Vector, seconds: float, now: float) -> Vector:
        """Return the targets `seconds` further on, given the last command and measurement."""
        self._obstacle = self._find_obstacle(command, measured)
        if self._obstacle is None and self._elapsed < self._seconds:
            self._elapsed, self._advanced_at = min(self._elapsed + seconds, self._seconds), now
            share = (1 - math.cos(math.pi * self._elapsed / self._seconds)) / 2
            self._wanted = self._start + share * (self._end - self._start)
        limits = self._limits
        placed = (limits.servo.mode_masks["position"] & ~limits.grips) | limits.held
        if np.max(np.abs(measured - self._rest) * placed) > _STILL_RAD:
            self._rest, self._moved_at = measured, now
        return self._wanted

    @property
    def arrived(self) -> bool:
        """Whether the targets have reached the default pose."""
        return self._elapsed >= self._seconds

    def restart_settling(self, now: float) -> None:
        """Count the settling time from now, because the robot was moved after the ramp's end."""
        self._advanced_at = now

    def fault(self, now: float) -> Fault | None:
        """Return the fault if the ramp has waited too long for the robot, or at a limit."""
        return self._obstacle if now - self._advanced_at > _BLOCKED_SECONDS else None

    def at_rest(self, now: float) -> bool:
        """Return whether both the targets and the robot have been still for a while."""
        return now - max(self._moved_at, self._advanced_at) >= _SETTLE_SECONDS

    def done(self, now: float) -> bool:
        """Return whether the ramp has arrived, and the robot has had its time to settle."""
        limits, wait = self._limits, _MAX_SETTLE_SECONDS
        if limits.floating:
            # A walker never quite stands still. One that takes efforts is limp while it waits.
            limp = "effort" in limits.servo.modes and not limits.ramped.any()
            wait = 0.0 if limp else _SETTLE_SECONDS
        arrived = self._obstacle is None and self.arrived
        return arrived and (self.at_rest(now) or now - self._advanced_at >= wait)

    def _find_obstacle(self, command: Vector, measured: Vector) -> Fault | None:
        limits = self._limits
        held_back = np.abs(command - self._wanted)
        lag = np.abs(command - measured) * limits.followed
        return worst_joint_fault(
            Reason.start_blocked, held_back, self._tolerance, limits.joints
        ) or worst_joint_fault(Reason.not_following, lag, limits.start_lag, limits.joints)


@snapshot_state("delay_probe")
class DelayProbe:
    """A small test motion, from which the policy node measures the robot's round-trip delay.

    Each joint gets pairs of opposite pulses, in a pseudo-random order of its own. The probe starts
    with the first `advance`. Unless it is `wanted`, it is `done` from the beginning.
    """

    offset: Vector  # rad, to add to the targets
    velocity: Vector  # rad/s, for the joints that take a velocity
    done: bool
    _limits: SafetyLimits
    _rng: np.random.Generator
    _began_at: float = math.inf
    _step: Vector  # the offset of this pair's first pulse
    _ticks: int = 0  # since this pair began
    _pulse_ticks: int = 0

    def __init__(self, limits: SafetyLimits, wanted: bool) -> None:
        self._limits = limits
        self._rng = np.random.default_rng(0)
        self._step = self.offset = self.velocity = np.zeros_like(limits.probe)
        self.done = not (wanted and limits.probe.any())

    def advance(self, delay_known: bool, now: float, delay_awaited: bool = False) -> None:
        """Update `offset`, `velocity` and `done`. Call it once in each tick.

        While a walker's delay is `delay_awaited`, the probe outlasts `limits.probe_seconds`.
        """
        limits = self._limits
        self._began_at = min(self._began_at, now)
        elapsed = now - self._began_at
        if self._ticks == 2 * self._pulse_ticks:
            self.done = delay_known and elapsed >= _MIN_PROBE_SECONDS
            self._draw_pulses(elapsed)
        longest = _MAX_AWAITED_SECONDS if delay_awaited else limits.probe_seconds
        self.done |= elapsed + limits.period > longest
        self.offset = self._step * (-1) ** (self._ticks // self._pulse_ticks) * (not self.done)
        # This velocity carries a joint as far as the offset, and back.
        self.velocity = self.offset / (self._pulse_ticks * limits.period)
        self.velocity *= limits.servo.mode_masks["velocity"]
        self._ticks += 1

    def _draw_pulses(self, elapsed: float) -> None:
        limits = self._limits
        self._ticks, self._pulse_ticks = 0, math.ceil(_MIN_PULSE_SECONDS / limits.period)
        self._step = limits.probe * self._rng.choice((-1, 1), len(limits.probe))
        if not limits.floating:
            self._step *= min(_INITIAL_SIZE_SHARE + elapsed / _GROWTH_SECONDS, 1.0)
            # With equal pulses, a stiff arm's halt after one looks like its response to the next.
            self._pulse_ticks *= int(self._rng.integers(1, _MAX_PULSE_MULTIPLE + 1))
