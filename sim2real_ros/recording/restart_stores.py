"""Small files that carry a fault, the measured delay and the live policy over a restart."""

import math
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from typing_extensions import override

from sim2real_ros.config.deployment import Delay
from sim2real_ros.config.loaded import LoadedDeployment
from sim2real_ros.core import schema
from sim2real_ros.core.disk import overwrite_in_place, sha256
from sim2real_ros.core.errors import InputError
from sim2real_ros.policy.bundle import Bundle
from sim2real_ros.safety.faults import Fault, Reason
from sim2real_ros.safety.states import GuardState

# A smaller change of the delay is not worth a write.
_MIN_DELAY_CHANGE_S = 0.002


class RestartStore:
    """One small YAML file, written on a thread so that no control loop waits for the disk."""

    # What the file holds, for the warning that it could not be written.
    subject: str

    def __init__(self, path: Path, warn: Callable[[str], object]) -> None:
        self._path, self._warn = path, warn
        self._writer = ThreadPoolExecutor(max_workers=1)
        # Start the thread now, so that it gets the node's priority and no tick waits for its start.
        self._writer.submit(lambda: None)

    def _store(self, content: schema.FileSchema) -> None:
        """Write in the background."""

        def write() -> None:
            try:
                self._write(content)
            except OSError as error:
                self._warn(f"a restart may not remember {self.subject}: {error}")

        self._writer.submit(write)

    def _write(self, content: schema.FileSchema) -> None:
        schema.save(self._path, content)

    def close(self) -> None:
        """Wait until everything is written."""
        self._writer.shutdown()


class StoredFault(schema.FileSchema):
    """The file of a FaultStore. `fault` is the reason's name, or None after a clean exit."""

    fault: str | None = None
    value: float | None = None
    limit: float | None = None
    where: str | None = None


def read_fault(path: Path) -> Fault | None:
    """Return the fault in a FaultStore's file. An unreadable file counts as an unclean exit."""
    if not path.exists():
        return None
    try:
        stored = schema.load(path, StoredFault)
        details = (stored.value, stored.limit, stored.where)
        return Fault(Reason[stored.fault], *details) if stored.fault else None
    except (InputError, KeyError):
        return Fault(Reason.unclean_exit)


class FaultStore(RestartStore):
    """Remembers a fault, or an exit with the robot enabled, for the guard's next start."""

    subject = "the fault"

    def load(self) -> Fault | None:
        """Return the stored fault, if there is one."""
        return read_fault(self._path)

    def save(self, state: GuardState, fault: Fault | None) -> None:
        """Store the fault. While the robot is enabled, store an unclean exit, in case of a kill."""
        fault = Fault(Reason.unclean_exit) if state.enabled else fault
        stored = StoredFault(format=1)
        if fault:
            value, limit = map(_finite_or_none, (fault.value, fault.limit))
            name = fault.reason.name
            stored = StoredFault(format=1, fault=name, value=value, limit=limit, where=fault.where)
        self._store(stored)

    @override
    def _write(self, content: schema.FileSchema) -> None:
        """On a full disk, overwrite the file within the block that it already has.

        If it has none, it is left empty, which is an unclean exit, or is removed for a clean one.
        """
        try:
            super()._write(content)
        except OSError as error:
            try:
                overwrite_in_place(self._path, content.model_dump_json(exclude_none=True).encode())
            except OSError:
                if content != StoredFault(format=1):
                    self._path.write_bytes(b"")
                    raise error from None
                self._path.unlink(missing_ok=True)


def _finite_or_none(number: float | None) -> float | None:
    return number if number is not None and math.isfinite(number) else None


class StoredDelay(schema.FileSchema):
    """The file of a DelayStore. `robot` is a hash of the connection that had this `delay` (s)."""

    delay: Delay | None = None
    robot: str | None = None


class DelayStore(RestartStore):
    """Remembers the measured round-trip `delay` (s), so that the next start needs no probe."""

    subject = "the delay"

    def __init__(self, path: Path, warn: Callable[[str], object], loaded: LoadedDeployment) -> None:
        """`delay` starts as None if the file is unreadable or was written for another robot."""
        super().__init__(path, warn)
        connection = loaded.deployment.model_dump_json(include={"robot", "control"})
        self._robot = sha256(f"{loaded.path}{connection}".encode())
        try:
            stored = schema.load(path, StoredDelay)
        except InputError:
            stored = StoredDelay(format=1)
        self.delay = stored.delay if stored.robot == self._robot else None

    def save(self, delay: float | None) -> None:
        """Store a delay (s) if it has changed enough. None forgets the stored delay."""
        known = self.delay
        close = delay is not None and known is not None and abs(delay - known) < _MIN_DELAY_CHANGE_S
        if close or delay == known:
            return
        self.delay = delay and round(delay, 4)
        self._store(StoredDelay(format=1, delay=self.delay, robot=self._robot))


class StoredPolicy(schema.FileSchema):
    """The file of a LivePolicyStore. `policy` is the bundle's folder."""

    policy: str
    fingerprint: str
    on_probation: bool | None = None


class LivePolicyStore(RestartStore):
    """Remembers which policy was last live, so that the next start can report it."""

    subject = "the policy"

    def __init__(self, path: Path, warn: Callable[[str], object]) -> None:
        """`previous` is the last run's policy, or None if the file is missing or unreadable."""
        super().__init__(path, warn)
        try:
            self.previous: StoredPolicy | None = schema.load(path, StoredPolicy)
        except InputError:
            self.previous = None
        self._stored = self.previous

    def save(self, bundle: Bundle, on_probation: bool = False) -> None:
        """Store the bundle that is live now, and whether its probation is still running."""
        live = StoredPolicy(
            format=1,
            policy=str(bundle.folder),
            fingerprint=bundle.fingerprint,
            on_probation=on_probation or None,
        )
        if live != self._stored:
            self._stored = live
            self._store(live)
