"""Simple relations between what a bundle computes and what its trace holds."""

import numpy as np

from sim2real_ros.robot.signals import Vector
from sim2real_ros.tools.check.trace_replay import Comparison


def factors(pair: Comparison, tolerance: float) -> Vector | None:
    """For each column, the factor that makes ours theirs; NaN where both are always zero."""
    ours, theirs = _flat(pair)
    power = (ours**2).sum(axis=0)
    found = (ours * theirs).sum(axis=0) / np.maximum(power, 1e-18)
    if Comparison(ours * found, theirs).error > tolerance:
        return None
    return np.where(power > 1e-12, found, np.nan)


def offsets(pair: Comparison, tolerance: float) -> Vector | None:
    ours, theirs = _flat(pair)
    found = (theirs - ours).mean(axis=0)
    return found if Comparison(ours + found, theirs).error <= tolerance else None


def clip_range(pair: Comparison, tolerance: float) -> tuple[float, float] | None:
    low, high = float(pair.recorded.min()), float(pair.recorded.max())
    fits = Comparison(np.clip(pair.computed, low, high), pair.recorded).error <= tolerance
    return (low, high) if fits and low < high else None


def column_order(pair: Comparison, tolerance: float) -> list[int] | None:
    """For each of their columns, the one of ours that moves with it."""
    ours, theirs = (each - each.mean(axis=0) for each in _flat(pair))
    order = [int(np.abs(ours - column[:, None]).max(axis=0).argmin()) for column in theirs.T]
    shuffled = sorted(order) == list(range(len(order))) != order
    return order if shuffled and Comparison(ours[:, order], theirs).error <= 2 * tolerance else None


def lag(pair: Comparison, tolerance: float) -> int | None:
    """1 if theirs is ours of a step before, and -1 if of a step later."""
    if len(pair.computed) < 3:
        return None
    shifted = {
        1: Comparison(pair.computed[:-1], pair.recorded[1:]),
        -1: Comparison(pair.computed[1:], pair.recorded[:-1]),
    }
    return next((steps for steps, each in shifted.items() if each.error <= tolerance), None)


def is_noise(pair: Comparison) -> bool:
    """Whether the difference is everywhere, has no memory, and does not go with the signal."""
    gap, ours = pair.recorded - pair.computed, pair.computed
    power = np.mean(gap**2)
    remembers = abs(np.mean(gap[1:] * gap[:-1])) > 0.25 * power if len(gap) > 20 else True
    if np.median(gap**2) < 0.01 * power:
        return False
    return not remembers and abs(np.mean(gap * ours)) < 0.25 * np.sqrt(power * np.mean(ours**2))


def format_values(values: Vector) -> str:
    """One number if they agree. NaN stands for a value that the trace cannot show."""
    known = values[~np.isnan(values)]
    if known.size and np.allclose(known, known[0], rtol=1e-3, atol=1e-5):
        return f"{known[0]:.4g}"
    return f"[{', '.join('?' if np.isnan(each) else f'{round(each, 5):.4g}' for each in values)}]"


def _flat(pair: Comparison) -> tuple[Vector, Vector]:
    size = pair.computed.shape[-1]
    return pair.computed.reshape(-1, size), pair.recorded.reshape(-1, size)
