"""Subscriptions to the sensors that are ROS topics, each decoded by its sensor kind."""

import time
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any

from rclpy.qos import QoSProfile, ReliabilityPolicy
from rclpy.subscription import Subscription
from sensor_msgs.msg import CompressedImage, Image

from sim2real_ros.core.errors import InputError, printable
from sim2real_ros.inputs.losses import LossCounter
from sim2real_ros.inputs.sensor_kind import SensorKind, stamp_of
from sim2real_ros.ros.cdr import fast_decoder
from sim2real_ros.ros.dds import make_room_for_images
from sim2real_ros.ros.message_types import message_class, type_name
from sim2real_ros.ros.node import BaseNode
from sim2real_ros.ros.topic_problems import OVERDUE_SECONDS, explain_silence
from sim2real_ros.ros.topics import RECORDED, RECORDED_IMAGES, SENSOR, Topic

# Takes the sensor's name, the decoded reading, and the message's stamp in ns.
SensorCallback = Callable[[str, Any, int], object]
IMAGE_TYPES = (Image, CompressedImage)
_MATCH_SECONDS = 0.25
# From Iron on, a callback can take a message's sequence number too.
_HAS_MESSAGE_INFO = hasattr(Subscription, "CallbackType")
_IMAGE_CURE = "Free the processor or the network, or publish smaller or compressed images."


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
        self._fast_decoders = {name: fast_decoder(kind) for name, kind in kinds.items()}
        self._initial_names: list[str] = []
        self._received_at: dict[str, float] = {}
        self._refusals: dict[str, str] = {}
        self._image_losses: dict[str, LossCounter] = {}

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
                raw = self._fast_decoders[name] is not None
                types = self._types(name)
                losses = LossCounter() if types[0] in IMAGE_TYPES else None
                if losses:
                    self._image_losses[name] = losses
                MatchedSubscription(self._node, topic, types, SENSOR, callback, raw, losses)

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
        """Describe refused messages, and periodic sensors that are overdue or lose images.

        Those sensors are the ones given to `open`, and `also`.
        """
        names = dict.fromkeys([*self._initial_names, *also])
        periodic = [name for name in names if self._kinds[name].periodic]
        absences = [self.silence_reason(name) or self._loss_reason(name) for name in periodic]
        return [printable(problem) for problem in [*absences, *self._refusals.values()] if problem]

    def values(self) -> dict[str, object]:
        """Return how many images each camera has delivered and lost, for /diagnostics."""
        values: dict[str, object] = {}
        for name, losses in self._image_losses.items():
            values |= {f"{name}_frames": losses.received, f"{name}_frames_lost": losses.lost}
        return values

    def _loss_reason(self, name: str) -> str | None:
        losses = self._image_losses.get(name)
        if not (losses and (share := losses.recent_share)):
            return None
        return f"{share:.0%} of the {name} frames on {self._topics[name]} are lost. {_IMAGE_CURE}"

    def _types(self, name: str) -> list[Any]:
        return [message_class(type_name) for type_name in self._kinds[name].message_types]

    def _on_message(self, name: str, _: Topic, message: Any) -> None:
        """Decode and deliver a message. A bad one is dropped, and must not end the control loop."""
        self._received_at[name] = time.monotonic()
        try:
            if decode := self._fast_decoders[name]:
                self._on_sensor(name, *decode(message))
            else:
                self._on_sensor(name, self._kinds[name].decode(message), stamp_of(message))
            self._refusals.pop(name, None)
        except InputError as error:
            refusal = f"a message on {self._topics[name]} was refused, as {error}"
            self._refusals[name] = refusal
            self._node.get_logger().warning(printable(refusal), throttle_duration_sec=5)


class MatchedSubscription:
    """A subscription that switches to whichever of several message types is published.

    For images it is reliable whenever every publisher is, so that lost fragments are sent again.
    Raw images that a relay buffers are the exception: the fragments that wait in it would count as
    lost, and resending them swamps it. Otherwise it is best effort, which matches every publisher.

    The callback takes the topic as currently subscribed, and the message. `losses` counts the gaps
    in decoded messages.
    """

    def __init__(
        self,
        node: BaseNode,
        name: str,
        types: list[Any],
        best_effort: QoSProfile,
        callback: Callable[[Topic, Any], object],
        raw: bool,
        losses: LossCounter | None = None,
    ) -> None:
        self._node = node
        self._types = {type_name(message_type): message_type for message_type in types}
        self._best_effort = best_effort
        self._reliable = QoSProfile(depth=best_effort.depth)
        self._callback = callback
        self._raw = raw
        self._losses = losses
        self._publishers: list[Any] = []
        self._reliable_types: tuple[Any, ...] = IMAGE_TYPES
        if types[0] in IMAGE_TYPES:
            try:
                if make_room_for_images():
                    self._reliable_types = (CompressedImage,)
            except OSError as error:
                node.warn(
                    f"large images on {name} will be lost, as no relay started ({error}). "
                    "Set net.core.rmem_max to 4 MB or more."
                )
        reliable = types[0] is Image and Image in self._reliable_types
        self._subscribe(Topic(name, types[0], self._reliable if reliable else best_effort))
        if len(types) > 1 or types[0] in IMAGE_TYPES:
            node.every(_MATCH_SECONDS, self._match_publishers)

    def _subscribe(self, topic: Topic) -> None:
        self._topic = topic
        callback: Callable[..., object] = partial(self._callback, topic)
        if self._losses:
            self._losses.restart()
            callback = partial(self._count_and_deliver, self._losses, topic)
            if not _HAS_MESSAGE_INFO:
                callback = partial(callback, info={})
        self._subscription = self._node.subscribe(topic, callback, self._raw)

    def _count_and_deliver(
        self, losses: LossCounter, topic: Topic, message: Any, info: Mapping[str, Any]
    ) -> None:
        # Each publisher has its own numbers. One that was killed lingers in the graph for a while.
        if len(self._publishers) != 1:
            losses.restart()
        losses.add(info.get("publication_sequence_number"), stamp_of(message))
        self._callback(topic, message)

    def _match_publishers(self) -> None:
        everyone = self._node.get_publishers_info_by_topic(self._subscription.topic_name)
        self._publishers = publishers = [
            info for info in everyone if info.topic_type in self._types
        ]
        if not publishers:
            return
        published = [self._types[info.topic_type] for info in publishers]
        message_type = self._topic.type if self._topic.type in published else published[0]
        reliable = message_type in self._reliable_types and all(
            info.qos_profile.reliability == ReliabilityPolicy.RELIABLE for info in publishers
        )
        qos = self._reliable if reliable else self._best_effort
        if message_type is not self._topic.type or qos is not self._topic.qos:
            self._node.destroy_subscription(self._subscription)
            self._subscribe(Topic(self._topic.name, message_type, qos))
