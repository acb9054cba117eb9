"""Confidence intervals of the difference between two releases, from summaries of their trials.

Counts are floats, so that a sample can be projected to a larger size.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy import optimize, special

from sim2real_ros.robot.signals import Vector
from sim2real_ros.tools.comparisons import Interval

_EPSILON = 1e-12


class Sample(NamedTuple):
    """The mean, the unbiased variance and the number of some values."""

    mean: float
    variance: float
    size: float

    @classmethod
    def of(cls, values: Vector) -> "Sample":
        """Summarise two or more values."""
        return cls(float(np.mean(values)), float(np.var(values, ddof=1)), len(values))

    def grown(self, factor: float) -> "Sample":
        """Return the summary of `factor` times as many such values."""
        return self._replace(size=self.size * factor)


def paired_rate_interval(gains: float, losses: float, pairs: float, confidence: float) -> Interval:
    """Return the profile likelihood interval of the difference of two rates on the same trials.

    `gains` counts the trials in which only the first release had the event, and `losses` those in
    which only the second did. Where the two never differ, it needs half the trials that a score
    interval does.
    """
    drop = special.ndtri((1 + confidence) / 2) ** 2 / 2
    return _lower_end(gains, losses, pairs, drop), -_lower_end(losses, gains, pairs, drop)


def _lower_end(gains: float, losses: float, pairs: float, drop: float) -> float:
    """Return the difference below the observed one at which the log likelihood is `drop` lower."""

    def log_likelihood(difference: float) -> float:
        # The likeliest rate of losses for this difference is the root of a quadratic (Tango, 1998).
        linear = (2 * pairs - gains + losses) * difference - gains - losses
        constant = -losses * difference * (1 - difference)
        loss_rate = (math.sqrt(max(linear**2 - 8 * pairs * constant, 0)) - linear) / (4 * pairs)
        rates = loss_rate + difference, loss_rate, 1 - 2 * loss_rate - difference
        counts = gains, losses, pairs - gains - losses
        return sum(n * math.log(max(p, _EPSILON)) for n, p in zip(counts, rates, strict=True))

    observed = (gains - losses) / pairs
    target = log_likelihood(observed) - drop
    if log_likelihood(-1) >= target:
        return -1.0
    return float(optimize.brentq(lambda end: log_likelihood(end) - target, -1, observed))


def mean_interval(sample: Sample, confidence: float) -> Interval:
    """Return Student's interval of a mean."""
    return _t_interval(sample.mean, sample.variance / sample.size, sample.size - 1, confidence)


def mean_difference_interval(first: Sample, second: Sample, confidence: float) -> Interval:
    """Return Welch's interval of the first mean less the second, on separate trials."""
    variances = [sample.variance / sample.size for sample in (first, second)]
    spread = variances[0] ** 2 / (first.size - 1) + variances[1] ** 2 / (second.size - 1)
    freedom = sum(variances) ** 2 / spread if spread else math.inf
    return _t_interval(first.mean - second.mean, sum(variances), freedom, confidence)


def _t_interval(centre: float, variance: float, freedom: float, confidence: float) -> Interval:
    if not variance:
        return centre, centre
    half_width = float(special.stdtrit(freedom, (1 + confidence) / 2)) * math.sqrt(variance)
    return centre - half_width, centre + half_width
