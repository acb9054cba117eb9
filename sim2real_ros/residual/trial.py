"""The A/B trial of a candidate against the live weights, and the sequential tests that end it.

A candidate wins only if it shows a gain, and also shows that its success rate is not 10 points
lower. Speed never makes up for failures. In one trial, at any success rate of the live weights:

- a candidate whose success rate is 10 points lower wins at most 2% of the time, however fast it is;
- a candidate that is no better wins at most 5% of the time.

Each test is a sequential generalised likelihood ratio test. The ratios below give those error
rates, which benchmarks/learners/promotion.py measures.
"""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from sim2real_ros.core.disk import sha256
from sim2real_ros.core.state import snapshot_state
from sim2real_ros.residual.weights import Weights

_SUCCESS_MARGIN = 0.1  # the loss of success rate that a trial rules out
_SUCCESS_RATIO = 200.0  # the likelihood ratio that settles a comparison of success rates
_GAIN_RATIO = 60.0  # the same for costs; winning six pairs of six gives 64
_TIE_MARGIN = 0.03  # costs this close are equal
_RATE_GRID_POINTS = 500

# A candidate is dropped on weak evidence, since that only costs time: the learner offers another.
_PAIRS_TO_LOSE = 2  # the fewest pairs of episodes that can show a candidate to be worse
_STANDARD_ERRORS_TO_LOSE = 1.5
_PAIRS_TO_GAIN = 6  # from this many on, its mean cost must be the lower one
_MAX_PAIRS = 60  # to show a gain in
_MAX_ATTEMPTS = 120  # of the candidate, to show its success rate in
_MAX_EPISODES = 600  # of the candidate, which on the joints layer need not hold an attempt

_ABBA = (True, False, False, True)


@snapshot_state("ab_trial")
@dataclass(eq=False)
class AbTrial:
    """Compares a candidate with the live weights (or no residual), which take turns.

    Attributes:
        demoted: The candidate was live, and is now being compared with no residual.
        candidate_costs: The cost of each of its episodes; `baseline_costs` has the other side's.
        candidate_outcomes: Whether each of its attempts succeeded; so too `baseline_outcomes`.
        gain_shown: The candidate has proved better, and only its success rate is still in doubt.
        faded_episodes: The candidate's episodes that did not count, as it was faded out.
    """

    candidate: Weights
    demoted: bool = False
    candidate_costs: list[float] = field(default_factory=list)
    baseline_costs: list[float] = field(default_factory=list)
    candidate_outcomes: list[bool] = field(default_factory=list)
    baseline_outcomes: list[bool] = field(default_factory=list)
    gain_shown: bool = False
    faded_episodes: int = 0

    @property
    def episodes(self) -> int:
        """How many episodes have counted, on both sides."""
        return len(self.candidate_costs) + len(self.baseline_costs)

    @property
    def is_candidate_turn(self) -> bool:
        """Whether the candidate acts next: once in each pair, and 3 times in 4 after a gain.

        The order starts ABBA and is then drawn, the same in every replay. So neither drift, nor a
        cycle of parts, nor the other layer's trial favours a side.
        """
        if self.episodes < len(_ABBA):
            return _ABBA[self.episodes]
        block_length = 4 if self.gain_shown else 2
        block, position = divmod(self.episodes, block_length)
        drawn = sha256(f"{self.candidate.layer} {self.candidate.version} {block}".encode())
        return position != int(drawn, 16) % block_length

    @property
    def is_going_well(self) -> bool:
        """Whether the candidate has shown a gain and has yet to fail an attempt."""
        return self.gain_shown and all(self.candidate_outcomes)

    def record_outcome(self, success: bool) -> None:
        """Add an attempt's outcome to the side whose turn it is."""
        outcomes = self.candidate_outcomes if self.is_candidate_turn else self.baseline_outcomes
        outcomes.append(success)

    def record_cost(self, cost: float) -> None:
        """Add an episode's cost to the side whose turn it is, which ends that turn."""
        (self.candidate_costs if self.is_candidate_turn else self.baseline_costs).append(cost)
        self.gain_shown = self.gain_shown or (self._has_whole_pairs and self._shows_gain())

    def candidate_won(self, has_attempts: bool) -> bool:
        """Return whether it has won. With no attempts to succeed or fail, a gain is enough."""
        if not (self.gain_shown and self._mean_gain > _TIE_MARGIN):
            return False
        return not has_attempts or self._success_rate_exceeds(-_SUCCESS_MARGIN)

    def reason_to_drop(self) -> str | None:
        """Return why the trial should end with no promotion, as a clause; None to go on."""
        episodes = len(self.candidate_costs)
        if self.gain_shown:
            if self._success_gain < -_SUCCESS_MARGIN / 2:
                return "it failed more often"
            if len(self.candidate_outcomes) >= _MAX_ATTEMPTS or episodes >= _MAX_EPISODES:
                return "it could not show that it succeeds as often"
        elif not self._has_whole_pairs or episodes < _PAIRS_TO_LOSE:
            return None
        elif self._is_clearly_worse():
            return "it did worse"
        elif episodes >= _MAX_PAIRS:
            return "it showed no gain"
        if episodes >= _PAIRS_TO_GAIN and self._mean_gain <= _TIE_MARGIN:
            return "it showed no gain"
        return None

    @property
    def _has_whole_pairs(self) -> bool:
        return len(self.candidate_costs) == len(self.baseline_costs)

    @property
    def _mean_gain(self) -> float:
        return statistics.fmean(self.baseline_costs) - statistics.fmean(self.candidate_costs)

    @property
    def _success_gain(self) -> float:
        """The candidate's success rate less the baseline's; 0 until both have made an attempt."""
        if not (self.candidate_outcomes and self.baseline_outcomes):
            return 0.0
        return statistics.fmean(self.candidate_outcomes) - statistics.fmean(self.baseline_outcomes)

    def _shows_gain(self) -> bool:
        """Whether the candidate is shown to win more pairs than it loses, or to succeed more."""
        gains = np.subtract(self.baseline_costs, self.candidate_costs)
        wins, losses = np.count_nonzero(gains > _TIE_MARGIN), np.count_nonzero(gains < -_TIE_MARGIN)
        evidence = _sign_test_evidence(int(wins), int(losses))
        return evidence >= math.log(_GAIN_RATIO) or self._success_rate_exceeds(0.0)

    def _success_rate_exceeds(self, difference: float) -> bool:
        """Whether the candidate's rate is shown to be above the baseline's plus `difference`."""
        outcomes = self.candidate_outcomes, self.baseline_outcomes
        if not all(outcomes) or self._success_gain <= difference:
            return False
        return _rate_difference_evidence(*outcomes, difference) >= math.log(_SUCCESS_RATIO)

    def _is_clearly_worse(self) -> bool:
        if self._mean_gain >= 0:
            return False
        variance = np.var(self.candidate_costs, ddof=1) + np.var(self.baseline_costs, ddof=1)
        standard_error = math.sqrt(variance / len(self.candidate_costs))
        return -self._mean_gain - _STANDARD_ERRORS_TO_LOSE * standard_error > _TIE_MARGIN


def _sign_test_evidence(wins: int, losses: int) -> float:
    """Return the log likelihood ratio against a fair coin; 0 unless the wins are more."""
    if wins <= losses:
        return 0.0
    return _best_log_likelihood(wins, losses) + (wins + losses) * math.log(2)


def _rate_difference_evidence(
    first: Sequence[bool], second: Sequence[bool], difference: float
) -> float:
    """Return the log likelihood ratio against success rates that differ by exactly `difference`.

    That is the first's rate less the second's, and is not positive.
    """
    edges = np.linspace(0, 1 + difference, _RATE_GRID_POINTS + 1)
    first_rates = (edges[:-1] + edges[1:]) / 2
    best, constrained = 0.0, np.zeros(_RATE_GRID_POINTS)
    for outcomes, rates in ((first, first_rates), (second, first_rates - difference)):
        successes, failures = sum(outcomes), len(outcomes) - sum(outcomes)
        best += _best_log_likelihood(successes, failures)
        constrained += successes * np.log(rates) + failures * np.log1p(-rates)
    return best - float(constrained.max())


def _best_log_likelihood(successes: int, failures: int) -> float:
    """Return the log likelihood of those counts at their own success rate."""
    total = successes + failures
    return sum(count * math.log(count / total) for count in (successes, failures) if count)
