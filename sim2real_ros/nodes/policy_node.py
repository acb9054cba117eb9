"""The policy's tick over ROS: sensors in, a setpoint out."""

import argparse
import statistics
import time
from collections import deque
from typing import Any

from rclpy.callback_groups import ReentrantCallbackGroup
from std_msgs.msg import String
from std_srvs.srv import Trigger

from sim2real_ros.config.loaded import load_deployment
from sim2real_ros.config.providers import choose_providers
from sim2real_ros.core.errors import InputError, printable
from sim2real_ros.policy.engine import CPU
from sim2real_ros.recording.bag_topics import encode_tick_record
from sim2real_ros.recording.restart_stores import DelayStore, LivePolicyStore
from sim2real_ros.ros import topics
from sim2real_ros.ros.cdr import TargetCodec, write_string
from sim2real_ros.ros.drivers.topic_driver import OVERDUE_SECONDS, Receiver
from sim2real_ros.ros.journal import open_journal
from sim2real_ros.ros.names import POLICY_PARAMETER
from sim2real_ros.ros.node import OK, WARN, BaseNode, OneShotTimer, Status
from sim2real_ros.ros.policy.learner_link import LearnerLink
from sim2real_ros.ros.policy.parameters import PolicyParameters
from sim2real_ros.ros.policy.reports import DelayReporter, LivePolicyReporter
from sim2real_ros.ros.policy.swap_service import SwapService
from sim2real_ros.ros.policy.task_link import TaskLink
from sim2real_ros.ros.policy.warmup import WarmupReporter
from sim2real_ros.ros.process import run_node, with_engines
from sim2real_ros.runtime.policy_runtime import PolicyRuntime
from sim2real_ros.runtime.tick_result import TickResult

# So that a timer never rings before its time, in s.
_TIMER_SLACK = 1e-4
_TENDING_SECONDS = 0.2
_TIMED_TICKS = 250
# The share of a period, and the ticks in a row.
_SLOW_TICK, _MOST_SAT_OUT = 0.6, 3


class PolicyNode(BaseNode):
    sweeps = True

    def __init__(self, options: argparse.Namespace) -> None:
        super().__init__("policy")
        loaded = load_deployment(options.config)
        self._loaded = loaded = (
            with_engines(loaded, options) if options.engines else choose_providers(loaded)
        )
        self.cores = loaded.deployment.cores
        self.follow_sim_time(loaded.limits.silence)
        memory = DelayStore(options.memory or options.run.parent / "delay.yaml", self.warn, loaded)
        self._station = station = PolicyRuntime(loaded, memory.delay)
        self._journal = open_journal(self, loaded, station, topics.POLICY_JOURNAL)
        self._loop, self._crew = station.loop, station.loop.swaps
        self._delay = DelayReporter(self, self._loop, memory)
        last_live = LivePolicyStore(
            options.last_live or options.run.parent / "live.yaml", self.warn
        )
        self._live = LivePolicyReporter(self, self._crew, last_live)
        # A joint state that came while this node was busy is taken before the second look.
        self._second_look = OneShotTimer(self, lambda: self._run_tick("bridge"))
        self._bridge = OneShotTimer(self, self._on_lost_state)
        self._state_lost = False
        self._tick_seconds = deque([0.0], maxlen=_TIMED_TICKS)
        self._tended_at, self._sat_out = 0.0, 0
        self._ticks_reported = 0
        self._phase = "holding"
        self._tick_problem: str | None = None
        self._phase_since = self._reported_at = time.monotonic()
        self._setpoint = self.advertise(topics.SETPOINT)
        self._tick = self.advertise(topics.TICK)
        self._problem = self.advertise(topics.POLICY_PROBLEM)
        self._task = TaskLink(self, loaded.deployment, self._tell)
        self.subscribe(topics.PHASE, self._on_phase)
        self._rehearser = WarmupReporter(self, loaded.bundle)
        self.every(1.0, self._rehearse)
        self._codec = TargetCodec(loaded)
        self.subscribe(topics.COMMAND_COPY.best_effort, self._on_command, raw=True)
        self._learners = LearnerLink(
            self, self._loop.residuals, self._tell, loaded.residual_engine != CPU
        )
        self._receiver = Receiver(self, loaded, loaded.sources, station.assembler, self._on_message)
        self._swapper = SwapService(
            self, loaded, options.run, self._crew, self._receiver, self._tell
        )
        obstacle = self._loop.latency.no_predictor_reason
        self._settings = PolicyParameters(self, loaded, self._swapper, self._tell, obstacle).values
        group = ReentrantCallbackGroup()
        self.create_service(Trigger, "~/rollback", self._roll_back, callback_group=group)
        self.every(_TENDING_SECONDS, self._tend_without_ticks)
        self._tend()
        self._rehearse()

    def _tell(self, kind: str, value: Any = None, stamp: int = 0) -> TickResult | None:
        return self._journal.call(kind, self.now(), value, stamp)

    def _on_phase(self, message: String) -> None:
        self._tell("phase", message.data)
        self._delay.tell_guard()

    def _rehearse(self) -> None:
        if not self._loop.guard_state.enabled:
            self._swapper.start_clock(time.monotonic())
            self._rehearser.rehearse(self._crew.live.pilot.policy.network)

    def _on_command(self, content: bytes) -> None:
        self._tell("command", self._codec.read(content))
        self._delay.tell_guard()
        self._journal.publish_page(self.now())
        self.sweep_if_due()

    def _on_message(self, source: str, value: Any, stamp: int) -> None:
        if source != "joints":
            self._tell(source, value, stamp)
            return
        if self._state_lost:
            self._state_lost = False
            self._second_look.set(None)
        self._run_tick(source, value, stamp)
        due = self._loop.joint_state_deadline
        self._bridge.set(due and max(due - self.now(), 0.0) + _TIMER_SLACK)

    def _on_lost_state(self) -> None:
        self._state_lost = True
        self._second_look.set(_TIMER_SLACK)

    def _run_tick(self, kind: str, value: Any = None, stamp: int = 0) -> None:
        self._swapper.start_clock(began := time.monotonic())
        if tick := self._tell(kind, value, stamp):
            self._setpoint.publish(self._codec.write(tick.setpoint, tick.setpoint.stamp or 0))
            self._tick_seconds.append(time.monotonic() - began)
            self._report(tick)
            self._tend(time.monotonic() - began)

    def _tend(self, spent: float = 0.0) -> None:
        """A swap's work in this process comes just after a tick, which has `spent` that time (s).

        After a slow tick the policies beside the live one sit out, so that the next is not late.
        """
        self._tended_at = time.monotonic()
        self._swapper.shadow.show(self._crew, self._station.ticks)
        slow = spent > _SLOW_TICK * self._crew.period
        self._sat_out = self._sat_out + 1 if slow and self._sat_out < _MOST_SAT_OUT else 0
        if self._station.needs_standby_step and not self._sat_out:
            self._swapper.start_clock(self._tended_at - spent / 2)
            self._tell("attend")
        if self._live.tell(self._loop.guard_state.enabled):
            self._settings.store({POLICY_PARAMETER: self._crew.live.name})
        self._swapper.after_tick()

    def _tend_without_ticks(self) -> None:
        if time.monotonic() - self._tended_at > _TENDING_SECONDS:
            self._tend()

    async def _roll_back(self, _: Trigger.Request, response: Trigger.Response) -> Trigger.Response:
        try:
            await self._swapper.roll_back()
            response.success, response.message = True, f"{self._crew.live.name} is live again."
        except InputError as error:
            response.success, response.message = False, printable(str(error))
        return response

    def _report(self, tick: TickResult) -> None:
        self._tick_problem = tick.problem
        if tick.phase != self._phase:
            self._phase, self._phase_since = tick.phase, time.monotonic()
        if tick.swap_message:
            self._live.hear(tick.swap_message)
        self._task.report(tick)
        self._learners.report(tick)
        self._tick.publish(write_string(encode_tick_record(tick, self._loaded.bundle.fingerprint)))

    def _problems(self, now: float) -> list[str]:
        found = [
            *self._receiver.input_problems(self._crew.live.required_inputs.sources),
            self._tick_problem,
        ]
        found += [*self._learners.problems(), self._live.problem, self._swapper.shadow.problem]
        found += [
            *self._loop.latency.problems(self._loop.guard_state.policy_in_control),
            self._journal.problem,
        ]
        if self._phase == "waiting" and now - self._phase_since > OVERDUE_SECONDS:
            found.append(
                f"waiting for a pose: {self._receiver.silence_reason('goal') or 'none is usable'}"
            )
        if now - self._phase_since > OVERDUE_SECONDS:
            found.append(self._task.awaited)
        if self._phase == "judging" and now - self._phase_since > OVERDUE_SECONDS:
            found.append("waiting for the operator's verdict. Give it with 'sim2real judge'")
        return [each for each in found if each]

    def status(self) -> Status:
        now = time.monotonic()
        rate = (self._station.ticks - self._ticks_reported) / (now - self._reported_at)
        self._ticks_reported, self._reported_at = self._station.ticks, now
        values = {
            "rate_hz": round(rate, 1),
            "tick_ms": round(1000 * statistics.median(self._tick_seconds), 2),
            "slowest_tick_ms": round(1000 * max(self._tick_seconds), 2),
            "provider": self._loaded.engine.label,
            **self._live.values(),
            **({"swapping": self._swapper.busy} if self._swapper.busy else {}),
            **self._swapper.shadow.values(),
            **self._delay.values(self.now()),
            **self._learners.values(),
        }
        if "velocity" in self._crew.live.required_inputs.sources:
            values["velocity_input"] = self._receiver.silence_reason("velocity") or "heard"
        problems = " ".join(
            each if each[-1] in ".?" else f"{each}." for each in self._problems(now)
        )
        self._problem.publish(write_string(problems))
        if not problems:
            return OK, self._phase, values
        self.get_logger().warning(problems, throttle_duration_sec=15)
        return WARN, problems, values

    def close(self) -> None:
        self._journal.publish_page(self.now(), after=0)
        self._delay.close()
        self._live.close()
        self._swapper.close()


def main() -> None:
    run_node(PolicyNode, niceness=-15)


if __name__ == "__main__":
    main()
