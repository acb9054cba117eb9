"""Finds a recording's bags and set-up from the path that a user gives."""

from collections.abc import Container, Iterator
from dataclasses import dataclass
from pathlib import Path

from sim2real_ros.core import schema
from sim2real_ros.core.errors import InputError
from sim2real_ros.recording import run_folder
from sim2real_ros.recording.archive import RunManifest, library_versions
from sim2real_ros.recording.bag_reader import BagFile, BagMessage
from sim2real_ros.recording.bag_topics import recorded_name
from sim2real_ros.recording.run_folder import BAG_PATTERN, INCIDENTS_DIR, MANIFEST_FILE, SETUP_DIR


@dataclass(frozen=True)
class RecordedRun:
    """A run folder or an incident, opened for reading. `files` are all of its bags, or just one."""

    folder: Path
    manifest: RunManifest
    files: list[BagFile]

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
    """Open a run folder, an incident, one of their bags, or the newest run in a folder of runs.

    Return None for any other path, such as a bag from `ros2 bag record`.
    """
    if not path.exists():
        raise InputError(f"{path}: no such file or folder. Check the path.")
    path = path.resolve()
    in_bag = path.is_file() and path.parent.match(BAG_PATTERN)
    bag = path.parent if in_bag else path if path.match(BAG_PATTERN) else None
    folder = bag.parent if bag else path
    if not bag and not (path / MANIFEST_FILE).exists():
        folder = max((file.parent for file in path.glob(f"*/{MANIFEST_FILE}")), default=path)
    if not (folder / MANIFEST_FILE).exists():
        return None
    manifest = schema.load(folder / MANIFEST_FILE, RunManifest)
    bags = [bag] if bag else sorted(folder.glob(BAG_PATTERN))
    files = [BagFile(file) for bag_dir in bags for file in sorted(bag_dir.glob("*.mcap"))]
    if not files:
        raise InputError(
            f"{bag or folder}: holds no bag. The quota may have removed it; "
            f"look for one in {folder / INCIDENTS_DIR}."
        )
    return RecordedRun(folder, manifest, files)
