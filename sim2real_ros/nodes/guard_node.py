"""The guard over ROS: the only writer to the actuators while it lives."""

import argparse
import sys
import time
from collections.abc import Callable
from concurrent.futures import Future

from sensor_msgs.msg import JointState
from std_msgs.msg import Bool, Float64, String
from std_srvs.srv import Trigger

from sim2real_ros.control.setup import load_setup
from sim2real_ros.nodes import convert, topics
from sim2real_ros.nodes.claims import claim
from sim2real_ros.nodes.receiver import Receiver
from sim2real_ros.nodes.sender import Sender
from sim2real_ros.nodes.shell import ERROR, OK, WARN, Shell, Status, run_node
from sim2real_ros.records.fault_memory import FaultMemory
from sim2real_ros.robot.signals import Feedback, JointTargets
from sim2real_ros.safety.faults import Fault, Reason
from sim2real_ros.safety.guard import Guard
from sim2real_ros.safety.machine import State

_POLL_SECONDS = 0.015
# Autostart waits until the self-test has passed for this long, past the jolts of start-up.
_STEADY_SECONDS = 1.0
_PATIENCE_SECONDS = 10.0
_EXIT_SECONDS = 0.2


class GuardNode(Shell):
    def __init__(self, options: argparse.Namespace) -> None:
        super().__init__("guard")
        setup = load_setup(options.config)
        robot = setup.deployment.robot
        setup.require_speed_limits()
        owned = [self.get_namespace(), *map(self.resolve_topic_name, robot.command_topics)]
        self._claims = [claim(name) for name in owned]
        self._setup, self._limits = setup, setup.limits
        self._memory = FaultMemory(options.memory or options.run.parent / "guard.yaml")
        self._guard = Guard(setup.limits, setup.model, self._memory.recall())
        self._autostart = (
            options.autostart or setup.deployment.autostart
        ) and not self._guard.fault
        self._started_at = self._unsteady_at = self._woke_at = self._beat_at = time.monotonic()
        self._announced: State | None = None
        self._policy_problem = ""
        self._sender = Sender(self, setup)
        self._state = self.advertise(topics.STATE)
        self._heartbeat = self.advertise(topics.GUARD_HEARTBEAT)
        self._receiver = Receiver(self, setup, setup.limits.sensors, self._on_feedback)
        self.listen(topics.POLICY_PROBLEM, self._on_policy_problem)
        self.listen(topics.SETPOINT, self._on_setpoint)
        self.listen(topics.WATCHDOG_HEARTBEAT, self._on_watchdog)
        self._serve("enable", self._enable)
        self._serve("stop", self._guard.stop)
        self._serve("reset", self._guard.reset)
        self.every(_POLL_SECONDS, self._poll)
        self._send(None)

    def _now(self) -> float:
        """The time, after noticing any freeze of this process that the watchdog has acted on."""
        now = time.monotonic()
        gap, self._woke_at = now - self._woke_at, now
        if gap > self._limits.silence:
            self._guard.trip(Fault(Reason.silent_guard, gap, self._limits.silence), now)
        return now

    def _on_feedback(self, signal: Feedback) -> None:
        self._send(self._guard.sense(signal, self._now()))

    def _on_setpoint(self, message: JointState) -> None:
        self._send(self._guard.follow(convert.to_targets(message, self._setup), self._now()))

    def _on_policy_problem(self, problem: String) -> None:
        self._policy_problem = problem.data

    def _explained(self, refusal: str) -> str:
        """With what is known of the topics behind it."""
        return " ".join([refusal, *(self._receiver.problems() or [self._policy_problem])]).strip()

    def _on_watchdog(self, stopping: Bool) -> None:
        if stopping.data:
            self._guard.trip(Fault(Reason.silent_guard), self._now())
        else:
            self._guard.monitor.hear_watchdog(self._now())

    def _enable(self, now: float) -> str | None:
        """A controller that came up later would be handed a command far from its robot."""
        ready = self._guard.state is State.STOPPED and not self._guard.monitor.self_test(now)
        if ready and (unheard := self._sender.unheard()):
            return f"The self-test failed: {' '.join(unheard)}"
        return self._guard.enable(now)

    def _serve(self, name: str, action: Callable[[float], str | None]) -> None:
        def answer(_: Trigger.Request, response: Trigger.Response) -> Trigger.Response:
            self._autostart = False
            now = self._now()
            refusal = action(now)
            self._send(self._guard.poll(now))
            response.success = not refusal
            response.message = self._explained(refusal) if refusal else self._guard.state.value
            return response

        self.create_service(Trigger, f"~/{name}", answer)

    def _poll(self) -> None:
        now = self._now()
        if self._autostart and self._guard.monitor.self_test(now):
            self._unsteady_at = now
        elif self._autostart and now - self._unsteady_at > _STEADY_SECONDS:
            self._autostart = self._enable(now) is not None
        self._send(self._guard.poll(now))
        if now - self._beat_at > self._limits.silence / 5:
            self._beat()

    def _beat(self) -> None:
        self._beat_at = time.monotonic()
        lease = self._limits.silence if self._guard.state.enabled else 0.0
        self._heartbeat.publish(Float64(data=lease))

    def _send(self, command: JointTargets | None) -> None:
        if command:
            self._sender.send(command)
        if self._guard.state is not self._announced:
            self._announce()

    def _announce(self) -> None:
        state, fault = self._guard.state, self._guard.fault
        self._announced = state
        self._beat()
        self._state.publish(String(data=state.value))
        self._memory.note(state, fault).add_done_callback(self._report_disk_error)
        self.publish_status()
        if fault:
            self.get_logger().error(f"fault: {fault} Then run 'sim2real reset' and 'enable'.")
        else:
            self.get_logger().info(state.value)

    def _report_disk_error(self, write: Future[None]) -> None:
        if write.exception():
            self.get_logger().error(f"a restart will not remember a fault: {write.exception()}")

    def status(self) -> Status:
        guard, now = self._guard, time.monotonic()
        values: dict[str, object] = {"state": guard.state.value}
        values |= {f"{name}_age_s": round(age, 4) for name, age in guard.monitor.ages(now).items()}
        values |= {f"{name}_clamps": count for name, count in guard.shaper.clamps.items()}
        if guard.fault:
            return ERROR, str(guard.fault), values | {"fault": guard.fault.reason.name}
        if guard.state is State.STOPPED and (fault := guard.monitor.self_test(now)):
            problem = self._explained(str(fault))
            if self._autostart and now - self._started_at > _PATIENCE_SECONDS:
                self.get_logger().warning(f"cannot start yet: {problem}", throttle_duration_sec=10)
            return WARN, f"not ready: {problem}", values
        if unheard := " ".join(self._sender.unheard()):
            if now - self._started_at > _PATIENCE_SECONDS:
                self.get_logger().warning(unheard, throttle_duration_sec=15)
            return WARN, f"{guard.state.value}, but {unheard}", values
        return OK, guard.state.value, values

    def close(self) -> None:
        if sys.exc_info()[1]:
            self._guard.trip(Fault(Reason.guard_error), time.monotonic())
        self._guard.stop(time.monotonic())
        # DDS needs this process alive to deliver the stop, and to resend it if it is lost.
        deadline = time.monotonic() + _EXIT_SECONDS
        while time.monotonic() < deadline:
            self._send(self._guard.poll(time.monotonic()))
            time.sleep(_POLL_SECONDS)
        self._memory.close()


def main() -> None:
    run_node(GuardNode, niceness=-15)


if __name__ == "__main__":
    main()
