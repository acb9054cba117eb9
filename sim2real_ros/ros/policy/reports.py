"""What the policy node makes known of the delay: to the guard, to people and to the next start."""

import json
import math

from std_msgs.msg import Float64, String

from sim2real_ros.core.errors import printable
from sim2real_ros.recording.restart_stores import DelayStore, LivePolicyStore
from sim2real_ros.ros import topics
from sim2real_ros.ros.inference.pool import worker_of
from sim2real_ros.ros.node import BaseNode
from sim2real_ros.runtime.deployed_policy import DeployedPolicy
from sim2real_ros.runtime.policy_runtime import PolicyLoop
from sim2real_ros.runtime.swapping.manager import SwapManager

_REMEMBERING_SECONDS = 5.0


class DelayReporter:
    def __init__(self, node: BaseNode, loop: PolicyLoop, memory: DelayStore) -> None:
        self._loop, self._memory = loop, memory
        self._publisher = node.advertise(topics.DELAY)
        self._told: float | None = math.inf
        self.tell_guard()
        node.every(_REMEMBERING_SECONDS, self._remember)

    def tell_guard(self) -> None:
        delay = self._loop.latency.worst_delay
        if delay == self._told:
            return
        news, self._told = None in (delay, self._told), delay
        self._publisher.publish(Float64(data=math.nan if delay is None else float(delay)))
        if news:
            self._remember()

    def values(self, now: float) -> dict[str, object]:
        latency, camera = self._loop.latency, self._loop.image_sync.delay
        values: dict[str, object] = {
            "delay_s": round(latency.delay, 4),
            "delay_source": latency.source,
            "delay_confidence": round(latency.estimate.confidence(now), 2),
            "jitter_s": round(latency.clock.jitter, 4),
            "prediction": latency.prediction,
            "bridged_ticks": self._loop.bridged_ticks,
        }
        known = {"measured_delay_s": latency.estimate.value, "camera_delay_s": camera}
        return values | {key: round(value, 4) for key, value in known.items() if value is not None}

    def close(self) -> None:
        self._remember()
        self._memory.close()

    def _remember(self) -> None:
        self._memory.save(self._loop.latency.delay_to_remember)


# What the policy node makes known of its policies: to programs, people and the next start.


class LivePolicyReporter:
    def __init__(self, node: BaseNode, crew: SwapManager, memory: LivePolicyStore) -> None:
        self._crew, self._memory, self._log = crew, memory, node.get_logger()
        self._publisher = node.advertise(topics.LIVE)
        self._told: DeployedPolicy | None = None
        self._remembered = False
        self._news = ""
        last, own = memory.previous, crew.live.bundle
        if last and (last.policy, last.fingerprint) != (str(own.folder), own.fingerprint):
            changed = ", with other contents" * (last.policy == str(own.folder))
            self._log.warning(
                printable(
                    f"The policy that was last live is {last.policy}{changed}. This start runs the "
                    f"deployment's, {own.folder}. To go back, use 'sim2real swap'."
                )
            )
        elif last:
            self._log.info(printable(f"The policy that was last live is this one, {last.policy}."))

    def tell(self, enabled: bool) -> bool:
        """Whether another policy is live. A start that never moves the robot forgets nothing."""
        live, first = self._crew.live, self._told is None
        if changed := live is not self._told:
            self._told, bundle = live, live.bundle
            word = {"policy": live.name, "sha256": bundle.sha256, "fingerprint": bundle.fingerprint}
            self._publisher.publish(String(data=json.dumps(word)))
        if (changed and not first) or (enabled and not self._remembered):
            self._remembered = True
            self._memory.save(live.bundle)
        return changed

    def hear(self, news: str) -> None:
        self._news = printable(news)
        self._log.info(self._news)

    @property
    def problem(self) -> str | None:
        host, previous = worker_of(self._crew.live), self._crew.previous
        if previous and (backup := worker_of(previous)) and not backup.alive:
            return f"the process of {previous.name} has ended, so nothing can roll back to it"
        failure = host and (host.failure if host.alive else "its process has ended")
        return (
            f"the live policy gave no output, as {failure}. Swap it, or roll back"
            if failure
            else None
        )

    def values(self) -> dict[str, object]:
        crew, last = self._crew, self._memory.previous
        values = {
            "policy": crew.live.name,
            "previous": crew.previous and crew.previous.name,
            "probation_s": crew.probation and round(crew.probation.seconds_left, 1),
            "last_swap": self._news,
            "live_before_start": last and last.policy,
        }
        return {key: value for key, value in values.items() if value}

    def close(self) -> None:
        self._memory.close()
