"""The e-stop and dead-man topics, heard whatever delivery their publishers offer."""

from collections.abc import Callable
from typing import Any

from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy
from std_msgs.msg import Bool

from sim2real_ros.ros.node import BaseNode
from sim2real_ros.ros.topics import Topic

_CHECK_SECONDS = 0.25
# Deep, so that a release does not push out the press before it.
_DEPTH = 16


class SwitchSubscription:
    """Best effort matches every publisher. Where one offers more, that is asked for as well, so
    that a single press is not lost, and nor is one that was latched before the guard started.
    """

    def __init__(self, node: BaseNode, name: str, callback: Callable[[bool], object]) -> None:
        self._node, self._name, self._callback = node, name, callback
        self._durabilities: set[Any] = set()
        qos = QoSProfile(depth=_DEPTH, reliability=ReliabilityPolicy.BEST_EFFORT)
        self._resolved = self._listen(qos).topic_name
        node.every(_CHECK_SECONDS, self._match)

    def _listen(self, qos: QoSProfile) -> Any:
        topic = Topic(self._name, Bool, qos)
        return self._node.subscribe(topic, lambda message: self._callback(message.data))

    def _match(self) -> None:
        for offer in self._node.get_publishers_info_by_topic(self._resolved):
            latched = offer.qos_profile.durability == DurabilityPolicy.TRANSIENT_LOCAL
            durability = DurabilityPolicy.TRANSIENT_LOCAL if latched else DurabilityPolicy.VOLATILE
            reliable = offer.qos_profile.reliability == ReliabilityPolicy.RELIABLE
            if reliable and durability not in self._durabilities:
                self._durabilities.add(durability)
                self._listen(QoSProfile(depth=_DEPTH, durability=durability))
