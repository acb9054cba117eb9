"""The journal: every event that a runtime handled and its output, with periodic snapshots.

A journal is a series of JSON pages. A page has its `format`, its number (`page`), the runtime's
time (`now`, in s) and counters, its `events`, and perhaps a `snapshot` of the state after them.
An event is `[kind, time, fields, output]`; see event_codec.py.
"""

import json
import math
from collections.abc import Callable, Mapping
from typing import Any, Generic

from sim2real_ros.core.errors import NewerFormatError
from sim2real_ros.inputs.image_sensor import FrameSensor
from sim2real_ros.inputs.sensor_kind import SensorKind
from sim2real_ros.recording.event_codec import encode_event, encode_output
from sim2real_ros.recording.migration.format_3 import add_format_3_state
from sim2real_ros.recording.migration.format_4 import add_format_4_state
from sim2real_ros.recording.migration.pages import migrate_page
from sim2real_ros.recording.snapshot import Snapshot, SnapshotCodec, SnapshotError
from sim2real_ros.runtime.events import Event, JournalledRuntime, Output, SwapRequested

JOURNAL_FORMAT = 4
PAGE_SECONDS = 0.1
# The time between snapshots while the robot is enabled. Each enable takes a snapshot too.
SNAPSHOT_SECONDS = 5.0
# The same at rest, and with named cameras, of whose frames an incident holds only a few seconds.
_FREQUENT_SNAPSHOT_SECONDS = 1.0
# This many events are encoded in well under a millisecond, which fits between two fast ticks.
_FULL_PAGE_EVENTS = 48
# A page has no cycles, and the check for them slows every list and dictionary.
_ENCODER = json.JSONEncoder(check_circular=False)


def read_page(text: str) -> dict[str, Any]:
    """Parse a page of this format or an earlier one, and return it in this format."""
    page: dict[str, Any] = json.loads(text)
    if page["format"] == 1:
        page = migrate_page(page)
    if page["format"] == 2:
        page = add_format_3_state(page)
    if page["format"] == 3:
        page = add_format_4_state(page)
    if page["format"] != JOURNAL_FORMAT:
        raise NewerFormatError(f"it is in format {page['format']!r}. Upgrade sim2real_ros.")
    return page


class Journal(Generic[Output]):
    """Passes events to a runtime, and records them so that a replay can repeat the run.

    `handle` only notes the event. The encoding is done by `publish_page`, which is best called
    just after a tick. `problem` says why a snapshot could not be taken.

    Args:
        runtime: It must not have handled any event yet.
        sensors: The kind of each sensor, by name.
        publish: Takes each page. With None, nothing is recorded.
    """

    def __init__(
        self,
        runtime: JournalledRuntime[Output],
        sensors: Mapping[str, SensorKind],
        publish: Callable[[str], object] | None,
    ) -> None:
        self._runtime, self._sensors, self._publish = runtime, sensors, publish
        self._snapshots = SnapshotCodec(runtime) if publish else None
        self._entries: list[tuple[Event, float, Any]] = []
        self._has_named_cameras = any(isinstance(kind, FrameSensor) for kind in sensors.values())
        self._page_number = 0
        self._was_enabled = False
        self._published_at = self._snapshot_at = -math.inf
        self.problem: str | None = None

    def handle(self, event: Event, now: float) -> Output | None:
        """Return the runtime's output for an event. An exception is recorded and raised again."""
        if self._snapshots is None:
            return self._runtime.handle(event, now)
        if not self._page_number:
            self.publish_page(now)
        if isinstance(event, SwapRequested):
            self._snapshots.register_policy(event.candidate.origin, event.candidate)
        try:
            output = self._runtime.handle(event, now)
        except Exception as error:
            self._entries.append((event, now, error))
            raise
        for side_event in self._runtime.side_events:
            self._entries.append((side_event, now, None))
        self._entries.append((event, now, output))
        return output

    def publish_page(self, now: float, after: float = PAGE_SECONDS) -> None:
        """Publish the noted events, if the page is full or the last one is `after` seconds old."""
        due = now - self._published_at >= after or len(self._entries) >= _FULL_PAGE_EVENTS
        if self._publish is None or not due:
            return
        entries, self._entries = self._entries, []
        page = {"format": JOURNAL_FORMAT, "page": self._page_number, "now": now}
        events = [
            (event.kind, time, encode_event(event, self._sensors), encode_output(output))
            for event, time, output in entries
        ]
        self._page_number += 1
        self._published_at = now
        content = {"events": events, "snapshot": self._snapshot_if_due(now)}
        self._publish(_ENCODER.encode(page | self._runtime.totals | content))

    def _snapshot_if_due(self, now: float) -> Snapshot | None:
        enabled = self._runtime.guard_state.enabled
        just_enabled = enabled and not self._was_enabled
        self._was_enabled = enabled
        seldom = enabled and not self._has_named_cameras
        period = SNAPSHOT_SECONDS if seldom else _FREQUENT_SNAPSHOT_SECONDS
        if self._snapshots is None or now - self._snapshot_at < (0.0 if just_enabled else period):
            return None
        self._snapshot_at = now
        try:
            return self._snapshots.take(self._runtime)
        except SnapshotError as error:
            self.problem = f"incidents will not replay: in a plug-in's state or memory, {error}"
            return None
