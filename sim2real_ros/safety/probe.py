"""The small wiggle by which the policy node measures the robot's delay before it takes over."""

import math

import numpy as np

from sim2real_ros.robot.signals import Vector
from sim2real_ros.safety.limits import SafetyLimits

# In s: the least that a pulse lasts, and that the probe does.
_PULSE, _SHORTEST = 0.03, 0.3
# An arm's begins at this share of its size, and gains a whole size in this time (s): it grows only
# while friction hides the answer.
_GENTLE, _GROWTH = 0.25, 1.0


class Probe:
    """Each joint goes to one side and then to the other, in an order of its own that never repeats.

    Its clock starts with the first `advance`.
    """

    def __init__(self, limits: SafetyLimits, wanted: bool) -> None:
        self._limits = limits
        self._ticks_a_pulse = math.ceil(_PULSE / limits.period)
        self._order = np.random.default_rng(0)
        self._ticks, self._began = 0, math.inf
        self._step = self.offset = np.zeros_like(limits.probe)
        self.over = not (wanted and limits.probe.any())

    @property
    def velocity(self) -> Vector:
        """For the joints that take one: it carries them as far as the offset, and back."""
        seconds = self._ticks_a_pulse * self._limits.period
        return self.offset / seconds * self._limits.servo.by["velocity"]

    def advance(self, answered: bool, now: float) -> None:
        """Once a tick. `answered` says that the delay is known."""
        limits, self._began = self._limits, min(self._began, now)
        elapsed = now - self._began
        pulse, into = divmod(self._ticks, self._ticks_a_pulse)
        self._ticks += 1
        if into == pulse % 2 == 0:
            self.over |= answered and elapsed >= _SHORTEST
            share = 1.0 if limits.floating else min(_GENTLE + elapsed / _GROWTH, 1.0)
            self._step = share * limits.probe * self._order.choice((-1, 1), len(limits.probe))
        self.over |= elapsed + limits.period > limits.probe_seconds
        self.offset = self._step * (-1) ** pulse * (not self.over)
