"""Closed loop in the simulator, from the state that a recording had reached."""

import math
from collections import deque
from collections.abc import Iterator
from typing import Any

import pinocchio as pin

from sim2real_ros.config.loaded import LoadedDeployment
from sim2real_ros.core.errors import InputError
from sim2real_ros.recording.event_codec import NEWCOMERS
from sim2real_ros.recording.recorded_run import RecordedRun
from sim2real_ros.recording.snapshot import SnapshotCodec
from sim2real_ros.robot.base_motion import BaseMotionEstimator
from sim2real_ros.robot.signals import JointTargets
from sim2real_ros.runtime.guard_runtime import REQUESTS, GuardRuntime
from sim2real_ros.runtime.policy_runtime import PolicyRuntime
from sim2real_ros.safety.states import GuardState
from sim2real_ros.sim.floating_base import FloatingBase
from sim2real_ros.sim.lockstep import LockstepRunner
from sim2real_ros.sim.scenes.peg_in_hole import PegInHole
from sim2real_ros.sim.sim_robot import SeedPurpose
from sim2real_ros.sim.site import Site
from sim2real_ros.tools.replay.journal_reader import JournalReader
from sim2real_ros.tools.replay.replacement import ReplacementPolicy
from sim2real_ros.tools.replay.replayer import Replayer, ReplayStep

_COMMANDS = 1024
_SWAPS = (*NEWCOMERS, "rollback", "call_off", "overdue")
_TO_GUARD = (*REQUESTS, "estop", "limits")


class _ReplayedNode:
    """One node, replayed up to a time, and the events that it met after that.

    What came before its last start, or after its next, is another episode and on another clock.
    """

    def __init__(
        self, recording: RecordedRun, loaded: LoadedDeployment, node: str, until: int
    ) -> None:
        fresh = (PolicyRuntime if node == "policy" else GuardRuntime)(loaded)
        rerun = Replayer(JournalReader(recording, loaded, node), fresh, anchored=True)
        self._steps = rerun.steps()
        self._rerun = rerun
        # The last delay that was measured, after that time.
        self.measured: float | None = None
        self.newest: dict[str, Any] = {}
        self.commands: deque[tuple[float, JointTargets]] = deque(maxlen=_COMMANDS)
        self._start = 0
        for step in self._steps:
            if rerun.starts != self._start:
                self._start, self.newest = rerun.starts, {}
                self.commands.clear()
            if step.replayed:
                self.newest[step.kind] = step.value
                if step.kind == "command":
                    self.commands.append((step.now, step.value))
                if step.kind == "joints" and step.time >= until:
                    self.time, self.now = step.time, step.now
                    self.snapshot = rerun.snapshots.take(rerun.runtime)
                    self.station = rerun.snapshots.restore(self.snapshot)
                    return
        raise InputError(f"{recording.folder}: has nothing to start from. Give an earlier --start.")

    def later(self, kinds: tuple[str, ...], until: int) -> Iterator[ReplayStep]:
        for step in self._steps:
            if step.time > until or self._rerun.starts != self._start:
                return
            if step.replayed and step.kind == "command":
                self.measured = self._rerun.runtime.loop.latency.estimate.value or self.measured
            if step.replayed and step.kind in NEWCOMERS:
                step.value = self._rerun.reader.bundles.load_policy(
                    step.value.origin, step.value.name
                )
            if step.replayed and step.kind in kinds:
                yield step


def resimulate(
    recording: RecordedRun,
    recorded: LoadedDeployment,
    loaded: LoadedDeployment,
    site: Site | None,
    start: int,
    end: int,
) -> dict[str, Any]:
    """Between two times of the bag, in ns. Its operator's requests and inputs come as they did."""
    if recorded.model.joints != loaded.model.joints:
        raise InputError(
            f"{loaded.bundle.source}: --resim needs the recorded policy's joints, in their order."
        )
    start = _ReplayedNode(recording, recorded, "guard", start).time
    policy = _ReplayedNode(recording, recorded, "policy", start)
    guard = _ReplayedNode(recording, recorded, "guard", policy.time - 1_000_000)
    inputs = ("velocity",) if loaded.deployment.insertion else ("velocity", "goal")
    understudy = ReplacementPolicy(recorded, loaded)
    told = ("settings", *(_SWAPS if understudy.is_recorded_policy else ()))
    later = [*policy.later((*inputs, *told), end), *guard.later(_TO_GUARD, end)]
    # A stated delay comes last: it may be the very mistake.
    measured = policy.measured or policy.station.loop.latency.estimate.value
    guessed = site is None and measured is None
    site = _as_one_way(
        site, recorded.deployment.latency.stated_delay or 0.0 if measured is None else measured
    )
    run = LockstepRunner(loaded, site, SeedPurpose.EVALUATION.seed(0), "camera" in loaded.sources)
    run.origin = max(policy.now, guard.now)
    run.robot.epoch = policy.newest["joints"].stamp
    run.replace_policy(understudy.take_over(policy.station, policy.snapshot, run.origin))
    run.replace_guard(SnapshotCodec(GuardRuntime(loaded)).restore(guard.snapshot))
    _place(run, recorded, policy, site)
    outcome = _run(run, deque(sorted(later, key=lambda step: step.now)), (end - policy.time) / 1e9)
    return {"from": policy.time, "delay_s": site.delay.command, "delay_guessed": guessed, **outcome}


def _as_one_way(site: Site | None, measured: float) -> Site:
    """The loop is the same with all its delay in the commands, and those in flight are known."""
    if site is None:
        return Site.model_validate({"format": 1, "delay": {"command": measured}})
    delay = site.delay
    one_way = {"command": delay.command + delay.state, "state": 0.0}
    one_way["camera"] = max(delay.camera - delay.state, 0.0)
    return site.model_copy(update={"delay": delay.model_copy(update=one_way)})


def _place(
    run: LockstepRunner, recorded: LoadedDeployment, past: _ReplayedNode, site: Site
) -> None:
    plant, joints = run.robot.physics, past.station.assembler.add(past.newest["joints"], past.now)
    if joints is None or not joints.finite:
        raise InputError("the joint state at that time is not whole. Give an earlier --start.")
    plant.place(joints.position, joints.velocity)
    if isinstance(plant, FloatingBase) and "imu" in past.newest:
        servo, odometry = recorded.bundle.servo, past.newest.get("odometry")
        estimator = BaseMotionEstimator(recorded.model, servo.home, math.inf, from_legs=True)
        plant.set_down(joints, estimator.estimate(joints, past.newest["imu"], odometry))
        plant.supported = plant.is_biped and not past.station.guard_state.policy_in_control
    if isinstance(plant, PegInHole) and (mouth := past.station.loop.part):
        plant.place_part(pin.SE3(mouth.rotation, mouth.translation - site.goal_bias))
    # Those that have arrived by now act at once, the last of them last.
    for sent, command in past.commands:
        servo = past.station.loop.swaps.profiles.servo(command.profile)
        run.robot.command(servo.command(command), age=past.now - sent)


def _run(run: LockstepRunner, later: deque[ReplayStep], seconds: float) -> dict[str, Any]:
    attempts = []
    run.on_tick = lambda tick: attempts.append(tick.outcome.success) if tick.outcome else None
    faulted = run.guard.state is GuardState.FAULT
    enabling = moved = False
    while run.robot.time < seconds and (faulted or not run.fault):
        # The simulated robot may be ready a moment later than the real one was.
        enabling = enabling and bool(run.send_to_guard("enable"))
        while later and later[0].now <= run.now:
            step = later.popleft()
            if step.kind in ("settings", *_SWAPS):
                run.send_to_policy(step.kind, step.value)
            elif step.kind in _TO_GUARD:
                refused = run.send_to_guard(step.kind, step.value)
                obeyed = "refused" not in (step.recorded or {})
                enabling = step.kind == "enable" and obeyed and bool(refused)
            elif step.recorded is None:
                run.offer(step.value)
        run.step()
        faulted &= run.guard.state is GuardState.FAULT
        moved |= run.guard.state.enabled
    if not moved and (faulted or not run.fault):
        why = run.guard.fault or run.guard.self_test(run.now) or "nobody enabled it."
        raise InputError(f"the robot never moved from that start: {why} Give another --start.")
    return {
        "seconds": round(run.robot.time, 3),
        "fault": None if faulted else run.fault,
        "cause": str(run.guard.fault) if run.guard.fault and not faulted else None,
        "attempts": len(attempts),
        "successes": sum(attempts),
    }
