"""Tells the runs and files that a deployment's recorder wrote from all others.

Whatever cannot be shown to be its own counts as another's.
"""

import filecmp
import os
import struct
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from mcap import records
from mcap.exceptions import McapError
from mcap.stream_reader import StreamReader

from sim2real_ros.core.disk import MIB
from sim2real_ros.core.errors import InputError
from sim2real_ros.core.yaml_text import read_yaml
from sim2real_ros.policy.bundle import DESCRIPTION_FILE
from sim2real_ros.recording import bag_writer, run_folder
from sim2real_ros.recording.losses import LOSSES_FILE
from sim2real_ros.recording.run_folder import MANIFEST_FILE, SETUP_DIR, RunManifest, RunOrigin


@dataclass(frozen=True)
class RunOwner:
    """A deployment on one unit and in one namespace, either simulated or real.

    Attributes:
        deployment: Its file.
        manifest: The manifest of its current run.
        setup: Its archived set-up, by which a run that names no existing file is recognised.
    """

    deployment: Path
    manifest: RunManifest
    setup: object = None

    @classmethod
    def of_run(cls, run: Path) -> "RunOwner | None":
        """Return who records a run, or None if that has not been written yet."""
        origin = run_folder.read_origin(run)
        if origin is None:
            return None
        try:
            return cls(Path(origin.deployment), run_folder.read_manifest(run), _read_setup(run))
        except InputError:
            return None

    def list_runs(self, record_dir: Path) -> list[Path]:
        """List its runs, in the order in which they give way: simulated first, then oldest first.

        A simulation owns no real run.
        """
        manifests = run_folder.read_manifests(record_dir)
        runs = [run for run, manifest in manifests.items() if self._recorded(run, manifest)]
        return sorted(runs, key=lambda run: not manifests[run].simulated)

    def _recorded(self, run: Path, manifest: RunManifest) -> bool:
        is_real_for_simulation = self.manifest.simulated and not manifest.simulated
        if run.is_symlink() or manifest.incident or is_real_for_simulation:
            return False
        if (manifest.unit, manifest.namespace) != (self.manifest.unit, self.manifest.namespace):
            return False
        origin = run_folder.read_origin(run)
        if origin is None:
            return run_folder.has_recorded_name(run) and self._has_same_setup(run)
        if not _is_original(run, origin):
            return False
        if os.path.realpath(origin.deployment) == os.path.realpath(self.deployment):
            return True
        return not os.path.lexists(origin.deployment) and self._has_same_setup(run)

    def _has_same_setup(self, run: Path) -> bool:
        return self.setup is not None and _read_setup(run) == self.setup


def recorded_bag_files(bag: Path, stamped: bool) -> list[Path]:
    """List the files of a bag folder that the recorder wrote there, the MCAP file first.

    `stamped` is whether the run's bags state their own folder, which those of 0.1.0 do not.
    """
    file = bag / bag_writer.BAG_FILE
    if bag.is_symlink() or file.is_symlink() or not bag.name.removeprefix("bag-").isdecimal():
        return []
    stamp = _read_stamp(file)
    own = bag_writer.folder_stamp(bag)
    if stamp is None or stamp.get(bag_writer.FOLDER_KEY, None if stamped else own) != own:
        return []
    return [file, bag / bag_writer.METADATA_FILE]


def recorded_setup_files(incident: Path, run: Path) -> list[Path]:
    """List an incident's manifest and set-up, unless a user has changed or added to any of it."""
    files = [path for path in (incident / SETUP_DIR).rglob("*") if not path.is_dir()]
    known = {MANIFEST_FILE, LOSSES_FILE, SETUP_DIR}
    try:
        untouched = {path.name for path in incident.iterdir()} <= known and all(
            filecmp.cmp(file, run / file.relative_to(incident), shallow=False) for file in files
        )
    except OSError:
        return []
    if not untouched or (incident / SETUP_DIR).is_symlink():
        return []
    return [*files, incident / LOSSES_FILE, incident / MANIFEST_FILE]


def _is_original(run: Path, origin: RunOrigin) -> bool:
    """Return whether a run is where it was recorded, or has moved along with the folder above."""
    if os.path.realpath(run) == origin.folder:
        return True
    with suppress(OSError):
        return (run.name, run.stat().st_ino) == (Path(origin.folder).name, origin.inode)
    return False


def _read_setup(run: Path) -> object:
    """Return a run's deployment, less its `record` section, and its bundle's description."""
    setup = run / SETUP_DIR
    try:
        deployment = read_yaml(setup / run_folder.DEPLOYMENT_FILE).data
        bundle = read_yaml(setup / run_folder.BUNDLE_DIR / DESCRIPTION_FILE).data
    except InputError:
        return None
    return (deployment | {"record": None}, bundle) if isinstance(deployment, dict) else None


def _read_stamp(file: Path) -> dict[str, str] | None:
    """Return the metadata with which a BagWriter begins a file, or None for any other file."""
    if not file.is_file():
        return None
    with suppress(OSError, McapError, ValueError, struct.error), file.open("rb") as stream:
        for record in StreamReader(stream, emit_chunks=True, record_size_limit=MIB).records:
            if isinstance(record, records.Metadata) and record.name == bag_writer.METADATA_RECORD:
                return record.metadata
            if not isinstance(record, records.Header):
                break
    return None
