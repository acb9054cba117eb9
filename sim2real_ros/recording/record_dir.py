"""Gives each deployment its own folders for runs, and for what it remembers over a restart.

A deployment is known by its file, so editing the file changes nothing here. The first one to use
a folder owns it. Another gets a numbered folder beside the default one, or below a stated one.
"""

import itertools
import os
import re
import shutil
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from sim2real_ros.config.loaded import LoadedDeployment
from sim2real_ros.core import schema
from sim2real_ros.core.disk import lock_folder, make_folder, sha256, write_atomically
from sim2real_ros.core.errors import InputError
from sim2real_ros.policy.bundle import DESCRIPTION_FILE, MODEL_FILE, BundleDescription
from sim2real_ros.recording.restart_stores import read_fault
from sim2real_ros.recording.run_folder import BUNDLE_DIR, SETUP_DIR, list_runs, read_origin

_OWNER_FILE = "owner.yaml"
# Below a stated `record.dir`: the folders of the deployments that came after its owner.
_OTHERS_DIR = "deployments"
# The faults that a folder held before it had an owner. They may be any deployment's.
_UNASSIGNED_DIR = "unassigned-faults"
# Below the default root: a link for each deployment to the folder that it used last.
_LINKS_DIR = ".last"
_FAULT_FILE = re.compile(r"guard(-\w+)*(\.sim)?\.yaml")


class FolderOwner(schema.FileSchema):
    """The contents of `owner.yaml`: the deployment whose fault, delay and policy a folder holds.

    Attributes:
        deployment: The path by which its file was last started.
        content: A hash of the file, by which it is recognised after a move.
        robot: A hash of its robot's model, calibration and topics.
    """

    deployment: str
    content: str
    robot: str

    def is_at(self, path: str) -> bool:
        """Return whether the owner's file is the one at a path, through whatever links."""
        return os.path.realpath(self.deployment) == os.path.realpath(path)

    def likeness(self, other: "FolderOwner") -> int:
        """Score how surely `other` is this file, moved: 0 if this file is still in its place."""
        if os.path.lexists(self.deployment):
            return 0
        same_name = Path(self.deployment).name == Path(other.deployment).name
        return 2 * (self.content == other.content) + same_name + (self.robot == other.robot)


@dataclass(frozen=True)
class RecordFolders:
    """Where a deployment writes.

    Attributes:
        runs: Holds its run folders. Other deployments share it if they state the same one.
        stores: Holds its fault, delay, policy and learning, and those of no other deployment.
    """

    runs: Path
    stores: Path


def find_record_dir(loaded: LoadedDeployment) -> Path:
    """Return the folder of a deployment's runs, without writing anything. It may not exist."""
    return loaded.deployment.record.dir or find_stores_dir(loaded)


def find_stores_dir(loaded: LoadedDeployment) -> Path:
    """Return the folder of what a deployment remembers, without writing anything."""
    return _choose_stores(loaded, _describe(loaded))


def claim_record_folders(loaded: LoadedDeployment) -> RecordFolders:
    """Create a deployment's folders, and bring along any fault that it latched elsewhere."""
    stated, owner = loaded.deployment.record.dir, _describe(loaded)
    with lock_folder(stated or _default_root(), wait=True):
        stores = _choose_stores(loaded, owner)
        make_folder(stores)
        previous_owner = _read_owner(stores)
        if previous_owner is None:
            _inherit(loaded, owner, stores)
        link = _default_root() / _LINKS_DIR / sha256(os.fsencode(owner.deployment))[:16]
        _copy_faults(link, stores)
        if previous_owner != owner:
            schema.save(stores / _OWNER_FILE, owner)
        # With a stated folder, ROS_HOME need not be writable.
        with suppress(OSError):
            _point_link(link, stores)
    return RecordFolders(stated or stores, stores)


def runs_without_origin(loaded: LoadedDeployment, simulated: bool | None = None) -> list[Path]:
    """List the runs of release 0.1.0 that may be a deployment's, oldest first.

    They name no deployment file, but are where this one would have recorded, and ran its policy.
    """
    runs = list_runs(_first_choice(loaded), simulated)
    return [run for run in runs if read_origin(run) is None and _ran_policy(run, loaded)]


def _default_root() -> Path:
    """Return a folder under ROS_HOME, since a deployment may be installed in a read-only place."""
    return Path(os.environ.get("ROS_HOME") or Path.home() / ".ros").absolute() / "sim2real"


def _first_choice(loaded: LoadedDeployment) -> Path:
    return loaded.deployment.record.dir or _default_root() / loaded.path.stem


def _describe(loaded: LoadedDeployment) -> FolderOwner:
    robot = loaded.deployment.robot.model_dump_json(exclude={"model"}).encode()
    return FolderOwner(
        format=1,
        deployment=str(loaded.path.absolute()),
        content=sha256(loaded.path.read_bytes()),
        robot=sha256(robot + loaded.model.file.text),
    )


def _read_owner(folder: Path) -> FolderOwner | None:
    try:
        return schema.load(folder / _OWNER_FILE, FolderOwner)
    except InputError:
        return None


def _read_owners(folders: Iterable[Path]) -> dict[Path, FolderOwner]:
    return {folder: owner for folder in sorted(folders) if (owner := _read_owner(folder))}


def _choose_stores(loaded: LoadedDeployment, me: FolderOwner) -> Path:
    """Return the folder that the deployment owns, or owned before it was moved, or a free one."""
    stated, first = loaded.deployment.record.dir, _first_choice(loaded)
    parent = stated / _OTHERS_DIR if stated else _default_root()
    owners = _read_owners([first, *parent.glob("*")])
    for folder, owner in owners.items():
        if owner.is_at(me.deployment):
            return folder
    # The same content, or else both the same name and the same robot.
    moved = [folder for folder, owner in owners.items() if owner.likeness(me) >= 2]
    if moved:
        return max(moved, key=lambda folder: owners[folder].likeness(me))
    if first not in owners:
        return first
    numbered = (parent / f"{loaded.path.stem}-{number}" for number in itertools.count(2))
    return next(folder for folder in numbered if not folder.exists())


def _inherit(loaded: LoadedDeployment, me: FolderOwner, stores: Path) -> None:
    """Give a folder's first owner what may be its own: a doubtful fault only costs a reset."""
    first, default = _first_choice(loaded), _default_root() / loaded.path.stem
    if stores == first:
        _copy_faults(stores, stores / _UNASSIGNED_DIR)
    elif runs_without_origin(loaded):
        for learning in first.glob("learning*/"):
            shutil.copytree(learning, stores / learning.name, dirs_exist_ok=True)
    for folder in {first, default}:
        _copy_faults(folder / _UNASSIGNED_DIR if _read_owner(folder) else folder, stores)
    known = [first, *first.glob(f"{_OTHERS_DIR}/*"), *_default_root().glob(f"{_LINKS_DIR}/*")]
    for folder, owner in _read_owners(known).items():
        if owner.is_at(me.deployment) or owner.likeness(me):
            _copy_faults(folder, stores)


def _ran_policy(run: Path, loaded: LoadedDeployment) -> bool:
    try:
        bundle = schema.load(run / SETUP_DIR / BUNDLE_DIR / DESCRIPTION_FILE, BundleDescription)
    except InputError:
        return False
    return bundle.sha256.get(MODEL_FILE, "").lower() == sha256(loaded.bundle.model)


def _copy_faults(source: Path, target: Path) -> None:
    """Copy each latched fault to another folder, unless that has one for the same robot."""
    for file in source.glob("guard*.yaml"):
        copy = target / file.name
        if _FAULT_FILE.fullmatch(file.name) and read_fault(file) and not read_fault(copy):
            target.mkdir(exist_ok=True)
            write_atomically(copy, file.read_bytes())


def _point_link(link: Path, folder: Path) -> None:
    if os.path.realpath(link) != os.path.realpath(folder):
        link.parent.mkdir(parents=True, exist_ok=True)
        link.unlink(missing_ok=True)
        link.symlink_to(folder)
