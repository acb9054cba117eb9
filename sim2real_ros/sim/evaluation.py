"""Runs a deployment's trials in lock-step, as `sim2real eval` does."""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from sim2real_ros.config.loaded import LoadedDeployment
from sim2real_ros.core.errors import InputError
from sim2real_ros.inputs.built_in import CAMERA
from sim2real_ros.runtime.events import SettingsChanged
from sim2real_ros.runtime.tick_result import TickResult
from sim2real_ros.sim.jitter import JitterMeter
from sim2real_ros.sim.lockstep import LockstepRunner
from sim2real_ros.sim.scenes.base import Scene
from sim2real_ros.sim.scenes.registry import scene_class
from sim2real_ros.sim.sim_robot import SeedPurpose
from sim2real_ros.sim.site import Site
from sim2real_ros.sim.statistics import Trial, summarise
from sim2real_ros.tasks.episodic import EpisodicTask
from sim2real_ros.tasks.success import ENCODERS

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
    recorder: "SimRecorder | None" = None,
) -> dict[str, Any]:
    """Run that many `frozen_trials`, and return the JSON object of `eval`.

    `report` is called after each trial, with all trials so far.
    """
    if loaded.deployment.task is None:
        kind = "walk" if loaded.limits.floating else "reach"
        if loaded.deployment.scene and loaded.deployment.scene.success:
            kind = "episode, seconds: 6"
        raise InputError(f"{loaded.path}: has no task to try. Add 'task: {{kind: {kind}}}'.")
    trials: list[Trial] = []
    endless = frozen_trials(loaded, site, seed, search, corrected, recorder)
    for trial in itertools.islice(endless, episodes):
        trials.append(trial)
        report(trials)
    return summarise(trials)


def frozen_trials(
    loaded: LoadedDeployment,
    site: Site,
    seed: int,
    search: bool,
    corrected: bool,
    recorder: "SimRecorder | None" = None,
    on_tick: Callable[[TickResult], None] = lambda tick: None,
    first: int = 0,
) -> Iterator[Trial]:
    """Yield trials in which nothing learns, without end. Each includes its jitter and delays.

    `search` switches the task's search on. The residual has the deployment's weights if
    `corrected`, and else is off. `first` is the index of the task's goal or start to begin with.
    """
    mode = "frozen" if corrected else "off"
    jitter = JitterMeter()

    def note_tick(tick: TickResult) -> None:
        jitter.add(tick)
        on_tick(tick)

    def prepare(run: LockstepRunner, elapsed: float) -> None:
        run.send_to_policy(SettingsChanged({"search": search, "mode": mode}))
        run.on_tick = note_tick

    loaded = loaded.with_residual(mode=mode)
    seeds = SeedPurpose.EVALUATION.seed(seed)
    for result, run in run_trials(loaded, site, seeds, prepare, recorder, first):
        # A fall or a fault shakes any policy's targets, and cuts the trial short.
        jitters = {} if result.fault else jitter.measures()
        measures = {**jitters, **result.measures, **_latency_measures(run)}
        trial = replace(result, measures=measures, renderer=run.scene.sensors.renderer)
        if recorder:
            _record_trial(run, trial, recorder)
        jitter.clear()
        yield trial


def run_trials(
    loaded: LoadedDeployment,
    site: Site,
    seeds: np.random.SeedSequence,
    prepare: Callable[[LockstepRunner, float], None],
    recorder: "SimRecorder | None" = None,
    first: int = 0,
) -> Iterator[tuple[Trial, LockstepRunner]]:
    """Yield each trial with its runner, without end.

    A continuous scene has one runner. Any other gets a new runner for each trial, while the site's
    clock runs on. `prepare` is called with each new runner and the simulated time (s) before it.
    """
    section = loaded.deployment.scene
    scene, episodic_task = scene_class(loaded), loaded.deployment.episodic_task
    can_judge = scene.judges_objects(section) or not (
        scene is Scene or (section and section.plugin)
    )
    if episodic_task and episodic_task.success != ENCODERS and not can_judge:
        raise InputError(
            f"{loaded.path}: the simulator cannot judge the task '{loaded.task.kind}'. "
            "Add scene.success, or run it on the robot with 'up'."
        )
    residual = loaded.deployment.residual
    residual_acts = residual and residual.task_learner and residual.mode != "off"
    with_camera = bool(residual_acts) and CAMERA in loaded.sources
    if scene.continuous:
        run = LockstepRunner(loaded, site, seeds, with_camera, recorder)
        if isinstance(run.policy.task, EpisodicTask):
            run.policy.task.number = first
        prepare(run, 0.0)
        while trial := run.trial():
            yield trial, run
    elapsed = 0.0
    for number in itertools.count(first):
        (seed,) = seeds.spawn(1)
        run = LockstepRunner(loaded, site.from_second(elapsed), seed, with_camera, recorder)
        run.scene.first_trial = number
        prepare(run, elapsed)
        if trial := run.trial():
            elapsed += run.robot.time
            yield trial, run


def _latency_measures(run: LockstepRunner) -> dict[str, float | None]:
    """Return the policy runtime's current estimates of the delays."""
    latency = run.policy.latency
    return {
        "delay_s": latency.delay,
        "jitter_s": latency.clock.jitter,
        "confidence": latency.estimate.confidence(run.now),
        "camera_delay_s": run.policy.image_sync.delay,
        "predictor_off": latency.prediction == "off",
    }


def _record_trial(run: LockstepRunner, trial: Trial, recorder: "SimRecorder") -> None:
    recorder.write_trial(trial)
    if not (trial.success or run.scene.continuous):
        # Run on, so that the incident has the time after the failure, and any fault in it.
        run.run_until(run.robot.time + run.loaded.deployment.record.after)
    run.flush_journals(after=0)
    if not (trial.success or trial.fault or run.guard.fault):
        recorder.mark_failed_attempt()
