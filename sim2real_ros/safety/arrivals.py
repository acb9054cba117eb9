"""When each source was heard, on the caller's clock. A stamp only identifies a joint state."""

import math
import statistics
from collections import deque
from itertools import pairwise

_REMEMBERED_TIMES = 32
# No setpoint may be older than this, in s.
_OLDEST = 2.0


class ArrivalTimes:
    def __init__(self, sources: list[str]) -> None:
        self._times = {name: deque[float](maxlen=_REMEMBERED_TIMES) for name in sources}
        self._stamps: deque[tuple[int, float]] = deque()

    def record(self, source: str, at: float) -> None:
        """A time before the newest one changes nothing, and nor does a source that is not used."""
        if source in self._times and self.age(source, at) >= 0:
            self._times[source].append(at)

    def record_stamp(self, stamp: int, now: float) -> None:
        self._stamps.appendleft((stamp, now))
        while now - self._stamps[-1][1] > _OLDEST:
            self._stamps.pop()

    def arrival_of_stamp(self, stamp: int | None) -> float:
        """With queues of depth 1 the policy may have seen a state that the guard missed."""
        if stamp is None:
            return -math.inf
        return next((arrival for known, arrival in self._stamps if known <= stamp), -math.inf)

    def age(self, source: str, now: float) -> float:
        times = self._times[source]
        return now - times[-1] if times else math.inf

    def ages(self, now: float) -> dict[str, float]:
        return {source: self.age(source, now) for source in self._times}

    def median_interval(self, source: str) -> float:
        """The usual time between its messages; zero until that is known."""
        gaps = [later - earlier for earlier, later in pairwise(self._times.get(source, ()))]
        return statistics.median(gaps) if gaps else 0.0
