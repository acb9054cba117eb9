"""Where a recomputed answer differs from the recorded one."""

import csv
import heapq
import math
from collections.abc import Sequence
from typing import IO, Any

import numpy as np

from sim2real_ros.recording.event_codec import OutputRecord, decode_vector
from sim2real_ros.robot.signals import Vector

# For other library versions: in the signal's own unit, or as a share of a value above 1.
TOLERANCE = 1e-3


class OutputComparison:
    def __init__(self, tolerance: float) -> None:
        self.tolerance, self.max_error = tolerance, 0.0

    def first_difference(
        self, recorded: OutputRecord | None, answer: OutputRecord | None
    ) -> str | None:
        """The first signal that does, causes before their effects."""
        if recorded == answer:
            return None
        recorded, answer = recorded or {}, answer or {}
        found = None
        for signal in {**recorded, **answer}:
            then, now = recorded.get(signal), answer.get(signal)
            # A fault's wording may change between releases.
            if then == now or signal == "words":
                continue
            error = _error(then, now) if isinstance(then, list) and isinstance(now, list) else None
            if error is not None and math.isfinite(error):
                self.max_error = max(self.max_error, error)
            if error is None or not error < self.tolerance:
                found = found or signal
        return found


def _error(recorded: list[str], answer: list[str]) -> float:
    then, now = decode_vector(recorded), decode_vector(answer)
    if then.shape != now.shape:
        return math.inf
    alike = (then == now) | (np.isnan(then) & np.isnan(now))
    with np.errstate(invalid="ignore"):
        errors = np.abs(then - now) / np.maximum(np.abs(then), 1)
    return float(np.where(alike, 0.0, errors).max(initial=0))


# A policy's joint targets beside those that were recorded.


_WORST_SECONDS = 5


class TargetComparison:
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
