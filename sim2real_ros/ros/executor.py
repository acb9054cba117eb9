"""An executor that usually waits on only a node's urgent entities.

rclpy rebuilds its wait set twice for every wake-up, at a cost that grows with each service, timer
and subscription in it. Entities that can wait are included only in an occasional "sweep".
"""

from typing import Any

from rclpy.executors import SingleThreadedExecutor


class UrgentEntities:
    """The entities of a node that are always waited on, presented to the executor as a node."""

    clients = guards = waitables = ()

    def __init__(self, node: object) -> None:
        self._node = node
        # Tuples, so that a callback may replace them while the executor iterates over them.
        self.subscriptions: tuple[Any, ...] = ()
        self.timers: tuple[Any, ...] = ()
        self.services: tuple[Any, ...] = ()

    def __eq__(self, other: object) -> bool:
        """Equal the real node, so that the executor keeps running that node's coroutines."""
        return other is self or other is self._node

    def __hash__(self) -> int:
        return hash(self._node)

    def remove(self, entity: object) -> None:
        """Stop waiting on a subscription or timer."""
        self.subscriptions = tuple(other for other in self.subscriptions if other is not entity)
        self.timers = tuple(other for other in self.timers if other is not entity)


class SweepingExecutor(SingleThreadedExecutor):  # type: ignore[misc]
    """Waits on `urgent` alone, and on the whole node once after each call of `sweep`.

    If `urgent` is None, it always waits on the whole node.
    """

    def __init__(self, urgent: UrgentEntities | None, context: Any = None) -> None:
        super().__init__(context=context)
        self._urgent_entities = urgent
        self._sweep_due = True
        self._just_spun = False

    def sweep(self) -> None:
        """Include all of the node's entities in the next wait."""
        self._sweep_due = True

    def spin_once(self, timeout_sec: float | None = None) -> None:
        """Wait for one callback, and run it."""
        super().spin_once(timeout_sec)
        self._just_spun = True

    def get_nodes(self) -> list[Any]:
        """Return what goes into the next wait set. rclpy calls this once for each."""
        sweeping, just_spun = self._sweep_due, self._just_spun
        self._sweep_due = self._just_spun = False
        if just_spun and not sweeping:
            # Every callback wakes its executor, so this wait ends at once and may as well be empty.
            self.wake()
            return []
        if sweeping or not self._urgent_entities:
            return super().get_nodes()
        return [self._urgent_entities]
