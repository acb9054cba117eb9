"""Lock-step trials of a deployment on a site."""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from sim2real_ros.config.loaded import LoadedDeployment
from sim2real_ros.core.errors import InputError
from sim2real_ros.runtime.tick_result import TickResult
from sim2real_ros.sim import trials as series
from sim2real_ros.sim.lockstep import LockstepRunner
from sim2real_ros.sim.sim_robot import SeedPurpose
from sim2real_ros.sim.site import Site
from sim2real_ros.sim.statistics import Trial, summarise

if TYPE_CHECKING:
    from sim2real_ros.sim.sim_recorder import SimRecorder


def evaluate(
    loaded: LoadedDeployment,
    site: Site,
    episodes: int,
    seed: int,
    search: bool = False,
    corrected: bool = False,
    report: Callable[[list[Trial]], None] = lambda trials: None,
    tape: "SimRecorder | None" = None,
) -> dict[str, Any]:
    if loaded.deployment.task is None:
        kind = "walk" if loaded.limits.floating else "reach"
        raise InputError(f"{loaded.path}: has no task to try. Add 'task: {{kind: {kind}}}'.")
    trials: list[Trial] = []
    for trial in itertools.islice(
        frozen_trials(loaded, site, seed, search, corrected, tape), episodes
    ):
        trials.append(trial)
        report(trials)
    return summarise(trials)


def frozen_trials(
    loaded: LoadedDeployment,
    site: Site,
    seed: int,
    search: bool,
    corrected: bool,
    tape: "SimRecorder | None" = None,
    on_tick: Callable[[TickResult], None] = lambda tick: None,
    first: int = 0,
) -> Iterator[Trial]:
    """The residual is the deployment's weights, frozen, if `corrected`; and else there is none.

    They begin with the task's goal or start that has the number `first`.
    """

    def prepare(run: LockstepRunner, elapsed: float) -> None:
        run.send_to_policy("settings", {"search": search, "mode": mode})
        run.on_tick = on_tick

    mode = "frozen" if corrected else "off"
    loaded = loaded.with_residual(mode=mode)
    for judged, run in series.run_trials(
        loaded, site, SeedPurpose.EVALUATION.seed(seed), prepare, tape, first
    ):
        trial = replace(judged, measures={**judged.measures, **run.timing})
        if tape:
            tape.write_trial(trial)
            _end_recording(run, trial, tape)
        yield trial


def _end_recording(run: LockstepRunner, trial: Trial, tape: "SimRecorder") -> None:
    """A failed episode runs on, so that its incident has the time after it, and its fault."""
    if not (trial.success or run.loaded.deployment.insertion):
        end = run.now + run.loaded.deployment.record.after
        while run.now < end:
            run.step()
    run.flush_journals(after=0)
    if not (trial.success or trial.fault or run.guard.fault):
        tape.mark_failed_attempt()
