"""Sending a stop, for both the guard and the watchdog."""

from dataclasses import dataclass

import numpy as np

from sim2real_ros.robot.signals import JointTargets, Vector
from sim2real_ros.safety.limits import SafetyLimits

_SETTLE_SECONDS = 1.0
# A joint this far (rad) from where it settled was moved by someone: an arm's, and a leg's.
_MOVED, _LEG_MOVED = 0.02, 0.2


@dataclass(frozen=True)
class Stop:
    """From `start` to `rest`, slowing down evenly for `seconds`."""

    start: JointTargets
    rest: JointTargets
    seconds: float = 0.0

    def at(self, elapsed: float) -> JointTargets:
        if elapsed >= self.seconds:
            return self.rest
        left, rest = 1 - elapsed / self.seconds, self.rest.position
        position = rest + left**2 * (self.start.position - rest)
        return JointTargets(None, position, left * self.start.drive_or_zero)


class Hold:
    """A stop, repeated, until it would pull back a robot that someone has moved."""

    def __init__(self, limits: SafetyLimits, stop: Stop, now: float) -> None:
        self._moved = _LEG_MOVED if limits.floating else _MOVED
        self._stop, self._since = stop, now
        self._rest: Vector | None = None
        self._let_go = False

    def arrived(self, now: float) -> bool:
        return now - self._since >= self._stop.seconds

    def settled(self, now: float) -> bool:
        return self.arrived(now - _SETTLE_SECONDS)

    def command(self, measured: Vector | None, now: float) -> JointTargets | None:
        """`measured` is None while the joint states cannot be trusted."""
        # Damping pulls nowhere, so it is always safe to repeat.
        if not self.settled(now) or self._stop.rest.damping is not None:
            return self._stop.at(now - self._since)
        if measured is None:
            return None
        if self._rest is None:
            self._rest = measured
        self._let_go |= bool(np.abs(measured - self._rest).max() > self._moved)
        return None if self._let_go else self._stop.rest
