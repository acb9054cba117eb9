"""A candidate against what is live, in episodes that they take in turns."""

import math
import statistics
from dataclasses import replace

from sim2real_ros.residual.experience import PromotionStatus
from sim2real_ros.residual.weights import Weights

# The episodes of each that can show it worse, better, or no worse; and the most that are run.
_WORSE, _BETTER, _NO_WORSE, _MOST = 2, 3, 6, 12
# Costs this near are the same. A difference counts from so many standard errors.
_SAME, _SURE = 0.03, 1.5


class AbTrial:
    def __init__(self, candidate: Weights, demoted: bool = False) -> None:
        """A `demoted` one was live, and is now held against no residual."""
        self.candidate, self.demoted = candidate, demoted
        self.candidate_costs: list[float] = []
        self._rivals: list[float] = []
        self.faded_episodes = 0

    @property
    def is_candidate_turn(self) -> bool:
        """In the order ABBA, which neither a drift nor two alternating fixtures can favour."""
        return (len(self.candidate_costs) + len(self._rivals)) % 4 in (0, 3)

    def record_cost(self, cost: float) -> None:
        (self.candidate_costs if self.is_candidate_turn else self._rivals).append(cost)

    @property
    def candidate_won(self) -> bool | None:
        """None while it is open."""
        pairs, sides = len(self.candidate_costs), (self.candidate_costs, self._rivals)
        if pairs != len(self._rivals) or pairs < _WORSE:
            return None
        excess = statistics.fmean(self.candidate_costs) - statistics.fmean(self._rivals)
        doubt = _SURE * math.sqrt(sum(map(statistics.variance, sides)) / pairs)
        if excess - doubt > _SAME:
            return False
        if pairs >= _BETTER and excess + doubt < (_SAME if pairs >= _NO_WORSE else -_SAME):
            return True
        return excess <= 0 if pairs >= _MOST else None


# Which weights act: a candidate goes live only by a contest, and comes down when results fall.
# It runs on the robot, so it needs no link to a learner.


# An episode costs from 0 to this, which is what a failure or a fault costs.
WORST_COST = 2.0
# Results have fallen once costs beyond the expected one and the slack add up to the alarm.
_SLACK, _ALARM = 0.2, 5.0
# Weights that cost more than this are held against no residual again from time to time.
_MOST_EXPECTED = 1.5
# A candidate that had no say in so many of its episodes cannot be judged.
_MOST_UNHEARD = 3


class WeightPromotion:
    """`acting` are the weights of this episode, and `news` is what is still to be told."""

    def __init__(self, live: Weights | None = None) -> None:
        self.live = live
        self.trial: AbTrial | None = None
        self.active: Weights | None = None
        self.log_messages: list[str] = []
        self._excess, self.episodes = 0.0, 0
        # What the episode under way counts toward: a contest, the live weights' record, or nothing.
        self._counts: AbTrial | Weights | None = None

    @property
    def status(self) -> PromotionStatus:
        return PromotionStatus(self.live, self.trial.candidate.version if self.trial else 0)

    @property
    def exploration(self) -> float:
        """Both sides of a contest bear the same noise. Outside one there is none."""
        contest = self._counts if isinstance(self._counts, AbTrial) else None
        return contest.candidate.actor.explore if contest and not contest.demoted else 0.0

    def offer(self, candidate: Weights) -> None:
        self.trial = self.trial or AbTrial(candidate)

    def freeze(self) -> None:
        """Nothing new is tried. Weights that were demoted may still earn their way back."""
        if self.trial and not self.trial.demoted:
            self._end(self.trial, None)

    def begin_episode(self) -> None:
        contest, self.episodes = self.trial, self.episodes + 1
        self.active = contest.candidate if contest and contest.is_candidate_turn else self.live
        self._counts = contest or self.live

    def abandon_episode(self) -> None:
        """The episode under way shows nothing."""
        self._counts = None

    def end_episode(self, cost: float, had_say: bool = True, learning: bool = False) -> None:
        """Weights have no say while they are faded out."""
        counts, self._counts = self._counts, None
        if counts and had_say and (live := self.live) and self.active is live:
            self._excess = max(self._excess + cost - min(live.cost, _MOST_EXPECTED) - _SLACK, 0.0)
            if self._excess > _ALARM:
                self._tell(live, "is demoted, as results fell")
                self.live, self.trial, self.active = None, AbTrial(live, demoted=True), None
                self._excess = 0.0
                return
        if isinstance(counts, AbTrial):
            self._judge_contest(counts, cost, had_say, learning)

    def on_fault(self) -> None:
        """A candidate gets no second chance."""
        counts = self._counts
        if isinstance(counts, AbTrial) and self.active is counts.candidate:
            self._end(counts, "is dropped, as the guard stopped the robot")
        else:
            self.end_episode(WORST_COST)

    def reject_active(self, cause: str) -> None:
        """The acting weights are broken."""
        if self.trial and self.active is self.trial.candidate:
            self._end(self.trial, f"is refused, as {cause}")
        elif self.live and self.active is self.live:
            self._tell(self.live, f"is refused, as {cause}")
            self.live = self.active = self._counts = None

    def _judge_contest(self, contest: AbTrial, cost: float, had_say: bool, learning: bool) -> None:
        if contest.is_candidate_turn and not had_say:
            contest.faded_episodes += 1
            if learning and contest.faded_episodes >= _MOST_UNHEARD:
                self._end(contest, "is dropped, as it stayed faded out")
            return
        contest.record_cost(cost)
        if (won := contest.candidate_won) is None:
            return
        mean = statistics.fmean(contest.candidate_costs)
        if won and mean >= WORST_COST:
            # Nothing works, as when the cell is jammed, so this has shown nothing.
            self._end(contest, None if contest.demoted else "is dropped, as it never succeeded")
            self.trial = AbTrial(contest.candidate, demoted=True) if contest.demoted else None
            return
        self._end(contest, "is live" if won else "is dropped, as it did worse")
        if won:
            # No run of ties may lower what is expected, step by step.
            cost = min(mean, self.live.cost) if self.live else mean
            self.live = replace(contest.candidate, cost=cost)

    def _end(self, contest: AbTrial, verdict: str | None) -> None:
        if verdict:
            self._tell(contest.candidate, verdict)
        if self.active is contest.candidate:
            self.active = None
        self.trial = self._counts = None

    def _tell(self, weights: Weights, verdict: str) -> None:
        self.log_messages.append(
            f"Version {weights.version} of {weights.provenance.learner} {verdict}."
        )
