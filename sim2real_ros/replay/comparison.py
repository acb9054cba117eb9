"""Where a recomputed answer differs from the recorded one."""

import math

import numpy as np

from sim2real_ros.records.events import Answer, read_vector

# For other library versions: in the signal's own unit, or as a share of a value above 1.
TOLERANCE = 1e-3


class Comparison:
    def __init__(self, tolerance: float) -> None:
        self.tolerance, self.max_error = tolerance, 0.0

    def differing(self, recorded: Answer | None, answer: Answer | None) -> str | None:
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
    then, now = read_vector(recorded), read_vector(answer)
    if then.shape != now.shape:
        return math.inf
    alike = (then == now) | (np.isnan(then) & np.isnan(now))
    with np.errstate(invalid="ignore"):
        errors = np.abs(then - now) / np.maximum(np.abs(then), 1)
    return float(np.where(alike, 0.0, errors).max(initial=0))
