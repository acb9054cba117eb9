"""Watching the process that started a node: `sim2real up` or `ros2 launch`."""

import os
import time

_POLL_SECONDS = 0.05
_STAT_BYTES = 128
# The states of a process in /proc/PID/stat.
_ENDED_STATES = (b"Z", b"X")
_SUSPENDED_STATE = b"T"


class LauncherWatch:
    """Tells whether a process has `ended`, or has been suspended, as by Ctrl-Z.

    The process need not be the parent, since a launch prefix may come between. With no `pid`,
    neither ever happens.
    """

    def __init__(self, pid: int | None) -> None:
        self.ended = False
        self._suspended = False
        self._poll_at = 0.0
        self._stat: int | None = None
        if pid is not None:
            try:
                # An open file stays with its process, even if the id is used again.
                self._stat = os.open(f"/proc/{pid}/stat", os.O_RDONLY)
            except OSError:
                self.ended = True

    def poll(self) -> bool:
        """Update `ended`, and return whether the process was newly found suspended."""
        if self._stat is None or (now := time.monotonic()) < self._poll_at:
            return False
        self._poll_at = now + _POLL_SECONDS
        try:
            # The state follows the program's name, which is in brackets and may contain any.
            state = os.pread(self._stat, _STAT_BYTES, 0).rpartition(b") ")[2][:1]
        except ProcessLookupError:
            state = _ENDED_STATES[0]
        self.ended = state in _ENDED_STATES
        was_suspended, self._suspended = self._suspended, state == _SUSPENDED_STATE
        return self._suspended and not was_suspended
