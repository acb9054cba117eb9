"""The policy node's word to the guard that it has the right model, warm and fast enough."""

import json
import statistics
import time
from collections import deque

from std_msgs.msg import String

from sim2real_ros.files.disk import sha256
from sim2real_ros.nodes import topics
from sim2real_ros.nodes.shell import Shell
from sim2real_ros.policy.bundle import Bundle
from sim2real_ros.policy.network import Network

_RUNS = 3


class Rehearser:
    def __init__(self, node: Shell, bundle: Bundle, network: Network) -> None:
        self._network, self._fingerprint = network, fingerprint(bundle)
        self._seconds = deque[float](maxlen=_RUNS)
        self._publisher = node.advertise(topics.REHEARSAL)
        for _ in range(_RUNS):
            self.rehearse()

    def rehearse(self) -> None:
        """On zeros. It leaves the model's state as it is."""
        began = time.monotonic()
        self._network.peek({})
        self._seconds.append(time.monotonic() - began)
        word = {"bundle": self._fingerprint, "seconds": statistics.median(self._seconds)}
        self._publisher.publish(String(data=json.dumps(word)))


def fingerprint(bundle: Bundle) -> str:
    """Of the model's files, which were checked against their hashes, and of their description."""
    return sha256(bundle.layout.model_dump_json(exclude={"robot"}).encode())


def read_rehearsal(message: String, own_fingerprint: str) -> tuple[bool, float] | None:
    """Whether the bundle is the same, and how long a run takes."""
    try:
        word = json.loads(message.data)
        return word["bundle"] == own_fingerprint, float(word["seconds"])
    except (ValueError, KeyError, TypeError):
        return None
