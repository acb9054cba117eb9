"""Lock-step learning, at the pace of the live residual node."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from sim2real_ros.analysis.statistics import Trial
from sim2real_ros.control.pilot import Tick
from sim2real_ros.control.setup import Setup
from sim2real_ros.errors import InputError
from sim2real_ros.files.disk import make_empty_folder
from sim2real_ros.residual.learners.hindsight import UPDATES_PER_SECOND, HindsightLearner
from sim2real_ros.residual.weights import save_weights
from sim2real_ros.sim.cell import Purpose
from sim2real_ros.sim.site import Site
from sim2real_ros.sim.trials.insertion import InsertionRun


def learn(
    setup: Setup,
    site: Site,
    seconds: float,
    seed: int,
    output: Path,
    report: Callable[[float, list[Trial]], None] = lambda robot_seconds, trials: None,
) -> dict[str, Any]:
    """Leaves in `output` the weights that were live when the time ran out."""
    run = InsertionRun(setup, site, Purpose.LEARNING.seed(seed), with_camera=True)
    corrector = run.policy.corrector
    if corrector is None:
        raise InputError(
            f"{setup.path}: has no residual to learn. Add 'residual: {{learner: hindsight}}'."
        )
    corrector.enabled = True
    learner = HindsightLearner(setup.bundle.sha256, seed, corrector.weights)
    make_empty_folder(output)
    save_weights(output, corrector.weights)
    turns = 0

    def train(tick: Tick) -> None:
        nonlocal turns
        for experience in tick.experience:
            if weights := learner.hear(experience):
                run.learn(weights)
                save_weights(output, weights)
        while turns < run.cell.time * UPDATES_PER_SECOND:
            turns += 1
            learner.update()

    run.on_tick = train
    trials = []
    while trial := run.trial(until=seconds):
        trials.append(trial)
        report(run.cell.time, trials)
    return {
        "episodes": len(trials),
        "successes": sum(trial.success for trial in trials),
        "robot_minutes": round(run.cell.time / 60, 4),
        "updates": learner.updates,
        "version": learner.version,
        "held_out_error_m": learner.errors[0] if learner.errors else None,
    }
