"""Compares two releases' trials on every measure, and turns that into a verdict.

A pass needs every measure to pass, so the chance of passing a candidate that is beyond any one
margin is no more than that measure's own, however many measures there are.
"""

import bisect
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from sim2real_ros.robot.signals import Vector
from sim2real_ros.sim.statistics import Trial
from sim2real_ros.tools.comparisons import Interval, unpaired_interval
from sim2real_ros.tools.gate import intervals
from sim2real_ros.tools.gate.intervals import Sample
from sim2real_ros.tools.gate.measures import BUILT_IN, SUCCESS, Criteria, Measure

PASS = "pass"
FAIL = "fail"
OPEN = "open"
# The confidence with which a loss is ruled out, however often its interval was looked at.
RULED_OUT_CONFIDENCE = 0.95
# The simulated suite is tested repeatedly as it grows, so each test needs a higher confidence.
_SUITE_CONFIDENCE = 0.995
_REAL_TRIAL_CONFIDENCE = 0.95
_MAX_MORE_TRIALS = 1_000_000
_FIRST_SAMPLE_SIZE = 10
_SAMPLE_GROWTH_FACTOR = 1.25
_DIGITS = 7

# The interval of the candidate's mean less the live one's, after this many more such trials each.
IntervalAfter = Callable[[int], Interval]


def sample_sizes(max_sites: int) -> Iterator[int]:
    """Yield the numbers of simulated sites after which the suite is tested for a verdict."""
    sites = _FIRST_SAMPLE_SIZE
    while sites < max_sites:
        yield sites
        sites = math.ceil(_SAMPLE_GROWTH_FACTOR * sites)
    yield max_sites


def worst(verdicts: Iterable[str]) -> str:
    """Return fail if any verdict is, else open if any is, and else pass."""
    return min(verdicts, key=(FAIL, OPEN, PASS).index)


@dataclass(frozen=True)
class MeasureComparison:
    """The evidence on one measure: the two releases' means, and the interval of the difference."""

    measure: Measure
    candidate: float
    live: float
    interval_after: IntervalAfter
    tolerance: float
    margin: float

    def loss(self, more: int = 0) -> Interval:
        """Return the interval of how much worse the candidate is. A gain is negative."""
        low, high = self.interval_after(more)
        if self.measure.better is None:
            return max(low, -high), max(high, -low)
        return (low, high) if self.measure.better == "lower" else (-high, -low)

    def verdict(self, more: int = 0) -> str:
        """Fail a loss that is surely above the tolerance, and pass if the margin is ruled out."""
        least, most = self.loss(more)
        if least > self.tolerance:
            return FAIL
        return PASS if most <= self.margin else OPEN

    def to_json(self) -> dict[str, Any]:
        """Return an entry of `measures` in `gate --json`."""
        least, most = self.loss()
        figures = {
            "candidate": self.candidate,
            "live": self.live,
            "difference": self.candidate - self.live,
            "shown": max(0.0, least),
            "ruled_out": max(0.0, most),
            "tolerance": self.tolerance,
            "margin": self.margin,
        }
        return {
            "verdict": self.verdict(),
            "better": self.measure.better,
            "interval": [round(float(end), _DIGITS) for end in self.interval_after(0)],
        } | {key: round(float(figure), _DIGITS) for key, figure in figures.items()}


@dataclass(frozen=True)
class Comparison:
    """The evidence on every measure.

    Attributes:
        measures: The measures that both releases have, by name.
        not_compared: The names of those that too few trials of one release have.
        lacking: Those of them without which there is no pass, as the live release has them.
        confidence: The level of each two-sided interval.
    """

    measures: dict[str, MeasureComparison]
    not_compared: list[str]
    lacking: list[str]
    confidence: float

    def verdict(self, more: int = 0) -> str:
        """Return the worst measure's verdict, after `more` trials of each like those so far."""
        return worst(measure.verdict(more) for measure in self.measures.values())

    def final_verdict(self) -> str:
        """Return the verdict, but open for a pass that rests on missing evidence.

        Two policies that never succeed are equal, which is no evidence for the candidate.
        """
        unproven = self.lacking or not self.measures[SUCCESS].candidate
        return worst([self.verdict(), OPEN if unproven else PASS])

    def more_trials(self) -> int:
        """Estimate how many more trials of each release would settle an open verdict."""
        if self.verdict() != OPEN:
            return 0
        counts = range(_MAX_MORE_TRIALS)
        return bisect.bisect_left(counts, True, key=lambda more: self.verdict(more) != OPEN)

    def to_json(self) -> dict[str, Any]:
        """Return what `suite` and `real` of `gate --json` share. `interval` is of success."""
        measures = {name: measure.to_json() for name, measure in self.measures.items()}
        return {
            "verdict": self.final_verdict(),
            "difference": measures[SUCCESS]["difference"],
            "interval": measures[SUCCESS]["interval"],
            "confidence": self.confidence,
            "more_trials": self.more_trials(),
            "measures": measures,
            "not_compared": self.not_compared,
            "lacking": self.lacking,
            "ruled_out_confidence": RULED_OUT_CONFIDENCE,
        }


def compare_paired(pairs: Sequence[tuple[Trial, Trial]], criteria: Criteria) -> Comparison:
    """Compare (candidate, live) trials that shared their conditions.

    Each measure counts in the pairs in which both trials have it.
    """
    values = [(criteria.values(new), criteria.values(old)) for new, old in pairs]
    measures, not_compared = {}, []
    for name in _names(side for pair in values for side in pair):
        measure = criteria.measure(name)
        shared = [(new[name], old[name]) for new, old in values if name in new and name in old]
        if len(shared) < (1 if measure.is_rate else 2):
            not_compared.append(name)
            continue
        candidate, live = np.array(shared).T
        interval_after = _paired_intervals(measure, candidate - live, len(pairs))
        measures[name] = _compare_measure(measure, candidate, live, interval_after, criteria)
    lacking = _lacking(not_compared, [old for _, old in values], criteria)
    return Comparison(measures, not_compared, lacking, _SUITE_CONFIDENCE)


def compare_unpaired(
    candidate: Sequence[Trial], live: Sequence[Trial], criteria: Criteria
) -> Comparison:
    """Compare separate trials. A live release with none is projected at the candidate's rates."""
    sides = [[criteria.values(trial) for trial in trials] for trials in (candidate, live)]
    measures, not_compared = {}, []
    for name in _names([*sides[0], *sides[1]]):
        measure = criteria.measure(name)
        new, old = (np.array([trial[name] for trial in side if name in trial]) for side in sides)
        if measure.is_rate and len(new):
            interval_after = _unpaired_rate_intervals(new, old)
        elif min(len(new), len(old)) >= 2:
            interval_after = _unpaired_mean_intervals(new, old, len(candidate), len(live))
        else:
            not_compared.append(name)
            continue
        baseline = old if len(old) else new
        measures[name] = _compare_measure(measure, new, baseline, interval_after, criteria)
    # If the live release has hardly run, every measure of the candidate lacks its comparison.
    lacking = _lacking(not_compared, sides[1] if len(live) >= 2 else sides[0], criteria)
    return Comparison(measures, not_compared, lacking, _REAL_TRIAL_CONFIDENCE)


def _lacking(names: list[str], trials: list[dict[str, float]], criteria: Criteria) -> list[str]:
    """Return those of `names` that two or more of the trials have, unless they are allowed."""
    required = (name for name in names if name not in criteria.allowances)
    return [name for name in required if sum(name in trial for trial in trials) >= 2]


def _names(trials: Iterable[dict[str, float]]) -> list[str]:
    """Return every measure of these trials: the built-in ones in their order, and then the rest."""
    names = set[str]().union(*trials)
    return [name for name in BUILT_IN if name in names] + sorted(names - BUILT_IN.keys())


def _compare_measure(
    measure: Measure, new: Vector, old: Vector, interval_after: IntervalAfter, criteria: Criteria
) -> MeasureComparison:
    thresholds = criteria.thresholds(measure, float(np.abs(old).mean()))
    return MeasureComparison(measure, new.mean(), old.mean(), interval_after, *thresholds)


def _paired_intervals(measure: Measure, differences: Vector, pairs: int) -> IntervalAfter:
    def interval_after(more: int) -> Interval:
        growth = 1 + more / pairs
        if not measure.is_rate:
            return intervals.mean_interval(Sample.of(differences).grown(growth), _SUITE_CONFIDENCE)
        counts = (differences > 0).sum(), (differences < 0).sum(), len(differences)
        gains, losses, size = (growth * float(count) for count in counts)
        return intervals.paired_rate_interval(gains, losses, size, _SUITE_CONFIDENCE)

    return interval_after


def _unpaired_rate_intervals(new: Vector, old: Vector) -> IntervalAfter:
    new_rate = new.mean()
    old_rate = old.mean() if len(old) else new_rate

    def interval_after(more: int) -> Interval:
        new_size, old_size = len(new) + more, len(old) + more
        counts = (new_rate * new_size, new_size), (old_rate * old_size, old_size)
        return unpaired_interval(*counts, _REAL_TRIAL_CONFIDENCE)

    return interval_after


def _unpaired_mean_intervals(
    new: Vector, old: Vector, new_trials: int, old_trials: int
) -> IntervalAfter:
    def interval_after(more: int) -> Interval:
        first = Sample.of(new).grown(1 + more / new_trials)
        second = Sample.of(old).grown(1 + more / old_trials)
        return intervals.mean_difference_interval(first, second, _REAL_TRIAL_CONFIDENCE)

    return interval_after
