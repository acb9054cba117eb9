"""Telling a frozen sensor from one that has nothing new to say."""

import numpy as np

from sim2real_ros.robot.signals import Vector

# A reading that reports more than this speed (rad/s) cannot stay the same. Less may be the
# offset of a coarse encoding in which zero does not exist.
MOVING_SPEED = 0.05
# A sensor is noisy if about this share of its values turn round from one message to the next.
_NOISY, _FOLLOW = 0.3, 0.05
# The product of two changes that are more than a simulator's rounding.
_FELT = 1e-12


class FrozenSensorDetector:
    """A sensor whose readings have been noisy, and never the same for long, cannot stand still."""

    def __init__(self, size: int, silence: float) -> None:
        # A driver may publish faster than its sensor measures.
        self._brief = silence / 3
        self._values: Vector = np.full(size, np.nan)
        self._change: Vector = self._values
        self._changed_at = self._noise = 0.0
        self.repeating = False

    def update(self, values: Vector, now: float) -> None:
        change = values - self._values
        changed = np.count_nonzero(change)
        if changed:
            turned = np.count_nonzero(change * self._change < -_FELT) / len(values)
            paused = self.repeating and now - self._changed_at > self._brief
            self._noise = 0.0 if paused else self._noise + _FOLLOW * (turned - self._noise)
            self._values, self._change, self._changed_at = values, change, now
        self.repeating = not changed

    def frozen_for(self, now: float, must_change: bool, may_rest: bool) -> float:
        """Many drivers report exact zeros at rest, whatever their noise: such a one `may_rest`."""
        suspect = must_change or (self._noise > _NOISY and not may_rest)
        return now - self._changed_at if suspect else 0.0
