"""Lock-step trials of a deployment on a site."""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Any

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

if TYPE_CHECKING:
    from sim2real_ros.sim.tape import Tape


def evaluate(
    setup: Setup,
    site: Site,
    episodes: int,
    seed: int,
    search: bool = False,
    weights: Weights | None = None,
    report: Callable[[list[Trial]], None] = lambda trials: None,
    tape: "Tape | None" = None,
) -> dict[str, Any]:
    runs = _episodes(setup, site, seed, tape)
    if setup.deployment.insertion:
        runs = _attempts(setup, site, seed, search, weights, tape)
    trials: list[Trial] = []
    for trial, run in itertools.islice(runs, episodes):
        trials.append(replace(trial, measures={**trial.measures, **run.timing}))
        if tape:
            _end_recording(run, trial, tape)
        report(trials)
    return summarise(trials)


def _end_recording(run: Lockstep, trial: Trial, tape: "Tape") -> None:
    """A failed episode runs on, so that its incident has the time after it, and its fault."""
    if not (trial.success or run.setup.deployment.insertion):
        end = run.now + run.setup.deployment.record.after
        while run.now < end:
            run.step()
    run.turn_pages(after=0)
    if not (trial.success or trial.fault or run.guard.fault):
        tape.failed_attempt()


def _attempts(
    setup: Setup, site: Site, seed: int, search: bool, weights: Weights | None, tape: "Tape | None"
) -> Iterator[tuple[Trial, Lockstep]]:
    run = InsertionRun(setup, site, Purpose.EVALUATION.seed(seed), weights is not None, tape)
    run.policy.search = search
    if run.policy.corrector:
        run.policy.corrector.weights, run.policy.corrector.enabled = weights, True
    while trial := run.trial():
        yield trial, run


def _episodes(
    setup: Setup, site: Site, seed: int, tape: "Tape | None"
) -> Iterator[tuple[Trial, Lockstep]]:
    """Each starts afresh, but the site's clock runs on through them."""
    task, seeds, elapsed = setup.deployment.task, Purpose.EVALUATION.seed(seed), 0.0
    for number in itertools.count():
        run = Lockstep(setup, site.from_second(elapsed), seeds.spawn(1)[0], False, tape)
        if isinstance(task, WalkTask) and isinstance(run.cell.plant, Walker):
            trial = walk(run, run.cell.plant, task)
        elif isinstance(task, ReachTask):
            trial = reach(run, task, number)
        else:
            kind = "walk" if setup.limits.floating else "reach"
            raise InputError(f"{setup.path}: has no task to try. Add 'task: {{kind: {kind}}}'.")
        elapsed += run.cell.time
        yield trial, run
