"""A recorder on a thread of its own, so that a slow disk costs messages, and those are counted."""

import threading
import time
from collections import deque
from concurrent.futures import Future

from sim2real_ros.records.bag import Channel
from sim2real_ros.records.recorder import Incident, Recorder

_ROUND_SECONDS, _FLUSH_SECONDS = 0.05, 0.25
_WAITING_BYTES = 128e6
# What a waiting message takes beside its content.
_OVERHEAD = 200


class Spool:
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
        self.overflowed = 0
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._work, daemon=True)
        self._thread.start()

    @property
    def alive(self) -> bool:
        return self._thread.is_alive()

    def write(self, channel: Channel, content: bytes) -> None:
        if self._taken - self._written + len(content) > self._limit:
            self.overflowed += 1
            return
        self._taken += len(content) + _OVERHEAD
        self._waiting.append((channel, content, self._now()))

    def incident(self, reason: str) -> Future[Incident]:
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
                    begun.set_result(self.recorder.incident(reason, at))
        return now
