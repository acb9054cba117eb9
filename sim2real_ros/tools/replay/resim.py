"""Continues a recording in the simulator, in closed loop: `replay --resim`."""

import math
from collections import deque
from collections.abc import Iterator
from typing import Any

from sim2real_ros.config.loaded import LoadedDeployment
from sim2real_ros.core.errors import InputError
from sim2real_ros.inputs.built_in import CAMERA, GOAL, IMU, JOINTS, ODOMETRY, VELOCITY
from sim2real_ros.recording.recorded_run import RecordedRun
from sim2real_ros.robot.base_motion import BaseMotionEstimator
from sim2real_ros.robot.signals import JointTargets
from sim2real_ros.runtime import events
from sim2real_ros.runtime.guard_events import REQUESTS, Enable, EstopSignal, LimitsChanged
from sim2real_ros.runtime.policy_runtime import PolicyRuntime
from sim2real_ros.safety.states import GuardState
from sim2real_ros.sim.lockstep import LockstepRunner
from sim2real_ros.sim.sim_robot import SeedPurpose
from sim2real_ros.sim.site import Site
from sim2real_ros.tools.replay.recorded_objects import read_attempts, seen_poses, start_of_attempt
from sim2real_ros.tools.replay.replacement import ReplacementPolicy
from sim2real_ros.tools.replay.replacement_guard import ReplacementGuard
from sim2real_ros.tools.replay.replayer import Replayer, ReplayStep

# How many of the last commands are kept, since some are still on their way to the robot.
_KEPT_COMMANDS = 1024
# The recorded events that the simulation repeats.
_GUARD_EVENTS = (*map(type, REQUESTS.values()), EstopSignal, LimitsChanged)
_POLICY_EVENTS = (
    events.SettingsChanged,
    events.SwapRequested,
    events.RollbackRequested,
    events.SwapCancelled,
    events.InferenceTimedOut,
)


class _PausedNode:
    """A node that is replayed up to its first joint state at or after a time (ns).

    Events from before the node's last restart, or after its next, are left out: they belong to
    another episode, on another clock.

    Attributes:
        time: The time of that joint state on the bag's clock (ns), and `now` on the node's (s).
        runtime: A copy of the node's runtime at that time, and `snapshot` its state.
        start_count: How often the node had started by then.
        readings: The newest reading of each sensor.
        commands: The guard's last commands, each with its time (s).
        later_delay: The last delay (s) that was measured during `later_steps`.
    """

    def __init__(
        self, recording: RecordedRun, loaded: LoadedDeployment, node: str, until: int
    ) -> None:
        self._replayer = replayer = Replayer(recording, loaded, node, restore_all=True)
        self._steps = replayer.steps()
        self.start_count = 0
        self.readings: dict[str, Any] = {}
        self.commands: deque[tuple[float, JointTargets]] = deque(maxlen=_KEPT_COMMANDS)
        self.later_delay: float | None = None
        for step in self._steps:
            if replayer.starts != self.start_count:
                self.start_count = replayer.starts
                self.readings.clear()
                self.commands.clear()
            if isinstance(step.event, events.CommandSent):
                self.commands.append((step.now, step.event.targets))
            elif isinstance(step.event, events.SensorReading):
                self.readings[step.event.source] = step.event.value
                if step.event.source == JOINTS and step.time >= until:
                    self.time, self.now = step.time, step.now
                    self.snapshot = replayer.snapshots.take(replayer.runtime)
                    is_policy = isinstance(replayer.runtime, PolicyRuntime)
                    self._frames = replayer.runtime.inputs.frames if is_policy else {}
                    self.runtime = self.copy_runtime()
                    return
        raise InputError(f"{recording.folder}: has nothing to start from. Give an earlier --start.")

    def copy_runtime(self) -> Any:
        """Return another copy of the node's runtime, as it was when it was paused."""
        runtime = self._replayer.snapshots.restore(self.snapshot)
        if self._frames:
            runtime.inputs.restore_frames(self._frames)
        return runtime

    def later_steps(self, until: int) -> Iterator[ReplayStep]:
        """Replay on up to a time (ns), and yield the steps."""
        for step in self._steps:
            if step.time > until or self._replayer.starts != self.start_count:
                return
            if isinstance(step.event, events.CommandSent):
                self.later_delay = self._replayer.runtime.latency.estimate.value or self.later_delay
            elif isinstance(step.event, events.SwapRequested):
                # The replay has used this candidate, so the simulation needs a fresh one.
                used, bundles = step.event.candidate, self._replayer.reader.bundles
                step.event = type(step.event)(bundles.load_policy(used.origin, used.name))
            yield step


def resimulate(
    recording: RecordedRun,
    recorded: LoadedDeployment,
    loaded: LoadedDeployment,
    site: Site | None,
    start: int,
    end: int,
    keep_parameters: bool,
) -> dict[str, Any]:
    """Simulate `loaded` between two times of the bag (ns), from the `recorded` state at the first.

    The operator's requests, goals and velocity commands arrive as they did in the recording. So do
    the changes of parameters with `keep_parameters`. Otherwise the values of `loaded` hold.
    """
    if recorded.model.joints != loaded.model.joints:
        raise InputError(
            f"{loaded.bundle.source}: --resim needs the recorded policy's joints, in their order."
        )
    loaded = loaded.with_scene(loaded.deployment.scene or recorded.deployment.scene)
    scene = loaded.deployment.scene
    has_attempts = scene and recorded.deployment.episodic_task
    attempts = read_attempts(recording, recorded) if has_attempts else []
    start = _PausedNode(recording, recorded, "guard", start_of_attempt(attempts, start)).time
    policy = _PausedNode(recording, recorded, "policy", start)
    guard = _PausedNode(recording, recorded, "guard", policy.time - 1_000_000)
    replacement = ReplacementPolicy(recorded, loaded, keep_parameters)
    # The scene supplies a goal that is the pose of one of its objects.
    has_part = loaded.task.handles_part or (attempts and scene and "pose" in scene.sensors)
    inputs = (VELOCITY,) if has_part else (VELOCITY, GOAL)
    steps = [
        step
        for step in policy.later_steps(end)
        if (isinstance(step.event, _POLICY_EVENTS) and replacement.takes(step.event))
        or getattr(step.event, "source", None) in inputs
    ]
    other_guard = ReplacementGuard(recorded, loaded, keep_parameters)
    steps += [
        step
        for step in guard.later_steps(end)
        if step.event and isinstance(step.event, _GUARD_EVENTS) and other_guard.takes(step.event)
    ]
    # A stated delay is the last resort, since it may be the very mistake that caused the failure.
    measured = policy.later_delay or policy.runtime.latency.estimate.value
    stated = recorded.deployment.latency.stated_delay or 0.0
    guessed = site is None and measured is None
    site = _with_one_way_delay(site, stated if measured is None else measured)
    run = LockstepRunner(loaded, site, SeedPurpose.EVALUATION.seed(0), CAMERA in loaded.sources)
    run.origin = max(policy.now, guard.now)
    run.robot.epoch = policy.readings[JOINTS].stamp
    run.replace_policy(replacement.take_over(policy.runtime, policy.snapshot, run.origin))
    run.replace_guard(other_guard.take_over(guard.snapshot, guard.now))
    run.policy.scene_resets = scene is not None
    run.scene.recorded_poses = {
        attempt.number: attempt.poses
        for attempt in attempts
        if attempt.whole and attempt.start_count == policy.start_count
    }
    _place_robot(run, recorded, policy)
    steps.sort(key=lambda step: step.now)
    outcome = _simulate(run, other_guard, deque(steps), (end - policy.time) / 1e9)
    return {"from": policy.time, "delay_s": site.delay.command, "delay_guessed": guessed, **outcome}


def _with_one_way_delay(site: Site | None, round_trip: float) -> Site:
    """Move all delay to the commands. The loop is the same, and those in flight are recorded."""
    if site is None:
        return Site.model_validate({"format": 1, "delay": {"command": round_trip}})
    delay = site.delay
    one_way = {"command": delay.command + delay.state, "state": 0.0}
    one_way["camera"] = max(delay.camera - delay.state, 0.0)
    if delay.pose is not None:
        one_way["pose"] = max(delay.pose - delay.state, 0.0)
    return site.model_copy(update={"delay": delay.model_copy(update=one_way)})


def _place_robot(run: LockstepRunner, recorded: LoadedDeployment, policy: _PausedNode) -> None:
    runtime, readings = policy.runtime, policy.readings
    joints = runtime.assembler.add(readings[JOINTS], policy.now)
    if joints is None or not joints.finite:
        raise InputError("the joint state at that time is incomplete. Give an earlier --start.")
    run.robot.physics.place(joints.position, joints.velocity)
    if run.loaded.limits.floating and IMU in readings:
        home = recorded.bundle.servo.home
        estimator = BaseMotionEstimator(recorded.model, home, math.inf, from_legs=True)
        base = estimator.estimate(joints, readings[IMU], readings.get(ODOMETRY))
        run.robot.physics.set_down(joints, base, not runtime.guard_state.policy_in_control)
    at_start = run.scene.recorded_poses.get(getattr(runtime.task, "number", 0))
    run.scene.restore_objects(at_start or seen_poses(policy.copy_runtime(), joints, policy.now))
    # Commands that are older than the delay act at once, in their order.
    for sent_at, command in policy.commands:
        servo = runtime.swaps.profiles.servo(command.profile)
        run.robot.command(servo.command(command), age=policy.now - sent_at)


def _simulate(
    run: LockstepRunner, guard: ReplacementGuard, steps: deque[ReplayStep], seconds: float
) -> dict[str, Any]:
    """Run until a new fault or for `seconds`, and deliver each step's event at its time."""
    attempts = []
    run.on_tick = lambda tick: attempts.append(tick.outcome.success) if tick.outcome else None
    in_old_fault = run.guard.state is GuardState.FAULT
    enabling = moved = False
    while run.robot.time < seconds and (in_old_fault or not run.fault):
        # The simulated robot may be ready a moment later than the real one was.
        enabling = enabling and bool(run.send_to_guard(Enable()))
        while steps and steps[0].now <= run.now:
            step = steps.popleft()
            match step.event:
                case events.SensorReading(source, value):
                    # A reading with a recorded output was refused.
                    if step.recorded is None:
                        run.offer(source, value)
                case events.Event() as event if isinstance(event, _GUARD_EVENTS):
                    refused = bool(run.send_to_guard(event))
                    was_accepted = "refused" not in (step.recorded or {})
                    enabling = isinstance(event, Enable) and was_accepted and refused
                case events.Event() as event:
                    run.send_to_policy(event)
        run.step()
        guard.tare_if_due(run.guard_runtime, run.now)
        in_old_fault &= run.guard.state is GuardState.FAULT
        moved |= run.guard.state.enabled
    if not moved and (in_old_fault or not run.fault):
        why = run.guard.fault or run.guard.self_test(run.now) or "nobody enabled it."
        raise InputError(f"the robot never moved from that start: {why} Give another --start.")
    return {
        "seconds": round(run.robot.time, 3),
        "fault": None if in_old_fault else run.fault,
        "cause": str(run.guard.fault) if run.guard.fault and not in_old_fault else None,
        "attempts": len(attempts),
        "successes": sum(attempts),
    }
