"""Choosing the joint states that start a tick."""

import math

# How fast the estimate of the time between joint states follows each new one.
_FOLLOW = 0.05


class TickScheduler:
    """Keeps the policy's mean rate, by taking the state that is nearest to each tick's time."""

    def __init__(self, period: float) -> None:
        self._period = period
        self._interval = 0.0
        self._due = self._last = -math.inf

    def is_due(self, now: float) -> bool:
        """Call it once for each joint state."""
        self._interval += _FOLLOW * (min(now - self._last, self._period) - self._interval)
        self._last = now
        if now < self._opens:
            return False
        self.start_tick(now)
        return True

    def set_period(self, period: float, now: float) -> None:
        """The next tick comes no later than either period has it."""
        self._period, self._due = period, min(self._due, now + period)

    def expected_arrival(self, last: float, interval: float) -> float:
        """When the state that starts the next tick should come, if they come every `interval`."""
        return last + max(math.ceil((self._opens - last) / interval), 1) * interval

    def start_tick(self, now: float) -> None:
        # After a longer gap the lost ticks are given up, and not made up in a rush.
        on_time = now - self._due < self._period * 0.75
        self._due = (self._due if on_time else now) + self._period

    @property
    def _opens(self) -> float:
        return self._due - max(self._interval / 2, self._period / 10)
