"""Learns a residual in lock-step, as `sim2real learn` does, at the live residual node's pace."""

import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from sim2real_ros.config.loaded import LoadedDeployment
from sim2real_ros.config.residual_setup import layer_provenances, load_weights
from sim2real_ros.core.disk import lock_folder
from sim2real_ros.core.errors import InputError
from sim2real_ros.learning.learner import load_learner_class
from sim2real_ros.learning.manager import CHECKPOINTS_FOLDER, LearnerManager
from sim2real_ros.residual.promotion import WeightPromotion
from sim2real_ros.residual.storage import DESCRIPTION_FILE, save_residual
from sim2real_ros.residual.weights import Weights
from sim2real_ros.runtime.tick_result import TickResult
from sim2real_ros.sim.evaluation import run_trials
from sim2real_ros.sim.lockstep import LockstepRunner
from sim2real_ros.sim.progress import LearningProgress
from sim2real_ros.sim.sim_robot import SeedPurpose
from sim2real_ros.sim.site import Site
from sim2real_ros.sim.statistics import Trial

# The robot time after the learning's end in which trials may still reach their verdicts.
_MAX_OVERTIME_SECONDS = 900.0
# A learner that has resumed can offer nothing until it has scored a few episodes again.
_RESUMED_MIN_TRIALS = 8


class _FinishedError(Exception):
    """Ends the simulation in the middle of a trial."""


class _LearningSession:
    """What outlasts each lock-step runner: the learners, and the live and candidate weights.

    `seconds` is the robot time so far. It counts from `start`, and the learners stop at `end`. The
    robot then works on, in overtime, until their last candidates have won or lost.
    """

    def __init__(self, learners: LearnerManager, start: float, end: float) -> None:
        self._learners = learners
        self.seconds = self._start = start
        self._end = end
        self.promotions: dict[str, WeightPromotion] = {}
        self.trials = 0
        self._run: LockstepRunner | None = None

    @property
    def live_weights(self) -> dict[str, Weights | None]:
        """The live weights of each residual layer, by the layer's name."""
        return {layer: promotion.live for layer, promotion in self.promotions.items()}

    @property
    def in_overtime(self) -> bool:
        """Whether the time for learning is used up."""
        return self.seconds >= self._end - 1e-9

    def attach(self, run: LockstepRunner, elapsed: float) -> None:
        """Continue in a new runner, which starts `elapsed` s after the first."""
        if self._run:
            self._run.policy.residuals.stop(fault=bool(self._run.fault))
        for layer in run.policy.residuals.layers:
            layer.promotion = self.promotions.setdefault(layer.name, layer.promotion)
        self._run = run
        began = self._start + elapsed
        run.on_tick = lambda tick: self._train(run, tick, began + run.robot.time)

    def _train(self, run: LockstepRunner, tick: TickResult, seconds: float) -> None:
        for experience in tick.experience:
            if candidate := self._learners.on_experience(experience):
                run.offer_weights(candidate)
        if not self.in_overtime:
            self._learners.advance(seconds - self.seconds)
            while self._learners.run_due_updates():
                pass
        self.seconds = seconds
        if self.in_overtime and not self._awaits_verdict():
            raise _FinishedError

    def _awaits_verdict(self) -> bool:
        if self.seconds > max(self._start, self._end) + _MAX_OVERTIME_SECONDS:
            return False
        if self._start and self.trials < _RESUMED_MIN_TRIALS:
            return True
        return any(x.trial and not x.trial.demoted for x in self.promotions.values())


def learn(
    loaded: LoadedDeployment,
    site: Site,
    seconds: float,
    seed: int,
    output: Path,
    report: Callable[[float, list[Trial]], None] = lambda robot_seconds, trials: None,
) -> dict[str, Any]:
    """Learn for `seconds` of robot time, and return the JSON object of `learn`.

    The weights that are live at the end are saved in `output`. An interrupted run in that folder
    is resumed. `report` is called after each trial, with the robot time and all trials so far.
    """
    section = loaded.deployment.residual
    if section is None:
        raise InputError(f"{loaded.path}: has no residual to learn. Choose one with --learner.")
    for name in section.learners:
        load_learner_class(name)
    loaded = loaded.with_default_task().with_residual(mode="learn")
    initial = load_weights(loaded, section.weights) if section.weights else {}
    with lock_folder(output):
        progress = LearningProgress(output, layer_provenances(loaded, simulated=True))
        resumed_at = progress.seconds
        checkpoints = output / CHECKPOINTS_FOLDER
        learners = LearnerManager(checkpoints, lambda _: output, seed, section.weights)
        session = _LearningSession(learners, resumed_at, seconds)
        live = load_weights(loaded, output) if (output / DESCRIPTION_FILE).exists() else initial
        for layer, weights in live.items():
            session.promotions[layer] = WeightPromotion(weights)
        save_residual(output, session.live_weights)
        trials: list[Trial] = []
        with suppress(_FinishedError):
            for trial in _trials(loaded, site, seed, resumed_at, session):
                trials.append(trial)
                if not session.in_overtime:
                    progress.add(session.seconds, trial, session.live_weights)
                report(session.seconds, trials)
        save_residual(output, session.live_weights)
        learners.save()
        progress.finish(max(seconds, resumed_at))
    return _summarise(progress, session, learners, resumed_at)


def _trials(
    loaded: LoadedDeployment, site: Site, seed: int, resumed_at: float, session: _LearningSession
) -> Iterator[Trial]:
    seeds = SeedPurpose.LEARNING.seed(seed)
    if resumed_at:
        # So that the first goals are not repeated.
        seeds = np.random.SeedSequence(seeds.entropy, spawn_key=(math.ceil(resumed_at),))
    for trial, _ in run_trials(loaded, site.from_second(resumed_at), seeds, session.attach):
        session.trials += 1
        yield trial


def _summarise(
    progress: LearningProgress,
    session: _LearningSession,
    learners: LearnerManager,
    resumed_at: float,
) -> dict[str, Any]:
    live = session.live_weights
    trainer = next((learners.trainers[layer] for layer in live if layer in learners.trainers), None)
    held_out_errors = trainer.held_out_errors if trainer else None
    return {
        "episodes": progress.episodes,
        "successes": progress.successes,
        "robot_minutes": round(progress.seconds / 60, 4),
        "overtime_minutes": round(max(session.seconds - progress.seconds, 0) / 60, 2),
        "resumed_at_minutes": round(resumed_at / 60, 4),
        "updates": trainer.updates if trainer else 0,
        "live": {w.provenance.learner: w.version for w in live.values() if w},
        "held_out_error": held_out_errors[0] if held_out_errors else None,
    }
