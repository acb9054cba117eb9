"""Decides which joint states start a tick, and when the standby policies may step."""

import math

from sim2real_ros.core.state import snapshot_state

# The weight of each new interval in the running mean of the time between joint states.
_INTERVAL_SMOOTHING = 0.05
# A tick that starts later than this fraction of a period begins a new schedule.
_LATE_FRACTION = 0.75
# A tick that takes more than this fraction of a period leaves no time for the standby policies.
_SLOW_TICK_FRACTION = 0.6
_MAX_SKIPPED_TICKS = 3


@snapshot_state("tick_scheduler")
class TickScheduler:
    """Keeps the policy's mean rate by ticking on the joint state nearest to each tick's time.

    Joint states may arrive faster than the policy runs, and with jitter. All times are in s.
    """

    _period: float
    _interval: float = 0.0  # the mean time between joint states
    _due: float = -math.inf  # the ideal time of the next tick
    _last: float = -math.inf  # when the last joint state arrived

    def __init__(self, period: float) -> None:
        self._period = period

    def is_due(self, now: float) -> bool:
        """Return whether the joint state that arrived `now` starts a tick. Call once per state."""
        interval = min(now - self._last, self._period)
        self._interval += _INTERVAL_SMOOTHING * (interval - self._interval)
        self._last = now
        if now < self._earliest:
            return False
        self.start_tick(now)
        return True

    def set_period(self, period: float, now: float) -> None:
        """Change the period. The next tick comes no later than either period would have it."""
        self._period = period
        self._due = min(self._due, now + period)

    def expected_arrival(self, last: float, interval: float) -> float:
        """Return when the next tick's joint state should arrive, if they come every `interval`."""
        return last + max(math.ceil((self._earliest - last) / interval), 1) * interval

    def start_tick(self, now: float) -> None:
        """Schedule the next tick. Ticks lost in a long gap are dropped, not made up in a burst."""
        on_time = now - self._due < self._period * _LATE_FRACTION
        self._due = (self._due if on_time else now) + self._period

    @property
    def _earliest(self) -> float:
        return self._due - max(self._interval / 2, self._period / 10)


class StandbyThrottle:
    """Skips the standby policies' step after a slow tick, so that the next tick is not late."""

    def __init__(self) -> None:
        self._skipped = 0

    def allows_step(self, tick_seconds: float, period: float) -> bool:
        """Return whether they may step after a tick that took this long. Call once per tick."""
        slow = tick_seconds > _SLOW_TICK_FRACTION * period
        self._skipped = self._skipped + 1 if slow and self._skipped < _MAX_SKIPPED_TICKS else 0
        return not self._skipped
