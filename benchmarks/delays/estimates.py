"""How near the estimate stays to the true delay, and how soon it follows a step."""

import tempfile
from collections.abc import Iterator
from concurrent.futures import Executor
from dataclasses import replace
from pathlib import Path

import numpy as np

from delays.cases import LAG, POLICIES, Case, rough_site
from sim2real_ros.robot.signals import JointSample, Vector, VelocityCommand
from sim2real_ros.sim.lockstep import LockstepRunner
from sim2real_ros.sim.sim_robot import SeedPurpose
from sim2real_ros.sim.site import Site
from sim2real_ros.tasks.sections import ReachSection

_EPISODES = 20
# In s: the time of the step and of the end, the step, what it is allowed, and each command's time.
_STEP_AT, _END, _STEP, _ALLOWED, _COMMAND = 7.0, 11.0, 0.02, 2.0, 1.5
# The kick is over in five seconds.
_KICK_STEP_AT, _KICK_END = 2.0, 5.0
_TOLERANCE = 0.005
_FASTEST = np.array([0.8, 0.3, 0.6])


def _episode(case: Case, number: int, effort: bool) -> tuple[Vector, float, float, bool]:
    """How far the estimate is outside its span at each tick, and at most while it follows the
    step; how long that takes; and whether the episode ended in a fault.
    """
    rng, delay = np.random.default_rng(number), 0.1 * number / (_EPISODES - 1)
    share = rng.choice([0.0, 1.0, rng.uniform()])
    parts = {"command": share * delay, "state": (1 - share) * delay}
    side = ("command", "state")[number % 2]
    step = -_STEP if parts[side] > _STEP and rng.random() < 0.5 else _STEP
    with tempfile.TemporaryDirectory() as scratch:
        loaded = case.loaded(Path(scratch))
        kicks, task = bool(loaded.bundle.layout.reference), loaded.deployment.task
        step_at, end = (_KICK_STEP_AT, _KICK_END) if kicks else (_STEP_AT, _END)
        changes = [{"at": step_at, "delay": {side: parts[side] + step}}]
        site = Site(**rough_site(loaded.limits.floating, **parts), changes=changes)
        run = LockstepRunner(loaded, site, SeedPurpose.EVALUATION.seed(number), with_camera=False)
    if not effort:
        _hide_effort(run)
    fault, commands, log = run.start(), 0, []
    began, velocity = run.robot.time, np.zeros(3)
    while not fault and (now := run.robot.time) < end:
        if now >= began + commands * _COMMAND:
            commands += 1
            velocity = _FASTEST * rng.uniform([-0.5, -1, -1], 1)
            if isinstance(task, ReachSection):
                run.policy.sense(run.scene.goal(number + commands + 1), now)
        if run.step():
            run.policy.sense(VelocityCommand(velocity), run.robot.time)
            log.append((now, run.policy.latency.delay))
        fault = run.fault
    times, estimates = np.array(log).reshape(-1, 2).T
    truth = delay + step * (times >= step_at)
    outside = _outside(estimates, truth, truth)
    following = (step_at <= times) & (times < step_at + _ALLOWED)
    stray = _outside(estimates[following], min(delay, delay + step), max(delay, delay + step))
    near = times[(times >= step_at) & (outside <= _TOLERANCE)]
    took = float(min(near, default=np.inf)) - step_at
    return outside[~following], float(stray.max(initial=0)), took, bool(fault)


def _outside(estimates: Vector, shortest: Vector | float, longest: Vector | float) -> Vector:
    return np.maximum(np.maximum(shortest - estimates, estimates - longest - LAG), 0)


def _hide_effort(run: LockstepRunner) -> None:
    step = run.robot.step
    run.robot.step = lambda: [
        replace(each, effort=None) if isinstance(each, JointSample) else each for each in step()
    ]


def estimate_table(root: Path, pool: Executor) -> Iterator[str]:
    yield "| Policy | Effort | Within 5 ms | Worst, ms | Step, s: median, worst | In 2 s | Faults |"
    yield "|---" * 7 + "|"
    rows = [(policy, effort) for effort in (True, False) for policy in POLICIES]
    jobs = [
        [pool.submit(_episode, Case(root, policy), n, effort) for n in range(_EPISODES)]
        for policy, effort in rows
    ]
    for (policy, effort), episodes in zip(rows, jobs, strict=True):
        outside, stray, took, faults = zip(*(each.result() for each in episodes), strict=True)
        errors = np.concatenate(outside)
        cells = [
            policy,
            "reported" if effort else "none",
            f"{np.mean(errors <= _TOLERANCE):.1%}",
            f"{1e3 * max(errors.max(), *stray):.1f}",
            f"{np.median(took):.1f}, {max(took):.1f}".replace("inf", "never"),
            f"{sum(each <= _ALLOWED for each in took)} of {_EPISODES}",
            str(sum(faults)),
        ]
        yield f"| {' | '.join(cells)} |"
