"""The measured delay, remembered on disk so that the next start needs no probe."""

from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

from sim2real_ros.control.deployment import Delay
from sim2real_ros.control.setup import Setup
from sim2real_ros.errors import InputError
from sim2real_ros.files import schema
from sim2real_ros.files.disk import sha256

# A change of less than this (s) is not worth a write.
_NOTABLE = 0.002


class _Remembered(schema.File):
    delay: Delay | None = None
    robot: str | None = None


class DelayMemory:
    def __init__(self, path: Path, setup: Setup) -> None:
        """A file that cannot be understood, or is of another robot, costs only a probe."""
        connection = setup.deployment.model_dump_json(include={"robot", "control"})
        self._path, self._robot = path, sha256(f"{setup.path}{connection}".encode())
        # The policy must never wait for a disk.
        self._writer = ThreadPoolExecutor(max_workers=1)
        try:
            stored = schema.load(path, _Remembered)
        except InputError:
            stored = _Remembered(format=1)
        self.delay = stored.delay if stored.robot == self._robot else None

    def note(self, delay: float | None) -> Future[None] | None:
        """None forgets it. Gives the write, if one is needed."""
        known = self.delay
        if (delay == known) if delay is None or known is None else abs(delay - known) < _NOTABLE:
            return None
        self.delay = delay and round(delay, 4)
        stored = _Remembered(format=1, delay=self.delay, robot=self._robot)
        return self._writer.submit(schema.save, self._path, stored)

    def close(self) -> None:
        self._writer.shutdown()
