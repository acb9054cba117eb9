"""Smooth moves between attempts."""

import math

import numpy as np
import pinocchio as pin

_TURN_SPEED = 0.6
# A half cosine's top speed, over its mean speed.
PEAK_TO_MEAN_SPEED = math.pi / 2


class CosineProgress:
    """A half cosine, counted in ticks, so that a late tick delays a move and makes no jump."""

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._tick, self._ticks = 0.0, 1

    @property
    def done(self) -> bool:
        return self._tick >= self._ticks

    def advance(self, period: float) -> float:
        """The share of the way after a tick of that `period`, which a swap may change on it."""
        ticks = max(1, math.ceil(self._seconds / period))
        self._tick, self._ticks = min(self._tick * ticks / self._ticks + 1, ticks), ticks
        return (1 - math.cos(math.pi * self._tick / self._ticks)) / 2


class StraightMove:
    def __init__(self, start: pin.SE3, end: pin.SE3, speed: float) -> None:
        """`speed` is the tool's top speed in m/s."""
        self._start, self.end = start, end
        self._shift = end.translation - start.translation
        self._turn = pin.log3(start.rotation.T @ end.rotation)
        seconds = max(np.linalg.norm(self._shift) / speed, np.linalg.norm(self._turn) / _TURN_SPEED)
        self._pace = CosineProgress(float(PEAK_TO_MEAN_SPEED * seconds))

    @property
    def done(self) -> bool:
        return self._pace.done

    def advance(self, period: float) -> pin.SE3:
        share = self._pace.advance(period)
        rotation = self._start.rotation @ pin.exp3(share * self._turn)
        return pin.SE3(rotation, self._start.translation + share * self._shift)
