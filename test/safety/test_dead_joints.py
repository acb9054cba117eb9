"""A joint whose reading does not answer its commands at all."""

import numpy as np
import pytest
from gantry import INF, STEP, ZERO, GuardHarness, X, Y, fault_fields, limits, sample

from sim2real_ros.robot.signals import JointTargets
from sim2real_ros.safety.dead_joints import DeadJointDetector

WAIT = 0.125 + 0.125 + 0.25 + STEP  # the delay, the horizon and the grace


def first_fault(command, position=lambda t: 0.0, velocity=0.0, **changes):
    """Return the fault and its time. The y axis gets `command` as its target and its velocity."""
    detector = DeadJointDetector(limits(**changes), command(0) * Y, position(0) * Y, 8)
    for time in np.arange(1, 3 / STEP) * STEP:
        targets = JointTargets(0, command(time) * Y, command(time) * Y)
        joints = sample(position(time) * Y + time * X, velocity * Y)
        if fault := detector.check(targets, joints, 0.125, 8 + time):
            return fault_fields(fault), time
    return None


def step(size, start=0.0):
    return lambda time: start + size * (time >= 1)


@pytest.mark.parametrize("side", [1, -1])
def test_a_target_that_moves_on_from_an_unchanged_reading_is_a_fault(side):
    fault = ("tracking_error", 0.15625, 0.15, "y")
    assert first_fault(step(side * 0.15625, 0.25)) == (fault, 1 + WAIT)
    assert first_fault(step(side * 0.15)) is None
    assert first_fault(step(side * 0.5), lambda t: 1e-9 * (t > 1.25)) is None
    assert first_fault(lambda t: side * 0.5 * np.sin(8 * t))[1] < 0.75


def test_the_count_begins_again_when_the_reading_changes():
    def command(time):
        return 0.25 * (time >= 1) + 0.25 * (time >= 2)

    assert first_fault(command, lambda t: 1e-9 * (t > 1.25))[1] == 2 + WAIT


@pytest.mark.parametrize("side", [1, -1])
@pytest.mark.parametrize(
    ("lead", "speed", "unanswered"),
    [(0.5, 1.0, 0.25), (0.1875, 1.0, 0.1875), (0.5, 0.5, None), (0.5, -1.0, None)],
)
def test_what_a_moving_joint_trailed_by_counts_as_unanswered(side, lead, speed, unanswered):
    """That is its speed for the delay and the horizon, 0.25 s. The rest of its lead may be sag."""
    detector = DeadJointDetector(limits(), ZERO, ZERO, 8)
    command, position = JointTargets(0, side * (0.125 + lead) * Y), side * 0.125 * Y
    detector.check(command, sample(position, side * speed * Y), 0.125, 8 + STEP)
    detector.check(command, sample(position), 0.125, 9)
    fault = detector.check(command, sample(position), 0.125, 9 + WAIT)
    assert (fault and fault.value) == unanswered


def test_a_robot_whose_readings_all_change_is_healthy():
    detector = DeadJointDetector(limits(), ZERO, ZERO, 8)
    for count in (1, 2, 3):
        assert detector.check(JointTargets(0, Y / 2), sample(count * 1e-9), 0, 8 + count) is None


def test_a_soft_servo_is_allowed_what_friction_can_hold():
    assert first_fault(step(0.39), effort=200) is None
    assert first_fault(step(0.41), effort=200)


@pytest.mark.parametrize("side", [1, -1])
def test_a_target_beyond_an_end_stop_asks_for_no_motion(side):
    assert first_fault(step(side, side * 0.84)) is first_fault(step(-side, side * 2)) is None
    assert first_fault(step(side, side * 0.82))


@pytest.mark.parametrize(
    "changes",
    [{"fingers": Y > 0}, {"modes": "effort"}, {"tracking_seconds": 0}],
)
def test_fingers_efforts_and_joints_with_a_stated_limit_are_not_judged(changes):
    assert first_fault(step(0.5), **changes) is None


@pytest.mark.parametrize("side", [1, -1])
def test_a_wheel_must_report_either_its_turning_or_its_speed(side):
    def wheel(position=lambda t: 0.0, velocity=0.0, **changes):
        return first_fault(lambda t: side * 2, position, velocity, modes="velocity", **changes)

    assert wheel()[1] == 0.5 + STEP + WAIT
    assert wheel(lambda t: min(t, 1))[1] == 1.5 + STEP + WAIT
    assert wheel(lambda t: t) is wheel(velocity=side * 2) is wheel(grips=Y > 0) is None


def test_the_guard_stops_for_a_dead_joint_that_is_within_its_tracking_error():
    harness = GuardHarness(tracking_error=INF).activate()
    harness.follows, harness.setpoint = False, Y / 4
    for count in range(128):
        harness.position = ZERO + 1e-6 * (count % 2) * X
        harness.run(STEP)
    assert fault_fields(harness.guard.fault) == ("tracking_error", 0.25, 0.15, "y")


def wheel_with_no_position(command, velocity):
    """Return when a wheel faults that reports a constant position, and `velocity` at each time."""
    detector = DeadJointDetector(limits(modes="velocity"), ZERO, ZERO, 0)
    for time in np.arange(1, 12 * 32) / 32:
        targets = JointTargets(0, ZERO, command(time) * Y)
        if detector.check(targets, sample(0, velocity(time) * Y), 0.125, time):
            return time
    return None


@pytest.mark.parametrize("speed", [0.5, -8, 40])
def test_a_wheel_with_no_position_may_droop(speed):
    assert wheel_with_no_position(lambda t: speed, lambda t: 0.97 * speed) is None


def test_a_wheel_with_no_position_may_lag_at_each_start_and_reversal():
    def command(time):
        return (0, 20, -20, 0, -20)[int(time) % 5]

    assert wheel_with_no_position(command, lambda t: command(max(t - 0.125, 0))) is None


@pytest.mark.parametrize("side", [1, -1])
def test_a_wheel_with_no_position_must_reach_a_third_of_its_speed(side):
    assert wheel_with_no_position(lambda t: side * 3, lambda t: side * 1.05) is None
    assert wheel_with_no_position(lambda t: side * 3, lambda t: side * 0.95)
    assert wheel_with_no_position(lambda t: side * 0.125, lambda t: 0) == 8.5 + 2 / 32


def test_a_wheel_s_count_begins_again_at_each_step_of_a_coarse_encoder():
    found = first_fault(lambda t: 2, lambda t: min(4 * t // 1, 4) / 2, modes="velocity")
    assert found[1] == 1.5 + STEP + WAIT
