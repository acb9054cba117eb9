"""The clock of a node that was started with `use_sim_time`."""

import math
import time

# Between /clock messages, time advances at this fraction of wall time, so no two times are equal.
_CREEP_RATE = 1e-3


class SimTime:
    """A monotonic clock (s) that advances by the forward steps of a simulator's /clock.

    Once /clock has stood still for `max_pause` (s), it runs on at the rate of wall time: a dead
    simulator must not suspend the deadlines of a moving robot. `wall` is always `time.monotonic()`.
    """

    def __init__(self, max_pause: float, wall: float) -> None:
        self._max_pause = max_pause
        self._last_reading = math.inf
        self._time_at_step = wall
        self._stepped_at = wall - max_pause

    def on_clock(self, reading: float, wall: float) -> None:
        """Take the time (s) of a /clock message. A step backwards is ignored."""
        step = reading - self._last_reading
        self._last_reading = reading
        if step > 0:
            self._time_at_step, self._stepped_at = self.at(wall) + step, wall

    def seconds_stalled(self, wall: float) -> float:
        """Return the wall time since /clock last advanced."""
        return wall - self._stepped_at

    def at(self, wall: float) -> float:
        """Return this clock's time at a wall time."""
        stalled = self.seconds_stalled(wall)
        return self._time_at_step + _CREEP_RATE * stalled + max(stalled - self._max_pause, 0.0)

    def now(self) -> float:
        """Return this clock's current time."""
        return self.at(time.monotonic())
