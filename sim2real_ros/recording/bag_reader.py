"""Reads MCAP files, including truncated and damaged ones, and repairs truncated ones."""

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

from sim2real_ros.core.disk import MIB, open_atomically
from sim2real_ros.core.errors import InputError, NewerFormatError
from sim2real_ros.recording import bag_writer
from sim2real_ros.recording.bag_writer import BAG_FORMAT, METADATA_RECORD, BagWriter, Channel

MAGIC = b"\x89MCAP0\r\n"
_MAX_RECORD_BYTES = 512 * MIB
_READ_ERRORS = (McapError, struct.error, zstandard.ZstdError, ValueError, KeyError, RuntimeError)
_RECORD_HEADER = struct.Struct("<BQ")
_MESSAGE_HEADER = struct.Struct("<HIQQ")
# A message is read as a tuple: channel id, content and log time (ns).
_Record = records.McapRecord | tuple[int, bytes | memoryview, int]


class BagMessage(NamedTuple):
    """One serialised message of a bag, and the `time` (ns) at which it was recorded."""

    channel: Channel
    content: bytes
    time: int


class BagFile:
    """One MCAP file, read in order with no need of its index.

    Attributes:
        finished: Whether its writer closed it. A killed recorder leaves an unfinished file.
        damaged: Whether `messages` had to skip an unreadable part, other than a truncated end.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self.damaged = False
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
        """Yield the readable messages of the given topics, or of all topics."""
        schemas: dict[int, records.Schema] = {}
        channels: dict[int, Channel] = {}
        for record in self._records():
            if isinstance(record, tuple):
                if channel := channels.get(record[0]):
                    yield BagMessage(channel, bytes(record[1]), record[2])
            elif isinstance(record, records.Schema):
                schemas[record.id] = record
            elif isinstance(record, records.Metadata) and record.name == METADATA_RECORD:
                if (number := record.metadata.get("format")) != str(BAG_FORMAT):
                    message = f"{self.path}: is in format {number!r:.20}. Upgrade sim2real_ros."
                    raise NewerFormatError(message)
            elif isinstance(record, records.Channel):
                schema = schemas.get(record.schema_id)
                if schema and (topics is None or record.topic in topics):
                    definition = schema.data.decode(errors="replace")
                    channels[record.id] = Channel(record.topic, schema.name, definition)

    def _records(self) -> Iterator[_Record]:
        with self.path.open("rb") as stream:
            reader = StreamReader(stream, emit_chunks=True, record_size_limit=_MAX_RECORD_BYTES)
            try:
                for record in reader.records:
                    if isinstance(record, records.Chunk):
                        yield from self._read_chunk(record)
                    elif isinstance(record, records.Message):
                        yield record.channel_id, record.data, record.log_time
                    else:
                        yield record
            except (*_READ_ERRORS, OverflowError, MemoryError):
                self.damaged |= self.finished

    def _read_chunk(self, chunk: records.Chunk) -> list[_Record]:
        with suppress(*_READ_ERRORS):
            if chunk.uncompressed_size <= _MAX_RECORD_BYTES:
                stream, size = get_chunk_data_stream(chunk, validate_crc=True)
                return list(_split_chunk(memoryview(stream.read(size))))
        self.damaged = True
        return []


def _split_chunk(chunk: memoryview) -> Iterator[_Record]:
    """Split a chunk into records, ten times faster than the mcap library for small messages."""
    offset = 0
    while offset < len(chunk):
        opcode, length = _RECORD_HEADER.unpack_from(chunk, offset)
        start = offset + _RECORD_HEADER.size
        offset = start + length
        body = chunk[start:offset]
        if opcode == Opcode.MESSAGE:
            channel, _, time, _ = _MESSAGE_HEADER.unpack_from(body)
            yield channel, body[_MESSAGE_HEADER.size :], time
        elif opcode in (Opcode.SCHEMA, Opcode.CHANNEL):
            stream = ReadDataStream(io.BytesIO(body))
            yield (records.Schema if opcode == Opcode.SCHEMA else records.Channel).read(stream)


def repair_bag(file: BagFile) -> int:
    """Write the index and metadata that a killed recorder left out. Return the message count.

    The file is replaced only once the new one is complete. The original is kept as `.cut`.
    """
    if bag_writer.is_being_written(file.path):
        raise InputError(f"{file.path}: is still being recorded. End that graph first.")
    # Refuse a file of a newer format before anything is written.
    next(file.messages(), None)
    writer = BagWriter(file.path.parent, replacing=file.path.name)
    try:
        for message in file.messages():
            writer.write(*message)
        with file.path.open("rb") as cut, open_atomically(file.path.with_suffix(".cut")) as copy:
            shutil.copyfileobj(cut, copy)
        writer.close()
    except OSError as error:
        writer.abandon()
        raise InputError(
            f"{file.path}: cannot be repaired ({error.strerror}), and is as it was. "
            "Make room, or copy the run to a disk that has some."
        ) from None
    return writer.message_count
