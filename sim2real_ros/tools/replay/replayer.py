"""Feeds one node's recorded events to its runtime, and pairs each output with the recorded one."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

from sim2real_ros.config.loaded import LoadedDeployment
from sim2real_ros.core.errors import InputError
from sim2real_ros.inputs.pose_sensor import FramePlacement
from sim2real_ros.recording.bag_topics import WEIGHTS
from sim2real_ros.recording.event_codec import OutputRecord, decode_event, encode_output
from sim2real_ros.recording.recorded_run import RecordedRun
from sim2real_ros.recording.snapshot import MALFORMED, SnapshotCodec, SnapshotError
from sim2real_ros.runtime import events
from sim2real_ros.runtime.guard_runtime import GuardRuntime
from sim2real_ros.runtime.policy_runtime import PolicyRuntime
from sim2real_ros.tools.replay.journal_reader import JournalPage, JournalReader, MissingBundleError

# Topics do not end together, so a message that is missing this close to the end is no gap.
_END_MARGIN_NS = 1e9


@contextmanager
def refuse_unfit_journal() -> Iterator[None]:
    """Turn the errors that a journal's wrong or missing values cause into one InputError."""
    try:
        yield
    except (SnapshotError, *MALFORMED) as error:
        raise InputError(
            f"the journal does not fit the run's set-up ({error}). Copy the run again, and "
            "install any plug-in that it used; a walker's also needs MuJoCo."
        ) from None


@dataclass
class ReplayStep:
    """One event of a journal, at `now` on the node's clock (s) and `time` on the bag's (ns).

    Attributes:
        recorded: The output in the journal.
        event: None if it was not replayed: before the first snapshot, or in a gap.
        output: The recomputed output.
        changed_topic: Set if the message in the bag differs from the one that the node used.
    """

    kind: str
    now: float
    time: int
    recorded: OutputRecord | None
    event: events.Event | None = None
    output: OutputRecord | None = None
    changed_topic: str | None = None


@dataclass
class Gap:
    """A time (ns) that cannot be replayed. `end` is None if no snapshot follows it."""

    start: int
    cause: str
    end: int | None = None


class Replayer:
    """Replays the journal of the "policy" or "guard" node, from its first snapshot.

    With `restore_all` it restores every later snapshot too, so that rounding errors do not add up.

    Attributes:
        runtime: None before the first snapshot, and from a gap until the next snapshot.
        on_page: Called with each page, before its events.
        on_snapshot: Called after the events of each page whose snapshot the runtime has reached.
        starts: How often the node has started, as it does for each episode of `eval`.
    """

    def __init__(
        self, recording: RecordedRun, loaded: LoadedDeployment, node: str, restore_all: bool = False
    ) -> None:
        self.reader = JournalReader(recording, loaded, node)
        fresh = (PolicyRuntime if node == "policy" else GuardRuntime)(loaded)
        self.snapshots = SnapshotCodec(fresh, self.reader.bundles.load_policy)
        self._restore_all = restore_all
        self.runtime: Any = None
        self.on_page: Callable[[JournalPage], None] = lambda page: None
        self.on_snapshot: Callable[[JournalPage], None] = lambda page: None
        self.gaps: list[Gap] = []
        self.starts = 0
        self._has_been_enabled = False

    def steps(self) -> Iterator[ReplayStep]:
        """Yield a step for each event. Raise InputError if the journal does not fit the set-up."""
        next_number = last_time = 0
        for page in self.reader.pages():
            if page.number != next_number:
                # Page 0 is from a node that has just started, or from a new episode of `eval`.
                cause = "pages of the journal are missing" if page.number else None
                self._suspend(last_time, cause)
            next_number, last_time = page.number + 1, page.time
            self.starts += page.number == 0
            with refuse_unfit_journal():
                self.on_page(page)
                for entry in page.events:
                    yield self._step(page, *entry)
                self._has_been_enabled |= bool(self.runtime and self.runtime.guard_state.enabled)
                if page.snapshot and (self.runtime is None or self._restore_all):
                    self.restore(page)
                if page.snapshot and self.runtime:
                    self.on_snapshot(page)

    def restore(self, page: JournalPage) -> None:
        """Continue from a page's snapshot, or suspend the replay if the run lacks a part of it."""
        try:
            runtime = self.snapshots.restore(page.snapshot)
        except MissingBundleError as error:
            self._suspend(page.time, str(error))
            return
        if isinstance(runtime, PolicyRuntime) and (lost := self._restore_frames(runtime, page)):
            self._suspend(page.time, f"a message on {self.reader.topics[lost[0]]} is missing")
            return
        self.runtime = runtime
        if self.gaps and self.gaps[-1].end is None:
            self.gaps[-1].end = page.time

    def _restore_frames(self, runtime: PolicyRuntime, page: JournalPage) -> list[str]:
        """Find a snapshot's camera frames in the bag. Return the fresh ones that are not there."""
        inputs, required = runtime.inputs, runtime.live_policy.required_inputs
        stale = inputs.missing(page.now, required)
        found = {
            name: self.reader.find_message((name, frame.stamp, frame.checksum), page.time)
            for name, frame in inputs.frames.items()
        }
        inputs.restore_frames({name: x.value for name, x in found.items() if x})
        return [name for name in inputs.missing(page.now, required) if name not in stale]

    def _suspend(self, time: int, cause: str | None) -> None:
        """Stop until the next snapshot. What is missing before the first enable is no gap."""
        if cause and self.runtime and self._has_been_enabled:
            self.gaps.append(Gap(time, cause))
        self.runtime = None

    def _step(
        self, page: JournalPage, kind: str, now: float, fields: Any, recorded: Any
    ) -> ReplayStep:
        step = ReplayStep(kind, now, page.bag_time(now), recorded and dict(recorded))
        if self.runtime and (event := self._rebuild_event(step, fields)):
            step.event, step.output = event, recompute_output(self.runtime, event, now)
        return step

    def _rebuild_event(self, step: ReplayStep, fields: Any) -> events.Event | None:
        """Return the step's event, or suspend the replay if something that it needs is missing."""
        event_type = events.EVENT_TYPES[step.kind]
        if event_type is events.SensorReading:
            source, stamp = fields["source"], fields["stamp"]
            value = self._find_value(step, (source, stamp, fields["checksum"]))
            if value is not None and "placement" in fields:
                value = replace(value, placement=FramePlacement(*fields["placement"]))
            return None if value is None else events.SensorReading(source, value, stamp)
        if event_type is events.WeightsOffered:
            value = self._find_value(step, (WEIGHTS, fields["version"], fields["checksum"]))
            return None if value is None else events.WeightsOffered(value)
        if not issubclass(event_type, events.SwapRequested):
            return decode_event(step.kind, fields)
        try:
            candidate = self.reader.bundles.load_policy(fields["origin"], fields["name"])
        except MissingBundleError as error:
            self._suspend(step.time, str(error))
            return None
        self.snapshots.register_policy(candidate.origin, candidate)
        return event_type(candidate)

    def _find_value(self, step: ReplayStep, key: tuple[str, int, int]) -> Any:
        """Return the value of the message with this source, stamp or version, and checksum."""
        topic = self.reader.topics[key[0]]
        if message := self.reader.find_message(key, step.time):
            step.changed_topic = None if message.key == key else topic
            return message.value
        at_end = self.reader.exhausted and self.reader.ended - step.time < _END_MARGIN_NS
        self._suspend(step.time, None if at_end else f"a message on {topic} is missing")
        return None


def recompute_output(runtime: Any, event: events.Event, now: float) -> OutputRecord | None:
    """Return a runtime's output for an event. An exception is an output too, as it was live."""
    try:
        return encode_output(runtime.handle(event, now))
    except Exception as error:
        return encode_output(error)
