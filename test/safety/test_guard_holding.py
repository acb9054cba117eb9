"""How a stopped guard bears an arm's weight with efforts, and keeps a grip."""

import numpy as np
import pytest
from gantry import PERIOD, STEP, ZERO, GuardHarness, X, Z, per_joint, sample

from sim2real_ros.robot.signals import JointTargets
from sim2real_ros.safety.faults import Fault, Reason

GRIPPER = (False, False, True)
STREAM = {"keep_sending": True}


def test_a_gripper_keeps_its_grip_through_a_handback_and_an_enable():
    harness = GuardHarness(grips=GRIPPER, stops=STREAM, ramped=np.array([True, True, False]))
    harness.follows = False
    harness.guard.take_back(Z / 2, harness.now)
    assert harness.run(2)[-1].position[2] == 0.5
    harness.guard.enable(harness.now)
    assert harness.run(0.125)[-1].position[2] == 0.5
    harness = GuardHarness(grips=GRIPPER, modes=("position", "position", "effort"))
    harness.guard.take_back(ZERO, harness.now, per_joint(4))
    assert harness.run(0.125)[-1].drive.tolist() == [0, 0, 4]


def stopped_by_effort(reason=None, **stops):
    """Return a harness whose gantry takes efforts, and has just been stopped."""
    harness = GuardHarness(modes="effort", weight_share=1.0, stops=STREAM | stops).activate()
    harness.guard.trip(reason and Fault(reason), harness.now)
    harness.guard.halt(harness.now)
    return harness


def test_an_arm_that_takes_efforts_is_held_up_until_the_guard_lets_go_of_it():
    harness = stopped_by_effort()
    assert harness.run(2)[-1].drive == pytest.approx(19.62 * Z)
    assert harness.guard.stopper.holds_up
    assert harness.guard.stopper.command(harness.now + PERIOD, exiting=True).drive is None
    harness = stopped_by_effort()
    harness.second_writer = "/x"
    *held, last = harness.run(2)
    assert (held[-1].drive[2] > 19, last.drive, len(held)) == (True, None, 32)
    harness = stopped_by_effort()
    harness.run(0.125)
    harness.velocity = per_joint(np.nan)
    assert not harness.run(0.75)[-1].drive_or_zero.any()


@pytest.mark.parametrize(
    "options",
    [{"keep_sending": False}, {"ordinary": "damping"}, {"reason": Reason.jumping_joint_state}],
)
def test_no_efforts_are_sent_that_are_unwanted_or_cannot_be_kept_right(options):
    assert stopped_by_effort(**options).run(0.125)[-1].drive is None


def test_a_stop_bears_the_weight_that_the_start_found_to_be_needed():
    harness = GuardHarness(modes="effort", weight_share=0.0, stops=STREAM)
    harness.guard.enable(harness.now)
    for step in range(16):
        harness.place(-9.81 / 2 * (step * STEP) ** 2 * Z)
        harness.run(STEP)
    harness.guard.halt(harness.now)
    assert harness.run(STEP)[-1].drive == pytest.approx(19.62 * Z)


def test_an_arm_whose_controller_is_inactive_is_held_wherever_it_is_put():
    harness = stopped_by_effort()
    harness.run(2)
    harness.interlocks.on_controller("/arm", False)
    harness.place(0.08 * X)
    assert all(command.drive == pytest.approx(19.62 * Z) for command in harness.run(1))
    harness.interlocks.on_controller("/arm", True)
    assert harness.run(1)[-1].drive == pytest.approx(19.62 * Z)
    harness.place(0.1 * X)
    assert harness.run(0.125)[-1].drive[0] < -1


def test_an_arm_is_held_where_it_is_after_a_gap_in_its_joint_states():
    harness = stopped_by_effort()
    harness.run(2)
    harness.place(None)
    harness.run(0.25)
    harness.place(0.08 * X)
    assert harness.run(0.25)[-1].drive == pytest.approx(19.62 * Z)


def test_a_running_arm_s_weight_is_borne_for_a_moment_after_its_last_joint_state():
    harness = GuardHarness(modes="effort", weight_share=1.0, stops=STREAM).activate()
    harness.place(None)
    assert [command.drive[2] for command in harness.run(0.5)] == pytest.approx([19.62] * 13)
    assert (harness.reason, harness.run(0.125)[-1].drive_or_zero.any()) == (
        "stale_joint_state",
        False,
    )


def test_no_weight_is_computed_from_a_position_that_has_jumped():
    harness = GuardHarness(modes="effort", weight_share=1.0, stops=STREAM).activate()
    harness.guard.monitor.joints.fault = Fault(Reason.jumping_joint_state)
    harness.guard.halt(harness.now)
    assert not harness.guard.stopper.command(harness.now).drive_or_zero.any()


@pytest.mark.parametrize(("fault", "weight"), [("hold", 19.62), ("damping", 0)])
def test_the_guard_holds_the_arm_up_again_after_a_handback(fault, weight):
    harness = stopped_by_effort(fault=fault)
    harness.guard.take_back(ZERO, harness.now, 5 * Z)
    assert harness.run(2)[-1].drive_or_zero == pytest.approx(weight * Z)


def test_soft_legs_keep_their_lead_through_a_handback():
    harness = GuardHarness(stops=STREAM, floating=True, start_lag=1)
    harness.follows = False
    harness.guard.take_back(0.75 * X, harness.now)
    assert len(harness.run(2)) == 64


def stopped_with_a_grip(mode):
    """Return a harness whose gripper is blocked at 0.25, and whose stop has just begun."""
    harness = GuardHarness(modes=("position", "position", mode), grips=GRIPPER, ramped=X > 0)
    harness.position = Z / 4
    harness.run(0.125)
    harness.activate().place(Z / 4)
    harness.setpoint, harness.drive = Z / 2, 4 * Z if mode == "effort" else None
    harness.run(0.5)
    harness.guard.halt(harness.now)
    return harness


def grip_in_a_start(harness):
    """Return the gripper's target, or its effort if it takes one."""
    assert harness.guard.enable(harness.now) is None
    command = harness.run(0.125)[-1]
    return (command.position if command.drive is None else command.drive)[2]


@pytest.mark.parametrize("stopped_for", [0, 0.25, 2])
@pytest.mark.parametrize(("mode", "grip"), [("position", 0.5), ("effort", 4)])
def test_a_start_keeps_the_grip(mode, grip, stopped_for):
    harness = stopped_with_a_grip(mode)
    harness.run(stopped_for)
    assert grip_in_a_start(harness) == grip
    harness.guard.halt(harness.now)
    harness.guard.enable(harness.now)
    harness.guard.halt(harness.now)
    assert grip_in_a_start(harness) == grip


@pytest.mark.parametrize(
    ("mode", "position", "grip"),
    [
        ("position", 0.201, 0.5),
        ("position", 0.199, 0.199),
        ("position", 0.35, 0.5),
        ("effort", 0.201, 4),
        ("effort", 0.199, 0),
    ],
)
def test_a_start_does_not_close_a_gripper_that_was_opened_after_the_stop(mode, position, grip):
    harness = stopped_with_a_grip(mode)
    harness.run(2)
    harness.place(position * Z)
    harness.run(0.125)
    assert grip_in_a_start(harness) == grip


@pytest.mark.parametrize("writer", [None, "/x"])
def test_the_grip_of_a_robot_that_was_released_is_forgotten(writer):
    harness = stopped_with_a_grip("position")
    harness.run(2 if writer else 0.25)
    harness.second_writer = writer
    harness.place(None)
    harness.run(0.25)
    harness.second_writer = None
    harness.place(Z / 4 + X / 4)
    harness.run(1)
    assert grip_in_a_start(harness) == 0.25


@pytest.mark.parametrize("side", [1, -1])
@pytest.mark.parametrize(("target", "opened"), [(0, 0.05), (0.5, 0.03125)])
def test_a_grip_is_kept_in_either_direction_and_from_the_first_moment(side, target, opened):
    harness = GuardHarness(grips=GRIPPER)
    stopper = harness.guard.stopper
    stopper.begin(JointTargets(7, per_joint(side * target)), ZERO, True, None, harness.now)
    for moved, kept in ((opened, True), (0.0625, False)):
        start = stopper.start_command(per_joint(0.75), -side * moved * Z)
        assert start.position.tolist() == [0.75, 0.75, side * target if kept else 0.75]


def test_a_finger_that_gives_way_while_the_stop_is_sent_still_has_its_grip():
    harness = stopped_with_a_grip("effort")
    harness.place(Z / 8)
    harness.run(2)
    assert grip_in_a_start(harness) == 4


def test_a_handback_allows_a_gripper_only_the_lead_that_it_has():
    harness = GuardHarness(grips=GRIPPER, stops=STREAM)
    harness.place(0.75 * Z)
    harness.run(0.125)
    harness.guard.take_back(Z, harness.now)
    assert len(harness.run(0.75)) == 24
    harness.place(ZERO)
    assert harness.run(0.125) == []


@pytest.mark.parametrize(
    ("modes", "held"),
    [
        (("velocity", "velocity", "effort"), True),
        (("position", "position", "effort"), False),
        ("velocity", False),
    ],
)
def test_efforts_hold_an_arm_that_takes_some_and_no_positions(modes, held):
    harness = GuardHarness(modes=modes, stops=STREAM)
    harness.guard.take_back(ZERO, harness.now)
    assert harness.guard.stopper.holds_up == held


def test_the_weight_is_borne_from_the_joint_state_before_a_broken_one():
    harness = GuardHarness(modes="effort", weight_share=1.0, stops=STREAM).activate()
    harness.velocity = per_joint(np.nan)
    assert harness.run(0.125)[-1].drive == pytest.approx(19.62 * Z)


def test_a_hold_begins_at_the_stop_and_takes_no_speed_from_an_earlier_joint_state():
    harness = GuardHarness(modes="effort", weight_share=1.0, stops=STREAM).activate()
    stopper, now = harness.guard.stopper, harness.now + STEP
    harness.guard.halt(now)
    harness.guard.monitor.on_feedback(sample(X / 64, stamp=harness.stamp + 1), now)
    assert stopper.command(now).drive == pytest.approx(19.62 * Z)
