"""Keeping the recordings below one folder within a size."""

import shutil
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from sim2real_ros.core import schema
from sim2real_ros.core.errors import InputError
from sim2real_ros.recording.archive import RunManifest
from sim2real_ros.recording.bag_writer import is_being_written
from sim2real_ros.recording.run_folder import (
    ATTEMPT_INCIDENT,
    BAG_PATTERN,
    INCIDENTS_DIR,
    MANIFEST_FILE,
)


def enforce_quota(record_dir: Path, quota: float) -> int:
    """Remove the oldest bags and failed attempts; gives the bytes that are left.

    It never removes the incident of a fault or a snapshot, a bag that is being written, or anything
    outside a run folder.
    """
    runs = [manifest.parent for manifest in record_dir.glob(f"*/{MANIFEST_FILE}")]
    runs = [run for run in runs if not run.is_symlink() and _is_run(run)]
    seen: set[int] = set()
    total = sum(size for run in runs for size in _sizes(run, seen))
    if total <= quota:
        return total
    spare = [
        each
        for run in runs
        for p in (BAG_PATTERN, f"{INCIDENTS_DIR}/*-{ATTEMPT_INCIDENT}")
        for each in run.glob(p)
    ]
    for folder in sorted(spare, key=_written_at):
        if total <= quota:
            break
        if not folder.is_symlink() and not any(map(is_being_written, folder.rglob("*.mcap"))):
            total -= sum(_sizes(folder, None))
            shutil.rmtree(folder, ignore_errors=True)
    return total


def _is_run(folder: Path) -> bool:
    """And no incident that someone has put here to keep it."""
    try:
        return schema.load(folder / MANIFEST_FILE, RunManifest).incident is None
    except InputError:
        return False


def _sizes(folder: Path, seen: set[int] | None) -> Iterator[int]:
    """A file with several links counts once; with no `seen`, not at all."""
    for path in folder.rglob("*"):
        # Another recorder may be tidying too.
        with suppress(OSError):
            status = path.lstat()
            if path.is_file() and (
                status.st_nlink == 1 or not (seen is None or status.st_ino in seen)
            ):
                yield status.st_size
                if seen is not None:
                    seen.add(status.st_ino)


def _written_at(folder: Path) -> float:
    with suppress(OSError):
        return max((file.stat().st_mtime for file in folder.rglob("*.mcap")), default=0.0)
    return 0.0
