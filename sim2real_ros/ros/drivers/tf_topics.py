"""Subscriptions to /tf and /tf_static, which are made only once a pose is in need of them."""

import time
from collections.abc import Callable
from functools import partial

from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy

from sim2real_ros.inputs.pose_sensor import StampedPose
from sim2real_ros.inputs.transforms import TF_STATIC_TOPIC, TF_TOPIC, TfResolver
from sim2real_ros.robot.model import RobotModel
from sim2real_ros.ros.cdr import read_frame, read_transforms
from sim2real_ros.ros.node import BaseNode
from sim2real_ros.ros.tf_message import tf_message_class
from sim2real_ros.ros.topics import Topic

# As deep as tf2's own listener, since many nodes share each topic.
_QOS = {
    TF_TOPIC: QoSProfile(depth=100, reliability=ReliabilityPolicy.BEST_EFFORT),
    TF_STATIC_TOPIC: QoSProfile(depth=100, durability=DurabilityPolicy.TRANSIENT_LOCAL),
}
_RETRY_SECONDS = 0.25


class TfTopics:
    """Adds TF's placement to each pose whose frame the robot's model cannot place.

    `on_waiting` is called with the name of each sensor for which `take` is worth a call.
    """

    def __init__(
        self, node: BaseNode, model: RobotModel, on_waiting: Callable[[str], object]
    ) -> None:
        self._node = node
        self._model = model
        self._on_waiting = on_waiting
        self._resolver = TfResolver(model)
        self._listening = self._recording = False

    def add_frames(self, model: RobotModel) -> None:
        """Let poses pass in the frames that another policy's bundle adds to the model."""
        self._resolver.frames |= {*model.frames} - {*self._model.frames}

    def offer(self, name: str, pose: StampedPose) -> StampedPose | None:
        """Return a sensor's new pose, or None if it has to wait for TF."""
        placed = self._resolver.offer(name, pose, time.monotonic())
        if placed is None and not self._listening:
            self._listening = True
            self._subscribe(self._on_transforms)
            self._node.every(_RETRY_SECONDS, self._retry)
        return placed

    def take(self, name: str) -> StampedPose | None:
        """Return a pose that has waited, if any is ready. Raise InputError if one is given up."""
        return self._resolver.take(name, time.monotonic())

    def record_with(
        self, write: Callable[[Topic, bytes], object], topic: Topic, content: bytes
    ) -> None:
        """Write a serialised pose, and TF's messages too from the first pose that needs them."""
        write(topic, content)
        if not self._recording and self._resolver.needs_tf(read_frame(content)):
            self._recording = True
            self._subscribe(write)

    def _subscribe(self, callback: Callable[[Topic, bytes], object]) -> None:
        for name, qos in _QOS.items():
            topic = Topic(name, tf_message_class(), qos)
            self._node.subscribe(topic, partial(callback, topic), raw=True)

    def _on_transforms(self, topic: Topic, content: bytes) -> None:
        static = topic.name == TF_STATIC_TOPIC
        self._resolver.on_transforms(read_transforms(content), static, time.monotonic())
        self._retry()

    def _retry(self) -> None:
        for name in self._resolver.waiting_sensors:
            self._on_waiting(name)
