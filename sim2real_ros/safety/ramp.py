"""The way from where the robot is to where its policy expects to begin."""

import math

import numpy as np

from sim2real_ros.robot.signals import Vector
from sim2real_ros.safety.limits import SafetyLimits

# The robot is left to settle for this long (s) after its last command changed.
SETTLE_SECONDS = 0.3
_STILL = 1e-6


class Ramp:
    def __init__(self, limits: SafetyLimits, start: Vector, now: float) -> None:
        self._start = self._end = self._last = start
        self._began = self._moved_at = now
        self._seconds = 0.0
        self._moved = limits.servo.by["position"]
        if limits.start_speed:
            self._end = np.where(self._moved, limits.servo.home, start)
            speed = np.minimum(limits.velocity, limits.start_speed)
            # A half cosine's top speed is pi / 2 times its mean.
            self._seconds = math.pi / 2 * float(np.max(np.abs(self._end - start) / speed))

    def position(self, now: float) -> Vector:
        share = min((now - self._began) / self._seconds, 1.0) if self._seconds else 1.0
        return self._start + (1 - math.cos(math.pi * share)) / 2 * (self._end - self._start)

    def note_command(self, position: Vector, now: float) -> None:
        """Other limits may hold the command back, or keep it from the end altogether."""
        if np.abs((position - self._last) * self._moved).max() > _STILL:
            self._moved_at = now
        self._last = position

    def done(self, now: float) -> bool:
        return now - max(self._moved_at, self._began + self._seconds) >= SETTLE_SECONDS
