"""Runs the simulated robot, the policy, the guard and the watchdog on one clock, with no ROS."""

import math
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import numpy as np

from sim2real_ros.config.loaded import LoadedDeployment
from sim2real_ros.core.errors import InputError
from sim2real_ros.inputs.built_in import GOAL, JOINTS
from sim2real_ros.policy.bundle import Bundle
from sim2real_ros.recording import bag_topics
from sim2real_ros.recording.journal import PAGE_SECONDS, Journal
from sim2real_ros.residual.weights import Weights
from sim2real_ros.robot.signals import JointTargets
from sim2real_ros.runtime import events, guard_events
from sim2real_ros.runtime.guard_runtime import GuardDecision, GuardRuntime
from sim2real_ros.runtime.guard_supervisor import POLL_SECONDS, GuardSupervisor
from sim2real_ros.runtime.policy_loading import load_candidate
from sim2real_ros.runtime.policy_runtime import PolicyRuntime
from sim2real_ros.runtime.routing import ROUTES
from sim2real_ros.runtime.tick_result import TickResult
from sim2real_ros.runtime.watchdog import WatchdogRuntime
from sim2real_ros.safety.faults import Reason
from sim2real_ros.safety.states import GuardState
from sim2real_ros.sim.messages import through_message
from sim2real_ros.sim.scenes.operator import SimulatedOperator
from sim2real_ros.sim.scenes.registry import make_scene
from sim2real_ros.sim.site import Site
from sim2real_ros.sim.statistics import Trial

# Only a recorded run needs the bag libraries, which are slow to import.
if TYPE_CHECKING:
    from sim2real_ros.sim.sim_recorder import SimRecorder

# `start` gives up once the guard's self-test has failed for this long.
_START_TIMEOUT_S = 3.0
# `recover` waits this long for the robot to stop, and then for the new guard to get its inputs.
_STOP_WAIT_S = 3.0
_RESTART_WAIT_S = 1.0
_POLL_INTERVAL_S = POLL_SECONDS - 1e-5  # less a rounding error


class LockstepRunner:
    """A whole deployment in one process: the live nodes' runtimes around a simulated robot.

    Events pass between the runtimes by the routing table, and arrive at once. A run depends only
    on its seed, and goes as fast as the computer can. The runner also does what the operator and
    the user's own nodes would: it enables the robot, holds the deadman and answers the task.

    Args:
        loaded: The deployment.
        site: The simulated robot's differences from its model.
        seed: The seed of every random draw.
        with_camera: Render images even if the policy observes none, as for a residual.
        recorder: Where to record the run, if anywhere.
        autostart: Let the guard enable the robot by itself, with no call of `start`.

    Attributes:
        origin: The runtimes' time (s) at the simulation's time zero.
        on_tick: Called with the result of each tick of the policy.
        guard_frozen: While set, the guard gets no events, as if its process hung.
        watchdog_frozen: The same for the watchdog.
    """

    def __init__(
        self,
        loaded: LoadedDeployment,
        site: Site,
        seed: np.random.SeedSequence,
        with_camera: bool,
        recorder: "SimRecorder | None" = None,
        *,
        autostart: bool = False,
    ) -> None:
        self.loaded = loaded
        self.recorder = recorder
        self.scene = make_scene(loaded, site, seed, with_camera or loaded.required_inputs.image)
        self.robot = self.scene.robot
        self._operator = SimulatedOperator(self.scene)
        self.robot.epoch = recorder.now if recorder else 0
        self.origin = 0.0
        self.on_tick: Callable[[TickResult], None] = lambda tick: None
        self.guard_frozen = self.watchdog_frozen = False
        self._autostart = autostart
        self._polled_at = -math.inf
        self._receivers: dict[str, Callable[[events.Event], object]] = {
            "policy": self.send_to_policy,
            "guard": self.send_to_guard,
            "watchdog": self._send_to_watchdog,
        }
        self.watchdog = WatchdogRuntime(loaded, self.now)
        self.replace_policy(PolicyRuntime(loaded, simulated=True))
        self.replace_guard(GuardRuntime(loaded))

    def replace_policy(self, runtime: PolicyRuntime) -> None:
        """Continue with another policy runtime, as if that node had restarted."""
        runtime.ticks += self.recorder.ticks if self.recorder else 0
        self.policy = runtime
        write = self.recorder.journal_writer("policy") if self.recorder else None
        self._policy_journal = Journal(runtime, self.loaded.sensors, write)

    def replace_guard(self, runtime: GuardRuntime) -> None:
        """Continue with another guard runtime, as if that node had restarted."""
        self.guard_runtime = runtime
        self.guard = runtime.guard
        write = self.recorder.journal_writer("guard") if self.recorder else None
        self._guard_journal = Journal(runtime, self.loaded.sensors, write)
        self._release_checked = False
        self.supervisor = GuardSupervisor(
            runtime, self._handle_in_guard, _LockstepGuardHost(self), autostart=self._autostart
        )

    @property
    def now(self) -> float:
        """The runtimes' time, in s."""
        return self.origin + self.robot.time

    @property
    def fault(self) -> str | None:
        """The name of the fault that stopped the robot or the physics, if any."""
        if self.robot.physics.unstable:
            return "unstable_simulation"
        if self.guard.fault:
            return self.guard.fault.reason.name
        return Reason.silent_guard.name if self.watchdog.stopping else None

    def step(self) -> TickResult | None:
        """Advance one physics step. Return the result of the policy's tick, if there was one."""
        readings = self.scene.step()
        now, tick = self.now, None
        if self.recorder:
            self.recorder.advance(self.robot.stamp)
        polling = now - self._polled_at >= _POLL_INTERVAL_S
        if polling:
            self._send_reports()
        for name, reading in readings:
            tick = self.offer(name, reading) or tick
        if polling:
            self._polled_at = now
            self.send_to_guard(guard_events.Poll())
            self._step_standby_policies()
            self.flush_journals()
        if now >= self.watchdog.deadline:
            self._send_to_watchdog(guard_events.Poll())
        if tick is None and (self.policy.joint_state_deadline or math.inf) <= now:
            tick = self.send_to_policy(events.JointStateLost())
        if self.guard_runtime.limits.command_period < self.guard_runtime.limits.period:
            self.send_to_guard(guard_events.Interpolate())
        return tick

    def start(self) -> str | None:
        """Enable the robot, and step until the policy drives. Else return the fault's name."""
        guard, deadline = self.guard, self.now + _START_TIMEOUT_S
        while guard.state is not GuardState.ACTIVE:
            if self.fault:
                return self.fault
            if guard.state is GuardState.STOPPED:
                problem = guard.self_test(self.now)
                if not problem or self.now > deadline:
                    self.send_to_guard(guard_events.Enable())
                    if problem:
                        return problem.reason.name
            self.step()
        return None

    def trial(self, until: float = math.inf) -> Trial | None:
        """Run the scene's next trial. See `Scene.run_trial`."""
        return self.scene.run_trial(self, until)

    def recover(self) -> None:
        """Stop the robot, put it in its default pose and restart the guard, to clear a fault."""
        self.send_to_guard(guard_events.Stop())
        stopped_at = self.robot.time + _STOP_WAIT_S
        self.run_until(stopped_at)
        self.robot.physics.place(self.loaded.bundle.servo.home)
        self.flush_journals(after=0)
        self.replace_guard(GuardRuntime(self.loaded))
        self.run_until(stopped_at + _RESTART_WAIT_S)

    def run_until(self, time: float) -> None:
        """Step until the simulated robot's clock reaches this time, in s."""
        while self.robot.time < time:
            self.step()

    def offer(self, name: str, reading: Any) -> TickResult | None:
        """Deliver a reading of the named sensor now. Return the tick that it starts, if any."""
        stamp = getattr(reading, "stamp", self.robot.stamp)
        if name == JOINTS:
            reading = self.loaded.joint_mapping.to_driver_state(reading)
        elif name not in self.policy.inputs.sources:
            return None
        if self.recorder:
            stamp = self.recorder.write_reading(name, reading, stamp)
        if name in self.loaded.deployment.sensors:
            reading = through_message(self.loaded.sensors[name], reading, stamp, self.loaded.model)
        event = events.SensorReading(name, reading, stamp)
        if name == JOINTS:
            self._send_to_watchdog(event)
        if name == JOINTS or name in self.loaded.limits.sensors:
            self.send_to_guard(event)
        self._route_guard_state()
        if name in self.policy.inputs.poses.kinds and self.loaded.sensors[name].periodic:
            # As on a robot, a refused pose is dropped, and the fault says why if that lasts.
            with suppress(InputError):
                self.send_to_policy(event)
            return None
        return self.send_to_policy(event)

    def offer_weights(self, weights: Weights) -> None:
        """Propose new weights for a residual, as its learner would."""
        if self.recorder:
            self.recorder.write_weights(weights)
        self.send_to_policy(events.WeightsOffered(weights))

    def swap(self, bundle: Bundle, forced: bool = False) -> None:
        """Start the shadow trial of another policy. Raise InputError if it does not fit."""
        candidate = load_candidate(self.loaded, bundle)
        if self.recorder:
            self.recorder.archive_bundle(bundle)
        request = events.ForcedSwapRequested if forced else events.SwapRequested
        self.send_to_policy(request(candidate))

    def route(self, event: events.Event) -> None:
        """Deliver one runtime's output to the runtimes that the routing table lists for it."""
        for receiver in ROUTES[type(event)].receivers:
            self._receivers[receiver](event)

    def send_to_policy(self, event: events.Event) -> TickResult | None:
        """Deliver an event to the policy runtime. If that ticks, pass on and return the result."""
        tick = self._policy_journal.handle(event, self.now)
        if tick is None:
            return None
        if self.recorder:
            self.recorder.write_tick(tick)
        if self.guard_runtime.profiles.limits(tick.setpoint.profile) is None:
            self.route(events.ProfilesOffered(self.policy.swaps.profiles.to_json()))
        self.route(events.Setpoint(tick.setpoint))
        self._step_standby_policies()
        if tick.phase != "holding":
            self.robot.physics.supported = False  # a biped is let go once its policy drives
        self.answer_task(tick)
        self.on_tick(tick)
        return tick

    def send_to_guard(self, event: events.Event) -> str | None:
        """Deliver an event to the guard. Return the reason if it is a request that is refused."""
        return None if self.guard_frozen else self.supervisor.submit(event)

    def send_command(self, command: JointTargets, sender: GuardRuntime | WatchdogRuntime) -> None:
        """Send the guard's or the watchdog's command to the robot, and a copy to the runtimes."""
        for_servos = sender.profiles.servo(command.profile).command(command)
        self.robot.command(sender.assembler.on_driver_turns(for_servos))
        self._route_guard_state()
        self.route(events.CommandSent(command))
        if self.recorder:
            self.recorder.write_targets(bag_topics.COMMAND, command)

    def answer_task(self, tick: TickResult) -> None:
        """Answer the task's requests for a goal, a reset or a verdict, from the scene."""
        if tick.part_request is not None and (goal := self.scene.answer(tick.part_request)):
            try:
                self.offer(GOAL, goal)
            except InputError as error:
                raise InputError(
                    f"{self.loaded.path}: a simulated part was refused, as {error}"
                ) from None
        # A trial is scored after its last tick, so that tick must leave the objects as they are.
        number = None if tick.outcome else tick.reset_request
        if number and self.scene.prepare_attempt(number):
            self.send_to_policy(events.ResetAnswered(number, True, ""))
        if tick.correction is not None and self.loaded.deployment.success_topic:
            self.send_to_policy(events.Verdict(self.scene.succeeded))
        elif (verdict := self._operator.verdict(tick.phase)) is not None:
            self.send_to_policy(events.Verdict(verdict))

    def flush_journals(self, after: float = PAGE_SECONDS) -> None:
        """Record each journal's page if it is full, or at least `after` s old."""
        self._policy_journal.publish_page(self.now, after)
        self._guard_journal.publish_page(self.now, after)

    def _handle_in_guard(self, event: events.Event, now: float) -> GuardDecision | None:
        """Run the guard's runtime, and record a new state ahead of the command sent in it."""
        decision = self._guard_journal.handle(event, now)
        if self.recorder and decision and decision.state:
            self.recorder.write_state(decision.state, decision.fault)
        return decision

    def _send_to_watchdog(self, event: events.Event) -> None:
        output = None if self.watchdog_frozen else self.watchdog.handle(event, self.now)
        if output:
            if output.command:
                self.send_command(output.command, self.watchdog)
            for answer in output.to_guard:
                self.route(answer)

    def _send_reports(self) -> None:
        """Send the guard what it needs beside sensors and setpoints. Inference takes no time."""
        if not self._release_checked:
            self._release_checked = True
            self.send_to_guard(guard_events.ReleaseChecked(self.loaded.release_differences))
        if self.guard.warmup is None:
            self.route(events.WarmupReported((True, 0.0)))
        if self.loaded.limits.deadman is not None:
            self.send_to_guard(guard_events.DeadmanSignal(True))
        if (delay := self.policy.latency.worst_delay) != self.guard.monitor.delay:
            self.route(events.DelayReported(delay))
        required = self.policy.live_policy.required_inputs
        names = self.policy.inputs.describe_missing(self.now, required)
        if names != self.guard.monitor.missing_inputs:
            self.route(events.InputsMissing(names))

    def _step_standby_policies(self) -> None:
        if self.policy.needs_standby_step:
            self.send_to_policy(events.StandbyStep())

    def _route_guard_state(self) -> None:
        """Deliver the guard's state if the policy lacks it, as the latched topic would."""
        state = GuardState.FAULT if self.watchdog.stopping else self.guard.state
        if self.policy.guard_state is not state:
            self.route(events.GuardStateChanged(state))


class _LockstepGuardHost:
    """The `GuardHost` of a lock-step run: gives the guard's supervisor its clock and outputs."""

    def __init__(self, run: LockstepRunner) -> None:
        self._run = run
        self.publish = run.route

    def now(self) -> float:
        return self._run.now

    wall_time = now

    def send_command(self, command: JointTargets) -> None:
        self._run.send_command(command, self._run.guard_runtime)

    def announce_state(self, state: GuardState, previous: GuardState | None) -> None:
        """Do nothing: the runner delivers the state ahead of the next reading or command."""

    def schedule_poll(self, seconds: float) -> None:
        """Do nothing: the runner always polls at the shortest interval."""

    def connection_problems(self) -> str:
        return ""
