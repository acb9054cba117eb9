"""What a recorder could not write, noted in a file that stays writable on a full disk."""

import re
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field

from sim2real_ros.core import schema
from sim2real_ros.core.disk import is_disk_full, overwrite_in_place, write_atomically

LOSSES_FILE = "losses.json"
# The file is padded to this size from the start, so that noting a loss needs no new room.
_FILE_BYTES = 4096
# These fit in the file. Further losses are merged into earlier ones.
_MAX_LOSSES = 18
_MAX_CAUSE_LENGTH = 80
# Losses of one kind that are closer than this count as one.
_MERGE_SECONDS = 5.0

Part = Literal["bag", "incident", "digest", "setup"]
# Seconds since 1970, up to the year 5000.
_Time = Annotated[schema.NonNegative, Field(le=1e11)]


class Loss(schema.Section):
    """A span of time in which a part of a recording was not written.

    Attributes:
        what: The part.
        start: In s since 1970, by the bag's clock.
        end: Likewise.
        messages: How many messages are missing from a bag, or lines from the digest.
        cause: Why, such as "the disk was full".
    """

    what: Part
    start: _Time
    end: _Time
    messages: schema.Count
    cause: str


class _LossesFile(schema.FileSchema):
    losses: list[Loss]


def read_losses(folder: Path) -> list[Loss]:
    """Return what was lost from a run or incident. Raises InputError if the list is damaged."""
    path = folder / LOSSES_FILE
    return schema.load(path, _LossesFile).losses if path.exists() else []


def describe_cause(error: Exception) -> str:
    """Word a write's error as the cause of a loss."""
    if is_disk_full(error):
        return "the disk was full"
    return f"a write failed ({getattr(error, 'strerror', None) or error})"


class LossLog:
    """The losses of one run or incident. A disk error is never raised: `save` tries again."""

    def __init__(self, folder: Path) -> None:
        self._path = folder / LOSSES_FILE
        self._losses: list[Loss] = []
        self._saved = False

    def add(self, what: Part, cause: str, start: int, end: int, messages: int = 0) -> None:
        """Note a loss between two times (ns). It reaches the disk with the next `save`."""
        cause = re.sub(r"[^\w ().,:/-]", "?", cause, flags=re.ASCII)[:_MAX_CAUSE_LENGTH]
        first, last = round(start / 1e9, 3), round(end / 1e9, 3)
        loss = Loss(what=what, start=first, end=last, messages=messages, cause=cause)
        if earlier := self._find_mergeable(loss):
            self._losses.remove(earlier)
            span = {"start": min(earlier.start, first), "end": max(earlier.end, last)}
            loss = earlier.model_copy(update=span | {"messages": earlier.messages + messages})
        self._losses.append(loss)
        self._saved = False

    def discard(self, what: Part, at: int) -> None:
        """Forget a loss at a time (ns) that has been made good."""
        seconds = round(at / 1e9, 3)
        self._losses = [
            loss
            for loss in self._losses
            if (loss.what, loss.start, loss.end) != (what, seconds, seconds)
        ]
        self._saved = False

    def save(self) -> None:
        """Write the losses if they have changed. Call it early, so that the file has its room."""
        if self._saved and self._path.exists():
            return
        losses = sorted(self._losses, key=lambda loss: loss.start)
        text = _LossesFile(format=1, losses=losses).model_dump_json().encode().ljust(_FILE_BYTES)
        with suppress(OSError):
            write = overwrite_in_place if self._path.exists() else write_atomically
            write(self._path, text)
            self._saved = True

    def _find_mergeable(self, loss: Loss) -> Loss | None:
        same_part = [other for other in reversed(self._losses) if other.what == loss.what]
        if len(self._losses) >= _MAX_LOSSES:
            return next(iter(same_part), None)
        # Each incident is listed by itself.
        if loss.what == "incident":
            return None
        recent = (other for other in same_part if loss.start - other.end < _MERGE_SECONDS)
        return next((other for other in recent if other.cause == loss.cause), None)
