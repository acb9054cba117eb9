"""Watches who takes the commands on one topic, and whether they would be obeyed."""

import time
from collections.abc import Callable
from typing import Any

from rclpy.node import Node

from sim2real_ros.ros.drivers.controller_checks import settings_problem
from sim2real_ros.ros.drivers.controller_client import (
    ACTIVE,
    CHAINED,
    DISCOVERY_SECONDS,
    ControllerClient,
    Subscribe,
    load_interfaces,
)
from sim2real_ros.ros.drivers.interfaces import Interface
from sim2real_ros.ros.drivers.subscribers import find_drivers, node_path
from sim2real_ros.ros.topic_problems import explain_no_subscriber

POLL_SECONDS = 0.25
# What the middleware names a subscriber's node until it has discovered that too.
_UNKNOWN_NODE = "_NODE_NAME_UNKNOWN_"


class ControllerWatch:
    """The drivers of one command topic, and the controller among them, if there is one.

    A controller is a subscriber that has the topic under its own name, as in `~/commands`, or that
    has a lifecycle. Any other driver is asked nothing.
    """

    def __init__(
        self,
        node: Node,
        subscribe: Subscribe,
        topic: str,
        interfaces: list[Interface],
        on_change: Callable[[bool], object],
    ) -> None:
        """`on_change` gets False when the controller stops obeying, and True when it is fit."""
        load_interfaces()
        self._node = node
        self._subscribe = subscribe
        self._stated_topic = topic
        self._topic = node.resolve_topic_name(topic)
        self._interfaces = interfaces
        self._on_change = on_change
        self._clients: dict[str, ControllerClient] = {}
        self._controller: ControllerClient | None = None
        self._first_seen: dict[bytes, float] = {}  # for each subscription
        self._subscriptions: set[bytes] = set()  # the controller's
        self._reported_active = True

    def poll(self) -> None:
        """Look at the graph, and ask the controller. Call this every `POLL_SECONDS`."""
        drivers, now = self._drivers(), time.monotonic()
        self._first_seen = {gid: self._first_seen.get(gid, now) for gid in map(_gid, drivers)}
        endpoints = list(filter(self._is_controller, drivers))
        if self._controller and not endpoints:
            self._controller = None
            self._report(False)
        # A killed controller lingers in the graph, so its successor shows as a second subscription.
        for endpoint in (new for new in endpoints if _gid(new) not in self._subscriptions):
            if self._controller:
                self._report(False)
            self._controller = self._client(node_path(endpoint))
            self._controller.restart()
        self._subscriptions = set(map(_gid, endpoints))
        if self._controller:
            self._controller.ask()
        self._report_state()

    def problem(self) -> str | None:
        """Explain why a command would not be obeyed as it is meant, or return None."""
        drivers = self._drivers()
        if not drivers:
            return self._explain_absence()
        if any(map(self._is_unexamined, drivers)):
            return f"the subscriber of {self._topic} is not identified yet. Try again."
        return self._controller_problem()

    def note(self) -> str | None:
        """Say that the controller's state cannot be asked for, if that is so."""
        controller = self._controller
        if controller and controller.is_managed and controller.answered and not controller.state:
            return (
                f"nothing says whether {controller.path} is active. To ask its manager, install "
                "controller_manager_msgs."
            )
        return None

    def _drivers(self) -> list[Any]:
        return find_drivers(self._node, self._topic, self._interfaces[0].message_type)

    def _explain_absence(self) -> str:
        return explain_no_subscriber(self._node, self._topic, self._interfaces[0].message_type)

    def _is_controller(self, endpoint: Any) -> bool:
        if not endpoint.node_namespace.startswith("/"):
            return False
        path = node_path(endpoint)
        owns_topic = self._topic.startswith(f"{path}/")
        return owns_topic or bool(self._node.count_publishers(f"{path}/transition_event"))

    def _is_unexamined(self, endpoint: Any) -> bool:
        if endpoint.node_name == _UNKNOWN_NODE:
            now = time.monotonic()
            return now - self._first_seen.get(_gid(endpoint), now) < DISCOVERY_SECONDS
        return self._is_controller(endpoint) and _gid(endpoint) not in self._subscriptions

    def _client(self, path: str) -> ControllerClient:
        if path not in self._clients:
            client = ControllerClient(self._node, self._subscribe, path, self._report_state)
            self._clients[path] = client
        return self._clients[path]

    def _controller_problem(self) -> str | None:
        controller = self._controller
        if not controller:
            return None
        path, state = controller.path, controller.state
        if state == CHAINED:
            return f"{path} is chained, and ignores its topic. Deactivate the controller before it."
        if state not in (ACTIVE, None):
            name = path.rpartition("/")[2]
            return f"{path} is {state}. Run 'ros2 control switch_controllers --activate {name}'."
        if not controller.answered:
            return f"{path} has not yet said which joints it has, and if it is active. Try again."
        problems = (
            settings_problem(path, controller.parameters, interface.channel, self._stated_topic)
            for interface in self._interfaces
        )
        return next(filter(None, problems), None)

    def _report_state(self) -> None:
        if self._controller and self._controller.state not in (ACTIVE, None):
            self._report(False)
        elif self._controller and not self._reported_active:
            self._report(not self._controller_problem())
        elif not self._reported_active and not self.problem():
            # A driver of another kind has taken the controller's place.
            self._report(True)

    def _report(self, active: bool) -> None:
        if active != self._reported_active:
            self._reported_active = active
            self._on_change(active)


def _gid(endpoint: Any) -> bytes:
    return bytes(endpoint.endpoint_gid)
