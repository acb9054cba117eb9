"""Every event of a station and its answer, in order, with a snapshot now and then."""

import json
import math
from collections.abc import Callable, Sequence
from typing import Any, Generic, Protocol, TypeVar

from sim2real_ros.recording.event_codec import NEWCOMERS, encode_output, write_value
from sim2real_ros.recording.snapshot import SnapshotCodec, SnapshotError
from sim2real_ros.safety.states import GuardState

JOURNAL_FORMAT = 1
# The time (s) between pages, and between snapshots: of a robot that moves, and of one at rest.
# Each start gets one too.
PAGE_SECONDS, SNAPSHOT_SECONDS, _RESTING_SECONDS = 0.1, 5.0, 1.0
# So many events are written in well under a millisecond, and so fit between two fast ticks.
_FULL = 48

Result = TypeVar("Result", covariant=True)


class Station(Protocol[Result]):
    @property
    def guard_state(self) -> GuardState: ...

    @property
    def side_events(self) -> Sequence[tuple[str, Any]]:
        """Events that the last one met on its way. They are written before it."""

    @property
    def totals(self) -> dict[str, Any]:
        """What it has counted so far, which each page repeats."""

    def apply(self, kind: str, now: float, value: Any) -> Result: ...


class Journal(Generic[Result]):
    """`call` only notes an event. The work is in `turn_page`, which belongs just after a tick."""

    def __init__(self, station: Station[Result], publish: Callable[[str], object] | None) -> None:
        """The station must be fresh. With no `publish`, nothing is kept."""
        self._station, self._publish = station, publish
        self._snapshots = SnapshotCodec(station) if publish else None
        self._events: list[tuple[str, float, Any, int, Any]] = []
        self._pages, self._moving = 0, False
        self._turned_at = self._snapshot_at = -math.inf
        self.problem: str | None = None

    def call(self, kind: str, now: float, value: Any = None, stamp: int = 0) -> Result:
        """`stamp` is that of the message behind the value."""
        if self._publish is None:
            return self._station.apply(kind, now, value)
        if not self._pages:
            self.publish_page(now)
        if self._snapshots and kind in NEWCOMERS:
            self._snapshots.register_policy(value.origin, value)
        try:
            result = self._station.apply(kind, now, value)
        except Exception as error:
            self._events.append((kind, now, value, stamp, error))
            raise
        for surprise, detail in self._station.side_events:
            self._events.append((surprise, now, detail, 0, None))
        self._events.append((kind, now, value, stamp, result))
        return result

    def publish_page(self, now: float, after: float = PAGE_SECONDS) -> None:
        """Unless it is younger than `after`, and not full. A snapshot follows its events."""
        if self._publish is None or (now - self._turned_at < after and len(self._events) < _FULL):
            return
        noted, self._events = self._events, []
        page = {"format": JOURNAL_FORMAT, "page": self._pages, "now": now} | self._station.totals
        events = [
            (kind, at, write_value(kind, value, stamp), encode_output(result))
            for kind, at, value, stamp, result in noted
        ]
        self._pages, self._turned_at = self._pages + 1, now
        self._publish(json.dumps(page | {"events": events, "snapshot": self._snapshot(now)}))

    def _snapshot(self, now: float) -> Any:
        moved, self._moving = self._moving, self._station.guard_state.enabled
        period = (SNAPSHOT_SECONDS if moved else 0.0) if self._moving else _RESTING_SECONDS
        if self._snapshots is None or now - self._snapshot_at < period:
            return None
        self._snapshot_at = now
        try:
            return self._snapshots.take(self._station)
        except SnapshotError as error:
            self.problem = f"incidents will not replay: in a term's memory, {error}"
            return None
