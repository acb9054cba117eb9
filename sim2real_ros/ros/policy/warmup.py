"""The policy node's word to the guard that it has the right model, warm and fast enough."""

import json
import math
import statistics
from collections import deque
from typing import TYPE_CHECKING

from std_msgs.msg import String

from sim2real_ros.core.errors import InferenceTimeoutError
from sim2real_ros.policy.bundle import Bundle
from sim2real_ros.ros import topics
from sim2real_ros.ros.node import BaseNode

if TYPE_CHECKING:
    from sim2real_ros.policy.network import Network

_RUNS = 3


class WarmupReporter:
    def __init__(self, node: BaseNode, bundle: Bundle) -> None:
        """`bundle` is the deployment's, from which the guard has its joints and its first gains."""
        self._fingerprint = bundle.fingerprint
        self._network: Network | None = None
        self._seconds = deque[float](maxlen=_RUNS)
        self._publisher = node.advertise(topics.WARMUP)

    def rehearse(self, network: "Network") -> None:
        runs, self._network = 1 if network is self._network else _RUNS, network
        for _ in range(runs):
            try:
                self._seconds.append(network.time_run())
            except InferenceTimeoutError:
                self._seconds.append(math.inf)
        word = {"bundle": self._fingerprint, "seconds": statistics.median(self._seconds)}
        self._publisher.publish(String(data=json.dumps(word)))


def read_warmup(message: String, own_fingerprint: str) -> tuple[bool, float] | None:
    """Whether the bundle is the same, and how long a run takes."""
    try:
        word = json.loads(message.data)
        return word["bundle"] == own_fingerprint, float(word["seconds"])
    except (ValueError, KeyError, TypeError):
        return None
