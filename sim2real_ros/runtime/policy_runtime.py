"""The policy's tick. It reads no clock, socket or file, so every driver gets the same results."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import pinocchio as pin

from sim2real_ros.config.loaded import LoadedDeployment
from sim2real_ros.config.required_inputs import RequiredInputs
from sim2real_ros.core.errors import InferenceTimeoutError
from sim2real_ros.inputs.buffer import InputBuffer
from sim2real_ros.latency.image_sync import ImageJointSync, to_view
from sim2real_ros.latency.predictor import MotionState
from sim2real_ros.robot.signals import (
    Goal,
    Image,
    JointSample,
    JointTargets,
    Signal,
    Vector,
    Wrench,
)
from sim2real_ros.runtime.delay_compensation import DelayCompensation
from sim2real_ros.runtime.residual_layers import ResidualLayers
from sim2real_ros.runtime.swapping.manager import SwapManager
from sim2real_ros.runtime.swapping.readiness import unmet_requirement
from sim2real_ros.runtime.tick_result import TickResult
from sim2real_ros.runtime.tick_scheduler import TickScheduler
from sim2real_ros.safety.states import GuardState
from sim2real_ros.tasks.episode import GoalEpisodeTask
from sim2real_ros.tasks.episodic import EpisodicTask
from sim2real_ros.tasks.insertion.task import InsertionTask

# A goal that comes longer than this (s) before an enable is not acted on.
_GOAL_KEEPS = 3.0
# A robot that has waited this long (s) for a goal is idle.
_IDLE = 1.0


class PolicyLoop:
    def __init__(self, loaded: LoadedDeployment, remembered_delay: float | None = None) -> None:
        deployment, bundle = loaded.deployment, loaded.bundle
        self._loaded = loaded
        self._cadence = TickScheduler(bundle.layout.period)
        self.inputs = InputBuffer(loaded)
        self.swaps = SwapManager(loaded)
        self.latency = DelayCompensation(loaded, remembered_delay)
        camera = deployment.latency.camera
        sees = deployment.residual and deployment.residual.task_learner
        self.image_sync = ImageJointSync(
            None if camera == "auto" else camera, to_view if sees else None
        )
        self.residuals = ResidualLayers(loaded, self.image_sync)
        self.task: EpisodicTask | None = None
        crew, corrector = self.swaps, self.residuals.corrector
        if deployment.insertion:
            self.task = InsertionTask(loaded, deployment.insertion, crew, corrector)
        elif task := deployment.episodic_task:
            self.task = GoalEpisodeTask(loaded, task, loaded.attempt_seconds, crew, corrector)
        self._commanded: Vector | None = None
        # The newest joint state, until a tick has been run in place of a lost one.
        self._spare: JointSample | None = None
        self.goal: Goal | None = None
        self._goal_at = -math.inf
        self.guard_state, self._running = GuardState.STOPPED, False
        self.bridged_ticks = 0
        self._tuning = ""
        self._waiting_since = math.inf

    @property
    def part(self) -> pin.SE3 | None:
        """Where an insertion takes its hole to be."""
        return self.task.part_pose if isinstance(self.task, InsertionTask) else None

    def idle(self, now: float) -> bool:
        """Whether the live policy has the robot, and is waiting for a goal."""
        return now - self._waiting_since > _IDLE

    def lacking(self, needs: RequiredInputs, now: float) -> list[str]:
        """What a policy would miss if it were to act in the live one's place."""
        aimless = self._running and not (self.task or self.goal or self.idle(now))
        return self.inputs.missing(now, needs) + ["goal"] * (aimless and "goal" in needs.sources)

    def serve(self, others: Sequence[RequiredInputs], now: float) -> None:
        """Keep the live policy's rate, and gather what it and the `others` observe."""
        crew = self.swaps
        self._cadence.set_period(crew.period, now)
        self.latency.set_rate(crew.limits)
        for layer in self.residuals.layers:
            layer.set_base_policy(crew.live.bundle.sha256)
        predicted = self.latency.predictor is not None
        self.inputs.configure(
            [self._loaded.required_inputs, crew.live.required_inputs, *others],
            crew.period,
            predicted,
        )

    def follow_guard(self, state: GuardState, now: float) -> None:
        """Whatever was under way when it stopped is dropped, and so is an old goal."""
        if state.enabled and not self.guard_state.enabled:
            self.inputs.enabled_at = now
            self.goal = self.goal if now - self._goal_at < _GOAL_KEEPS else None
        elif self.guard_state.enabled and not state.enabled:
            self.goal = None
            self.latency.reset()
        if not state.policy_in_control and self._running:
            self._running = False
            self.residuals.stop(fault=state is GuardState.FAULT)
        # A walker that was told to stop keeps its policy, but makes no more attempts.
        if self.task and self.guard_state is GuardState.ACTIVE and state is not GuardState.ACTIVE:
            self.task.abort()
        self.guard_state = state
        self.inputs.standing = state is not GuardState.ACTIVE

    def note_command(self, command: JointTargets, now: float) -> None:
        """What the guard really sent."""
        tracker = self.residuals.tracker
        meant = tracker.remove_correction(command) if tracker else command
        self._commanded = meant.position
        self.swaps.on_command(meant)
        if command.profile != self._tuning:
            self._tuning = command.profile
            self.latency.set_servo(self.swaps.profiles.servo(command.profile))
        if self.guard_state.enabled:
            self.latency.on_command(command, now, meant)
        if tracker:
            tracker.after_command(self.latency, bool(self.task and self.task.busy), now)

    @property
    def joint_state_deadline(self) -> float | None:
        """When the joint state that should start the next tick counts as lost."""
        clock = self.latency.clock
        if not (self._spare and self._running and clock.interval and self.latency.can_predict):
            return None
        return self._cadence.expected_arrival(clock.arrival_time, clock.interval) + self._patience

    def bridge(self, now: float) -> TickResult | None:
        """Run one tick from the last joint state, predicted on, in place of a lost one.

        A caller that comes late was stalled itself, and has the state waiting.
        """
        due, joints = self.joint_state_deadline, self._spare
        if due is None or joints is None or not due <= now < due + self._patience:
            return None
        self._spare = None
        if self.inputs.missing(now, self.swaps.live.required_inputs):
            return None
        self._cadence.start_tick(now)
        self.bridged_ticks += 1
        return self._tick(joints, now)

    @property
    def _patience(self) -> float:
        return self.swaps.period / 4 + 2 * self.latency.clock.jitter

    def sense(self, signal: Signal, now: float) -> TickResult | None:
        """A joint state starts a tick when one is due. A refused input raises InputError."""
        if isinstance(signal, JointSample):
            return self._sense_joints(signal, now)
        if isinstance(signal, Goal):
            self._sense_goal(self.swaps.live.model.to_root_frame(signal))
            self._goal_at = now
            return None
        self.inputs.store(signal, now)
        if isinstance(signal, Image):
            self.image_sync.on_image(signal, now)
        if isinstance(signal, Wrench) and self.task:
            self.task.on_force(self.inputs.force)
        return None

    def _sense_goal(self, goal: Goal) -> None:
        if self.task:
            self.task.on_goal(goal)
        else:
            self._loaded.check_goal(goal)
            self.goal = goal

    def _sense_joints(self, joints: JointSample, now: float) -> TickResult | None:
        """Without an input that it needs the policy falls silent, and the guard then stops."""
        if not joints.finite:
            return None
        moment, self._spare = self.latency.on_joint_state(joints, now), joints
        if "camera" in self._loaded.sources:
            self.image_sync.add_joint_position(joints, moment)
        if tracker := self.residuals.tracker:
            tracker.on_joint_state(joints, moment, self.inputs.force)
        due = not self.inputs.missing(
            now, self.swaps.live.required_inputs
        ) and self._cadence.is_due(now)
        return self._tick(joints, now) if due else None

    def _tick(self, joints: JointSample, now: float) -> TickResult:
        # Not the measurement: a loaded arm that is sent to where it is sinks a little further.
        held = joints.position if self._commanded is None else self._commanded
        tick = TickResult(self.swaps.targets(joints.stamp, held))
        if self.guard_state.policy_in_control:
            ahead = self._run(tick, joints, now)
            tick.setpoint = setpoint = self.swaps.targets(joints.stamp)
            if tracker := self.residuals.tracker:
                servo, period = self.swaps.profiles.servo(setpoint.profile), self.swaps.period
                tick.setpoint = tracker.correct(setpoint, ahead, servo, period, now)
                tick.residual_torque = tracker.torque
        waiting = tick.phase == "waiting"
        self._waiting_since = min(self._waiting_since, now) if waiting else math.inf
        return tick

    def _run(self, tick: TickResult, joints: JointSample, now: float) -> JointSample:
        """Gives the joints as the policy was shown them."""
        if not self._running:
            self._running = True
            self.swaps.reset(tick.setpoint.position)
            self.inputs.started_at = now
        senses = self.inputs.observe(joints, now)
        measured = MotionState(joints, senses.base, senses.force)
        if (ahead := self.latency.predict(measured, now)) is not measured:
            senses = senses.with_robot_state(ahead.joints, ahead.base)
        if self.task and self.guard_state is GuardState.ACTIVE:
            self.task.run(tick, senses, joints.position, now)
        elif self.goal is None and "goal" in self.swaps.live.required_inputs.sources:
            tick.phase = "waiting"
        else:
            tick.phase = "running"
            senses = replace(senses, goal=self.goal) if self.goal else senses
            self.swaps.act(tick, senses, now, aimless=self.goal is None)
        return ahead.joints


# All that can happen to the policy's tick, as named events: a journal of them repeats a run.


# The events of a swap. The value of the first two is a `Seat`.
SWAP_EVENTS = ("swap", "forced", "rollback", "call_off", "attend", "overdue", "shadow")
# In s: how long a newcomer waits for a topic, and beyond its audition for the live policy to act.
_TOPIC_PATIENCE, _ACTING_PATIENCE = 4.0, 10.0


class PolicyRuntime:
    """`side_events` are events that the last one met on its way, and that a replay must be told."""

    def __init__(self, loaded: LoadedDeployment, remembered_delay: float | None = None) -> None:
        self.assembler = loaded.make_assembler()
        self.loop = PolicyLoop(loaded, remembered_delay)
        self.ticks = 0
        self.side_events: list[tuple[str, Any]] = []
        self._shadow: RequiredInputs | None = None
        self._served = [0]

    @property
    def guard_state(self) -> GuardState:
        return self.loop.guard_state

    @property
    def totals(self) -> dict[str, Any]:
        return {}

    @property
    def needs_standby_step(self) -> bool:
        """Whether "attend" is due after each tick, and now and then while there are none."""
        crew = self.loop.swaps
        return bool(crew.shadow_input or crew.trial)

    def apply(self, kind: str, now: float, value: Any) -> TickResult | None:
        """Any kind not named here is a source's signal. A refused one raises InputError."""
        crew = self.loop.swaps
        try:
            tick = self._answer(kind, now, value)
        except InferenceTimeoutError:
            tick = None
        if (steps := crew.steps).overdue or self.side_events:
            self.side_events, steps.overdue = [("overdue", each) for each in steps.overdue], []
        reseated = kind in SWAP_EVENTS or (tick and len(self._served) > 1)
        if reseated and self._served != [each.number for each in crew.policies]:
            self._serve(now)
        if tick:
            tick.number = self.ticks = self.ticks + 1
            self.loop.residuals.report(tick)
            tick.policy_origin, tick.swap_message, crew.messages = (
                crew.live.origin,
                " ".join(crew.messages) or None,
                [],
            )
        return tick

    def _answer(self, kind: str, now: float, value: Any) -> TickResult | None:
        loop = self.loop
        if kind == "joints":
            sample = self.assembler.add(value, now)
            return loop.sense(sample, now) if sample else None
        if kind == "bridge":
            return loop.bridge(now)
        if kind == "command":
            loop.note_command(value, now)
        elif kind == "phase":
            loop.follow_guard(GuardState.from_name(value), now)
        elif kind == "settings":
            self._set(value, now)
        elif kind == "weights":
            loop.residuals.offer(value)
        elif kind == "verdict" and loop.task:
            loop.task.success_detector.on_verdict(value, now)
        elif kind == "reset_answer":
            if loop.task and loop.task.reset:
                loop.task.reset.on_answer(*value)
        elif kind in SWAP_EVENTS:
            self._swap(kind, now, value)
        else:
            loop.sense(value, now)
        return None

    def _swap(self, kind: str, now: float, value: Any) -> None:
        crew = self.loop.swaps
        if kind == "attend":
            self._attend(now)
        elif kind == "call_off":
            crew.refuse("a rollback came first")
        elif kind == "overdue":
            for seat in (each for each in crew.policies if each.number == value[0]):
                seat.pilot.policy.network.overdue_run = value[1]
        elif kind == "shadow":
            self._shadow, crew.shadowed = value and RequiredInputs.from_json(value), bool(value)
            self._serve(now)
        elif newcomer := crew.previous if kind == "rollback" else value:
            crew.offer(newcomer, kind, now)

    def _attend(self, now: float) -> None:
        crew = self.loop.swaps
        audition = crew.trial
        unmet = audition and unmet_requirement(audition.candidate, self.loop, self.assembler, now)
        crew.step_standby(newcomer_ready=not unmet)
        if audition is None or crew.trial is not audition:
            return
        if unmet and now - audition.started_at > _TOPIC_PATIENCE:
            crew.refuse(unmet)
        elif not unmet and not self.guard_state.enabled:
            crew.switch(blend=False)
        elif not unmet and audition.kind != "swap" and self.loop.idle(now):
            crew.switch(blend=True)
        elif now - audition.started_at > audition.seconds + _ACTING_PATIENCE:
            crew.refuse(
                "the live policy did not act for long enough to be compared with it. "
                "Give it a goal, stop the robot, or force the swap"
            )

    def _serve(self, now: float) -> None:
        crew = self.loop.swaps
        self._served = [each.number for each in crew.policies]
        self.loop.serve(
            [*(x.required_inputs for x in crew.policies), *filter(None, [self._shadow])], now
        )
        self.assembler.require(crew.live.required_inputs.fields)

    def _set(self, settings: Mapping[str, Any], now: float) -> None:
        """Any of mode, scale, search and delay; a delay of None is measured."""
        loop = self.loop
        if loop.task:
            loop.task.search = settings.get("search", loop.task.search)
        dials = loop.residuals.settings
        loop.residuals.set_mode(settings.get("mode", dials.mode))
        dials.scale = settings.get("scale", dials.scale)
        if "delay" in settings:
            loop.latency.set_stated_delay(settings["delay"])
        self._serve(now)
