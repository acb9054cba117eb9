"""Reading an MCAP file as far as it is whole, and making a cut one whole again."""

import struct
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import zstandard
from mcap import records
from mcap.exceptions import McapError
from mcap.stream_reader import StreamReader, breakup_chunk

from sim2real_ros.errors import InputError
from sim2real_ros.files.disk import MIB
from sim2real_ros.records.bag import BagWriter, Channel, is_open

MAGIC = b"\x89MCAP0\r\n"
_LARGEST_RECORD = 512 * MIB
_DAMAGE = (McapError, struct.error, zstandard.ZstdError, ValueError, KeyError, RuntimeError)


class Message(NamedTuple):
    """`time` is when it was recorded, in ns."""

    channel: Channel
    content: bytes
    time: int


class BagFile:
    """After `messages` has ended, `damaged` says whether a part in its middle could not be read."""

    def __init__(self, path: Path) -> None:
        self.path, self.damaged = path, False
        try:
            with path.open("rb") as stream:
                start = stream.read(len(MAGIC))
                stream.seek(max(path.stat().st_size - len(MAGIC), len(MAGIC)))
                self.finished = stream.read() == MAGIC
        except OSError as error:
            raise InputError(
                f"{path}: cannot be read ({error.strerror}). Check the path."
            ) from None
        if not MAGIC.startswith(start):
            raise InputError(f"{path}: this is not an MCAP file. Give a run folder or a bag.")

    def messages(self) -> Iterator[Message]:
        schemas: dict[int, records.Schema] = {}
        channels: dict[int, Channel] = {}
        for record in self._records():
            if isinstance(record, records.Message):
                if channel := channels.get(record.channel_id):
                    yield Message(channel, record.data, record.log_time)
            elif isinstance(record, records.Schema):
                schemas[record.id] = record
            elif isinstance(record, records.Channel) and (kind := schemas.get(record.schema_id)):
                definition = kind.data.decode(errors="replace")
                channels[record.id] = Channel(record.topic, kind.name, definition)

    def _records(self) -> Iterator[records.McapRecord]:
        with self.path.open("rb") as stream:
            reader = StreamReader(stream, emit_chunks=True, record_size_limit=_LARGEST_RECORD)
            try:
                for record in reader.records:
                    yield from (
                        self._opened(record) if isinstance(record, records.Chunk) else [record]
                    )
            except (*_DAMAGE, OverflowError, MemoryError):
                self.damaged |= self.finished

    def _opened(self, chunk: records.Chunk) -> list[records.McapRecord]:
        try:
            if chunk.uncompressed_size <= _LARGEST_RECORD:
                return breakup_chunk(chunk, validate_crc=True)
        except _DAMAGE:
            pass
        self.damaged |= self.finished
        return []


def repair(file: BagFile) -> int:
    """Write the index and the metadata that a killed recorder did not; gives the count of messages.

    The file is replaced only once its successor is whole.
    """
    if is_open(file.path):
        raise InputError(f"{file.path}: is still being recorded. End that graph first.")
    try:
        writer = BagWriter(file.path.parent, replacing=file.path.name)
        for message in file.messages():
            writer.write(*message)
        writer.close()
    except OSError as error:
        raise InputError(
            f"{file.path}: cannot be repaired ({error.strerror}). Copy it to a disk with room."
        ) from None
    return writer.messages
