"""Finds the subscribers of a command topic that may be the robot's driver."""

import re
from typing import Any

from rclpy.node import Node, NodeNameNonExistentError
from rclpy.qos import DurabilityPolicy

from sim2real_ros.ros.message_types import type_name

# This project's own nodes, and the usual tools that only watch a topic. Other hidden names count
# as drivers, since Isaac Sim's start with an underscore.
_OBSERVER_NAMES = re.compile(
    r"guard|watchdog|policy|recorder|preview|doctor"
    r"|(_ros2cli|rosbag2|rqt|rviz|plotjuggler|foxglove).*"
)
# A bag recorder publishes events from this package, whatever its node is named.
_RECORDER_PACKAGE = "rosbag2_interfaces/"


def find_drivers(node: Node, topic: str, message_type: Any) -> list[Any]:
    """Return the endpoint of each subscriber that can receive the commands and may act on them."""
    return [
        endpoint
        for endpoint in node.get_subscriptions_info_by_topic(topic)
        if endpoint.topic_type == type_name(message_type)
        and endpoint.qos_profile.durability != DurabilityPolicy.TRANSIENT_LOCAL
        and not _OBSERVER_NAMES.fullmatch(endpoint.node_name)
        and not _is_bag_recorder(node, endpoint)
    ]


def node_path(endpoint: Any) -> str:
    """Return the fully qualified name of an endpoint's node."""
    return f"{endpoint.node_namespace.rstrip('/')}/{endpoint.node_name}"


def _is_bag_recorder(node: Node, endpoint: Any) -> bool:
    try:
        published = node.get_publisher_names_and_types_by_node(
            endpoint.node_name, endpoint.node_namespace
        )
    # A plain DDS program has no node, and its placeholder names are not valid ones.
    except (NodeNameNonExistentError, RuntimeError, ValueError):
        return False
    return any(name.startswith(_RECORDER_PACKAGE) for _, types in published for name in types)
