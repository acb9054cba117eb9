"""Writes the run's topics to rosbag2 bags, and an incident around each failure."""

import argparse
import json
import math
import os
import threading
import time
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

from rclpy import task
from rclpy.callback_groups import ReentrantCallbackGroup
from rclpy.qos import QoSProfile, ReliabilityPolicy
from rclpy.serialization import deserialize_message
from sensor_msgs.msg import JointState
from std_msgs.msg import Bool, String
from std_srvs.srv import Trigger

from sim2real_ros.config.loaded import load_deployment
from sim2real_ros.core.errors import InputError
from sim2real_ros.recording.archive import write_archive
from sim2real_ros.recording.bag_topics import JOURNALS, recorded_name
from sim2real_ros.recording.bag_writer import Channel
from sim2real_ros.recording.digest import DigestWriter
from sim2real_ros.recording.recorder import Incident, Recorder, RecorderThread
from sim2real_ros.recording.run_folder import (
    ATTEMPT_INCIDENT,
    FAULT_INCIDENT,
    MANIFEST_FILE,
    SNAPSHOT_INCIDENT,
)
from sim2real_ros.ros import topics
from sim2real_ros.ros.drivers.matched_subscription import MatchedSubscription
from sim2real_ros.ros.drivers.topic_driver import TYPES
from sim2real_ros.ros.message_types import message_definition, type_name
from sim2real_ros.ros.node import ERROR, OK, WARN, BaseNode, Status
from sim2real_ros.ros.process import run_node, with_engines
from sim2real_ros.ros.topics import Topic

# Best effort, so that no publisher ever waits for the recorder; deep, to outlast a busy processor.
_BUFFERED = QoSProfile(depth=2048, reliability=ReliabilityPolicy.BEST_EFFORT)
_IMAGES = QoSProfile(depth=64, reliability=ReliabilityPolicy.BEST_EFFORT)
# The robot's command topic is left out: playing a bag must not drive a robot.
_STREAMS = (topics.SETPOINT, topics.COMMAND_COPY, topics.TICK, topics.SHADOW, topics.PART_REQUEST)
_EVENTS = (topics.STATE, topics.PHASE, topics.DELAY, topics.WEIGHTS, topics.LIVE)
_RELIABLE = (topics.POLICY_JOURNAL, topics.GUARD_JOURNAL, topics.OUTCOME, topics.DIAGNOSTICS)
# A loss stays on /diagnostics as an error for this long, in s.
_ALARM_SECONDS = 5.0
# At its end it takes the other nodes' last words for this long, in s.
_LAST_WORDS = 0.4
_NICENESS = 10


class RecorderNode(BaseNode):
    def __init__(self, options: argparse.Namespace) -> None:
        super().__init__("recorder", parameters=False)
        loaded = with_engines(load_deployment(options.config), options)
        robot, self._run = loaded.deployment.robot, options.run
        self.cores = loaded.deployment.cores
        self._setup_problem: str | None = None
        try:
            if not (self._run / MANIFEST_FILE).exists():
                write_archive(self._run, loaded, self.get_namespace(), options.site_name)
        except (OSError, InputError) as error:
            self._setup_problem = f"this run will not replay, as its set-up was not copied: {error}"
        # This thread and the writing one can wait for the processor. Those of DDS keep their
        # priority: a socket that is not drained loses messages unseen.
        with suppress(PermissionError):
            os.setpriority(os.PRIO_PROCESS, threading.get_native_id(), _NICENESS)
        digest = DigestWriter(loaded, self.get_namespace())
        self._spool = RecorderThread(Recorder(self._run, loaded.deployment.record, digest))
        self._channels: dict[tuple[str, type], Channel] = {}
        self._ready = self.advertise(topics.RECORDER_READY)
        self._unheard = {robot.joint_states, *JOURNALS.values()}
        self._unheard |= {loaded.sources[source] for source in loaded.limits.sensors}
        self._state: str | None = None
        self._ends_at = math.inf
        self._asked: list[tuple[Future[Incident], Any]] = []
        self._dropped, self._dropped_at = 0, -_ALARM_SECONDS
        self._record_all(
            Topic(robot.joint_states, JointState, _BUFFERED),
            *(replace(topic, qos=_BUFFERED) for topic in _STREAMS),
            *(replace(topic, qos=topics.LATCHED_STREAM) for topic in _EVENTS),
            *_RELIABLE,
        )
        # Those that no policy uses yet too: a swap may bring one that does.
        self._matched = {
            source: self._record_source(source, name)
            for source, name in loaded.available_sources.items()
        }
        # Reentrant, so that recording goes on while the caller waits for the time after.
        group = ReentrantCallbackGroup()
        self.create_service(Trigger, "~/snapshot", self._snapshot, callback_group=group)
        self.every(0.1, self._answer)

    def _record_all(self, *wanted: Topic) -> None:
        for topic in wanted:
            self.subscribe(topic, partial(self._record, topic), raw=True)

    def _record_source(self, source: str, name: str) -> MatchedSubscription:
        def record(message: bytes) -> None:
            self._record(self._matched[source].topic, message)

        qos = _IMAGES if source == "camera" else _BUFFERED
        return MatchedSubscription(self, name, TYPES[source], qos, record, raw=True)

    def _record(self, topic: Topic, message: bytes) -> None:
        """A topic enters the bag with its first message, by when its type is known."""
        key = (topic.name, topic.type)
        if key not in self._channels:
            name = recorded_name(self.get_namespace(), topic.name)
            self._channels[key] = Channel(
                name, type_name(topic.type), message_definition(topic.type)
            )
            if self._unheard == {topic.name}:
                self._ready.publish(Bool(data=True))
            self._unheard.discard(topic.name)
        self._spool.write(self._channels[key], message)
        if topic.name == topics.STATE.name:
            self._on_state(deserialize_message(message, String))
        elif topic.name == topics.OUTCOME.name:
            self._on_outcome(deserialize_message(message, String))

    def _on_state(self, state: String) -> None:
        """A graph that comes up in `fault` only remembers one."""
        if state.data == "fault" and self._state not in (None, "fault"):
            self._spool.begin_incident(FAULT_INCIDENT)
        self._state = state.data

    def _on_outcome(self, outcome: String) -> None:
        with suppress(ValueError, KeyError, TypeError):
            if not json.loads(outcome.data)["success"]:
                self._spool.begin_incident(ATTEMPT_INCIDENT)

    async def _snapshot(self, _: Trigger.Request, response: Trigger.Response) -> Trigger.Response:
        written = task.Future(executor=self.executor)
        self._asked.append((self._spool.begin_incident(SNAPSHOT_INCIDENT), written))
        incident = await written
        response.success = incident.problem is None
        response.message = incident.problem or str(incident.folder)
        return response

    def _answer(self) -> None:
        if not self._spool.alive:
            raise RuntimeError("the recorder's writing thread has ended")
        for begun, written in list(self._asked):
            if begun.done() and begun.result().done:
                self._asked.remove((begun, written))
                written.set_result(begun.result())

    def status(self) -> Status:
        recorder, now = self._spool.recorder, time.monotonic()
        dropped = recorder.dropped_count + self._spool.overflow_count
        if dropped > self._dropped:
            self._dropped, self._dropped_at = dropped, now
        values = {"run": self._run, "messages": recorder.message_count, "dropped": dropped}
        values["incidents"] = recorder.incident_count
        problem = self._setup_problem or recorder.problem
        if problem or now - self._dropped_at < _ALARM_SECONDS:
            summary = f"{dropped} messages dropped: {problem or 'the disk is too slow or was full'}"
            self.get_logger().error(f"{summary}. The robot runs on.", throttle_duration_sec=15)
            return ERROR, summary, values
        if recorder.over_quota:
            return WARN, "recording, but what must be kept passes record.quota_bytes", values
        return OK, "recording", values

    def may_exit(self) -> bool:
        self._ends_at = min(self._ends_at, time.monotonic() + _LAST_WORDS)
        return time.monotonic() >= self._ends_at

    def close(self) -> None:
        self._spool.close()


def main() -> None:
    run_node(RecorderNode, niceness=-10)


if __name__ == "__main__":
    main()
