"""The way from where the robot is to where its policy expects to begin."""

import math

import numpy as np

from sim2real_ros.robot.signals import Vector
from sim2real_ros.safety.faults import Fault, Reason, worst_joint_fault
from sim2real_ros.safety.limits import SafetyLimits

# It is over once nothing has moved for the first of these (s), or the second after its end.
_SETTLE, _LONGEST_SETTLE = 0.3, 1.5
# It waits this long (s) for a robot that does not follow, or for a limit that holds it back.
_PATIENCE = 2.0
# In rad: a measurement that has not moved, and a command that has not been held back.
_STILL, _ON_TRACK = 1e-3, 1e-3


class StartRamp:
    """Its clock runs only while the command keeps to it and the robot keeps to the command."""

    def __init__(self, limits: SafetyLimits, start: Vector, now: float) -> None:
        self._limits = limits
        home = np.clip(limits.servo.home, limits.target_lower, limits.target_upper)
        self._start, self._end = start, np.where(limits.ramped, home, start)
        speed = np.minimum(limits.velocity, limits.start_speed)
        # A half cosine's top speed is pi / 2 times its mean.
        self._seconds = math.pi / 2 * float(np.max(np.abs(self._end - start) / speed))
        # A command whose acceleration is limited trails by its stopping distance.
        trailing = speed**2 / limits.acceleration
        self._on_track = np.where(limits.ramped, _ON_TRACK + trailing + limits.probe, np.inf)
        self._elapsed = 0.0
        self._advanced_at = self._moved_at = now
        self._rest = self._wanted = start
        self._obstacle: Fault | None = None

    def advance(self, command: Vector, measured: Vector, seconds: float, now: float) -> Vector:
        """The next position, given the last `command`."""
        self._obstacle = self._find_obstacle(command, measured)
        if self._obstacle is None and self._elapsed < self._seconds:
            self._elapsed, self._advanced_at = min(self._elapsed + seconds, self._seconds), now
            share = (1 - math.cos(math.pi * self._elapsed / self._seconds)) / 2
            self._wanted = self._start + share * (self._end - self._start)
        if np.max(np.abs(measured - self._rest) * self._limits.followed) > _STILL:
            self._rest, self._moved_at = measured, now
        return self._wanted

    @property
    def arrived(self) -> bool:
        return self._elapsed >= self._seconds

    def restart_settling(self, now: float) -> None:
        """The robot was moved after the ramp's end, and must settle from now."""
        self._advanced_at = now

    def fault(self, now: float) -> Fault | None:
        return self._obstacle if now - self._advanced_at > _PATIENCE else None

    def at_rest(self, now: float) -> bool:
        return now - max(self._moved_at, self._advanced_at) >= _SETTLE

    def done(self, now: float) -> bool:
        # A walker never quite stands still, and its policy does not need it to.
        wait = _SETTLE if self._limits.floating else _LONGEST_SETTLE
        there = self._obstacle is None and self.arrived
        return there and (self.at_rest(now) or now - self._advanced_at >= wait)

    def _find_obstacle(self, command: Vector, measured: Vector) -> Fault | None:
        limits = self._limits
        held, lag = np.abs(command - self._wanted), np.abs(command - measured) * limits.followed
        blocked = worst_joint_fault(Reason.start_blocked, held, self._on_track, limits.joints)
        return blocked or worst_joint_fault(
            Reason.not_following, lag, limits.start_lag, limits.joints
        )


# The small wiggle by which the policy node measures the robot's delay before it takes over.


# In s: the least that a pulse lasts, and that the probe does.
_PULSE, _SHORTEST = 0.03, 0.3
# An arm's pulses are up to this many times as long.
_LONGEST = 3
# An arm's begins at this share of its size, and gains a whole size in this time (s): it grows only
# while friction hides the answer.
_GENTLE, _GROWTH = 0.25, 1.0


class DelayProbe:
    """Each joint goes to one side and then to the other, in an order of its own that never repeats.

    Its clock starts with the first `advance`.
    """

    def __init__(self, limits: SafetyLimits, wanted: bool) -> None:
        self._limits = limits
        self._order = np.random.default_rng(0)
        self._began = math.inf
        self._ticks = self._pulse_ticks = 0
        self._step = self.offset = self.velocity = np.zeros_like(limits.probe)
        self.done = not (wanted and limits.probe.any())

    def advance(self, answered: bool, now: float) -> None:
        """Once a tick. `answered` says that the delay is known."""
        limits, self._began = self._limits, min(self._began, now)
        elapsed = now - self._began
        if self._ticks == 2 * self._pulse_ticks:
            self.done = answered and elapsed >= _SHORTEST
            self._draw(elapsed)
        self.done |= elapsed + limits.period > limits.probe_seconds
        self.offset = self._step * (-1) ** (self._ticks // self._pulse_ticks) * (not self.done)
        # For the joints that take one: it carries them as far as the offset, and back.
        self.velocity = self.offset / (self._pulse_ticks * limits.period)
        self.velocity *= limits.servo.mode_masks["velocity"]
        self._ticks += 1

    def _draw(self, elapsed: float) -> None:
        limits = self._limits
        self._ticks, self._pulse_ticks = 0, math.ceil(_PULSE / limits.period)
        self._step = limits.probe * self._order.choice((-1, 1), len(limits.probe))
        if not limits.floating:
            self._step *= min(_GENTLE + elapsed / _GROWTH, 1.0)
            # Were all alike, a stiff arm's halt after one would look like its answer to the next.
            self._pulse_ticks *= int(self._order.integers(1, _LONGEST + 1))
