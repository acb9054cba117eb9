"""Reports the loop delay, the live policy and the model's warm-up from the policy node."""

import json
import math
import statistics
from collections import deque

from std_msgs.msg import String

from sim2real_ros.core.errors import InferenceTimeoutError, printable
from sim2real_ros.policy.network import Network
from sim2real_ros.recording.restart_stores import DelayStore, LivePolicyStore
from sim2real_ros.ros import topics
from sim2real_ros.ros.event_topics import EventTopics
from sim2real_ros.ros.inference.pool import worker_of
from sim2real_ros.ros.node import BaseNode
from sim2real_ros.runtime.deployed_policy import DeployedPolicy
from sim2real_ros.runtime.events import DelayReported, WarmupReported
from sim2real_ros.runtime.policy_runtime import PolicyRuntime
from sim2real_ros.runtime.swapping.manager import SwapManager
from sim2real_ros.runtime.tick_result import TickResult

_SAVE_DELAY_SECONDS = 5.0
_WARMUP_RUNS = 3


class DelayReporter:
    """Sends the loop delay to the guard, shows it in the status, and saves it for the next run."""

    def __init__(
        self, node: BaseNode, runtime: PolicyRuntime, routes: EventTopics, store: DelayStore
    ) -> None:
        self._node = node
        self._runtime = runtime
        self._routes = routes
        self._store = store
        self._published: float | None = math.inf
        self.publish_if_changed()
        node.every(_SAVE_DELAY_SECONDS, self._save)

    def publish_if_changed(self) -> None:
        """Send the delay to the guard if it has changed. Save it if it became known or unknown."""
        delay, previous = self._runtime.latency.worst_delay, self._published
        if delay != previous:
            self._published = delay
            self._routes.publish(DelayReported(delay))
            if None in (delay, previous):
                self._save()

    def values(self) -> dict[str, object]:
        """Return the delays and the predictor's status, for /diagnostics."""
        latency, camera_delay = self._runtime.latency, self._runtime.image_sync.delay
        values: dict[str, object] = {
            "delay_s": round(latency.delay, 4),
            "delay_source": latency.source,
            "delay_confidence": round(latency.estimate.confidence(self._node.now()), 2),
            "jitter_s": round(latency.clock.jitter, 4),
            "prediction": latency.prediction,
            "bridged_ticks": self._runtime.bridged_ticks,
        }
        delays = {"measured_delay_s": latency.estimate.value, "camera_delay_s": camera_delay}
        return values | {key: round(value, 4) for key, value in delays.items() if value is not None}

    def problems(self) -> list[str | None]:
        """Describe what is wrong with the delay's compensation."""
        return self._runtime.latency.problems(self._runtime.guard_state.policy_in_control)

    def close(self) -> None:
        """Save the delay, and wait until it is written."""
        self._save()
        self._store.close()

    def _save(self) -> None:
        self._store.save(self._runtime.latency.delay_to_remember)


class LivePolicyReporter:
    """Publishes which policy is live, logs swaps, and saves the live policy for the next run."""

    def __init__(self, node: BaseNode, swaps: SwapManager, store: LivePolicyStore) -> None:
        self._swaps = swaps
        self._store = store
        self._log = node.get_logger()
        self._publisher = node.advertise(topics.LIVE)
        self._published: DeployedPolicy | None = None
        self._saved = False
        self._last_swap = ""
        last, bundle = store.previous, swaps.live.bundle
        if last and (last.policy, last.fingerprint) != (str(bundle.folder), bundle.fingerprint):
            changed = ", with other contents" if last.policy == str(bundle.folder) else ""
            warning = (
                f"The policy that was last live is {last.policy}{changed}. This start runs the "
                f"deployment's, {bundle.folder}. To go back, use 'sim2real swap'."
            )
            self._log.warning(printable(warning))
        elif last:
            self._log.info(printable(f"The policy that was last live is this one, {last.policy}."))

    def publish_if_changed(self, enabled: bool) -> bool:
        """Publish the live policy if it has changed, and return whether it has.

        The first policy is saved only once the robot is `enabled`, so a run that never moves the
        robot keeps the last run's record.
        """
        live, bundle, first = self._swaps.live, self._swaps.live.bundle, self._published is None
        changed = live is not self._published
        if changed:
            self._published = live
            info = {"policy": live.name, "sha256": bundle.sha256, "fingerprint": bundle.fingerprint}
            self._publisher.publish(String(data=json.dumps(info)))
        if (changed and not first) or (enabled and not self._saved):
            self._saved = True
            self._store.save(bundle)
        return changed

    def on_tick(self, tick: TickResult) -> None:
        """Log the tick's message about swaps, if it has one."""
        if tick.swap_message:
            self._last_swap = printable(tick.swap_message)
            if "was rolled back" in self._last_swap:
                self._log.warning(self._last_swap)
            else:
                self._log.info(self._last_swap)

    def values(self) -> dict[str, object]:
        """Return the live and previous policies and the last swap, for /diagnostics."""
        swaps, last = self._swaps, self._store.previous
        values = {
            "policy": swaps.live.name,
            "previous": swaps.previous and swaps.previous.name,
            "probation_s": swaps.probation and round(max(swaps.probation.seconds_left, 0), 1),
            "fallback": swaps.probation and swaps.fallback and swaps.fallback.name,
            "last_swap": self._last_swap,
            "live_before_start": last and last.policy,
        }
        return {key: value for key, value in values.items() if value}

    @property
    def problem(self) -> str | None:
        """The failure of the previous policy's worker process, or else of the live policy's."""
        worker, previous = worker_of(self._swaps.live), self._swaps.previous
        if previous and (backup := worker_of(previous)) and not backup.alive:
            return f"the process of {previous.name} has ended, so nothing can roll back to it"
        if failure := worker and (worker.failure if worker.alive else "its process has ended"):
            return f"the live policy gave no output, as {failure}. Swap it, or roll back"
        return None

    def close(self) -> None:
        """Wait until the record of the live policy is written."""
        self._store.close()


class WarmupReporter:
    """Keeps the model warm while the robot is stopped, and reports its speed to the guard."""

    def __init__(self, routes: EventTopics) -> None:
        self._routes = routes
        self._network: Network | None = None
        self._seconds = deque[float](maxlen=_WARMUP_RUNS)

    def measure(self, network: Network) -> None:
        """Time one inference, or several of a new network, and publish the recent median."""
        runs = 1 if network is self._network else _WARMUP_RUNS
        self._network = network
        for _ in range(runs):
            try:
                self._seconds.append(network.time_run())
            except InferenceTimeoutError:
                self._seconds.append(math.inf)
        self._routes.publish(WarmupReported((True, statistics.median(self._seconds))))
