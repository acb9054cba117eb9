"""Passes the requests on the guard's local stop socket to the guard."""

import select
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from sim2real_ros.ros.local_stop import StopAnswer, StopSocket
from sim2real_ros.ros.node import BaseNode

# An enable that DDS already holds is handled in this time, so that a stop never overtakes it.
_ORDERING_SECONDS = 0.01
# The least time between two wake-ups, so that a flood of requests cannot stall the guard.
_WAKE_SECONDS = 0.02


def serve_local_stops(
    node: BaseNode, simulated: bool, request: Callable[[str], tuple[bool, str]]
) -> StopSocket:
    """Open the socket, and serve each request as it arrives, for as long as the process lives.

    `request` submits the event of the named service, and returns its success and message.
    """
    stops = StopSocket(node.get_namespace())

    def obey(verb: str, sender: bytes) -> None:
        stops.answer(sender, StopAnswer(*request(verb), simulated))

    def take_requests() -> None:
        for verb, sender in stops.take_requests():
            node.after(_ORDERING_SECONDS, partial(obey, verb, sender))

    request_waiting = node.create_guard_condition(take_requests)

    def wake_on_requests() -> None:
        # The node may have ended meanwhile.
        with suppress(Exception):
            while select.select([stops], [], []):
                request_waiting.trigger()
                if executor := node.executor:
                    executor.sweep()
                    executor.wake()
                time.sleep(_WAKE_SECONDS)

    # A stop does not depend on the thread, which only makes it earlier.
    node.sweep_callbacks.append(take_requests)
    threading.Thread(target=wake_on_requests, name="local stops", daemon=True).start()
    return stops
