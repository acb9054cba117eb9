"""Decides from the ROS graph when the publisher of an emergency stop is lost."""

import math
from collections.abc import Hashable, Iterable

# If other publishers remain, one of them has this long to speak, as a periodic one will.
_GRACE_SECONDS = 1.25


class EstopPublishers:
    """Follows the publishers of one e-stop topic.

    A message does not name its publisher, and a killed publisher stays in the graph beside its
    successor. So each message is credited to the publishers that appeared last.
    """

    def __init__(self) -> None:
        self._appeared_at: dict[Hashable, float] = {}
        self._speakers: set[Hashable] = set()
        self._heard = False
        self._missed_at = math.inf

    def on_message(self) -> None:
        """Note a message on the topic."""
        self._heard = True

    def lost(self, publishers: Iterable[Hashable], now: float) -> bool:
        """Take the publishers in the graph at `now` (s). Return True once for each loss."""
        present = self._appeared_at = {key: self._appeared_at.get(key, now) for key in publishers}
        heard, self._heard = self._heard, False
        if heard and present:
            newest = max(present.values())
            self._speakers = {key for key, at in present.items() if at == newest}
        elif heard:
            self._speakers = set()
            return True
        if self._speakers <= present.keys():
            self._missed_at = math.inf
            return False
        self._missed_at = min(self._missed_at, now)
        if present and now - self._missed_at < _GRACE_SECONDS:
            return False
        self._speakers = set()
        return True
