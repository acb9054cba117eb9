"""Explanations, for the user, of why a topic is silent or has no subscriber."""

import difflib
from collections.abc import Callable, Sequence
from typing import Any

from rclpy.node import Node

from sim2real_ros.ros.message_types import type_name

# An input that has sent nothing for this long is reported.
OVERDUE_SECONDS = 2.0
_MAX_SUGGESTIONS = 3
_RAW_IMAGE = "sensor_msgs/msg/Image"
_RUNTIME_NODES = ("policy", "guard", "watchdog", "recorder", "preview", "doctor")


def explain_silence(node: Node, topic: str, accepted_types: Sequence[Any]) -> str:
    """Give the likely reason why no message of the accepted classes arrives on a topic."""
    published = {publisher.topic_type for publisher in node.get_publishers_info_by_topic(topic)}
    accepted = [type_name(message_type) for message_type in accepted_types]
    if not published:
        hint = _suggest_topic(node, topic, accepted, node.get_publishers_info_by_topic)
        return f"nothing publishes {topic}. {hint}"
    found = ", ".join(sorted(published))
    if not accepted:
        return f"{topic} is published as {found}, which is not installed. Source its workspace."
    if published.isdisjoint(accepted):
        return f"{topic} is published as {found}, not as {' or '.join(accepted)}."
    causes = "paused or killed, its controller inactive, or its messages stopped by a firewall"
    if _RAW_IMAGE in published:
        causes = "paused or killed, or its images too large for the network or net.core.rmem_max"
    return f"{topic} has a publisher, but nothing arrives. It may be {causes}."


def is_published(node: Node, topic: str, message_type: Any) -> bool:
    """Whether the graph has a publisher of this message class on the topic."""
    publishers = node.get_publishers_info_by_topic(topic)
    return any(publisher.topic_type == type_name(message_type) for publisher in publishers)


def explain_no_subscriber(node: Node, topic: str, message_type: Any) -> str:
    """Give the likely reason why no driver subscribes to a command topic."""
    sent = type_name(message_type)
    taken = {subscriber.topic_type for subscriber in node.get_subscriptions_info_by_topic(topic)}
    if others := sorted(taken - {sent}):
        return f"the driver on {topic} takes {others[0]}, not {sent}. Change the interface."
    hint = _suggest_topic(node, topic, [sent], node.get_subscriptions_info_by_topic)
    return f"no driver listens to {topic}. {hint}"


def explain_missing_joints(topic: str, missing: Sequence[str], received: Sequence[str]) -> str:
    """Name the joints that a topic lacks, and any similar names among those received."""
    similar = difflib.get_close_matches(missing[0], received, _MAX_SUGGESTIONS, cutoff=0.3)
    hint = f" It has {', '.join(similar)}; robot.joints can rename a joint." if similar else ""
    return f"{topic} lacks the joints {', '.join(missing)}.{hint}"


def _suggest_topic(
    node: Node, topic: str, types: list[str], endpoints: Callable[[str], list[Any]]
) -> str:
    """Suggest topics of the right type or a similar name, with an endpoint outside the runtime."""
    others = {
        name: topic_types
        for name, topic_types in node.get_topic_names_and_types()
        if name != topic and any(end.node_name not in _RUNTIME_NODES for end in endpoints(name))
    }
    same_type = [name for name, topic_types in others.items() if set(topic_types) & set(types)]
    similar = difflib.get_close_matches(topic, same_type, _MAX_SUGGESTIONS, cutoff=0)
    similar = similar or difflib.get_close_matches(topic, others, _MAX_SUGGESTIONS, cutoff=0.7)
    if similar:
        return f"Did you mean {', '.join(similar)}?"
    return (
        "Is the driver running, in this ROS_DOMAIN_ID? On another machine, it needs "
        "allow_remote: true."
    )
