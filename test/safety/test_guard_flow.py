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
from sim2real_ros.safety.states import GuardState


def test_nothing_is_sent_before_the_first_enable():
    bench = GuardHarness()
    bench.guard.stop(bench.now)
    bench.guard.halt(bench.now)
    assert (bench.run(2), bench.state) == ([], GuardState.STOPPED)


def test_the_start_is_a_ramp_from_the_measured_pose_that_ignores_the_policy():
    bench = GuardHarness(modes=("position", "position", "velocity"))
    bench.position, bench.setpoint, bench.drive = per_joint([0.25, 0, 0]), Y / 2, Z / 8
    bench.run(0.125)
    bench.activate()
    ramp = np.array([[*each.position, *each.drive] for each in bench.commands])
    assert (ramp[0, 0], ramp[-1, 0]) == (pytest.approx(0.25, abs=0.002), 0)
    assert not ramp[:, 1:].any()
    assert bench.guard.enable(bench.now) is None
    command = bench.run(0.5)[-1]
    assert (command.position.tolist(), command.drive.tolist()) == ([0, 0.5, 0], [0, 0, 0.125])
    assert bench.stamp - 4 < command.stamp <= bench.stamp
    assert bench.guard.clamps.keys() == {"velocity"}


def test_a_ramp_is_no_lasting_clamp_and_one_that_is_not_followed_is_a_fault():
    bench = GuardHarness(clamp_seconds=0.125, acceleration=0.25)
    bench.position = X / 2
    bench.run(0.125)
    bench.activate()
    bench = GuardHarness()
    bench.put(X)
    bench.run(0.125)
    bench.guard.enable(bench.now)
    bench.until(lambda: bench.state is not GuardState.STARTING)
    assert bench.reason == "not_following"
    assert bench.run(0.125)[-1].position[0] == 1


def test_a_start_just_outside_the_limits_begins_inside_them():
    bench = GuardHarness(home=1)
    bench.position = per_joint(1.01)
    bench.run(0.125)
    assert bench.activate().commands[0].position.tolist() == [1] * 3


def test_a_late_setpoint_buys_no_jump_and_an_early_one_only_its_share():
    bench = GuardHarness().activate()
    bench.until(lambda: bench.steps % 4 == 0)
    setpoint = JointTargets(bench.stamp, X)
    steps = [bench.guard.on_setpoint(setpoint, bench.now + wait) for wait in (0, STEP, 3 * PERIOD)]
    assert_allclose([each.position[0] for each in steps], [0, 2 * STEP, 10 * STEP], atol=1e-5)


def test_a_setpoint_from_an_old_joint_state_is_not_followed():
    bench = GuardHarness().activate()
    assert bench.guard.on_setpoint(JointTargets(bench.stamp - 13, X), bench.now) is None
    assert bench.guard.on_setpoint(JointTargets(bench.stamp - 12, X), bench.now)
    assert bench.state is GuardState.ACTIVE


def test_the_oldest_part_of_a_shared_joint_state_is_its_age():
    bench = GuardHarness()
    bench.guard.on_feedback(sample(age=0.25), bench.now + 1)
    assert bench.guard.monitor.arrivals.age("joint_state", bench.now + 1) == 0.25


@pytest.mark.parametrize("step", [10**12, -(10**12), -500])
def test_a_step_in_the_sender_s_clock_changes_nothing(step):
    bench = GuardHarness().activate()
    bench.stamp += step
    assert (len(bench.run(1)), bench.state) == (32, GuardState.ACTIVE)


@pytest.mark.parametrize(("interval", "limit"), [(1 / 16, 3 / 16), (1 / 8, 0.25), (0, 0.25)])
def test_odometry_is_allowed_three_of_its_own_intervals(interval, limit):
    bench = GuardHarness(sensors=frozenset({"odometry"}))
    monitor, bench.odometry = bench.guard.monitor, None
    for _ in range(32):
        bench.run(interval)
        monitor.on_feedback(Odometry(ZERO, ""), bench.now)
    assert monitor.is_fresh("odometry", bench.now + 0.25)
    assert not monitor.is_fresh("odometry", bench.now + 0.26)
    bench.guard.enable(bench.now)
    bench.until(lambda: bench.reason)
    assert fault_fields(bench.guard.fault) == ("stale_odometry", limit + STEP, limit, None)


def test_after_its_own_pause_the_guard_reads_what_has_queued_before_it_judges():
    for pause, judged in ((4 * STEP, False), (3 * STEP, True)):
        bench = GuardHarness().activate()
        monitor, late = bench.guard.monitor, bench.now + SILENCE + STEP
        monitor.on_stall(late - pause, late)
        assert bool(list(monitor.faults(late + 0.009))) == judged
        assert list(monitor.faults(late + 0.01))


def test_another_sensor_s_message_is_not_taken_for_a_joint_state():
    bench = GuardHarness(tracking_seconds=0, sensors=frozenset({"imu"})).activate()
    bench.put(ZERO)
    bench.setpoint = X
    bench.until(lambda: bench.commands[-1].position[0] > 0.25)
    bench.guard.on_feedback(leaning(0), bench.now)
    assert bench.reason is None
