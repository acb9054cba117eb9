"""Writing a rosbag2 folder in MCAP storage, from messages that are already serialised."""

import fcntl
import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import yaml
from mcap.writer import Writer

from sim2real_ros import __version__
from sim2real_ros.core.disk import write_atomically

BAG_FORMAT, METADATA_RECORD = 1, "sim2real_ros"
_FILE = "bag_0.mcap"
# The newest layout of metadata.yaml that every ROS 2 from Humble on, and rosbags, all read.
_METADATA_VERSION = 5
# This often (ns) the data is forced onto the disk, against a loss of power.
_SYNC_NS = 2_000_000_000


@dataclass(frozen=True)
class Channel:
    name: str
    type_name: str
    definition: str


@dataclass
class _Topic:
    number: int
    count: int = 0


def is_being_written(file: Path) -> bool:
    """Whether a writer that is alive has it."""
    try:
        with file.open("rb") as stream:
            fcntl.flock(stream, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False


class BagWriter:
    """`flushed` counts the messages that a kill would not lose."""

    def __init__(self, folder: Path, replacing: str | None = None) -> None:
        """A file that it is `replacing` stays as it is until `close`."""
        folder.mkdir(parents=True, exist_ok=replacing is not None)
        self.folder, self._name = folder, replacing or _FILE
        self._path = folder / (f".{replacing}.partial" if replacing else _FILE)
        try:
            self._stream = self._path.open("wb")
        except OSError:
            with suppress(OSError):
                folder.rmdir()
            raise
        with suppress(OSError):
            fcntl.flock(self._stream, fcntl.LOCK_EX)
        self._writer = Writer(self._stream)
        self._writer.start(profile="ros2", library=f"sim2real_ros {__version__}")
        self._writer.add_metadata(METADATA_RECORD, {"format": str(BAG_FORMAT)})
        self._topics: dict[Channel, _Topic] = {}
        self._first = self._last = self._described_at = 0
        self.message_count = self.flushed_count = self.size = 0

    def _add(self, channel: Channel) -> _Topic:
        writer = self._writer
        schema = writer.register_schema(channel.type_name, "ros2msg", channel.definition.encode())
        number = writer.register_channel(channel.name, "cdr", schema, {"offered_qos_profiles": ""})
        return self._topics.setdefault(channel, _Topic(number))

    def write(self, channel: Channel, serialised: bytes, nanoseconds: int) -> None:
        topic = self._topics.get(channel) or self._add(channel)
        self.message_count, topic.count = self.message_count + 1, topic.count + 1
        self._writer.add_message(topic.number, nanoseconds, serialised, nanoseconds, topic.count)
        self._first = min(self._first or nanoseconds, nanoseconds)
        self._last = max(self._last, nanoseconds)

    def flush(self) -> None:
        """A killed writer loses whatever came after the last call of this."""
        self._writer.flush()
        self.flushed_count, self.size = self.message_count, self._stream.tell()
        if self._last - self._described_at > _SYNC_NS:
            self._described_at = self._last
            os.fsync(self._stream.fileno())
            self._write_metadata()

    def close(self) -> None:
        with self._stream:
            self._writer.finish()
            self._stream.flush()
            self.flushed_count, self.size = self.message_count, self._stream.tell()
            os.fsync(self._stream.fileno())
        self._path.replace(self.folder / self._name)
        self._write_metadata()

    def abandon(self) -> int:
        """After an error of the disk. Gives the count of the messages that may be lost."""
        with suppress(OSError):
            self._stream.close()
        return self.message_count - self.flushed_count

    def _write_metadata(self) -> None:
        def extent() -> dict[str, object]:
            return {
                "starting_time": {"nanoseconds_since_epoch": self._first},
                "duration": {"nanoseconds": self._last - self._first},
                "message_count": self.message_count,
            }

        topics = [
            {
                "topic_metadata": {
                    "name": channel.name,
                    "type": channel.type_name,
                    "serialization_format": "cdr",
                    "offered_qos_profiles": "",
                },
                "message_count": topic.count,
            }
            for channel, topic in self._topics.items()
        ]
        information = extent() | {
            "version": _METADATA_VERSION,
            "storage_identifier": "mcap",
            "topics_with_message_count": topics,
            "compression_format": "",
            "compression_mode": "",
            "relative_file_paths": [self._name],
            "files": [{"path": self._name} | extent()],
        }
        text = yaml.safe_dump({"rosbag2_bagfile_information": information})
        write_atomically(self.folder / "metadata.yaml", text.encode())
