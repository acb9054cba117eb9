"""Finds a recording's bags and set-up from the path that a user gives."""

from collections.abc import Container, Iterator
from dataclasses import dataclass
from pathlib import Path

from sim2real_ros.config.loaded import load_deployment
from sim2real_ros.core.errors import InputError
from sim2real_ros.recording import run_folder
from sim2real_ros.recording.archive import library_versions
from sim2real_ros.recording.bag_reader import BagFile, BagMessage
from sim2real_ros.recording.bag_topics import recorded_name
from sim2real_ros.recording.record_dir import find_record_dir
from sim2real_ros.recording.run_folder import BAG_PATTERN, MANIFEST_FILE, SETUP_DIR, RunManifest

# The file in which a bag describes itself. Any other YAML file is taken for a deployment.
_BAG_METADATA_FILE = "metadata.yaml"


@dataclass(frozen=True)
class RecordedRun:
    """A run folder or an incident, opened for reading.

    Attributes:
        files: All of its bags, or just one.
        chosen_from: The folder of runs from which it was taken, if the user named no run.
    """

    folder: Path
    manifest: RunManifest
    files: list[BagFile]
    chosen_from: Path | None = None

    @property
    def choice(self) -> str | None:
        """Which run was taken from a folder of runs, and of which kind, if one had to be."""
        if self.chosen_from is None:
            return None
        if self.manifest.simulated:
            return f"Took {self.folder}, the newest simulated run, as there is no real one."
        return f"Took {self.folder}, the newest real run in {self.chosen_from}."

    @property
    def whole_run(self) -> Path:
        """The folder of the run that an incident is in, or else `folder` itself."""
        run = self.folder.parent.parent
        is_inside = self.folder.parent.name == run_folder.INCIDENTS_DIR
        return run if is_inside and (run / MANIFEST_FILE).exists() else self.folder

    @property
    def deployment(self) -> Path:
        """The path of the archived deployment."""
        return self.folder / SETUP_DIR / run_folder.DEPLOYMENT_FILE

    @property
    def swapped_dir(self) -> Path:
        """The folder of the bundles that were loaded during the run. It may not exist."""
        return self.folder / SETUP_DIR / run_folder.SWAPPED_DIR

    @property
    def release(self) -> str:
        """The version of sim2real_ros that made the recording."""
        return self.manifest.versions.get("sim2real_ros", "unknown")

    @property
    def version_differences(self) -> dict[str, tuple[str | None, str | None]]:
        """The recorded and the current version of each package or processor that differs."""
        then, now = self.manifest.versions, library_versions()
        pairs = {name: (then.get(name), now.get(name)) for name in sorted({*then, *now})}
        return {name: pair for name, pair in pairs.items() if pair[0] != pair[1]}

    def topic_name(self, topic: str) -> str:
        """Return the name in the bags of a topic that is relative to the run's namespace."""
        return recorded_name(self.manifest.namespace, topic)

    def messages(self, topics: Container[str]) -> Iterator[BagMessage]:
        """Yield the messages of the given topics from every bag, in recorded order."""
        for file in self.files:
            yield from file.messages(topics)


def find_recording(path: Path) -> RecordedRun | None:
    """Open a run folder, an incident, or one of their bags.

    Of a folder of runs, or of a deployment's runs, open the newest real one, or with none the
    newest simulated one. Return None for any other path, such as a bag from `ros2 bag record`.
    """
    if not path.exists():
        raise InputError(f"{path}: no such file or folder. Check the path.")
    given, path = path, path.resolve()
    if path.is_file() and (path.parent.match(BAG_PATTERN) or path.name == MANIFEST_FILE):
        path = path.parent
    if path.match(BAG_PATTERN):
        return _open(path.parent, [path]) if (path.parent / MANIFEST_FILE).exists() else None
    if (path / MANIFEST_FILE).exists():
        return _open(path)
    if is_deployment_file(path):
        return _open_newest_of_deployment(given)
    newest = _newest([file.parent for file in path.glob(f"[!.]*/{MANIFEST_FILE}")])
    return _open(newest, chosen_from=path) if newest else None


def is_deployment_file(path: Path) -> bool:
    """Return whether a path that should name a recording names a deployment instead."""
    is_yaml = path.is_file() and path.suffix in (".yaml", ".yml")
    return is_yaml and path.name not in (_BAG_METADATA_FILE, MANIFEST_FILE)


def may_be_run_of(run: Path, deployment: Path) -> bool:
    """Return False if another deployment recorded a run. An old run does not say whose it is."""
    origin = run_folder.read_origin(run)
    owner = Path(origin.deployment) if origin else deployment
    return not owner.exists() or owner.samefile(deployment)


def _open_newest_of_deployment(deployment: Path) -> RecordedRun:
    record_dir = find_record_dir(load_deployment(deployment))
    runs = [run for run in run_folder.list_runs(record_dir) if may_be_run_of(run, deployment)]
    if newest := _newest(runs):
        return _open(newest, chosen_from=record_dir)
    raise InputError(f"{deployment}: has no run in {record_dir}. Give a run folder or an incident.")


def _newest(folders: list[Path]) -> Path | None:
    """Return the newest real recording, or else the newest simulated one."""

    def preference(folder: Path) -> tuple[bool, int, Path]:
        return _is_real(folder), run_folder.run_order(folder), folder

    return max(folders, key=preference, default=None)


def _is_real(folder: Path) -> bool:
    try:
        return not run_folder.read_manifest(folder).simulated
    except InputError:
        return False


def _open(
    folder: Path, bags: list[Path] | None = None, chosen_from: Path | None = None
) -> RecordedRun:
    manifest = run_folder.read_manifest(folder)
    bag_dirs = bags or sorted(folder.glob(BAG_PATTERN))
    files = [BagFile(file) for bag_dir in bag_dirs for file in sorted(bag_dir.glob("*.mcap"))]
    if files:
        return RecordedRun(folder, manifest, files, chosen_from)
    incidents = run_folder.list_incidents(folder)
    fix = f"Its newest incident is {incidents[-1].folder}." if incidents else "Give another run."
    raise InputError(
        f"{bags[0] if bags else folder}: holds no bag. The quota may have removed it. {fix}"
    )
