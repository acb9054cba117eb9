"""Subscribes to the e-stop and dead-man topics, whatever QoS their publishers offer."""

from collections.abc import Callable
from functools import partial
from typing import Any

from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy
from std_msgs.msg import Bool

from sim2real_ros.ros.node import BaseNode
from sim2real_ros.ros.topics import ESTOP, Topic
from sim2real_ros.runtime.events import Event
from sim2real_ros.runtime.guard_events import DeadmanSignal, EstopSignal

_DISCOVERY_SECONDS = 0.25
_QUEUE_DEPTH = 16  # deep, so that a release does not push out the press before it


def subscribe_to_switches(
    node: BaseNode, estops: list[str], deadman: str | None, submit: Callable[[Event], object]
) -> None:
    """Submit an event for each message on `guard/estop`, the `estops` and the `deadman` topic."""
    for name in (ESTOP.name, *estops):
        SwitchSubscription(node, name, partial(EstopSignal, node.resolve_topic_name(name)), submit)
    if deadman:
        SwitchSubscription(node, deadman, DeadmanSignal, submit)


class SwitchSubscription:
    """Turns each message on a `std_msgs/Bool` topic into an event, and submits it.

    A best-effort subscription matches every publisher. For a reliable or latched publisher it adds
    a subscription to match, so that no single press is lost, nor one from before the guard started.
    """

    def __init__(
        self,
        node: BaseNode,
        name: str,
        make_event: Callable[[bool], Event],
        submit: Callable[[Event], object],
    ) -> None:
        self._node = node
        self._name = name
        self._on_message = lambda message: submit(make_event(message.data))
        self._durabilities: set[Any] = set()
        qos = QoSProfile(depth=_QUEUE_DEPTH, reliability=ReliabilityPolicy.BEST_EFFORT)
        self._resolved_name = self._subscribe(qos).topic_name
        node.every(_DISCOVERY_SECONDS, self._match_publishers)

    def _subscribe(self, qos: QoSProfile) -> Any:
        return self._node.subscribe(Topic(self._name, Bool, qos), self._on_message)

    def _match_publishers(self) -> None:
        for publisher in self._node.get_publishers_info_by_topic(self._resolved_name):
            latched = publisher.qos_profile.durability == DurabilityPolicy.TRANSIENT_LOCAL
            durability = DurabilityPolicy.TRANSIENT_LOCAL if latched else DurabilityPolicy.VOLATILE
            reliable = publisher.qos_profile.reliability == ReliabilityPolicy.RELIABLE
            if reliable and durability not in self._durabilities:
                self._durabilities.add(durability)
                self._subscribe(QoSProfile(depth=_QUEUE_DEPTH, durability=durability))
