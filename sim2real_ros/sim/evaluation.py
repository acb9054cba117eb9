"""Lock-step trials of a deployment on a site."""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

from sim2real_ros.analysis.statistics import Trial, summarise
from sim2real_ros.control.setup import Setup
from sim2real_ros.control.tasks import ReachTask, WalkTask
from sim2real_ros.errors import InputError
from sim2real_ros.residual.weights import Weights
from sim2real_ros.sim.cell import Purpose
from sim2real_ros.sim.lockstep import Lockstep
from sim2real_ros.sim.site import Site
from sim2real_ros.sim.trials.insertion import InsertionRun
from sim2real_ros.sim.trials.reach import reach
from sim2real_ros.sim.trials.walk import walk
from sim2real_ros.sim.walker import Walker


def evaluate(
    setup: Setup,
    site: Site,
    episodes: int,
    seed: int,
    search: bool = False,
    weights: Weights | None = None,
    report: Callable[[list[Trial]], None] = lambda trials: None,
) -> dict[str, Any]:
    insertion = setup.deployment.insertion
    source = (
        _attempts(setup, site, seed, search, weights) if insertion else _episodes(setup, site, seed)
    )
    trials: list[Trial] = []
    for trial in itertools.islice(source, episodes):
        trials.append(trial)
        report(trials)
    return summarise(trials)


def _attempts(
    setup: Setup, site: Site, seed: int, search: bool, weights: Weights | None
) -> Iterator[Trial]:
    run = InsertionRun(setup, site, Purpose.EVALUATION.seed(seed), with_camera=weights is not None)
    run.policy.search = search
    if run.policy.corrector:
        run.policy.corrector.weights, run.policy.corrector.enabled = weights, True
    while trial := run.trial():
        yield _timed(trial, run)


def _episodes(setup: Setup, site: Site, seed: int) -> Iterator[Trial]:
    """Each starts afresh, but the site's clock runs on through them."""
    task, seeds, elapsed = setup.deployment.task, Purpose.EVALUATION.seed(seed), 0.0
    for number in itertools.count():
        run = Lockstep(setup, site.from_second(elapsed), seeds.spawn(1)[0], with_camera=False)
        if isinstance(task, WalkTask) and isinstance(run.cell.plant, Walker):
            yield _timed(walk(run, run.cell.plant, task), run)
        elif isinstance(task, ReachTask):
            yield _timed(reach(run, task, number), run)
        else:
            kind = "walk" if setup.limits.floating else "reach"
            raise InputError(f"{setup.path}: has no task to try. Add 'task: {{kind: {kind}}}'.")
        elapsed += run.cell.time


def _timed(trial: Trial, run: Lockstep) -> Trial:
    return replace(trial, measures={**trial.measures, **run.timing})
