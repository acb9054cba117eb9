"""Which weights are live, given how their episodes went."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from residuals import constant_weights

from sim2real_ros.residual.promotion import WORST_COST, WeightPromotion
from sim2real_ros.residual.weights import decode_weights

OLD, NEW = (constant_weights([0.0] * 3, version=version) for version in (1, 2))


def play(ladder, rates, rng, episodes):
    """`rates` has the share of successes of each version; 0 is no residual."""
    for _ in range(episodes):
        ladder.begin_episode()
        rate = rates[ladder.active.version if ladder.active else 0]
        ladder.end_episode(
            rng.uniform(0.11, 0.15) if rng.random() < rate else WORST_COST, learning=True
        )
    return ladder.live.version if ladder.live else 0


def promoted(live, candidate):
    rng, count = np.random.default_rng(0), 0
    for _ in range(200):
        ladder = WeightPromotion()
        ladder.offer(NEW)
        count += play(ladder, {0: live, 2: candidate}, rng, 24) == 2
    return count / 200


@pytest.mark.parametrize(
    ("live", "candidate", "least", "most"),
    [(0.5, 1, 0.98, 1), (1, 1, 1, 1), (0.85, 0.03, 0, 0), (1, 0.5, 0, 0.03), (0.85, 0.4, 0, 0.06)],
)
def test_how_often_a_candidate_is_promoted(live, candidate, least, most):
    assert least <= promoted(live, candidate) <= most


def test_good_weights_stay_and_fallen_ones_go():
    rng = np.random.default_rng(0)
    assert {play(WeightPromotion(OLD), {0: 0.1, 1: 0.97}, rng, 300) for _ in range(20)} == {1}
    assert {play(WeightPromotion(OLD), {0: 0.95, 1: 0.3}, rng, 60) for _ in range(20)} == {0}


def test_weights_come_back_if_no_residual_does_no_better():
    ladder, rng = WeightPromotion(OLD), np.random.default_rng(0)
    assert play(ladder, {0: 0, 1: 0}, rng, 5) == 0
    assert play(ladder, {0: 0.2, 1: 1}, rng, 24) == 1


def test_episodes_in_which_it_was_faded_out_are_not_held_against_it():
    ladder = WeightPromotion(OLD)
    for _ in range(50):
        ladder.begin_episode()
        ladder.end_episode(WORST_COST, had_say=False)
    assert ladder.live is OLD


@given(st.lists(st.sampled_from(["offer", "good", "bad", "fault", "freeze", "spoil"]), max_size=80))
def test_nothing_goes_live_with_fewer_than_three_episodes_of_its_own(events):
    ladder, judged = WeightPromotion(), {}
    for version, event in enumerate(events, 1):
        ladder.begin_episode()
        acting = ladder.active.version if ladder.active else 0
        if event in ("good", "bad"):
            judged[acting] = judged.get(acting, 0) + 1
            ladder.end_episode(0.1 if event == "good" else WORST_COST)
        elif event == "offer":
            ladder.offer(type(NEW)(version, NEW.provenance, NEW.actor))
        else:
            {"fault": ladder.on_fault, "freeze": ladder.freeze, "spoil": ladder.abandon_episode}[
                event
            ]()
        assert ladder.live is None or judged[ladder.live.version] >= 3


def test_a_stream_of_candidates_does_not_hide_that_all_of_them_fail():
    ladder, rng, used = WeightPromotion(OLD), np.random.default_rng(0), []
    for version in range(2, 60):
        ladder.offer(type(NEW)(version, NEW.provenance, NEW.actor))
        used.append(play(ladder, dict.fromkeys(range(60), 0) | {0: 1}, rng, 1))
    assert set(used[10:]) == {0}


def test_slow_weights_are_held_to_what_they_cost_when_they_went_live():
    ladder = WeightPromotion()
    ladder.offer(NEW)
    for _ in range(6):
        ladder.begin_episode()
        ladder.end_episode(1.0 if ladder.active else WORST_COST)
    ladder = WeightPromotion(decode_weights(ladder.live.encode()))
    for _ in range(50):
        ladder.begin_episode()
        ladder.end_episode(1.0)
    assert (ladder.live.version, ladder.log_messages) == (2, [])
