"""Decides which weights act: a candidate must win an A/B trial, and is demoted if results fall.

This runs on the robot, so it works while no learner is connected.
"""

import math
import statistics
from dataclasses import dataclass, field, replace

from sim2real_ros.core.state import snapshot_state
from sim2real_ros.residual.experience import PromotionStatus
from sim2real_ros.residual.weights import Weights

WORST_COST = 2.0  # of a failure or a fault; the best episode costs 0
_PAIRS_TO_LOSE = 2  # the fewest pairs of episodes that can show a candidate to be worse
_PAIRS_TO_WIN = 3  # to be better
_PAIRS_TO_TIE = 6  # to be no worse, which also promotes it
_MAX_PAIRS = 12
_TIE_MARGIN = 0.03  # mean costs this close are equal
_STANDARD_ERRORS = 1.5  # a smaller difference is not significant
_MAX_FADED_EPISODES = 3  # abandon a trial after this many in which the candidate was faded out
_COST_SLACK = 0.2  # an episode may cost this much more than expected
_DEMOTION_THRESHOLD = 5.0  # of the cumulative sum of costs beyond that
_MAX_EXPECTED_COST = 1.5  # so weights that mostly fail are tried against no residual again


@snapshot_state("ab_trial")
@dataclass(eq=False)
class AbTrial:
    """Compares a candidate with the live weights (or no residual) in alternating episodes.

    Attributes:
        demoted: The candidate was live, and is now being compared with no residual.
        faded_episodes: The candidate's episodes that did not count, as it was faded out.
    """

    candidate: Weights
    demoted: bool = False
    candidate_costs: list[float] = field(default_factory=list)
    baseline_costs: list[float] = field(default_factory=list)
    faded_episodes: int = 0

    @property
    def is_candidate_turn(self) -> bool:
        """Whether the candidate acts next. The order ABBA cancels drift and alternating parts."""
        return (len(self.candidate_costs) + len(self.baseline_costs)) % 4 in (0, 3)

    def record_cost(self, cost: float) -> None:
        """Add an episode's cost to the side whose turn it was."""
        (self.candidate_costs if self.is_candidate_turn else self.baseline_costs).append(cost)

    @property
    def candidate_won(self) -> bool | None:
        """The verdict; None while the trial is undecided."""
        pairs = len(self.candidate_costs)
        if pairs != len(self.baseline_costs) or pairs < _PAIRS_TO_LOSE:
            return None
        excess = statistics.fmean(self.candidate_costs) - statistics.fmean(self.baseline_costs)
        variance = sum(map(statistics.variance, (self.candidate_costs, self.baseline_costs)))
        uncertainty = _STANDARD_ERRORS * math.sqrt(variance / pairs)
        if excess - uncertainty > _TIE_MARGIN:
            return False
        allowed = _TIE_MARGIN if pairs >= _PAIRS_TO_TIE else -_TIE_MARGIN
        if pairs >= _PAIRS_TO_WIN and excess + uncertainty < allowed:
            return True
        return excess <= 0 if pairs >= _MAX_PAIRS else None


@snapshot_state("weight_promotion")
@dataclass(eq=False)
class WeightPromotion:
    """Chooses the weights for each episode of one layer, and promotes or demotes them by cost.

    An episode's cost runs from 0 (best) to `WORST_COST`. Each layer defines its own.

    Attributes:
        live: The weights that have proved themselves; None for no residual.
        trial: The trial that is under way.
        active: The weights of this episode: the live ones or the trial's candidate.
        log_messages: Verdicts for the log. The caller reports them and empties the list.
        episodes: How many episodes have begun.
    """

    live: Weights | None = None
    trial: AbTrial | None = None
    active: Weights | None = None
    log_messages: list[str] = field(default_factory=list)
    episodes: int = 0
    _excess_cost: float = 0.0
    _counts_toward: AbTrial | Weights | None = None  # a trial, the live weights' record, or nothing

    @property
    def status(self) -> PromotionStatus:
        """The live weights and the version on trial, for the learner."""
        return PromotionStatus(self.live, self.trial.candidate.version if self.trial else 0)

    @property
    def exploration(self) -> float:
        """The action noise of this episode: equal on both sides of a trial, and 0 outside one."""
        trial = self._counts_toward if isinstance(self._counts_toward, AbTrial) else None
        return trial.candidate.actor.explore if trial and not trial.demoted else 0.0

    def offer(self, candidate: Weights) -> None:
        """Start a trial of the candidate, unless one is under way."""
        self.trial = self.trial or AbTrial(candidate)

    def freeze(self) -> None:
        """End the trial of a new candidate. Demoted weights may still win their place back."""
        if self.trial and not self.trial.demoted:
            self._end_trial(self.trial, None)

    def begin_episode(self) -> None:
        """Choose the `active` weights of the next episode."""
        trial = self.trial
        self.episodes += 1
        self.active = trial.candidate if trial and trial.is_candidate_turn else self.live
        self._counts_toward = trial or self.live

    def abandon_episode(self) -> None:
        """Do not count the episode under way."""
        self._counts_toward = None

    def end_episode(self, cost: float, applied: bool = True, learning: bool = False) -> None:
        """Record an episode's cost, from 0 to `WORST_COST`.

        `applied` is False if the residual was faded out; the cost then says nothing of its weights.
        While `learning`, a candidate that stays faded out is dropped, to make room for the next.
        """
        counts_toward, self._counts_toward = self._counts_toward, None
        live = self.live
        if counts_toward and applied and live and self.active is live:
            expected = min(live.cost, _MAX_EXPECTED_COST)
            self._excess_cost = max(self._excess_cost + cost - expected - _COST_SLACK, 0.0)
            if self._excess_cost > _DEMOTION_THRESHOLD:
                self._log(live, "is demoted, as results fell")
                self.live = self.active = None
                self.trial = AbTrial(live, demoted=True)
                self._excess_cost = 0.0
                return
        if isinstance(counts_toward, AbTrial):
            self._update_trial(counts_toward, cost, applied, learning)

    def on_fault(self) -> None:
        """End the episode in a fault. A candidate that was acting is dropped at once."""
        trial = self._counts_toward
        if isinstance(trial, AbTrial) and self.active is trial.candidate:
            self._end_trial(trial, "is dropped, as the guard stopped the robot")
        else:
            self.end_episode(WORST_COST)

    def reject_active(self, cause: str) -> None:
        """Discard the active weights, which do not run. `cause` is a clause for the log."""
        if self.trial and self.active is self.trial.candidate:
            self._end_trial(self.trial, f"is refused, as {cause}")
        elif self.live and self.active is self.live:
            self._log(self.live, f"is refused, as {cause}")
            self.live = self.active = self._counts_toward = None

    def _update_trial(self, trial: AbTrial, cost: float, applied: bool, learning: bool) -> None:
        if trial.is_candidate_turn and not applied:
            trial.faded_episodes += 1
            if learning and trial.faded_episodes >= _MAX_FADED_EPISODES:
                self._end_trial(trial, "is dropped, as it stayed faded out")
            return
        trial.record_cost(cost)
        if (won := trial.candidate_won) is None:
            return
        mean = statistics.fmean(trial.candidate_costs)
        if won and mean >= WORST_COST:
            # Both sides always failed, as when the fixture is jammed, so the tie shows nothing.
            self._end_trial(trial, None if trial.demoted else "is dropped, as it never succeeded")
            self.trial = AbTrial(trial.candidate, demoted=True) if trial.demoted else None
            return
        self._end_trial(trial, "is live" if won else "is dropped, as it did worse")
        if won:
            # A series of ties must not raise the expected cost step by step.
            expected = min(mean, self.live.cost) if self.live else mean
            self.live = replace(trial.candidate, cost=expected)

    def _end_trial(self, trial: AbTrial, verdict: str | None) -> None:
        if verdict:
            self._log(trial.candidate, verdict)
        if self.active is trial.candidate:
            self.active = None
        self.trial = self._counts_toward = None

    def _log(self, weights: Weights, verdict: str) -> None:
        learner = weights.provenance.learner
        self.log_messages.append(f"Version {weights.version} of {learner} {verdict}.")
