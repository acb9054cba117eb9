"""The layout of a run folder, and how runs and incidents are named, listed and ordered."""

import calendar
import itertools
import os
import re
import time
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from sim2real_ros.core import schema
from sim2real_ros.core.disk import make_folder
from sim2real_ros.core.errors import InputError

MANIFEST_FILE = "run.yaml"
ORIGIN_FILE = "origin.yaml"
DIGEST_FILE = "digest.jsonl"
BAG_PATTERN = "bag-[0-9]*"
INCIDENTS_DIR = "incidents"
RESIDUAL_DIR = "residual"
SETUP_DIR = "setup"
# In SETUP_DIR: the deployment, its bundle, and each other bundle under its fingerprint.
DEPLOYMENT_FILE = "deployment.yaml"
BUNDLE_DIR = "bundle"
SWAPPED_DIR = "swapped"
# The reasons for an incident, with which its folder's name ends.
FAULT_INCIDENT = "fault"
ATTEMPT_INCIDENT = "attempt"
SNAPSHOT_INCIDENT = "snapshot"

_TIME_FORMAT = "%Y%m%d-%H%M%S"
_RUN_NAME = re.compile(r"(?P<time>\d{8}-\d{6})(-(?P<number>\d{1,9}))?")
_REASONS = "|".join((FAULT_INCIDENT, ATTEMPT_INCIDENT, SNAPSHOT_INCIDENT))
_INCIDENT_NAME = re.compile(rf"{_RUN_NAME.pattern}(-(?P<cause>\w+))?-(?P<reason>{_REASONS})")
_MAX_CAUSE_LENGTH = 40
# The orders of two runs are this far apart at least, so that they differ as floats too.
_ORDER_STEP_NS = 1_000_000


class RunManifest(schema.FileSchema):
    """The contents of `run.yaml`: where a run was recorded, and with which software.

    `incident` is the reason for an incident (fault, attempt or snapshot), and None for a whole run.
    """

    namespace: str
    unit: str
    site: str | None = None
    simulated: bool = False
    versions: dict[str, str]
    incident: str | None = None


class RunOrigin(schema.FileSchema):
    """The contents of `origin.yaml`: which deployment recorded a run, where, and after which runs.

    Attributes:
        order: The start in ns since 1970, or just after the folder's newest run if that is later.
        deployment: The path of the deployment file.
        folder: The path of the run folder, which a copy does not share.
        inode: The inode of the run folder, which it keeps when a folder above it is renamed.
    """

    order: int
    deployment: str
    folder: str
    inode: int


@dataclass(frozen=True)
class IncidentFolder:
    """An incident on disk.

    Attributes:
        folder: Its path.
        reason: FAULT_INCIDENT, ATTEMPT_INCIDENT or SNAPSHOT_INCIDENT.
        cause: The fault's name or how the attempt ended, if the folder's name states it.
        time: When it happened, in whole s since 1970, if the folder's name states it.
    """

    folder: Path
    reason: str
    cause: str | None
    time: int | None


def read_manifest(folder: Path) -> RunManifest:
    """Read the manifest of a run or incident, or raise InputError."""
    return schema.load(folder / MANIFEST_FILE, RunManifest)


def read_origin(run: Path) -> RunOrigin | None:
    """Read a run's origin. None if it is unreadable, or the run is of a release that wrote none."""
    try:
        return schema.load(run / ORIGIN_FILE, RunOrigin)
    except InputError:
        return None


def run_order(folder: Path) -> int:
    """Return the key that sorts runs or incidents oldest first, even if the clock was set back.

    It is near the start in ns since 1970, so runs from several folders can be sorted together.
    """
    if origin := read_origin(folder):
        return origin.order
    name = _RUN_NAME.match(folder.name)
    if name and (seconds := _parse_time(name["time"])) is not None:
        return seconds * 10**9 + int(name["number"] or 0)
    with suppress(OSError):
        return (folder / MANIFEST_FILE).stat().st_mtime_ns
    return 0


def list_runs(record_dir: Path, simulated: bool | None = None) -> list[Path]:
    """List the runs directly in a folder, oldest first: all, or the `simulated` or the real ones.

    An incident that was copied there, and a run with an unreadable manifest, are left out.
    """
    return [
        folder
        for folder, manifest in read_manifests(record_dir).items()
        if manifest.incident is None and simulated in (None, manifest.simulated)
    ]


def list_incidents(run: Path) -> list[IncidentFolder]:
    """List a run's incidents, oldest first."""
    return [
        replace(parse_incident_name(folder), reason=manifest.incident)
        for folder, manifest in read_manifests(run / INCIDENTS_DIR).items()
        if manifest.incident
    ]


def read_incident(folder: Path) -> IncidentFolder | None:
    """Describe an incident, or return None for a whole run. Raises InputError for neither."""
    reason = read_manifest(folder).incident
    return replace(parse_incident_name(folder), reason=reason) if reason else None


def parse_incident_name(folder: Path) -> IncidentFolder:
    """Describe an incident from its name alone. The reason is "unknown" if it has been renamed."""
    if name := _INCIDENT_NAME.fullmatch(folder.name):
        return IncidentFolder(folder, name["reason"], name["cause"], _parse_time(name["time"]))
    return IncidentFolder(folder, "unknown", None, None)


def incident_name(now: int, number: int, reason: str, cause: str | None) -> str:
    """Name a run's `number`th incident, which happened at `now` (ns since 1970)."""
    safe_cause = re.sub(r"\W+", "_", cause or "", flags=re.ASCII)[:_MAX_CAUSE_LENGTH]
    return "-".join(filter(None, [_format_time(now), str(number), safe_cause, reason]))


def has_recorded_name(run: Path) -> bool:
    """Return whether a run has a name that `new_run_folder` gives, and not a user's own."""
    return _RUN_NAME.fullmatch(run.name) is not None


def next_bag_folder(run: Path) -> Path:
    """Return the path of the next numbered bag of a run or incident, without creating it."""
    numbers = [bag.name.removeprefix("bag-") for bag in run.glob(BAG_PATTERN)]
    return run / f"bag-{max((int(n) for n in numbers if n.isdecimal()), default=-1) + 1:06}"


def new_run_folder(record_dir: Path) -> Path:
    """Create an empty run folder, named after the current time in UTC."""
    make_folder(record_dir)
    name = _format_time(time.time_ns())
    suffixes = itertools.chain([""], (f"-{number}" for number in itertools.count(2)))
    while True:
        folder = record_dir.absolute() / f"{name}{next(suffixes)}"
        try:
            folder.mkdir()
        except FileExistsError:
            continue
        return folder


def write_origin(run: Path, deployment: Path) -> None:
    """Note in a new run which deployment file records it, and its place after the other runs."""
    others = (manifest.parent for manifest in run.parent.glob(f"*/{MANIFEST_FILE}"))
    newest = max(map(run_order, others), default=0)
    origin = RunOrigin(
        format=1,
        order=max(time.time_ns(), newest + _ORDER_STEP_NS),
        deployment=str(deployment.absolute()),
        folder=os.path.realpath(run),
        inode=run.stat().st_ino,
    )
    schema.save(run / ORIGIN_FILE, origin)


def read_manifests(parent: Path) -> dict[Path, RunManifest]:
    """Read the manifest of each folder in `parent` that has a readable one, oldest first."""
    folders = sorted(file.parent for file in parent.glob(f"[!.]*/{MANIFEST_FILE}"))
    found = {}
    for folder in sorted(folders, key=run_order):
        with suppress(InputError):
            found[folder] = read_manifest(folder)
    return found


def _format_time(nanoseconds: int) -> str:
    return time.strftime(_TIME_FORMAT, time.gmtime(nanoseconds // 10**9))


def _parse_time(text: str) -> int | None:
    try:
        return calendar.timegm(time.strptime(text, _TIME_FORMAT))
    except ValueError:
        return None
