"""Reading an MCAP file as far as it is whole, and making a cut one whole again."""

import io
import shutil
import struct
from collections.abc import Container, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import zstandard
from mcap import records
from mcap.data_stream import ReadDataStream
from mcap.exceptions import McapError
from mcap.opcode import Opcode
from mcap.stream_reader import StreamReader, get_chunk_data_stream

from sim2real_ros.core.disk import MIB
from sim2real_ros.core.errors import InputError, NewerFormatError
from sim2real_ros.recording.bag_writer import (
    BAG_FORMAT,
    METADATA_RECORD,
    BagWriter,
    Channel,
    is_being_written,
)

MAGIC = b"\x89MCAP0\r\n"
_LARGEST_RECORD = 512 * MIB
_DAMAGE = (McapError, struct.error, zstandard.ZstdError, ValueError, KeyError, RuntimeError)
_RECORD_HEAD, _MESSAGE_HEAD = struct.Struct("<BQ"), struct.Struct("<HIQQ")
# A message is its channel's number, its content and its time.
_Record = records.McapRecord | tuple[int, bytes | memoryview, int]


class BagMessage(NamedTuple):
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
        # After a loss of power a file may be all zeros.
        if not MAGIC.startswith(start.rstrip(b"\0")):
            raise InputError(f"{path}: this is not an MCAP file. Give a run folder or a bag.")

    def messages(self, topics: Container[str] | None = None) -> Iterator[BagMessage]:
        """Of those `topics`, or of all."""
        schemas: dict[int, records.Schema] = {}
        channels: dict[int, Channel] = {}
        for record in self._records():
            if isinstance(record, tuple):
                if channel := channels.get(record[0]):
                    yield BagMessage(channel, bytes(record[1]), record[2])
            elif isinstance(record, records.Schema):
                schemas[record.id] = record
            elif isinstance(record, records.Metadata) and record.name == METADATA_RECORD:
                self._require_format(record.metadata.get("format"))
            elif isinstance(record, records.Channel):
                kind = schemas.get(record.schema_id)
                if kind and (topics is None or record.topic in topics):
                    definition = kind.data.decode(errors="replace")
                    channels[record.id] = Channel(record.topic, kind.name, definition)

    def _require_format(self, stated: str | None) -> None:
        if stated != str(BAG_FORMAT):
            raise NewerFormatError(
                f"{self.path}: is in format {stated!r:.20}. Upgrade sim2real_ros."
            )

    def _records(self) -> Iterator[_Record]:
        with self.path.open("rb") as stream:
            reader = StreamReader(stream, emit_chunks=True, record_size_limit=_LARGEST_RECORD)
            try:
                for record in reader.records:
                    if isinstance(record, records.Chunk):
                        yield from self._opened(record)
                    elif isinstance(record, records.Message):
                        yield record.channel_id, record.data, record.log_time
                    else:
                        yield record
            except (*_DAMAGE, OverflowError, MemoryError):
                self.damaged |= self.finished

    def _opened(self, chunk: records.Chunk) -> list[_Record]:
        with suppress(*_DAMAGE):
            if chunk.uncompressed_size <= _LARGEST_RECORD:
                stream, size = get_chunk_data_stream(chunk, validate_crc=True)
                return list(_split(memoryview(stream.read(size))))
        self.damaged = True
        return []


def _split(chunk: memoryview) -> Iterator[_Record]:
    """The library's own loop takes ten times as long over small messages."""
    place = 0
    while place < len(chunk):
        opcode, length = _RECORD_HEAD.unpack_from(chunk, place)
        body = chunk[place + _RECORD_HEAD.size : (place := place + _RECORD_HEAD.size + length)]
        if opcode == Opcode.MESSAGE:
            channel, _, time, _ = _MESSAGE_HEAD.unpack_from(body)
            yield channel, body[_MESSAGE_HEAD.size :], time
        elif opcode in (Opcode.SCHEMA, Opcode.CHANNEL):
            stream = ReadDataStream(io.BytesIO(body))
            yield (records.Schema if opcode == Opcode.SCHEMA else records.Channel).read(stream)


def repair_bag(file: BagFile) -> int:
    """Write the index and the metadata that a killed recorder did not; gives the count of messages.

    The file is replaced only once its successor is whole, and stays beside it as `.cut`.
    """
    if is_being_written(file.path):
        raise InputError(f"{file.path}: is still being recorded. End that graph first.")
    # A file that is refused must be so before anything is written.
    next(file.messages(), None)
    try:
        writer = BagWriter(file.path.parent, replacing=file.path.name)
        for message in file.messages():
            writer.write(*message)
        shutil.copyfile(file.path, file.path.with_suffix(".cut"))
        writer.close()
    except OSError as error:
        raise InputError(
            f"{file.path}: cannot be repaired ({error.strerror}). Copy it to a disk with room."
        ) from None
    return writer.message_count
