"""The warning that a robot does worse than its own history."""

import numpy as np
import pytest
from performance_warnings import HEALTHY, count_warnings, draw_episode

from sim2real_ros.recording.performance import PerformanceMonitor
from sim2real_ros.recording.recorder_stores import PerformanceStore


@pytest.fixture
def monitor():
    return PerformanceMonitor(has_cycle=True)


def work(monitor, episodes, **robot):
    """Add seeded episodes, and return the keys of the measures that have fallen."""
    rng = np.random.default_rng(episodes)
    for _ in range(episodes):
        monitor.add(draw_episode(rng, **robot))
    return set(monitor.falls())


@pytest.mark.parametrize("robot", HEALTHY)
def test_a_steady_or_learning_robot_gets_no_warning(robot):
    assert count_warnings(0, HEALTHY[robot], 400) == 0


@pytest.mark.parametrize(
    ("fall", "episodes", "key"),
    [
        ({"cycle": 5}, 5, "cycle_s"),
        ({"force": 20}, 10, "peak_force_n"),
        ({"success": 0.2}, 12, "success"),
        ({"success": 0.7}, 80, "success"),
    ],
)
def test_a_fall_is_reported_soon_and_until_it_is_over(monitor, fall, episodes, key):
    assert work(monitor, 100) == set()
    assert work(monitor, episodes, **fall) == {key}
    usual = monitor.values()[f"usual_{key}"]
    assert work(monitor, 300, **fall) == {key}
    assert monitor.values()[f"usual_{key}"] == usual
    assert work(monitor, 100) == set()


def test_a_slow_drift_does_not_become_usual(monitor):
    for step in range(300):
        monitor.add({"success": True, "seconds": 1 + step / 500, "measures": {}})
    assert set(monitor.falls()) == {"cycle_s"}


def test_a_robot_that_has_learned_is_held_to_its_new_level(monitor):
    work(monitor, 150, success=0.4, cycle=4)
    assert work(monitor, 40, success=1) == set()
    assert work(monitor, 30, success=0.4, cycle=4) == {"success", "cycle_s"}


def test_the_figures_are_the_means_and_a_failure_has_no_cycle(monitor):
    for seconds in [1] * 30 + [5] * 10:
        monitor.add({"success": True, "seconds": seconds, "measures": {"peak_force_n": 8}})
    monitor.add({"success": False, "seconds": 60, "measures": {"peak_force_n": float("nan")}})
    assert monitor.values() == {
        **{"recent_success": 0.9, "recent_cycle_s": 5, "recent_peak_force_n": 8},
        **{"usual_success": 1, "usual_cycle_s": 1, "usual_peak_force_n": 8},
    }
    assert monitor.falls() == {
        "cycle_s": "cycle is 5.00 s over the last 10 episodes, usually 1.00 s"
    }


def test_the_length_of_a_walk_is_no_cycle():
    monitor = PerformanceMonitor(has_cycle=False)
    work(monitor, 30)
    assert work(monitor, 30, cycle=100) == set()
    assert "recent_cycle_s" not in monitor.values()


def test_the_history_and_its_warning_outlast_restarts(tmp_path):
    def run(episodes, **robot):
        store = PerformanceStore(tmp_path / "performance.yaml", pytest.fail, has_cycle=True)
        fallen = work(store.monitor, episodes, **robot)
        store.save()
        store.close()
        return fallen

    assert run(60) == set()
    assert run(3, cycle=5) | run(3, cycle=5) == {"cycle_s"}
    assert run(0) == {"cycle_s"}


def test_a_damaged_history_is_reported_and_begins_anew(tmp_path):
    (path := tmp_path / "performance.yaml").write_text("format: 1\nseries: {success: 3}")
    warnings = []
    assert work(PerformanceStore(path, warnings.append, has_cycle=True).monitor, 20) == set()
    assert "performance.yaml" in warnings[0]


def test_a_large_fall_shows_as_soon_against_the_shortest_history(monitor):
    work(monitor, 10, success=1)
    assert work(monitor, 5, cycle=5, success=1) == {"cycle_s"}
