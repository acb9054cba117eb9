"""The statistics behind `report` and `gate`."""

import functools
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sim2real_ros.sim.statistics import exact_interval
from sim2real_ros.tools import comparisons
from sim2real_ros.tools.comparisons import paired_interval, unpaired_interval
from sim2real_ros.tools.gate import verdicts
from sim2real_ros.tools.gate.recorded_runs import is_worse_in_incidents

counts = st.integers(0, 200)


def test_intervals_match_published_values():
    assert exact_interval(10, 10)[0] == pytest.approx(0.6915, abs=5e-5)
    assert exact_interval(120, 120)[0] == pytest.approx(0.9697, abs=5e-5)
    # Newcombe (1998), and Fagerland, Lydersen and Laake (2014).
    assert unpaired_interval((56, 70), (48, 80), 0.95) == pytest.approx((0.0524, 0.3339), abs=1e-4)
    assert paired_interval(1, 7, 21, 0.95) == pytest.approx((-0.517, -0.026), abs=1e-3)


@given(counts, counts, st.integers(1, 500))
def test_a_paired_interval_holds_the_difference_and_narrows_with_more(gains, losses, ties):
    for pairs in {gains + losses + ties, max(gains + losses, 1)}:
        low, high = paired_interval(gains, losses, pairs, 0.99)
        assert -1 <= low <= (gains - losses) / pairs <= high <= 1
        narrow = paired_interval(4 * gains, 4 * losses, 4 * pairs, 0.99)
        assert narrow[1] - narrow[0] < high - low


@pytest.mark.parametrize(
    ("gain", "loss", "right"),
    [(0, 0.1, "fail"), (0.1, 0.2, "fail"), (0.02, 0.02, "pass"), (0.15, 0.15, "pass")],
)
def test_repeated_testing_seldom_gives_a_wrong_verdict(gain, loss, right):
    @functools.cache
    def verdict(*counted):
        return verdicts.verdict(paired_interval(*counted, verdicts.SUITE_CONFIDENCE), 0.1)

    results = []
    for draws in np.random.default_rng(0).random((200, 1500)):
        samples = (draws[:sites] for sites in verdicts.sample_sizes(len(draws)))
        seen = (verdict((x < gain).sum(), (x > 1 - loss).sum(), len(x)) for x in samples)
        results.append(next(result for result in seen if result != "open"))
    assert results.count(right) >= 194


@given(st.integers(1, 40), st.integers(0, 40), st.integers(0, 10), st.integers(0, 10))
def test_the_trials_that_are_asked_for_settle_an_open_case(trials, others, lost, other_lost):
    candidate, live = (max(trials - lost, 0), trials), (max(others - other_lost, 0), others)
    result = verdicts.compare_unpaired(candidate, live, 0.1)
    more = result["more_trials"]
    assert (result["verdict"] == "open") == bool(more)
    rates = candidate[0] / trials, live[0] / others if others else candidate[0] / trials
    for added, settled in ((more, True), (math.floor(0.9 * more) - 1, False))[: 1 + (more > 1)]:
        grown = [(x * (n + added), n + added) for x, n in zip(rates, (trials, others), strict=True)]
        assert (verdicts.verdict(unpaired_interval(*grown, 0.95), 0.1) != "open") == settled


@pytest.mark.parametrize(
    ("pairs", "worse"),
    [
        ([], False),
        ([("tilt", "tilt"), (None, "tilt")], False),
        ([("tilt", None), (None, "tilt")], True),
        ([("tilt", "failed attempt")], True),
        ([("failed attempt", None)] * 3 + [(None, "failed attempt")], False),
        ([("failed attempt", None)] * 6, True),
    ],
)
def test_a_new_fault_fails_a_candidate_and_an_attempt_lost_by_chance_does_not(pairs, worse):
    assert (
        is_worse_in_incidents([{"candidate": one, "live": other} for one, other in pairs]) is worse
    )


@pytest.mark.parametrize(("concentration", "allowed"), [(1e6, 2), (1, 6)])
def test_a_fleet_with_no_bad_group_seldom_has_one_named(concentration, allowed):
    rng, runs = np.random.default_rng(0), np.repeat(np.arange(240), 20)
    groups = {unit: np.flatnonzero(runs % 12 == unit) for unit in range(12)}
    failures = (
        rng.random((100, len(runs)))
        < rng.beta(concentration, 9 * concentration, (100, 240))[:, runs]
    )
    assert sum(bool(comparisons.outliers(groups, fleet, runs)) for fleet in failures) <= allowed


def test_a_candidate_does_not_pass_against_no_trials():
    assert verdicts.compare_unpaired((8, 8), (0, 0), 0.1)["verdict"] == "open"


def test_bias_and_spread_are_those_of_iso_9283():
    points = np.array([[1, 0, 0], [-1, 0, 0], [0, 3, 0], [0, -3, 0]]) + np.array([3, 0, 4])
    result = comparisons.bias_and_spread(points)
    assert (result["bias_m"], result["bias_xyz_m"]) == (5, [3, 0, 4])
    assert result["spread_m"] == pytest.approx(2 + 3 * math.sqrt(4 / 3))


def test_a_correlation_needs_three_policies_that_differ():
    assert comparisons.correlation([1, 2, 3, None], [2, 4, 7, 1]) == pytest.approx(0.9934)
    assert comparisons.correlation([1, 1, 1], [2, 4, 7]) is None
    assert comparisons.correlation([1, 2], [2, 4]) is None
