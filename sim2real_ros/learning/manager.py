"""Putting an episode together from its pieces. One with a piece missing is not learned from."""

import math
from collections.abc import Callable
from pathlib import Path

import numpy as np

from sim2real_ros.core.disk import MIB, make_folder, sha256
from sim2real_ros.core.errors import InputError, NewerFormatError
from sim2real_ros.learning.checkpoint import prepare_checkpoint_folder
from sim2real_ros.learning.trainer import Trainer
from sim2real_ros.residual.experience import Episode, Experience, PromotionStatus
from sim2real_ros.residual.serialisation import Arrays
from sim2real_ros.residual.storage import load_residual, save_residual
from sim2real_ros.residual.weights import JOINTS_LAYER, TASK_LAYER, Provenance, Weights

_MAX_BYTES = 64 * MIB


class EpisodeAssembler:
    def __init__(self) -> None:
        self._pieces: list[Arrays] = []
        self._expected: object = None
        self._bytes = 0

    def add(self, piece: Experience) -> Episode | None:
        if piece.first_step == 0:
            self._pieces, self._bytes = [], 0
        elif (piece.provenance, piece.episode, piece.first_step) != self._expected:
            self._pieces, self._expected = [], None
            return None
        self._bytes += sum(each.nbytes for each in piece.steps.values())
        if piece.steps:
            self._pieces.append(piece.steps)
            steps = len(Episode(piece.steps, {}))
            fits = self._bytes <= _MAX_BYTES and step_signature(piece.steps) == step_signature(
                self._pieces[0]
            )
            self._expected = (
                (piece.provenance, piece.episode, piece.first_step + steps) if fits else None
            )
            return None
        pieces, self._pieces, self._expected = self._pieces, [], None
        if not (pieces and piece.ending):
            return None
        return Episode(
            {x: np.concatenate([own[x] for own in pieces]) for x in pieces[0]}, piece.ending
        )


def step_signature(steps: Arrays) -> str:
    """The same for steps that one learner can take."""
    return repr(sorted((name, each.shape[1:], each.dtype.str) for name, each in steps.items()))


# All that happens on the learners' side, for the residual node and for lock-step alike.
# It is told nothing but experience, so it can run on a machine that has none of the robot's files.


CHECKPOINTS_FOLDER, _FORMER = "checkpoints", "former"
# With no experience for this long (s), more updates would only memorise what is there.
_IDLE_AFTER = 10.0


class LearnerManager:
    """`trainers` has the one at work on each layer, and `live` what the robot last said is live."""

    def __init__(
        self, memory: Path, folder_of: Callable[[str], Path], seed: int, start: Path | None = None
    ) -> None:
        """Checkpoints go below `memory`; one that is not there is looked for in the residual
        folder `start`. What is live beside a base policy goes to the `folder_of` its SHA-256.
        """
        self._memory, self._folder_of, self._seed, self._start = memory, folder_of, seed, start
        self._collectors = {TASK_LAYER: EpisodeAssembler(), JOINTS_LAYER: EpisodeAssembler()}
        self.trainers: dict[str, Trainer] = {}
        self._names: dict[str, str] = {}
        self.live: dict[str, Weights | None] = {}
        self._base, self._saved = "", list[object]()
        self._quiet = {TASK_LAYER: math.inf, JOINTS_LAYER: math.inf}
        self.dropped_episodes = 0
        self._unsaved: str | None = None

    @property
    def is_learning(self) -> bool:
        return min(self._quiet.values()) < _IDLE_AFTER

    @property
    def problem(self) -> str | None:
        found = [self._unsaved, *(trainer.save_problem for trainer in self.trainers.values())]
        return next(filter(None, found), None)

    def on_experience(self, piece: Experience) -> Weights | None:
        """Gives a candidate now and then. A learner that raises goes back to its checkpoint."""
        episode = self._collectors[piece.layer].add(piece)
        spoiled = piece.status and not piece.ending
        self._quiet[piece.layer] = math.inf if spoiled else 0.0
        if piece.status is None:
            return None
        self._keep(piece, piece.status)
        if episode is None or _blind(episode):
            self.dropped_episodes += 1
            return None
        trainer = self._trainer(piece.layer, piece.provenance, episode)
        try:
            return trainer.on_episode(episode, piece.status)
        except Exception:
            del self.trainers[piece.layer]
            raise

    def advance(self, seconds: float) -> None:
        for layer in self._quiet:
            if self._quiet[layer] < _IDLE_AFTER and layer in self.trainers:
                self.trainers[layer].advance(seconds)
            self._quiet[layer] += seconds

    def run_due_updates(self) -> bool:
        """One update of each learner that is owed one; whether there was any."""
        worked = False
        for layer, trainer in list(self.trainers.items()):
            try:
                worked |= trainer.run_due_update()
            except Exception:
                del self.trainers[layer]
                raise
        return worked

    def save(self) -> None:
        for trainer in self.trainers.values():
            trainer.save()

    def _trainer(self, layer: str, author: Provenance, episode: Episode) -> Trainer:
        """A swap back finds the trainer of before in its checkpoint."""
        own = sha256(f"{author.learner} {layer} {step_signature(episode.steps)}".encode())
        name = f"{author.base_sha256[:16]}-{own[:8]}"
        if layer in self.trainers and self._names[layer] != name:
            self.trainers.pop(layer).save()
        if layer not in self.trainers:
            folder = prepare_checkpoint_folder(
                self._memory, name, self._start and self._start / CHECKPOINTS_FOLDER
            )
            self.trainers[layer] = Trainer(author, episode, self._seed, folder)
            self._names[layer] = name
        return self.trainers[layer]

    def _keep(self, piece: Experience, standing: PromotionStatus) -> None:
        if piece.provenance.base_sha256 != self._base:
            self._base, self.live = (
                piece.provenance.base_sha256,
                self._stored(piece.provenance.base_sha256),
            )
        former, self.live = self.live, self.live | {piece.layer: standing.live}
        wanted: list[object] = [
            self._base,
            *((k, x and x.version) for k, x in sorted(self.live.items())),
        ]
        if wanted != self._saved:
            try:
                make_folder(folder := self._folder_of(self._base))
                if former.get(piece.layer) and not standing.live:
                    # They were demoted, or the robot was started again without them.
                    make_folder(folder / _FORMER)
                    save_residual(folder / _FORMER, former)
                save_residual(folder, self.live)
                self._saved, self._unsaved = wanted, None
            except (InputError, OSError) as error:
                self._unsaved = f"the live weights are not saved: {error}"

    def _stored(self, base: str) -> dict[str, Weights | None]:
        """After a restart, one layer's first word must not wipe out the other's weights."""
        try:
            return dict(load_residual(self._folder_of(base), base))
        except NewerFormatError:
            raise
        except InputError:
            return {}


def _blind(episode: Episode) -> bool:
    return "seen" in episode.steps and episode["seen"].mean() < 0.5
