"""Showing the shadow each tick, and publishing what it would have done."""

import json
from collections import deque
from typing import Any

from std_msgs.msg import String

from sim2real_ros.ros import topics
from sim2real_ros.ros.inference.pool import worker_of
from sim2real_ros.ros.node import BaseNode
from sim2real_ros.runtime.deployed_policy import DeployedPolicy
from sim2real_ros.runtime.swapping.manager import SwapManager

_SUMMED_TICKS = 100


class ShadowFeed:
    """It never waits: a shadow that is still busy with one tick is not shown the next."""

    def __init__(self, node: BaseNode) -> None:
        self._publisher = node.advertise(topics.SHADOW)
        self.show_to(None)

    def show_to(self, seat: DeployedPolicy | None) -> None:
        self.seat, self._skipped = seat, 0
        self._reports = deque[dict[str, Any]](maxlen=_SUMMED_TICKS)
        self._asked: dict[str, Any] = {}

    def show(self, crew: SwapManager, tick: int) -> None:
        """Between a tick and its "attend"."""
        if not (self.seat and (host := worker_of(self.seat))):
            return
        if host.busy and host.answered and (report := host.take()):
            self._reports.append(report)
            record = {"policy": self.seat.name, **self._asked, **report, "skipped": self._skipped}
            self._publisher.publish(String(data=json.dumps(record)))
        if crew.shadow_input and host.busy:
            self._skipped += 1
        elif crew.shadow_input:
            self._asked = {"tick": tick, "stamp": crew.shadow_input.observation.joints.stamp}
            host.ask((crew.shadow_input, crew.sent))

    @property
    def problem(self) -> str | None:
        host = self.seat and worker_of(self.seat)
        if host and not host.alive:
            return "the shadow's process has ended. Set it again"
        found = next((each["problem"] for each in self._reports if "problem" in each), None)
        return found and f"of the shadow, {found}"

    def values(self) -> dict[str, object]:
        """Over its last ticks."""
        if self.seat is None:
            return {}
        values: dict[str, object] = {"shadow": self.seat.name, "shadow_skipped": self._skipped}
        if sound := [each for each in self._reports if "difference" in each]:
            squares = sum(each["difference"] ** 2 for each in sound)
            values["shadow_difference"] = round((squares / len(sound)) ** 0.5, 4)
            values["shadow_ms"] = round(1000 * sum(x["seconds"] for x in sound) / len(sound), 3)
        return values
