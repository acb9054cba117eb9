"""Sends each tick to the user's shadow policy, and publishes what that policy would have done."""

import json
from collections import deque
from typing import Any

from std_msgs.msg import String

from sim2real_ros.ros import topics
from sim2real_ros.ros.inference.pool import worker_of
from sim2real_ros.ros.node import BaseNode
from sim2real_ros.runtime.deployed_policy import DeployedPolicy, Proposal
from sim2real_ros.runtime.swapping.standby import ShadowInput

_SUMMARISED_TICKS = 100


class ShadowFeed:
    """Feeds each tick to the shadow policy, which runs in a worker process and commands nothing.

    It never waits: a worker that is still busy with one tick misses the next.
    """

    def __init__(self, node: BaseNode) -> None:
        self._publisher = node.advertise(topics.SHADOW)
        self.set_policy(None)

    def set_policy(self, policy: DeployedPolicy | None) -> None:
        """Make this the shadow policy, or have none, and clear the statistics."""
        self.policy = policy
        self._skipped = 0
        self._reports = deque[dict[str, Any]](maxlen=_SUMMARISED_TICKS)
        self._pending_tick: dict[str, Any] = {}

    def feed(self, tick: ShadowInput | None, live: Proposal, number: int) -> None:
        """Publish the worker's last report, and send it this tick with the live targets."""
        if not (self.policy and (worker := worker_of(self.policy))):
            return
        if worker.busy and worker.has_response and (report := worker.receive()):
            self._reports.append(report)
            record = {"policy": self.policy.name, **self._pending_tick, **report}
            self._publisher.publish(String(data=json.dumps(record | {"skipped": self._skipped})))
        if tick and worker.busy:
            self._skipped += 1
        elif tick:
            self._pending_tick = {"tick": number, "stamp": tick.observation.joints.stamp}
            worker.send((tick, live))

    @property
    def problem(self) -> str | None:
        """What has gone wrong with the shadow policy in its recent ticks, if anything."""
        worker = self.policy and worker_of(self.policy)
        if worker and not worker.alive:
            return "the shadow's process has ended. Set it again"
        problem = next((report["problem"] for report in self._reports if "problem" in report), None)
        return problem and f"of the shadow, {problem}"

    def values(self) -> dict[str, object]:
        """Return the shadow's RMS difference (rad) and mean step time, over its recent ticks."""
        if self.policy is None:
            return {}
        values: dict[str, object] = {"shadow": self.policy.name, "shadow_skipped": self._skipped}
        if reports := [report for report in self._reports if "difference" in report]:
            squares = sum(report["difference"] ** 2 for report in reports)
            seconds = sum(report["seconds"] for report in reports)
            values["shadow_difference"] = round((squares / len(reports)) ** 0.5, 4)
            values["shadow_ms"] = round(1000 * seconds / len(reports), 3)
        return values
