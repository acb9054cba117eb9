"""A policy's joint targets beside those that were recorded."""

import csv
import heapq
from collections.abc import Sequence
from typing import IO, Any

import numpy as np

from sim2real_ros.robot.signals import Vector

_WORST_SECONDS = 5


class TargetLog:
    """Differences are in rad, or in what the joint is commanded in."""

    def __init__(self, joints: Sequence[str], table: IO[str] | None) -> None:
        self._joints, self._writer = joints, table and csv.writer(table)
        self._largest, self._squares = np.zeros(len(joints)), np.zeros(len(joints))
        self._count = 0
        self._seconds: dict[int, tuple[float, int, float, int]] = {}
        if self._writer:
            # With a word before it, no joint's name is taken for a formula.
            names = [f"{kind} {joint}" for kind in ("target", "recorded") for joint in joints]
            self._writer.writerow(["tick", "time_s", *names])

    def add(self, tick: int, seconds: float, targets: Vector, recorded: Vector | None) -> None:
        if self._writer:
            known = [""] * len(targets) if recorded is None else recorded.tolist()
            self._writer.writerow([tick, round(seconds, 4), *targets.tolist(), *known])
        if recorded is None or not np.isfinite(difference := np.abs(targets - recorded)).all():
            return
        self._largest = np.maximum(self._largest, difference)
        self._squares, self._count = self._squares + difference**2, self._count + 1
        own = (float(difference.max()), tick, round(seconds, 3), int(difference.argmax()))
        self._seconds[int(seconds)] = max(own, self._seconds.get(int(seconds), own))

    def summary(self) -> dict[str, Any] | None:
        """For each joint, and for the seconds in which they differ most."""
        if not self._count:
            return None
        figures = zip(
            self._joints, np.sqrt(self._squares / self._count), self._largest, strict=True
        )
        worst = heapq.nlargest(_WORST_SECONDS, self._seconds.values())
        return {
            "joints": {name: {"rms": rms, "max": most} for name, rms, most in figures},
            "largest": [
                {"tick": tick, "time_s": time, "joint": self._joints[joint], "difference": size}
                for size, tick, time, joint in worst
                if size
            ],
        }
