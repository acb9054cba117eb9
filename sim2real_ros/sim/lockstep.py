"""The cell, the policy's tick and the guard on one simulated clock, with no ROS between them."""

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from sim2real_ros.config.loaded import LoadedDeployment
from sim2real_ros.core.errors import InputError
from sim2real_ros.inputs.built_in import SOURCE_OF
from sim2real_ros.policy.bundle import Bundle
from sim2real_ros.recording import bag_topics
from sim2real_ros.recording.journal import PAGE_SECONDS, Journal
from sim2real_ros.residual.weights import Weights
from sim2real_ros.robot.signals import Image, JointSample, Signal
from sim2real_ros.runtime.guard_runtime import GuardRuntime
from sim2real_ros.runtime.policy_loading import load_candidate
from sim2real_ros.runtime.policy_runtime import PolicyRuntime
from sim2real_ros.runtime.tick_result import TickResult
from sim2real_ros.safety.states import GuardState
from sim2real_ros.sim.floating_base import FloatingBase
from sim2real_ros.sim.scenes.base import Scene
from sim2real_ros.sim.sim_robot import SimRobot
from sim2real_ros.sim.site import Site

if TYPE_CHECKING:
    from sim2real_ros.sim.sim_recorder import SimRecorder

# A trial fails if the guard has refused to start for this long, in s.
START_TIMEOUT_S = 3.0
# And if the way from one attempt to the next takes this long.
RESET_TIMEOUT_S = 120.0
# As often as the guard node looks, less a rounding error.
_POLL_SECONDS = 0.00999


class LockstepRunner:
    def __init__(
        self,
        loaded: LoadedDeployment,
        site: Site,
        seed: np.random.SeedSequence,
        with_camera: bool,
        tape: "SimRecorder | None" = None,
    ) -> None:
        self.loaded, self._recorder = loaded, tape
        self.robot = SimRobot(
            loaded, site, seed, with_camera or loaded.bundle.layout.needs("camera")
        )
        self.scene = Scene(loaded, self.robot)
        self.robot.epoch = tape.now if tape else 0
        # What the stations' clock reads when the cell's begins.
        self.origin = 0.0
        self.on_tick: Callable[[TickResult], None] = lambda tick: None
        self._polled_at = -math.inf
        self.replace_policy(PolicyRuntime(loaded))
        self.replace_guard(GuardRuntime(loaded))

    def replace_policy(self, station: PolicyRuntime) -> None:
        station.ticks += self._recorder.ticks if self._recorder else 0
        self._policy_station, self.policy = station, station.loop
        self._policy = Journal(
            station, self._recorder.journal_writer("policy") if self._recorder else None
        )

    def replace_guard(self, station: GuardRuntime) -> None:
        self._guard_station, self.guard = station, station.guard
        self._guard = Journal(
            station, self._recorder.journal_writer("guard") if self._recorder else None
        )

    @property
    def now(self) -> float:
        return self.origin + self.robot.time

    def step(self) -> TickResult | None:
        """One physics step, and whatever the runtime does in answer to it."""
        signals, last, now = self.robot.step(), None, self.now
        if self._recorder:
            self._recorder.advance(self.robot.stamp)
        polling = now - self._polled_at >= _POLL_SECONDS
        if polling:
            self._vouch()
        for signal in signals:
            last = self.offer(signal) or last
        if polling:
            self._polled_at = now
            self.send_to_guard("poll")
            self._attend()
            self.flush_journals()
        if last is None and (self.policy.joint_state_deadline or math.inf) <= now:
            last = self._carry_out(self._policy.call("bridge", now))
        if (limits := self._guard_station.limits).command_period < limits.period:
            self.send_to_guard("between")
        return last

    def offer(self, signal: Signal) -> TickResult | None:
        """Give the runtime a message, now."""
        source, value = SOURCE_OF[type(signal)], signal
        stamp = signal.stamp if isinstance(signal, JointSample | Image) else self.robot.stamp
        # A Twist has no header.
        stamp *= source != "velocity"
        if isinstance(signal, JointSample):
            value = self.loaded.joint_mapping.to_driver_state(signal)  # type: ignore[assignment]
        elif source not in self.policy.inputs.sources:
            return None
        if self._recorder:
            self._recorder.write_reading(source, value, stamp)
        if source == "joints" or source in self.loaded.limits.sensors:
            self.send_to_guard(source, value, stamp)
        self._pass_on_state()
        return self._carry_out(self._policy.call(source, self.now, value, stamp))

    def offer_weights(self, weights: Weights) -> None:
        """Offer the policy a candidate, as its learner would."""
        if self._recorder:
            self._recorder.write_weights(weights)
        self._policy.call("weights", self.now, weights, weights.version)

    def swap(self, bundle: Bundle, forced: bool = False) -> None:
        """Begin its audition. Raises InputError if it does not fit."""
        seat = load_candidate(self.loaded, bundle)
        if self._recorder:
            self._recorder.archive_bundle(bundle)
        self.send_to_policy("forced" if forced else "swap", seat)

    def send_to_policy(self, kind: str, value: Any = None) -> None:
        self._policy.call(kind, self.now, value)

    def send_to_guard(self, kind: str, value: Any = None, stamp: int = 0) -> str | None:
        """Gives its refusal, if there is one."""
        decision = self._guard.call(kind, self.now, value, stamp)
        if decision is None:
            return None
        if self._recorder and decision.state:
            self._recorder.write_state(decision.state)
        if command := decision.command:
            self.robot.command(self._guard_station.profiles.servo(command.profile).command(command))
            self._pass_on_state()
            self._policy.call("command", self.now, command)
            if self._recorder:
                self._recorder.write_targets(bag_topics.COMMAND, command)
        return decision.refusal

    def flush_journals(self, after: float = PAGE_SECONDS) -> None:
        self._policy.publish_page(self.now, after)
        self._guard.publish_page(self.now, after)

    @property
    def fault(self) -> str | None:
        if self.robot.physics.unstable:
            return "unstable_simulation"
        return self.guard.fault.reason.name if self.guard.fault else None

    @property
    def timing(self) -> dict[str, float | None]:
        """What the runtime has made of the delays by now, as a trial's measures."""
        latency = self.policy.latency
        return {
            "delay_s": latency.delay,
            "jitter_s": latency.clock.jitter,
            "confidence": latency.estimate.confidence(self.now),
            "camera_delay_s": self.policy.image_sync.delay,
            "predictor_off": latency.prediction == "off",
        }

    def start(self) -> str | None:
        """Enable the guard and wait for `active`; or give the name of the reason that it is not."""
        guard, deadline = self.guard, self.now + START_TIMEOUT_S
        while guard.state is not GuardState.ACTIVE:
            if self.fault:
                return self.fault
            refusal = guard.self_test(self.now) if guard.state is GuardState.STOPPED else None
            if refusal and self.now > deadline:
                self.send_to_guard("enable")
                return refusal.reason.name
            if guard.state is GuardState.STOPPED and not refusal:
                self.send_to_guard("enable")
            self.step()
        return None

    def _vouch(self) -> None:
        """No process can die or be slow here, and the operator never lets go."""
        self.send_to_guard("watchdog", False)
        if self._guard_station.release_differences != self.loaded.release_differences:
            self.send_to_guard("release", self.loaded.release_differences)
        if self.guard.warmup is None:
            self.send_to_guard("rehearsal", [True, 0.0])
        if self.loaded.limits.deadman is not None:
            self.send_to_guard("deadman", True)
        if (delay := self.policy.latency.worst_delay) != self.guard.monitor.delay:
            self.send_to_guard("delay", delay)

    def _attend(self) -> None:
        if self._policy_station.needs_standby_step:
            self.send_to_policy("attend")

    def _pass_on_state(self) -> None:
        if self.policy.guard_state is not self.guard.state:
            self._policy.call("phase", self.now, self.guard.state.value)

    def _carry_out(self, tick: TickResult | None) -> TickResult | None:
        if tick is None:
            return None
        if self._recorder:
            self._recorder.write_tick(tick)
        if self._guard_station.profiles.limits(tick.setpoint.profile) is None:
            self.send_to_guard("tunings", self.policy.swaps.profiles.to_json())
        self.send_to_guard("setpoint", tick.setpoint)
        self._attend()
        if tick.phase != "holding" and isinstance(self.robot.physics, FloatingBase):
            self.robot.physics.supported = False
        self._serve_task(tick)
        self.on_tick(tick)
        return tick

    def _serve_task(self, tick: TickResult) -> None:
        if tick.part_request is not None:
            goal = self.scene.goal(tick.part_request)
            try:
                self.offer(goal)
            except InputError as error:
                raise InputError(
                    f"{self.loaded.path}: a simulated part was refused, as {error}"
                ) from None
        if tick.reset_request is not None:
            self.send_to_policy("reset_answer", [tick.reset_request, True, ""])
        sensed = self.loaded.deployment.success_topic and tick.correction is not None
        if sensed or tick.phase == "judging":
            self.send_to_policy("verdict", self.scene.succeeded)
