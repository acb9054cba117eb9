"""The recorder node's logic: when it is ready, how far behind it is, and what has been lost."""

import math
import os
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

from sim2real_ros.config.loaded import LoadedDeployment
from sim2real_ros.core.errors import InputError
from sim2real_ros.recording import bag_topics
from sim2real_ros.recording.archive import make_manifest, write_archive
from sim2real_ros.recording.backlog import Backlog
from sim2real_ros.recording.bag_writer import Channel
from sim2real_ros.recording.digest import DigestWriter
from sim2real_ros.recording.disk_room import remove_oldest_for
from sim2real_ros.recording.episode_detector import EpisodeRecord
from sim2real_ros.recording.incident_trigger import IncidentTrigger
from sim2real_ros.recording.ownership import RunOwner
from sim2real_ros.recording.recorder import Recorder, RecorderThread
from sim2real_ros.recording.run_folder import MANIFEST_FILE

# How long after the last loss it is still reported.
_ALARM_SECONDS = 5.0
_NICENESS = 10
_STARVED = "the recorder got too little CPU"


class GraphRecorder:
    """Records a running graph, and begins an incident at each fault and each failed attempt.

    Creating it lowers the calling thread's priority. `site` is the simulated site's name, if any.
    The writing thread calls `on_episode` with each episode that ends.

    Attributes:
        writer: The thread that writes the bags.
        awaited_topics: Those that a replay needs, and of which no message has arrived yet.
    """

    def __init__(
        self,
        run: Path,
        loaded: LoadedDeployment,
        namespace: str,
        site: str | None,
        on_episode: Callable[[EpisodeRecord], object] | None = None,
    ) -> None:
        write_setup = partial(_archive_once, run, loaded, namespace, site)
        # The Recorder tries again, and reports the error.
        with suppress(OSError, InputError):
            write_setup()
        # This thread and the writing thread can wait for the CPU. The threads of DDS keep their
        # priority, since a socket that is not drained loses messages unnoticed.
        with suppress(PermissionError):
            os.setpriority(os.PRIO_PROCESS, threading.get_native_id(), _NICENESS)
        digest = DigestWriter(loaded, namespace, on_episode)
        self.writer = RecorderThread(Recorder(run, loaded.deployment.record, digest, write_setup))
        self.awaited_topics = {loaded.deployment.robot.joint_states, *bag_topics.JOURNALS.values()}
        self.awaited_topics |= {loaded.sources[sensor] for sensor in loaded.limits.sensors}
        self.awaited_topics |= {loaded.sources[x] for x in loaded.bundle.layout.sensor_sources}
        self._trigger = IncidentTrigger(loaded, self.writer.begin_incident)
        self._backlog = Backlog()
        self._reported_losses = (0, 0)
        self._lost_at = -math.inf
        self._overflowed_at: int | None = None

    @property
    def dropped_count(self) -> int:
        """How many messages were lost to a full queue or to a disk error."""
        return self.writer.recorder.dropped_count + self.writer.overflow_count

    @property
    def fault_incident(self) -> Path | None:
        """The folder of the newest fault's incident, if this run has one."""
        return self.writer.recorder.incidents.newest_fault

    def write(self, topic: str, channel: Channel, content: bytes, depth: int = 0) -> None:
        """Record a serialised message, taken from a subscription's queue of this `depth`.

        `topic` is its name in the graph, and not in the bag.
        """
        now = self.writer.now()
        self.awaited_topics.discard(topic)
        self.writer.write(channel, content)
        self._trigger.on_message(topic, channel, content, now)
        if behind_since := self._backlog.on_message(topic, depth, now):
            self._overflowed_at = now
            self.writer.note_gap(_STARVED, behind_since)

    def on_round(self) -> None:
        """Note that the executor has served each subscription once since the last call."""
        before = self._backlog.received_until
        self._backlog.on_round(self.writer.now())
        if (until := self._backlog.received_until) != before:
            self._trigger.on_received(until)
            self.writer.note_received(until)

    def has_received(self, until: int) -> bool:
        """Return whether all that was published before a time (ns) of `writer` is recorded."""
        return self._backlog.received_until >= until

    def describe_loss(self, now: float) -> str | None:
        """Say what is being lost, or was lost shortly before `now` (s). None if nothing is."""
        recorder = self.writer.recorder
        dropped, incidents = self.dropped_count, recorder.incidents.lost_count
        if dropped > self._reported_losses[0] or incidents > self._reported_losses[1]:
            self._lost_at = now
        self._reported_losses = dropped, incidents
        problem = recorder.problem
        if problem or now - self._lost_at < _ALARM_SECONDS:
            also = f", {incidents} incidents not written" if incidents else ""
            return f"{dropped} messages dropped{also}: {problem or 'the disk is slow or was full'}"
        if self._overflowed_at and self.writer.now() - self._overflowed_at < _ALARM_SECONDS * 1e9:
            return f"messages dropped: {_STARVED}"
        return None

    def close(self) -> None:
        """Write all that is queued, with the incident of a fault that is still unexplained."""
        self._trigger.on_received(math.inf)
        self.writer.close()


def _archive_once(run: Path, loaded: LoadedDeployment, namespace: str, site: str | None) -> None:
    """Archive the set-up unless that is done. No incident replays without it, so bags give way."""
    model_bytes = sum(map(len, (loaded.bundle.model, *loaded.bundle.weights.values())))
    while not (run / MANIFEST_FILE).exists():
        try:
            write_archive(run, loaded, namespace, site)
        except OSError as error:
            owner = RunOwner(loaded.path, make_manifest(loaded, namespace, site))
            if not remove_oldest_for(error, run.parent, owner, model_bytes):
                raise
