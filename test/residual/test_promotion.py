"""Promoting and demoting weights by the costs of their episodes."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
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


def promotion_rate(live, candidate):
    rng, count = np.random.default_rng(0), 0
    for _ in range(200):
        promotion = WeightPromotion()
        promotion.offer(NEW)
        count += run_episodes(promotion, {0: live, 2: candidate}, rng, 24) == 2
    return count / 200


@pytest.mark.parametrize(
    ("live", "candidate", "least", "most"),
    [(0.5, 1, 0.98, 1), (1, 1, 1, 1), (0.85, 0.03, 0, 0), (1, 0.5, 0, 0.03), (0.85, 0.4, 0, 0.06)],
)
def test_how_often_a_candidate_is_promoted(live, candidate, least, most):
    assert least <= promotion_rate(live, candidate) <= most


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
    for _ in range(6):
        promotion.begin_episode()
        promotion.end_episode(1.0 if promotion.active else WORST_COST)
    promotion = WeightPromotion(decode_weights(promotion.live.encode()))
    for _ in range(50):
        promotion.begin_episode()
        promotion.end_episode(1.0)
    assert (promotion.live.version, promotion.log_messages) == (2, [])
