"""Trains the learners on the robot's experience, for the residual node and for lock-step alike.

Its only input is experience, so it can run on a machine that has none of the robot's files.
"""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from sim2real_ros.core.disk import MIB, make_folder, sha256
from sim2real_ros.core.errors import InputError, NewerFormatError
from sim2real_ros.learning.checkpoint import prepare_checkpoint_folder
from sim2real_ros.learning.trainer import Trainer
from sim2real_ros.recording.run_folder import RESIDUAL_DIR
from sim2real_ros.residual import storage
from sim2real_ros.residual.experience import Episode, Experience
from sim2real_ros.residual.provenance import Provenance
from sim2real_ros.residual.serialisation import Arrays
from sim2real_ros.residual.weights import LAYERS, TASK_LAYER, Weights

CHECKPOINTS_FOLDER = "checkpoints"
_MAX_EPISODE_BYTES = 64 * MIB
_IDLE_SECONDS = 10.0  # with no experience for this long, more updates would only overfit


class EpisodeAssembler:
    """Joins one layer's messages into episodes. An episode with a message missing is dropped."""

    def __init__(self) -> None:
        self._pieces: list[Arrays] = []
        self._expected: tuple[Provenance, int, int] | None = None
        self._bytes = 0

    def add(self, message: Experience) -> Episode | None:
        """Take the next message, and return the episode if that completes one."""
        expected, self._expected = self._expected, None
        if message.first_step == 0:
            self._pieces, self._bytes = [], 0
        elif (message.provenance, message.episode, message.first_step) != expected:
            self._pieces = []
            return None
        if steps := message.steps:
            self._pieces.append(steps)
            self._bytes += sum(signal.nbytes for signal in steps.values())
            if self._bytes <= _MAX_EPISODE_BYTES and _shapes(steps) == _shapes(self._pieces[0]):
                next_step = message.first_step + len(Episode(steps, {}))
                self._expected = (message.provenance, message.episode, next_step)
            return None
        pieces, self._pieces = self._pieces, []
        if not (pieces and message.ending):
            return None
        joined = {name: np.concatenate([piece[name] for piece in pieces]) for name in pieces[0]}
        return Episode(joined, message.ending)


class RunResidualFolders:
    """The residual folders of a run: `main` for its first policy, and one for each swapped in."""

    def __init__(self, run: Path) -> None:
        self.main = run / RESIDUAL_DIR
        self._main_sha256: str | None = None
        make_folder(self.main)

    def start_with(self, base_sha256: str, weights: Path | None) -> None:
        """Assign `main` to that policy. Unless the run is resumed, copy the `weights` into it."""
        self._main_sha256 = base_sha256
        if not (self.main / storage.DESCRIPTION_FILE).exists():
            live = storage.load_residual(weights, base_sha256) if weights else {}
            storage.save_residual(self.main, live)

    def resume(self) -> None:
        """Assign `main` to the policy whose weights it already holds, if any."""
        self._main_sha256 = storage.stored_base_sha256(self.main)

    def folder_for(self, base_sha256: str) -> Path:
        """Return a base policy's folder. If `main` is unassigned, that policy gets it."""
        self._main_sha256 = self._main_sha256 or base_sha256
        if base_sha256 == self._main_sha256:
            return self.main
        return self.main.with_name(f"{RESIDUAL_DIR}-{base_sha256[:16]}")


class LearnerManager:
    """Routes experience to a trainer for each layer, paces them, and saves the live weights.

    The layers are "task" and "joints". Live weights are those that the robot has promoted to use.

    Args:
        checkpoints: The folder below which each trainer keeps its checkpoint.
        live_folder: Maps a base policy's SHA-256 to the folder for its live weights.
        seed: For the learners.
        initial: A residual's folder, whose checkpoints are used where `checkpoints` has none.

    Attributes:
        trainers: The current trainer of each layer.
        live: The weights that the robot last reported as live, by layer.
    """

    def __init__(
        self,
        checkpoints: Path,
        live_folder: Callable[[str], Path],
        seed: int,
        initial: Path | None = None,
    ) -> None:
        self.trainers: dict[str, Trainer] = {}
        self.live: dict[str, Weights | None] = {}
        self.dropped_episodes = 0
        self._checkpoints = checkpoints
        self._initial_checkpoints = initial and initial / CHECKPOINTS_FOLDER
        self._live_folder = live_folder
        self._seed = seed
        self._assemblers = {layer: EpisodeAssembler() for layer in LAYERS}
        self._idle_seconds = dict.fromkeys(LAYERS, math.inf)
        self._base_sha256 = ""
        self._saved_versions: object = None
        self._save_problem: str | None = None

    @property
    def is_learning(self) -> bool:
        """Whether any layer has had experience recently enough to go on training."""
        return min(self._idle_seconds.values()) < _IDLE_SECONDS

    @property
    def problem(self) -> str | None:
        """Why the live weights or a checkpoint could not be saved, if so."""
        problems = (trainer.save_problem for trainer in self.trainers.values())
        return self._save_problem or next(filter(None, problems), None)

    def diagnostics(self) -> dict[str, object]:
        """Return the values for /diagnostics. Those of the joints layer start with "tracking_"."""
        values: dict[str, object] = {"dropped_episodes": self.dropped_episodes}
        for layer, trainer in self.trainers.items():
            prefix = "" if layer == TASK_LAYER else "tracking_"
            values |= {prefix + name: value for name, value in trainer.diagnostics().items()}
        return values

    def on_experience(self, message: Experience) -> Weights | None:
        """Take a message from the robot. Returns new weights when there are some to try."""
        episode = self._assemblers[message.layer].add(message)
        was_dropped = message.status and not message.ending
        self._idle_seconds[message.layer] = math.inf if was_dropped else 0.0
        if message.status is None:
            return None
        self._save_live(message.provenance.base_sha256, message.layer, message.status.live)
        if episode is None or ("seen" in episode.steps and episode["seen"].mean() < 0.5):
            # It is incomplete, or had no usable image for most of its steps.
            self.dropped_episodes += 1
            return None
        trainer = self._trainer_for(message.layer, message.provenance, episode)
        with self._discard_on_error(message.layer):
            return trainer.on_episode(episode, message.status)

    def advance(self, seconds: float) -> None:
        """Let that much robot time pass, which makes updates due."""
        for layer in LAYERS:
            if self._idle_seconds[layer] < _IDLE_SECONDS and layer in self.trainers:
                self.trainers[layer].advance(seconds)
            self._idle_seconds[layer] += seconds

    def run_due_updates(self) -> bool:
        """Run one update of each learner that has one due. Returns whether any ran."""
        any_ran = False
        for layer, trainer in list(self.trainers.items()):
            with self._discard_on_error(layer):
                any_ran |= trainer.run_due_update()
        return any_ran

    def save(self) -> None:
        """Write every trainer's checkpoint."""
        for trainer in self.trainers.values():
            trainer.save()

    @contextmanager
    def _discard_on_error(self, layer: str) -> Iterator[None]:
        """Drop a trainer whose learner raises; the next episode restores it from its checkpoint."""
        try:
            yield
        except Exception:
            del self.trainers[layer]
            raise

    def _trainer_for(self, layer: str, provenance: Provenance, episode: Episode) -> Trainer:
        """Each learner, base policy, set-up and set of signals has a trainer and a checkpoint."""
        trainer, names = self.trainers.get(layer), _checkpoint_names(layer, provenance, episode)
        is_same = trainer and trainer.provenance == provenance
        if trainer and not (is_same and trainer.checkpoint.folder.name == names[0]):
            self.trainers.pop(layer).save()
        if layer not in self.trainers:
            folder = prepare_checkpoint_folder(self._checkpoints, names, self._initial_checkpoints)
            self.trainers[layer] = Trainer(provenance, episode, self._seed, folder)
        return self.trainers[layer]

    def _save_live(self, base_sha256: str, layer: str, weights: Weights | None) -> None:
        if base_sha256 != self._base_sha256:
            self.live = self._load_live(base_sha256)
            self._base_sha256 = base_sha256
        former, self.live = self.live, self.live | {layer: weights}
        versions = base_sha256, [x and (x.version, x.provenance) for x in self.live.values()]
        if versions == self._saved_versions:
            return
        try:
            make_folder(folder := self._live_folder(base_sha256))
            storage.replace_residual(folder, former, self.live)
            self._saved_versions, self._save_problem = versions, None
        except (InputError, OSError) as error:
            self._save_problem = f"the live weights are not saved: {error}"

    def _load_live(self, base_sha256: str) -> dict[str, Weights | None]:
        """After a restart, one layer's first message must not erase the other's weights."""
        try:
            return dict(storage.load_residual(self._live_folder(base_sha256), base_sha256))
        except NewerFormatError:
            raise
        except InputError:
            return {}


def _checkpoint_names(layer: str, provenance: Provenance, episode: Episode) -> list[str]:
    """Return the name of a checkpoint's folder, and then 0.1.0's, which knew of no set-up."""
    subject = f"{provenance.learner} {layer} {_shapes(episode.steps)}"
    digests = (sha256(f"{subject}{key}".encode()) for key in (provenance.experience_key, ""))
    return [f"{provenance.base_sha256[:16]}-{digest[:8]}" for digest in digests]


def _shapes(steps: Arrays) -> str:
    """Describe the signals' names, shapes and types. Checkpoint folders are named by its hash."""
    return repr(sorted((name, rows.shape[1:], rows.dtype.str) for name, rows in steps.items()))
