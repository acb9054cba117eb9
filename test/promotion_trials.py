"""Trials of a residual's candidate with drawn attempts, for the tests and the benchmark."""

from dataclasses import dataclass, replace

import numpy as np
from residuals import constant_weights

from sim2real_ros.residual.promotion import WORST_COST, WeightPromotion

CANDIDATE = constant_weights([0.0] * 3)
# The range of a success's cost. On the hard site, a residual is fast and the search is slow.
FAST = (0.11, 0.15)
SLOW = (0.11, 0.8)


@dataclass(frozen=True)
class Side:
    """The success rate of one side of a trial, and the range of its successes' costs."""

    rate: float
    costs: tuple[float, float] = FAST

    def draw_cost(self, rng):
        return rng.uniform(*self.costs) if rng.random() < self.rate else WORST_COST


def run_trial(live, candidate, rng):
    """Return whether the candidate was promoted, and after how many attempts the trial ended."""
    promotion = WeightPromotion()
    promotion.offer(replace(CANDIDATE, version=int(rng.integers(1, 10**6))))
    while promotion.trial:
        promotion.begin_episode()
        promotion.end_episode((candidate if promotion.active else live).draw_cost(rng))
    return promotion.live is not None, promotion.episodes


def run_trials(live, candidate, count):
    """Return the share of seeded trials that promote, and their median length in attempts."""
    rng = np.random.default_rng(0)
    results = [run_trial(live, candidate, rng) for _ in range(count)]
    lengths = [attempts for promoted, attempts in results if promoted]
    return len(lengths) / count, np.median(lengths) if lengths else None
