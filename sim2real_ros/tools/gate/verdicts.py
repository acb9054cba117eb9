"""Turns success counts into a verdict, and estimates the trials that an open one still needs."""

import math
from collections.abc import Callable, Iterator
from typing import Any

from sim2real_ros.tools.comparisons import Counts, Interval, paired_interval, unpaired_interval

PASS = "pass"
FAIL = "fail"
OPEN = "open"
# The simulated suite is tested repeatedly as it grows, so each test needs a higher confidence.
SUITE_CONFIDENCE = 0.995
_REAL_TRIAL_CONFIDENCE = 0.95
_MAX_MORE_TRIALS = 1_000_000
_FIRST_SAMPLE_SIZE = 40
_SAMPLE_GROWTH_FACTOR = 1.25


def sample_sizes(max_sites: int) -> Iterator[int]:
    """Yield the numbers of simulated sites after which the suite is tested for a verdict."""
    sites = _FIRST_SAMPLE_SIZE
    while sites < max_sites:
        yield sites
        sites = math.ceil(_SAMPLE_GROWTH_FACTOR * sites)
    yield max_sites


def verdict(interval: Interval, margin: float) -> str:
    """Judge the interval of the candidate's success rate less the live release's.

    It fails if the candidate is surely worse, and passes if a loss of `margin` is ruled out.
    """
    if interval[1] < 0:
        return FAIL
    return PASS if interval[0] > -margin else OPEN


def compare_paired(gains: int, losses: int, pairs: int, margin: float) -> dict[str, Any]:
    """Compare on shared trials, of which only the candidate won `gains` and lost `losses`."""

    def interval_after(more: int) -> Interval:
        growth = (pairs + more) / pairs
        return paired_interval(gains * growth, losses * growth, pairs + more, SUITE_CONFIDENCE)

    return _comparison((gains - losses) / pairs, interval_after, margin, SUITE_CONFIDENCE)


def compare_unpaired(candidate: Counts, live: Counts, margin: float) -> dict[str, Any]:
    """Compare on separate trials. A live release with none is projected at the candidate's rate."""
    candidate_rate = candidate[0] / candidate[1]
    live_rate = live[0] / live[1] if live[1] else candidate_rate

    def interval_after(more: int) -> Interval:
        candidate_counts = candidate_rate * (candidate[1] + more), candidate[1] + more
        live_counts = live_rate * (live[1] + more), live[1] + more
        return unpaired_interval(candidate_counts, live_counts, _REAL_TRIAL_CONFIDENCE)

    return _comparison(candidate_rate - live_rate, interval_after, margin, _REAL_TRIAL_CONFIDENCE)


def _comparison(
    difference: float, interval_after: Callable[[int], Interval], margin: float, confidence: float
) -> dict[str, Any]:
    """Build the JSON of a comparison.

    `interval_after(n)` is the interval after n more trials of each side at the same rates.
    `more_trials` is about the smallest n that gives a verdict.
    """
    more = 0
    while verdict(interval_after(more), margin) == OPEN and more < _MAX_MORE_TRIALS:
        more = math.ceil(1.03 * more + 0.5)
    return {
        "verdict": verdict(interval_after(0), margin),
        "difference": round(difference, 4),
        "interval": [round(end, 4) for end in interval_after(0)],
        "confidence": confidence,
        "more_trials": more,
    }
