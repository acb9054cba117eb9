"""Finding a run's bags and its set-up from the path that a user gives."""

from collections.abc import Container, Iterator
from dataclasses import dataclass
from pathlib import Path

from sim2real_ros.core import schema
from sim2real_ros.core.errors import InputError
from sim2real_ros.recording.archive import RunManifest, library_versions
from sim2real_ros.recording.bag_reader import BagFile, BagMessage
from sim2real_ros.recording.bag_topics import recorded_name
from sim2real_ros.recording.run_folder import (
    BAG_PATTERN,
    DEPLOYMENT_FILE,
    INCIDENTS_DIR,
    MANIFEST_FILE,
    SETUP_DIR,
    SWAPPED_DIR,
)


@dataclass(frozen=True)
class RecordedRun:
    """A run folder or an incident, or one of its bags."""

    folder: Path
    manifest: RunManifest
    files: list[BagFile]

    @property
    def deployment(self) -> Path:
        return self.folder / SETUP_DIR / DEPLOYMENT_FILE

    @property
    def swapped_dir(self) -> Path:
        return self.folder / SETUP_DIR / SWAPPED_DIR

    @property
    def version_differences(self) -> dict[str, tuple[str | None, str | None]]:
        """What differs, as it was and as it is."""
        then, now = self.manifest.versions, library_versions()
        pairs = {name: (then.get(name), now.get(name)) for name in sorted({*then, *now})}
        return {name: pair for name, pair in pairs.items() if pair[0] != pair[1]}

    def topic_name(self, topic: str) -> str:
        return recorded_name(self.manifest.namespace, topic)

    def messages(self, topics: Container[str]) -> Iterator[BagMessage]:
        for file in self.files:
            yield from file.messages(topics)


def find_recording(path: Path) -> RecordedRun | None:
    """None if the path is of no run of ours. A folder of runs stands for its newest."""
    if not path.exists():
        raise InputError(f"{path}: no such file or folder. Check the path.")
    path = path.resolve()
    in_bag = path.is_file() and path.parent.match(BAG_PATTERN)
    bag = path.parent if in_bag else path if path.match(BAG_PATTERN) else None
    runs = [each.parent for each in path.glob(f"*/{MANIFEST_FILE}")] if path.is_dir() else []
    folder = (
        bag.parent if bag else path if not runs or (path / MANIFEST_FILE).exists() else max(runs)
    )
    if not (folder / MANIFEST_FILE).exists():
        return None
    manifest = schema.load(folder / MANIFEST_FILE, RunManifest)
    bags = [bag] if bag else sorted(folder.glob(BAG_PATTERN))
    files = [BagFile(file) for each in bags for file in sorted(each.glob("*.mcap"))]
    if not files:
        raise InputError(
            f"{bag or folder}: holds no bag. The quota may have removed it; "
            f"look for one in {folder / INCIDENTS_DIR}."
        )
    return RecordedRun(folder, manifest, files)
