"""Fits simple relations between the values that a bundle computes and those that its trace holds.

Each fit returns None if its relation does not hold to within the `tolerance`.
"""

import numpy as np

from sim2real_ros.robot.signals import Vector
from sim2real_ros.tools.check.trace_replay import Comparison


def factors(pair: Comparison, tolerance: float) -> Vector | None:
    """Fit each column's factor from computed to recorded; NaN where both are always zero."""
    computed, recorded = _as_columns(pair)
    power = (computed**2).sum(axis=0)
    fitted = (computed * recorded).sum(axis=0) / np.maximum(power, 1e-18)
    if Comparison(computed * fitted, recorded).error > tolerance:
        return None
    return np.where(power > 1e-12, fitted, np.nan)


def offsets(pair: Comparison, tolerance: float) -> Vector | None:
    """Fit each column's offset from computed to recorded."""
    computed, recorded = _as_columns(pair)
    fitted = (recorded - computed).mean(axis=0)
    return fitted if Comparison(computed + fitted, recorded).error <= tolerance else None


def clip_range(pair: Comparison, tolerance: float) -> tuple[float, float] | None:
    """Fit the bounds at which clipping the computed values gives the recorded ones."""
    low, high = float(pair.recorded.min()), float(pair.recorded.max())
    fits = Comparison(np.clip(pair.computed, low, high), pair.recorded).error <= tolerance
    return (low, high) if fits and low < high else None


def column_order(pair: Comparison, tolerance: float) -> list[int] | None:
    """Fit a permutation: for each recorded column, the computed one that moves with it."""
    computed, recorded = (rows - rows.mean(axis=0) for rows in _as_columns(pair))
    order = [int(np.abs(computed - column[:, None]).max(axis=0).argmin()) for column in recorded.T]
    fits = Comparison(computed[:, order], recorded).error <= 2 * tolerance
    return order if fits and sorted(order) == list(range(len(order))) != order else None


def lag(pair: Comparison, tolerance: float) -> int | None:
    """Fit a shift in time: 1 if the recorded values are a step older, -1 if a step newer."""
    if len(pair.computed) < 3:
        return None
    if Comparison(pair.computed[:-1], pair.recorded[1:]).error <= tolerance:
        return 1
    return -1 if Comparison(pair.computed[1:], pair.recorded[:-1]).error <= tolerance else None


def is_noise(pair: Comparison) -> bool:
    """Return whether the difference is everywhere, and uncorrelated in time and with the signal."""
    gap, signal = pair.recorded - pair.computed, pair.computed
    power = np.mean(gap**2)
    if len(gap) <= 20 or np.median(gap**2) < 0.01 * power:
        return False
    is_white = abs(np.mean(gap[1:] * gap[:-1])) <= 0.25 * power
    return is_white and abs(np.mean(gap * signal)) < 0.25 * np.sqrt(power * np.mean(signal**2))


def format_values(values: Vector) -> str:
    """Format a list, or one number if all agree. NaN is a value that the trace does not show."""
    known = values[~np.isnan(values)]
    if known.size and np.allclose(known, known[0], rtol=1e-3, atol=1e-5):
        return f"{known[0]:.4g}"
    return f"[{', '.join('?' if np.isnan(x) else f'{round(x, 5):.4g}' for x in values)}]"


def _as_columns(pair: Comparison) -> tuple[Vector, Vector]:
    size = pair.computed.shape[-1]
    return pair.computed.reshape(-1, size), pair.recorded.reshape(-1, size)
