"""Finds an emergency stop that has fallen silent."""

import math
import statistics
from collections import deque
from itertools import pairwise

from sim2real_ros.core.state import snapshot_state

# Of a faster publisher's messages, and of the copies of one message, only one in this time counts.
_MIN_INTERVAL_SECONDS = 0.1875
_MAX_INTERVAL_SECONDS = 2.5  # messages that are further apart are not periodic
_PERIODIC_MESSAGES = 8  # a publisher that has sent this many with no new press is periodic,
_SILENT_INTERVALS = 3.5  # and is lost after this many of its intervals


@snapshot_state("estop_repeats")
class EstopRepeats:
    """Finds the silence of an e-stop that has been saying false periodically.

    DDS keeps a killed or unplugged publisher in the graph for its whole lease, so silence is the
    first sign of its loss. A button that publishes only on a change may be silent for any time.
    """

    _times: deque[float]
    _heard_at: float = -math.inf
    _timeout: float = math.inf

    def __init__(self) -> None:
        self._times = deque(maxlen=_PERIODIC_MESSAGES)

    def on_message(self, pressed: bool, now: float) -> None:
        """Note a message."""
        times = self._times
        # After a pause it may be another publisher, which need not be periodic.
        if pressed or now - self._heard_at > min(self._timeout, _MAX_INTERVAL_SECONDS):
            times.clear()
            self._timeout = math.inf
        self._heard_at = now
        if not times or now - times[-1] >= _MIN_INTERVAL_SECONDS:
            times.append(now)
        if len(times) == times.maxlen:
            intervals = (later - earlier for earlier, later in pairwise(times))
            self._timeout = _SILENT_INTERVALS * statistics.median(intervals)

    def silence(self, now: float) -> tuple[float, float]:
        """Return the time (s) since the last message, and the longest that it may be."""
        return now - self._heard_at, self._timeout
