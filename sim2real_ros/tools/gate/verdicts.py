"""From counts to a verdict, and how many more trials an open one needs."""

import math
from collections.abc import Callable, Iterator
from typing import Any

from sim2real_ros.tools.comparisons import Interval, paired_interval, unpaired_interval

PASS, FAIL, OPEN = "pass", "fail", "open"
# The suite's interval is looked at again and again, so it must be surer than one that is not.
SUITE_CONFIDENCE, _OF_ROBOT = 0.995, 0.95
_MOST_TRIALS = 1_000_000
_FIRST_LOOK, _GROWTH = 40, 1.25


def sample_sizes(most: int) -> Iterator[int]:
    """The numbers of sites at which the suite's evidence is weighed."""
    sites = _FIRST_LOOK
    while sites < most:
        yield sites
        sites = math.ceil(_GROWTH * sites)
    yield most


def verdict(interval: Interval, margin: float) -> str:
    """Of the candidate's success less the live release's."""
    if interval[1] < 0:
        return FAIL
    return PASS if interval[0] > -margin else OPEN


def compare_paired(gains: int, losses: int, pairs: int, margin: float) -> dict[str, Any]:
    def interval(more: int) -> Interval:
        growth = (pairs + more) / pairs
        return paired_interval(gains * growth, losses * growth, pairs + more, SUITE_CONFIDENCE)

    return _weighed((gains - losses) / pairs, interval, margin, SUITE_CONFIDENCE)


def compare_unpaired(candidate: Interval, live: Interval, margin: float) -> dict[str, Any]:
    """Each is its successes and its trials. One with no trials is expected to do as the other."""
    rates = [own[0] / own[1] for own in (candidate, live, candidate) if own[1]]
    first, second = rates[0], rates[1]

    def interval(more: int) -> Interval:
        counts = candidate[1] + more, live[1] + more
        return unpaired_interval(
            (first * counts[0], counts[0]), (second * counts[1], counts[1]), _OF_ROBOT
        )

    return _weighed(first - second, interval, margin, _OF_ROBOT)


def _weighed(
    difference: float, interval: Callable[[int], Interval], margin: float, confidence: float
) -> dict[str, Any]:
    """`more_trials`, for each of the two, would settle it if the rates stay as they are."""
    more = 0
    while verdict(interval(more), margin) == OPEN and more < _MOST_TRIALS:
        more = math.ceil(1.03 * more + 0.5)
    return {
        "verdict": verdict(interval(0), margin),
        "difference": round(difference, 4),
        "interval": [round(end, 4) for end in interval(0)],
        "confidence": confidence,
        "more_trials": more,
    }
