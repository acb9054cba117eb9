"""The measured delay, remembered on disk so that the next start needs no probe."""

from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

from sim2real_ros.control.deployment import Delay
from sim2real_ros.errors import InputError
from sim2real_ros.files import schema

# A change of less than this (s) is not worth a write.
_NOTABLE = 0.002


class _Remembered(schema.File):
    delay: Delay | None = None


class DelayMemory:
    def __init__(self, path: Path) -> None:
        """A file that cannot be understood costs only a probe."""
        self._path = path
        # The policy must never wait for a disk.
        self._writer = ThreadPoolExecutor(max_workers=1)
        try:
            self.delay = schema.load(path, _Remembered).delay
        except InputError:
            self.delay = None

    def note(self, delay: float | None) -> Future[None] | None:
        """None forgets it. Gives the write, if one is needed."""
        near = None not in (delay, self.delay) and abs((delay or 0) - (self.delay or 0)) < _NOTABLE
        if near or delay == self.delay:
            return None
        self.delay = delay and round(delay, 4)
        stored = _Remembered(format=1, delay=self.delay)
        return self._writer.submit(schema.save, self._path, stored)

    def close(self) -> None:
        self._writer.shutdown()
