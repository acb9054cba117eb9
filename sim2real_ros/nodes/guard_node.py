"""The guard over ROS: the only writer to the actuators while it lives."""

import argparse
import math
import time
import traceback
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial

from sensor_msgs.msg import JointState
from std_msgs.msg import Bool, Float64, String
from std_srvs.srv import Trigger

from sim2real_ros.control.setup import load_setup
from sim2real_ros.nodes import convert, topics
from sim2real_ros.nodes.claims import claim
from sim2real_ros.nodes.guard_report import GuardReport
from sim2real_ros.nodes.receiver import Receiver
from sim2real_ros.nodes.rehearsal import fingerprint, to_rehearsal
from sim2real_ros.nodes.sender import Sender
from sim2real_ros.nodes.shell import Shell, Status, run_node
from sim2real_ros.nodes.switches import Switch
from sim2real_ros.records.fault_memory import FaultMemory
from sim2real_ros.robot.signals import Feedback, JointTargets
from sim2real_ros.safety.faults import Fault, Reason, past
from sim2real_ros.safety.guard import Guard
from sim2real_ros.safety.machine import State

_POLL_SECONDS = 0.01
# Autostart waits until the self-test has passed for this long, past the jolts of start-up.
_STEADY_SECONDS = 1.0
_EXIT_SECONDS = 0.2
# A lease that has run out on arrival: it asks the watchdog to stop the robot.
_EXPIRED = 1e-4


class GuardNode(Shell):
    def __init__(self, options: argparse.Namespace) -> None:
        super().__init__("guard")
        setup = load_setup(options.config)
        robot, inputs = setup.deployment.robot, setup.deployment.inputs
        setup.require_speed_limits()
        owned = [self.get_namespace(), *map(self.resolve_topic_name, robot.command_topics)]
        self._claims = [claim(name) for name in owned]
        self._setup, self._limits = setup, setup.limits
        self._memory = FaultMemory(options.memory or options.run.parent / "guard.yaml")
        self._guard = guard = Guard(setup.limits, setup.model, self._memory.recall())
        self._interlocks = guard.monitor.interlocks
        self._autostart = (options.autostart or setup.deployment.autostart) and not guard.fault
        self._unsteady_at = self._woke_at = self._beat_at = time.monotonic()
        self._announced: State | None = None
        self._sender = Sender(self, setup, self._on_stranger)
        self._state, self._phase = self.advertise(topics.STATE), self.advertise(topics.PHASE)
        self._heartbeat = self.advertise(topics.GUARD_HEARTBEAT)
        for name in (topics.ESTOP.name, *inputs.estop):
            Switch(self, name, partial(self._on_estop, self.resolve_topic_name(name)))
        if inputs.deadman:
            Switch(self, inputs.deadman, self._on_deadman)
        self.listen(topics.WATCHDOG_HEARTBEAT, self._on_watchdog)
        self.listen(topics.HANDBACK, self._on_handback)
        receiver = Receiver(self, setup, setup.limits.sensors, self._on_feedback)
        self._report = GuardReport(self, guard, receiver, self._sender, inputs.estop)
        self._fingerprint = fingerprint(setup.bundle)
        self.listen(topics.REHEARSAL, self._on_rehearsal)
        self.listen(topics.DELAY, self._on_delay)
        self.listen(topics.SETPOINT, self._on_setpoint)
        faster = self._limits.command_period < self._limits.period
        self._between = self.every(self._limits.command_period, self._fill) if faster else None
        self._serve("enable", self._enable)
        self._serve("stop", guard.stop)
        self._serve("halt", guard.halt)
        self._serve("reset", guard.reset)
        self.every(_POLL_SECONDS, self._poll)
        self._send(None)

    def _now(self) -> float:
        """The time, after noticing any stall of this process as the watchdog would have."""
        now = time.monotonic()
        self._guard.monitor.note_pause(self._woke_at, now)
        self._woke_at = now
        self._guard.trip(past(Reason.silent_guard, now - self._beat_at, self._limits.silence), now)
        return now

    def _on_feedback(self, signal: Feedback) -> None:
        self._send(self._guard.sense(signal, self._now()))

    def _on_setpoint(self, message: JointState) -> None:
        self._send(self._guard.follow(convert.to_targets(message, self._setup), self._now()))
        if self._between:
            self._between.reset()

    def _fill(self) -> None:
        self._send(self._guard.between(self._now()))

    def _on_delay(self, delay: Float64) -> None:
        self._guard.monitor.delay = None if math.isnan(delay.data) else delay.data

    def _on_rehearsal(self, message: String) -> None:
        self._guard.rehearsal = to_rehearsal(message, self._fingerprint)

    def _on_estop(self, topic: str, pressed: bool) -> None:
        self._autostart &= not pressed
        self._interlocks.hear_estop(topic, pressed)
        self._send(self._guard.poll(self._now()))

    def _on_deadman(self, held: bool) -> None:
        self._interlocks.hear_deadman(held, now := self._now())
        self._send(self._guard.poll(now))

    def _on_stranger(self, topic: str) -> None:
        self._interlocks.hear_writer(topic, now := self._now())
        self._send(self._guard.poll(now))

    def _on_watchdog(self, stopping: Bool) -> None:
        self._interlocks.hear_watchdog(stopping.data, now := self._now())
        if stopping.data:
            self._send(self._guard.poll(now))

    def _on_handback(self, message: JointState) -> None:
        position, now = convert.to_targets(message, self._setup).position, self._now()
        self._interlocks.hear_watchdog(False, now)
        if self._limits.stops.keep_sending:
            self._guard.adopt(position, now)

    def _enable(self, now: float) -> str | None:
        """A controller that came up later would be handed a command far from its robot."""
        ready = self._guard.state is State.STOPPED and not self._guard.self_test(now)
        if ready and (unwired := self._report.unwired()):
            return f"The self-test failed: {unwired}"
        return self._guard.enable(now)

    def _serve(self, name: str, action: Callable[[float], str | None]) -> None:
        def answer(_: Trigger.Request, response: Trigger.Response) -> Trigger.Response:
            self._autostart = False
            now = self._now()
            refusal = action(now)
            self._send(self._guard.poll(now))
            response.success = not refusal
            response.message = self._report.explained(refusal) if refusal else self._report.summary
            return response

        self.create_service(Trigger, f"~/{name}", answer)

    def _poll(self) -> None:
        now = self._now()
        if self._autostart and self._guard.self_test(now):
            self._unsteady_at = now
        elif self._autostart and now - self._unsteady_at > _STEADY_SECONDS:
            self._autostart = self._enable(now) is not None
        self._send(self._guard.poll(now))
        if now - self._beat_at > self._limits.silence / 10:
            self._beat()

    def _beat(self) -> None:
        guard, self._beat_at = self._guard, time.monotonic()
        lease = self._limits.silence if guard.state.enabled or guard.stopper.moving else 0.0
        self._heartbeat.publish(Float64(data=_EXPIRED if guard.stopper.awaits_watchdog else lease))

    def _send(self, command: JointTargets | None) -> None:
        if command:
            self._sender.send(command)
        if self._guard.state is not self._announced:
            self._announce()

    def _announce(self) -> None:
        state, fault = self._guard.state, self._guard.fault
        before, self._announced = self._announced, state
        self._beat()
        self._phase.publish(String(data=state.value))
        if before is None or before.public != state.public:
            self._state.publish(String(data=state.public))
        self._memory.note(state, fault).add_done_callback(self._report_disk_error)
        self.publish_status()
        if fault:
            self.get_logger().error(f"fault: {fault} Then run 'sim2real reset' and 'enable'.")
        else:
            self.get_logger().info(self._report.summary)

    def _report_disk_error(self, write: Future[None]) -> None:
        if write.exception():
            self.get_logger().error(f"a restart will not remember a fault: {write.exception()}")

    def status(self) -> Status:
        return self._report.status(waiting=self._autostart)

    def recover(self) -> None:
        """If this fails too, the process ends, and the watchdog stops the robot."""
        details, now = traceback.format_exc(), time.monotonic()
        self._autostart = False
        self._guard.trip(Fault(Reason.guard_error), now)
        self._send(self._guard.poll(now))
        self.get_logger().error(details, throttle_duration_sec=5)

    def close(self) -> None:
        guard = self._guard
        guard.halt(self._now())
        # DDS needs this process alive to deliver the stop, and to resend it if it is lost.
        deadline = time.monotonic() + _EXIT_SECONDS
        while (now := time.monotonic()) < deadline or guard.stopper.moving:
            # The watchdog's answer cannot be heard any more, so the robot is left to it.
            self._send(None if guard.stopper.awaits_watchdog else guard.stopper.command(now))
            self._beat()
            time.sleep(_POLL_SECONDS)
        self._memory.close()


def main() -> None:
    run_node(GuardNode, niceness=-15)


if __name__ == "__main__":
    main()
