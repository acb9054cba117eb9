"""The stop, for both the guard and the watchdog: one position, and no velocity or effort."""

import numpy as np

from sim2real_ros.robot.signals import JointTargets, Vector

SETTLE_SECONDS = 1.0
# A joint this far (rad) from where it settled was moved by someone.
_MOVED = 0.02


class Hold:
    """One position, repeated, until it would pull back a robot that someone has moved."""

    def __init__(self, position: Vector, now: float) -> None:
        self._command: JointTargets | None = JointTargets(None, position)
        self._since = now
        self._rest: Vector | None = None

    def settled(self, now: float) -> bool:
        return now - self._since > SETTLE_SECONDS

    def command(self, measured: Vector | None, now: float) -> JointTargets | None:
        """`measured` is None while the joint states cannot be trusted."""
        if not self.settled(now):
            return self._command
        if measured is None:
            return None
        if self._rest is None:
            self._rest = measured
        if np.abs(measured - self._rest).max() > _MOVED:
            self._command = None
        return self._command
