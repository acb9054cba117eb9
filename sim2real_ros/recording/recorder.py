"""Messages into a run's bags: the continuous ones, and an incident around each failure."""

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

# The past that is kept for incidents is cut short at this size.
_PAST_BYTES = 256e6
# After a failure of the disk, writing is tried again this much later, in ns.
_RETRY = 2_000_000_000
# The quota is checked whenever this share of it has been written.
_TIDYING = 0.02


@dataclass
class Incident:
    """It is `done` once the time after it is written too, or once it has a `problem`."""

    folder: Path
    until: int
    bag: BagWriter | None = None
    problem: str | None = None
    done: bool = False


class Recorder:
    """No failure of the disk is raised: it becomes the `problem`, and its messages are `dropped`.

    Times are in ns.
    """

    def __init__(
        self, run: Path, settings: RecordSection, digest: DigestWriter | None = None
    ) -> None:
        self._run, self._settings, self._digest = run, settings, digest
        self._bag: BagWriter | None = None
        self._retry_at = 0
        self._past: deque[tuple[Channel, bytes, int]] = deque()
        self._past_bytes = 0
        self._past_span = (settings.before + SNAPSHOT_SECONDS + 0.5) * 1e9
        self._open: dict[str, Incident] = {}
        self._untidy = math.inf
        self.message_count = self.dropped_count = self.incident_count = 0
        self.problem: str | None = None
        self.over_quota = False

    def write(self, channel: Channel, content: bytes, now: int) -> None:
        self.message_count += 1
        if self._digest:
            self._digest.add(channel, content, now)
        self._past.append((channel, content, now))
        self._past_bytes += len(content)
        while self._past and (
            now - self._past[0][2] > self._past_span or self._past_bytes > _PAST_BYTES
        ):
            self._past_bytes -= len(self._past.popleft()[1])
        for incident in self._open.values():
            self._for_incident(incident, lambda bag: bag.write(channel, content, now))
        if self._settings.continuous:
            self._write_on(channel, content, now)

    def begin_incident(self, reason: str, now: int) -> Incident:
        """One that is still open for the same reason is shared."""
        if reason in self._open:
            return self._open[reason]
        name = time.strftime("%Y%m%d-%H%M%S", time.gmtime(now / 1e9))
        names = (self._run / INCIDENTS_DIR / f"{name}-{n}-{reason}" for n in itertools.count(1))
        folder = next(each for each in names if not each.exists())
        self._open[reason] = incident = Incident(folder, now + round(self._settings.after * 1e9))
        try:
            copy_archive(self._run, folder, reason)
            incident.bag = BagWriter(next_bag_folder(folder))
        except (OSError, InputError) as error:
            self._give_up(incident, error)
        self._for_incident(incident, self._write_past)
        return incident

    def flush(self, now: int, closing: bool = False) -> None:
        """A killed process loses only what came after the last call of this."""
        for reason, incident in list(self._open.items()):
            over = closing or now >= incident.until
            self._for_incident(incident, BagWriter.close if over else BagWriter.flush)
            if over and incident.bag:
                with suppress(OSError):
                    copy_setup(self._run, incident.folder)
            if over:
                self.incident_count += incident.bag is not None
                self._untidy += incident.bag.size if incident.bag else 0
                self._open.pop(reason).done = True
        if bag := self._bag:
            self._flush_bag(bag, now, closing)
        if self._digest and (line := self._digest.take_line(closing)):
            self._append_to_digest(line)
        if closing or self._untidy > _TIDYING * self._settings.quota_bytes:
            self._untidy, quota = 0, self._settings.quota_bytes
            self.over_quota = enforce_quota(self._run.parent, quota) > quota

    def _append_to_digest(self, line: str) -> None:
        """A line that the disk refuses is lost, as the bag's messages then are."""
        with suppress(OSError), (self._run / DIGEST_FILE).open("ab+") as stream:
            # A kill or a full disk may have cut the last one short.
            stream.seek(max(stream.tell() - 1, 0))
            stream.write(b"\n" * (stream.read(1) not in b"\n") + line.encode())

    def _write_past(self, bag: BagWriter) -> None:
        for message in self._past:
            bag.write(*message)

    def _write_on(self, channel: Channel, content: bytes, now: int) -> None:
        if self._bag is None and now < self._retry_at:
            self.dropped_count += 1
            return
        try:
            self._bag = self._bag or BagWriter(next_bag_folder(self._run))
            self._bag.write(channel, content, now)
        except OSError as error:
            self.dropped_count += self._bag is None
            self._abandon(error, now)

    def _flush_bag(self, bag: BagWriter, now: int, closing: bool) -> None:
        settings, before = self._settings, bag.size
        try:
            bag.flush()
            # A bag that is open cannot be removed, so it must be a small part of the quota.
            if closing or bag.size >= min(settings.split_bytes, settings.quota_bytes / 4):
                bag.close()
                self._bag = None
            self._untidy += bag.size - before
            self.problem = None
        except OSError as error:
            self._abandon(error, now)

    def _abandon(self, error: OSError, now: int) -> None:
        """What reached the disk stays, as after a kill."""
        if bag := self._bag:
            self.dropped_count += bag.abandon()
            if not bag.flushed_count:
                shutil.rmtree(bag.folder, ignore_errors=True)
        self._bag, self._retry_at, self._untidy = None, now + _RETRY, math.inf
        self.problem = f"cannot write to {self._run} ({error.strerror})"

    def _for_incident(self, incident: Incident, action: Callable[[BagWriter], object]) -> None:
        try:
            if incident.bag:
                action(incident.bag)
        except OSError as error:
            self._give_up(incident, error)

    def _give_up(self, incident: Incident, error: Exception) -> None:
        self.dropped_count += incident.bag.abandon() if incident.bag else 0
        cause = getattr(error, "strerror", None) or error
        self.problem = incident.problem = f"cannot write {incident.folder} ({cause})"
        incident.bag, incident.done = None, True


# A recorder on a thread of its own, so that a slow disk costs messages, and those are counted.


_ROUND_SECONDS, _FLUSH_SECONDS = 0.05, 0.25
_WAITING_BYTES = 128e6
# What a waiting message takes beside its content.
_OVERHEAD = 200


class RecorderThread:
    """Its methods are for one other thread. Times are the monotonic clock's, set to the epoch once,
    so that no step of the wall clock disorders a bag.
    """

    def __init__(self, recorder: Recorder, limit: float = _WAITING_BYTES) -> None:
        self.recorder, self._limit = recorder, limit
        self._epoch = time.time_ns() - time.monotonic_ns()
        self._waiting: deque[tuple[Channel, bytes, int] | tuple[str, Future[Incident], int]] = (
            deque()
        )
        self._taken = self._written = 0
        self.overflow_count = 0
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._work, daemon=True)
        self._thread.start()

    @property
    def alive(self) -> bool:
        return self._thread.is_alive()

    def write(self, channel: Channel, content: bytes) -> None:
        if self._taken - self._written + len(content) > self._limit:
            self.overflow_count += 1
            return
        self._taken += len(content) + _OVERHEAD
        self._waiting.append((channel, content, self._now()))

    def begin_incident(self, reason: str) -> Future[Incident]:
        begun: Future[Incident] = Future()
        self._waiting.append((reason, begun, self._now()))
        return begun

    def close(self) -> None:
        self._closing.set()
        self._thread.join()

    def _now(self) -> int:
        return self._epoch + time.monotonic_ns()

    def _work(self) -> None:
        flushed_at = 0
        while not self._closing.wait(0 if self._waiting else _ROUND_SECONDS):
            now = self._drain()
            if now - flushed_at >= _FLUSH_SECONDS * 1e9:
                self.recorder.flush(flushed_at := now)
        self.recorder.flush(self._drain(), closing=True)

    def _drain(self) -> int:
        """Gives the time up to which all is written."""
        now = self._now()
        for _ in range(len(self._waiting)):
            match self._waiting.popleft():
                case (Channel() as channel, bytes() as content, at):
                    self.recorder.write(channel, content, at)
                    self._written += len(content) + _OVERHEAD
                case (str() as reason, Future() as begun, at):
                    begun.set_result(self.recorder.begin_incident(reason, at))
        return now
