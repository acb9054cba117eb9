"""Stopping the robot from the guard's own machine, with no ROS to import and no discovery.

The guard binds a Unix datagram socket that is named after its domain and namespace. A request is
the word `stop` or `halt`, or a query for the number of stops so far. Nothing else is obeyed, so
this path can never start the robot.
"""

import json
import socket
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from sim2real_ros.ros.isolation import claim_name, socket_address

STOP_VERBS = ("stop", "halt")
_COUNT_QUERY = "count"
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
        self._stop_count = 0

    def fileno(self) -> int:
        """Return the descriptor, for `select`."""
        return self._socket.fileno()

    def count_stop(self) -> None:
        """Count a stop. Those that come over this socket are counted already."""
        self._stop_count += 1

    def take_requests(self) -> Iterator[tuple[str, bytes]]:
        """Yield the verb and the sender's address of each waiting stop, and answer each query."""
        with suppress(BlockingIOError):
            for _ in range(_MAX_REQUESTS):
                content, sender = self._socket.recvfrom(_MAX_DATAGRAM_BYTES)
                if (verb := content.decode(errors="replace")) in STOP_VERBS:
                    self.count_stop()
                    yield verb, sender
                elif verb == _COUNT_QUERY:
                    self.answer(sender, self._stop_count)

    def answer(self, sender: bytes, answer: StopAnswer | int) -> None:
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
    answer = _ask(verb, namespace, seconds)
    return None if answer is None else StopAnswer(*answer)


def stop_count(namespace: str, seconds: float) -> int:
    """Return how many stops this machine's guard has had, or 0 if there is no such guard.

    Raises:
        TimeoutError: There is a guard, and it did not answer within `seconds`.
    """
    return _ask(_COUNT_QUERY, namespace, seconds) or 0


def _ask(word: str, namespace: str, seconds: float) -> Any:
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as client:
        client.settimeout(seconds)
        # The kernel picks an unused address for the answer.
        client.bind("")
        try:
            client.connect(socket_address(_socket_name(namespace)))
            client.send(word.encode())
            return json.loads(client.recv(_MAX_DATAGRAM_BYTES))
        except ConnectionError:
            return None


def _socket_name(namespace: str) -> str:
    return f"{namespace}/guard/stop"
