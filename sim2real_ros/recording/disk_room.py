"""Keeps room on the disk for an incident, whoever else fills it."""

import errno
import os
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import IO

from sim2real_ros.core.disk import MIB, is_disk_full
from sim2real_ros.recording.bag_writer import BagWriter
from sim2real_ros.recording.ownership import RunOwner
from sim2real_ros.recording.quota import remove_oldest, total_size
from sim2real_ros.recording.run_folder import SETUP_DIR

# Beside its set-up and messages an incident needs an index, small files and part-used blocks.
_OVERHEAD_BYTES = MIB // 4
# The reserve is this much larger than the estimate of an incident.
_RESERVE_FACTOR = 1.5
# A disk that refuses a write though it has this much to spare is not helped by removing bags.
_AMPLE_BYTES = 16 * MIB


class Reserve:
    """Room on a folder's disk, held by a file with no name, so that a kill frees it too."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._file: IO[bytes] | None = None
        self.size = 0

    def grow(self, size: float) -> None:
        """Hold this many bytes, or as many as the disk has."""
        if size <= self.size:
            return
        with suppress(OSError):
            wanted = min(round(size), self.size + free_bytes(self._folder))
            self._file = self._file or tempfile.TemporaryFile(dir=self._folder)  # noqa: SIM115
            # Even a call that fails may take some blocks.
            try:
                os.posix_fallocate(self._file.fileno(), 0, wanted)
                self.size = wanted
            finally:
                os.ftruncate(self._file.fileno(), self.size)

    def shrink(self, size: float) -> bool:
        """Hold no more than this many bytes. Return whether that freed any."""
        size = max(round(size), 0)
        if self._file is None or size >= self.size:
            return False
        self.size = size
        with suppress(OSError):
            os.ftruncate(self._file.fileno(), self.size)
        return True

    def close(self) -> None:
        """Free all that is held."""
        if self._file:
            self._file.close()
        self._file, self.size = None, 0


class IncidentRoom:
    """The room for a run's next fault or snapshot: a reserve, and after that the oldest bags."""

    def __init__(self, run: Path) -> None:
        self._run = run
        self._reserve = Reserve(run)
        self._setup_bytes = 0
        self._compression = 1.0

    def measure_compression(self, bag: BagWriter) -> None:
        """Take in how many bytes a byte of a message needs in a bag that has just been flushed."""
        if bag.content_bytes > _OVERHEAD_BYTES:
            self._compression = bag.size / bag.content_bytes

    def reserve(self, content_bytes: float) -> None:
        """Hold room for an incident whose messages have this size."""
        # The set-up grows with each swap.
        self._setup_bytes = total_size((self._run / SETUP_DIR).rglob("*"))
        wanted = _RESERVE_FACTOR * self._estimate(content_bytes)
        self._reserve.grow(wanted)
        # A burst of messages must not leave a large reserve for good.
        self._reserve.shrink(4 * wanted)

    def has_room(self, content_bytes: float) -> bool:
        """Return whether an incident whose messages have this size fits in the free room."""
        return free_bytes(self._run) >= self._estimate(content_bytes)

    def make_room(self, error: Exception) -> bool:
        """Free some room after a write has failed. Return whether to try that write again."""
        if is_disk_full(error) and self._reserve.shrink(0):
            return True
        owner = RunOwner.of_run(self._run)
        if owner is None:
            return False
        return remove_oldest_for(error, self._run.parent, owner, self._setup_bytes)

    def close(self) -> None:
        """Free the reserve."""
        self._reserve.close()

    def _estimate(self, content_bytes: float) -> float:
        return self._setup_bytes + self._compression * content_bytes + _OVERHEAD_BYTES


def remove_oldest_for(error: Exception, record_dir: Path, owner: RunOwner, size: int) -> bool:
    """Remove the owner's oldest bag if that may cure an error in writing a file of `size` bytes.

    Return whether one was removed.
    """
    # A user's share of a disk may be used up while the disk has room.
    share_used = isinstance(error, OSError) and error.errno == errno.EDQUOT
    no_room = is_disk_full(error) and free_bytes(record_dir) < size + _AMPLE_BYTES
    return (share_used or no_room) and remove_oldest(record_dir, owner)


def free_bytes(folder: Path) -> int:
    """Return the free room on a folder's disk, or 0 if the folder cannot be reached."""
    try:
        return shutil.disk_usage(folder).free
    except OSError:
        return 0
