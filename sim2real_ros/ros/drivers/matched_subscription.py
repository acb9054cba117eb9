"""A subscription that follows the message type and the reliability of a topic's publishers."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from typing import Any

from rclpy.node import Node
from rclpy.qos import QoSProfile, ReliabilityPolicy
from rclpy.subscription import Subscription
from sensor_msgs.msg import CompressedImage, Image

from sim2real_ros.core.errors import InputError
from sim2real_ros.inputs.losses import LossCounter
from sim2real_ros.inputs.sensor_kind import SensorKind, stamp_of
from sim2real_ros.ros.cdr import read_header_stamp
from sim2real_ros.ros.dds import make_room_for_images
from sim2real_ros.ros.message_types import message_class, type_name
from sim2real_ros.ros.node import BaseNode
from sim2real_ros.ros.topics import Topic

IMAGE_TYPES = (Image, CompressedImage)
_MATCH_SECONDS = 0.25
# From Iron on, a callback can take a message's sequence number too.
_HAS_MESSAGE_INFO = hasattr(Subscription, "CallbackType")


def accepted_types(node: Node, topic: str, kind: SensorKind) -> list[Any]:
    """Return the message classes that a sensor takes on a resolved topic, as it is published now.

    For a kind that takes any type, these are the publishers' types that are installed.
    """
    if not kind.takes_any_type:
        return [message_class(name) for name in kind.message_types]
    types = []
    for publisher in node.get_publishers_info_by_topic(topic):
        with suppress(InputError):
            types.append(message_class(publisher.topic_type))
    return types


def carries_images(kind: SensorKind) -> bool:
    """Return whether a sensor's messages are images, which need room and can be lost."""
    return kind.message_types[0] in map(type_name, IMAGE_TYPES)


class MatchedSubscription:
    """A subscription that switches to whichever of a sensor's message types is published.

    For images it is reliable whenever every publisher is, so that lost fragments are sent again.
    Raw images that a relay buffers are the exception: the fragments that wait in it would count as
    lost, and resending them swamps it. Otherwise it is best effort, which matches every publisher.

    The callback takes the topic as currently subscribed, and the message. `losses` counts the gaps
    between messages. `alone` promises that nothing else in the node subscribes to the topic.
    """

    def __init__(
        self,
        node: BaseNode,
        name: str,
        kind: SensorKind,
        best_effort: QoSProfile,
        callback: Callable[[Topic, Any], object],
        raw: bool,
        losses: LossCounter | None = None,
        alone: bool = False,
    ) -> None:
        self._node = node
        self._name, self._resolved_name = name, node.resolve_topic_name(name)
        self._kind = kind
        self._topic: Topic | None = None
        self._best_effort = best_effort
        self._reliable = QoSProfile(depth=best_effort.depth)
        self._callback = callback
        self._raw = raw
        self._losses = losses
        self._publishers: list[Any] = []
        self._reliable_types: tuple[Any, ...] = IMAGE_TYPES
        if carries_images(kind):
            try:
                if make_room_for_images():
                    self._reliable_types = (CompressedImage,)
            except OSError as error:
                node.warn(
                    f"large images on {name} will be lost, as no relay started ({error}). "
                    "Set net.core.rmem_max to 4 MB or more."
                )
        # A process cannot take one topic as two types, so a mere guess at the type must wait.
        if alone or not kind.takes_any_type:
            first = message_class(kind.message_types[0])
            reliable = first is Image and Image in self._reliable_types
            self._subscribe(Topic(name, first, self._reliable if reliable else best_effort))
        if kind.takes_any_type or len(kind.message_types) > 1 or carries_images(kind):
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
        stamp = read_header_stamp(message) if self._raw else stamp_of(message)
        losses.add(info.get("publication_sequence_number"), stamp)
        self._callback(topic, message)

    def _match_publishers(self) -> None:
        accepted = accepted_types(self._node, self._resolved_name, self._kind)
        types = {type_name(message_type): message_type for message_type in accepted}
        everyone = self._node.get_publishers_info_by_topic(self._resolved_name)
        self._publishers = publishers = [info for info in everyone if info.topic_type in types]
        if not publishers:
            return
        published, topic = [types[info.topic_type] for info in publishers], self._topic
        message_type = topic.type if topic and topic.type in published else published[0]
        reliable = message_type in self._reliable_types and all(
            info.qos_profile.reliability == ReliabilityPolicy.RELIABLE for info in publishers
        )
        qos = self._reliable if reliable else self._best_effort
        if topic and message_type is topic.type and qos is topic.qos:
            return
        if topic:
            self._node.destroy_subscription(self._subscription)
            self._topic = None
        # Another sensor may share the topic, and not have followed its type yet.
        others = (x for x in self._node.subscriptions if x.topic_name == self._resolved_name)
        if all(other.msg_type is message_type for other in others):
            self._subscribe(Topic(self._name, message_type, qos))
