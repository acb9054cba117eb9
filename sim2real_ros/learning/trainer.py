"""Drives one learner: scores it on each new episode, trains it, and offers its actors for trial."""

from collections import deque
from pathlib import Path
from statistics import fmean

import numpy as np

from sim2real_ros.core.errors import InputError
from sim2real_ros.learning.checkpoint import Checkpoint
from sim2real_ros.learning.learner import device_for, load_learner_class
from sim2real_ros.residual.actor import Actor
from sim2real_ros.residual.experience import Episode, PromotionStatus
from sim2real_ros.residual.novelty import NoveltyDetector
from sim2real_ros.residual.provenance import Provenance
from sim2real_ros.residual.serialisation import as_group, take_count, take_group
from sim2real_ros.residual.weights import Weights
from sim2real_ros.robot.signals import Pixels

_HELD_OUT_EPISODES = 4  # an actor is judged on the newest, each scored before it was trained on
_REPLACING_SHARE = 0.6  # an actor with this share of the error of the one on trial replaces it
_VIEWS_PER_EPISODE = 12  # kept for fitting the novelty detector
_MAX_VIEWS = 2400
_SAVE_PERIOD_SECONDS = 10.0
_MAX_BACKLOG_SECONDS = 2.0  # of updates, which a slow machine tries to make up


class Trainer:
    """Paces one learner, scores it, and saves its checkpoint in `folder`, from which it resumes.

    Attributes:
        episodes: How many the learner has been given.
        updates: How many have run.
        updates_due: How many would have run if the machine had always kept up.
        save_problem: Why the checkpoint could not be written, if so.
    """

    def __init__(self, provenance: Provenance, example: Episode, seed: int, folder: Path) -> None:
        learner_class = load_learner_class(provenance.learner)
        device = device_for(provenance.learner)
        self.learner = learner_class(example, seed, device)
        self.checkpoint = Checkpoint(folder, provenance, self.learner.keeps)
        self.episodes = self.updates = self._version = 0
        self.save_problem: str | None = None
        self.provenance = provenance
        self._errors: deque[tuple[float, float, float]] = deque(maxlen=_HELD_OUT_EPISODES)
        self._offered: Weights | None = None
        self._offered_errors: deque[float] = deque(maxlen=_HELD_OUT_EPISODES)
        self._updates_at_offer = -1
        self._views: deque[Pixels] = deque(maxlen=_MAX_VIEWS)
        self._backlog = self._unsaved_seconds = 0.0
        for episode in self.checkpoint.load_episodes():
            self._add_episode(episode)
        if state := self.checkpoint.load_state():
            self.updates, self._version = take_count(state, "updates"), take_count(state, "version")
            try:
                self.learner.restore(take_group(state, "state"))
            except (InputError, KeyError, ValueError, RuntimeError):
                # Its networks have changed since. Keep the episodes, which cost robot time.
                self.checkpoint.set_state_aside()
                self.learner = learner_class(example, seed, device)
                self.updates = 0
                for episode in Checkpoint(folder, provenance, self.learner.keeps).load_episodes():
                    self.learner.hear(episode)
        self.updates_due = float(self.updates)

    @property
    def held_out_errors(self) -> tuple[float, ...] | None:
        """The recent mean errors of the learner's actor, the live one and no residual, if known."""
        is_full = len(self._errors) == _HELD_OUT_EPISODES
        return tuple(np.mean(self._errors, axis=0)) if is_full else None

    def diagnostics(self) -> dict[str, object]:
        """Return this trainer's values for /diagnostics."""
        values: dict[str, object] = {"episodes": self.episodes, "updates": self.updates}
        values["keeping_up"] = round(min((self.updates + 1) / (self.updates_due or 1), 1), 2)
        values["device"] = self.learner.device
        names = ("held_out_error", "live_error", "uncorrected_error")
        errors = zip(names, self.held_out_errors or (), strict=False)
        return values | {name: f"{error:.3g}" for name, error in errors}

    def on_episode(self, episode: Episode, status: PromotionStatus) -> Weights | None:
        """Learn from an episode. Returns a candidate that should beat the live weights, if any.

        While the robot has another on trial, there is one only if it should beat that by far.
        """
        actor, live = self.learner.actor(), status.live
        self._version = max(self._version, status.trial_version, live.version if live else 0)
        scored = actor is not None and self._score(episode, actor, status)
        self._add_episode(episode)
        self._store(episode)
        errors = self.held_out_errors
        if not (actor and scored and errors) or self.updates == self._updates_at_offer:
            return None
        if not errors[0] <= (1 - self.learner.margin) * errors[1]:
            return None
        if status.trial_version and not self._outclasses_offered(errors[0]):
            return None
        return self._offer(actor, status.trial_version)

    def advance(self, seconds: float) -> None:
        """Let that much robot time pass, which makes updates due."""
        rate = self.learner.updates_per_second
        self.updates_due += rate * seconds
        self._unsaved_seconds += seconds
        self._backlog = min(self._backlog + rate * seconds, max(rate * _MAX_BACKLOG_SECONDS, 1))

    def run_due_update(self) -> bool:
        """Run one update if one is due, and return whether it did."""
        if self._backlog < 1:
            return False
        self.learner.update()
        self._backlog -= 1
        self.updates += 1
        return True

    def save(self) -> None:
        """Write the learner's state to the checkpoint. Raises InputError if it has diverged."""
        state = self.learner.state()
        if not all(np.isfinite(array).all() for array in state.values()):
            raise InputError("its state is no longer finite")
        counts = {"updates": np.array(self.updates), "version": np.array(self._version)}
        self.checkpoint.save_state(as_group("state", state) | counts)
        self._unsaved_seconds = 0.0

    def _outclasses_offered(self, error: float) -> bool:
        """Whether that held-out error is far below the one of the candidate on trial."""
        errors = self._offered_errors
        return len(errors) == _HELD_OUT_EPISODES and error < _REPLACING_SHARE * fmean(errors)

    def _offer(self, actor: Actor, replaces: int) -> Weights:
        self._version += 1
        detector = NoveltyDetector.fit(np.array(self._views)) if self._views else None
        self._offered = Weights(self._version, self.provenance, actor, detector, replaces=replaces)
        self._offered_errors.clear()
        self._updates_at_offer = self.updates
        return self._offered

    def _score(self, episode: Episode, actor: Actor, status: PromotionStatus) -> bool:
        """Record the held-out errors. Returns False if the episode does not show them."""
        if (uncorrected := self.learner.error(episode, None)) is None:
            return False
        try:
            actor.check()
            actor_error = self._error(episode, actor)
        except InputError as error:
            message = f"an actor of {self.provenance.learner} is refused, as {error}."
            raise InputError(f"{message} Fix that learner.") from None
        live_error = self._error(episode, status.live.actor) if status.live else uncorrected
        self._errors.append((actor_error, live_error, uncorrected))
        if self._offered and self._offered.version == status.trial_version:
            self._offered_errors.append(self._error(episode, self._offered.actor))
        return True

    def _error(self, episode: Episode, actor: Actor) -> float:
        """Run the actor in ONNX Runtime, so that what is scored is what the robot would run."""
        steps = ({name: episode[name][i] for name in episode.steps} for i in range(len(episode)))
        error = self.learner.error(episode, np.array([actor.run(step) for step in steps]))
        return np.inf if error is None else error

    def _add_episode(self, episode: Episode) -> None:
        self.learner.hear(episode)
        self.episodes += 1
        if "view" in episode.steps and len(views := episode["view"][episode["fresh"]]):
            # Mostly early images, since a long attempt spends its time in one place.
            rows = np.geomspace(1, len(views), _VIEWS_PER_EPISODE).round().astype(int) - 1
            self._views.extend(views[row].copy() for row in np.unique(rows))

    def _store(self, episode: Episode) -> None:
        """Save the episode, and now and then the state. A full disk does not stop the learning."""
        try:
            self.checkpoint.save_episode(episode)
            if self._unsaved_seconds >= _SAVE_PERIOD_SECONDS:
                self.save()
            self.save_problem = None
        except OSError as error:
            self.save_problem = f"{self.checkpoint.folder} cannot be written: {error.strerror}"
