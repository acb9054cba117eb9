"""What the guard sends to a stopped robot that stays, is moved, or goes and comes back."""

import numpy as np
import pytest
from gantry import PERIOD, SILENCE, STEP, ZERO, GuardHarness, X, Z, limits, model, per_joint

from sim2real_ros.robot.signals import JointTargets
from sim2real_ros.safety.faults import Fault, Reason
from sim2real_ros.safety.guard import Guard

GRIPPER = (False, False, True)
STREAM = {"keep_sending": True}
MIXED = ("position", "position", "velocity")


@pytest.mark.parametrize("robot", [{}, {"floating": True}, {"silence": 0.5}])
@pytest.mark.parametrize("stopped_for", [None, 0.125, 2])
@pytest.mark.parametrize("absence", [0.25, 0.75, 2])
def test_no_command_goes_to_a_robot_that_was_moved_while_it_was_away(robot, stopped_for, absence):
    harness = GuardHarness(stops=STREAM, **robot).activate()
    if stopped_for:
        harness.guard.stop(harness.now)
        harness.run(stopped_for)
    harness.place(None)
    harness.run(absence)
    if not harness.state.enabled:
        assert harness.run(0.125) == []
    harness.place(0.16 * X)
    assert harness.run(3) == []


@pytest.mark.parametrize(
    ("pause", "before", "speed", "after", "reason"),
    [
        (0.25, 0, 0, -0.125, None),
        (0.25, 0, 0, -0.13, "jumping_joint_state"),
        (3 * PERIOD, 0, 0, -0.13, None),
        (0.25, -0.0625, -0.125, -0.21875, None),
        (0.25, -0.0625, -0.125, -0.22, "jumping_joint_state"),
    ],
)
def test_a_pause_within_the_silence_is_a_fault_if_the_robot_left_its_targets(
    pause, before, speed, after, reason
):
    for modes, expected in (("position", reason), ("passive", None)):
        harness = GuardHarness(silence=0.5, modes=modes).activate()
        harness.setpoint = X / 4
        harness.run(0.25)
        harness.place((0.25 + before) * X)
        harness.velocity = speed * X
        harness.run(STEP)
        harness.place(None)
        harness.run(pause - STEP)
        harness.place((0.25 + after) * X)
        harness.run(STEP)
        assert harness.reason == expected


def test_a_robot_that_comes_back_where_it_was_is_held_again():
    harness = GuardHarness(stops=STREAM).activate()
    harness.guard.stop(harness.now)
    harness.place(None)
    assert len(harness.run(1)) == SILENCE / PERIOD
    harness.place(ZERO)
    assert len(harness.run(1)) == 32


@pytest.mark.parametrize(("pause", "sent"), [(2 * PERIOD, True), (2 * PERIOD + STEP, False)])
def test_a_walker_stands_through_an_encoder_s_jump_but_not_through_a_restart(pause, sent):
    harness = GuardHarness(floating=True, silence=0.125, stops=STREAM).activate()
    harness.place(None)
    harness.run(pause - STEP)
    harness.place(0.75 * X)
    assert (bool(harness.run(STEP)), harness.reason) == (sent, "jumping_joint_state")


def test_a_robot_that_is_moved_while_its_controller_is_inactive_is_left_there():
    harness = GuardHarness(floating=True, stops=STREAM).activate()
    harness.interlocks.on_controller("/legs", False)
    harness.run(PERIOD)
    assert (harness.reason, harness.guard.fault.where) == ("inactive_controller", "/legs")
    assert harness.guard.reset(harness.now)
    harness.place(X / 8)
    harness.run(PERIOD)
    harness.interlocks.on_controller("/legs", True)
    assert (harness.run(2), harness.guard.reset(harness.now)) == ([], None)


@pytest.mark.parametrize(("speed", "sent"), [(0.125, False), (-0.15, True), (np.nan, False)])
def test_wheels_that_still_turn_are_stopped_though_the_arm_came_back_elsewhere(speed, sent):
    harness = GuardHarness(modes=MIXED, grips=(False, True, False), stops=STREAM).activate()
    harness.place(None)
    harness.run(0.25)
    harness.place([0.25, 0.0625, 0])
    commands = []
    for step in range(256):
        harness.effort = per_joint(step)
        harness.velocity = per_joint([0.15, 0, speed if step else 0])
        commands += harness.run(STEP)
    assert {(*command.position, command.drive) for command in commands} == (
        {(0.25, 0, 0, None)} if sent else set()
    )
    assert len(commands) < 32


def test_a_reading_outside_the_range_is_not_sent_back_to_stop_the_wheels():
    harness = GuardHarness(modes=MIXED).activate()
    harness.place(None)
    harness.run(0.25)
    harness.place(2 * X)
    harness.velocity = 0.15 * Z
    assert harness.run(0.5) == []


@pytest.mark.parametrize(
    ("effort", "moved"), [(Z, False), (ZERO, True), (None, True), (-20 * X, True)]
)
def test_a_joint_state_whose_efforts_ignore_the_commands_too_is_not_returned_to(effort, moved):
    harness = GuardHarness().activate()
    harness.place(X / 4)
    harness.effort = effort
    harness.run(0.125)
    harness.guard.trip(Fault(Reason.tracking_error), harness.now)
    assert harness.run(1)[-1].position[0] == moved / 4


def test_a_stop_with_no_joint_state_at_all_holds_the_last_command():
    stopper = Guard(limits(), model()).stopper
    stopper.begin(JointTargets(7, X / 2), ZERO, True, None, 8)
    assert stopper.command(8).position.tolist() == [0.5, 0, 0]


def test_frozen_joint_states_do_not_show_where_the_robot_is():
    harness = GuardHarness(stops=STREAM).activate()
    harness.velocity = X
    harness.until(lambda: harness.reason)
    assert (harness.commands[-1].stamp, harness.run(1)) == (None, [])


def test_a_guard_that_wakes_does_not_pull_back_a_robot_that_was_moved_meanwhile():
    harness = GuardHarness().activate()
    harness.guard.trip(Fault(Reason.silent_guard), harness.now)
    harness.place(X / 4)
    assert harness.run(2) == []


def test_a_handback_is_taken_only_for_a_robot_that_is_seen_at_its_targets():
    for position, sent in ((None, 0), (X / 8, 0), (-Z / 4, 32)):
        harness = GuardHarness(stops=STREAM)
        harness.place(position)
        harness.run(0.125)
        harness.guard.take_back(ZERO, harness.now)
        harness.place(ZERO if position is None else position)
        assert len(harness.run(1)) == sent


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
    assert not harness.run(0.75)[-1].drive.any()


@pytest.mark.parametrize(
    "options",
    [{"keep_sending": False}, {"ordinary": "damping"}, {"reason": Reason.jumping_joint_state}],
)
def test_no_efforts_are_sent_that_are_unwanted_or_cannot_be_kept_right(options):
    assert stopped_by_effort(**options).run(0.125)[-1].drive is None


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
    assert (harness.reason, harness.run(0.125)[-1].drive.any()) == ("stale_joint_state", False)


def test_no_weight_is_computed_from_a_position_that_has_jumped():
    harness = GuardHarness(modes="effort", weight_share=1.0, stops=STREAM).activate()
    harness.guard.monitor.joints.fault = Fault(Reason.jumping_joint_state)
    harness.guard.halt(harness.now)
    assert not harness.guard.stopper.command(harness.now).drive.any()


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
