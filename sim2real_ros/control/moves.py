"""Straight moves of the tool between attempts."""

import math

import numpy as np
import pinocchio as pin

_TURN_SPEED = 0.6
# A half cosine's top speed, over its mean speed.
_PEAK = math.pi / 2


class Move:
    def __init__(self, start: pin.SE3, end: pin.SE3, speed: float, period: float) -> None:
        """`speed` is the tool's top speed in m/s."""
        self._start, self.end = start, end
        self._shift = end.translation - start.translation
        self._turn = pin.log3(start.rotation.T @ end.rotation)
        seconds = max(np.linalg.norm(self._shift) / speed, np.linalg.norm(self._turn) / _TURN_SPEED)
        # Counted in ticks, so that a late tick delays the move and does not make it jump.
        self._ticks = max(1, math.ceil(_PEAK * seconds / period))
        self._tick = 0

    @property
    def done(self) -> bool:
        return self._tick >= self._ticks

    def advance(self) -> pin.SE3:
        self._tick = min(self._tick + 1, self._ticks)
        share = (1 - math.cos(math.pi * self._tick / self._ticks)) / 2
        rotation = self._start.rotation @ pin.exp3(share * self._turn)
        return pin.SE3(rotation, self._start.translation + share * self._shift)
