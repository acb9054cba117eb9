"""A request-response channel between the policy node and one of its worker processes.

Values pass through shared memory, so that sending never blocks, whatever their size and whatever
the other side does. They are the runtime's own objects: no user's file is ever unpickled.
"""

import io
import os
import pickle
import select
import socket
from typing import Any

from typing_extensions import override

_SIZE_BYTES = 8


class _Pickler(pickle.Pickler):
    """Writes a placeholder instead of the model, which cannot leave its process."""

    def __init__(self, stream: io.BytesIO, model: object) -> None:
        super().__init__(stream, pickle.HIGHEST_PROTOCOL)
        self._model = model

    @override
    def persistent_id(self, value: Any) -> int | None:
        return 0 if value is self._model else None


class _Unpickler(pickle.Unpickler):
    """Puts this side's model where the placeholder is."""

    def __init__(self, stream: io.BytesIO, model: object) -> None:
        super().__init__(stream)
        self._model = model

    @override
    def persistent_load(self, _: Any) -> object:
        return self._model


class Channel:
    """One end of the channel. The two ends take turns, since they share one buffer.

    A value is pickled into the shared `memory`, and its size is then sent on the `connection`
    socket. Wherever a value refers to the sender's `model`, the receiver gets its own: the worker's
    inference session arrives in the policy node as that worker's `InferenceWorker`.
    """

    def __init__(self, connection: int, memory: int) -> None:
        self._connection = connection
        self._memory = memory
        self._poll = select.poll()
        self._poll.register(connection, select.POLLIN)
        self.model: Any = object()

    @staticmethod
    def create() -> tuple["Channel", tuple[int, int]]:
        """Return one end, and the two descriptors for the other. The caller closes the first."""
        near, far = (end.detach() for end in socket.socketpair())
        memory = os.memfd_create("sim2real")
        return Channel(near, memory), (far, memory)

    def send(self, value: Any) -> None:
        """Send a value without blocking. Raise EOFError if the other side has gone."""
        stream = io.BytesIO()
        _Pickler(stream, self.model).dump(value)
        try:
            size = os.pwrite(self._memory, stream.getbuffer(), 0)
            os.write(self._connection, size.to_bytes(_SIZE_BYTES, "little"))
        except OSError:
            raise EOFError from None

    def ready(self, seconds: float = 0.0) -> bool:
        """Return whether `receive` would return at once, waiting up to `seconds` for that."""
        return bool(self._poll.poll(1000 * max(seconds, 0.0)))

    @property
    def hung_up(self) -> bool:
        """Whether the other side has gone."""
        return any(events & select.POLLHUP for _, events in self._poll.poll(0))

    def receive(self) -> Any:
        """Wait for the next value. Raise EOFError if the other side has gone."""
        try:
            size = int.from_bytes(os.read(self._connection, _SIZE_BYTES), "little")
        except OSError:
            size = 0
        if not size:
            raise EOFError
        return _Unpickler(io.BytesIO(os.pread(self._memory, size, 0)), self.model).load()

    def close(self) -> None:
        """Close this end's descriptors."""
        os.close(self._connection)
        os.close(self._memory)
