"""Writes a rosbag2 folder in MCAP storage, from messages that are already serialised."""

import fcntl
import os
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import yaml
from mcap.writer import Writer

from sim2real_ros import __version__
from sim2real_ros.core.disk import write_atomically
from sim2real_ros.core.errors import printable

BAG_FORMAT = 1
# The name of the MCAP metadata record that states the format.
METADATA_RECORD = "sim2real_ros"
# In that record: the folder that the file was written to, which tells it from a copy.
FOLDER_KEY = "folder"
BAG_FILE = "bag_0.mcap"
METADATA_FILE = "metadata.yaml"
# The newest layout of metadata.yaml that every ROS 2 from Humble on, and rosbags, all read.
_METADATA_VERSION = 5
# How often the data is forced onto the disk, which bounds what a power cut loses.
_SYNC_PERIOD_NS = 2_000_000_000


@dataclass(frozen=True)
class Channel:
    """A topic in a bag: its name, its ROS message type, and that type's .msg definition."""

    name: str
    type_name: str
    definition: str


def folder_stamp(folder: Path) -> str:
    """Return how a bag's file names its folder: with that of its run or incident."""
    return printable("/".join(folder.absolute().parts[-2:]))


def is_being_written(file: Path) -> bool:
    """Return whether a running BagWriter, in any process, has the file open."""
    try:
        with file.open("rb") as stream:
            fcntl.flock(stream, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False


class BagWriter:
    """Writes one bag: an MCAP file and its metadata.yaml. Disk errors are raised as OSError.

    Attributes:
        flushed_count: The number of messages that would survive a kill.
        size: The file's size in bytes at the last flush.
        content_bytes: The size of its messages before compression.
    """

    def __init__(self, folder: Path, replacing: str | None = None) -> None:
        """`replacing` names an existing file in the folder, which is untouched until `close`."""
        folder.mkdir(parents=True, exist_ok=replacing is not None)
        self.folder = folder
        self._name = replacing or BAG_FILE
        self._path = folder / (f".{replacing}.partial" if replacing else BAG_FILE)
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
        stamp = {"format": str(BAG_FORMAT), FOLDER_KEY: folder_stamp(folder)}
        self._writer.add_metadata(METADATA_RECORD, stamp)
        self._channel_ids: dict[Channel, int] = {}
        self._counts = Counter[int]()
        self._first_time = self._last_time = self._synced_at = 0
        self.message_count = self.flushed_count = self.size = self.content_bytes = 0

    def _register(self, channel: Channel) -> int:
        writer = self._writer
        schema = writer.register_schema(channel.type_name, "ros2msg", channel.definition.encode())
        number = writer.register_channel(channel.name, "cdr", schema, {"offered_qos_profiles": ""})
        return self._channel_ids.setdefault(channel, number)

    def write(self, channel: Channel, serialised: bytes, nanoseconds: int) -> None:
        """Append a CDR-serialised message, with the time at which it was received."""
        number = self._channel_ids.get(channel) or self._register(channel)
        self.message_count += 1
        self.content_bytes += len(serialised)
        self._counts[number] += 1
        self._writer.add_message(number, nanoseconds, serialised, nanoseconds, self._counts[number])
        self._first_time = min(self._first_time or nanoseconds, nanoseconds)
        self._last_time = max(self._last_time, nanoseconds)

    def flush(self) -> None:
        """Hand the buffered messages to the operating system, so that they survive a kill."""
        self._writer.flush()
        self.flushed_count, self.size = self.message_count, self._stream.tell()
        if self._last_time - self._synced_at > _SYNC_PERIOD_NS:
            self._synced_at = self._last_time
            os.fsync(self._stream.fileno())
            self._write_metadata()

    def close(self) -> None:
        """Write the index and the metadata, and force the file onto the disk."""
        with self._stream:
            self._writer.finish()
            self._stream.flush()
            self.flushed_count, self.size = self.message_count, self._stream.tell()
            os.fsync(self._stream.fileno())
        self._write_metadata()
        self._path.replace(self.folder / self._name)

    def abandon(self) -> int:
        """Close the file after a disk error. Return how many messages may be lost."""
        with suppress(OSError):
            self._stream.close()
        if self._path.name != self._name:
            with suppress(OSError):
                self._path.unlink()
        return self.message_count - self.flushed_count

    def _write_metadata(self) -> None:
        # A function, since YAML would write shared dictionaries as aliases.
        def extent() -> dict[str, object]:
            return {
                "starting_time": {"nanoseconds_since_epoch": self._first_time},
                "duration": {"nanoseconds": self._last_time - self._first_time},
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
                "message_count": self._counts[number],
            }
            for channel, number in self._channel_ids.items()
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
        write_atomically(self.folder / METADATA_FILE, text.encode())
