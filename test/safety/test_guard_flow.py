"""Starting and running, on a healthy robot."""

import numpy as np
import pytest
from gantry import (
    PERIOD,
    SILENCE,
    STEP,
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

from sim2real_ros.robot.signals import JointTargets, Odometry
from sim2real_ros.safety.checks import find_faults
from sim2real_ros.safety.states import GuardState


def test_nothing_is_sent_before_the_first_enable():
    harness = GuardHarness()
    harness.guard.stop(harness.now)
    harness.guard.halt(harness.now)
    assert (harness.run(2), harness.state) == ([], GuardState.STOPPED)


def test_the_start_is_a_ramp_from_the_measured_pose_that_ignores_the_policy():
    harness = GuardHarness(modes=("position", "position", "velocity"))
    harness.position, harness.setpoint, harness.drive = per_joint([0.25, 0, 0]), Y / 2, Z / 8
    harness.run(0.125)
    harness.activate()
    ramp = np.array([[*command.position, *command.drive] for command in harness.commands])
    assert (ramp[0, 0], ramp[-1, 0]) == (pytest.approx(0.25, abs=0.002), 0)
    assert not ramp[:, 1:].any()
    assert harness.guard.enable(harness.now) is None
    command = harness.run(0.5)[-1]
    assert (command.position.tolist(), command.drive.tolist()) == ([0, 0.5, 0], [0, 0, 0.125])
    assert harness.stamp - 4 < command.stamp <= harness.stamp
    assert harness.guard.clamps.keys() == {"velocity"}


def test_a_ramp_is_no_lasting_clamp_and_one_that_is_not_followed_is_a_fault():
    harness = GuardHarness(clamp_seconds=0.125, acceleration=0.25)
    harness.position = X / 2
    harness.run(0.125)
    harness.activate()
    harness = GuardHarness()
    harness.place(X)
    harness.run(0.125)
    harness.guard.enable(harness.now)
    harness.until(lambda: harness.state is not GuardState.STARTING)
    assert harness.reason == "not_following"
    assert harness.run(0.5)[-1].position[0] == 1


def test_a_start_just_outside_the_limits_begins_inside_them():
    harness = GuardHarness(home=1)
    harness.position = per_joint(1.01)
    harness.run(0.125)
    assert harness.activate().commands[0].position.tolist() == [1] * 3


def test_a_step_is_limited_by_the_time_since_the_last_up_to_one_period():
    harness = GuardHarness().activate()
    harness.until(lambda: harness.steps % 4 == 0)
    setpoint = JointTargets(harness.stamp, X)
    steps = [
        harness.guard.on_setpoint(setpoint, harness.now + wait) for wait in (0, STEP, 3 * PERIOD)
    ]
    assert_allclose([command.position[0] for command in steps], [0, 2 * STEP, 10 * STEP], atol=1e-5)


def test_a_brake_can_be_planned_after_two_setpoints_at_the_same_time():
    harness = GuardHarness(braking=4, stops={"ordinary": "brake"}).activate()
    for _ in range(2):
        harness.guard.on_setpoint(JointTargets(harness.stamp, ZERO), harness.now)
    harness.guard.stop(harness.now)
    assert harness.guard.poll(harness.now).position.tolist() == [0] * 3


def test_a_setpoint_from_an_old_joint_state_is_not_followed():
    harness = GuardHarness().activate()
    assert harness.guard.on_setpoint(JointTargets(harness.stamp - 13, X), harness.now) is None
    assert harness.guard.on_setpoint(JointTargets(harness.stamp - 12, X), harness.now)
    assert harness.state is GuardState.ACTIVE


def test_the_oldest_part_of_a_shared_joint_state_is_its_age():
    harness = GuardHarness()
    harness.guard.on_feedback(sample(age=0.25), harness.now + 1)
    assert harness.guard.monitor.arrivals.age("joint_state", harness.now + 1) == 0.25


@pytest.mark.parametrize("step", [10**12, -(10**12), -500])
def test_a_step_in_the_sender_s_clock_changes_nothing(step):
    harness = GuardHarness().activate()
    harness.stamp += step
    assert (len(harness.run(1)), harness.state) == (32, GuardState.ACTIVE)


@pytest.mark.parametrize(("interval", "limit"), [(1 / 16, 3 / 16), (1 / 8, 0.25), (0, 0.25)])
def test_odometry_is_allowed_three_of_its_own_intervals(interval, limit):
    harness = GuardHarness(sensors=frozenset({"odometry"}))
    monitor, harness.odometry = harness.guard.monitor, None
    for _ in range(32):
        harness.run(interval)
        monitor.on_feedback(Odometry(ZERO, ""), harness.now)
    assert monitor.is_fresh("odometry", harness.now + 0.25)
    assert not monitor.is_fresh("odometry", harness.now + 0.26)
    harness.guard.enable(harness.now)
    harness.until(lambda: harness.reason)
    assert fault_fields(harness.guard.fault) == ("stale_odometry", limit + STEP, limit, None)


def test_after_a_stall_the_guard_reads_queued_messages_before_it_checks_ages():
    for pause, faulted in ((4 * STEP, False), (3 * STEP, True)):
        harness = GuardHarness().activate()
        monitor, late = harness.guard.monitor, harness.now + SILENCE + STEP
        monitor.on_stall(late - pause, late)
        assert bool(find_faults(monitor, late + 0.009)) == faulted
        assert find_faults(monitor, late + 0.01)


def test_a_stall_does_not_excuse_an_input_that_was_already_stale_before_it():
    harness = GuardHarness()
    monitor, stalled_at = harness.guard.monitor, harness.now + SILENCE + STEP
    monitor.on_stall(stalled_at, stalled_at + 1)
    assert find_faults(monitor, stalled_at + 1)[0].value == SILENCE + STEP


def test_another_sensor_s_message_is_not_taken_for_a_joint_state():
    harness = GuardHarness(tracking_seconds=0, sensors=frozenset({"imu"})).activate()
    harness.place(ZERO)
    harness.setpoint = X
    harness.until(lambda: harness.commands[-1].position[0] > 0.25)
    harness.guard.on_feedback(leaning(0), harness.now)
    assert harness.reason is None
