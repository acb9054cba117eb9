"""Writes messages to a run's bags: the continuous ones, and an incident around each failure."""

import math
import shutil
import threading
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from pathlib import Path

from sim2real_ros.config.deployment import RecordSection
from sim2real_ros.core.errors import InputError
from sim2real_ros.recording import run_folder
from sim2real_ros.recording.bag_writer import BagWriter, Channel
from sim2real_ros.recording.digest import DigestWriter
from sim2real_ros.recording.digest_file import DigestFile
from sim2real_ros.recording.history import Message
from sim2real_ros.recording.incident import Incident
from sim2real_ros.recording.incident_recorder import RETRY_NS, IncidentRecorder
from sim2real_ros.recording.losses import LossLog, describe_cause
from sim2real_ros.recording.ownership import RunOwner
from sim2real_ros.recording.quota import enforce_quota

# The quota is enforced whenever this fraction of it has been written.
_QUOTA_CHECK_FRACTION = 0.02
_QUEUE_POLL_SECONDS = 0.05
_FLUSH_SECONDS = 0.25
_MAX_QUEUED_BYTES = 128e6
# The memory that a queued message takes beside its content.
_QUEUE_ENTRY_BYTES = 200


class Recorder:
    """Writes one run's bags, incidents and digest, within the quota. Times are in ns.

    Disk errors are never raised. What they cost is noted in the run's list of losses.

    Args:
        run: The run folder.
        settings: The deployment's `record` section.
        digest: Summarises the messages, if given.
        write_setup: Archives the set-up, if that is still to do. It is called until it succeeds.

    Attributes:
        incidents: The part that writes the incidents.
        dropped_count: The messages that are missing from the continuous bags.
        over_quota: Whether the quota is exceeded, and nothing more may be removed.
    """

    def __init__(
        self,
        run: Path,
        settings: RecordSection,
        digest: DigestWriter | None = None,
        write_setup: Callable[[], None] | None = None,
    ) -> None:
        self._run, self._settings, self._digest = run, settings, digest
        self._write_setup = write_setup
        self._losses = LossLog(run)
        self._losses.save()
        self._digest_file = DigestFile(run, self._losses)
        self.incidents = IncidentRecorder(run, settings, self._losses)
        self._bag: BagWriter | None = None
        self._bag_problem: str | None = None
        self._bag_cause = ""
        self._setup_problem: str | None = None
        self._setup_failed_at: int | None = None
        self._retry_at = self._setup_retry_at = self._flushed_at = 0
        self._unnoted_drops = self._incident_bytes = 0
        self._bytes_since_quota_check = math.inf
        self.message_count = self.dropped_count = 0
        self.over_quota = False

    @property
    def problem(self) -> str | None:
        """What cannot be written at present, if anything."""
        return self._setup_problem or self.incidents.problem or self._bag_problem

    def write(self, channel: Channel, content: bytes, now: int) -> None:
        """Record a serialised message in the continuous bag and in every open incident."""
        self.message_count += 1
        self._flushed_at = self._flushed_at or now
        if self._digest:
            self._digest.add(channel, content, now)
        self.incidents.add((channel, content, now))
        if self._settings.continuous:
            self._write_continuous(channel, content, now)

    def begin_incident(self, reason: str, now: int, cause: str | None = None) -> Incident:
        """Begin an incident with the recent messages, or return the open one of that reason."""
        return self.incidents.begin(reason, cause, now)

    def note_gap(self, cause: str, start: int, end: int, messages: int = 0) -> None:
        """Note that messages of this span of time never got here. Their number may be unknown."""
        self._losses.add("bag", cause, start, end, messages)
        self.incidents.note_gap(cause, start, end, messages)

    def flush(self, now: int, closing: bool = False) -> None:
        """Make all messages so far survive a kill, and close what is complete, or everything."""
        if self._write_setup and (closing or now >= self._setup_retry_at):
            self._archive(self._write_setup, now)
        self.incidents.flush(now, closing)
        if self._bag:
            self._flush_continuous(self._bag, now, closing)
        if self._digest:
            self._digest_file.append(self._digest.take_line(closing), now)
        if closing:
            self._digest_file.close(now)
        if self._unnoted_drops:
            self._losses.add("bag", self._bag_cause, self._flushed_at, now, self._unnoted_drops)
        self._unnoted_drops, self._flushed_at = 0, now
        self._losses.save()
        self._keep_quota(closing)

    def _archive(self, write_setup: Callable[[], None], now: int) -> None:
        try:
            write_setup()
        except (OSError, InputError) as error:
            self._setup_problem = f"this run will not replay, as its set-up was not copied: {error}"
            self._setup_retry_at = now + RETRY_NS
            if self._setup_failed_at is None:
                self._setup_failed_at = now
                self._losses.add("setup", describe_cause(error), now, now)
            return
        self._write_setup = self._setup_problem = None
        if self._setup_failed_at is not None:
            self._losses.discard("setup", self._setup_failed_at)

    def _keep_quota(self, closing: bool) -> None:
        self._bytes_since_quota_check += self.incidents.written_bytes - self._incident_bytes
        self._incident_bytes = self.incidents.written_bytes
        quota = self._settings.quota_bytes
        due = closing or self._bytes_since_quota_check > _QUOTA_CHECK_FRACTION * quota
        if due and (owner := RunOwner.of_run(self._run)):
            self._bytes_since_quota_check = 0
            self.over_quota = enforce_quota(self._run.parent, owner, quota) > quota

    def _write_continuous(self, channel: Channel, content: bytes, now: int) -> None:
        if self._bag is None and now < self._retry_at:
            self._count_drops(1)
            return
        try:
            self._bag = self._bag or BagWriter(run_folder.next_bag_folder(self._run))
            self._bag.write(channel, content, now)
        except OSError as error:
            self._count_drops(self._bag is None)
            self._abandon_continuous(error, now)

    def _flush_continuous(self, bag: BagWriter, now: int, closing: bool) -> None:
        size_before = bag.size
        # An open bag cannot be removed, so it must stay a small part of the quota.
        max_size = min(self._settings.split_bytes, self._settings.quota_bytes / 4)
        try:
            bag.flush()
            if closing or bag.size >= max_size:
                bag.close()
                self._bag = None
        except OSError as error:
            self._abandon_continuous(error, now)
            return
        self._bytes_since_quota_check += bag.size - size_before
        self.incidents.room.measure_compression(bag)
        self._bag_problem = None

    def _abandon_continuous(self, error: OSError, now: int) -> None:
        """Give up the open bag. What has reached the disk stays, as after a kill."""
        if self._bag:
            self._count_drops(self._bag.abandon())
            if not self._bag.flushed_count:
                shutil.rmtree(self._bag.folder, ignore_errors=True)
        if self._bag_problem is None:
            self._bytes_since_quota_check = math.inf
        self._bag = None
        self._retry_at = now + RETRY_NS
        self._bag_problem = f"cannot write to {self._run} ({error.strerror})"
        self._bag_cause = describe_cause(error)

    def _count_drops(self, count: int) -> None:
        self.dropped_count += count
        self._unnoted_drops += count


class RecorderThread:
    """Runs a Recorder on its own thread, so that a slow disk never blocks the caller.

    Up to `limit` bytes are queued. Further messages are dropped and counted in `overflow_count`.
    Only one thread may call the methods. Messages are timed by the monotonic clock, offset once
    to the Unix epoch, so that a step of the wall clock cannot disorder a bag.
    """

    def __init__(self, recorder: Recorder, limit: float = _MAX_QUEUED_BYTES) -> None:
        self.recorder, self._limit = recorder, limit
        self._epoch = time.time_ns() - time.monotonic_ns()
        self._queue: deque[Message | Callable[[], object]] = deque()
        # Each total has one writing thread, so no lock is needed.
        self._bytes_queued = self._bytes_written = 0
        self.overflow_count = self._noted_overflows = 0
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._write_until_closed, daemon=True)
        self._thread.start()

    @property
    def alive(self) -> bool:
        """Whether the writing thread is running."""
        return self._thread.is_alive()

    def now(self) -> int:
        """Return the time (ns) by the bags' clock."""
        return self._epoch + time.monotonic_ns()

    def write(self, channel: Channel, content: bytes) -> None:
        """Queue a serialised message that has just arrived."""
        if self._bytes_queued - self._bytes_written + len(content) > self._limit:
            self.overflow_count += 1
            return
        self._bytes_queued += len(content) + _QUEUE_ENTRY_BYTES
        self._queue.append((channel, content, self.now()))

    def begin_incident(self, reason: str, cause: str | None = None) -> Future[Incident]:
        """Queue an incident. The future completes when it has begun, not when it is done."""
        begun: Future[Incident] = Future()
        begin = partial(self.recorder.begin_incident, reason, self.now(), cause)
        self._queue.append(lambda: begun.set_result(begin()))
        return begun

    def note_gap(self, cause: str, start: int) -> None:
        """Note that messages from `start` (ns) until now may never have arrived."""
        self._queue.append(partial(self.recorder.note_gap, cause, start, self.now()))

    def note_received(self, until: int) -> None:
        """Note that whatever was published before a time (ns) has been passed to `write`."""
        self._queue.append(partial(self.recorder.incidents.note_received, until))

    def close(self) -> None:
        """Write what is queued, close every bag and end the thread."""
        self._closing.set()
        self._thread.join()

    def _write_until_closed(self) -> None:
        flushed_at = 0
        while not self._closing.wait(0 if self._queue else _QUEUE_POLL_SECONDS):
            now = self._drain()
            if now - flushed_at >= _FLUSH_SECONDS * 1e9:
                self.recorder.flush(flushed_at := now)
        self.recorder.flush(self._drain(), closing=True)

    def _drain(self) -> int:
        """Write what is queued. Return the time (ns) up to which everything is written."""
        now = self.now()
        for _ in range(len(self._queue)):
            entry = self._queue.popleft()
            if isinstance(entry, tuple):
                self.recorder.write(*entry)
                self._bytes_written += len(entry[1]) + _QUEUE_ENTRY_BYTES
            else:
                entry()
        if dropped := self.overflow_count - self._noted_overflows:
            self._noted_overflows += dropped
            self.recorder.note_gap("the disk was too slow", now, self.now(), dropped)
        return now
