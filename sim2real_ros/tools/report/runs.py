"""Finds the runs below the paths that a user gives, and reads their digests.

A digest is the summary of a run's episodes and timing that is written beside its bags.
"""

import json
import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from pydantic import BaseModel, Field

from sim2real_ros.config.loaded import load_deployment
from sim2real_ros.core import schema
from sim2real_ros.core.disk import MIB, read_bytes
from sim2real_ros.core.errors import InputError
from sim2real_ros.recording.archive import RunManifest
from sim2real_ros.recording.digest import DIGEST_FORMAT, DigestWriter
from sim2real_ros.recording.recorded_run import find_recording
from sim2real_ros.recording.run_folder import DIGEST_FILE, MANIFEST_FILE
from sim2real_ros.sim.statistics import Trial

_MAX_FOLDER_DEPTH = 6
_MAX_DIGEST_BYTES = 256 * MIB
Finite = Annotated[float, Field(ge=-1e12, le=1e12)]
Count = Annotated[int, Field(ge=1)]
# Seconds since 1970, within the range of a date.
UnixTime = Annotated[float, Field(ge=0, le=1e11)]


class RecordedEpisode(BaseModel):
    """One episode in a run's digest: its outcome, and the policy and residual that ran it.

    Attributes:
        end: The tool's end point less its goal: x, y and z in m, in the root frame.
        policy: The bundle's fingerprint.
        versions: The versions of the task residual and the tracking residual; 0 is none.
    """

    time: UnixTime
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
        """The outcome alone, in the form that `summarise` takes."""
        return Trial(self.success, self.seconds, self.measures, self.fault, self.end)


class DigestLine(BaseModel):
    """One line of a run's `digest.jsonl`: the episodes and statistics of one stretch of the run.

    Attributes:
        policy: The fingerprint of the deployment's own bundle.
        name: That bundle's name.
        pins: The first characters of each release hash.
        episodes: The episodes as the runtime judged them.
        trials: The episodes as the simulator judged them, in a run of `eval`.
        clamps: How many commands each limit changed.
        latency: Histograms, as counts by milliseconds.
        residual: For each kind of correction: its ticks, its mean size and its largest.
    """

    time: UnixTime
    policy: str
    name: str
    pins: dict[str, str]
    episodes: list[RecordedEpisode]
    trials: list[RecordedEpisode]
    clamps: dict[str, int]
    latency: dict[str, dict[Finite, Count]]
    residual: dict[str, tuple[Count, Finite, Finite]]


@dataclass(frozen=True)
class Run:
    """One recorded run as `report` and `gate` read it: where it ran, and its digest.

    In a run of `eval`, `episodes` and `end_points` (errors in m) are the simulator's.
    """

    folder: Path
    unit: str
    site: str
    lines: list[DigestLine]
    episodes: list[RecordedEpisode]
    end_points: list[tuple[float, float, float]]
    simulated: bool

    def release_hash(self, part: str) -> str | None:
        """Return the start of the hash of one part of the release that ran, such as "limits"."""
        return self.lines[0].pins.get(part) if self.lines else None


def read_runs(paths: Iterable[Path], warn: Callable[[str], None]) -> list[Run]:
    """Read every run at or below `paths`, oldest first.

    An unreadable run is left out with a warning. If none is readable, the first error is raised.
    """
    runs = []
    errors = []
    for folder in dict.fromkeys(folder for path in paths for folder in _run_folders(path)):
        try:
            runs.append(_read_run(folder, warn))
        except InputError as error:
            errors.append(error)
    if not runs:
        raise errors[0]
    for problem in errors:
        warn(f"A run is left out. {problem}")
    return sorted(runs, key=lambda run: run.lines[0].time if run.lines else 0)


def _run_folders(path: Path) -> list[Path]:
    if not path.exists():
        raise InputError(f"{path}: no such file or folder. Check the path.")
    if folders := list(_search(path.resolve(), _MAX_FOLDER_DEPTH)):
        return folders
    if recording := find_recording(path):
        return [recording.folder]
    raise InputError(
        f"{path}: holds no run, down to {_MAX_FOLDER_DEPTH} folders deep. Give a folder with a "
        f"{MANIFEST_FILE}, as 'up' and 'eval --record' make, or one above such folders."
    )


def _search(folder: Path, depth: int) -> Iterator[Path]:
    # Unlike Path.exists, this does not raise where access is denied.
    if os.path.exists(folder / MANIFEST_FILE):  # noqa: PTH110
        yield folder.resolve()
    elif depth and folder.is_dir() and os.access(folder, os.R_OK | os.X_OK):
        for child in sorted(folder.iterdir()):
            yield from _search(child, depth - 1)


def _read_run(folder: Path, warn: Callable[[str], None]) -> Run:
    manifest = schema.load(folder / MANIFEST_FILE, RunManifest)
    path = folder / DIGEST_FILE
    texts = read_bytes(path, _MAX_DIGEST_BYTES).splitlines() if path.exists() else _digest(folder)
    parsed = [_parse_line(text, path) for text in texts if text.strip()]
    lines = [line for line in parsed if line]
    if damaged := len(parsed) - len(lines):
        warn(f"{path}: {damaged} damaged lines are left out.")
    episodes = [episode for line in lines for episode in line.episodes]
    trials = [trial for line in lines for trial in line.trials]
    ends = [t.end for t in trials if t.end] or [e.end for e in episodes if e.end]
    site = manifest.site or ""
    return Run(folder, manifest.unit, site, lines, trials or episodes, ends, manifest.simulated)


def _parse_line(text: bytes, path: Path) -> DigestLine | None:
    """Return the line, or None if it is damaged."""
    try:
        data = json.loads(text)
        if data["format"] != DIGEST_FORMAT:
            raise InputError(f"{path}: is of a later release. Upgrade sim2real_ros.")
        return DigestLine.model_validate(data)
    except (ValueError, KeyError, TypeError, RecursionError):
        return None


def _digest(folder: Path) -> Iterator[bytes]:
    """Compute the digest from the bags, for an incident or a run killed in its first seconds."""
    if recording := find_recording(folder):
        digest = DigestWriter(load_deployment(recording.deployment), recording.manifest.namespace)
        for message in recording.messages(digest.topics):
            digest.add(*message)
            yield (digest.take_line(closing=False) or "").encode()
        yield (digest.take_line(closing=True) or "").encode()
