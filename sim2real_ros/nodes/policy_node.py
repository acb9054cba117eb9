"""The policy node: feeds ROS messages to the `PolicyRuntime`, and publishes its setpoints."""

import argparse
import time
from typing import Any

from typing_extensions import override

from sim2real_ros.config.loaded import load_deployment
from sim2real_ros.config.providers import choose_providers
from sim2real_ros.inputs.built_in import JOINTS
from sim2real_ros.inputs.image_sensor import CameraFrame
from sim2real_ros.policy.engine import CPU
from sim2real_ros.recording.restart_stores import DelayStore, LivePolicyStore
from sim2real_ros.robot.joint_mapping import DriverState
from sim2real_ros.ros import topics
from sim2real_ros.ros.drivers.registry import make_driver
from sim2real_ros.ros.event_topics import EventTopics
from sim2real_ros.ros.isolation import claim_name
from sim2real_ros.ros.journal import open_journal
from sim2real_ros.ros.node import BaseNode, OneShotTimer, Status
from sim2real_ros.ros.policy.diagnostics import MissingInputsReporter, PolicyDiagnostics
from sim2real_ros.ros.policy.learner_link import LearnerLink
from sim2real_ros.ros.policy.parameters import PolicyParameters
from sim2real_ros.ros.policy.reports import DelayReporter, LivePolicyReporter, WarmupReporter
from sim2real_ros.ros.policy.swap_service import SwapService
from sim2real_ros.ros.policy.task_link import TaskLink
from sim2real_ros.ros.process import run_node, with_engines, with_resumed_weights
from sim2real_ros.runtime import events
from sim2real_ros.runtime.policy_runtime import PolicyRuntime
from sim2real_ros.runtime.tick_result import TickResult

# Added to a timer's delay, so that it never fires before its time.
_TIMER_SLACK_SECONDS = 1e-4
# Swaps make progress at least this often, even while there are no ticks.
_SWAP_POLL_SECONDS = 0.2


class PolicyNode(BaseNode):
    """Runs the policy on the robot's sensors and sends setpoints to the guard, never the robot."""

    sweeps = True  # work that is not urgent waits until just after a tick; see BaseNode

    def __init__(self, options: argparse.Namespace) -> None:
        super().__init__("policy")
        loaded = with_resumed_weights(load_deployment(options.config), options)
        loaded = with_engines(loaded, options) if options.engines else choose_providers(loaded)
        self.cores = loaded.deployment.cores
        self._name_claim = claim_name(f"{self.get_namespace()}/policy")
        self._guard_heard = False
        self.follow_sim_time(loaded.limits.silence)
        folder = options.run.parent
        delay_store = DelayStore(options.store or folder / "delay.yaml", self.warn, loaded)
        live_store = LivePolicyStore(options.last_live or folder / "live.yaml", self.warn)
        self._runtime = runtime = PolicyRuntime(loaded, delay_store.delay, options.simulated)
        self._journal = open_journal(self, loaded, runtime, topics.POLICY_JOURNAL)
        # A joint state counts as lost only after two timers in a row, so that one that arrived
        # while this node was busy is read between them.
        self._confirm_lost = OneShotTimer(self, lambda: self._run_tick(events.JointStateLost()))
        self._expect_state = OneShotTimer(self, self._on_joint_state_overdue)
        self._state_overdue = False

        self._task = TaskLink(self, loaded.deployment, self._dispatch, runtime.scene_resets)
        self._routes = routes = EventTopics(self, "policy", loaded, self._on_guard_event)
        self._delay = DelayReporter(self, runtime, routes, delay_store)
        self._live = LivePolicyReporter(self, runtime.swaps, live_store)
        self._warmup = WarmupReporter(routes)
        self._missing_inputs = MissingInputsReporter(runtime, routes.publish)
        on_gpu = loaded.residual_engine != CPU
        self._learners = LearnerLink(self, runtime.residuals, self._dispatch, on_gpu, options)
        self._driver = driver = make_driver(self, loaded)
        driver.decode_frames_in_thread(self._prepare_frame)
        driver.receive_sensors(loaded.sources, self._on_sensor)
        driver.receive(runtime.assembler, self._on_joint_state)
        self._swaps = SwapService(
            self, loaded, options.run, runtime, driver, routes, self._dispatch
        )
        self._settings = PolicyParameters(
            self, loaded, self._swaps, self._dispatch, runtime.latency.no_predictor_reason
        )
        self._report = PolicyDiagnostics(self, loaded, runtime, driver, self._task)

        self.every(1.0, self._warm_up)
        self.every(_SWAP_POLL_SECONDS, self._advance_swaps_without_ticks)
        self._advance_swaps()
        self._warm_up()

    def _dispatch(self, event: events.Event) -> TickResult | None:
        return self._journal.handle(event, self.now())

    def _on_sensor(self, source: str, value: Any, stamp: int) -> None:
        self._dispatch(events.SensorReading(source, value, stamp))

    def _prepare_frame(self, source: str, frame: CameraFrame) -> None:
        for deployed in self._runtime.swaps.policies:
            deployed.policy.prepare_frame(source, frame)

    def _on_joint_state(self, state: DriverState) -> None:
        if self._state_overdue:
            self._state_overdue = False
            self._confirm_lost.set(None)
        self._run_tick(events.SensorReading(JOINTS, state, state.stamp))
        self._missing_inputs.publish_if_changed(self.now())
        due = self._runtime.joint_state_deadline
        self._expect_state.set(due and max(due - self.now(), 0.0) + _TIMER_SLACK_SECONDS)

    def _on_joint_state_overdue(self) -> None:
        self._state_overdue = True
        self._confirm_lost.set(_TIMER_SLACK_SECONDS)

    def _run_tick(self, event: events.Event) -> None:
        """Dispatch an event that may start a tick. The setpoint goes out before all other work."""
        began = time.monotonic()
        self._swaps.workers.start_clock(began)
        self._driver.deliver_frames()
        if tick := self._dispatch(event):
            self._routes.publish(events.Setpoint(tick.setpoint), tick.setpoint.stamp or 0)
            seconds = time.monotonic() - began
            self._live.on_tick(tick)
            self._task.on_tick(tick)
            self._learners.on_tick(tick)
            self._report.on_tick(tick, seconds)
            if self._settings.starting and self._guard_heard:
                self._settings.load_start_policies()
            self._advance_swaps(time.monotonic() - began)

    def _on_guard_event(self, event: events.Event) -> None:
        self._guard_heard = True
        self._dispatch(event)
        self._delay.publish_if_changed()
        if isinstance(event, events.CommandSent):
            # A command follows each tick, so the next tick is furthest away now.
            self._driver.deliver_frames()
            self._journal.publish_page(self.now())
            self.sweep_if_due()

    def _advance_swaps(self, tick_seconds: float = 0.0) -> None:
        self._swaps_advanced_at = time.monotonic()
        self._swaps.step_standby(tick_seconds)
        if self._live.publish_if_changed(self._runtime.guard_state.enabled):
            self._settings.show_live_policy()
        self._swaps.resume_requests()

    def _advance_swaps_without_ticks(self) -> None:
        if time.monotonic() - self._swaps_advanced_at > _SWAP_POLL_SECONDS:
            self._advance_swaps()

    def _warm_up(self) -> None:
        # The guard cannot be enabled until it has this report.
        if not (self._runtime.guard_state.enabled or self._settings.starting):
            self._swaps.workers.start_clock(time.monotonic())
            self._warmup.measure(self._runtime.live_policy.policy.network)

    @override
    def status(self) -> Status:
        values = self._live.values() | self._swaps.values()
        values |= self._delay.values() | self._learners.values() | self._settings.values()
        problems = [*self._learners.problems(), self._live.problem, self._swaps.shadow.problem]
        problems += [*self._delay.problems(), self._journal.problem]
        if self._settings.starting:
            problems.append("the policy or shadow that was given at the start is not loaded yet")
        return self._report.status(values, problems)

    @override
    def close(self) -> None:
        self._journal.publish_page(self.now(), after=0)
        self._delay.close()
        self._learners.close()
        self._live.close()
        self._swaps.workers.close()
        self._driver.close()


def main() -> None:
    """Run the policy node, at a raised priority where that is permitted."""
    run_node(PolicyNode, niceness=-15)


if __name__ == "__main__":
    main()
