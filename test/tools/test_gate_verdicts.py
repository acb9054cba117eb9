"""The statistics behind `gate`, on synthetic trials."""

import functools
import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from sim2real_ros.sim.statistics import Trial
from sim2real_ros.tools.gate import intervals
from sim2real_ros.tools.gate.incidents import is_worse_in_incidents
from sim2real_ros.tools.gate.intervals import Sample
from sim2real_ros.tools.gate.measures import Criteria
from sim2real_ros.tools.gate.suite import run_until_settled
from sim2real_ros.tools.gate.verdicts import compare_paired, compare_unpaired

counts = st.integers(0, 200)
OUTCOMES = Trial(False, 1.0), Trial(True, 1.0)
USUAL = {"seconds": 2.0, "error_m": 0.01, "peak_force_n": 12.0, "target_jitter_rad": 0.02}


def settle(draw_candidate, draw_live, criteria=Criteria()):  # noqa: B008
    """Run the suite's sequence of tests. Each function draws that many trials of its release."""
    pairs = []

    def run_pairs(numbers):
        return zip(draw_candidate(len(numbers)), draw_live(len(numbers)), strict=True)

    return run_until_settled(pairs, run_pairs, criteria, 3000) | {"sites": len(pairs)}


def succeeding(rate, rng, count):
    return [OUTCOMES[int(success)] for success in rng.random(count) < rate]


def noisy(rng, count, rate=1.0, fault_rate=0.0, **factors):
    """Draw trials whose measures spread by 25% about the usual ones, times `factors`."""
    columns = {
        name: usual * factors.get(name, 1) * rng.lognormal(0, 0.25, count)
        for name, usual in USUAL.items()
    }
    seconds, chances = columns.pop("seconds"), rng.random(count)
    return [
        Trial(
            chances[i] < rate,
            seconds[i],
            {name: column[i] for name, column in columns.items()},
            "tilt" if chances[i] > 1 - fault_rate else None,
        )
        for i in range(count)
    ]


@settings(max_examples=25)
@given(counts, counts, st.integers(1, 500))
def test_a_paired_interval_holds_the_difference_and_narrows_with_more(gains, losses, ties):
    for pairs in {gains + losses + ties, max(gains + losses, 1)}:
        low, high = intervals.paired_rate_interval(gains, losses, pairs, 0.99)
        assert -1 <= low <= (gains - losses) / pairs <= high <= 1
        narrow = intervals.paired_rate_interval(4 * gains, 4 * losses, 4 * pairs, 0.99)
        assert narrow[1] - narrow[0] < high - low


def test_intervals_match_known_values():
    # With no discordant pair, the likelihood of a loss d is (1 - d) ** pairs.
    end = 1 - math.exp(-stats.chi2.ppf(0.95, 1) / 2 / 100)
    assert intervals.paired_rate_interval(0, 0, 100, 0.95) == pytest.approx((-end, end))
    first, second = np.array([1.0, 2, 4, 8]), np.array([1.0, 1.5, 2])
    student = stats.t.interval(0.9, 3, first.mean(), stats.sem(first))
    assert intervals.mean_interval(Sample.of(first), 0.9) == pytest.approx(student)
    # At the confidence of Welch's p value, one end of the interval is zero.
    confidence = 1 - stats.ttest_ind(first, second, equal_var=False).pvalue
    low, _ = intervals.mean_difference_interval(Sample.of(first), Sample.of(second), confidence)
    assert low == pytest.approx(0, abs=1e-6)


@pytest.mark.parametrize(("candidate", "live"), [(0.97, 1), (0.9, 0.99), (0.73, 0.83)])
def test_a_candidate_that_succeeds_less_often_does_not_pass(candidate, live):
    rng = np.random.default_rng(0)
    draws = [functools.partial(succeeding, rate, rng) for rate in (candidate, live)]
    results = [settle(*draws) for _ in range(20)]
    assert [result["verdict"] for result in results].count("fail") >= 19
    ruled_out = [result["measures"]["success"]["ruled_out"] for result in results]
    assert sum(loss < live - candidate for loss in ruled_out) <= 1


def test_an_equal_candidate_passes_on_all_measures_together_19_times_in_20():
    draw = functools.partial(noisy, np.random.default_rng(0), rate=0.99, fault_rate=0.005)
    assert [settle(draw, draw)["verdict"] for _ in range(20)].count("pass") >= 19


@pytest.mark.parametrize(
    ("change", "measure"),
    [
        ({"seconds": 1.5}, "cycle_s"),
        ({"error_m": 1.6}, "error_m"),
        ({"peak_force_n": 1.6}, "peak_force_n"),
        ({"target_jitter_rad": 2}, "target_jitter_rad"),
        ({"fault_rate": 0.3}, "fault"),
    ],
)
def test_a_loss_in_any_one_measure_fails_quickly(change, measure):
    usual = functools.partial(noisy, np.random.default_rng(0), rate=0.7)
    result = settle(functools.partial(usual, **change), usual)
    failed = [name for name, found in result["measures"].items() if found["verdict"] == "fail"]
    assert (result["verdict"], failed) == ("fail", [measure])
    assert result["sites"] < 100


def verdict_on(candidate, live, **criteria):
    """Judge 300 identical pairs of successes with these measures."""
    pair = Trial(True, 1.0, candidate), Trial(True, 1.0, live)
    return compare_paired([pair] * 300, Criteria(**criteria)).final_verdict()


def test_a_gain_or_a_small_or_an_allowed_loss_passes():
    live = {"error_m": 0.01, "delay_s": 0.01}
    assert verdict_on({"error_m": 0.001, "delay_s": 1}, live) == "pass"
    assert verdict_on({"error_m": 0.011}, live) == "pass"
    assert verdict_on({"error_m": 0.015}, live) == "fail"
    assert verdict_on({"error_m": 0.015}, live, allowances={"error_m": 0.005}) == "pass"


@pytest.mark.parametrize(
    ("name", "better", "halved", "doubled"),
    [
        ("gap_m", {"gap_m": "higher"}, "fail", "pass"),
        ("gap_m", {"gap_m": "lower"}, "pass", "fail"),
        ("gap_m", {}, "fail", "fail"),
        ("tilt_error", {}, "pass", "fail"),
    ],
)
def test_a_scenes_own_measure_is_judged_in_its_direction(name, better, halved, doubled):
    verdicts = [verdict_on({name: value}, {name: 2}, better=better) for value in (1, 2, 4)]
    assert verdicts == [halved, "pass", doubled]


def test_a_candidate_does_not_pass_without_a_measure_that_the_live_release_has():
    without, measured = {"error_m": math.nan}, {"error_m": 0.1}
    assert verdict_on(without, measured) == "open"
    assert verdict_on(without, measured, allowances={"error_m": 0}) == "pass"
    assert verdict_on(measured, without) == "pass"


def test_a_candidate_must_succeed_at_times_but_the_live_release_need_not():
    failure, success = OUTCOMES
    assert compare_paired([(failure, failure)] * 300, Criteria()).final_verdict() == "open"
    assert compare_paired([(success, failure)] * 300, Criteria()).final_verdict() == "pass"


def test_a_better_candidate_passes():
    rng = np.random.default_rng(0)
    better = functools.partial(noisy, rng, rate=0.95, seconds=0.7, error_m=0.5)
    assert settle(better, functools.partial(noisy, rng, rate=0.8))["verdict"] == "pass"


def test_separate_trials_are_judged_on_every_measure():
    rng = np.random.default_rng(0)
    live = noisy(rng, 250)
    assert compare_unpaired(noisy(rng, 250), live, Criteria()).verdict() == "pass"
    assert compare_unpaired(noisy(rng, 20, peak_force_n=1.5), live, Criteria()).verdict() == "fail"
    assert compare_unpaired(live, [], Criteria()).final_verdict() == "open"


@pytest.mark.parametrize("block", [[1], [1, 1, 0], [1] * 9 + [0]])
def test_the_trials_that_are_asked_for_settle_an_open_case(block):
    def compare(repeats):
        trials = [OUTCOMES[success] for success in block] * repeats
        return compare_unpaired(trials, trials, Criteria())

    repeats = 2 + compare(2).more_trials() / len(block)
    assert compare(math.ceil(repeats) - 1).verdict() == "open"
    assert compare(math.ceil(repeats)).verdict() == "pass"


def incidents(pairs, simulated=False):
    return [{"candidate": new, "live": old, "simulated": simulated} for new, old in pairs]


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
    assert is_worse_in_incidents(incidents(pairs)) is worse


def test_simulated_incidents_do_not_make_up_for_real_ones():
    lost, won = [("failed attempt", None)] * 6, [(None, "failed attempt")] * 6
    assert is_worse_in_incidents(incidents(lost) + incidents(won, simulated=True))
