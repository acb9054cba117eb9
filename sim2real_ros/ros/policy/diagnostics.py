"""Publishes the record of each tick, and builds the policy node's status for /diagnostics."""

import statistics
import time
from collections import deque
from collections.abc import Callable

from sim2real_ros.config.loaded import LoadedDeployment
from sim2real_ros.inputs.built_in import GOAL, VELOCITY
from sim2real_ros.recording.bag_topics import encode_tick_record
from sim2real_ros.ros import topics
from sim2real_ros.ros.cdr import write_string
from sim2real_ros.ros.drivers.base import Driver
from sim2real_ros.ros.node import OK, WARN, BaseNode, Status
from sim2real_ros.ros.policy.task_link import TaskLink
from sim2real_ros.ros.topic_problems import OVERDUE_SECONDS
from sim2real_ros.runtime import events
from sim2real_ros.runtime.policy_runtime import PolicyRuntime
from sim2real_ros.runtime.tick_result import TickResult

_TIMED_TICKS = 250
_WARNING_INTERVAL_SECONDS = 15


class PolicyDiagnostics:
    """Collects the policy node's rate, tick time and problems into one status."""

    def __init__(
        self,
        node: BaseNode,
        loaded: LoadedDeployment,
        runtime: PolicyRuntime,
        driver: Driver,
        task: TaskLink,
    ) -> None:
        self._log = node.get_logger()
        self._fingerprint = loaded.bundle.fingerprint
        self._provider = loaded.engine.label
        self._runtime = runtime
        self._driver = driver
        self._task = task
        self._tick_publisher = node.advertise(topics.TICK)
        self._problem_publisher = node.advertise(topics.POLICY_PROBLEM)
        self._tick_seconds = deque([0.0], maxlen=_TIMED_TICKS)
        self._ticks_reported = 0
        self._phase = "holding"
        self._task_problem: str | None = None
        self._phase_since = self._reported_at = time.monotonic()

    def on_tick(self, tick: TickResult, seconds: float) -> None:
        """Publish the record of a tick, whose setpoint went out after `seconds`."""
        self._tick_seconds.append(seconds)
        self._task_problem = tick.problem
        if tick.phase != self._phase:
            self._phase = tick.phase
            self._phase_since = time.monotonic()
        self._tick_publisher.publish(write_string(encode_tick_record(tick, self._fingerprint)))

    def status(self, other_values: dict[str, object], other_problems: list[str | None]) -> Status:
        """Return the node's status, and publish its problems for the guard to pass on.

        The arguments come from the node's other parts. A problem that is None is skipped.
        """
        now, ticks = time.monotonic(), self._runtime.ticks
        values: dict[str, object] = {
            "rate_hz": round((ticks - self._ticks_reported) / (now - self._reported_at), 1),
            "tick_ms": round(1000 * statistics.median(self._tick_seconds), 2),
            "slowest_tick_ms": round(1000 * max(self._tick_seconds), 2),
            "provider": self._provider,
            **self._driver.input_values(),
            **other_values,
        }
        self._ticks_reported, self._reported_at = ticks, now
        sensors = self._runtime.live_policy.required_inputs.sources
        if VELOCITY in sensors:
            values["velocity_input"] = self._driver.silence_reason(VELOCITY) or "receiving"
        problems = [*self._driver.input_problems(sensors), self._task_problem, *other_problems]
        if now - self._phase_since > OVERDUE_SECONDS:
            problems += [self._explain_wait(), self._task.reset_problem]
        summary = " ".join(text if text[-1] in ".?" else f"{text}." for text in problems if text)
        self._problem_publisher.publish(write_string(summary))
        if not summary:
            return OK, self._phase, values
        self._log.warning(summary, throttle_duration_sec=_WARNING_INTERVAL_SECONDS)
        return WARN, summary, values

    def _explain_wait(self) -> str | None:
        if self._phase == "waiting":
            return f"waiting for a pose: {self._explain_lack_of_pose()}"
        if self._phase == "judging":
            return "waiting for the operator's verdict. Give it with 'sim2real judge'"
        return None

    def _explain_lack_of_pose(self) -> str:
        sources = self._runtime.live_policy.required_inputs.sources
        if GOAL not in sources:
            return "none is from after the reset"
        unused = self._runtime.inputs.poses.problems.get(GOAL)
        reasons = [
            unused and f"the last on {sources[GOAL]} was not used, as {unused}",
            self._driver.silence_reason(GOAL),
        ]
        return " ".join(filter(None, reasons)) or "none is usable"


class MissingInputsReporter:
    """Tells the guard which inputs the policy is waiting for, so that its fault can name them."""

    def __init__(self, runtime: PolicyRuntime, publish: Callable[[events.Event], object]) -> None:
        self._runtime = runtime
        self._publish = publish
        self._names: list[str] | None = None

    def publish_if_changed(self, now: float) -> None:
        """Call this after each joint state, at `now` (s) on the runtime's clock."""
        inputs, required = self._runtime.inputs, self._runtime.live_policy.required_inputs
        if (names := inputs.missing(now, required)) != self._names:
            self._names = names
            self._publish(events.InputsMissing(inputs.describe_missing(now, required)))
