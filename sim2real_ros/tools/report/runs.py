"""Finds the runs below the paths that a user gives, and reads their digests.

A digest is the summary of a run's episodes and timing that is written beside its bags.
"""

import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from sim2real_ros.config.loaded import load_deployment
from sim2real_ros.core.disk import describe_os_error
from sim2real_ros.core.errors import InputError
from sim2real_ros.recording import run_folder
from sim2real_ros.recording.actions import Action
from sim2real_ros.recording.record_dir import find_record_dir
from sim2real_ros.recording.recorded_run import find_recording, is_deployment_file, may_be_run_of
from sim2real_ros.tools.report.credit import credit_episodes
from sim2real_ros.tools.report.digest_lines import DigestLine, RecordedEpisode, RunStatus
from sim2real_ros.tools.report.incidents import (
    RecordedIncident,
    describe_incident,
    incident_folders,
)
from sim2real_ros.tools.report.problems import digest_problems, file_problems
from sim2real_ros.tools.report.run_digest import read_digest

_MAX_FOLDER_DEPTH = 6
# A folder with either of these is a run, so that one which has lost its manifest is not overlooked.
_RUN_FILES = (run_folder.MANIFEST_FILE, run_folder.DIGEST_FILE)


@dataclass(frozen=True)
class Run:
    """One recorded run or incident, as `report` and `gate` read it.

    Attributes:
        lines: Its digest.
        episodes: In a run of `eval` the simulator's, and else the runtime's.
        end_points: The errors (m) at which the tool ended, likewise.
        actions: Its parameter changes, swaps, promotions, operator actions, states and faults.
        incidents: Its incidents; for an incident, that one itself.
        problems: What its recording lacks, as clauses.
    """

    folder: Path
    unit: str
    site: str
    simulated: bool
    lines: list[DigestLine]
    episodes: list[RecordedEpisode]
    end_points: list[tuple[float, float, float]]
    actions: list[Action]
    incidents: list[RecordedIncident]
    problems: list[str]

    @property
    def statuses(self) -> list[RunStatus]:
        """Each change of the guard's state, the live policy or the live residuals, in order."""
        return [status for line in self.lines for status in line.statuses]

    @property
    def is_incident(self) -> bool:
        """Whether this is an incident, and not a whole run."""
        return any(incident.folder == self.folder for incident in self.incidents)

    def policy_name(self, fingerprint: str) -> str:
        """Return the name of a bundle that ran, or "swapped in" if that was not recorded."""
        names = (line.names.get(fingerprint) for line in reversed(self.lines))
        return next(filter(None, names), "swapped in")

    def release_hash(self, part: str) -> str | None:
        """Return the start of the hash of one part of the release that ran, such as "limits"."""
        return self.lines[0].pins.get(part) if self.lines else None


def read_runs(paths: Iterable[Path], warn: Callable[[str], None]) -> list[Run]:
    """Read every run at or below `paths`, oldest first, and warn of all that they have lost.

    A deployment stands for all its runs. An unreadable run is left out with a warning. If none is
    readable, the first error is raised.
    """
    folders = dict.fromkeys(folder for path in paths for folder in _run_folders(path))
    runs: dict[Path, Run] = {}
    errors = []
    # A run comes before its incidents, whose episodes it holds too.
    for folder in sorted(folders):
        if folder.parent.name == run_folder.INCIDENTS_DIR and folder.parent.parent in runs:
            continue
        try:
            runs[folder] = _read_run(folder, warn)
        except InputError as error:
            errors.append(error)
        except OSError as error:
            errors.append(InputError(describe_os_error(error)))
    if not runs:
        raise errors[0]
    for unreadable in errors:
        warn(f"A run is left out. {unreadable}")
    for run in runs.values():
        for problem in run.problems:
            warn(f"{run.folder} is incomplete: {problem}.")
    ordered = sorted(runs.values(), key=_start_order)
    return list(_without_repeated_episodes(ordered))


def _start_order(run: Run) -> float:
    """Return about when a run began (s), in an order that a clock set back does not upset."""
    if origin := run_folder.read_origin(run.folder):
        return origin.order / 1e9
    return run.lines[0].began if run.lines else 0.0


def _run_folders(path: Path) -> list[Path]:
    if not path.exists():
        raise InputError(f"{path}: no such file or folder. Check the path.")
    if is_deployment_file(path):
        runs = _search(find_record_dir(load_deployment(path)), 1)
        if folders := [run for run in runs if may_be_run_of(run, path)]:
            return folders
    if folders := list(_search(path.resolve(), _MAX_FOLDER_DEPTH)):
        return folders
    if recording := find_recording(path):
        return [recording.folder]
    raise InputError(
        f"{path}: holds no run, down to {_MAX_FOLDER_DEPTH} folders deep. Give a folder with a "
        f"{run_folder.MANIFEST_FILE}, as 'up' and 'eval --record' make, or one above such folders."
    )


def _search(folder: Path, depth: int) -> Iterator[Path]:
    # Unlike Path.exists, this does not raise where access is denied.
    if any(os.path.exists(folder / name) for name in _RUN_FILES):  # noqa: PTH110
        yield folder.resolve()
    elif depth and folder.is_dir() and os.access(folder, os.R_OK | os.X_OK):
        found = [run for child in sorted(folder.iterdir()) for run in _search(child, depth - 1)]
        # A full disk may have left a run nothing but its name.
        if not found and run_folder.has_recorded_name(folder):
            yield folder.resolve()
        yield from found


def _read_run(folder: Path, warn: Callable[[str], None]) -> Run:
    manifest = run_folder.read_manifest(folder)
    lines = read_digest(folder, warn)
    actions = sorted(action for line in lines for action in line.actions)
    statuses = [status for line in lines for status in line.statuses]
    episodes = [episode for line in lines for episode in line.episodes]
    trials = [trial for line in lines for trial in line.trials]
    problems = [*digest_problems(folder, lines), *file_problems(folder)]
    if manifest.incident:
        incidents = [describe_incident(folder, actions)]
    else:
        incidents = [describe_incident(path, actions) for path in incident_folders(folder)]
        problems += [
            f"in the incident {x.folder.name}, {x.problem}" for x in incidents if x.problem
        ]
    return Run(
        folder=folder,
        unit=manifest.unit,
        site=manifest.site or "",
        simulated=manifest.simulated,
        lines=lines,
        episodes=credit_episodes(trials or episodes, statuses, actions),
        end_points=[t.end for t in trials if t.end] or [e.end for e in episodes if e.end],
        actions=actions,
        incidents=incidents,
        problems=problems,
    )


def _without_repeated_episodes(runs: list[Run]) -> Iterator[Run]:
    """Keep each episode once, although the incidents of one run may overlap."""
    seen: set[tuple[Path, float]] = set()
    for run in runs:
        if not (run.is_incident and run.folder.parent.name == run_folder.INCIDENTS_DIR):
            yield run
            continue
        new = [x for x in run.episodes if (run.folder.parent, x.time) not in seen]
        seen |= {(run.folder.parent, episode.time) for episode in new}
        yield replace(run, episodes=new, end_points=[x.end for x in new if x.end])
