"""Sag and contact, as the guard allows for them."""

from dataclasses import replace

import numpy as np
import pytest
from gantry import (
    BOX,
    MASS,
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
    limits,
    model,
    per_joint,
    sample,
)
from numpy.testing import assert_allclose

from sim2real_ros.robot.signals import Wrench
from sim2real_ros.safety.load import LoadMonitor
from sim2real_ros.safety.monitor import InputMonitor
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


def test_the_sag_that_a_start_shows_narrows_the_workspace():
    harness = sagging(workspace=BOX, weight_share=1.0).activate()
    harness.setpoint = -Z
    assert harness.run(0.25)[-1].position[2] == pytest.approx(-0.5 + 0.0625, abs=1e-3)


def test_a_lag_is_no_sag_if_it_is_large_or_in_contact_or_in_motion_or_of_a_gripper():
    for lag in (0.1, -0.1):
        harness = sagging(lag).activate()
        harness.guard.stop(harness.now)
        assert harness.run(0.25)[-1].position[2] == -lag
    touching = sagging(**WRIST)
    touching.wrench = Wrench(4 * X, ZERO)
    assert stop_of(touching.activate())[2] == pytest.approx(-0.0625)
    swaying = sagging()
    swaying.guard.enable(swaying.now)
    while swaying.state is GuardState.STARTING:
        assert swaying.now < 16
        swaying.place(-0.0625 * Z + 0.01 * X * (swaying.steps // 4 % 2))
        swaying.run(STEP)
    assert stop_of(swaying)[2] == -0.0625
    for changes in ({"grips": (False, False, True)}, WALKER):
        harness = sagging(**changes).activate()
        harness.guard.halt(harness.now)
        harness.guard.stopper._grip = None  # a start would keep the gripper's target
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
    harness.effort = WEIGHT + 50 * Z
    harness.run(1)
    harness.activate()
    for push, way in ((19, 0), (21, 1)):
        harness.effort = WEIGHT + 50 * Z - push * Y
        harness.run(0.5)
        assert_allclose(stop_of(harness), 0.003 * way * Y, atol=1e-6)
        harness.effort = WEIGHT + 50 * Z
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
    harness.effort = WEIGHT + 50 * Z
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
    load = harness.guard.load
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


def estimating(effort, **changes):
    """Return a stopped guard with a force limit of 40 N, whose driver reports these efforts."""
    harness = GuardHarness(force=40, **changes)
    harness.effort = effort
    harness.run(0.5)
    return harness


@pytest.mark.parametrize(
    "held", [WEIGHT, WEIGHT + 50 * Z, ZERO], ids=["bare", "laden", "weightless"]
)
@pytest.mark.parametrize("way", [Z, -Z, X])
def test_no_enable_tares_a_contact_away(held, way):
    harness = estimating(held).activate()
    harness.effort = held + 35 * way
    harness.run(0.5)
    harness.guard.stop(harness.now)
    harness.run(0.25)
    harness.activate().run(0.25)
    assert harness.state is GuardState.ACTIVE
    harness.effort = held + 41 * way
    harness.until(lambda: harness.reason == "contact_force", 0.25)
    harness.effort = held + 39 * way
    harness.run(0.25)
    assert harness.guard.reset(harness.now) is None
    harness.effort = held + 70 * way
    harness.run(0.25)
    assert "contact_force" in harness.guard.enable(harness.now)


def test_a_sideways_force_counts_from_the_first_enable():
    refused = estimating(WEIGHT + 41 * X)
    assert "contact_force" in refused.guard.enable(refused.now)
    harness = estimating(WEIGHT + 50 * Z + 35 * X).activate()
    harness.effort = WEIGHT + 50 * Z + 41 * X
    harness.until(lambda: harness.reason == "contact_force", 0.25)


def test_a_refused_enable_weighs_no_payload():
    harness = estimating(WEIGHT + 30 * Z + 50 * X)
    assert harness.guard.enable(harness.now)
    harness.effort = WEIGHT
    harness.run(0.5)
    harness.activate().effort = WEIGHT + 45 * Z
    harness.until(lambda: harness.reason == "contact_force", 0.25)


def test_efforts_in_amperes_are_refused_unless_the_deployment_vouches_for_them():
    harness = estimating(WEIGHT / 12)
    refusal = harness.guard.enable(harness.now)
    assert "implausible_effort (8% of the gravity torque)" in refusal
    assert "effort_scale" in refusal
    estimating(WEIGHT / 12, efforts_include_gravity=False).activate()


def test_a_wrist_sensor_s_limit_holds_across_a_stop():
    harness = GuardHarness(**WRIST).activate()
    harness.wrench = Wrench(35 * X, per_joint(0))
    harness.guard.stop(harness.now)
    harness.run(0.25)
    harness.activate().wrench = Wrench(41 * X, ZERO)
    harness.run(STEP)
    assert harness.reason == "contact_force"


def press_on_wall(harness, sign, stiffness=4000, speed=0.02, seconds=1.0):
    """Move along x into a wall at 4 mm, and return the true force (N) at each step."""
    forces = []
    for step in range(round(seconds / STEP)):
        harness.setpoint = speed * STEP * step * X
        forces.append(stiffness * max(harness.position[0] - 0.004, 0))
        harness.wrench = Wrench(-sign * forces[-1] * X, ZERO)
        harness.run(STEP)
    return forces


@pytest.mark.parametrize("stops", [{}, {"fault": "brake"}])
def test_a_flipped_wrench_is_found_at_a_small_force_and_the_stop_retreats(stops):
    harness = GuardHarness(**WRIST, stops=stops, braking=0.1).activate()
    forces = press_on_wall(harness, -1)
    assert harness.reason == "flipped_wrench"
    assert max(forces) < 12
    assert forces[-1] == 0
    assert harness.guard.reset(harness.now) is None


def test_a_flipped_wrench_keeps_the_guard_from_starting_while_the_contact_lasts():
    harness = GuardHarness(**WRIST).activate()
    press_on_wall(harness, -1, seconds=0.25)
    for force in (3, 6, 9, 12):
        harness.wrench = Wrench(force * X, ZERO)
        harness.run(PERIOD)
    assert harness.guard.self_test(harness.now).reason.name == "flipped_wrench"
    harness.wrench = None
    harness.run(0.25)
    assert "still there" in harness.guard.reset(harness.now)


def test_a_stop_does_not_back_off_along_the_way_that_the_arm_was_pressing():
    harness = GuardHarness(**WRIST).activate()
    forces = press_on_wall(harness, -1, stiffness=4e5)
    assert harness.reason == "contact_force"
    assert max(forces) == next(force for force in forces if force)


def test_the_right_sign_is_tested_only_once():
    harness = GuardHarness(**WRIST).activate()
    assert max(press_on_wall(harness, 1, seconds=0.5)) > 15
    harness.setpoint, harness.wrench = ZERO, Wrench(ZERO, ZERO)
    harness.run(2)
    press_on_wall(harness, -1, seconds=0.5)
    assert harness.state is GuardState.ACTIVE


@pytest.mark.parametrize(
    "changes",
    [{"wrench_sign_stated": True}, WALKER, {"modes": ("position", "position", "effort")}],
)
def test_the_sign_is_not_tested_if_it_is_stated_or_cannot_be_seen(changes):
    harness = GuardHarness(**WRIST, **changes).activate()
    assert max(press_on_wall(harness, -1, seconds=0.5)) > 15
    assert harness.state is GuardState.ACTIVE


def test_the_sign_is_tested_on_joints_that_take_velocities():
    harness = GuardHarness(**WRIST, modes="velocity").activate()
    for step in range(1, 17):
        harness.place(0.0002 * step * X)
        harness.wrench = Wrench(step * X, ZERO)
        harness.run(STEP)
    assert harness.reason == "flipped_wrench"


def wrist_load(**changes):
    """Return the monitors of the inputs and of the load, for a gantry with a wrist sensor."""
    gantry = limits(**WRIST, **changes)
    inputs = InputMonitor(gantry, model())
    return inputs, LoadMonitor(gantry, model(), inputs)


def test_the_sign_test_ignores_the_position_that_is_sent_with_a_velocity():
    inputs, load = wrist_load(modes="velocity")
    for step in range(5):
        now = 8 + step * PERIOD
        inputs.on_feedback(Wrench(2 * step * X, ZERO), now)
        load.update(sample(0.001 * step * X), now, command=ZERO)
    assert load.fault.reason.name == "flipped_wrench"


def test_a_force_has_a_direction_before_the_first_joint_state():
    inputs, load = wrist_load()
    inputs.on_feedback(Wrench(4 * Y, ZERO), 8)
    assert load.contact_direction(8).tolist() == [0, 1, 0]


def test_an_acceleration_is_little_force_although_derived_velocities_show_it_late():
    def peak_force(derived):
        """An effort of 100 N starts the gantry, whose velocities are means over one period."""
        stated = limits(force=40)
        load = LoadMonitor(stated, model(), InputMonitor(stated, model()))
        load.update(sample(effort=WEIGHT), 0.0)
        load.tare(ZERO)
        forces = []
        for now in STEP * np.arange(1, 32):
            position, earlier = (50 / MASS * max(time, 0) ** 2 * X for time in (now, now - PERIOD))
            joints = sample(position, (position - earlier) / PERIOD, WEIGHT + 100 * X)
            load.update(replace(joints, derived=derived), now)
            forces.append(abs(load._estimator.force()[0]))
        return max(forces)

    assert peak_force(X < 2) < 5 < 15 < peak_force(None)
