"""The statistics behind `report` and `gate`."""

import math

import numpy as np
import pytest

from sim2real_ros.sim.statistics import exact_interval
from sim2real_ros.tools import comparisons
from sim2real_ros.tools.comparisons import unpaired_interval


def test_intervals_match_published_values():
    assert exact_interval(10, 10)[0] == pytest.approx(0.6915, abs=5e-5)
    assert exact_interval(120, 120)[0] == pytest.approx(0.9697, abs=5e-5)
    # Newcombe (1998), and Fagerland, Lydersen and Laake (2014).
    assert unpaired_interval((56, 70), (48, 80), 0.95) == pytest.approx((0.0524, 0.3339), abs=1e-4)


@pytest.mark.parametrize(("concentration", "allowed"), [(1e6, 2), (1, 6)])
def test_a_fleet_with_no_bad_group_seldom_has_one_named(concentration, allowed):
    rng, runs = np.random.default_rng(0), np.repeat(np.arange(240), 20)
    groups = {unit: np.flatnonzero(runs % 12 == unit) for unit in range(12)}
    failures = (
        rng.random((100, len(runs)))
        < rng.beta(concentration, 9 * concentration, (100, 240))[:, runs]
    )
    assert sum(bool(comparisons.outliers(groups, fleet, runs)) for fleet in failures) <= allowed


def test_bias_and_spread_are_those_of_iso_9283():
    points = np.array([[1, 0, 0], [-1, 0, 0], [0, 3, 0], [0, -3, 0]]) + np.array([3, 0, 4])
    result = comparisons.bias_and_spread(points)
    assert (result["bias_m"], result["bias_xyz_m"]) == (5, [3, 0, 4])
    assert result["spread_m"] == pytest.approx(2 + 3 * math.sqrt(4 / 3))


def test_a_correlation_needs_three_policies_that_differ():
    assert comparisons.correlation([1, 2, 3, None], [2, 4, 7, 1]) == pytest.approx(0.9934)
    assert comparisons.correlation([1, 1, 1], [2, 4, 7]) is None
    assert comparisons.correlation([1, 2], [2, 4]) is None
