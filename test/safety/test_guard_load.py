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


def stop_of(harness):
    harness.guard.stop(harness.now)
    return harness.guard.poll(harness.now).position


def sagging(lag=0.0625, **changes):
    harness = GuardHarness(**changes)
    harness.place(-lag * Z)
    harness.run(0.125)
    return harness


def test_a_stop_and_the_next_start_allow_for_the_sag_under_load():
    harness = sagging(home=0.25 * X)
    harness.place([0.25, 0, -0.0625])
    harness.run(0.125)
    assert stop_of(harness.activate()).tolist() == [0.25, 0, 0]
    harness.guard.enable(harness.now)
    assert harness.run(PERIOD)[0].position.tolist() == [0.25, 0, 0]


def test_a_lag_is_no_sag_if_it_is_large_or_in_contact_or_in_motion_or_of_a_gripper():
    assert stop_of(sagging(0.1).activate())[2] == -0.1
    assert stop_of(sagging(-0.1).activate())[2] == 0.1
    touching = sagging(**WRIST)
    touching.wrench = Wrench(4 * X, ZERO)
    assert stop_of(touching.activate())[2] == pytest.approx(-0.0625)
    swaying = sagging()
    swaying.guard.enable(swaying.now)
    while swaying.state is GuardState.STARTING:
        swaying.place(-0.0625 * Z + 0.01 * X * (swaying.steps // 4 % 2))
        swaying.run(STEP)
    assert stop_of(swaying)[2] == -0.0625
    for changes in ({"grips": (False, False, True)}, WALKER):
        harness = sagging(**changes).activate()
        harness.guard.halt(harness.now)
        harness.guard.enable(harness.now)
        assert harness.run(PERIOD)[0].position[2] < -0.06


@pytest.mark.parametrize(
    ("wrench", "seconds", "way"),
    [(4 * Y, STEP, Y), (-50 * Z, STEP, -Z), (3 * Y, STEP, ZERO), (4 * Y, 0.125, ZERO)],
)
def test_a_stop_in_contact_backs_off_if_the_sensor_is_fresh(wrench, seconds, way):
    harness = GuardHarness(**WRIST).activate()
    harness.wrench = Wrench(wrench, ZERO)
    harness.run(STEP)
    harness.wrench = None
    harness.run(seconds)
    harness.guard.stop(harness.now)
    assert_allclose(harness.run(0.125)[-1].position, 0.003 * way, atol=1e-6)


def test_a_stop_does_not_back_off_from_a_broken_or_overflowing_force():
    for wrench in (Wrench(9 * X, per_joint(np.nan)), Wrench(per_joint(1.7e308), ZERO)):
        harness = GuardHarness(**WRIST).activate()
        harness.wrench = wrench
        assert harness.run(0.125)[-1].position.tolist() == [0] * 3


def test_without_a_wrist_sensor_contact_is_estimated_from_the_efforts():
    harness = GuardHarness(force=40)
    harness.effort = WEIGHT + 50 * X
    harness.run(1)
    harness.activate()
    for push, way in ((19, 0), (21, 1)):
        harness.effort = WEIGHT + 50 * X - push * Y
        harness.run(0.5)
        assert_allclose(stop_of(harness), 0.003 * way * Y, atol=1e-6)
        harness.effort = WEIGHT + 50 * X
        harness.run(0.75)
        harness.activate()
    harness.effort = harness.effort + 45 * Z
    harness.until(lambda: harness.reason, 0.25)
    assert fault_fields(harness.guard.fault) == (
        "contact_force",
        pytest.approx(40.5, abs=0.5),
        40,
        None,
    )
    assert "still there" in harness.guard.reset(harness.now)
    harness.effort = WEIGHT + 50 * X
    harness.run(0.25)
    assert harness.guard.reset(harness.now) is None


@pytest.mark.parametrize("effort", [None, ZERO])
def test_a_force_limit_with_no_reported_efforts_is_a_fault(effort):
    harness = GuardHarness(force=40, home=0.25)
    harness.position, harness.effort, harness.setpoint = per_joint(0.25), effort, 0.25 - Y / 32
    harness.run(0.125)
    harness.activate().run(0.125)
    assert fault_fields(harness.guard.fault) == ("missing_effort", 1 / 32, 0.02, None)


def test_efforts_are_ignored_beside_a_wrist_sensor_and_with_no_force_limit():
    for changes in (WRIST, {}):
        harness = GuardHarness(**changes).activate()
        harness.effort = per_joint(999)
        harness.run(0.25)
        assert harness.state is GuardState.ACTIVE


def test_only_a_sound_joint_state_reaches_the_estimate_of_contact():
    harness = GuardHarness(force=40, sensors=frozenset({"imu"})).activate()
    load = harness.guard._load
    harness.guard.on_feedback(sample(X, effort=1e6), harness.now + STEP)
    harness.guard.on_feedback(leaning(0), harness.now + STEP)
    assert (harness.reason, load.fault) == ("jumping_joint_state", None)


def test_one_nonzero_effort_shows_that_the_driver_reports_them():
    harness = GuardHarness(force=40)
    harness.effort = X / 1000
    harness.run(STEP)
    harness.effort, harness.setpoint = ZERO, Y / 8
    harness.activate().run(0.25)
    assert harness.state is GuardState.ACTIVE
