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
    cases = (("position", X, reason), ("position", -X, reason), ("passive", X, None))
    for modes, axis, expected in cases:
        harness = GuardHarness(silence=0.5, modes=modes).activate()
        harness.setpoint = axis / 4
        harness.run(0.25)
        harness.place((0.25 + before) * axis)
        harness.velocity = speed * axis
        harness.run(STEP)
        harness.place(None)
        harness.run(pause - STEP)
        harness.place((0.25 + after) * axis)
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


def stopped_on_wheels(**changes):
    """Return a harness whose hold at zero has just been sent, and whose wheel still turns."""
    harness = GuardHarness(modes=MIXED, **changes)
    harness.guard.take_back(ZERO, harness.now)
    assert harness.run(PERIOD)
    harness.velocity = 0.15 * Z
    return harness


def test_an_arm_that_overshoots_is_not_held_there_to_stop_the_wheels():
    harness = stopped_on_wheels()
    harness.place(0.12 * X)
    assert harness.run(2 * PERIOD) == []


def test_only_a_sound_and_recent_reading_is_sent_back_to_stop_the_wheels():
    harness = stopped_on_wheels(silence=0.5)
    harness.guard.stopper.running.mark_away()
    harness.place(X / 2)
    assert harness.run(STEP) == []
    assert harness.run(PERIOD)[0].position.tolist() == [0.5, 0, 0]
    harness.place(None)
    harness.run(3 * PERIOD)
    assert harness.run(PERIOD) == []


def test_a_limp_stop_goes_on_after_its_gripper_was_opened():
    harness = GuardHarness(modes=("velocity", "velocity", "position"), grips=GRIPPER)
    harness.guard.take_back(ZERO, harness.now)
    harness.guard.stopper.running.mark_away()
    harness.place(-0.12 * Z)
    assert [command.position[2] for command in harness.run(2 * PERIOD)] == [-0.12] * 2


@pytest.mark.parametrize(("modes", "sent"), [("position", 4), ("effort", 0)])
def test_a_damping_stop_goes_on_unseen_unless_it_would_drop_an_arm(modes, sent):
    harness = GuardHarness(modes=modes, grips=GRIPPER, stops={"fault": "damping"})
    harness.guard.take_back(ZERO, harness.now)
    harness.place(None)
    harness.run(0.125)
    assert len(harness.run(0.125)) == sent


def test_a_pause_before_an_ordinary_stop_does_not_release_a_lagging_robot():
    harness = GuardHarness(silence=0.5).activate()
    harness.setpoint = X / 4
    for position, seconds in ((ZERO, 0.125), (None, 3 * PERIOD - STEP), (ZERO, STEP)):
        harness.place(position)
        harness.run(seconds)
    harness.guard.halt(harness.now)
    assert harness.run(0.375)[-1].position[0] == 0


@pytest.mark.parametrize(("repeated", "returns"), [(SILENCE, True), (SILENCE + STEP, False)])
def test_efforts_count_as_frozen_once_they_have_repeated_for_the_silence(repeated, returns):
    harness = GuardHarness().activate()
    harness.place(ZERO)
    harness.setpoint, harness.effort = X, Z
    harness.run(STEP + repeated)
    harness.guard.halt(harness.now)
    assert (harness.run(0.375)[-1].position[0] == 0) == returns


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
    harness.place(X / 8)
    harness.run(STEP)
    harness.place(X / 4)
    harness.effort = effort
    harness.run(0.125)
    harness.guard.trip(Fault(Reason.tracking_error), harness.now)
    assert harness.run(1)[-1].position[0] == moved / 4


@pytest.mark.parametrize("modes", ["position", "effort"])
def test_a_stop_with_no_joint_state_at_all_holds_the_last_command(modes):
    stopper = Guard(limits(modes, stops=STREAM), model()).stopper
    stopper.begin(JointTargets(7, X / 2), ZERO, True, None, 0)
    command = stopper.command(0)
    assert (command.position.tolist(), command.drive_or_zero.any()) == ([0.5, 0, 0], False)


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


@pytest.mark.parametrize(("age", "taken"), [(SILENCE, True), (SILENCE + STEP, False)])
def test_the_oldest_joint_state_with_which_a_handback_is_taken(age, taken):
    harness = GuardHarness()
    harness.guard.take_back(ZERO, harness.now + age)
    assert (harness.guard.stopper.running is not None) == taken
