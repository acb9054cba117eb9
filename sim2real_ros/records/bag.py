"""Writing a rosbag2 folder in MCAP storage, from messages that are already serialised."""

from dataclasses import dataclass
from pathlib import Path

import yaml
from mcap.writer import Writer

from sim2real_ros import __version__
from sim2real_ros.files.disk import write_atomically

FORMAT = 1
_FILE = "bag_0.mcap"
# The newest layout of metadata.yaml that every ROS 2 from Humble on, and rosbags, all read.
_METADATA_VERSION = 5


@dataclass(frozen=True)
class Channel:
    name: str
    type_name: str
    definition: str


@dataclass
class _Topic:
    number: int
    count: int = 0


class BagWriter:
    def __init__(self, folder: Path) -> None:
        folder.mkdir(parents=True)
        self._folder = folder
        self._stream = (folder / _FILE).open("wb")
        self._writer = Writer(self._stream)
        self._writer.start(profile="ros2", library=f"sim2real_ros {__version__}")
        self._writer.add_metadata("sim2real_ros", {"format": str(FORMAT)})
        self._topics: dict[Channel, _Topic] = {}
        self._first = self._last = 0

    @property
    def messages(self) -> int:
        return sum(topic.count for topic in self._topics.values())

    def _add(self, channel: Channel) -> _Topic:
        writer = self._writer
        schema = writer.register_schema(channel.type_name, "ros2msg", channel.definition.encode())
        number = writer.register_channel(channel.name, "cdr", schema, {"offered_qos_profiles": ""})
        return self._topics.setdefault(channel, _Topic(number))

    def write(self, channel: Channel, serialised: bytes, nanoseconds: int) -> None:
        topic = self._topics.get(channel) or self._add(channel)
        self._writer.add_message(topic.number, nanoseconds, serialised, nanoseconds, topic.count)
        topic.count += 1
        self._first = min(self._first or nanoseconds, nanoseconds)
        self._last = max(self._last, nanoseconds)

    def flush(self) -> None:
        """A killed writer loses whatever came after the last call of this."""
        self._writer.flush()
        self._write_metadata()

    def close(self) -> None:
        with self._stream:
            self._writer.finish()
        self._write_metadata()

    def _write_metadata(self) -> None:
        def extent() -> dict[str, object]:
            return {
                "starting_time": {"nanoseconds_since_epoch": self._first},
                "duration": {"nanoseconds": self._last - self._first},
                "message_count": self.messages,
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
            "relative_file_paths": [_FILE],
            "files": [{"path": _FILE} | extent()],
        }
        text = yaml.safe_dump({"rosbag2_bagfile_information": information})
        write_atomically(self._folder / "metadata.yaml", text.encode())
