"""Lock-step learning, at the pace of the live residual node."""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from sim2real_ros.config.loaded import LoadedDeployment
from sim2real_ros.core.errors import InputError
from sim2real_ros.learning.learner import load_learner_class
from sim2real_ros.learning.manager import CHECKPOINTS_FOLDER, LearnerManager
from sim2real_ros.residual.promotion import WeightPromotion
from sim2real_ros.residual.storage import load_residual, save_residual
from sim2real_ros.runtime.tick_result import TickResult
from sim2real_ros.sim.lockstep import LockstepRunner
from sim2real_ros.sim.progress import LearningProgress
from sim2real_ros.sim.sim_robot import SeedPurpose
from sim2real_ros.sim.site import Site
from sim2real_ros.sim.statistics import Trial
from sim2real_ros.sim.trials import run_trials
from sim2real_ros.tasks.sections import ReachSection, WalkSection


class _TimeUpError(Exception):
    pass


class _Lesson:
    """What outlasts a run: the learners, and which weights are live and on trial."""

    def __init__(self, school: LearnerManager, seconds: float, start: float) -> None:
        self.school, self._until, self.seconds, self._start = school, seconds, start, start
        self.ladders: dict[str, WeightPromotion] = {}
        self._run: LockstepRunner | None = None

    def join(self, run: LockstepRunner, elapsed: float) -> None:
        if self._run:
            self._run.policy.residuals.stop(fault=bool(self._run.fault))
        for layer in run.policy.residuals.layers:
            layer.promotion = self.ladders.setdefault(layer.name, layer.promotion)
        self._run, began = run, self._start + elapsed
        run.on_tick = lambda tick: self._teach(run, tick, began + run.robot.time)

    def _teach(self, run: LockstepRunner, tick: TickResult, seconds: float) -> None:
        for experience in tick.experience:
            if candidate := self.school.on_experience(experience):
                run.offer_weights(candidate)
        self.school.advance(seconds - self.seconds)
        while self.school.run_due_updates():
            pass
        self.seconds = seconds
        if seconds >= self._until - 1e-9:
            raise _TimeUpError


def learn(
    loaded: LoadedDeployment,
    site: Site,
    seconds: float,
    seed: int,
    output: Path,
    report: Callable[[float, list[Trial]], None] = lambda robot_seconds, trials: None,
) -> dict[str, Any]:
    """Leaves in `output` what was live when the time ran out. It goes on from a run that was
    cut short there.
    """
    keys, base = loaded.deployment.residual, loaded.bundle.sha256
    if keys is None:
        raise InputError(f"{loaded.path}: has no residual to learn. Choose one with --learner.")
    for name in keys.learners:
        load_learner_class(name)
    progress = LearningProgress(output, base, keys.learners)
    school = LearnerManager(output / CHECKPOINTS_FOLDER, lambda _: output, seed, keys.weights)
    lesson, resumed = _Lesson(school, seconds, progress.seconds), progress.seconds
    if stored := output if resumed else keys.weights:
        lesson.ladders = {
            layer: WeightPromotion(x) for layer, x in load_residual(stored, base).items()
        }
    save_residual(output, {layer: ladder.live for layer, ladder in lesson.ladders.items()})
    # After a break it meets new parts, and not the first ones again.
    seeds = SeedPurpose.LEARNING.seed(seed)
    seeds = (
        np.random.SeedSequence(seeds.entropy, spawn_key=(math.ceil(resumed),)) if resumed else seeds
    )
    done: list[Trial] = []
    with suppress(_TimeUpError):
        for trial, _ in run_trials(_busy(loaded), site.from_second(resumed), seeds, lesson.join):
            done.append(trial)
            progress.add(lesson.seconds, trial, {k: x.live for k, x in lesson.ladders.items()})
            report(lesson.seconds, done)
    live = {layer: ladder.live for layer, ladder in lesson.ladders.items()}
    save_residual(output, live)
    school.save()
    progress.finish(lesson.seconds)
    first = next((school.trainers[x] for x in live if x in school.trainers), None)
    return {
        "episodes": progress.episodes,
        "successes": progress.successes,
        "robot_minutes": round(lesson.seconds / 60, 4),
        "resumed_at_minutes": round(resumed / 60, 4),
        "updates": first.updates if first else 0,
        "live": {x.provenance.learner: x.version for x in live.values() if x},
        "held_out_error": first.held_out_errors[0] if first and first.held_out_errors else None,
    }


def _busy(loaded: LoadedDeployment) -> LoadedDeployment:
    """With no task of its own, a walker walks, and an arm that needs goals reaches."""
    task = loaded.deployment.task
    if task is None and loaded.limits.floating:
        task = WalkSection(kind="walk")
    elif task is None and "goal" in loaded.sources:
        task = ReachSection(kind="reach")
    tasked = replace(loaded, deployment=loaded.deployment.model_copy(update={"task": task}))
    return tasked.with_residual(mode="learn")
