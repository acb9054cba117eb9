"""Detection: what people and other programs say about whether the robot may move."""

import math
from collections.abc import Iterator

from sim2real_ros.safety.faults import Fault, Reason, fault_above
from sim2real_ros.safety.limits import HasLimits, SafetyLimits

# A second writer counts as present for this long (s) after its last message.
_WRITER_LINGERS = 0.5


class Interlocks(HasLimits):
    def __init__(self, limits: SafetyLimits) -> None:
        self.limits = limits
        self._pressed: set[str] = set()
        self._released = False
        self._writer: str | None = None
        self._held_at = self._written_at = self._stopping_at = self.watchdog_at = -math.inf
        self.watchdog_stopping = False

    def on_estop(self, topic: str, pressed: bool) -> None:
        self._pressed = self._pressed | {topic} if pressed else self._pressed - {topic}

    def on_deadman(self, held: bool, now: float) -> None:
        self._released, self._held_at = not held, now

    def on_watchdog(self, stopping: bool, now: float) -> None:
        self.watchdog_stopping, self.watchdog_at = stopping, now
        if stopping:
            self._stopping_at, self._written_at = now, -math.inf

    def on_second_writer(self, topic: str, now: float) -> None:
        """A command that is not the guard's. The watchdog's may come before or after its word."""
        if now - self._stopping_at > self.limits.silence:
            self._writer, self._written_at = topic, now

    def second_writer(self, now: float) -> Fault | None:
        present = now - self._written_at < _WRITER_LINGERS
        return Fault(Reason.second_writer, where=self._writer) if present else None

    def findings(self, now: float) -> Iterator[Fault | None]:
        limits = self.limits
        yield from (Fault(Reason.estop, where=topic) for topic in sorted(self._pressed))
        if limits.deadman is not None:
            silent = fault_above(Reason.deadman, now - self._held_at, limits.deadman)
            yield Fault(Reason.deadman) if self._released else silent
        yield fault_above(Reason.silent_watchdog, now - self.watchdog_at, limits.silence)
        yield Fault(Reason.silent_guard) if self.watchdog_stopping else None
        yield self.second_writer(now)
