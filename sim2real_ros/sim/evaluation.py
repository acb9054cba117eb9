"""Lock-step trials of a deployment on a site."""

from collections.abc import Callable
from typing import Any

from sim2real_ros.analysis.statistics import Trial, summarise
from sim2real_ros.control.setup import Setup
from sim2real_ros.residual.weights import Weights
from sim2real_ros.sim.cell import Purpose
from sim2real_ros.sim.lockstep import Lockstep
from sim2real_ros.sim.site import Site


def evaluate(
    setup: Setup,
    site: Site,
    episodes: int,
    seed: int,
    search: bool,
    weights: Weights | None = None,
    report: Callable[[list[Trial]], None] = lambda trials: None,
) -> dict[str, Any]:
    run = Lockstep(setup, site, Purpose.EVALUATION.seed(seed), with_camera=weights is not None)
    run.policy.search = search
    if run.policy.corrector:
        run.policy.corrector.weights, run.policy.corrector.enabled = weights, True
    trials: list[Trial] = []
    while len(trials) < episodes and (trial := run.trial()):
        trials.append(trial)
        report(trials)
    return summarise(trials, run.policy.predictor.delay)
