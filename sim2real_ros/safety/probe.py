"""The small wiggle by which the policy node measures the robot's delay before it takes over."""

import math

import numpy as np

from sim2real_ros.safety.limits import SafetyLimits

# In s: the least that a pulse lasts, and that the probe does.
_PULSE, _SHORTEST = 0.03, 0.3
# An arm's pulses are up to this many times as long.
_LONGEST = 3
# An arm's begins at this share of its size, and gains a whole size in this time (s): it grows only
# while friction hides the answer.
_GENTLE, _GROWTH = 0.25, 1.0


class Probe:
    """Each joint goes to one side and then to the other, in an order of its own that never repeats.

    Its clock starts with the first `advance`.
    """

    def __init__(self, limits: SafetyLimits, wanted: bool) -> None:
        self._limits = limits
        self._order = np.random.default_rng(0)
        self._began = math.inf
        self._ticks = self._pulse_ticks = 0
        self._step = self.offset = self.velocity = np.zeros_like(limits.probe)
        self.over = not (wanted and limits.probe.any())

    def advance(self, answered: bool, now: float) -> None:
        """Once a tick. `answered` says that the delay is known."""
        limits, self._began = self._limits, min(self._began, now)
        elapsed = now - self._began
        if self._ticks == 2 * self._pulse_ticks:
            self.over = answered and elapsed >= _SHORTEST
            self._draw(elapsed)
        self.over |= elapsed + limits.period > limits.probe_seconds
        self.offset = self._step * (-1) ** (self._ticks // self._pulse_ticks) * (not self.over)
        # For the joints that take one: it carries them as far as the offset, and back.
        self.velocity = self.offset / (self._pulse_ticks * limits.period)
        self.velocity *= limits.servo.by["velocity"]
        self._ticks += 1

    def _draw(self, elapsed: float) -> None:
        limits = self._limits
        self._ticks, self._pulse_ticks = 0, math.ceil(_PULSE / limits.period)
        self._step = limits.probe * self._order.choice((-1, 1), len(limits.probe))
        if not limits.floating:
            self._step *= min(_GENTLE + elapsed / _GROWTH, 1.0)
            # Were all alike, a stiff arm's halt after one would look like its answer to the next.
            self._pulse_ticks *= int(self._order.integers(1, _LONGEST + 1))
