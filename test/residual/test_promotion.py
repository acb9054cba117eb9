"""Promoting and demoting weights by the costs of their episodes."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from promotion_trials import FAST, SLOW, Side, run_trials
from residuals import constant_weights

from sim2real_ros.residual.promotion import WORST_COST, WeightPromotion
from sim2real_ros.residual.weights import decode_weights

OLD, NEW = (constant_weights([0.0] * 3, version=version) for version in (1, 2))
EVENTS = ["offer", "good", "bad", "on_fault", "freeze", "abandon_episode"]


def run_episodes(promotion, rates, rng, episodes):
    """Return the live version afterwards. `rates` are success rates by version; 0 is none."""
    for _ in range(episodes):
        promotion.begin_episode()
        rate = rates[promotion.active.version if promotion.active else 0]
        promotion.end_episode(
            rng.uniform(0.11, 0.15) if rng.random() < rate else WORST_COST, learning=True
        )
    return promotion.live.version if promotion.live else 0


@pytest.mark.parametrize("costs", [FAST, (0.9, 1.0)], ids=["as_fast", "far_faster"])
@pytest.mark.parametrize("rate", [1, 0.99, 0.9, 0.5])
def test_a_candidate_that_succeeds_10_points_less_is_promoted_at_most_2_in_100(rate, costs):
    assert run_trials(Side(rate, costs), Side(rate - 0.1), 150)[0] <= 0.02


@pytest.mark.parametrize("side", [Side(1), Side(1, SLOW), Side(0.5)], ids=str)
def test_an_equal_candidate_is_promoted_at_most_5_in_100(side):
    assert run_trials(side, side, 100)[0] <= 0.05


@pytest.mark.parametrize(
    ("live", "most_attempts"), [(Side(0.1), 10), (Side(0.5), 26), (Side(0.83, SLOW), 40)], ids=str
)
def test_a_large_gain_is_promoted_soon(live, most_attempts):
    share, attempts = run_trials(live, Side(1), 50)
    assert share >= 0.95
    assert attempts <= most_attempts


def test_once_it_has_shown_a_gain_the_candidate_makes_three_attempts_in_four():
    promotion, turns = WeightPromotion(), []
    promotion.offer(NEW)
    while promotion.trial:
        promotion.begin_episode()
        turns.append(bool(promotion.active))
        promotion.end_episode(0.1 if promotion.active else 0.9)
    assert (sum(turns[:12]), sum(turns[12:52]), promotion.live.version) == (6, 30, 2)


def tracking_trial(cost, rate=None, seed=0):
    """Return whether torques of that cost go live. `rate` is of their attempts, if it has any."""
    promotion, rng = WeightPromotion(), np.random.default_rng(seed)
    promotion.offer(constant_weights([1.0], "torque"))
    while promotion.trial:
        promotion.begin_episode()
        if rate is not None:
            promotion.record_outcome(not promotion.active or rng.random() < rate)
        promotion.end_episode(cost if promotion.active else 1.0, has_attempts=rate is not None)
    return bool(promotion.live)


def test_torques_go_live_only_if_they_track_better_and_the_task_succeeds_as_often():
    assert [tracking_trial(cost) for cost in (1.02, 1.0, 0.5)] == [False, False, True]
    assert tracking_trial(0.1, rate=1)
    assert sum(tracking_trial(0.1, 0.9, seed) for seed in range(100)) <= 2


def test_a_far_better_candidate_replaces_one_on_trial_and_starts_with_no_evidence():
    promotion, rng = WeightPromotion(), np.random.default_rng(0)
    promotion.offer(OLD)
    run_episodes(promotion, {0: 0, 1: 1}, rng, 6)
    promotion.offer(NEW)
    assert promotion.trial.candidate is OLD
    promotion.offer(replace(NEW, replaces=1))
    assert run_episodes(promotion, {0: 0, 2: 1}, rng, 6) == 0
    assert run_episodes(promotion, {0: 0, 2: 1}, rng, 2) == 2


def test_good_weights_stay_live_and_bad_ones_are_demoted():
    rng = np.random.default_rng(0)
    assert {run_episodes(WeightPromotion(OLD), {0: 0.1, 1: 0.97}, rng, 300) for _ in range(20)} == {
        1
    }
    assert {run_episodes(WeightPromotion(OLD), {0: 0.95, 1: 0.3}, rng, 60) for _ in range(20)} == {
        0
    }


def test_demoted_weights_return_if_no_residual_does_no_better():
    promotion, rng = WeightPromotion(OLD), np.random.default_rng(0)
    assert run_episodes(promotion, {0: 0, 1: 0}, rng, 5) == 0
    assert run_episodes(promotion, {0: 0.2, 1: 1}, rng, 24) == 1


def test_episodes_in_which_the_residual_was_faded_out_are_not_counted():
    promotion = WeightPromotion(OLD)
    for _ in range(50):
        promotion.begin_episode()
        promotion.end_episode(WORST_COST, applied=False)
    assert promotion.live is OLD


@given(st.lists(st.sampled_from(EVENTS), max_size=80))
def test_nothing_goes_live_with_fewer_than_three_episodes_of_its_own(events):
    promotion, scored = WeightPromotion(), {}
    for version, event in enumerate(events, 1):
        promotion.begin_episode()
        active = promotion.active.version if promotion.active else 0
        if event in ("good", "bad"):
            scored[active] = scored.get(active, 0) + 1
            promotion.end_episode(0.1 if event == "good" else WORST_COST)
        elif event == "offer":
            promotion.offer(replace(NEW, version=version, cost=1.0))
        else:
            getattr(promotion, event)()
        assert promotion.live is None or scored[promotion.live.version] >= 3


def test_a_stream_of_candidates_does_not_hide_that_all_of_them_fail():
    promotion, rng, used = WeightPromotion(OLD), np.random.default_rng(0), []
    for version in range(2, 60):
        promotion.offer(replace(NEW, version=version, cost=1.0))
        used.append(run_episodes(promotion, dict.fromkeys(range(60), 0) | {0: 1}, rng, 1))
    assert set(used[10:]) == {0}


def test_slow_weights_are_held_to_what_they_cost_when_they_went_live():
    promotion = WeightPromotion()
    promotion.offer(NEW)
    for _ in range(8):
        promotion.begin_episode()
        promotion.end_episode(1.0 if promotion.active else WORST_COST)
    promotion = WeightPromotion(decode_weights(promotion.live.encode()))
    for _ in range(50):
        promotion.begin_episode()
        promotion.end_episode(1.0)
    assert (promotion.live.version, promotion.log_messages) == (2, [])
