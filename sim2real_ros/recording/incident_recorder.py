"""Keeps a run's recent messages and room on the disk, and makes incidents of them."""

import itertools
import math
from collections import deque
from pathlib import Path

from sim2real_ros.config.deployment import RecordSection
from sim2real_ros.recording import run_folder
from sim2real_ros.recording.disk_room import IncidentRoom
from sim2real_ros.recording.history import Message, MessageHistory
from sim2real_ros.recording.incident import Incident
from sim2real_ros.recording.journal import SNAPSHOT_SECONDS
from sim2real_ros.recording.losses import LossLog, describe_cause
from sim2real_ros.recording.quota import total_size
from sim2real_ros.recording.run_folder import ATTEMPT_INCIDENT, FAULT_INCIDENT

# How long after a disk error writing is tried again.
RETRY_NS = 2_000_000_000
# The most that is kept of recent messages, with which an incident begins.
_MAX_HISTORY_BYTES = 256e6
_MAX_INCIDENT_BYTES = 2 * _MAX_HISTORY_BYTES
# How long an incident waits for messages that a starved recorder has yet to take.
_MAX_LAG_NS = 30_000_000_000
# This many faults that found no room are kept in memory until there is some.
_MAX_WAITING_FAULTS = 2
_REMEMBERED_GAPS = 64


class IncidentRecorder:
    """Writes a run's incidents. Times are in ns, and what cannot be written is noted in `losses`.

    Attributes:
        room: The room that is kept for a fault or a snapshot.
        count: How many incidents are whole.
        written_bytes: The room that those take.
        lost_count: How many could not be written, or not yet.
        newest_fault: The folder of the newest fault's incident, once it has been begun.
    """

    def __init__(self, run: Path, settings: RecordSection, losses: LossLog) -> None:
        self._run, self._losses = run, losses
        self._history = MessageHistory(_MAX_HISTORY_BYTES)
        # An incident replays from a snapshot, so its history must reach back to one.
        self._before_ns = round((settings.before + SNAPSHOT_SECONDS + 0.5) * 1e9)
        self._after_ns = round(settings.after * 1e9)
        self._open: dict[str, Incident] = {}
        self._waiting: list[Incident] = []
        self._numbers = itertools.count(1)
        self._gaps: deque[tuple[str, int, int, int]] = deque(maxlen=_REMEMBERED_GAPS)
        self._received_until = math.inf
        self._retry_at = 0
        self.room = IncidentRoom(run)
        self.room.reserve(0)
        self.count = self.lost_count = self.written_bytes = 0
        self.newest_fault: Path | None = None

    @property
    def problem(self) -> str | None:
        """Why an incident that is open, or waits for room, is not written. Any thread may ask."""
        incidents = (*self._waiting, *self._open.copy().values())
        return next(filter(None, (incident.problem for incident in incidents)), None)

    def add(self, message: Message) -> None:
        """Keep a message for the open incidents and for those to come."""
        self._history.add(message, keep_from=self._received_by(message[2]) - self._before_ns)
        for incident in self._open.values():
            incident.add(message)

    def note_received(self, until: int) -> None:
        """Note that whatever was published before this time has been added."""
        self._received_until = until

    def note_gap(self, cause: str, start: int, end: int, messages: int) -> None:
        """Note a loss of messages, for the incidents that it touches."""
        self._gaps.append((cause, start, end, messages))

    def begin(self, reason: str, cause: str | None, now: int) -> Incident:
        """Begin an incident with the recent messages, or return the open one of that reason."""
        if reason in self._open:
            return self._open[reason]
        names = (run_folder.incident_name(now, number, reason, cause) for number in self._numbers)
        folders = (self._run / run_folder.INCIDENTS_DIR / name for name in names)
        folder = next(folder for folder in folders if not folder.exists())
        messages = MessageHistory(_MAX_INCIDENT_BYTES, self._history)
        self._open[reason] = incident = Incident(folder, reason, now, messages)
        self._save(incident)
        self._losses.save()
        return incident

    def flush(self, now: int, closing: bool) -> None:
        """Write the open incidents, close those that are complete, and try failed ones again."""
        for incident in list(self._open.values()):
            if closing or self._received_by(now) >= incident.at + self._after_ns:
                self._complete(incident, now)
            elif not incident.error:
                self._save(incident)
        if closing:
            self.room.close()
        if closing or now >= self._retry_at:
            self._retry_at = now + RETRY_NS
            self._retry_waiting()
            # While a fault or a snapshot is being written, the room is for that one.
            if not (closing or self._waiting or self._open.keys() - {ATTEMPT_INCIDENT}):
                self.room.reserve(self._expected_bytes())

    def _received_by(self, now: int) -> float:
        """Return the time up to which all messages have been added."""
        return max(min(self._received_until, now), now - _MAX_LAG_NS)

    def _expected_bytes(self) -> float:
        """Estimate the size of an incident's messages from their recent rate."""
        rate = self._history.size / max(self._history.seconds, 1.0)
        return min(rate * (self._before_ns + self._after_ns) / 1e9, _MAX_INCIDENT_BYTES)

    def _complete(self, incident: Incident, now: int) -> None:
        del self._open[incident.reason]
        incident.complete = True
        for cause, start, end, messages in self._gaps:
            if end >= incident.at - self._before_ns and start <= now:
                incident.losses.add("bag", cause, start, end, messages)
        if not incident.error:
            self._save(incident)
        is_kept = incident.reason == FAULT_INCIDENT and len(self._waiting) < _MAX_WAITING_FAULTS
        if incident.error and is_kept:
            self._waiting.append(incident)

    def _retry_waiting(self) -> None:
        for incident in self._waiting:
            if self.room.has_room(incident.messages.size):
                self._save(incident)
        self._waiting = [incident for incident in self._waiting if incident.error]

    def _save(self, incident: Incident) -> None:
        failed_before = incident.error is not None
        # The quota would remove a failed attempt anyway, so nothing gives way to one.
        is_attempt = incident.reason == ATTEMPT_INCIDENT
        incident.save(lambda error: not is_attempt and self.room.make_room(error))
        if incident.error:
            if not failed_before:
                self.lost_count += 1
                cause = describe_cause(incident.error)
                self._losses.add("incident", cause, incident.at, incident.at)
            return
        if failed_before:
            self.lost_count -= 1
            self._losses.discard("incident", incident.at)
        if incident.reason == FAULT_INCIDENT:
            self.newest_fault = max(self.newest_fault or incident.folder, incident.folder)
        if incident.complete:
            self.count += 1
            self.written_bytes += total_size(incident.folder.rglob("*"))
