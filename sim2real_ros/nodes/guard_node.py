"""The guard over ROS: the only writer to the actuators while it lives."""

import argparse
import json
import math
import time
import traceback
from collections.abc import Callable
from functools import partial
from typing import Any

from std_msgs.msg import Bool, String
from std_srvs.srv import Trigger

from sim2real_ros.config.loaded import load_deployment
from sim2real_ros.recording.restart_stores import FaultStore
from sim2real_ros.ros import convert, topics
from sim2real_ros.ros.cdr import TargetCodec, read_bool, write_float64
from sim2real_ros.ros.drivers.topic_driver import Receiver, Sender
from sim2real_ros.ros.guard.diagnostics import GuardDiagnostics
from sim2real_ros.ros.guard.parameters import GuardParameters
from sim2real_ros.ros.guard.switches import SwitchSubscription
from sim2real_ros.ros.isolation import claim_name
from sim2real_ros.ros.journal import open_journal
from sim2real_ros.ros.node import BaseNode, Status
from sim2real_ros.ros.policy.warmup import read_warmup
from sim2real_ros.ros.process import run_node
from sim2real_ros.ros.topics import Topic
from sim2real_ros.runtime.guard_runtime import REQUESTS, GuardRuntime
from sim2real_ros.safety.limits import SafetyLimits
from sim2real_ros.safety.states import GuardState

_POLL_SECONDS = 0.01
# The longest wait for the next setpoint: in periods, and as a share of the watchdog's lease.
_LULL_PERIODS, _LULL_SHARE = 1.25, 0.42
# Autostart waits until the self-test has passed for this long, past the jolts of start-up.
_STEADY_SECONDS = 1.0
# It also waits for the recorder, so that the start can be replayed, but no longer than this.
_RECORDER_SECONDS = 10.0
_EXIT_SECONDS = 0.2
# A lease that has run out on arrival: it asks the watchdog to stop the robot.
_EXPIRED = 1e-4
# A pause shorter than this share of `silence` means nothing to the guard.
_NO_STALL = 0.25
# A heartbeat is due after this share of `silence`, or this time (s).
_BEAT, _LONGEST_BEAT = 0.2, 0.04


class GuardNode(BaseNode):
    sweeps = True

    def __init__(self, options: argparse.Namespace) -> None:
        super().__init__("guard")
        loaded = load_deployment(options.config)
        robot, inputs = loaded.deployment.robot, loaded.deployment.inputs
        loaded.require_speed_limits()
        self.cores = loaded.deployment.cores
        self.follow_sim_time(loaded.limits.silence)
        owned = [self.get_namespace(), *map(self.resolve_topic_name, robot.command_topics)]
        self._claims = [claim_name(name) for name in owned]
        self._memory = FaultStore(options.memory or options.run.parent / "guard.yaml", self.warn)
        self._station = station = GuardRuntime(loaded, self._memory.load())
        self._journal = open_journal(self, loaded, station, topics.GUARD_JOURNAL)
        self._guard = guard = station.guard
        self._autostart = (options.autostart or loaded.deployment.autostart) and not guard.fault
        self._unsteady_at = self._woke_at = self._beat_at = time.monotonic()
        self._may_sleep_until = -math.inf
        self._recorder_due = self._woke_at + _RECORDER_SECONDS * loaded.deployment.record.enabled
        self.subscribe(topics.RECORDER_READY, self._on_recorder, urgent=False)
        self._announced: GuardState | None = None
        self._polling = self.every(_POLL_SECONDS, self._poll)
        self._sender = Sender(self, loaded, partial(self._tell, "writer"))
        self._state, self._phase = self.advertise(topics.STATE), self.advertise(topics.PHASE)
        self._heartbeat = self.advertise(topics.GUARD_HEARTBEAT)
        for name in (topics.ESTOP.name, *inputs.estop):
            SwitchSubscription(self, name, partial(self._on_estop, self.resolve_topic_name(name)))
        if inputs.deadman:
            SwitchSubscription(self, inputs.deadman, partial(self._tell, "deadman"))
        self.subscribe(
            topics.WATCHDOG_HEARTBEAT.best_effort,
            lambda stopping: self._tell("watchdog", read_bool(stopping)),
            raw=True,
        )
        self._codec = codec = TargetCodec(loaded)
        self.subscribe(
            topics.HANDBACK, lambda held: self._tell("handback", codec.read(held)), raw=True
        )
        receiver = Receiver(self, loaded, loaded.limits.sensors, station.assembler, self._tell)
        self._report = GuardDiagnostics(self, guard, receiver, self._sender, inputs.estop)
        own = loaded.bundle.fingerprint
        self._relay(topics.WARMUP, "rehearsal", lambda word: read_warmup(word, own))
        self._relay(topics.DELAY, "delay", lambda s: None if math.isnan(s.data) else s.data)
        self.subscribe(topics.SETPOINT.best_effort, self._on_setpoint, raw=True)
        self._between = None
        if rate := loaded.deployment.control.rate:
            self._between = self.every(1 / rate, partial(self._tell, "between"), urgent=True)
        self._tunings = self.advertise(topics.ACCEPTED_PROFILES)
        self.subscribe(
            topics.OFFERED_PROFILES,
            lambda x: self._tune("tunings", convert.to_json_object(x)),
            urgent=False,
        )
        GuardParameters(self, loaded, partial(self._tune, "limits"))
        self._tune("tunings", {})
        self._tell("release", loaded.release_differences)
        # All of them, or a stop could overtake the enable before it.
        self.urgent.services = tuple(
            self.create_service(Trigger, f"~/{x}", partial(self._answer, x)) for x in REQUESTS
        )

    @property
    def _limits(self) -> SafetyLimits:
        return self._station.limits

    def _tune(self, kind: str, value: dict[str, Any]) -> str | None:
        """The policy node waits for the answer, and the watchdog stops the robot by it."""
        refusal, tunings = self._tell(kind, value), self._station.profiles
        told = {"traits": tunings.to_json(), "limits": tunings.limit_changes}
        self._tunings.publish(String(data=json.dumps(told)))
        return refusal

    def _relay(self, topic: Topic, kind: str, read: Callable[[Any], object]) -> None:
        self.subscribe(topic, lambda message: self._tell(kind, read(message)), urgent=False)

    def _tell(self, kind: str, value: Any = None, stamp: int = 0) -> str | None:
        """Pass an event to the guard, and send what it decides. Gives its refusal, if any."""
        return self._decide(kind, self._now(), value, stamp)

    def _now(self) -> float:
        """The time, after noticing any stall of this process as the watchdog would have."""
        wall, now, silence = time.monotonic(), self.now(), self._limits.silence
        stalled = wall - max(self._woke_at, min(self._may_sleep_until, wall))
        unheard, self._woke_at = wall - self._beat_at, wall
        if stalled > _NO_STALL * silence or unheard > silence:
            self._journal.call("woke", now, [now - stalled, unheard])
        return now

    def _decide(self, kind: str, now: float, value: Any = None, stamp: int = 0) -> str | None:
        decision = self._journal.call(kind, now, value, stamp)
        if decision and decision.command:
            self._sender.send(decision.command, self._station.profiles)
        if self._guard.state is not self._announced:
            self._announce()
            self._put_off_poll(_POLL_SECONDS)
        return decision.refusal if decision else None

    def _on_setpoint(self, content: bytes) -> None:
        self._tell("setpoint", self._codec.read(content))
        if self._between:
            self._between.reset()
        self._look_after()
        self._put_off_poll(self._lull())
        self._journal.publish_page(self.now())
        self.sweep_if_due()

    def _lull(self) -> float:
        """How long (s) no poll is needed: past the next setpoint, if nothing can expire by then."""
        limits, guard = self._limits, self._guard
        lull = min(_LULL_PERIODS * limits.period, _LULL_SHARE * limits.silence)
        quiet = guard.state is GuardState.ACTIVE and not any(
            guard.monitor.faults(self.now() + lull)
        )
        return max(lull * quiet, _POLL_SECONDS)

    def _put_off_poll(self, seconds: float) -> None:
        self._may_sleep_until = self._woke_at + seconds - _POLL_SECONDS
        self._polling.timer_period_ns = round(seconds * 1e9)
        self._polling.reset()

    def _on_recorder(self, _: Bool) -> None:
        self._recorder_due = -math.inf

    def _on_estop(self, topic: str, pressed: bool) -> None:
        self._autostart &= not pressed
        self._tell("estop", [topic, pressed])

    def _ask(self, request: str) -> str | None:
        """A controller that came up later would be handed a command far from its robot."""
        starting = request == "enable" and self._guard.state is GuardState.STOPPED
        ready = starting and not self._guard.self_test(self.now())
        if ready and (unwired := self._report.connection_problems()):
            return f"The self-test failed: {unwired}"
        return self._tell(request)

    def _answer(
        self, name: str, _: Trigger.Request, response: Trigger.Response
    ) -> Trigger.Response:
        self._autostart = False
        refusal = self._ask(name)
        response.success = not refusal
        response.message = self._report.explain(refusal) if refusal else self._report.summary
        return response

    def _poll(self) -> None:
        self._tell("poll")
        self._put_off_poll(_POLL_SECONDS)
        self._look_after()

    def _look_after(self) -> None:
        now = self._woke_at
        if self._autostart and (now < self._recorder_due or self._guard.self_test(self.now())):
            self._unsteady_at = now
        elif self._autostart and now - self._unsteady_at > _STEADY_SECONDS:
            self._autostart = self._ask("enable") is not None
        if now - self._beat_at > min(self._limits.silence * _BEAT, _LONGEST_BEAT):
            self._beat()

    def _beat(self) -> None:
        guard, self._beat_at = self._guard, time.monotonic()
        lease = self._limits.silence if guard.state.enabled or guard.stopper.moving else 0.0
        self._heartbeat.publish(write_float64(_EXPIRED if guard.stopper.awaits_watchdog else lease))

    def _announce(self) -> None:
        state, fault = self._guard.state, self._guard.fault
        before, self._announced = self._announced, state
        self._beat()
        self._phase.publish(String(data=state.value))
        if before is None or before.public_name != state.public_name:
            self._state.publish(String(data=state.public_name))
        self._memory.save(state, fault)
        self.publish_status()
        if fault:
            when = " It is left from the last run." * (before is None)
            self.get_logger().error(f"fault: {fault}{when} Then run 'sim2real reset' and 'enable'.")
        else:
            self.get_logger().info(self._report.summary)

    def status(self) -> Status:
        return self._report.status(waiting=self._autostart)

    def recover(self) -> None:
        """If this fails too, the process ends, and the watchdog stops the robot."""
        details, self._autostart = traceback.format_exc(), False
        self._decide("error", self.now())
        self.get_logger().error(details, throttle_duration_sec=5)

    def close(self) -> None:
        self._tell("wind_down")
        # DDS needs this process alive to deliver the stop, and to resend it if it is lost.
        deadline = time.monotonic() + _EXIT_SECONDS
        while time.monotonic() < deadline or self._guard.stopper.moving:
            self._decide("wind_down", self.now())
            self._beat()
            time.sleep(_POLL_SECONDS)
        self._memory.close()
        self._journal.publish_page(self.now(), after=0)
        time.sleep(_POLL_SECONDS)


def main() -> None:
    run_node(GuardNode, niceness=-15)


if __name__ == "__main__":
    main()
