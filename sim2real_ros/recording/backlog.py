"""Tracks how far behind its topics a recorder is, as when it gets too little CPU."""

from dataclasses import dataclass

# A shorter queue holds only the newest values on purpose.
_MIN_RECORDED_DEPTH = 64


@dataclass
class _Queue:
    """A subscription's queue: when it was last empty (ns), and the messages taken since."""

    empty_at: int
    taken: int = 0
    taken_in_round: bool = False


class Backlog:
    """Finds the time up to which the messages of every topic have been taken. Times are in ns.

    In each round an executor takes one message from each queue that has any. So a fast topic falls
    far behind a slow one, and a queue is empty only if a round takes nothing from it.
    """

    def __init__(self) -> None:
        self._queues: dict[str, _Queue] = {}
        self._round_began: int | None = None
        self.received_until = 0

    def on_message(self, topic: str, depth: int, now: int) -> int | None:
        """Count a message. If its queue may have overflowed, return since when it was not empty."""
        queue = self._queues.get(topic) or self._queues.setdefault(topic, _Queue(now))
        queue.taken += 1
        queue.taken_in_round = True
        if queue.taken < depth or depth < _MIN_RECORDED_DEPTH:
            return None
        queue.taken = 0
        return queue.empty_at

    def on_round(self, now: int) -> None:
        """Note that at least one whole round has passed since the last call."""
        began, self._round_began = self._round_began or now, now
        for queue in self._queues.values():
            if not queue.taken_in_round:
                queue.empty_at, queue.taken = began, 0
            queue.taken_in_round = False
        self.received_until = min((q.empty_at for q in self._queues.values()), default=began)
