"""Subscribes to the e-stop and dead-man topics, whatever QoS their publishers offer."""

import time
from collections.abc import Callable
from functools import partial
from typing import Any

from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy
from std_msgs.msg import Bool

from sim2real_ros.ros.node import BaseNode, qos_events
from sim2real_ros.ros.topics import ESTOP, Topic
from sim2real_ros.runtime.estop_publishers import EstopPublishers
from sim2real_ros.runtime.events import Dispatch, Event
from sim2real_ros.runtime.guard_events import DeadmanSignal, EstopLost, EstopSignal

_DISCOVERY_SECONDS = 0.125
_QUEUE_DEPTH = 16  # deep, so that a release does not push out the press before it
_MAX_LEASE_NANOSECONDS = 60e9  # a longer liveliness lease is the middleware's "infinite"


def subscribe_to_switches(
    node: BaseNode, estops: list[str], deadman: str | None, submit: Dispatch
) -> None:
    """Submit an event for each message on `guard/estop`, the `estops` and the `deadman` topic.

    Each of `estops` is also reported as lost whenever its publisher goes.
    """
    required = dict.fromkeys(map(node.resolve_topic_name, estops))
    for name in required:
        _RequiredEstop(node, name, submit)
    if (own := node.resolve_topic_name(ESTOP.name)) not in required:
        _Switch(node, own, partial(EstopSignal, own), submit)
    if deadman:
        _Switch(node, node.resolve_topic_name(deadman), DeadmanSignal, submit)


class _Switch:
    """Turns each message on a `std_msgs/Bool` topic into an event, and submits it.

    A best-effort subscription matches every publisher. A reliable or latched publisher also gets a
    subscription to match, so that no single press is lost, nor one from before the guard started.
    """

    def __init__(
        self, node: BaseNode, name: str, make_event: Callable[[bool], Event], submit: Dispatch
    ) -> None:
        self._node = node
        self._name = name
        self._make_event = make_event
        self._submit = submit
        self._matched: set[DurabilityPolicy] = set()
        best_effort = QoSProfile(depth=_QUEUE_DEPTH, reliability=ReliabilityPolicy.BEST_EFFORT)
        node.subscribe(Topic(name, Bool, best_effort), self._on_message)
        node.every(
            _DISCOVERY_SECONDS, lambda: self._on_graph(node.get_publishers_info_by_topic(name))
        )

    def _on_message(self, message: Bool) -> None:
        self._submit(self._make_event(message.data))

    def _on_graph(self, publishers: list[Any]) -> None:
        for publisher in publishers:
            latched = publisher.qos_profile.durability == DurabilityPolicy.TRANSIENT_LOCAL
            durability = DurabilityPolicy.TRANSIENT_LOCAL if latched else DurabilityPolicy.VOLATILE
            reliable = publisher.qos_profile.reliability == ReliabilityPolicy.RELIABLE
            if reliable and durability not in self._matched:
                self._matched.add(durability)
                qos = QoSProfile(depth=_QUEUE_DEPTH, durability=durability)
                self._node.subscribe(Topic(self._name, Bool, qos), self._on_message)


class _RequiredEstop(_Switch):
    """An e-stop that is lost when its publisher leaves the graph, or lets its liveliness lapse."""

    def __init__(self, node: BaseNode, name: str, submit: Dispatch) -> None:
        super().__init__(node, name, partial(EstopSignal, name), submit)
        self._publishers = EstopPublishers()
        self._leases: set[tuple[int, int]] = set()

    def _on_message(self, message: Bool) -> None:
        self._publishers.on_message()
        super()._on_message(message)

    def _on_graph(self, publishers: list[Any]) -> None:
        super()._on_graph(publishers)
        for publisher in publishers:
            self._watch_liveliness(publisher.qos_profile)
        identities = (bytes(publisher.endpoint_gid) for publisher in publishers)
        if self._publishers.lost(identities, time.monotonic()):
            self._submit(EstopLost(self._name))

    def _watch_liveliness(self, offered: QoSProfile) -> None:
        """Ask for the lease that a publisher offers, since DDS watches no other."""
        lease = offered.liveliness_lease_duration
        key = (int(offered.liveliness), lease.nanoseconds)
        if 0 < lease.nanoseconds < _MAX_LEASE_NANOSECONDS and key not in self._leases:
            self._leases.add(key)
            qos = QoSProfile(
                depth=1,
                reliability=ReliabilityPolicy.BEST_EFFORT,
                liveliness=offered.liveliness,
                liveliness_lease_duration=lease,
            )
            callbacks = qos_events.SubscriptionEventCallbacks(
                liveliness=self._on_liveliness, use_default_callbacks=False
            )
            self._node.create_subscription(
                Bool, self._name, lambda _: None, qos, event_callbacks=callbacks
            )

    def _on_liveliness(self, status: Any) -> None:
        if status.alive_count == 0 and status.not_alive_count_change > 0:
            self._submit(EstopLost(self._name))
