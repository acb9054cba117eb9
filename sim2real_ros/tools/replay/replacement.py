"""Replays a recording's inputs through another policy or deployment: `replay --policy`."""

from collections import defaultdict, deque
from dataclasses import replace
from typing import IO, Any

from sim2real_ros.config.loaded import LoadedDeployment
from sim2real_ros.core.errors import InputError
from sim2real_ros.inputs.built_in import GOAL
from sim2real_ros.recording.event_codec import OutputRecord, decode_vector, weights_checksum
from sim2real_ros.recording.parameter_values import deployed_settings, stored_settings
from sim2real_ros.recording.recorded_run import RecordedRun
from sim2real_ros.recording.snapshot import Snapshot, SnapshotCodec
from sim2real_ros.robot.signals import JointTargets, Vector
from sim2real_ros.runtime import events
from sim2real_ros.runtime.policy_runtime import PolicyRuntime
from sim2real_ros.tools.replay.comparison import OutputComparison, TargetComparison
from sim2real_ros.tools.replay.journal_reader import JournalPage
from sim2real_ros.tools.replay.replayer import Replayer, recompute_output, refuse_unfit_journal


class ReplacementPolicy:
    """Puts the `other` deployment's policy in place of the recorded one, and of any swapped in.

    With `keep_parameters`, the changes of parameters in the recording apply to it too.

    Attributes:
        is_recorded_policy: Nothing is replaced, so the recorded swaps are kept.
        order: The recorded index of each of the other policy's joints.
    """

    def __init__(
        self, recorded: LoadedDeployment, other: LoadedDeployment, keep_parameters: bool
    ) -> None:
        same_files = other.bundle.folder == recorded.bundle.folder and other.path == recorded.path
        self.is_recorded_policy = same_files and keep_parameters
        self._keep_parameters = keep_parameters
        self._recorded_settings = deployed_settings(recorded)
        self._other = other
        if sorted(recorded.model.joints) != sorted(other.model.joints):
            raise InputError(
                f"{other.bundle.source}: names other joints than the recorded policy. "
                "Give a policy for the same joints."
            )
        for source in other.sources.keys() - recorded.sources.keys():
            raise InputError(
                f"{other.bundle.source}: needs the {source}, which the recorded one did not use. "
                "Give a policy for the same inputs."
            )
        self.order = [recorded.model.joints.index(name) for name in other.model.joints]
        fresh = PolicyRuntime(other)
        same_shape = _state_shape(recorded, PolicyRuntime(recorded)) == _state_shape(other, fresh)
        self._snapshots = SnapshotCodec(fresh) if same_shape else None

    def take_over(self, recorded: PolicyRuntime, snapshot: Snapshot, now: float) -> PolicyRuntime:
        """Return a runtime that continues from the `recorded` one, whose state is in `snapshot`.

        It inherits the recorded history if its state has the same shape, and has none otherwise.
        """
        if self.is_recorded_policy:
            return recorded
        in_force = self._recorded_settings | stored_settings(snapshot)
        deployed = deployed_settings(self._other)
        if self._snapshots and not any(policy.origin for policy in recorded.swaps.policies):
            runtime, present = self._snapshots.restore(snapshot), in_force
            runtime.inputs.restore_frames(recorded.inputs.frames)
        else:
            runtime, present = self._start_afresh(recorded, now), deployed
        wanted = in_force if self._keep_parameters else deployed
        changes = {key: value for key, value in wanted.items() if value != present[key]}
        runtime.handle(events.SettingsChanged(changes), now)
        return runtime

    def takes(self, event: events.Event) -> bool:
        """Return whether a recorded event of the policy node also applies to the other policy."""
        if isinstance(event, events.SettingsChanged):
            return self._keep_parameters
        return self.is_recorded_policy or not isinstance(event, events.SWAP_EVENTS)

    def _start_afresh(self, recorded: PolicyRuntime, now: float) -> PolicyRuntime:
        runtime = PolicyRuntime(self._other, recorded.latency.estimate.value)
        runtime.ticks = recorded.ticks
        runtime.scene_resets = recorded.scene_resets
        runtime.inputs.follows_script = recorded.inputs.follows_script
        enabled_at = min(now, recorded.inputs.started_at)
        runtime.handle(events.GuardStateChanged(recorded.guard_state), enabled_at)
        for name, frame in recorded.inputs.frames.items():
            if name in self._other.sources:
                runtime.handle(events.SensorReading(name, frame, frame.stamp), now)
        if recorded.task.goal and not recorded.task.episodic and GOAL in self._other.sources:
            runtime.handle(events.SensorReading(GOAL, recorded.task.goal), now)
        return runtime

    def reorder(self, event: events.Event) -> events.Event:
        """Put a recorded command into the other policy's joint order. Other events are kept."""
        if not isinstance(event, events.CommandSent):
            return event
        sent = event.targets
        drive = None if sent.drive is None else sent.drive[self.order]
        return events.CommandSent(replace(sent, position=sent.position[self.order], drive=drive))


def _state_shape(loaded: LoadedDeployment, runtime: PolicyRuntime) -> tuple[object, ...]:
    """Return everything that determines the shape of a policy runtime's state."""
    layout = loaded.bundle.layout.model_dump_json(exclude={"sha256", "robot"})
    session: Any = runtime.live_policy.policy.network.session
    ports = [(x.name, x.shape, x.type) for x in (*session.get_inputs(), *session.get_outputs())]
    # A run's set-up names copies of the deployment's files, so their paths are not compared.
    paths = {"latency": {"model"}, "residual": {"weights", "remote"}}
    keys = loaded.deployment.model_dump_json(
        include={"latency", "control", "task", "residual"}, exclude=paths
    )
    live = [layer.promotion.live for layer in runtime.residuals.layers]
    weights = [x and weights_checksum(x) for x in live]
    return layout, ports, runtime.latency.prediction, keys, weights, sorted(loaded.sources)


class ReplacedSetpoints:
    """The setpoint that another policy gives in place of each recorded one, for the guard.

    The guard's journal has no tick numbers, so a recorded setpoint is recognised by its values.
    """

    def __init__(self) -> None:
        self._waiting = defaultdict[bytes, deque[OutputRecord]](deque)

    def add(self, recorded: OutputRecord, other: OutputRecord) -> None:
        """Note one tick, by the output record of each policy."""
        signals = {signal: other.get(signal) for signal in ("setpoint", "drive")}
        self._waiting[decode_vector(recorded["setpoint"]).tobytes()].append(signals)

    def substitute(self, recorded: JointTargets) -> JointTargets:
        """Return the other policy's setpoint. Where it has not run, that is the recorded one."""
        if not (waiting := self._waiting.get(recorded.position.tobytes())):
            return replace(recorded, profile="")
        other = waiting.popleft()
        drive = other["drive"] and decode_vector(other["drive"])
        return JointTargets(recorded.stamp, decode_vector(other["setpoint"]), drive)


@refuse_unfit_journal()
def compare_open_loop(
    recording: RecordedRun,
    recorded: LoadedDeployment,
    other: LoadedDeployment,
    keep_parameters: bool,
    tolerance: float,
    table: IO[str] | None,
) -> tuple[dict[str, Any], ReplacedSetpoints | None]:
    """Compare the other policy's targets with the recorded ones, and write them to `table` as CSV.

    The robot moves as it was recorded, whatever the other policy asks for. Also return the other
    policy's setpoints, or None if it is the recorded one.
    """
    replacement = ReplacementPolicy(recorded, other, keep_parameters)
    comparison = OutputComparison(tolerance)
    setpoints = None if replacement.is_recorded_policy else ReplacedSetpoints()
    replayer = Replayer(recording, recorded, "policy", restore_all=tolerance > 0)
    targets = TargetComparison(other.model.joints, table)
    runtime = first = newest = None

    def take_over(page: JournalPage) -> None:
        nonlocal runtime
        if runtime is None or page.number == 0:
            runtime = replacement.take_over(replayer.runtime, page.snapshot, page.now)

    replayer.on_snapshot = take_over
    ticks = 0
    for step in replayer.steps():
        if step.event is None:
            runtime = None
            continue
        output = step.output if replacement.is_recorded_policy else None
        if not replacement.is_recorded_policy and replacement.takes(step.event):
            output = recompute_output(runtime, replacement.reorder(step.event), step.now)
        if output and "error" in output and output != step.recorded:
            raise InputError(
                f"{other.bundle.source}: it fails on the recorded "
                f"{getattr(step.event, 'source', step.kind)} ({output['error']}). "
                "Try it with 'sim2real check'."
            )
        # A policy with another rate ticks at other times, so its newest tick is compared.
        newest = output if output and "tick" in output else newest
        if not (newest and step.recorded and "tick" in step.recorded):
            continue
        ticks += 1
        if setpoints:
            setpoints.add(step.recorded, newest)
        tick, seconds = step.recorded["tick"], (step.time - replayer.reader.began) / 1e9
        if "action" in step.recorded:
            recorded_targets = _targets(recorded, step.recorded)[replacement.order]
            targets.add(tick, seconds, _targets(other, newest), recorded_targets)
        signal = comparison.first_difference(*map(_policy_signals, (step.recorded, newest)))
        if first is None and signal and ("action" in step.recorded or "action" in newest):
            first = {"tick": tick, "signal": signal, "node": "policy", "time_s": round(seconds, 3)}
    return {"ticks": ticks, "first_divergence": first, "differences": targets.summary()}, setpoints


def _targets(loaded: LoadedDeployment, tick: OutputRecord) -> Vector:
    """Return a tick's target for each joint, in the joint's commanded unit."""
    drive = decode_vector(tick["drive"]) if "drive" in tick else None
    return loaded.bundle.servo.commanded_values(decode_vector(tick["setpoint"]), drive)


def _policy_signals(tick: OutputRecord) -> OutputRecord:
    return {key: tick.get(key) for key in ("observation", "action", "setpoint", "drive")}
