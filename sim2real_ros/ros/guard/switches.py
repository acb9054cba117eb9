"""Subscribes to the e-stop and dead-man topics, whatever QoS their publishers offer."""

from collections.abc import Callable
from functools import partial

from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy
from std_msgs.msg import Bool

from sim2real_ros.ros.node import BaseNode
from sim2real_ros.ros.topics import ESTOP, Topic
from sim2real_ros.runtime.events import Dispatch, Event
from sim2real_ros.runtime.guard_events import DeadmanSignal, EstopSignal

_DISCOVERY_SECONDS = 0.25
_QUEUE_DEPTH = 16  # deep, so that a release does not push out the press before it


def subscribe_to_switches(
    node: BaseNode, estops: list[str], deadman: str | None, submit: Dispatch
) -> None:
    """Submit an event for each message on `guard/estop`, the `estops` and the `deadman` topic."""
    for name in (ESTOP.name, *estops):
        _subscribe(node, name, partial(EstopSignal, node.resolve_topic_name(name)), submit)
    if deadman:
        _subscribe(node, deadman, DeadmanSignal, submit)


def _subscribe(
    node: BaseNode, name: str, make_event: Callable[[bool], Event], submit: Dispatch
) -> None:
    """Turn each message on a `std_msgs/Bool` topic into an event, and submit it.

    A best-effort subscription matches every publisher. A reliable or latched publisher also gets a
    subscription to match, so that no single press is lost, nor one from before the guard started.
    """
    matched: set[DurabilityPolicy] = set()

    def on_message(message: Bool) -> None:
        submit(make_event(message.data))

    def match_publishers(resolved_name: str) -> None:
        for publisher in node.get_publishers_info_by_topic(resolved_name):
            latched = publisher.qos_profile.durability == DurabilityPolicy.TRANSIENT_LOCAL
            durability = DurabilityPolicy.TRANSIENT_LOCAL if latched else DurabilityPolicy.VOLATILE
            reliable = publisher.qos_profile.reliability == ReliabilityPolicy.RELIABLE
            if reliable and durability not in matched:
                matched.add(durability)
                qos = QoSProfile(depth=_QUEUE_DEPTH, durability=durability)
                node.subscribe(Topic(name, Bool, qos), on_message)

    best_effort = QoSProfile(depth=_QUEUE_DEPTH, reliability=ReliabilityPolicy.BEST_EFFORT)
    subscription = node.subscribe(Topic(name, Bool, best_effort), on_message)
    node.every(_DISCOVERY_SECONDS, partial(match_publishers, subscription.topic_name))
