"""Keeps the recordings under one folder within a disk quota."""

import shutil
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from sim2real_ros.core import schema
from sim2real_ros.core.errors import InputError
from sim2real_ros.recording import run_folder
from sim2real_ros.recording.archive import RunManifest
from sim2real_ros.recording.bag_writer import is_being_written
from sim2real_ros.recording.run_folder import BAG_PATTERN, INCIDENTS_DIR, MANIFEST_FILE


def enforce_quota(record_dir: Path, quota: float) -> int:
    """Remove the oldest bags and failed attempts until `quota` (bytes) is met. Return the usage.

    The incident of a fault or snapshot, a bag that is being written, and anything outside a run
    folder are never removed.
    """
    runs = [manifest.parent for manifest in record_dir.glob(f"*/{MANIFEST_FILE}")]
    runs = [run for run in runs if not run.is_symlink() and _is_run(run)]
    seen: set[int] = set()
    total = sum(size for run in runs for size in _file_sizes(run, seen))
    if total <= quota:
        return total
    patterns = (BAG_PATTERN, f"{INCIDENTS_DIR}/*-{run_folder.ATTEMPT_INCIDENT}")
    removable = [folder for run in runs for pattern in patterns for folder in run.glob(pattern)]
    for folder in sorted(removable, key=_written_at):
        if total <= quota:
            break
        if not folder.is_symlink() and not any(map(is_being_written, folder.rglob("*.mcap"))):
            total -= sum(_file_sizes(folder, None))
            shutil.rmtree(folder, ignore_errors=True)
    return total


def _is_run(folder: Path) -> bool:
    """Return whether this is a run folder, and not an incident that a user has copied here."""
    try:
        return schema.load(folder / MANIFEST_FILE, RunManifest).incident is None
    except InputError:
        return False


def _file_sizes(folder: Path, seen: set[int] | None) -> Iterator[int]:
    """Yield the size of each file in a folder, in bytes.

    A hard-linked file counts once among the inodes in `seen`. With None it does not count, since
    removing one link frees nothing.
    """
    for path in folder.rglob("*"):
        # Another recorder may be removing files too.
        with suppress(OSError):
            status = path.lstat()
            is_new_inode = seen is not None and status.st_ino not in seen
            if path.is_file() and (status.st_nlink == 1 or is_new_inode):
                yield status.st_size
                if seen is not None:
                    seen.add(status.st_ino)


def _written_at(folder: Path) -> float:
    with suppress(OSError):
        return max((file.stat().st_mtime for file in folder.rglob("*.mcap")), default=0.0)
    return 0.0
