"""One learner at work: each episode is scored, then learned from, and may earn it a candidate."""

from collections import deque
from functools import partial
from pathlib import Path

import numpy as np

from sim2real_ros.core.errors import InputError
from sim2real_ros.learning.checkpoint import Checkpoint
from sim2real_ros.learning.learner import device_for, load_learner_class
from sim2real_ros.residual.actor import Actor
from sim2real_ros.residual.experience import Episode, PromotionStatus
from sim2real_ros.residual.novelty import NoveltyDetector
from sim2real_ros.residual.serialisation import as_group, take_count, take_group
from sim2real_ros.residual.weights import Provenance, Weights
from sim2real_ros.robot.signals import Pixels

# An actor is judged on this many recent episodes, each scored before it was learned from.
_EVIDENCE = 4
# Of each episode this many views stand for what is familiar, up to so many in all.
_VIEWS_EACH, _VIEWS = 12, 2400
# The most time (s) of learning that a crash loses, and that a slow machine tries to make up.
_UNSAVED, _BACKLOG = 10.0, 2.0


class Trainer:
    """`due` is the number of updates that its pace has called for."""

    def __init__(self, author: Provenance, example: Episode, seed: int, folder: Path) -> None:
        """It resumes from what is in that `folder`."""
        self._author = author
        make = partial(
            load_learner_class(author.learner), example, seed, device_for(author.learner)
        )
        self.learner = make()
        self._checkpoint = Checkpoint(folder, author, self.learner.keeps)
        self._errors: deque[tuple[float, float, float]] = deque(maxlen=_EVIDENCE)
        self._views: deque[Pixels] = deque(maxlen=_VIEWS)
        self.episodes = self.updates = self._version = 0
        self._owed = self._unsaved = 0.0
        self.save_problem: str | None = None
        for episode in self._checkpoint.load_episodes():
            self._take(episode)
        if state := self._checkpoint.load_state():
            self.updates, self._version = (take_count(state, x) for x in ("updates", "version"))
            try:
                self.learner.restore(take_group(state, "state"))
            except (InputError, KeyError, ValueError, RuntimeError):
                # Its networks have changed since. The episodes are what cost the robot's time.
                self._checkpoint.set_state_aside()
                self.learner, self.updates = make(), 0
                for episode in Checkpoint(folder, author, self.learner.keeps).load_episodes():
                    self.learner.hear(episode)
        self.updates_due = float(self.updates)

    @property
    def held_out_errors(self) -> tuple[float, ...] | None:
        """Held out, of late: its own actor's, the live one's, and that of no residual."""
        return tuple(np.mean(self._errors, axis=0)) if len(self._errors) == _EVIDENCE else None

    def on_episode(self, episode: Episode, standing: PromotionStatus) -> Weights | None:
        """Gives a candidate, if the robot is trying none and this one should beat the live one."""
        actor, live = self.learner.actor(), standing.live
        self._version = max(self._version, standing.trial_version, live.version if live else 0)
        scored = actor is not None and self._score(episode, actor, live)
        self._take(episode)
        self._store(episode)
        errors = self.held_out_errors
        if not (actor and scored and errors) or standing.trial_version:
            return None
        if not errors[0] <= (1 - self.learner.margin) * errors[1]:
            return None
        self._version += 1
        known = NoveltyDetector.fit(np.array(self._views)) if self._views else None
        return Weights(self._version, self._author, actor, known)

    def advance(self, seconds: float) -> None:
        """That much of the robot's time has passed."""
        rate = self.learner.updates_per_second
        self.updates_due, self._unsaved = self.updates_due + rate * seconds, self._unsaved + seconds
        self._owed = min(self._owed + rate * seconds, max(rate * _BACKLOG, 1))

    def run_due_update(self) -> bool:
        """One update, if one is owed."""
        if self._owed < 1:
            return False
        self.learner.update()
        self._owed, self.updates = self._owed - 1, self.updates + 1
        return True

    def save(self) -> None:
        state = self.learner.state()
        if not all(np.isfinite(each).all() for each in state.values()):
            raise InputError("its state is no longer finite")
        counts = {"updates": np.array(self.updates), "version": np.array(self._version)}
        self._checkpoint.save_state(as_group("state", state) | counts)
        self._unsaved = 0.0

    def _score(self, episode: Episode, actor: Actor, live: Weights | None) -> bool:
        if (without := self.learner.error(episode, None)) is None:
            return False
        try:
            actor.check()
            own = self._error(episode, actor)
        except InputError as error:
            name = self._author.learner
            raise InputError(
                f"an actor of {name} is refused, as {error}. Mend that learner."
            ) from None
        self._errors.append((own, self._error(episode, live.actor) if live else without, without))
        return True

    def _error(self, episode: Episode, actor: Actor) -> float:
        """Through ONNX Runtime, so that what is scored is what would run."""
        steps = ({k: x[row] for k, x in episode.steps.items()} for row in range(len(episode)))
        error = self.learner.error(episode, np.array([actor.run(step) for step in steps]))
        return np.inf if error is None else error

    def _take(self, episode: Episode) -> None:
        self.learner.hear(episode)
        self.episodes += 1
        if "view" in episode.steps and len(views := episode["view"][episode["fresh"]]):
            # Mostly early ones: a long attempt spends its time in one place.
            rows = np.geomspace(1, len(views), _VIEWS_EACH).round().astype(int) - 1
            self._views.extend(views[row].copy() for row in np.unique(rows))

    def _store(self, episode: Episode) -> None:
        """A full disk is no reason to stop learning."""
        try:
            self._checkpoint.save_episode(episode)
            if self._unsaved >= _UNSAVED:
                self.save()
            self.save_problem = None
        except OSError as error:
            self.save_problem = f"{self._checkpoint.folder} cannot be written: {error.strerror}"
