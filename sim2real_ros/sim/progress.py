"""How far a lock-step learning has come: its curve, and what it takes to go on after a break."""

import csv
from collections.abc import Mapping
from pathlib import Path

from sim2real_ros.core import schema
from sim2real_ros.core.disk import make_empty_folder
from sim2real_ros.core.errors import InputError
from sim2real_ros.core.schema import Count, NonNegative, Sha256
from sim2real_ros.residual.weights import JOINTS_LAYER, TASK_LAYER, Weights
from sim2real_ros.sim.statistics import Trial

CURVE_FILE, _FILE = "curve.csv", "learning.yaml"
_COLUMNS = (
    "robot_s",
    "success",
    "cycle_s",
    "error",
    "fault",
    "residual_version",
    "tracking_version",
)


class _Stored(schema.FileSchema):
    base: Sha256
    learners: list[str]
    seconds: NonNegative = 0.0
    episodes: Count = 0
    successes: Count = 0
    finished: bool = False


class LearningProgress:
    def __init__(self, folder: Path, base: str, learners: list[str]) -> None:
        """The `folder` must be empty, unless the same learning was cut short in it."""
        self._path, self._curve = folder / _FILE, folder / CURVE_FILE
        self._stored = fresh = _Stored(format=1, base=base, learners=learners)
        found = schema.load(self._path, _Stored) if self._path.exists() else None
        if found is None or found.finished:
            make_empty_folder(folder)
        elif (found.base, found.learners) != (base, learners):
            raise InputError(
                f"{folder}: holds an unfinished learning of another policy or learner. "
                "Choose a new folder."
            )
        self._stored = stored = found or fresh
        self.seconds, self.episodes, self.successes = (
            stored.seconds,
            stored.episodes,
            stored.successes,
        )
        self._save()
        if not self._curve.exists():
            self._append(_COLUMNS)

    def add(self, seconds: float, trial: Trial, live: Mapping[str, Weights | None]) -> None:
        self.seconds, self.episodes = seconds, self.episodes + 1
        self.successes += trial.success
        error = trial.measures.get("error_m", trial.measures.get("velocity_rmse"))
        versions = [
            each.version if (each := live.get(layer)) else 0 for layer in (TASK_LAYER, JOINTS_LAYER)
        ]
        times = round(seconds, 3), int(trial.success), round(trial.seconds, 3)
        self._append((*times, error, trial.fault, *versions))
        self._save()

    def finish(self, seconds: float) -> None:
        self.seconds = seconds
        self._save(finished=True)

    def _save(self, finished: bool = False) -> None:
        counts = {"episodes": self.episodes, "successes": int(self.successes)}
        update = counts | {"seconds": self.seconds, "finished": finished}
        schema.save(self._path, self._stored.model_copy(update=update))

    def _append(self, row: tuple[object, ...]) -> None:
        with self._curve.open("a", newline="") as stream:
            csv.writer(stream).writerow(row)
