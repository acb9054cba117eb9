"""Service replies that never make their node wait for a client.

A new client's request can arrive before DDS has discovered the reader for its reply. Fast DDS and
Cyclone DDS then block the sender for up to 100 ms, which is long enough to stop the robot, and
afterwards drop the reply. Such a reply is kept here instead, until the reader is known.
"""

import time
from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import Any

from sim2real_ros.ros.node import BaseNode

_RETRY_SECONDS = 0.02
# A lost discovery message is sent again within 3 s. A reader that takes longer is of a dead client.
_MAX_WAIT_SECONDS = 4.0
# The first bytes of a DDS endpoint's id name its process.
_PARTICIPANT_ID_BYTES = 12


def defer_early_replies(node: BaseNode) -> None:
    """Make each of the node's services hold its replies until its clients can receive them."""
    for service in node.services:
        name = node.resolve_service_name(service.srv_name)
        service.send_response = _Replies(node, name, service.send_response).send


class _Replies:
    """The replies of one service, by its absolute `name`. `send_now` is rclpy's own function."""

    def __init__(self, node: BaseNode, name: str, send_now: Callable[[Any, Any], None]) -> None:
        self._node = node
        self._name = name
        self._send_now = send_now
        # Each half-discovered client process, and the time at which a reply first waited for it.
        self._awaited_since: dict[bytes, float] = {}

    def send(self, response: Any, header: Any) -> None:
        """Send a reply now, or try again shortly."""
        now, known = time.monotonic(), self._awaited_since
        self._awaited_since = {client: known.get(client, now) for client in self._half_discovered()}
        if any(now - since < _MAX_WAIT_SECONDS for since in self._awaited_since.values()):
            self._node.after(_RETRY_SECONDS, partial(self.send, response, header))
        else:
            self._send_now(response, header)

    def _half_discovered(self) -> Counter[bytes]:
        """Count, by process, the clients whose request writer is known and reply reader is not."""
        try:
            writers = self._node.get_publishers_info_by_topic(f"rq{self._name}Request", True)
            readers = self._node.get_subscriptions_info_by_topic(f"rr{self._name}Reply", True)
        except (NotImplementedError, RuntimeError):
            # A middleware that is no DDS has no such topics, and does not block.
            return Counter()
        return _count_by_process(writers) - _count_by_process(readers)


def _count_by_process(endpoints: list[Any]) -> Counter[bytes]:
    return Counter(bytes(end.endpoint_gid[:_PARTICIPANT_ID_BYTES]) for end in endpoints)
