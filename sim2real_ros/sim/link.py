"""A connection that delays and loses messages, and keeps their order."""

from collections import deque
from collections.abc import Iterator
from typing import Generic, TypeVar

import numpy as np

Message = TypeVar("Message")
_ROUNDING = 1e-9


class DelayLine(Generic[Message]):
    def __init__(self, rng: np.random.Generator) -> None:
        self._rng = rng
        self._queue: deque[tuple[float, Message]] = deque()

    def send(self, message: Message, now: float, delay: float, jitter: float, loss: float) -> None:
        if loss and self._rng.random() < loss:
            return
        if jitter:
            delay += self._rng.uniform(-jitter, jitter)
        self._queue.append((now + delay, message))

    def receive(self, now: float) -> Iterator[Message]:
        while self._queue and self._queue[0][0] <= now + _ROUNDING:
            yield self._queue.popleft()[1]
