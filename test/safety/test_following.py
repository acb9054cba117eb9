"""The ramp and the tracking error."""

import math

import numpy as np
import pytest
from gantry import (
    INF,
    MASS,
    PERIOD,
    STEP,
    WEIGHT,
    ZERO,
    X,
    Y,
    Z,
    fault_fields,
    limits,
    model,
    per_joint,
)
from numpy.testing import assert_allclose

from sim2real_ros.robot.signals import JointTargets
from sim2real_ros.safety.sag import measure_sag_share
from sim2real_ros.safety.start import StartRamp
from sim2real_ros.safety.tracking import TrackingMonitor


def ramped(start, **changes):
    """Return the targets of a robot that follows at once, and the time until its ramp is done."""
    ramp, targets = StartRamp(limits(**changes), per_joint(start), 8), [per_joint(start)]
    while not ramp.done(now := 8 + len(targets) * PERIOD) and now < 30:
        targets.append(ramp.advance(targets[-1], targets[-1], PERIOD, now))
        assert ramp.fault(now) is None
    return np.array(targets), now - 8


@pytest.mark.parametrize(("changes", "top"), [({}, 0.5), ({"velocity": 0.25}, 0.25)])
def test_the_ramp_is_a_half_cosine_from_the_start_to_the_default_pose(changes, top):
    targets, seconds = ramped([0.75, 0, 0.25], home=0.25, **changes)
    length = math.pi / 2 * 0.5 / top
    share = (1 - np.cos(math.pi * np.minimum(np.arange(len(targets)) * PERIOD / length, 1))) / 2
    assert_allclose(
        targets, per_joint([0.75, 0, 0.25]) + np.outer(share, [-0.5, 0.25, 0]), atol=1e-12
    )
    assert seconds == pytest.approx(length + 0.3, abs=2 * PERIOD)


def test_the_ramp_ends_inside_the_range_and_leaves_the_other_joints():
    targets, _ = ramped(0.5, home=[9, -9, 0], ramped=np.array([True, True, False]))
    assert targets[-1].tolist() == [1, -1, 0.5]


@pytest.mark.parametrize(
    ("command", "measured", "fault"),
    [
        (0.5, [0.5, 0.125, 0.5], ("not_following", 0.375, 0.25, "y")),
        ([0.5, 0.5, 0.25], 0.5, ("start_blocked", 0.25, 0.001 + 0.5**2 / 8, "z")),
    ],
)
def test_the_ramp_waits_for_an_obstacle_and_then_gives_up(command, measured, fault):
    ramp = StartRamp(limits(acceleration=8), per_joint(0.5), 8)
    assert (ramp.fault(99), ramp.done(99)) == (None, False)
    assert ramp.advance(per_joint(command), per_joint(measured), PERIOD, 9).tolist() == [0.5] * 3
    assert (ramp.fault(10), fault_fields(ramp.fault(10 + STEP))) == (None, fault)
    assert ramp.advance(per_joint(0.5), per_joint(0.5), PERIOD, 11)[0] < 0.5
    assert ramp.fault(99) is None


def test_a_gripper_and_an_unramped_joint_do_not_delay_the_ramp():
    unramped = np.array([True, False, True])
    ramp = StartRamp(limits(grips=(False, False, True), ramped=unramped), ZERO, 8)
    ramp.advance(Y / 8, Z, PERIOD, 8.25)
    assert ramp.done(8.375)


def test_an_obstacle_keeps_even_a_ramp_of_no_length_from_ending():
    ramp = StartRamp(limits(), ZERO, 8)
    ramp.advance(ZERO, X, PERIOD, 8)
    assert not ramp.done(99)


@pytest.mark.parametrize(("floating", "longest"), [(False, 1.5), (True, 0.3)])
def test_a_robot_that_never_rests_is_waited_for_only_so_long(floating, longest):
    ramp, now = StartRamp(limits(floating=floating), ZERO, 0), 0
    while not ramp.done(now) and now < 8:
        now += PERIOD
        ramp.advance(ZERO, 0.0011 * X * (round(now / PERIOD) % 2), PERIOD, now)
    assert now == math.ceil(longest / PERIOD) * PERIOD
    assert not ramp.at_rest(now)


def test_a_robot_is_at_rest_a_while_after_it_last_moved():
    ramp = StartRamp(limits(), ZERO, -1)
    ramp.advance(ZERO, X / 8, PERIOD, 0)
    ramp.advance(ZERO, X / 8 + 0.001 * Y, PERIOD, 0.25)
    assert (ramp.at_rest(0.29), ramp.at_rest(0.3)) == (False, True)


def tracked(command, measured, seconds=2, repeating=False, delay=INF, **changes):
    """Return the first fault and its time. `command` and `measured` are functions of time."""
    tracking = TrackingMonitor(limits(**changes), model(), per_joint(measured(0)), 8)
    for time in np.arange(1, seconds / STEP) * STEP:
        targets = JointTargets(0, per_joint(command(time)), per_joint(command(time)))
        if fault := tracking.check(targets, per_joint(measured(time)), repeating, 8 + time, delay):
            return fault_fields(fault), time
    return None, None


@pytest.mark.parametrize("side", [1, -1])
def test_a_joint_that_is_far_from_its_command_and_gets_no_nearer_is_a_fault(side):
    def run(speed, lead=0.5):
        return tracked(
            lambda t: 0.25 + side * (lead + speed * t) * Y, lambda t: 0.25 + side * speed * t * Y
        )

    assert run(0) == run(0.125) == run(-1) == (("tracking_error", 0.5, 0.25, "y"), 0.5)
    assert run(0.14) == run(0, lead=0.25) == (None, None)


def test_the_time_of_a_tracking_error_counts_from_its_start_or_its_last_progress():
    assert tracked(lambda t: Y * (t > 1), lambda t: 0)[1] == 1.5
    assert tracked(lambda t: Y, lambda t: Y * (t >= 0.25) / 8)[1] == 0.75


def test_a_stated_tracking_error_acts_at_once():
    fault, time = tracked(lambda t: 2 * t * Y, lambda t: t * Y, tracking_seconds=0)
    assert (fault[0], time) == ("tracking_error", 0.25 + STEP)


def test_a_joint_that_does_not_take_up_its_velocity_is_a_fault():
    def run(command, speed, **changes):
        return tracked(
            lambda t: command * Y, lambda t: 0.5 + speed * t * Y, 9, modes="velocity", **changes
        )

    assert run(1, 1) == run(1, 0.5) == run(0.24, 0) == (None, None)
    assert run(0.26, 0)[0][0] == run(0, -0.26)[0][0] == "tracking_error"
    assert run(0.5, 0, tracking_seconds=0)[1] == pytest.approx(math.log(2), abs=STEP)


@pytest.mark.parametrize("side", [1, -1])
@pytest.mark.parametrize(("delay", "wait"), [(0.25, 0.375), (0.0, 0.125), (0.125, 0.25)])
def test_a_reading_that_ignores_its_command_is_a_fault_once_the_delay_has_passed(side, delay, wait):
    def run(command, measured=lambda t: 0.5):
        return tracked(lambda t: 0.5 + side * command(t) * Y, measured, delay=delay)

    fault = ("tracking_error", 0.5, 0.25, "y")
    assert run(lambda t: 0.5 * (t > 1)) == (fault, 1 + wait + STEP)
    assert run(lambda t: 0.5 if t > 1 else 0.0625 * (t > 0.5)) == (fault, 1 + STEP)
    assert run(lambda t: 0.5 if t > 1 else 0.046875) == (fault, 1 + wait + STEP)
    assert run(lambda t: 0.5 * (t > 1), lambda t: 0.5 + 1e-9 * t)[1] == 1.5


def test_an_error_that_a_joint_came_to_rest_with_is_no_ignored_command():
    def run(first, then):
        return tracked(
            lambda t: Y * (first if t <= 1 else then if t <= 1.25 else 0.5),
            lambda t: 1e-9 * (t > 0.25),
            delay=0.25,
        )[1]

    assert run(0.125, 0.125) == run(0.125, 0) == run(0.125, 0.17) == 1.625 + STEP
    assert run(0.125, 0.18) == 1.375 + STEP


def weak_axis(height, command=lambda t: 0.5, sag_share=1.0, effort=MASS * 9.81, weak=Z > 0):
    """Return when the vertical axis, which gravity loads fully, is a tracking error."""
    gantry = limits(effort=effort, weak=weak)
    tracking = TrackingMonitor(gantry, model(), height(0) * Z, 8, sag_share)
    for time in np.arange(1, 3 / STEP) * STEP:
        targets = JointTargets(0, command(time) * Z)
        if tracking.check(targets, height(time) * Z, False, 8 + time, 0.0):
            return time
    return None


def sinking(time):
    return -min(time, 1) / 2 + 1e-9 * time


def test_a_weak_joint_may_give_way_and_hang_where_its_motor_just_bears_the_arm():
    assert weak_axis(sinking) is weak_axis(lambda t: -min(t, 1) / 2) is None
    for share in (0.71, 1.29):
        assert weak_axis(sinking, sag_share=share) is None
    assert weak_axis(sinking, sag_share=1.31) == pytest.approx(1.5, abs=0.03)
    assert weak_axis(sinking, sag_share=0.69) == 0.5
    assert weak_axis(sinking, weak=X > 0) == weak_axis(sinking, weak=ZERO > 0) == 0.5


def test_a_weak_joint_that_does_not_move_or_that_its_weight_would_help_is_jammed():
    assert weak_axis(lambda t: 0.25 - t / 64, lambda t: 0.75) == 0.5
    assert weak_axis(lambda t: 0.25 - t / 32, lambda t: 0.75) is None
    assert weak_axis(lambda t: t / 2, lambda t: -0.5) == 0.5


def test_a_weak_joint_that_has_come_back_is_watched_again():
    assert weak_axis(sinking, lambda t: -0.5 if 1 < t <= 2 else 0.5) == 2.5


def test_an_arm_that_does_not_sag_has_stronger_motors_than_its_model():
    assert weak_axis(sinking, sag_share=0.25, effort=MASS * 9.81 / 4) == 0.5
    assert weak_axis(sinking, sag_share=0.26, effort=MASS * 9.81 / 4) is None


def test_the_sag_is_measured_as_a_share_of_the_model_s():
    def share(lag, **changes):
        gantry = limits(**{"weight_share": 1.0} | changes)
        return measure_sag_share(gantry, model(), 0.5 + lag, per_joint(0.5))

    sag = WEIGHT / 100
    found = [share(factor * sag + X) for factor in (-1, 0, 0.5, 1, 3)]
    assert found == pytest.approx([0, 0.002**2 / sag[2] ** 2, 0.5, 1, 2], rel=1e-3)
    assert (share(sag, weight_share=0.0), share(ZERO, fingers=Z > 0)) == (0, 1)


@pytest.mark.parametrize(
    ("changes", "waits"),
    [
        ({"modes": "effort"}, True),
        ({"fingers": X > 0}, True),
        ({"modes": "velocity"}, False),
        ({"grips": X > 0}, False),
    ],
)
def test_the_start_waits_for_fingers_and_held_joints_to_rest(changes, waits):
    ramp = StartRamp(limits(**changes), ZERO, 0)
    ramp.advance(ZERO, X, PERIOD, 1)
    assert (ramp.fault(9), ramp.done(1.25), ramp.done(1.5)) == (None, not waits, True)


def test_a_walker_that_takes_only_efforts_gets_its_policy_at_once():
    def done(modes):
        return StartRamp(limits(modes, floating=True), ZERO, 8).done(8)

    assert done("effort")
    assert not done("velocity")
    assert not done(("effort", "position", "effort"))


def test_readings_that_ignore_a_moving_command_are_frozen():
    def run(step, repeating=True, **changes):
        return tracked(
            lambda t: 0.125 - step * Z * (t > 1),
            lambda t: 0,
            3,
            repeating,
            tracking_error=INF,
            **changes,
        )

    assert run(0.06) == (("frozen_joint_state", 0.5 + STEP, 0.5, None), 1.5 + STEP)
    assert run(0.06, silence=1)[1] == 2 + STEP
    assert run(0.04) == run(0.06, False) == run(1, grips=(False, False, True)) == (None, None)


def test_readings_are_frozen_also_while_a_joint_is_far_from_its_command():
    fault, _ = tracked(lambda t: Z * (t > 0.125), lambda t: 0, 1, True, tracking_seconds=INF)
    assert fault[0] == "frozen_joint_state"


def test_a_ramp_that_has_just_moved_is_not_at_rest_although_the_robot_has_not_yet():
    ramp = StartRamp(limits(), X / 8, 0)
    ramp.advance(X / 8, X / 8, PERIOD, 5)
    assert not ramp.at_rest(5.25)


def test_an_error_on_its_limit_is_not_yet_counted():
    assert tracked(lambda t: Y / 4 * (1 + (t > 1)), lambda t: 0)[1] == 1.5


def test_a_weak_joint_that_has_given_way_is_jammed_if_it_does_not_follow_downwards():
    assert weak_axis(sinking, lambda t: 0.5 if t <= 2 else -1) == 2.5
