"""The guard's messages for people: its line on /diagnostics, its log, and why it refused."""

import time

from std_msgs.msg import Bool, String

from sim2real_ros.ros import topics
from sim2real_ros.ros.drivers.base import Driver
from sim2real_ros.ros.node import ERROR, OK, WARN, BaseNode, Status
from sim2real_ros.ros.topic_problems import explain_silence, is_published
from sim2real_ros.safety.guard import Guard
from sim2real_ros.safety.states import GuardState

# Nothing is logged as missing in this first time, while the other nodes start.
_STARTUP_SECONDS = 10.0
_SUMMARIES = {
    GuardState.STANDING: "coming to a stand",
    GuardState.BALANCING: (
        "stopped, and its policy keeps it up. Support it, then run 'sim2real halt'"
    ),
}


class GuardDiagnostics:
    """Describes the guard's state, and adds what the ROS graph shows about its problems."""

    def __init__(self, node: BaseNode, guard: Guard, driver: Driver, estops: list[str]) -> None:
        self._node = node
        self._log = node.get_logger()
        self._guard = guard
        self._driver = driver
        self._estops = [node.resolve_topic_name(name) for name in estops]
        self._started_at = time.monotonic()
        self._policy_problem = ""
        node.subscribe(topics.POLICY_PROBLEM, self._on_policy_problem, urgent=False)

    def _on_policy_problem(self, problem: String) -> None:
        self._policy_problem = problem.data

    @property
    def summary(self) -> str:
        """The guard's state or fault, in a few words."""
        if fault := self._guard.fault:
            return f"stopped by a fault: {fault}"
        return _SUMMARIES.get(self._guard.state, self._guard.state.value)

    def log_state(self, at_launch: bool, changed_limits: str) -> None:
        """Log the state that the guard has just entered, or the one that it has `at_launch`.

        A fault's line ends with the sentence on `changed_limits`, which may have caused it.
        """
        if fault := self._guard.fault:
            origin = " It is left from the last run." if at_launch else ""
            advice = "Then run 'sim2real reset' and 'enable'."
            self._log.error(f"fault: {fault}{origin} {advice}{changed_limits}")
        else:
            self._log.info(self.summary)

    def connection_problems(self) -> str:
        """Describe the command topics with no driver and the e-stops with no publisher."""
        return " ".join([*self._driver.command_problems(), *self._estop_problems()])

    def _estop_problems(self) -> list[str]:
        absent = [name for name in self._estops if not is_published(self._node, name, Bool)]
        return [explain_silence(self._node, name, [Bool]) for name in absent]

    def explain(self, refusal: str) -> str:
        """Add to a refusal the problems of the guard's inputs, or else the policy node's."""
        problems = self._driver.input_problems() or [self._policy_problem]
        if self._guard.monitor.interlocks.inactive_controllers:
            problems = self._driver.command_problems()
        elif self._guard.monitor.interlocks.unheard_estops:
            problems = [*self._estop_problems(), *problems]
        return " ".join([refusal, *problems]).strip()

    def status(self, autostart_pending: bool) -> Status:
        """Return the line for /diagnostics. Log what blocks autostart, as no caller sees it."""
        guard, now = self._guard, self._node.now()
        overdue = time.monotonic() - self._started_at > _STARTUP_SECONDS
        ages = guard.monitor.arrivals.ages(now)
        ages["watchdog"] = now - guard.monitor.interlocks.watchdog_at
        values: dict[str, object] = {"state": guard.state.public_name}
        values |= {f"{name}_age_s": round(age, 4) for name, age in ages.items()}
        values |= {f"{name}_clamps": count for name, count in guard.clamps.items()}
        if fault := guard.fault:
            facts = {"value": fault.value, "limit": fault.limit, "where": fault.where}
            values |= {key: value for key, value in facts.items() if value is not None}
            return ERROR, str(fault), values | {"fault": fault.reason.name}
        if guard.state is GuardState.STOPPED and (fault := guard.self_test(now)):
            problem = self.explain(str(fault))
            if autostart_pending and overdue:
                self._log.warning(f"cannot start yet: {problem}", throttle_duration_sec=10)
            return WARN, f"not ready: {problem}", values
        if problem := self.connection_problems():
            if overdue:
                self._log.warning(problem, throttle_duration_sec=15)
            return WARN, f"{self.summary}, but {problem}", values
        return OK, self.summary, values
