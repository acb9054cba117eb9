"""Turns of one question and one answer between the policy node and a process that it started.

Values pass through shared memory, so that sending never waits, whatever their size and whatever
the other side does. They are the runtime's own objects: no user's file is ever unpickled.
"""

import io
import os
import pickle
import select
import socket
from typing import Any

_SIZE_BYTES = 8


class _Writer(pickle.Pickler):
    def __init__(self, stream: io.BytesIO, stand_in: object) -> None:
        super().__init__(stream, pickle.HIGHEST_PROTOCOL)
        self._stand_in = stand_in

    def persistent_id(self, value: Any) -> int | None:
        return 0 if value is self._stand_in else None


class _Reader(pickle.Unpickler):
    def __init__(self, stream: io.BytesIO, stand_in: object) -> None:
        super().__init__(stream)
        self._stand_in = stand_in

    def persistent_load(self, _: Any) -> object:
        return self._stand_in


class Channel:
    """Each side has its own `stand_in`, which takes the other's place inside a value."""

    def __init__(self, bell: int, memory: int) -> None:
        self._bell, self._memory = bell, memory
        self._poll = select.poll()
        self._poll.register(bell, select.POLLIN)
        self.stand_in: object = object()

    @staticmethod
    def opened() -> tuple["Channel", tuple[int, int]]:
        """With the descriptors of its other end, the first of which is the caller's to close."""
        own, other = (each.detach() for each in socket.socketpair())
        memory = os.memfd_create("sim2real")
        return Channel(own, memory), (other, memory)

    def send(self, value: Any) -> None:
        """Raises EOFError if the other side has gone."""
        stream = io.BytesIO()
        _Writer(stream, self.stand_in).dump(value)
        try:
            size = os.pwrite(self._memory, stream.getbuffer(), 0)
            os.write(self._bell, size.to_bytes(_SIZE_BYTES, "little"))
        except OSError:
            raise EOFError from None

    def ready(self, seconds: float = 0.0) -> bool:
        return bool(self._poll.poll(1000 * max(seconds, 0.0)))

    @property
    def hung_up(self) -> bool:
        return any(events & select.POLLHUP for _, events in self._poll.poll(0))

    def receive(self) -> Any:
        """Waits unless it is `ready`. Raises EOFError if the other side has gone."""
        try:
            size = int.from_bytes(os.read(self._bell, _SIZE_BYTES), "little")
        except OSError:
            size = 0
        if not size:
            raise EOFError
        return _Reader(io.BytesIO(os.pread(self._memory, size, 0)), self.stand_in).load()

    def close(self) -> None:
        os.close(self._bell)
        os.close(self._memory)
