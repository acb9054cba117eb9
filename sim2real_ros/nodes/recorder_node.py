"""Writes the sensors and the runtime's own topics to a bag."""

import argparse
import time
from collections.abc import Callable
from dataclasses import replace

from geometry_msgs.msg import PoseStamped, WrenchStamped
from rclpy.qos import QoSProfile, ReliabilityPolicy
from sensor_msgs.msg import Image, JointState

from sim2real_ros.control.deployment import Deployment
from sim2real_ros.errors import InputError
from sim2real_ros.files import schema
from sim2real_ros.nodes import topics
from sim2real_ros.nodes.definitions import definition, type_name
from sim2real_ros.nodes.shell import ERROR, OK, Shell, Status, run_node
from sim2real_ros.nodes.topics import Topic
from sim2real_ros.records.bag import BagWriter
from sim2real_ros.records.run_folder import BAG

_FLUSH_SECONDS = 0.5
# Best effort, so that no publisher ever waits for the recorder; deep, to outlast a slow write.
_BUFFERED = QoSProfile(depth=256, reliability=ReliabilityPolicy.BEST_EFFORT)
# The robot's command topic is left out: playing a bag must not drive a robot.
_STREAMS = (topics.SETPOINT, topics.COMMAND_COPY, topics.TICK, topics.PART_REQUEST)
_EVENTS = (topics.STATE, topics.OUTCOME, topics.WEIGHTS, topics.DIAGNOSTICS)


class RecorderNode(Shell):
    def __init__(self, options: argparse.Namespace) -> None:
        super().__init__("recorder")
        deployment = schema.load(options.config, Deployment)
        robot = deployment.robot
        self._folder = options.run / BAG
        try:
            self._bag = BagWriter(self._folder)
        except OSError as error:
            raise InputError(
                f"{self._folder}: cannot start a bag ({error.strerror}). Choose another run folder."
            ) from None
        self._failure: OSError | None = None
        sensors = {
            robot.joint_states: JointState,
            robot.wrench: WrenchStamped,
            deployment.inputs.pose: PoseStamped,
        }
        recorded = [Topic(name, kind, _BUFFERED) for name, kind in sensors.items() if name]
        recorded += [replace(topic, qos=_BUFFERED) for topic in _STREAMS]
        for topic in [*recorded, *_EVENTS]:
            self.listen(topic, self._channel(topic), raw=True)
        if robot.camera:
            camera = Topic(robot.camera, Image, _BUFFERED)
            self.listen_matched(camera, self._channel(camera), raw=True)
        self.create_timer(_FLUSH_SECONDS, lambda: self._write(self._bag.flush))

    def _channel(self, topic: Topic) -> Callable[[bytes], None]:
        name = self.resolve_topic_name(topic.name, only_expand=True)
        self._bag.add_topic(name, type_name(topic.type), definition(topic.type))
        return lambda message: self._write(lambda: self._bag.write(name, message, time.time_ns()))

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
    run_node(RecorderNode)


if __name__ == "__main__":
    main()
