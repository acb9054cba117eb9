"""An executor that waits on few things.

rclpy builds its wait set anew twice for every wake-up, at a cost that grows with each service,
timer and topic in it. What can wait a moment is only looked at in a sweep, just after a tick.
"""

from typing import Any

from rclpy.executors import SingleThreadedExecutor


class UrgentEntities:
    """What a node always waits on. To an executor it looks like that node, with nothing else."""

    clients = guards = waitables = ()

    def __init__(self, node: object) -> None:
        self._node = node
        # Tuples, so that a callback may change them while the executor goes through them.
        self.subscriptions: tuple[Any, ...] = ()
        self.timers: tuple[Any, ...] = ()
        self.services: tuple[Any, ...] = ()

    def __eq__(self, other: object) -> bool:
        """So that the executor goes on with the node's coroutines."""
        return other is self or other is self._node

    def __hash__(self) -> int:
        return hash(self._node)

    def remove(self, entity: object) -> None:
        self.subscriptions = tuple(each for each in self.subscriptions if each is not entity)
        self.timers = tuple(each for each in self.timers if each is not entity)


class SweepingExecutor(SingleThreadedExecutor):  # type: ignore[misc]
    """With no `urgent`, it always waits on all that its node has."""

    def __init__(self, urgent: UrgentEntities | None, context: Any = None) -> None:
        super().__init__(context=context)
        self._urgent_part = urgent
        self._sweep_due, self._has_worked = True, False

    def sweep(self) -> None:
        self._sweep_due = True

    def spin_once(self, timeout_sec: float | None = None) -> None:
        super().spin_once(timeout_sec)
        self._has_worked = True

    def get_nodes(self) -> list[Any]:
        """rclpy asks this once for each wait set."""
        sweeping, worked = self._sweep_due, self._has_worked
        self._sweep_due = self._has_worked = False
        if worked and not sweeping:
            # A callback wakes its own executor, so the next wait ends at once. It may be empty.
            self.wake()
            return []
        return super().get_nodes() if sweeping or not self._urgent_part else [self._urgent_part]
