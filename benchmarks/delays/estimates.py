"""The table of the delay estimate's accuracy, and of how soon it follows a step."""

import tempfile
from collections.abc import Iterator
from concurrent.futures import Executor
from dataclasses import replace
from pathlib import Path

import numpy as np

from delays.cases import ACTUATOR_LAG_SECONDS, POLICIES, Case, rough_site
from sim2real_ros.inputs.built_in import GOAL, JOINTS, VELOCITY
from sim2real_ros.robot.signals import Vector, VelocityCommand
from sim2real_ros.runtime.events import SensorReading
from sim2real_ros.sim.lockstep import LockstepRunner
from sim2real_ros.sim.sim_robot import SeedPurpose
from sim2real_ros.sim.site import Site
from sim2real_ros.tasks.reach import ReachSection

_EPISODES = 20
_STEP_AT = 7.0  # s
_END = 11.0  # s
_KICK_STEP_AT = 2.0  # s
_KICK_END = 5.0  # s; the kick is over by then
_STEP_SECONDS = 0.02
_ALLOWED_SECONDS = 2.0  # for the estimate to follow the step
_COMMAND_SECONDS = 1.5  # between two goals or velocity commands
_TOLERANCE_SECONDS = 0.005
_MAX_VELOCITY = np.array([0.8, 0.3, 0.6])  # m/s, m/s, rad/s


def _episode(case: Case, number: int, effort: bool) -> tuple[Vector, float, float, bool]:
    """Run one episode in which the delay steps.

    Returns the estimate's error (s) at each tick, except while it follows the step; its largest
    overshoot (s) during that; how long (s) it takes to follow; and whether there was a fault.
    """
    rng = np.random.default_rng(number)
    delay = 0.1 * number / (_EPISODES - 1)
    share = rng.choice([0.0, 1.0, rng.uniform()])
    parts = {"command": share * delay, "state": (1 - share) * delay}
    side = ("command", "state")[number % 2]
    step = -_STEP_SECONDS if parts[side] > _STEP_SECONDS and rng.random() < 0.5 else _STEP_SECONDS
    with tempfile.TemporaryDirectory() as scratch:
        loaded = case.loaded(Path(scratch))
        kicks = bool(loaded.bundle.layout.reference)
        step_at, end = (_KICK_STEP_AT, _KICK_END) if kicks else (_STEP_AT, _END)
        changes = [{"at": step_at, "delay": {side: parts[side] + step}}]
        site = Site(**rough_site(loaded.limits.floating, **parts), changes=changes)
        run = LockstepRunner(loaded, site, SeedPurpose.EVALUATION.seed(number), with_camera=False)
    if not effort:
        _hide_effort(run)
    fault = run.start()
    began = run.robot.time
    velocity = np.zeros(3)
    commands = 0
    log = []
    while not fault and (now := run.robot.time) < end:
        if now >= began + commands * _COMMAND_SECONDS:
            commands += 1
            velocity = _MAX_VELOCITY * rng.uniform([-0.5, -1, -1], 1)
            if isinstance(loaded.task, ReachSection):
                run.send_to_policy(SensorReading(GOAL, run.scene.goal(number + commands + 1)))
        if run.step():
            run.send_to_policy(SensorReading(VELOCITY, VelocityCommand(velocity)))
            log.append((now, run.policy.latency.delay))
        fault = run.fault
    times, estimates = np.array(log).reshape(-1, 2).T
    truth = delay + step * (times >= step_at)
    errors = _distance(estimates, truth, truth)
    following = (step_at <= times) & (times < step_at + _ALLOWED_SECONDS)
    overshoot = _distance(estimates[following], min(delay, delay + step), max(delay, delay + step))
    near = times[(times >= step_at) & (errors <= _TOLERANCE_SECONDS)]
    took = float(min(near, default=np.inf)) - step_at
    return errors[~following], float(overshoot.max(initial=0)), took, bool(fault)


def _distance(estimates: Vector, shortest: Vector | float, longest: Vector | float) -> Vector:
    """Return each estimate's distance (s) from that range. The actuators' lag may add to it."""
    too_long = estimates - longest - ACTUATOR_LAG_SECONDS
    return np.maximum(np.maximum(shortest - estimates, too_long), 0)


def _hide_effort(run: LockstepRunner) -> None:
    step = run.robot.step
    run.robot.step = lambda: [
        (name, replace(value, effort=None) if name == JOINTS else value) for name, value in step()
    ]


def estimate_table(root: Path, pool: Executor) -> Iterator[str]:
    """Yield the lines of the Markdown table."""
    yield "| Policy | Effort | Within 5 ms | Worst, ms | Step, s: median, worst | In 2 s | Faults |"
    yield "|---" * 7 + "|"
    rows = [(policy, effort) for effort in (True, False) for policy in POLICIES]
    jobs = [
        [pool.submit(_episode, Case(root, policy), n, effort) for n in range(_EPISODES)]
        for policy, effort in rows
    ]
    for (policy, effort), episodes in zip(rows, jobs, strict=True):
        by_episode, overshoot, took, faults = zip(*(job.result() for job in episodes), strict=True)
        errors = np.concatenate(by_episode)
        cells = [
            policy,
            "reported" if effort else "none",
            f"{np.mean(errors <= _TOLERANCE_SECONDS):.1%}",
            f"{1e3 * max(errors.max(), *overshoot):.1f}",
            f"{np.median(took):.1f}, {max(took):.1f}".replace("inf", "never"),
            f"{sum(seconds <= _ALLOWED_SECONDS for seconds in took)} of {_EPISODES}",
            str(sum(faults)),
        ]
        yield f"| {' | '.join(cells)} |"
