"""Stopping the robot from the guard's own machine, with no ROS to import and no discovery.

The guard binds a Unix datagram socket that is named after its domain and namespace. A request is
the word `stop` or `halt`. Nothing else is obeyed, so this path can never start the robot.
"""

import json
import socket
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from sim2real_ros.ros.isolation import claim_name, socket_address

STOP_VERBS = ("stop", "halt")
_MAX_DATAGRAM_BYTES = 65536
# The most that are read at once, so that a flood of requests cannot stall the guard.
_MAX_REQUESTS = 8


class StopAnswer(NamedTuple):
    """The guard's answer: whether it obeyed, its new state, and whether its robot is simulated."""

    success: bool
    message: str
    simulated: bool


class StopSocket:
    """The guard's end of the socket. No call blocks."""

    def __init__(self, namespace: str) -> None:
        self._socket = claim_name(_socket_name(namespace))
        self._socket.setblocking(False)

    def take_requests(self) -> Iterator[tuple[str, bytes]]:
        """Yield the verb and the sender's address of each request that is waiting."""
        with suppress(BlockingIOError):
            for _ in range(_MAX_REQUESTS):
                content, sender = self._socket.recvfrom(_MAX_DATAGRAM_BYTES)
                if (verb := content.decode(errors="replace")) in STOP_VERBS:
                    yield verb, sender

    def answer(self, sender: bytes, answer: StopAnswer) -> None:
        """Send the answer, if the sender is still there to read it."""
        with suppress(OSError):
            if sender:
                self._socket.sendto(json.dumps(answer).encode(), sender)

    def close(self) -> None:
        """Stop taking requests."""
        self._socket.close()


def request_stop(verb: str, namespace: str, seconds: float) -> StopAnswer | None:
    """Ask this machine's guard to `stop` or `halt`. Return None if there is no such guard.

    Raises:
        TimeoutError: There is a guard, and it did not answer within `seconds`.
    """
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as client:
        client.settimeout(seconds)
        # The kernel picks an unused address for the answer.
        client.bind("")
        try:
            client.connect(socket_address(_socket_name(namespace)))
            client.send(verb.encode())
            return StopAnswer(*json.loads(client.recv(_MAX_DATAGRAM_BYTES)))
        except ConnectionError:
            return None


def _socket_name(namespace: str) -> str:
    return f"{namespace}/guard/stop"
