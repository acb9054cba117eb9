"""A subscription that adapts to what its topic's publishers offer."""

from collections.abc import Callable, Sequence
from typing import Any

from rclpy.qos import QoSProfile, ReliabilityPolicy
from sensor_msgs.msg import CompressedImage, Image

from sim2real_ros.ros.message_types import type_name
from sim2real_ros.ros.node import BaseNode
from sim2real_ros.ros.topics import Topic

_CHECK_SECONDS = 0.25


class MatchedSubscription:
    """It takes the type that is published. For images it is reliable whenever every publisher is,
    since best effort loses most large messages; otherwise best effort matches every publisher.
    """

    def __init__(
        self,
        node: BaseNode,
        name: str,
        types: Sequence[Any],
        qos: QoSProfile,
        callback: Callable[[Any], object],
        raw: bool = False,
    ) -> None:
        self._node, self._qos, self._callback, self._raw = node, qos, callback, raw
        self._reliable = QoSProfile(depth=qos.depth)
        self._types = {type_name(each): each for each in types}
        self.topic = Topic(name, types[0], self._reliable if types[0] is Image else qos)
        self._subscription = node.subscribe(self.topic, callback, raw)
        if len(types) > 1:
            node.every(_CHECK_SECONDS, self._match)

    def _match(self) -> None:
        offers = self._node.get_publishers_info_by_topic(self._subscription.topic_name)
        offers = [offer for offer in offers if offer.topic_type in self._types]
        if not offers:
            return
        offered = [self._types[offer.topic_type] for offer in offers]
        kind = self.topic.type if self.topic.type in offered else offered[0]
        reliable = all(
            each.qos_profile.reliability == ReliabilityPolicy.RELIABLE for each in offers
        )
        qos = self._reliable if reliable and kind in (Image, CompressedImage) else self._qos
        if kind is not self.topic.type or qos is not self.topic.qos:
            self._node.destroy_subscription(self._subscription)
            self.topic = Topic(self.topic.name, kind, qos)
            self._subscription = self._node.subscribe(self.topic, self._callback, self._raw)
