"""Decides which weights act: a candidate must win an A/B trial, and is demoted if results fall.

This runs on the robot, so it works while no learner is connected.
"""

import statistics
from dataclasses import dataclass, field, replace

from sim2real_ros.core.state import snapshot_state
from sim2real_ros.residual.experience import PromotionStatus
from sim2real_ros.residual.trial import AbTrial
from sim2real_ros.residual.weights import TASK_LAYER, Weights

WORST_COST = 2.0  # of a failure or a fault; the best episode costs 0
SET_ASIDE = "is set aside, as it was learned with another policy. It returns with that policy"
_MAX_FADED_EPISODES = 3  # abandon a trial after this many in which the candidate was faded out
_COST_SLACK = 0.2  # an episode may cost this much more than expected
_DEMOTION_THRESHOLD = 5.0  # of the cumulative sum of costs beyond that
_MAX_EXPECTED_COST = 1.5  # so weights that mostly fail are tried against no residual again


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
        """Start a trial of the candidate, unless one is under way that it does not replace.

        It starts with no evidence. A trial that is going well is not given up for it.
        """
        trial = self.trial
        if trial and candidate.replaces == trial.candidate.version and not trial.is_going_well:
            self._end_trial(trial, f"is dropped, as version {candidate.version} promises more")
        self.trial = self.trial or AbTrial(candidate)

    def freeze(self) -> None:
        """End the trial of a new candidate. Demoted weights may still win their place back."""
        if self.trial and not self.trial.demoted:
            self._end_trial(self.trial, None)

    def take_over_from(self, previous: "WeightPromotion") -> None:
        """Become the layer's promotion after a policy swap, and say what that does to weights."""
        self.active = None
        self.log_messages, previous.log_messages = previous.log_messages, []
        if previous.live:
            self.log(previous.live, SET_ASIDE)
        if self.live:
            self.log(self.live, "is live again, with the policy that it was learned with")

    def begin_episode(self) -> None:
        """Choose the `active` weights of the next episode."""
        trial = self.trial
        self.episodes += 1
        self.active = trial.candidate if trial and trial.is_candidate_turn else self.live
        self._counts_toward = trial or self.live

    def abandon_episode(self) -> None:
        """Do not count the episode under way."""
        self._counts_toward = None

    def record_outcome(self, success: bool) -> None:
        """Count an attempt that ended within this episode of the joints layer."""
        if isinstance(self._counts_toward, AbTrial):
            self._counts_toward.record_outcome(success)

    def end_episode(
        self, cost: float, applied: bool = True, learning: bool = False, has_attempts: bool = True
    ) -> None:
        """Record an episode's cost, from 0 to `WORST_COST`.

        `applied` is False if the residual was faded out; the cost then says nothing of its weights.
        While `learning`, a candidate that stays faded out is dropped, to make room for the next.
        `has_attempts` is False if the robot's task has none, and so has no success rate.
        """
        counts_toward, self._counts_toward = self._counts_toward, None
        live = self.live
        if counts_toward and applied and live and self.active is live:
            expected = min(live.cost, _MAX_EXPECTED_COST)
            self._excess_cost = max(self._excess_cost + cost - expected - _COST_SLACK, 0.0)
            if self._excess_cost > _DEMOTION_THRESHOLD:
                self.log(live, "is demoted, as results fell")
                self.live = self.active = None
                self.trial = AbTrial(live, demoted=True)
                self._excess_cost = 0.0
                return
        if not isinstance(counts_toward, AbTrial):
            return
        if counts_toward.is_candidate_turn and not applied:
            self._count_faded_episode(counts_toward, learning)
        else:
            self._update_trial(counts_toward, cost, has_attempts)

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
            self.log(self.live, f"is refused, as {cause}")
            self.live = self.active = self._counts_toward = None

    def log(self, weights: Weights, verdict: str) -> None:
        """Add a message about the weights. `verdict` is its predicate, such as "is live"."""
        self.log_messages.append(f"{weights.title} {verdict}.")

    def _count_faded_episode(self, trial: AbTrial, learning: bool) -> None:
        trial.faded_episodes += 1
        if learning and trial.faded_episodes >= _MAX_FADED_EPISODES:
            self._end_trial(trial, "is dropped, as it stayed faded out")

    def _update_trial(self, trial: AbTrial, cost: float, has_attempts: bool) -> None:
        if trial.candidate.layer == TASK_LAYER:
            trial.record_outcome(cost < WORST_COST)
        trial.record_cost(cost)
        if trial.candidate_won(has_attempts):
            self._end_trial(trial, f"is live, as it showed a gain in {trial.episodes} episodes")
            mean = statistics.fmean(trial.candidate_costs)
            self.live = replace(trial.candidate, cost=mean, replaces=0)
            self._excess_cost = 0.0
        elif trial.demoted and _is_jammed(trial):
            self.trial = AbTrial(trial.candidate, demoted=True)
        elif reason := trial.reason_to_drop():
            self._end_trial(trial, f"is dropped, as {reason}")

    def _end_trial(self, trial: AbTrial, verdict: str | None) -> None:
        if verdict:
            self.log(trial.candidate, verdict)
        if self.active is trial.candidate:
            self.active = None
        self.trial = self._counts_toward = None


def _is_jammed(trial: AbTrial) -> bool:
    """Whether both sides failed the first pair, as in a jammed fixture, which shows nothing."""
    return trial.candidate_costs == trial.baseline_costs == [WORST_COST]
