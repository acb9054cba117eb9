"""A recorded run as a script reads it, through the readers of `report` and `replay`."""

import math
import warnings
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from sim2real_ros.core.errors import InputError
from sim2real_ros.recording.recorded_run import find_recording
from sim2real_ros.tools.report import runs
from sim2real_ros.tools.report.digest_lines import RecordedEpisode
from sim2real_ros.tools.report.incidents import RecordedIncident
from sim2real_ros.tools.scripting.ticks import read_ticks


@dataclass(frozen=True)
class RunEpisode:
    """One episode of a run.

    Attributes:
        time: Its end, in s since 1970.
        seconds: Its cycle time.
        fault: The name of the fault that ended it, if one did.
        measures: Such as `peak_force_n` and `error_m`, each with its unit in its name.
        policy: The name of the bundle that it is credited to.
        fingerprint: That bundle's fingerprint.
    """

    time: float
    success: bool
    seconds: float
    fault: str | None
    measures: dict[str, float | None]
    policy: str
    fingerprint: str


@dataclass(frozen=True)
class RunEvent:
    """One entry of a run's timeline, at a `time` in s since 1970."""

    time: float
    kind: str
    text: str
    details: dict[str, Any]


@dataclass(frozen=True)
class Run:
    """A recorded run or incident. `problems` says what its recording lacks."""

    folder: Path
    unit: str
    site: str
    simulated: bool
    episodes: list[RunEpisode] = field(repr=False)
    incidents: list[RecordedIncident] = field(repr=False)
    timeline: list[RunEvent] = field(repr=False)
    problems: list[str]

    def ticks(self, start: float = -math.inf, end: float = math.inf) -> dict[str, NDArray[Any]]:
        """Read the ticks from `start` to `end` (s since 1970) from the bags, as arrays by name."""
        if (recording := find_recording(self.folder)) is None:
            raise InputError(f"{self.folder}: is no longer a run. Read it again where it is now.")
        return read_ticks(recording, start, end)


def read_run(path: str | Path) -> Run:
    """Read one run or incident. Raise InputError if `path` is none, or is above several."""
    first, *others = read_runs(path)
    if others:
        raise InputError(f"{path}: holds {1 + len(others)} runs. Give one, or use read_runs.")
    return first


def read_runs(path: str | Path) -> list[Run]:
    """Read every run at or below `path`, oldest first. Warn of what cannot be read."""
    return [_public_run(run) for run in runs.read_runs([Path(path)], warnings.warn)]


def _public_run(run: runs.Run) -> Run:
    episodes = [_public_episode(x, run.policy_name(x.policy)) for x in run.episodes]
    timeline = [RunEvent(x.time / 1e9, x.kind, x.text, x.details) for x in run.actions]
    return Run(
        run.folder,
        run.unit,
        run.site,
        run.simulated,
        episodes,
        run.incidents,
        timeline,
        run.problems,
    )


def _public_episode(episode: RecordedEpisode, policy: str) -> RunEpisode:
    outcome = episode.model_dump(include={"time", "success", "seconds", "fault", "measures"})
    return RunEpisode(**outcome, policy=policy, fingerprint=episode.policy)
