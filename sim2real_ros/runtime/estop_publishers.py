"""Decides from the ROS graph when the publisher of an emergency stop is lost."""

import math
from collections.abc import Hashable, Iterable

# If other publishers remain, one of them has this long to speak, as a periodic one will.
_GRACE_SECONDS = 1.25


class EstopPublishers:
    """Follows the publishers of one e-stop topic.

    A message does not name its publisher, so any that was in the graph at the last message may have
    sent it. If one of those leaves, the e-stop is lost unless another message follows.
    """

    def __init__(self) -> None:
        self._present: set[Hashable] = set()
        self._speakers: set[Hashable] = set()
        self._heard = False
        self._missed_at = math.inf

    def on_message(self) -> None:
        """Note a message on the topic."""
        self._heard = True

    def lost(self, publishers: Iterable[Hashable], now: float) -> bool:
        """Take the publishers in the graph at `now` (s). Return True once for each loss."""
        present = set(publishers)
        before, self._present = self._present, present
        heard, self._heard = self._heard, False
        if heard and present:
            # The message may be the last of a publisher that has left since.
            self._speakers = before | present
            self._missed_at = math.inf
        elif heard:
            self._speakers = set()
            return True
        if self._speakers <= present:
            self._missed_at = math.inf
            return False
        self._missed_at = min(self._missed_at, now)
        if present and now - self._missed_at < _GRACE_SECONDS:
            return False
        self._speakers = set()
        return True
