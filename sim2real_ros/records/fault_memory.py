"""A fault, or an exit with the robot enabled, remembered on disk for the next start."""

import math
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

from sim2real_ros.errors import InputError
from sim2real_ros.files import schema
from sim2real_ros.safety.faults import Fault, Reason
from sim2real_ros.safety.machine import State


class _Remembered(schema.File):
    fault: str | None = None
    value: float | None = None
    limit: float | None = None


class FaultMemory:
    def __init__(self, path: Path) -> None:
        self._path = path
        # The guard must never wait for a disk.
        self._writer = ThreadPoolExecutor(max_workers=1)

    def recall(self) -> Fault | None:
        """A file that cannot be understood counts as an unclean exit."""
        if not self._path.exists():
            return None
        try:
            stored = schema.load(self._path, _Remembered)
            return Fault(Reason[stored.fault], stored.value, stored.limit) if stored.fault else None
        except (InputError, KeyError):
            return Fault(Reason.unclean_exit)

    def note(self, state: State, fault: Fault | None) -> Future[None]:
        """While the robot is enabled, the file says what would be true if the guard died now."""
        fault = Fault(Reason.unclean_exit) if state.enabled else fault
        stored = _Remembered(format=1)
        if fault:
            value = fault.value if fault.value is not None and math.isfinite(fault.value) else None
            stored = _Remembered(format=1, fault=fault.reason.name, value=value, limit=fault.limit)
        return self._writer.submit(schema.save, self._path, stored)

    def close(self) -> None:
        self._writer.shutdown()
