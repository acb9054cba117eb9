"""Another policy or deployment, in the place of the recorded one."""

from dataclasses import replace
from typing import IO, Any

from sim2real_ros.config.loaded import LoadedDeployment
from sim2real_ros.core.errors import InputError
from sim2real_ros.recording.event_codec import OutputRecord, decode_vector
from sim2real_ros.recording.recorded_run import RecordedRun
from sim2real_ros.recording.snapshot import SnapshotCodec
from sim2real_ros.robot.signals import JointTargets, Vector
from sim2real_ros.runtime.policy_runtime import SWAP_EVENTS, PolicyRuntime
from sim2real_ros.tools.replay.comparison import OutputComparison, TargetComparison
from sim2real_ros.tools.replay.journal_reader import JournalPage, JournalReader
from sim2real_ros.tools.replay.replayer import Replayer, recompute_output


class ReplacementPolicy:
    """The recorded set-up `is_itself`, swaps and all. Any other stands in for every policy."""

    def __init__(self, recorded: LoadedDeployment, other: LoadedDeployment) -> None:
        self.is_recorded_policy = (other.path, other.bundle.folder) == (
            recorded.path,
            recorded.bundle.folder,
        )
        self._other, joints = other, recorded.model.joints
        if sorted(joints) != sorted(other.model.joints):
            raise InputError(
                f"{other.bundle.source}: names other joints than the recorded policy. "
                "Give a policy for the same ones."
            )
        for source in other.sources.keys() - recorded.sources.keys():
            raise InputError(
                f"{other.bundle.source}: needs the {source}, which the recorded one did not use. "
                "Give a policy for the same inputs."
            )
        self.order = [joints.index(name) for name in other.model.joints]
        fresh = PolicyRuntime(other)
        alike = _description(recorded, PolicyRuntime(recorded)) == _description(other, fresh)
        self._snapshots = SnapshotCodec(fresh) if alike else None

    def take_over(self, station: PolicyRuntime, snapshot: Any, now: float) -> PolicyRuntime:
        """With the recorded history if the two are described alike; otherwise with none."""
        if self.is_recorded_policy:
            return station
        if self._snapshots and not any(each.origin for each in station.loop.swaps.policies):
            own: PolicyRuntime = self._snapshots.restore(snapshot)
            own.apply("settings", now, {})
            return own
        latency, started_at = station.loop.latency, station.loop.inputs.started_at
        own = PolicyRuntime(self._other, latency.estimate.value)
        own.ticks = station.ticks
        own.loop.follow_guard(station.guard_state, min(now, started_at))
        if station.loop.goal and "goal" in self._other.sources:
            own.loop.sense(station.loop.goal, now)
        return own

    def reorder_command(self, recorded: JointTargets) -> JointTargets:
        drive = None if recorded.drive is None else recorded.drive[self.order]
        return replace(recorded, position=recorded.position[self.order], drive=drive)


def _description(loaded: LoadedDeployment, station: PolicyRuntime) -> tuple[object, ...]:
    """All that decides the shape of a policy station's state."""
    keys = {"latency", "control", "task", "residual"}
    layout = loaded.bundle.layout.model_dump_json(exclude={"sha256", "robot"})
    session = station.loop.swaps.live.pilot.policy.network.session
    ends = [(x.name, x.shape, x.type) for x in (*session.get_inputs(), *session.get_outputs())]
    return (
        layout,
        ends,
        station.loop.latency.prediction,
        loaded.deployment.model_dump_json(include=keys),
        *sorted(loaded.sources),
    )


def _demand(loaded: LoadedDeployment, answer: OutputRecord) -> Vector:
    drive = decode_vector(answer["drive"]) if "drive" in answer else None
    return loaded.bundle.servo.commanded_values(decode_vector(answer["setpoint"]), drive)


def compare_open_loop(
    recording: RecordedRun,
    recorded: LoadedDeployment,
    other: LoadedDeployment,
    tolerance: float,
    table: IO[str] | None,
) -> dict[str, Any]:
    """The robot moves as it was recorded, whatever the other policy asks."""
    understudy, comparison = ReplacementPolicy(recorded, other), OutputComparison(tolerance)
    rerun = Replayer(
        JournalReader(recording, recorded, "policy"), PolicyRuntime(recorded), tolerance > 0
    )
    log, station = TargetComparison(other.model.joints, table), None

    def take_over(page: JournalPage) -> None:
        nonlocal station
        if station is None or page.number == 0:
            station = understudy.take_over(rerun.runtime, page.snapshot, page.now)

    rerun.on_restore = take_over
    ticks, first, newest = 0, None, None
    for step in rerun.steps():
        if not step.replayed:
            station = None
            continue
        if step.kind == "command":
            step.value = understudy.reorder_command(step.value)
        if understudy.is_recorded_policy:
            answer = step.output
        else:
            answer = None if step.kind in SWAP_EVENTS else recompute_output(station, step)
        if answer and "error" in answer and answer != step.recorded:
            raise InputError(
                f"{other.bundle.source}: it fails on the recorded {step.kind} "
                f"({answer['error']}). Try it with 'sim2real check'."
            )
        newest = answer if answer and "tick" in answer else newest
        if newest and step.recorded and "tick" in step.recorded:
            ticks, tick = ticks + 1, step.recorded["tick"]
            seconds = (step.time - (rerun.reader.began or 0)) / 1e9
            if "action" in step.recorded:
                asked = _demand(recorded, step.recorded)[understudy.order]
                log.add(tick, seconds, _demand(other, newest), asked)
            signal = comparison.first_difference(
                *(_signals(each) for each in (step.recorded, newest))
            )
            if first is None and signal and ("action" in step.recorded or "action" in newest):
                first = {
                    "tick": tick,
                    "signal": signal,
                    "node": "policy",
                    "time_s": round(seconds, 3),
                }
    return {
        "ticks": ticks,
        "identical": first is None,
        "first_divergence": first,
        "differences": log.summary(),
    }


def _signals(answer: OutputRecord) -> OutputRecord:
    return {key: answer.get(key) for key in ("observation", "action", "setpoint", "drive")}
