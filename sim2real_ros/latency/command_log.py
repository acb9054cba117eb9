"""The recent joint commands, for averaging over any span of time."""

import bisect
import math
from dataclasses import dataclass, field

import numpy as np

from sim2real_ros.core.state import snapshot_state
from sim2real_ros.robot.signals import Vector, clipped

_HISTORY_SECONDS = 3.0


@snapshot_state("command_log")
@dataclass(eq=False)
class CommandLog:
    """The commands of the last few seconds, with the times (s) at which they were sent.

    A command is kept as its "torque at zero", (joints,) in N m: what the servo would apply at zero
    position and velocity. The applied torque is `command - stiffness * q - damping * dq` in every
    control mode. A command holds until the next, and the first is extended back in time.
    """

    _times: list[float] = field(default_factory=list)
    _commands: list[Vector] = field(default_factory=list)

    @property
    def oldest_time(self) -> float:
        """When the oldest command was sent; infinity if there is none."""
        return self._times[0] if self._times else np.inf

    def clear(self) -> None:
        """Forget every command."""
        self._times, self._commands = [], []

    def add(self, command: Vector, now: float) -> None:
        """Append a command, and drop those that have expired."""
        self._times.append(now)
        self._commands.append(command)
        expired = max(bisect.bisect(self._times, now - _HISTORY_SECONDS) - 1, 0)
        del self._times[:expired], self._commands[:expired]

    def shift(self, change: Vector) -> None:
        """Add `change` to every command, so that it gives the same torque under new gains."""
        self._commands = list(np.array(self._commands) + change) if self._commands else []

    def means(self, edges: Vector, sent_by: float = math.inf) -> Vector:
        """Average the commands between each two of the rising times `edges`, (..., n + 1).

        Returns (..., n, joints). Commands sent after `sent_by` are ignored. The log must not be
        empty.
        """
        times, commands = self._between(edges.min(), sent_by)
        sums = np.zeros_like(commands)
        np.cumsum(commands[:-1] * np.diff(times)[:, None], axis=0, out=sums[1:])
        active = np.maximum(np.searchsorted(times, edges) - 1, 0)
        integral = sums[active] + commands[active] * (edges - np.take(times, active))[..., None]
        return np.diff(integral, axis=-2) / np.diff(edges)[..., None]

    def even_means(self, edges: Vector) -> Vector:
        """Compute `means` for one row of evenly spaced times, four times as fast."""
        first, second = edges[:2].tolist()
        times, commands = self._between(first, math.inf)
        spans = np.array((-math.inf, *times[1:], math.inf))
        reached = clipped(edges[:, None], spans[:-1], spans[1:])
        return (reached[1:] - reached[:-1]).dot(commands) / (second - first)

    def _between(self, start: float, end: float) -> tuple[list[float], Vector]:
        first = max(bisect.bisect(self._times, start) - 1, 0)
        rows = slice(first, max(bisect.bisect(self._times, end), first + 1))
        return self._times[rows], np.array(self._commands[rows])
