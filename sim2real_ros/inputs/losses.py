"""Counting the messages of a sensor that were sent but never taken."""

import statistics
from collections import deque

_RECENT_MESSAGES = 60
_MIN_RECENT_LOSSES = 5  # fewer are not worth a warning
_MAX_LOST_SHARE = 0.1


class LossCounter:
    """Counts lost messages from the gaps in their publisher's sequence numbers.

    ROS 2 Humble has no such numbers. The gaps in the stamps then serve, which show only a loss of
    less than half of the messages.

    Attributes:
        received: How many messages have arrived.
        lost: How many are missing between them.
    """

    def __init__(self) -> None:
        self.received = self.lost = 0
        self._last: int | None = None
        self._stamp_steps: deque[int] = deque(maxlen=_RECENT_MESSAGES)
        self._recent_losses: deque[int] = deque(maxlen=_RECENT_MESSAGES)

    def restart(self) -> None:
        """Count no gap before the next message, since it may be from another publisher."""
        self._last = None

    def add(self, sequence: int | None, stamp: int) -> None:
        """Add a message, with its sequence number if it has one, and its stamp (ns)."""
        position = stamp if sequence is None else sequence
        step = 0 if self._last is None else position - self._last
        self._last = position
        if sequence is None and step > 0:
            self._stamp_steps.append(step)
            step = round(step / statistics.median_low(self._stamp_steps))
        gap = max(step - 1, 0)
        self._recent_losses.append(gap)
        self.received += 1
        self.lost += gap

    def drop(self) -> None:
        """Count a message as lost that did arrive, but was replaced before it could be decoded."""
        self._recent_losses[-1] += 1
        self.received -= 1
        self.lost += 1

    @property
    def recent_share(self) -> float:
        """The share of the recent messages that was lost, or zero if that is slight."""
        lost = sum(self._recent_losses)
        share = lost / (lost + len(self._recent_losses)) if lost >= _MIN_RECENT_LOSSES else 0.0
        return share if share > _MAX_LOST_SHARE else 0.0
