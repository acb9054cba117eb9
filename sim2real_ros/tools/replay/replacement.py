"""Replays a recording's inputs through another policy or deployment: `replay --policy`."""

from dataclasses import replace
from typing import IO, Any

from sim2real_ros.config.loaded import LoadedDeployment
from sim2real_ros.core.errors import InputError
from sim2real_ros.inputs.built_in import GOAL
from sim2real_ros.recording.event_codec import OutputRecord, decode_vector
from sim2real_ros.recording.recorded_run import RecordedRun
from sim2real_ros.recording.snapshot import Snapshot, SnapshotCodec
from sim2real_ros.robot.signals import Vector
from sim2real_ros.runtime import events
from sim2real_ros.runtime.policy_runtime import PolicyRuntime
from sim2real_ros.tools.replay.comparison import OutputComparison, TargetComparison
from sim2real_ros.tools.replay.journal_reader import JournalPage
from sim2real_ros.tools.replay.replayer import Replayer, recompute_output, refuse_unfit_journal


class ReplacementPolicy:
    """Puts the `other` deployment's policy in place of the recorded one, and of any swapped in.

    Attributes:
        is_recorded_policy: The other deployment is the recorded one, so its swaps are kept.
        order: The recorded index of each of the other policy's joints.
    """

    def __init__(self, recorded: LoadedDeployment, other: LoadedDeployment) -> None:
        same_bundle = other.bundle.folder == recorded.bundle.folder
        self.is_recorded_policy = same_bundle and other.path == recorded.path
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
        if self._snapshots and not any(policy.origin for policy in recorded.swaps.policies):
            runtime: PolicyRuntime = self._snapshots.restore(snapshot)
            runtime.handle(events.SettingsChanged({}), now)
            return runtime
        runtime = PolicyRuntime(self._other, recorded.latency.estimate.value)
        runtime.ticks = recorded.ticks
        runtime.inputs.follows_script = recorded.inputs.follows_script
        enabled_at = min(now, recorded.inputs.started_at)
        runtime.handle(events.GuardStateChanged(recorded.guard_state), enabled_at)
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
    keys = loaded.deployment.model_dump_json(include={"latency", "control", "task", "residual"})
    return layout, ports, runtime.latency.prediction, keys, sorted(loaded.sources)


@refuse_unfit_journal()
def compare_open_loop(
    recording: RecordedRun,
    recorded: LoadedDeployment,
    other: LoadedDeployment,
    tolerance: float,
    table: IO[str] | None,
) -> dict[str, Any]:
    """Compare the other policy's targets with the recorded ones, and write them to `table` as CSV.

    The robot moves as it was recorded, whatever the other policy asks for.
    """
    replacement, comparison = ReplacementPolicy(recorded, other), OutputComparison(tolerance)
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
        if not (replacement.is_recorded_policy or isinstance(step.event, events.SWAP_EVENTS)):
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
        tick, seconds = step.recorded["tick"], (step.time - replayer.reader.began) / 1e9
        if "action" in step.recorded:
            recorded_targets = _targets(recorded, step.recorded)[replacement.order]
            targets.add(tick, seconds, _targets(other, newest), recorded_targets)
        signal = comparison.first_difference(*map(_policy_signals, (step.recorded, newest)))
        if first is None and signal and ("action" in step.recorded or "action" in newest):
            first = {"tick": tick, "signal": signal, "node": "policy", "time_s": round(seconds, 3)}
    return {
        "ticks": ticks,
        "identical": first is None,
        "first_divergence": first,
        "differences": targets.summary(),
    }


def _targets(loaded: LoadedDeployment, tick: OutputRecord) -> Vector:
    """Return a tick's target for each joint, in the joint's commanded unit."""
    drive = decode_vector(tick["drive"]) if "drive" in tick else None
    return loaded.bundle.servo.commanded_values(decode_vector(tick["setpoint"]), drive)


def _policy_signals(tick: OutputRecord) -> OutputRecord:
    return {key: tick.get(key) for key in ("observation", "action", "setpoint", "drive")}
