"""Writes one incident: a self-contained recording of the seconds around a failure."""

import shutil
from collections.abc import Callable
from pathlib import Path

from sim2real_ros.core.disk import MIB
from sim2real_ros.core.errors import InputError
from sim2real_ros.recording.archive import copy_archive, copy_setup
from sim2real_ros.recording.bag_writer import BagWriter
from sim2real_ros.recording.history import Message, MessageHistory
from sim2real_ros.recording.losses import LossLog, describe_cause
from sim2real_ros.recording.run_folder import next_bag_folder

# A long history is flushed in parts of this size, so that a kill leaves a readable beginning.
_FLUSH_BYTES = MIB


class Incident:
    """An incident while it is being written. It keeps its messages, to write them again if need be.

    Args:
        folder: Where to write it, in its run's folder of incidents.
        reason: One of the reasons in run_folder.py.
        at: When the failure happened, in ns.
        messages: Those before the failure.

    Attributes:
        complete: Whether it takes no more messages.
        error: Why it could not be written at the last attempt, if so.
        losses: What is missing from it.
    """

    def __init__(self, folder: Path, reason: str, at: int, messages: MessageHistory) -> None:
        self.folder, self.reason, self.at, self.messages = folder, reason, at, messages
        self._run = folder.parent.parent
        self._bag_folder = next_bag_folder(folder)
        self._bag: BagWriter | None = None
        self._unwritten: list[Message] = []
        self.complete = self._closed = False
        self.error: Exception | None = None
        self.losses = LossLog(folder)

    @property
    def problem(self) -> str | None:
        """What to tell the user if it could not be written."""
        cause = getattr(self.error, "strerror", None) or self.error
        return f"cannot write {self.folder} ({cause})" if self.error else None

    @property
    def done(self) -> bool:
        """Whether it is whole on the disk, or has a `problem`."""
        return self._closed or self.error is not None

    def add(self, message: Message) -> None:
        """Take a message, which the next `save` writes."""
        self.messages.add(message)
        if self._bag:
            self._unwritten.append(message)

    def save(self, make_room: Callable[[Exception], bool]) -> None:
        """Write all messages so far, and close the bag if `complete`. No error is raised.

        After an error it starts again for as long as `make_room(error)` returns true.
        """
        while True:
            try:
                self._write()
                self.error = None
                return
            except (OSError, InputError) as error:
                bag, self._bag = self._bag, None
                if bag:
                    bag.abandon()
                if not make_room(error):
                    self._give_up(error, bag)
                    return

    def _write(self) -> None:
        bag = self._bag or self._begin()
        flushed_bytes = bag.content_bytes
        for message in self._unwritten:
            bag.write(*message)
            if bag.content_bytes - flushed_bytes > _FLUSH_BYTES:
                flushed_bytes = bag.content_bytes
                bag.flush()
        self._unwritten = []
        bag.flush()
        if self.complete:
            copy_setup(self._run, self.folder)
            bag.close()
            self._closed = True
        self.losses.save()

    def _begin(self) -> BagWriter:
        shutil.rmtree(self._bag_folder, ignore_errors=True)
        copy_archive(self._run, self.folder, self.reason)
        self.losses.discard("incident", self.at)
        self.losses.save()
        self._unwritten = list(self.messages)
        self._bag = BagWriter(self._bag_folder)
        return self._bag

    def _give_up(self, error: Exception, bag: BagWriter | None) -> None:
        """Mark what was written as a part, or leave no folder if no message was written."""
        self.error, self._unwritten = error, []
        if bag and bag.flushed_count:
            self.losses.add("incident", describe_cause(error), self.at, self.at)
            self.losses.save()
        else:
            shutil.rmtree(self.folder, ignore_errors=True)
