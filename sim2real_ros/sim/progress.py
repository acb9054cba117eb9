"""The progress of `sim2real learn`: its learning curve, and the counts from which it resumes."""

import csv
from collections import ChainMap
from collections.abc import Mapping
from pathlib import Path

from sim2real_ros.core import schema
from sim2real_ros.core.disk import (
    MIB,
    make_empty_folder,
    partial_path,
    read_bytes,
    write_atomically,
)
from sim2real_ros.core.errors import InputError
from sim2real_ros.core.schema import Count, NonNegative, Sha256
from sim2real_ros.residual.provenance import Provenance
from sim2real_ros.residual.serialisation import as_group, pack_arrays, take_group, unpack_arrays
from sim2real_ros.residual.weights import JOINTS_LAYER, TASK_LAYER, Weights
from sim2real_ros.sim.statistics import Trial

CURVE_FILE = "curve.csv"
_PROGRESS_FILE = "learning.yaml"
_SETUP_FILE = "setup.safetensors"
_CURVE_HEADER = b"robot_s,success,cycle_s,error,fault,residual_version,tracking_version\r\n"
_MAX_CURVE_BYTES = 64 * MIB


class _ProgressFile(schema.FileSchema):
    base: Sha256
    learners: list[str]
    seconds: NonNegative = 0.0
    episodes: Count = 0
    successes: Count = 0
    finished: bool = False


class LearningProgress:
    """Counts the robot time (s), episodes and successes of a learning run, and keeps them on disk.

    The folder must be empty, unless it holds an interrupted run whose layers had the same
    `provenances`. The counts then go on from that run's.
    """

    def __init__(self, folder: Path, provenances: Mapping[str, Provenance]) -> None:
        self._path = folder / _PROGRESS_FILE
        self._curve = folder / CURVE_FILE
        base = next(iter(provenances.values())).base_sha256
        learners = [provenance.learner for provenance in provenances.values()]
        partial_path(self._path).unlink(missing_ok=True)
        stored = schema.load(self._path, _ProgressFile) if self._path.exists() else None
        if stored is None or stored.finished:
            make_empty_folder(folder)
        elif (stored.base, stored.learners) != (base, learners):
            raise InputError(
                f"{folder}: holds an unfinished learning of another policy or learner. "
                "Choose a new folder."
            )
        self._stored = stored or _ProgressFile(format=1, base=base, learners=learners)
        self.seconds = self._stored.seconds
        self.episodes = self._stored.episodes
        self.successes = self._stored.successes
        self._save()
        _tie_to_setup(folder, provenances)
        self._trim_curve()

    def add(self, seconds: float, trial: Trial, live: Mapping[str, Weights | None]) -> None:
        """Count a trial that ended at this robot time, with these weights live in each layer."""
        self.seconds = seconds
        self.episodes += 1
        self.successes += trial.success
        error = trial.measures.get("error_m", trial.measures.get("velocity_rmse"))
        layers = live.get(TASK_LAYER), live.get(JOINTS_LAYER)
        versions = [weights.version if weights else 0 for weights in layers]
        result = int(trial.success), round(trial.seconds, 3), error, trial.fault
        with self._curve.open("a", newline="") as stream:
            csv.writer(stream).writerow([round(seconds, 3), *result, *versions])
        self._save()

    def finish(self, seconds: float) -> None:
        """Mark the run as complete at this robot time, so that it is never resumed."""
        self.seconds = seconds
        self._save(finished=True)

    def _save(self, finished: bool = False) -> None:
        counts = {"episodes": self.episodes, "successes": int(self.successes)}
        update = counts | {"seconds": self.seconds, "finished": finished}
        schema.save(self._path, self._stored.model_copy(update=update))

    def _trim_curve(self) -> None:
        """Keep the rows that were counted. A kill or a full disk can leave one more, or a part."""
        content = read_bytes(self._curve, _MAX_CURVE_BYTES) if self._curve.exists() else b""
        rows = content.splitlines(keepends=True)[1 : 1 + self.episodes]
        write_atomically(self._curve, b"".join([_CURVE_HEADER, *rows]))


def _tie_to_setup(folder: Path, provenances: Mapping[str, Provenance]) -> None:
    """Note the set-up in the folder. Raises InputError if it already has another."""
    path = folder / _SETUP_FILE
    if not path.exists():
        groups = [as_group(layer, each.to_arrays()) for layer, each in provenances.items()]
        write_atomically(path, pack_arrays(dict(ChainMap(*groups))))
        return
    content = read_bytes(path, MIB)
    try:
        for layer, present in provenances.items():
            Provenance.from_arrays(take_group(unpack_arrays(content), layer)).require_fit(present)
    except InputError as error:
        raise InputError(
            f"{folder}: its unfinished learning cannot go on, as {error}. Choose a new folder."
        ) from None
