"""A small file for the next start, written where no control loop waits for the disk."""

import math
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from sim2real_ros.config.deployment import Delay
from sim2real_ros.config.loaded import LoadedDeployment
from sim2real_ros.core import schema
from sim2real_ros.core.disk import sha256
from sim2real_ros.core.errors import InputError
from sim2real_ros.policy.bundle import Bundle
from sim2real_ros.safety.faults import Fault, Reason
from sim2real_ros.safety.states import GuardState


class RestartStore:
    # For the warning that it is not remembered.
    subject: str

    def __init__(self, path: Path, warn: Callable[[str], object]) -> None:
        self._path, self._warn = path, warn
        self._writer = ThreadPoolExecutor(max_workers=1)

    def _store(self, content: schema.FileSchema, or_else_empty: bool = False) -> None:
        """An empty file can be left even on a full disk."""

        def write() -> None:
            try:
                schema.save(self._path, content)
            except OSError as error:
                if or_else_empty:
                    with suppress(OSError):
                        self._path.write_bytes(b"")
                self._warn(f"a restart may not remember {self.subject}: {error}")

        self._writer.submit(write)

    def close(self) -> None:
        """Waits for what is still to be written."""
        self._writer.shutdown()


# A fault, or an exit with the robot enabled, remembered on disk for the next start.


class StoredFault(schema.FileSchema):
    fault: str | None = None
    value: float | None = None
    limit: float | None = None
    where: str | None = None


class FaultStore(RestartStore):
    subject = "the fault"

    def load(self) -> Fault | None:
        """A file that cannot be understood counts as an unclean exit."""
        if not self._path.exists():
            return None
        try:
            stored = schema.load(self._path, StoredFault)
            facts = (stored.value, stored.limit, stored.where)
            return Fault(Reason[stored.fault], *facts) if stored.fault else None
        except (InputError, KeyError):
            return Fault(Reason.unclean_exit)

    def save(self, state: GuardState, fault: Fault | None) -> None:
        """While the robot is enabled, the file says what would be true if the guard died now."""
        fault = Fault(Reason.unclean_exit) if state.enabled else fault
        stored = StoredFault(format=1)
        if fault:
            value, limit = map(_finite_or_none, (fault.value, fault.limit))
            name = fault.reason.name
            stored = StoredFault(format=1, fault=name, value=value, limit=limit, where=fault.where)
        self._store(stored, or_else_empty=fault is not None)


def _finite_or_none(number: float | None) -> float | None:
    return number if number is not None and math.isfinite(number) else None


# The measured delay, remembered on disk so that the next start needs no probe.


# A change of less than this (s) is not worth a write.
_NOTABLE = 0.002


class StoredDelay(schema.FileSchema):
    delay: Delay | None = None
    robot: str | None = None


class DelayStore(RestartStore):
    subject = "the delay"

    def __init__(self, path: Path, warn: Callable[[str], object], loaded: LoadedDeployment) -> None:
        """A file that cannot be understood, or is of another robot, costs only a probe."""
        super().__init__(path, warn)
        connection = loaded.deployment.model_dump_json(include={"robot", "control"})
        self._robot = sha256(f"{loaded.path}{connection}".encode())
        try:
            stored = schema.load(path, StoredDelay)
        except InputError:
            stored = StoredDelay(format=1)
        self.delay = stored.delay if stored.robot == self._robot else None

    def save(self, delay: float | None) -> None:
        """None forgets it."""
        known = self.delay
        if (delay == known) if delay is None or known is None else abs(delay - known) < _NOTABLE:
            return
        self.delay = delay and round(delay, 4)
        self._store(StoredDelay(format=1, delay=self.delay, robot=self._robot))


# Which policy was last live, remembered on disk so that the next start can say so.


class StoredPolicy(schema.FileSchema):
    policy: str
    fingerprint: str


class LivePolicyStore(RestartStore):
    subject = "the policy"

    def __init__(self, path: Path, warn: Callable[[str], object]) -> None:
        """`recalled` is None if there is no file that can be understood."""
        super().__init__(path, warn)
        try:
            self.previous: StoredPolicy | None = schema.load(path, StoredPolicy)
        except InputError:
            self.previous = None
        self._stored = self.previous

    def save(self, bundle: Bundle) -> None:
        live = StoredPolicy(format=1, policy=str(bundle.folder), fingerprint=bundle.fingerprint)
        if live != self._stored:
            self._stored = live
            self._store(live)
