"""Sending a stop, for both the guard and the watchdog."""

from dataclasses import dataclass

import numpy as np

from sim2real_ros.robot.signals import JointTargets, Vector
from sim2real_ros.safety.limits import SafetyLimits

_SETTLE_SECONDS = 1.0
_INSTANT = 1e-12
# A joint this far (rad) from where it settled was moved by someone: an arm's, and a leg's.
_MOVED, _LEG_MOVED = 0.02, 0.2


@dataclass(frozen=True)
class Stop:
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


class Hold:
    """A stop, repeated, until it would pull back a robot that someone has moved."""

    def __init__(self, limits: SafetyLimits, stop: Stop, now: float) -> None:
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

    def motion(self, now: float) -> tuple[JointTargets, Vector]:
        return self._stop.at(now - self._since)

    def command(self, measured: Vector | None, now: float) -> JointTargets | None:
        """`measured` is None while the joint states cannot be trusted."""
        if not self.settled(now) or self._limp:
            return self.motion(now)[0]
        if measured is None:
            return None
        if self._rest is None:
            self._rest = measured
        self._let_go |= bool(np.abs(measured - self._rest).max() > self._moved)
        return None if self._let_go else self._stop.rest
