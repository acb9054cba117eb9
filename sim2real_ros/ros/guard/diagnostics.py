"""What the guard tells people: its line on /diagnostics, and the reasons behind a refusal."""

import time

from std_msgs.msg import Bool, String

from sim2real_ros.ros import topics
from sim2real_ros.ros.drivers.topic_driver import Receiver, Sender
from sim2real_ros.ros.node import ERROR, OK, WARN, BaseNode, Status
from sim2real_ros.ros.topic_problems import explain_silence, is_published
from sim2real_ros.safety.guard import Guard
from sim2real_ros.safety.states import GuardState

# Nothing is logged as missing in the first seconds, while the other nodes start.
_PATIENCE_SECONDS = 10.0
_SUMMARIES = {
    GuardState.STANDING: "coming to a stand",
    GuardState.BALANCING: "stopped, and its policy keeps it up. Support it, then run 'sim2real halt'",
}


class GuardDiagnostics:
    def __init__(
        self, node: BaseNode, guard: Guard, receiver: Receiver, sender: Sender, estops: list[str]
    ) -> None:
        self._guard, self._receiver, self._sender = guard, receiver, sender
        self._log, self._started_at = node.get_logger(), time.monotonic()
        self._node, self._estops = node, [node.resolve_topic_name(name) for name in estops]
        self._policy_problem = ""
        node.subscribe(topics.POLICY_PROBLEM, self._on_policy_problem, urgent=False)

    def _on_policy_problem(self, problem: String) -> None:
        self._policy_problem = problem.data

    @property
    def summary(self) -> str:
        if fault := self._guard.fault:
            return f"stopped by a fault: {fault}"
        return _SUMMARIES.get(self._guard.state, self._guard.state.value)

    def connection_problems(self) -> str:
        """The command topics that no driver hears, and the e-stops that nobody could press."""
        absent = [name for name in self._estops if not is_published(self._node, name, Bool)]
        unpressable = [explain_silence(self._node, name, [Bool]) for name in absent]
        return " ".join([*self._sender.command_problems(), *unpressable])

    def explain(self, refusal: str) -> str:
        """With what is known of the topics behind it."""
        return " ".join(
            [refusal, *(self._receiver.input_problems() or [self._policy_problem])]
        ).strip()

    def status(self, waiting: bool) -> Status:
        """While it is `waiting` to start by itself, nobody is told a refusal, so that is logged."""
        guard, now = self._guard, self._node.now()
        overdue = time.monotonic() - self._started_at > _PATIENCE_SECONDS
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
            if waiting and overdue:
                self._log.warning(f"cannot start yet: {problem}", throttle_duration_sec=10)
            return WARN, f"not ready: {problem}", values
        if unheard := self.connection_problems():
            if overdue:
                self._log.warning(unheard, throttle_duration_sec=15)
            return WARN, f"{self.summary}, but {unheard}", values
        return OK, self.summary, values
