"""When a joint state would have arrived, had its way been free of jitter."""

import math

# The time (s) over which the way's length is averaged, and over which its spread is.
_SMOOTHING, _SPREAD_SMOOTHING = 0.15, 1.0
# Stamps that disagree with arrivals by more than this (s) are of a clock that has stepped.
_STEP = 0.1
_FOLLOW = 0.05


class ArrivalClock:
    """Only differences of stamps are used, so the sender's clock may read anything.

    `jitter` is the standard deviation of the arrivals, and `interval` their usual distance, in s.
    """

    def __init__(self) -> None:
        self._stamp = 0
        self._variance = 0.0
        self.interval = 0.0
        self.arrival_time = -math.inf

    @property
    def jitter(self) -> float:
        return math.sqrt(self._variance)

    def on_arrival(self, stamp: int, now: float) -> float:
        passed, self._stamp = (stamp - self._stamp) / 1e9, stamp
        # Without stamps that advance, the states are taken to be sent at an even pace.
        stamped = passed > 0 and abs(now - self.arrival_time - passed) < _STEP
        if not stamped:
            passed = now - self.arrival_time
        if passed > _STEP + self.interval * 3:
            self.arrival_time = now
            return now
        late = now - self.arrival_time - (passed if stamped else self.interval or passed)
        self.interval += _FOLLOW * (passed - self.interval) if self.interval else passed
        self._variance += min(passed / _SPREAD_SMOOTHING, 1) * (late**2 - self._variance)
        self.arrival_time = now - stamped * late * math.exp(-passed / _SMOOTHING)
        return self.arrival_time
