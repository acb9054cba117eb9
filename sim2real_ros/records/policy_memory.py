"""Which policy was last live, remembered on disk so that the next start can say so."""

from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

from sim2real_ros.errors import InputError
from sim2real_ros.files import schema
from sim2real_ros.policy.bundle import Bundle


class LastLive(schema.File):
    policy: str
    fingerprint: str


class PolicyMemory:
    def __init__(self, path: Path) -> None:
        """`recalled` is None if there is no file that can be understood."""
        self._path = path
        # The policy must never wait for a disk.
        self._writer = ThreadPoolExecutor(max_workers=1)
        try:
            self.recalled: LastLive | None = schema.load(path, LastLive)
        except InputError:
            self.recalled = None
        self._stored = self.recalled

    def note(self, bundle: Bundle) -> Future[None] | None:
        """Gives the write, if one is needed."""
        live = LastLive(format=1, policy=str(bundle.folder), fingerprint=bundle.fingerprint)
        if live == self._stored:
            return None
        self._stored = live
        return self._writer.submit(schema.save, self._path, live)

    def close(self) -> None:
        self._writer.shutdown()
