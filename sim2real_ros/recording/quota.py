"""Removes a deployment's oldest recordings, to stay within its quota or to make room."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from sim2real_ros.core.errors import InputError
from sim2real_ros.recording import run_folder
from sim2real_ros.recording.bag_reader import BagFile
from sim2real_ros.recording.bag_writer import is_being_written
from sim2real_ros.recording.ownership import RunOwner, recorded_bag_files, recorded_setup_files
from sim2real_ros.recording.run_folder import BAG_PATTERN, DIGEST_FILE, SETUP_DIR


@dataclass(frozen=True)
class _Recording:
    """A `run`, or one of its incidents, with the files of each bag that the recorder wrote."""

    run: Path
    incident: run_folder.IncidentFolder | None
    bags: list[list[Path]]

    @property
    def folder(self) -> Path:
        return self.incident.folder if self.incident else self.run

    @property
    def files(self) -> list[Path]:
        """The files that count towards the quota."""
        bag_files = [file for bag in self.bags for file in bag]
        return [*bag_files, *(self.folder / SETUP_DIR).rglob("*"), self.folder / DIGEST_FILE]

    @property
    def is_failed_attempt(self) -> bool:
        """Whether it is the incident of a failed attempt, under the name that it was given."""
        if self.incident is None or self.incident.time is None:
            return False
        return self.incident.reason == run_folder.ATTEMPT_INCIDENT


def enforce_quota(record_dir: Path, owner: RunOwner, quota: float) -> int:
    """Remove the owner's oldest bags and failed attempts until they fit. Return the usage.

    Sizes are in bytes. The incident of a fault or snapshot, a bag that is being written, and
    whatever the owner's recorder did not write are never removed.
    """
    runs = [_list_recordings(run) for run in owner.list_runs(record_dir)]
    total = total_size(file for run in runs for recording in run for file in recording.files)
    removals = _remove_in_order(runs)
    while total > quota and (freed := next(removals, None)) is not None:
        total -= freed
    return total


def remove_oldest(record_dir: Path, owner: RunOwner) -> bool:
    """Remove the owner's oldest bag or failed attempt. Return whether there was one."""
    runs = map(_list_recordings, owner.list_runs(record_dir))
    return next(_remove_in_order(runs), None) is not None


def total_size(paths: Iterable[Path]) -> int:
    """Add up the sizes of the files among `paths`, in bytes. Hard links to one file count once."""
    sizes = {}
    for path in paths:
        # Another recorder may be removing files too.
        with suppress(OSError):
            if path.is_file():
                status = path.lstat()
                sizes[status.st_ino] = status.st_size
    return sum(sizes.values())


def _list_recordings(run: Path) -> list[_Recording]:
    stamped = run_folder.read_origin(run) is not None
    incidents = [
        incident
        for incident in run_folder.list_incidents(run)
        if incident.folder.resolve().is_relative_to(run.resolve())
    ]
    recordings = []
    for incident in (None, *incidents):
        folders = sorted((incident.folder if incident else run).glob(BAG_PATTERN))
        bags = (recorded_bag_files(folder, stamped) for folder in folders)
        recordings.append(_Recording(run, incident, [bag for bag in bags if bag]))
    return recordings


def _remove_in_order(runs: Iterable[list[_Recording]]) -> Iterator[int]:
    """At each step remove one bag, or one failed attempt, and yield the bytes that were freed."""
    for recordings in runs:
        removable = [
            (recording, bag)
            for recording in recordings
            if recording.incident is None or recording.is_failed_attempt
            for bag in recording.bags
        ]
        for recording, bag in sorted(removable, key=lambda entry: _first_message_time(entry[1][0])):
            if is_being_written(bag[0]):
                continue
            freed = _remove_files(bag, recording.folder)
            if recording.incident:
                setup = recorded_setup_files(recording.folder, recording.run)
                freed += _remove_files(setup, recording.folder.parent)
            if not bag[0].exists():
                yield freed


def _first_message_time(file: Path) -> int:
    """Return when a bag begins (ns). Within a run this clock is steady, unlike a file's times."""
    with suppress(InputError, OSError):
        for message in BagFile(file).messages():
            return message.time
    return 0


def _remove_files(files: list[Path], top: Path) -> int:
    """Remove files, and the folders below `top` that this empties. Return the bytes freed."""
    freed = 0
    for file in files:
        with suppress(OSError):
            status = file.lstat()
            file.unlink()
            freed += status.st_size if status.st_nlink == 1 else 0
        with suppress(OSError):
            for folder in file.relative_to(top).parents[:-1]:
                (top / folder).rmdir()
    return freed
