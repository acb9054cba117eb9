"""One node's events through the live code again, each answer beside the recorded one."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from sim2real_ros.core.errors import InputError
from sim2real_ros.recording.event_codec import (
    NEWCOMERS,
    REFERRED,
    OutputRecord,
    encode_output,
    read_value,
)
from sim2real_ros.recording.snapshot import SnapshotCodec, SnapshotError
from sim2real_ros.tools.replay.journal_reader import JournalPage, JournalReader, MissingBundleError


@dataclass
class ReplayStep:
    """`time` is in ns. `changed` is the topic of a message that is not the one that was used.

    Unless it was `replayed`, only what was `recorded` is known.
    """

    kind: str
    now: float
    time: int
    recorded: OutputRecord | None
    value: Any = None
    output: OutputRecord | None = None
    changed: str | None = None
    replayed: bool = False


@dataclass
class Gap:
    """In ns. `end` is None if no snapshot came after it."""

    start: int
    cause: str
    end: int | None = None


class Replayer:
    """`station` is None before the first snapshot, and from a gap until the next."""

    def __init__(self, feed: JournalReader, fresh: object, anchored: bool = False) -> None:
        """An `anchored` one goes back to every snapshot, so that small errors do not add up."""
        self.reader, self._anchored = feed, anchored
        self.snapshots = SnapshotCodec(fresh, feed.bundles.load_policy)
        self.runtime: Any = None
        self.on_restore: Callable[[JournalPage], None] = lambda page: None
        self.gaps: list[Gap] = []
        # How often the node has started anew, as it does for each episode of `eval`.
        self.starts = 0
        self._under_way = False

    def steps(self) -> Iterator[ReplayStep]:
        expected, last = 0, 0
        for page in self.reader.pages():
            if page.number != expected:
                # Page 0 is of a node that has just started, or of a new episode.
                self._lose(last, "pages of the journal are missing" if page.number else None)
            expected, last = page.number + 1, page.time
            self.starts += page.number == 0
            try:
                for event in page.events:
                    yield self._step(page, *event)
                self._under_way |= self.runtime is not None and self.runtime.guard_state.enabled
                if page.snapshot and (self.runtime is None or self._anchored):
                    self._restore(page)
            except (SnapshotError, ValueError, TypeError, KeyError, OverflowError) as error:
                raise InputError(
                    f"the journal does not fit the run's set-up ({error}). Copy the run again; "
                    "a walker's also needs MuJoCo, and a plug-in's that plug-in."
                ) from None

    def _restore(self, page: JournalPage) -> None:
        try:
            self.runtime = self.snapshots.restore(page.snapshot)
        except MissingBundleError as error:
            self._lose(page.time, str(error))
            return
        if not callable(getattr(self.runtime, "apply", None)):
            raise SnapshotError("no station")
        if self.gaps and self.gaps[-1].end is None:
            self.gaps[-1].end = page.time
        self.on_restore(page)

    def _lose(self, time: int, cause: str | None) -> None:
        """A recording's ragged beginning, before the robot first moves, is no gap."""
        if cause and self.runtime is not None and self._under_way:
            self.gaps.append(Gap(time, cause))
        self.runtime = None

    def _step(
        self, page: JournalPage, kind: str, now: float, written: Any, recorded: Any
    ) -> ReplayStep:
        step = ReplayStep(kind, now, page.bag_time(now), recorded and dict(recorded))
        if self.runtime is None:
            return step
        if kind in NEWCOMERS:
            try:
                step.value = self.reader.bundles.load_policy(*written)
            except MissingBundleError as error:
                self._lose(step.time, str(error))
                return step
            self.snapshots.register_policy(step.value.origin, step.value)
        elif kind not in REFERRED:
            step.value = read_value(kind, written)
        elif found := self.reader.find_message(kind, written[0], written[1], step.time):
            step.value, step.changed = found[0], None if found[1] else self.reader.topics[kind]
        else:
            # Nor is its ragged end.
            ending = self.reader.exhausted and self.reader.ended - step.time < 1e9
            cause = f"a message on {self.reader.topics[kind]} is missing"
            self._lose(step.time, None if ending else cause)
            return step
        step.output, step.replayed = recompute_output(self.runtime, step), True
        return step


def recompute_output(station: Any, step: ReplayStep) -> OutputRecord | None:
    """An exception is an answer too: the node met the same one."""
    try:
        return encode_output(station.apply(step.kind, step.now, step.value))
    except Exception as error:
        return encode_output(error)
