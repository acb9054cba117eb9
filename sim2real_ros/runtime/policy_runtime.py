"""The policy's control loop: sensor readings in, joint setpoints out."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from sim2real_ros.config.loaded import LoadedDeployment
from sim2real_ros.core.errors import InferenceTimeoutError
from sim2real_ros.core.state import snapshot_state
from sim2real_ros.inputs.buffer import InputBuffer
from sim2real_ros.inputs.built_in import CAMERA, GOAL, JOINTS, VELOCITY, WRENCH
from sim2real_ros.latency.image_sync import ImageJointSync, to_view
from sim2real_ros.latency.predictor import MotionState
from sim2real_ros.robot.joint_mapping import JointStateAssembler
from sim2real_ros.robot.signals import Goal, JointSample, JointTargets, Vector
from sim2real_ros.runtime import events
from sim2real_ros.runtime.delay_compensation import DelayCompensation
from sim2real_ros.runtime.deployed_policy import DeployedPolicy, PolicyOutput, PolicySlot
from sim2real_ros.runtime.policy_loading import load_initial_policy
from sim2real_ros.runtime.profiles import ProfileRegistry
from sim2real_ros.runtime.residual_layers import ResidualLayers
from sim2real_ros.runtime.swapping.manager import SwapManager
from sim2real_ros.runtime.swapping.trials import unmet_requirement
from sim2real_ros.runtime.tick_result import TickResult
from sim2real_ros.runtime.tick_scheduler import TickScheduler
from sim2real_ros.safety.states import GuardState
from sim2real_ros.tasks.task import RunPolicy, Task, TaskOutput, step_task

# A policy that has waited this long for a goal is idle.
_IDLE_SECONDS = 1.0


@snapshot_state("policy_runtime")
class PolicyRuntime:
    """Turns events into setpoints for the guard, by running the task and the live policy.

    It reads no clock, socket or file, so the policy node, the lock-step simulator and a replay get
    the same results. Times are in s. `remembered_delay` is the loop delay measured in the last run.
    A task's scripted velocity moves only a `simulated` robot, unless the deployment asks for it.
    """

    assembler: JointStateAssembler
    inputs: InputBuffer
    latency: DelayCompensation
    image_sync: ImageJointSync
    task: Task
    slot: PolicySlot
    swaps: SwapManager
    residuals: ResidualLayers
    _scheduler: TickScheduler
    guard_state: GuardState = GuardState.STOPPED
    scene_resets: bool = False  # whether each reset waits for the simulator to place its objects
    ticks: int = 0
    bridged_ticks: int = 0  # ticks that ran in place of a lost joint state
    _running: bool = False  # whether the policy has ticked since the guard gave it control
    _last_joints: JointSample | None = None  # kept to run one tick in place of a lost joint state
    _waiting_since: float = math.inf  # since when the task has been waiting for a goal
    _configured_for: list[int]  # the numbers of the policies whose inputs are being gathered

    def __init__(
        self,
        loaded: LoadedDeployment,
        remembered_delay: float | None = None,
        simulated: bool = False,
    ) -> None:
        deployment = loaded.deployment
        self._required_inputs = loaded.required_inputs
        self.assembler = loaded.make_assembler()
        self.inputs = loaded.make_input_buffer()
        self.inputs.follows_script = simulated or deployment.inputs.scripted
        self.scene_resets = simulated and deployment.scene is not None
        self.slot = PolicySlot(load_initial_policy(loaded))
        self.swaps = SwapManager(self.slot, ProfileRegistry(loaded), deployment.swap)
        self.latency = DelayCompensation(loaded, remembered_delay)
        camera_delay = None if deployment.latency.camera == "auto" else deployment.latency.camera
        needs_views = deployment.residual and deployment.residual.task_learner
        self.image_sync = ImageJointSync(camera_delay, to_view if needs_views else None)
        self.residuals = ResidualLayers(loaded, self.image_sync, simulated)
        self.task = loaded.create_task(self.residuals.task_residual)
        self._scheduler = TickScheduler(loaded.bundle.layout.period)
        self._configured_for = [self.slot.policy.number]
        self.side_events: Sequence[events.Event] = ()
        self.totals: dict[str, Any] = {}

    @property
    def live_policy(self) -> DeployedPolicy:
        """The policy that commands the robot."""
        return self.slot.policy

    @property
    def needs_standby_step(self) -> bool:
        """Whether `StandbyStep` is due: after each tick, and now and then while there are none."""
        return bool(self.swaps.shadow_input or self.swaps.trial)

    @property
    def joint_state_deadline(self) -> float | None:
        """When to send `JointStateLost`, or None if no tick could run without a new state."""
        clock = self.latency.clock
        if self._last_joints and self._running and clock.interval and self.latency.can_predict:
            arrival = self._scheduler.expected_arrival(clock.arrival_time, clock.interval)
            return arrival + self._arrival_tolerance
        return None

    def handle(self, event: events.Event, now: float) -> TickResult | None:
        """Process an event, and return any tick that it started. Bad input raises InputError."""
        result = None
        try:
            match event:
                case events.SensorReading() if event.source == JOINTS:
                    result = self._on_joint_state(self.assembler.add(event.value, now), now)
                case events.SensorReading():
                    self._on_sensor(event.source, event.value, event.stamp, now)
                case events.CommandSent():
                    self._on_command(event.targets, now)
                case events.JointStateLost():
                    result = self._bridge_lost_state(now)
                case events.GuardStateChanged():
                    self._on_guard_state(event.state, now)
                case events.SettingsChanged():
                    self._on_settings(event.settings, now)
                case events.WeightsOffered():
                    self.residuals.offer(event.weights)
                case events.Verdict():
                    self.task.on_verdict(event.success, now)
                case events.ResetAnswered():
                    self.task.on_reset_answer(event.attempt, event.success, event.message)
                case _:
                    self._on_swap_event(event, now)
        except InferenceTimeoutError:
            pass  # No setpoint goes out. If that lasts, the guard stops the robot.
        if self.slot.timeouts or self.side_events:
            self.side_events = [events.InferenceTimedOut(*run) for run in self.slot.timeouts]
            self.slot.timeouts.clear()
        return result

    def _tick(self, joints: JointSample, now: float) -> TickResult:
        """Compute one setpoint from the newest joint state."""
        slot, swaps = self.slot, self.swaps
        # Hold the last command, not the measurement: a loaded arm sent to where it is would sink.
        held = slot.command.position if slot.command else joints.position
        if not self.guard_state.policy_in_control:
            setpoint = JointTargets(joints.stamp, held, profile=swaps.profile_name)
            return self._finish_tick(setpoint, TaskOutput(), PolicyOutput(slot.targets), None, now)
        if not self._running:
            self._take_control(held, now)

        # The latest value of every input.
        observation = self.inputs.observe(joints, now)
        # The predictor moves the robot's state on to when this tick's command will act.
        measured = MotionState(joints, observation.base, observation.force)
        predicted = self.latency.predict(measured, now)
        if predicted is not measured:
            observation = observation.with_robot_state(predicted.joints, predicted.base)
        # The task sets the goal, and asks to run the policy, to move or to hold.
        seen = self.inputs.poses.seen_after(slot.policy.required_inputs.sources)
        facts = slot.task_input(observation, joints.position, held, now, self.scene_resets, seen)
        decision = step_task(self.task, facts, self.guard_state)
        slot.policy.command_bounds.screen(decision, observation)
        request = decision.request
        slot.apply_moves(request)
        # The policy step: observation terms, inference, task residual, action terms.
        if not isinstance(request, RunPolicy):
            output = PolicyOutput(slot.targets)
        elif swaps.in_progress:
            output = swaps.step_live(request, now)
        else:
            output = slot.step(request.observation, request.correct_action)
        position, drive, _, _ = output.targets
        setpoint = JointTargets(joints.stamp, position, drive, profile=swaps.profile_name)
        slot.setpoint = setpoint
        # An arm that is far stiffer than the trained servo gets the position that this would reach.
        setpoint = self.latency.to_setpoint(setpoint, held)
        # The tracking residual offsets the targets by the torque that the robot model lacks.
        torque = None
        if tracking := self.residuals.tracking_residual:
            servo, period = swaps.profiles.servo(setpoint.profile), slot.policy.profile.period
            setpoint = tracking.correct(setpoint, predicted.joints, servo, period, now)
            torque = tracking.torque
        return self._finish_tick(setpoint, decision, output, torque, now)

    def _take_control(self, position: Vector, now: float) -> None:
        """Start the policy afresh from where the guard has left the robot."""
        self._running = True
        self.inputs.started_at = now
        self.slot.reset(position)
        if self.swaps.probation:
            self.swaps.probation.restart()

    def _finish_tick(
        self,
        setpoint: JointTargets,
        decision: TaskOutput,
        output: PolicyOutput,
        torque: Vector | None,
        now: float,
    ) -> TickResult:
        """Count the tick, and collect everything that is published or recorded about it."""
        self.ticks += 1
        if decision.outcome:
            self.residuals.on_outcome(decision.outcome.success)
        waiting = decision.phase == "waiting"
        self._waiting_since = min(self._waiting_since, now) if waiting else math.inf
        residual, request = self.residuals.task_residual, decision.request
        corrected = isinstance(request, RunPolicy) and request.correct_action
        if len(self._configured_for) > 1:
            self._configure_if_policies_changed(now)
        return TickResult(
            setpoint,
            self.ticks,
            decision.phase,
            output.observation,
            output.action,
            decision.goal_shift,
            residual.action if residual and corrected else None,
            torque,
            decision.part_request,
            decision.reset_request,
            decision.problem,
            decision.outcome,
            self.slot.policy.origin,
            self.swaps.take_log_message(),
            *self.residuals.take_report(),
        )

    def _on_joint_state(self, joints: JointSample | None, now: float) -> TickResult | None:
        """Tick if one is due. Without a required input there is none, so the guard will stop."""
        if not (joints and joints.finite):
            return None
        self._last_joints = joints
        self.inputs.on_joint_state(joints, now)
        arrival = self.latency.on_joint_state(joints, now)
        if CAMERA in self._required_inputs.sources:
            self.image_sync.add_joint_position(joints, arrival)
        if tracking := self.residuals.tracking_residual:
            tracking.on_joint_state(joints, arrival, self.inputs.force)
        if self.inputs.missing(now, self.slot.policy.required_inputs):
            return None
        return self._tick(joints, now) if self._scheduler.is_due(now) else None

    def _bridge_lost_state(self, now: float) -> TickResult | None:
        """Run one tick from the last joint state, predicted further, in place of a lost one."""
        due, joints = self.joint_state_deadline, self._last_joints
        # A caller that comes much later was stalled itself, and has the joint state waiting.
        if due is None or joints is None or not due <= now < due + self._arrival_tolerance:
            return None
        self._last_joints = None
        if self.inputs.missing(now, self.slot.policy.required_inputs):
            return None
        self._scheduler.start_tick(now)
        self.bridged_ticks += 1
        return self._tick(joints, now)

    @property
    def _arrival_tolerance(self) -> float:
        return self.slot.policy.profile.period / 4 + 2 * self.latency.clock.jitter

    def _on_sensor(self, source: str, value: Any, stamp: int, now: float) -> None:
        live = self.slot.policy
        if source in self.inputs.poses.kinds:
            self.inputs.store_pose(source, value, stamp, now, live.model, self._on_goal)
            return
        live.policy.require_reading(source, value)
        self.inputs.store(source, value, now, self._last_joints)
        if source == VELOCITY:
            self.inputs.check_velocity(live.command_bounds.require_velocity)
        elif source == CAMERA:
            self.image_sync.on_image(value, now)
        elif source == WRENCH:
            self.task.on_force(self.inputs.force)

    def _on_goal(self, goal: Goal, now: float) -> None:
        self.slot.policy.command_bounds.require_pose(goal)
        if self.inputs.poses.admits_goal(self.task.reset_ended_at, now):
            self.task.on_goal(goal, now)

    def _on_command(self, command: JointTargets, now: float) -> None:
        self.assembler.on_command(command, now)
        tracking, last = self.residuals.tracking_residual, self.slot.command
        intended = tracking.remove_correction(command) if tracking else command
        self.slot.command = self.latency.as_requested(intended)
        if command.profile != (last.profile if last else ""):
            self.latency.set_servo(self.swaps.profiles.servo(command.profile))
        if self.guard_state.enabled:
            self.latency.on_command(command, now, intended)
        if tracking:
            tracking.after_command(self.latency, self.task.busy, now)

    def _on_guard_state(self, state: GuardState, now: float) -> None:
        previous, self.guard_state = self.guard_state, state
        if state.enabled and not previous.enabled:
            self.inputs.enabled_at = now
        elif previous.enabled and not state.enabled:
            self.latency.reset()
        if self._running and not state.policy_in_control:
            self._running = False
            self.residuals.stop(fault=state is GuardState.FAULT)
            self.swaps.on_stop(fault=state is GuardState.FAULT)
            self._configure_if_policies_changed(now)
        self.task.on_guard_state(previous, state, now)
        self.inputs.standing = state is not GuardState.ACTIVE

    def _on_settings(self, settings: Mapping[str, Any], now: float) -> None:
        if "search" in settings:
            self.task.set_search(settings["search"])
        self.residuals.change_settings(settings.get("mode"), settings.get("scale"))
        if "delay" in settings:
            self.latency.set_stated_delay(settings["delay"])
        self._configure(now)

    def _on_swap_event(self, event: events.Event, now: float) -> None:
        if isinstance(event, events.StandbyStep):
            idle = now - self._waiting_since > _IDLE_SECONDS
            unmet = self._unmet_by_robot(idle, now)
            self.swaps.step_standby(unmet, self.guard_state.enabled, idle, now)
        else:
            self.swaps.handle(event, now)
        if isinstance(event, events.ShadowChanged):
            self._configure(now)
        self._configure_if_policies_changed(now)

    def _unmet_by_robot(self, idle: bool, now: float) -> str | None:
        """Explain what the candidate of a swap would lack if it were live now."""
        if not (candidate := self.swaps.candidate):
            return None
        required, interval = candidate.required_inputs, self.latency.clock.interval
        missing = self.inputs.missing(now, required)
        if GOAL in required.sources and self._running and self.task.lacks_goal and not idle:
            missing.append(GOAL)
        return unmet_requirement(
            candidate, self.slot.policy, self.guard_state, self.assembler, interval, missing
        )

    def _configure_if_policies_changed(self, now: float) -> None:
        if self._configured_for != [policy.number for policy in self.swaps.policies]:
            self._configure(now)

    def _configure(self, now: float) -> None:
        """Follow the live policy's rate, and gather the inputs of every policy that runs."""
        live, policies = self.slot.policy, self.swaps.policies
        self._configured_for = [policy.number for policy in policies]
        self._scheduler.set_period(live.profile.period, now)
        self.latency.set_rate(self.swaps.limits)
        self.residuals.follow_policy(live.bundle)
        required = [self._required_inputs, *(policy.required_inputs for policy in policies)]
        if self.swaps.shadow_requirements:
            required.append(self.swaps.shadow_requirements)
        self.inputs.configure(required, live.profile.period, self.latency.predictor is not None)
        self.assembler.require(live.required_inputs.fields)
