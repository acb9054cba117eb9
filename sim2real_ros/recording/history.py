"""The recent messages that a recorder keeps in memory."""

from collections import deque
from collections.abc import Iterable, Iterator

from sim2real_ros.recording.bag_writer import Channel

# A channel, a serialised message, and its arrival time (ns).
Message = tuple[Channel, bytes, int]


class MessageHistory:
    """Messages in order of arrival. The oldest are dropped once `size` passes `limit` bytes."""

    def __init__(self, limit: float, messages: Iterable[Message] = ()) -> None:
        self._limit = limit
        self._messages = deque(messages)
        self.size = sum(len(content) for _, content, _ in self._messages)

    def __iter__(self) -> Iterator[Message]:
        return iter(self._messages)

    @property
    def seconds(self) -> float:
        """The time from the oldest message to the newest."""
        return (self._messages[-1][2] - self._messages[0][2]) / 1e9 if self._messages else 0.0

    def add(self, message: Message, keep_from: float = 0) -> None:
        """Append a message, and drop those that arrived before `keep_from` (ns)."""
        self._messages.append(message)
        self.size += len(message[1])
        while self._messages and (self._messages[0][2] < keep_from or self.size > self._limit):
            self.size -= len(self._messages.popleft()[1])
