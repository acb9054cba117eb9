"""The likely reason why a topic is silent, or is not listened to."""

import difflib
from collections.abc import Callable, Sequence
from typing import Any

from rclpy.node import Node

from sim2real_ros.ros.message_types import type_name

_NEAR_NAMES = 3
_OWN_NODES = ("policy", "guard", "watchdog", "recorder", "preview", "doctor")


def explain_silence(node: Node, topic: str, accepted: Sequence[Any]) -> str:
    offered = {offer.topic_type for offer in node.get_publishers_info_by_topic(topic)}
    wanted = [type_name(each) for each in accepted]
    if not offered:
        near = _near(node, topic, wanted, node.get_publishers_info_by_topic)
        return f"nothing publishes {topic}. {near}"
    if offered.isdisjoint(wanted):
        return (
            f"{topic} is published as {', '.join(sorted(offered))}, not as {' or '.join(wanted)}."
        )
    return (
        f"{topic} has a publisher, but nothing arrives. It may be paused or killed, its controller "
        "inactive, or its messages stopped by a firewall."
    )


def is_published(node: Node, topic: str, kind: Any) -> bool:
    return any(x.topic_type == type_name(kind) for x in node.get_publishers_info_by_topic(topic))


def explain_no_subscriber(node: Node, topic: str, message_type: Any) -> str:
    wanted = type_name(message_type)
    expected = {each.topic_type for each in node.get_subscriptions_info_by_topic(topic)}
    if others := sorted(expected - {wanted}):
        return f"the driver on {topic} takes {others[0]}, not {wanted}. Change the interface."
    near = _near(node, topic, [wanted], node.get_subscriptions_info_by_topic)
    return f"no driver listens to {topic}. {near}"


def explain_missing_joints(topic: str, missing: Sequence[str], heard: Sequence[str]) -> str:
    near = difflib.get_close_matches(missing[0], heard, _NEAR_NAMES, cutoff=0.3)
    hint = f" It has {', '.join(near)}; robot.joints can rename a joint." if near else ""
    return f"{topic} lacks the joints {', '.join(missing)}.{hint}"


def _near(node: Node, topic: str, types: list[str], ends: Callable[[str], list[Any]]) -> str:
    """Topics of the right type or of a like name whose `ends` are not all the runtime's own."""
    others = {
        name: kinds
        for name, kinds in node.get_topic_names_and_types()
        if name != topic and any(end.node_name not in _OWN_NODES for end in ends(name))
    }
    fitting = [name for name, kinds in others.items() if not set(kinds).isdisjoint(types)]
    near = difflib.get_close_matches(topic, fitting, _NEAR_NAMES, cutoff=0)
    near = near or difflib.get_close_matches(topic, others, _NEAR_NAMES, cutoff=0.7)
    if near:
        return f"Did you mean {', '.join(near)}?"
    return "Is the driver running, in this ROS_DOMAIN_ID?"
