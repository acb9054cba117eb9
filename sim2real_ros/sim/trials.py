"""A deployment's trials one after another, whatever its task."""

import itertools
import math
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

import numpy as np

from sim2real_ros.config.loaded import LoadedDeployment
from sim2real_ros.core.errors import InputError
from sim2real_ros.sim.floating_base import FloatingBase
from sim2real_ros.sim.lockstep import LockstepRunner
from sim2real_ros.sim.scenes.insertion import InsertionRun
from sim2real_ros.sim.scenes.reach import reach
from sim2real_ros.sim.scenes.walk import walk
from sim2real_ros.sim.site import Site
from sim2real_ros.sim.statistics import Trial
from sim2real_ros.tasks.sections import EpisodeSection, ReachSection, WalkSection

if TYPE_CHECKING:
    from sim2real_ros.sim.sim_recorder import SimRecorder

_UNTASKED_SECONDS = 20.0


def run_trials(
    loaded: LoadedDeployment,
    site: Site,
    seeds: np.random.SeedSequence,
    prepare: Callable[[LockstepRunner, float], None],
    tape: "SimRecorder | None" = None,
    first: int = 0,
) -> Iterator[tuple[Trial, LockstepRunner]]:
    """Insertions follow each other in one run. Any other trial starts afresh, but the site's clock
    runs on. Each run is given to `prepare`, with the seconds that went before it.
    """
    task, residual = loaded.deployment.task, loaded.deployment.residual
    sees = bool(residual and residual.task_learner and residual.mode != "off")
    sees = sees and "camera" in loaded.sources
    if loaded.deployment.insertion:
        attempts = InsertionRun(loaded, site, seeds, sees, tape)
        if routine := attempts.policy.task:
            routine.number = first
        prepare(attempts, 0.0)
        while trial := attempts.trial(math.inf):
            yield trial, attempts
    if isinstance(task, EpisodeSection):
        raise InputError(
            f"{loaded.path}: the simulator cannot judge an 'episode'. Run it on the robot with 'up'."
        )
    elapsed = 0.0
    for number in itertools.count(first):
        run = LockstepRunner(loaded, site.from_second(elapsed), seeds.spawn(1)[0], sees, tape)
        prepare(run, elapsed)
        if isinstance(task, WalkSection) and isinstance(run.robot.physics, FloatingBase):
            trial = walk(run, run.robot.physics, task)
        elif isinstance(task, ReachSection):
            trial = reach(run, number)
        else:
            trial = _run_on(run)
        elapsed += run.robot.time
        yield trial, run


def _run_on(run: LockstepRunner) -> Trial:
    """With no task, the policy just has the robot for a while."""
    fault = run.start()
    while not fault and run.robot.time < _UNTASKED_SECONDS:
        run.step()
        fault = run.fault
    return Trial(not fault, run.robot.time, fault=fault)
