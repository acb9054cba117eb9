"""Removes the network's jitter from the arrival times of joint states."""

import math
from dataclasses import dataclass

from sim2real_ros.core.state import snapshot_state

_TRANSIT_SMOOTHING_SECONDS = 0.15
_JITTER_SMOOTHING_SECONDS = 1.0
_CLOCK_STEP_SECONDS = 0.1  # stamps that disagree with arrivals by more show a stepped clock
_INTERVAL_GAIN = 0.05


@snapshot_state("arrival_clock")
@dataclass(eq=False)
class ArrivalClock:
    """Estimates when each joint state would have arrived if its transit time were constant.

    Only differences of stamps are used, so the sender's clock may have any offset.

    Attributes:
        interval: The usual time between arrivals, in s; 0 until it is known.
        arrival_time: The jitter-free arrival time of the last joint state, in s.
    """

    interval: float = 0.0
    arrival_time: float = -math.inf
    _stamp: int = 0
    _variance: float = 0.0

    @property
    def jitter(self) -> float:
        """The standard deviation of the arrival times, in s."""
        return math.sqrt(self._variance)

    def on_arrival(self, stamp: int, now: float) -> float:
        """Take a joint state's header stamp (ns), and return its jitter-free arrival time (s)."""
        elapsed = (stamp - self._stamp) / 1e9
        self._stamp = stamp
        # Without stamps that advance, assume that joint states are sent at an even rate.
        stamped = elapsed > 0 and abs(now - self.arrival_time - elapsed) < _CLOCK_STEP_SECONDS
        if not stamped:
            elapsed = now - self.arrival_time
        if elapsed > _CLOCK_STEP_SECONDS + self.interval * 3:
            self.arrival_time = now
            return now
        late = now - self.arrival_time - (elapsed if stamped else self.interval or elapsed)
        self.interval += _INTERVAL_GAIN * (elapsed - self.interval) if self.interval else elapsed
        self._variance += min(elapsed / _JITTER_SMOOTHING_SECONDS, 1) * (late**2 - self._variance)
        self.arrival_time = now - stamped * late * math.exp(-elapsed / _TRANSIT_SMOOTHING_SECONDS)
        return self.arrival_time
