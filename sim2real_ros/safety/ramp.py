"""The way from where the robot is to where its policy expects to begin."""

import math

import numpy as np

from sim2real_ros.robot.signals import Vector
from sim2real_ros.safety.faults import Fault, Reason, worst
from sim2real_ros.safety.limits import SafetyLimits

# It is over once nothing has moved for the first of these (s), or the second after its end.
_SETTLE, _LONGEST_SETTLE = 0.3, 1.5
# It waits this long (s) for a robot that does not follow, or for a limit that holds it back.
_PATIENCE = 2.0
# In rad: a measurement that has not moved, and a command that has not been held back.
_STILL, _ON_TRACK = 1e-3, 1e-3


class Ramp:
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

    def stir(self, now: float) -> None:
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
        blocked = worst(Reason.start_blocked, held, self._on_track, limits.joints)
        return blocked or worst(Reason.not_following, lag, limits.start_lag, limits.joints)
