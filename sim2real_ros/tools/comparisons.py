"""Statistics that compare two policies, the groups of a fleet, or a simulator with a robot."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray
from scipy import stats

from sim2real_ros.sim.statistics import exact_interval

# The low and the high end of a confidence interval.
Interval = tuple[float, float]
# Successes and trials. They are floats so that a projected sample can be given too.
Counts = tuple[float, float]
GroupName = TypeVar("GroupName")

# The chance that a fleet with no bad group has one reported.
_FALSE_ALARM_RATE = 0.01
_MIN_CORRELATION_PAIRS = 3


def unpaired_interval(first: Counts, second: Counts, confidence: float) -> Interval:
    """Return Newcombe's interval of the first success rate less the second, on separate trials."""
    z = stats.norm.ppf((1 + confidence) / 2)

    def wilson(successes: float, trials: float) -> tuple[float, float, float]:
        """Return the success rate, and how far its Wilson interval reaches down and up."""
        rate = successes / trials
        middle = (successes + z**2 / 2) / (trials + z**2)
        half_width = z * math.sqrt(successes * (1 - rate) + z**2 / 4) / (trials + z**2)
        return rate, rate - middle + half_width, middle + half_width - rate

    rate, down, up = wilson(*first)
    if not second[1]:
        return rate - down - 1, rate + up
    other_rate, other_down, other_up = wilson(*second)
    difference = rate - other_rate
    return difference - math.hypot(down, other_up), difference + math.hypot(up, other_down)


def outliers(
    groups: Mapping[GroupName, NDArray[np.intp]], failed: NDArray[np.bool_], runs: NDArray[np.intp]
) -> list[tuple[GroupName, dict[str, Any]]]:
    """Find the groups of episodes that fail more often than chance explains.

    Failures cluster in runs, so episodes are not independent. The more the failure rate varies
    between the runs of ordinary groups, the less evidence one episode gives.

    Args:
        groups: The indices of each group's episodes. Groups may overlap.
        failed: Whether each episode failed, shape (episodes,).
        runs: The number of each episode's run, shape (episodes,).
    """
    ordinary = np.ones(len(failed), bool)
    for name, _ in _worst_groups(groups, failed, 1.0):
        ordinary[groups[name]] = False
    run_count = runs.max(initial=0) + 1
    sizes = np.bincount(runs[ordinary], minlength=run_count)
    failures = np.bincount(runs[ordinary & failed], minlength=run_count)[sizes > 0]
    sizes = sizes[sizes > 0]
    rate = failures.sum() / max(sizes.sum(), 1)
    overdispersion = 1.0
    if len(sizes) > 1 and 0 < rate < 1:
        squares = (failures - rate * sizes) ** 2 / (sizes * rate * (1 - rate))
        overdispersion = max(float(squares.sum()) / (len(sizes) - 1), 1.0)
    return _worst_groups(groups, failed, overdispersion)


def _worst_groups(
    groups: Mapping[GroupName, NDArray[np.intp]], failed: NDArray[np.bool_], overdispersion: float
) -> list[tuple[GroupName, dict[str, Any]]]:
    """Test each group against the rest, by Fisher's exact test with Bonferroni's correction.

    The worst group's episodes are removed before the next is sought, so that one bad unit does
    not make its site look bad too.
    """
    remaining = np.ones(len(failed), bool)
    names = list(groups)
    worst_groups = []
    while names and (total := int(remaining.sum())):
        remaining_failed = failed & remaining
        sizes = np.array([remaining[indices].sum() for indices in groups.values()])
        counts = np.array([remaining_failed[indices].sum() for indices in groups.values()])
        all_failures = int(remaining_failed.sum())
        log_p = stats.hypergeom.logsf(counts - 1, total, all_failures, sizes) / overdispersion
        worst = int(np.nan_to_num(log_p).argmin())
        if not log_p[worst] <= math.log(_FALSE_ALARM_RATE / len(names)):
            break
        failures, episodes = int(counts[worst]), int(sizes[worst])
        facts = failure_summary(failures, episodes)
        facts["others_rate"] = (all_failures - failures) / (total - episodes)
        facts["p"] = math.exp(log_p[worst])
        worst_groups.append((names[worst], facts))
        remaining[groups[names[worst]]] = False
    return worst_groups


def failure_summary(failures: int, episodes: int) -> dict[str, Any]:
    """Return a group's counts with the exact 95% interval of its failure rate."""
    return {"failures": failures, "episodes": episodes, "ci95": exact_interval(failures, episodes)}


def correlation(simulated: Sequence[float | None], real: Sequence[float | None]) -> float | None:
    """Return Pearson's r, or None if there are too few pairs or either side never varies."""
    known = [pair for pair in zip(simulated, real, strict=True) if None not in pair]
    pairs = np.array(known, float)
    if len(pairs) < _MIN_CORRELATION_PAIRS or not np.ptp(pairs, axis=0).all():
        return None
    return round(float(np.corrcoef(pairs.T)[0, 1]), 4)


def bias_and_spread(errors: Sequence[Sequence[float]]) -> dict[str, Any] | None:
    """Return ISO 9283's pose accuracy and repeatability (m), or None with under two points.

    Each row of `errors` is an end point less its goal: x, y and z in m.
    """
    if len(errors) < 2:
        return None
    centre = np.mean(errors, axis=0)
    distances = np.linalg.norm(np.subtract(errors, centre), axis=1)
    return {
        "points": len(errors),
        "bias_m": round(float(np.linalg.norm(centre)), 7),
        "bias_xyz_m": centre.round(7).tolist(),
        "spread_m": round(float(distances.mean() + 3 * distances.std(ddof=1)), 7),
    }
