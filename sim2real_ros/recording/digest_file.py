"""Appends lines to a run's digest, and keeps those that a full disk refuses for later."""

from collections import deque
from contextlib import suppress
from pathlib import Path

from sim2real_ros.core.disk import MIB, is_disk_full
from sim2real_ros.recording.disk_room import Reserve
from sim2real_ros.recording.losses import LossLog, describe_cause
from sim2real_ros.recording.run_folder import DIGEST_FILE

# Room for some minutes of lines.
_RESERVE_BYTES = MIB // 16
# The reserve is given up in steps of this size.
_BLOCK_BYTES = 4096
# More than a day of lines.
_MAX_WAITING_LINES = 10_000


class DigestFile:
    """A run's digest. A disk error is never raised, but noted in `losses`. Times are in ns."""

    def __init__(self, run: Path, losses: LossLog) -> None:
        self._path, self._losses = run / DIGEST_FILE, losses
        self._reserve = Reserve(run)
        self._reserve.grow(_RESERVE_BYTES)
        self._waiting: deque[str] = deque()
        self._failed_at: int | None = None
        self._cause = ""

    def append(self, line: str | None, now: int) -> None:
        """Write the lines that wait, and then this one."""
        if line and len(self._waiting) < _MAX_WAITING_LINES:
            self._waiting.append(line)
        elif line:
            self._losses.add("digest", self._cause, now, now, 1)
        while self._waiting:
            try:
                self._write(self._waiting[0])
                self._waiting.popleft()
            except OSError as error:
                if is_disk_full(error) and self._reserve.shrink(self._reserve.size - _BLOCK_BYTES):
                    continue
                if self._failed_at is None:
                    self._failed_at, self._cause = now, describe_cause(error)
                    self._losses.add("digest", self._cause, now, now)
                return
        if self._failed_at is not None:
            self._losses.discard("digest", self._failed_at)
            self._failed_at = None
        self._reserve.grow(_RESERVE_BYTES)

    def close(self, now: int) -> None:
        """Free the reserve, and note how many lines were never written."""
        self._reserve.close()
        if self._failed_at is not None:
            self._losses.add("digest", self._cause, self._failed_at, now, len(self._waiting))

    def _write(self, line: str) -> None:
        """Append a line whole or not at all."""
        size = self._path.stat().st_size if self._path.exists() else 0
        try:
            with self._path.open("ab+") as stream:
                # A kill may have left the last line without its newline.
                stream.seek(max(size - 1, 0))
                stream.write((b"" if stream.read(1) in b"\n" else b"\n") + line.encode())
        except OSError:
            with suppress(OSError), self._path.open("r+b") as stream:
                stream.truncate(size)
            raise
