"""The recorder node's logic: when it is ready, what begins an incident, and what has been lost."""

import json
import math
import os
import threading
from contextlib import suppress
from pathlib import Path

from sim2real_ros.config.loaded import LoadedDeployment
from sim2real_ros.core.errors import InputError
from sim2real_ros.recording import bag_topics, run_folder
from sim2real_ros.recording.archive import write_archive
from sim2real_ros.recording.bag_writer import Channel
from sim2real_ros.recording.digest import DigestWriter
from sim2real_ros.recording.message_codec import decode_message
from sim2real_ros.recording.recorder import Recorder, RecorderThread

# How long after the last dropped message a loss is still reported.
_ALARM_SECONDS = 5.0
_NICENESS = 10


class GraphRecorder:
    """Records a running graph, and begins an incident at each fault and each failed attempt.

    Creating it lowers the calling thread's priority. `site` is the simulated site's name, if any.

    Attributes:
        writer: The thread that writes the bags.
        awaited_topics: Those that a replay needs, and of which no message has arrived yet.
    """

    def __init__(
        self, run: Path, loaded: LoadedDeployment, namespace: str, site: str | None
    ) -> None:
        self._setup_problem: str | None = None
        try:
            if not (run / run_folder.MANIFEST_FILE).exists():
                write_archive(run, loaded, namespace, site)
        except (OSError, InputError) as error:
            self._setup_problem = f"this run will not replay, as its set-up was not copied: {error}"
        # This thread and the writing thread can wait for the CPU. The threads of DDS keep their
        # priority, since a socket that is not drained loses messages unnoticed.
        with suppress(PermissionError):
            os.setpriority(os.PRIO_PROCESS, threading.get_native_id(), _NICENESS)
        digest = DigestWriter(loaded, namespace)
        self.writer = RecorderThread(Recorder(run, loaded.deployment.record, digest))
        self.awaited_topics = {loaded.deployment.robot.joint_states, *bag_topics.JOURNALS.values()}
        self.awaited_topics |= {loaded.sources[sensor] for sensor in loaded.limits.sensors}
        self._guard_state: str | None = None
        self._reported_drops = 0
        self._dropped_at = -math.inf

    @property
    def dropped_count(self) -> int:
        """How many messages were lost to a full queue or to a disk error."""
        return self.writer.recorder.dropped_count + self.writer.overflow_count

    def write(self, topic: str, channel: Channel, content: bytes) -> None:
        """Record a serialised message. `topic` is its name in the graph, and not in the bag."""
        self.awaited_topics.discard(topic)
        self.writer.write(channel, content)
        if topic == bag_topics.STATE:
            state = decode_message(channel, content).data
            # A graph that starts in `fault` only remembers an earlier run's fault.
            if state == "fault" and self._guard_state not in (None, "fault"):
                self.writer.begin_incident(run_folder.FAULT_INCIDENT)
            self._guard_state = state
        elif topic == bag_topics.OUTCOME:
            with suppress(ValueError, KeyError, TypeError):
                if not json.loads(decode_message(channel, content).data)["success"]:
                    self.writer.begin_incident(run_folder.ATTEMPT_INCIDENT)

    def describe_loss(self, now: float) -> str | None:
        """Say what is being lost, or was lost shortly before `now` (s). None if nothing is."""
        dropped = self.dropped_count
        if dropped > self._reported_drops:
            self._reported_drops, self._dropped_at = dropped, now
        problem = self._setup_problem or self.writer.recorder.problem
        if problem or now - self._dropped_at < _ALARM_SECONDS:
            return f"{dropped} messages dropped: {problem or 'the disk is too slow or was full'}"
        return None
