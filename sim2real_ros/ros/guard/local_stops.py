"""Passes the requests on the guard's local stop socket to the guard."""

from collections.abc import Callable
from functools import partial

from sim2real_ros.ros.local_stop import StopAnswer, StopSocket
from sim2real_ros.ros.node import BaseNode

# An enable that DDS already holds is handled in this time, so that a stop never overtakes it.
_ORDERING_SECONDS = 0.01


def serve_local_stops(
    node: BaseNode, simulated: bool, request: Callable[[str], tuple[bool, str]]
) -> None:
    """Look for requests at each of the node's sweeps, for as long as the process lives.

    `request` submits the event of the named service, and returns its success and message.
    """
    stops = StopSocket(node.get_namespace())

    def obey(verb: str, sender: bytes) -> None:
        stops.answer(sender, StopAnswer(*request(verb), simulated))

    def take_requests() -> None:
        for verb, sender in stops.take_requests():
            node.after(_ORDERING_SECONDS, partial(obey, verb, sender))

    node.sweep_callbacks.append(take_requests)
