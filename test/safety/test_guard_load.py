"""Sag and contact, as the guard allows for them."""

import numpy as np
import pytest
from gantry import (
    PERIOD,
    STEP,
    WALKER,
    WEIGHT,
    WRIST,
    ZERO,
    GuardHarness,
    X,
    Y,
    Z,
    fault_fields,
    leaning,
    per_joint,
    sample,
)
from numpy.testing import assert_allclose

from sim2real_ros.robot.signals import Wrench
from sim2real_ros.safety.states import GuardState


def stop_of(bench):
    bench.guard.stop(bench.now)
    return bench.guard.poll(bench.now).position


def sagging(lag=0.0625, **changes):
    bench = GuardHarness(**changes)
    bench.put(-lag * Z)
    bench.run(0.125)
    return bench


def test_a_stop_and_the_next_start_allow_for_the_sag_under_load():
    bench = sagging(home=0.25 * X)
    bench.put([0.25, 0, -0.0625])
    bench.run(0.125)
    assert stop_of(bench.activate()).tolist() == [0.25, 0, 0]
    bench.guard.enable(bench.now)
    assert bench.run(PERIOD)[0].position.tolist() == [0.25, 0, 0]


def test_a_lag_is_no_sag_if_it_is_large_or_in_contact_or_in_motion_or_of_a_gripper():
    assert stop_of(sagging(0.1).activate())[2] == -0.1
    assert stop_of(sagging(-0.1).activate())[2] == 0.1
    touching = sagging(**WRIST)
    touching.wrench = Wrench(4 * X, ZERO)
    assert stop_of(touching.activate())[2] == pytest.approx(-0.0625)
    swaying = sagging()
    swaying.guard.enable(swaying.now)
    while swaying.state is GuardState.STARTING:
        swaying.put(-0.0625 * Z + 0.01 * X * (swaying.steps // 4 % 2))
        swaying.run(STEP)
    assert stop_of(swaying)[2] == -0.0625
    for changes in ({"grips": (False, False, True)}, WALKER):
        bench = sagging(**changes).activate()
        bench.guard.halt(bench.now)
        bench.guard.enable(bench.now)
        assert bench.run(PERIOD)[0].position[2] < -0.06


@pytest.mark.parametrize(
    ("wrench", "seconds", "way"),
    [(4 * Y, STEP, Y), (-50 * Z, STEP, -Z), (3 * Y, STEP, ZERO), (4 * Y, 0.125, ZERO)],
)
def test_a_stop_in_contact_backs_off_if_the_sensor_is_fresh(wrench, seconds, way):
    bench = GuardHarness(**WRIST).activate()
    bench.wrench = Wrench(wrench, ZERO)
    bench.run(STEP)
    bench.wrench = None
    bench.run(seconds)
    bench.guard.stop(bench.now)
    assert_allclose(bench.run(0.125)[-1].position, 0.003 * way, atol=1e-6)


def test_a_force_that_is_broken_or_beyond_all_numbers_is_not_backed_off_from():
    for wrench in (Wrench(9 * X, per_joint(np.nan)), Wrench(per_joint(1.7e308), ZERO)):
        bench = GuardHarness(**WRIST).activate()
        bench.wrench = wrench
        assert bench.run(0.125)[-1].position.tolist() == [0] * 3


def test_without_a_wrist_sensor_contact_is_felt_in_the_efforts():
    bench = GuardHarness(force=40)
    bench.effort = WEIGHT + 50 * X
    bench.run(1)
    bench.activate()
    for push, way in ((19, 0), (21, 1)):
        bench.effort = WEIGHT + 50 * X - push * Y
        bench.run(0.5)
        assert_allclose(stop_of(bench), 0.003 * way * Y, atol=1e-6)
        bench.effort = WEIGHT + 50 * X
        bench.run(0.75)
        bench.activate()
    bench.effort = bench.effort + 45 * Z
    bench.until(lambda: bench.reason, 0.25)
    assert fault_fields(bench.guard.fault) == (
        "contact_force",
        pytest.approx(40.5, abs=0.5),
        40,
        None,
    )
    assert "still there" in bench.guard.reset(bench.now)
    bench.effort = WEIGHT + 50 * X
    bench.run(0.25)
    assert bench.guard.reset(bench.now) is None


@pytest.mark.parametrize("effort", [None, ZERO])
def test_a_driver_that_reports_no_efforts_cannot_feel_a_contact(effort):
    bench = GuardHarness(force=40, home=0.25)
    bench.position, bench.effort, bench.setpoint = per_joint(0.25), effort, 0.25 - Y / 32
    bench.run(0.125)
    bench.activate().run(0.125)
    assert fault_fields(bench.guard.fault) == ("missing_effort", 1 / 32, 0.02, None)


def test_efforts_are_ignored_beside_a_wrist_sensor_and_with_no_ceiling():
    for changes in (WRIST, {}):
        bench = GuardHarness(**changes).activate()
        bench.effort = per_joint(999)
        bench.run(0.25)
        assert bench.state is GuardState.ACTIVE


def test_only_a_sound_joint_state_reaches_the_estimate_of_contact():
    bench = GuardHarness(force=40, sensors=frozenset({"imu"})).activate()
    load = bench.guard._load
    bench.guard.on_feedback(sample(X, effort=1e6), bench.now + STEP)
    bench.guard.on_feedback(leaning(0), bench.now + STEP)
    assert (bench.reason, load.fault) == ("jumping_joint_state", None)


def test_one_effort_once_shows_that_the_driver_reports_them():
    bench = GuardHarness(force=40)
    bench.effort = X / 1000
    bench.run(STEP)
    bench.effort, bench.setpoint = ZERO, Y / 8
    bench.activate().run(0.25)
    assert bench.state is GuardState.ACTIVE
