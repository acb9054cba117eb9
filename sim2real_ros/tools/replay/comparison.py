"""Compares recomputed outputs and joint targets with the recorded ones."""

import csv
import heapq
import math
from collections.abc import Sequence
from typing import IO, Any

import numpy as np

from sim2real_ros.recording.event_codec import OutputRecord, decode_vector
from sim2real_ros.robot.signals import Vector

# Allowed with other library versions: in the signal's own unit, or as a fraction of a value over 1.
TOLERANCE = 1e-3
# How many of the seconds with the largest differences a summary lists.
_LISTED_SECONDS = 5


class OutputComparison:
    """Compares output records within a `tolerance`, and keeps the `max_error` of any vector."""

    def __init__(self, tolerance: float) -> None:
        self.tolerance = tolerance
        self.max_error = 0.0

    def first_difference(
        self, recorded: OutputRecord | None, output: OutputRecord | None
    ) -> str | None:
        """Name the first signal that differs. A record lists causes before their effects."""
        if recorded == output:
            return None
        recorded, output = recorded or {}, output or {}
        first = None
        for signal in recorded | output:
            old, new = recorded.get(signal), output.get(signal)
            # The wording of messages may change between releases.
            if old == new or signal == "message":
                continue
            error = math.inf
            if isinstance(old, list) and isinstance(new, list):
                error = _error(old, new)
            if math.isfinite(error):
                self.max_error = max(self.max_error, error)
            if not error < self.tolerance:
                first = first or signal
        return first


def _error(recorded: list[str], output: list[str]) -> float:
    """Return the largest difference of two encoded vectors, relative for values over 1."""
    old, new = decode_vector(recorded), decode_vector(output)
    if old.shape != new.shape:
        return math.inf
    equal = (old == new) | (np.isnan(old) & np.isnan(new))
    with np.errstate(invalid="ignore"):
        errors = np.abs(old - new) / np.maximum(np.abs(old), 1)
    return float(np.where(equal, 0.0, errors).max(initial=0))


class TargetComparison:
    """Collects how a policy's joint targets differ from recorded ones, and writes both as CSV.

    Targets are in each joint's commanded unit: rad for a joint under position control.
    """

    def __init__(self, joints: Sequence[str], table: IO[str] | None) -> None:
        self._joints = joints
        self._writer = table and csv.writer(table)
        self._largest = np.zeros(len(joints))
        self._sum_of_squares = np.zeros(len(joints))
        self._count = 0
        # For each whole second, its largest difference, with that tick's number, time and joint.
        self._worst_by_second: dict[int, tuple[float, int, float, int]] = {}
        if self._writer:
            # The prefix also stops a spreadsheet from reading a joint's name as a formula.
            names = [f"{kind} {joint}" for kind in ("target", "recorded") for joint in joints]
            self._writer.writerow(["tick", "time_s", *names])

    def add(self, tick: int, seconds: float, targets: Vector, recorded: Vector | None) -> None:
        """Add one tick. `recorded` is None if no command is known for it."""
        if self._writer:
            known = [""] * len(targets) if recorded is None else recorded.tolist()
            self._writer.writerow([tick, round(seconds, 4), *targets.tolist(), *known])
        if recorded is None or not np.isfinite(difference := np.abs(targets - recorded)).all():
            return
        self._largest = np.maximum(self._largest, difference)
        self._sum_of_squares += difference**2
        self._count += 1
        worst = (float(difference.max()), tick, round(seconds, 3), int(difference.argmax()))
        second = int(seconds)
        self._worst_by_second[second] = max(worst, self._worst_by_second.get(second, worst))

    def summary(self) -> dict[str, Any] | None:
        """Return the `differences` of `replay --json`, or None if nothing was compared."""
        if not self._count:
            return None
        errors = np.sqrt(self._sum_of_squares / self._count)
        by_joint = zip(self._joints, errors, self._largest, strict=True)
        worst = heapq.nlargest(_LISTED_SECONDS, self._worst_by_second.values())
        return {
            "joints": {name: {"rms": rms, "max": largest} for name, rms, largest in by_joint},
            "largest": [
                {"tick": tick, "time_s": time, "joint": self._joints[joint], "difference": size}
                for size, tick, time, joint in worst
                if size
            ],
        }
