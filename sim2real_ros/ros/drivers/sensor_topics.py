"""Subscriptions to the sensors that are ROS topics, each decoded by its sensor kind."""

import time
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any

from rclpy.qos import QoSProfile, ReliabilityPolicy
from sensor_msgs.msg import CompressedImage, Image

from sim2real_ros.core.errors import InputError, printable
from sim2real_ros.inputs.sensor_kind import SensorKind, stamp_of
from sim2real_ros.ros.cdr import FAST_DECODERS
from sim2real_ros.ros.message_types import message_class, type_name
from sim2real_ros.ros.node import BaseNode
from sim2real_ros.ros.topic_problems import OVERDUE_SECONDS, explain_silence
from sim2real_ros.ros.topics import RECORDED, RECORDED_IMAGES, SENSOR, Topic

# Takes the sensor's name, the decoded reading, and the message's stamp in ns.
SensorCallback = Callable[[str, Any, int], object]
IMAGE_TYPES = (Image, CompressedImage)
_MATCH_SECONDS = 0.25


class SensorTopics:
    """One node's subscriptions to sensors other than the joints, and what is wrong with them.

    `kinds` and `topics` give each available sensor's kind and topic by the sensor's name.
    """

    def __init__(
        self, node: BaseNode, kinds: Mapping[str, SensorKind], topics: Mapping[str, str]
    ) -> None:
        self._node = node
        self._kinds = kinds
        self._topics = topics
        self._initial_names: list[str] = []
        self._received_at: dict[str, float] = {}
        self._refusals: dict[str, str] = {}

    def open(self, names: Iterable[str], on_sensor: SensorCallback) -> None:
        """Subscribe to the sensors that the node needs from its start."""
        self._on_sensor = on_sensor
        self._initial_names = list(names)
        self.add(self._initial_names)

    def add(self, names: Iterable[str]) -> None:
        """Subscribe to those of the named sensors that have no subscription yet."""
        for name in names:
            if name not in self._received_at:
                self._received_at[name] = time.monotonic()
                topic, callback = self._topics[name], partial(self._on_message, name)
                raw = name in FAST_DECODERS
                MatchedSubscription(self._node, topic, self._types(name), SENSOR, callback, raw)

    def record(self, write: Callable[[Topic, bytes], object]) -> None:
        """Pass on the serialised messages of every available sensor: a swap may need any."""
        for name, topic in self._topics.items():
            types = self._types(name)
            qos = RECORDED_IMAGES if types[0] in IMAGE_TYPES else RECORDED
            MatchedSubscription(self._node, topic, types, qos, write, raw=True)

    def silence_reason(self, name: str) -> str | None:
        """Explain why the named sensor is overdue, or return None if it is not."""
        if time.monotonic() - self._received_at[name] < OVERDUE_SECONDS:
            return None
        topic = self._node.resolve_topic_name(self._topics[name])
        return explain_silence(self._node, topic, self._types(name))

    def problems(self, also: Iterable[str]) -> list[str]:
        """Describe refused messages, and overdue periodic sensors among `open`'s and `also`."""
        names = dict.fromkeys([*self._initial_names, *also])
        silences = [self.silence_reason(name) for name in names if self._kinds[name].periodic]
        return [printable(problem) for problem in [*silences, *self._refusals.values()] if problem]

    def _types(self, name: str) -> list[Any]:
        return [message_class(type_name) for type_name in self._kinds[name].message_types]

    def _on_message(self, name: str, _: Topic, message: Any) -> None:
        """Decode and deliver a message. A bad one is dropped, and must not end the control loop."""
        self._received_at[name] = time.monotonic()
        try:
            if fast_decoder := FAST_DECODERS.get(name):
                self._on_sensor(name, *fast_decoder(message))
            else:
                self._on_sensor(name, self._kinds[name].decode(message), stamp_of(message))
            self._refusals.pop(name, None)
        except InputError as error:
            refusal = f"a message on {self._topics[name]} was refused, as {error}"
            self._refusals[name] = refusal
            self._node.get_logger().warning(printable(refusal), throttle_duration_sec=5)


class MatchedSubscription:
    """A subscription that switches to whichever of several message types is published.

    For images it is reliable whenever every publisher is, since best effort loses most large
    messages. Otherwise it is best effort, which matches every publisher. The callback takes the
    topic as currently subscribed, and the message.
    """

    def __init__(
        self,
        node: BaseNode,
        name: str,
        types: list[Any],
        best_effort: QoSProfile,
        callback: Callable[[Topic, Any], object],
        raw: bool,
    ) -> None:
        self._node = node
        self._types = {type_name(message_type): message_type for message_type in types}
        self._best_effort = best_effort
        self._reliable = QoSProfile(depth=best_effort.depth)
        self._callback = callback
        self._raw = raw
        self._subscribe(Topic(name, types[0], self._reliable if types[0] is Image else best_effort))
        if len(types) > 1 or types[0] in IMAGE_TYPES:
            node.every(_MATCH_SECONDS, self._match_publishers)

    def _subscribe(self, topic: Topic) -> None:
        self._topic = topic
        self._subscription = self._node.subscribe(topic, partial(self._callback, topic), self._raw)

    def _match_publishers(self) -> None:
        everyone = self._node.get_publishers_info_by_topic(self._subscription.topic_name)
        publishers = [info for info in everyone if info.topic_type in self._types]
        if not publishers:
            return
        published = [self._types[info.topic_type] for info in publishers]
        message_type = self._topic.type if self._topic.type in published else published[0]
        reliable = message_type in IMAGE_TYPES and all(
            info.qos_profile.reliability == ReliabilityPolicy.RELIABLE for info in publishers
        )
        qos = self._reliable if reliable else self._best_effort
        if message_type is not self._topic.type or qos is not self._topic.qos:
            self._node.destroy_subscription(self._subscription)
            self._subscribe(Topic(self._topic.name, message_type, qos))
