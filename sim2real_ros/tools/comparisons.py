"""Statistics that compare: two policies, groups of a fleet, and a simulator with a robot."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from scipy import optimize, stats

from sim2real_ros.sim.statistics import exact_interval

Interval = tuple[float, float]
# The chance that a fleet with no bad group has one named.
_FALSE_ALARM = 0.01


def paired_interval(gains: float, losses: float, pairs: float, confidence: float) -> Interval:
    """Tango's score interval of a difference in success on the same trials.

    `gains` are the trials on which only the first succeeded, and `losses` only the second.
    """
    z = stats.norm.ppf((1 + confidence) / 2)

    def lowest(up: float, down: float) -> float:
        def excess(difference: float) -> float:
            linear = (2 * pairs - up + down) * difference - up - down
            constant = -down * difference * (1 - difference)
            share = (math.sqrt(max(linear**2 - 8 * pairs * constant, 0)) - linear) / (4 * pairs)
            variance = pairs * (2 * share + difference * (1 - difference))
            return up - down - pairs * difference - z * math.sqrt(max(variance, 0))

        seen = (up - down) / pairs
        return -1.0 if down == pairs else float(optimize.brentq(excess, -1, seen - 1e-9))

    return lowest(gains, losses), -lowest(losses, gains)


def unpaired_interval(first: Interval, second: Interval, confidence: float) -> Interval:
    """Newcombe's interval of a difference in success. Each is its successes and its trials."""
    z = stats.norm.ppf((1 + confidence) / 2)

    def wilson(successes: float, trials: float) -> tuple[float, float, float]:
        """The share, and how far its interval reaches down and up."""
        share, middle = successes / trials, (successes + z**2 / 2) / (trials + z**2)
        half = z * math.sqrt(successes * (1 - share) + z**2 / 4) / (trials + z**2)
        return share, share - middle + half, middle + half - share

    one, down, up = wilson(*first)
    if not second[1]:
        return one - down - 1, one + up
    other, other_down, other_up = wilson(*second)
    return one - other - math.hypot(down, other_up), one - other + math.hypot(up, other_down)


def outliers(groups: Mapping[Any, Any], failed: Any, runs: Any) -> list[tuple[Any, dict[str, Any]]]:
    """The groups that fail more than chance explains. Each lists its episodes' places, and `runs`
    has each episode's run, by number.

    Failures come in clusters. The more that the ordinary runs differ, the less an episode counts.
    """
    left = np.ones(len(failed), bool)
    for name, _ in _worst_groups(groups, failed, 1.0):
        left[groups[name]] = False
    sizes, failures = (
        np.bincount(runs[x], minlength=runs.max(initial=0) + 1) for x in (left, left & failed)
    )
    sizes, failures = sizes[sizes > 0], failures[sizes > 0]
    rate = failures.sum() / max(sizes.sum(), 1)
    clustering = 1.0
    if len(sizes) > 1 and 0 < rate < 1:
        squares = (failures - rate * sizes) ** 2 / (sizes * rate * (1 - rate))
        clustering = max(float(squares.sum()) / (len(sizes) - 1), 1.0)
    return _worst_groups(groups, failed, clustering)


def _worst_groups(
    groups: Mapping[Any, Any], failed: Any, clustering: float
) -> list[tuple[Any, dict[str, Any]]]:
    """The worst is named and set aside before the next is sought, so that one bad unit does not
    make its site look bad too. The test is Fisher's exact one, with Bonferroni's correction.
    """
    left, found = np.ones(len(failed), bool), list[tuple[Any, dict[str, Any]]]()
    names, members = list(groups), list(groups.values())
    while names and (total := int(left.sum())):
        sizes, own = np.transpose([(left[x].sum(), (failed & left)[x].sum()) for x in members])
        failures = int((failed & left).sum())
        chances = stats.hypergeom.logsf(own - 1, total, failures, sizes) / clustering
        worst = int(np.nan_to_num(chances).argmin())
        if not chances[worst] <= math.log(_FALSE_ALARM / len(names)):
            break
        count, trials = int(own[worst]), int(sizes[worst])
        facts = {"failures": count, "episodes": trials, "ci95": exact_interval(count, trials)}
        facts["others_rate"] = (failures - count) / (total - trials)
        found.append((names[worst], facts | {"p": math.exp(chances[worst])}))
        left[members[worst]] = False
    return found


def correlation(simulated: Sequence[float | None], real: Sequence[float | None]) -> float | None:
    """Pearson's. None with under three pairs, or where either side never varies."""
    pairs = np.array([x for x in zip(simulated, real, strict=True) if None not in x], float)
    if len(pairs) < 3 or not np.ptp(pairs, axis=0).all():
        return None
    return round(float(np.corrcoef(pairs.T)[0, 1]), 4)


def bias_and_spread(misses: Sequence[Sequence[float]]) -> dict[str, Any] | None:
    """ISO 9283's pose accuracy and repeatability, of end points less their goals, in m."""
    if len(misses) < 2:
        return None
    centre = np.mean(misses, axis=0)
    distances = np.linalg.norm(np.subtract(misses, centre), axis=1)
    return {
        "points": len(misses),
        "bias_m": round(float(np.linalg.norm(centre)), 7),
        "bias_xyz_m": centre.round(7).tolist(),
        "spread_m": round(float(distances.mean() + 3 * distances.std(ddof=1)), 7),
    }
