"""Writes messages to a run's bags: the continuous ones, and an incident around each failure."""

import itertools
import math
import shutil
import threading
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from sim2real_ros.config.deployment import RecordSection
from sim2real_ros.core.errors import InputError
from sim2real_ros.recording.archive import copy_archive, copy_setup
from sim2real_ros.recording.bag_writer import BagWriter, Channel
from sim2real_ros.recording.digest import DigestWriter
from sim2real_ros.recording.journal import SNAPSHOT_SECONDS
from sim2real_ros.recording.quota import enforce_quota
from sim2real_ros.recording.run_folder import DIGEST_FILE, INCIDENTS_DIR, next_bag_folder

# The most that is kept of recent messages, with which an incident begins.
_MAX_HISTORY_BYTES = 256e6
# How long after a disk error writing is tried again.
_RETRY_NS = 2_000_000_000
# The quota is enforced whenever this fraction of it has been written.
_QUOTA_CHECK_FRACTION = 0.02
_QUEUE_POLL_SECONDS = 0.05
_FLUSH_SECONDS = 0.25
_MAX_QUEUED_BYTES = 128e6
# The memory that a queued message takes beside its content.
_QUEUE_ENTRY_BYTES = 200

# A channel, a serialised message, and its arrival time (ns).
_Message = tuple[Channel, bytes, int]


@dataclass
class Incident:
    """A self-contained recording of the seconds around a failure, while it is being written.

    It takes messages `until` a time (ns). It is `done` after that, or once it has a `problem`.
    """

    folder: Path
    until: int
    bag: BagWriter | None = None
    problem: str | None = None
    done: bool = False


class Recorder:
    """Writes one run's bags, incidents and digest, within the quota. Times are in ns.

    Disk errors are never raised. The last one is the `problem`, and the messages that were lost
    are counted in `dropped_count`. `over_quota` is set when nothing more may be removed.
    """

    def __init__(
        self, run: Path, settings: RecordSection, digest: DigestWriter | None = None
    ) -> None:
        self._run, self._settings, self._digest = run, settings, digest
        self._bag: BagWriter | None = None
        self._retry_at = 0
        self._history: deque[_Message] = deque()
        self._history_bytes = 0
        # An incident replays from a snapshot, so its history must reach back to one.
        self._history_ns = (settings.before + SNAPSHOT_SECONDS + 0.5) * 1e9
        self._open_incidents: dict[str, Incident] = {}
        self._bytes_since_quota_check = math.inf
        self.message_count = self.dropped_count = self.incident_count = 0
        self.problem: str | None = None
        self.over_quota = False

    def write(self, channel: Channel, content: bytes, now: int) -> None:
        """Record a serialised message in the continuous bag and in every open incident."""
        self.message_count += 1
        if self._digest:
            self._digest.add(channel, content, now)
        self._history.append((channel, content, now))
        self._history_bytes += len(content)
        while self._history and (
            now - self._history[0][2] > self._history_ns or self._history_bytes > _MAX_HISTORY_BYTES
        ):
            self._history_bytes -= len(self._history.popleft()[1])
        for incident in self._open_incidents.values():
            self._try_on_bag(incident, lambda bag: bag.write(channel, content, now))
        if self._settings.continuous:
            self._write_continuous(channel, content, now)

    def begin_incident(self, reason: str, now: int) -> Incident:
        """Begin an incident with the recent messages, or return the open one of that reason."""
        if reason in self._open_incidents:
            return self._open_incidents[reason]
        name = time.strftime("%Y%m%d-%H%M%S", time.gmtime(now / 1e9))
        paths = (self._run / INCIDENTS_DIR / f"{name}-{n}-{reason}" for n in itertools.count(1))
        folder = next(path for path in paths if not path.exists())
        incident = Incident(folder, now + round(self._settings.after * 1e9))
        self._open_incidents[reason] = incident
        try:
            copy_archive(self._run, folder, reason)
            incident.bag = BagWriter(next_bag_folder(folder))
            for message in self._history:
                incident.bag.write(*message)
        except (OSError, InputError) as error:
            self._abandon_incident(incident, error)
        return incident

    def flush(self, now: int, closing: bool = False) -> None:
        """Make all messages so far survive a kill, and close what is complete, or everything."""
        for reason, incident in list(self._open_incidents.items()):
            complete = closing or now >= incident.until
            self._try_on_bag(incident, BagWriter.close if complete else BagWriter.flush)
            if complete and incident.bag:
                with suppress(OSError):
                    copy_setup(self._run, incident.folder)
                self.incident_count += 1
                self._bytes_since_quota_check += incident.bag.size
            if complete:
                self._open_incidents.pop(reason).done = True
        if self._bag:
            self._flush_continuous(self._bag, now, closing)
        if self._digest and (line := self._digest.take_line(closing)):
            self._append_to_digest(line)
        quota = self._settings.quota_bytes
        if closing or self._bytes_since_quota_check > _QUOTA_CHECK_FRACTION * quota:
            self._bytes_since_quota_check = 0
            self.over_quota = enforce_quota(self._run.parent, quota) > quota

    def _append_to_digest(self, line: str) -> None:
        """A line that cannot be written is lost, as the bag's messages then are."""
        with suppress(OSError), (self._run / DIGEST_FILE).open("ab+") as stream:
            # A kill or a full disk may have left the last line without its newline.
            stream.seek(max(stream.tell() - 1, 0))
            stream.write((b"" if stream.read(1) in b"\n" else b"\n") + line.encode())

    def _write_continuous(self, channel: Channel, content: bytes, now: int) -> None:
        if self._bag is None and now < self._retry_at:
            self.dropped_count += 1
            return
        try:
            self._bag = self._bag or BagWriter(next_bag_folder(self._run))
            self._bag.write(channel, content, now)
        except OSError as error:
            self.dropped_count += self._bag is None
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
            self._bytes_since_quota_check += bag.size - size_before
            self.problem = None
        except OSError as error:
            self._abandon_continuous(error, now)

    def _abandon_continuous(self, error: OSError, now: int) -> None:
        """Give up the open bag. What has reached the disk stays, as after a kill."""
        if self._bag:
            self.dropped_count += self._bag.abandon()
            if not self._bag.flushed_count:
                shutil.rmtree(self._bag.folder, ignore_errors=True)
        self._bag = None
        self._retry_at = now + _RETRY_NS
        self._bytes_since_quota_check = math.inf
        self.problem = f"cannot write to {self._run} ({error.strerror})"

    def _try_on_bag(self, incident: Incident, action: Callable[[BagWriter], object]) -> None:
        try:
            if incident.bag:
                action(incident.bag)
        except OSError as error:
            self._abandon_incident(incident, error)

    def _abandon_incident(self, incident: Incident, error: Exception) -> None:
        self.dropped_count += incident.bag.abandon() if incident.bag else 0
        cause = getattr(error, "strerror", None) or error
        self.problem = incident.problem = f"cannot write {incident.folder} ({cause})"
        incident.bag, incident.done = None, True


class RecorderThread:
    """Runs a Recorder on its own thread, so that a slow disk never blocks the caller.

    Up to `limit` bytes are queued. Further messages are dropped and counted in `overflow_count`.
    Only one thread may call the methods. Messages are timed by the monotonic clock, offset once
    to the Unix epoch, so that a step of the wall clock cannot disorder a bag.
    """

    def __init__(self, recorder: Recorder, limit: float = _MAX_QUEUED_BYTES) -> None:
        self.recorder, self._limit = recorder, limit
        self._epoch = time.time_ns() - time.monotonic_ns()
        self._queue: deque[_Message | tuple[str, Future[Incident], int]] = deque()
        # Each total has one writing thread, so no lock is needed.
        self._bytes_queued = self._bytes_written = 0
        self.overflow_count = 0
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._write_until_closed, daemon=True)
        self._thread.start()

    @property
    def alive(self) -> bool:
        """Whether the writing thread is running."""
        return self._thread.is_alive()

    def write(self, channel: Channel, content: bytes) -> None:
        """Queue a serialised message that has just arrived."""
        if self._bytes_queued - self._bytes_written + len(content) > self._limit:
            self.overflow_count += 1
            return
        self._bytes_queued += len(content) + _QUEUE_ENTRY_BYTES
        self._queue.append((channel, content, self._now()))

    def begin_incident(self, reason: str) -> Future[Incident]:
        """Queue an incident. The future completes when it has begun, not when it is done."""
        begun: Future[Incident] = Future()
        self._queue.append((reason, begun, self._now()))
        return begun

    def close(self) -> None:
        """Write what is queued, close every bag and end the thread."""
        self._closing.set()
        self._thread.join()

    def _now(self) -> int:
        return self._epoch + time.monotonic_ns()

    def _write_until_closed(self) -> None:
        flushed_at = 0
        while not self._closing.wait(0 if self._queue else _QUEUE_POLL_SECONDS):
            now = self._drain()
            if now - flushed_at >= _FLUSH_SECONDS * 1e9:
                self.recorder.flush(flushed_at := now)
        self.recorder.flush(self._drain(), closing=True)

    def _drain(self) -> int:
        """Write what is queued. Return the time (ns) up to which everything is written."""
        now = self._now()
        for _ in range(len(self._queue)):
            match self._queue.popleft():
                case (Channel() as channel, bytes() as content, at):
                    self.recorder.write(channel, content, at)
                    self._bytes_written += len(content) + _QUEUE_ENTRY_BYTES
                case (str() as reason, Future() as begun, at):
                    begun.set_result(self.recorder.begin_incident(reason, at))
        return now
