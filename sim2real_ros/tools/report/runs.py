"""Finding runs below the paths that a user gives, and reading their digests."""

import json
import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from pydantic import BaseModel, Field, ValidationError

from sim2real_ros.config.loaded import load_deployment
from sim2real_ros.core import schema
from sim2real_ros.core.disk import MIB, read_bytes
from sim2real_ros.core.errors import InputError
from sim2real_ros.recording.archive import RunManifest
from sim2real_ros.recording.digest import DIGEST_FORMAT, DigestWriter
from sim2real_ros.recording.recorded_run import find_recording
from sim2real_ros.recording.run_folder import DIGEST_FILE, MANIFEST_FILE
from sim2real_ros.sim.statistics import Trial

_DEEPEST, _LARGEST_DIGEST = 6, 256 * MIB
Finite = Annotated[float, Field(ge=-1e12, le=1e12)]
# In s since 1970, within what a date can be.
Time = Annotated[float, Field(ge=0, le=1e11)]


class RecordedEpisode(BaseModel):
    """`versions` are those of the task's and the joints' residual; 0 is none."""

    time: Time
    success: bool
    seconds: Finite
    fault: str | None
    measures: dict[str, float | None]
    end: tuple[Finite, Finite, Finite] | None
    policy: Annotated[str, Field(pattern="^[0-9a-f]+$")]
    search: bool
    versions: tuple[int, int]

    @property
    def trial(self) -> Trial:
        return Trial(self.success, self.seconds, self.measures, self.fault, self.end)


class DigestLine(BaseModel):
    time: Time
    policy: str
    name: str
    pins: dict[str, str]
    episodes: list[RecordedEpisode]
    trials: list[RecordedEpisode]
    clamps: dict[str, int]
    latency: dict[str, dict[Finite, Annotated[int, Field(ge=1)]]]
    residual: dict[str, tuple[Annotated[int, Field(ge=1)], Finite, Finite]]


@dataclass(frozen=True)
class Run:
    """Its `episodes` are as the simulator judged them, if it is a run of `eval`."""

    folder: Path
    unit: str
    site: str
    lines: list[DigestLine]
    episodes: list[RecordedEpisode]
    end_points: list[tuple[float, float, float]]
    simulated: bool

    def release_hash(self, name: str) -> str | None:
        return self.lines[0].pins.get(name) if self.lines else None


def read_runs(paths: Iterable[Path], warn: Callable[[str], None]) -> list[Run]:
    """Oldest first. One that cannot be read is left out with a warning, if any other can be."""
    runs, problems = [], []
    for folder in dict.fromkeys(each for path in paths for each in _folders(path)):
        try:
            runs.append(_read(folder, warn))
        except InputError as error:
            problems.append(error)
    if not runs:
        raise problems[0]
    for problem in problems:
        warn(f"A run is left out. {problem}")
    return sorted(runs, key=lambda run: run.lines[0].time if run.lines else 0)


def _folders(path: Path) -> list[Path]:
    if not path.exists():
        raise InputError(f"{path}: no such file or folder. Check the path.")
    found = list(_below(path.resolve(), _DEEPEST))
    if not found and (recording := find_recording(path)):
        return [recording.folder]
    if not found:
        raise InputError(
            f"{path}: holds no run, down to {_DEEPEST} folders deep. Give a folder with a "
            f"{MANIFEST_FILE}, as 'up' and 'eval --record' make, or one above such folders."
        )
    return found


def _below(folder: Path, depth: int) -> Iterator[Path]:
    if os.path.exists(folder / MANIFEST_FILE):  # noqa: PTH110 (it does not raise where access is denied)
        yield folder.resolve()
    elif depth and folder.is_dir() and os.access(folder, os.R_OK | os.X_OK):
        for each in sorted(folder.iterdir()):
            yield from _below(each, depth - 1)


def _read(folder: Path, warn: Callable[[str], None]) -> Run:
    manifest, path = schema.load(folder / MANIFEST_FILE, RunManifest), folder / DIGEST_FILE
    texts = read_bytes(path, _LARGEST_DIGEST).splitlines() if path.exists() else _digested(folder)
    found = [_line(text, path) for text in texts if text.strip()]
    if len(lines := [each for each in found if each]) < len(found):
        warn(f"{path}: {len(found) - len(lines)} damaged lines are left out.")
    own = [each for line in lines for each in line.episodes]
    judged = [each for line in lines for each in line.trials]
    ends = [x.end for x in judged if x.end] or [x.end for x in own if x.end]
    return Run(
        folder, manifest.unit, manifest.site or "", lines, judged or own, ends, manifest.simulated
    )


def _line(text: bytes, path: Path) -> DigestLine | None:
    try:
        data = json.loads(text)
        if data["format"] != DIGEST_FORMAT:
            raise InputError(f"{path}: is of a later release. Upgrade sim2real_ros.")
        return DigestLine.model_validate(data)
    except (ValidationError, ValueError, KeyError, TypeError, RecursionError):
        return None


def _digested(folder: Path) -> Iterator[bytes]:
    """An incident has no digest, nor has a run that was killed in its first seconds."""
    if recording := find_recording(folder):
        digest = DigestWriter(load_deployment(recording.deployment), recording.manifest.namespace)
        for message in recording.messages(digest.topics):
            digest.add(*message)
            yield (digest.take_line(closing=False) or "").encode()
        yield (digest.take_line(closing=True) or "").encode()
