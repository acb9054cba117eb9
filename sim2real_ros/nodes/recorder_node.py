"""Writes the sensors and the runtime's own topics to a bag."""

import argparse
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from rclpy.qos import QoSProfile, ReliabilityPolicy
from sensor_msgs.msg import JointState

from sim2real_ros.control.setup import load_setup
from sim2real_ros.errors import InputError
from sim2real_ros.nodes import topics
from sim2real_ros.nodes.definitions import definition, type_name
from sim2real_ros.nodes.matching import MatchedSubscription
from sim2real_ros.nodes.receiver import SOURCES
from sim2real_ros.nodes.shell import ERROR, OK, Shell, Status, run_node
from sim2real_ros.nodes.topics import Topic
from sim2real_ros.records.bag import BagWriter, Channel
from sim2real_ros.records.run_folder import BAG

_FLUSH_SECONDS = 0.5
# Best effort, so that no publisher ever waits for the recorder; deep, to outlast a slow write.
_BUFFERED = QoSProfile(depth=256, reliability=ReliabilityPolicy.BEST_EFFORT)
# The robot's command topic is left out: playing a bag must not drive a robot.
_STREAMS = (topics.SETPOINT, topics.COMMAND_COPY, topics.TICK, topics.PART_REQUEST)
_EVENTS = (topics.STATE, topics.PHASE, topics.DELAY, topics.OUTCOME, topics.WEIGHTS)


class RecorderNode(Shell):
    def __init__(self, options: argparse.Namespace) -> None:
        super().__init__("recorder")
        setup = load_setup(options.config)
        robot = setup.deployment.robot
        self._channels: dict[tuple[str, type], Channel] = {}
        self._folder = options.run / BAG
        try:
            self._bag = BagWriter(self._folder)
        except OSError as error:
            raise InputError(
                f"{self._folder}: cannot start a bag ({error.strerror}). Choose another run folder."
            ) from None
        self._failure: OSError | None = None
        streams = [Topic(robot.joint_states, JointState, _BUFFERED)]
        streams += [replace(topic, qos=_BUFFERED) for topic in _STREAMS]
        for topic in [*streams, *_EVENTS, topics.DIAGNOSTICS]:
            self.listen(topic, partial(self._record, topic), raw=True)
        unused = {"camera": robot.camera, "imu": robot.imu, "odometry": robot.odometry}
        self._matched = {
            source: MatchedSubscription(
                self, name, SOURCES[source].types, _BUFFERED, partial(self._on_source, source), True
            )
            for source, name in (unused | dict(setup.sources)).items()
            if name
        }
        self.every(_FLUSH_SECONDS, lambda: self._write(self._bag.flush))

    def _on_source(self, source: str, message: bytes) -> None:
        self._record(self._matched[source].topic, message)

    def _record(self, topic: Topic, message: bytes) -> None:
        """A topic enters the bag with its first message, by when its type is known."""
        key = (topic.name, topic.type)
        if key not in self._channels:
            name = self.resolve_topic_name(topic.name, only_expand=True)
            self._channels[key] = Channel(name, type_name(topic.type), definition(topic.type))
        self._write(lambda: self._bag.write(self._channels[key], message, time.time_ns()))

    def _write(self, action: Callable[[], None]) -> None:
        if self._failure:
            return
        try:
            action()
        except OSError as error:
            self._failure = error
            self.get_logger().error(f"recording has stopped; the robot runs on: {error}")

    def status(self) -> Status:
        values = {"bag": self._folder, "messages": self._bag.messages}
        if self._failure:
            return ERROR, f"recording has stopped: {self._failure}", values
        return OK, "recording", values

    def close(self) -> None:
        self._write(self._bag.close)


def main() -> None:
    # Its deep queues can wait for the processor, and the control loop cannot.
    run_node(RecorderNode, niceness=10)


if __name__ == "__main__":
    main()
