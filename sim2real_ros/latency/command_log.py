"""The commands that were really sent, as the torque that each one asks of the servos."""

import bisect
import math

import numpy as np

from sim2real_ros.robot.signals import Vector, clipped

_REMEMBERED_SECONDS = 3.0


class CommandLog:
    """A command lasts until the next. Nothing is known of the time before the first."""

    def __init__(self) -> None:
        self._times: list[float] = []
        self._pulls: list[Vector] = []

    @property
    def oldest_time(self) -> float:
        return self._times[0] if self._times else np.inf

    def clear(self) -> None:
        self._times, self._pulls = [], []

    def add(self, pull: Vector, now: float) -> None:
        self._times.append(now)
        self._pulls.append(pull)
        old = max(bisect.bisect(self._times, now - _REMEMBERED_SECONDS) - 1, 0)
        del self._times[:old], self._pulls[:old]

    def shift(self, change: Vector) -> None:
        """Of every pull, so that each asks other gains for the torque that it did ask."""
        self._pulls = list(np.array(self._pulls) + change) if self._pulls else []

    def means(self, edges: Vector, sent_by: float = math.inf) -> Vector:
        """(..., n, joints): the mean pull between each two of the (..., n + 1) rising times.

        The first command stands in for those before it. Needs one that was `sent_by` then.
        """
        times, pulls = self._known(edges.min(), sent_by)
        sums = np.zeros_like(pulls)
        np.cumsum(pulls[:-1] * np.diff(times)[:, None], axis=0, out=sums[1:])
        acting = np.maximum(np.searchsorted(times, edges) - 1, 0)
        integral = sums[acting] + pulls[acting] * (edges - np.take(times, acting))[..., None]
        return np.diff(integral, axis=-2) / np.diff(edges)[..., None]

    def even_means(self, edges: Vector) -> Vector:
        """The same for one row of evenly spaced times, in a quarter of the time."""
        begin, second = edges[:2].tolist()
        times, pulls = self._known(begin, math.inf)
        spans = np.array((-math.inf, *times[1:], math.inf))
        reached = clipped(edges[:, None], spans[:-1], spans[1:])
        return (reached[1:] - reached[:-1]).dot(pulls) / (second - begin)

    def _known(self, since: float, sent_by: float) -> tuple[list[float], Vector]:
        first = max(bisect.bisect(self._times, since) - 1, 0)
        known = slice(first, max(bisect.bisect(self._times, sent_by), first + 1))
        return self._times[known], np.array(self._pulls[known])
