"""Which of a stop's commands are sent, given the leads of its targets."""

from dataclasses import replace

import numpy as np
import pytest
from gantry import PERIOD, STEP, ZERO, X, Z, limits, model, per_joint

from sim2real_ros.robot.signals import JointTargets
from sim2real_ros.safety.faults import Reason
from sim2real_ros.safety.running_stop import RunningStop, away_seconds, begin_stop
from sim2real_ros.safety.stops import StopContext, StopTrajectory

GRIPPER = (False, False, True)
STREAM = {"keep_sending": True}
MIXED = ("position", "position", "velocity")
TINY = 1e-9


def hold(damping=None, lead=0.0, sag=0.0, coasts=True, **changes):
    """Return a stop that begins at 8 s, and holds every joint at zero."""
    rest = JointTargets(None, ZERO, damping=damping)
    return RunningStop(limits(**changes), StopTrajectory(rest, rest), 8, lead, sag, coasts)


def glide(lead=0.0, **changes):
    """Return a stop whose targets go from zero to 0.5 between 8 and 8.5 s."""
    stop = StopTrajectory(JointTargets(None, ZERO), JointTargets(None, per_joint(0.5)), 0.5)
    return RunningStop(limits(**changes), stop, 8, lead)


def largest_lead(phase, axis=X, first=ZERO, **options):
    """Return the largest lead along an axis with which a hold is still sent in this phase."""

    def is_sent(lead):
        stop = hold(**options)
        if phase != "moving":
            assert stop.command(first, 8)
        if phase == "return":
            assert stop.command(first, 8.125)
            assert stop.command(None, 8.25) is None
        return stop.command(-lead * axis, 8.5 if phase == "resting" else 8.5 - STEP) is not None

    low, high = 0, 4
    for _ in range(24):
        middle = (low + high) / 2
        low, high = (middle, high) if is_sent(middle) else (low, middle)
    return round(low, 4)


@pytest.mark.parametrize(
    ("options", "leads"),
    [
        ({}, [0.1, 0.1, 0.1, 0.1]),
        ({"lead": 0.25}, [0.35, 0.1, 0.1, 0.1]),
        ({"lead": 0.25, "stops": STREAM}, [0.35, 0.35, 0.1, 0.1]),
        ({"lead": 0.25, "stops": STREAM, "coasts": False}, [0.35, 0.1, 0.1, 0.1]),
        ({"sag": 0.2}, [0.35, 0.35, 0.35, 0.1]),
        ({"sag": 0.2, "first": -0.2 * X}, [0.35, 0.35, 0.35, 0.25]),
        ({"sag": 0.2, "first": 0.2 * X}, [0.35, 0.35, 0.35, 0.1]),
        ({"sag": 0.2, "first": 0.2 * X, "axis": -X}, [0.35, 0.35, 0.35, 0.25]),
        ({"lead": -0.25}, [0.35, 0.1, 0.1, 0.1]),
        ({"lead": -0.5, "grips": GRIPPER, "axis": -Z}, [1.05, 0.55, 0.55, 0.1]),
        ({"floating": True, "stops": STREAM, "first": -0.3 * X}, [1, 1, 0.5, 0.35]),
        ({"lead": 0.5, "grips": GRIPPER, "axis": Z, "first": -Z / 2}, [1.05, 0.55, 0.55, 0.55]),
        ({"lead": 0.5, "grips": GRIPPER, "axis": Z}, [1.05, 0.55, 0.55, 0.1]),
        ({"lead": 0.5, "grips": (True,) * 3}, [1.05, 0.55, 0.55, 0.1]),
        ({"floating": True, "lead": -0.5 * Z, "start_lag": 1}, [1.3, 0.8, 0.8, 0.1]),
        ({"floating": True, "lead": 2 * Z, "start_lag": 1}, [1.5, 1, 1, 0.1]),
        ({"floating": True, "lead": Z, "start_lag": 1, "grips": GRIPPER}, [1, 0.5, 0.5, 0.1]),
        ({"modes": MIXED, "axis": Z}, [4, 4, 4, 4]),
    ],
)
def test_a_target_leads_its_joint_no_further_than_the_stop_needs(options, leads):
    phases = ("moving", "settling", "resting", "return")
    assert [largest_lead(phase, **options) for phase in phases] == leads


def test_a_lead_at_its_limit_is_allowed():
    stop = hold()
    stop.mark_away()
    assert all(stop.command(0.1 * X, now) for now in (8, 8.5, 9, 10))


def test_a_robot_that_overshoots_is_held_again_and_one_that_came_back_elsewhere_is_not():
    stop = hold()
    assert [bool(stop.command(at, 8.5)) for at in (ZERO, X, ZERO)] == [True, False, True]
    assert stop.targets.tolist() == [0] * 3
    sent = [bool(stop.command(at, 8.5)) for at in (None, ZERO, X, ZERO, None, X, ZERO)]
    assert (sent, stop.targets) == ([False, True, False, True, False, False, False], None)


def test_a_robot_that_settles_too_far_away_is_released_for_good():
    stop = hold()
    assert stop.command(ZERO, 8)
    assert stop.command(0.11 * X, 9) is stop.command(0.1 * X, 10) is None


def test_only_a_gripper_comes_back_with_the_lead_that_it_had_while_the_targets_moved():
    for position, sent in ((-0.2 * Z, True), (-0.2 * X, False)):
        stop = hold(lead=0.25, grips=GRIPPER)
        assert stop.command(None, 8)
        assert bool(stop.command(position, 8.5)) == sent
        stop = hold(lead=0.25, sag=0.2, grips=GRIPPER)
        assert stop.command(position, 8)
        stop.mark_away()
        assert bool(stop.command(position, 8.5)) == sent


@pytest.mark.parametrize(("floating", "moved"), [(False, 0.02), (True, 0.2)])
def test_a_hold_permanently_releases_a_robot_that_someone_has_moved(floating, moved):
    held, end = glide(floating=floating), per_joint(0.5)
    assert held.targets is None
    assert held.command(per_joint(0.375), 8.25).position.tolist() == [0.375] * 3
    assert (held.arrived(8.5 - STEP), held.arrived(8.5)) == (False, True)
    assert (held.settled(9.5 - STEP), held.settled(9.5)) == (False, True)
    assert held.command(end, 9).position.tolist() == [0.5] * 3
    assert held.command(None, 10) is None
    assert held.command(end, 10)
    assert held.command(end + (moved - TINY) * Z, 11)
    assert held.command(end - 1.01 * moved * Z, 12) is held.command(end, 13) is None


def test_with_no_joint_state_the_targets_move_for_a_quarter_second_and_are_not_repeated():
    stop = glide()
    assert stop.command(None, 8.25).position[0] == 0.375
    assert stop.command(None, 8.25 + STEP) is None
    assert stop.arrived(8.25 + STEP)
    assert stop.command(per_joint(0.375), 8.5).position[0] == 0.375
    stop = hold()
    assert [bool(stop.command(None, 8)) for _ in range(2)] == [True, False]


def test_a_process_that_ends_finishes_its_stop_with_no_joint_state():
    stop = glide()
    assert stop.command(None, 8.5, exiting=True).position[0] == 0.5
    assert stop.command(None, 8.5, exiting=True) is None


def test_a_stop_that_is_cut_short_still_ends_a_commanded_velocity():
    stop = glide(modes=MIXED)
    command = stop.command(None, 8.375)
    assert (command.position.tolist(), command.drive) == ([0] * 3, None)
    assert stop.command(None, 8.375) is None


@pytest.mark.parametrize(
    "options",
    [
        {"damping": per_joint([3, 3, 0]), "grips": GRIPPER},
        {"damping": per_joint(3)},
        {"modes": "passive"},
        {"modes": ("velocity", "velocity", "position"), "grips": GRIPPER},
    ],
)
def test_a_stop_with_no_stiffness_goes_on_whatever_the_robot_does(options):
    held = hold(**options)
    assert all(held.command(measured, 20) for measured in (None, ZERO, X, None))


def gripping(reason=None, modes=("effort", "effort", "position")):
    """Return the stop of an arm whose gripper is at zero, and has a target of 0.5."""
    context = StopContext(JointTargets(7, Z / 2), ZERO, True, True, reason)
    return begin_stop(limits(modes, grips=GRIPPER), model(), context, 8)


@pytest.mark.parametrize("reason", [None, Reason.late_joint_state])
def test_a_limp_stop_keeps_a_grip_however_the_arm_moves(reason):
    stop = gripping(reason)
    for now, measured in enumerate((ZERO, ZERO, X, None, -X - Z / 32, Z / 4), 8):
        assert stop.command(measured, now).position.tolist() == [0, 0, 0.5]


@pytest.mark.parametrize(("opened", "target"), [(-0.0625, -0.0625), (-2, -1), (2, 1)])
def test_a_limp_stop_does_not_close_a_gripper_that_was_opened(opened, target):
    stop = gripping()
    assert stop.command(None, 8).position[2] == stop.command(ZERO, 8).position[2] == 0.5
    for measured in (X + opened * Z, None):
        assert stop.command(measured, 10).position.tolist() == [0, 0, target]
    assert (stop.released, stop.command(ZERO, 11).position[2]) == (True, 0)


def test_a_limp_stop_s_gripper_comes_back_only_with_the_grip_that_it_had():
    stop = gripping()
    targets = [stop.command(at, 8).position[2] for at in (Z / 4, ZERO, Z / 4, None, ZERO)]
    assert targets == [0.5, 0.5, 0.5, 0.5, 0]


def test_a_stiff_arm_whose_pose_is_false_is_allowed_no_lead():
    assert gripping(Reason.late_joint_state, "position").command(ZERO, 8) is None


def test_the_softest_servo_is_not_limp():
    soft = limits()
    soft = replace(soft, servo=replace(soft.servo, stiffness=per_joint(0.5)))
    rest = JointTargets(None, ZERO)
    stop = RunningStop(soft, StopTrajectory(rest, rest), 8)
    assert (stop.limp, stop.command(X, 8)) == (False, None)


def test_a_stop_that_began_unseen_is_allowed_no_lead():
    context = StopContext(JointTargets(7, ZERO), None, False, True)
    assert begin_stop(limits(), model(), context, 8).command(X / 8, 8) is None


def test_one_stiff_joint_is_enough_for_a_hold_to_release_the_robot():
    assert hold(damping=per_joint([3, 3, 0])).command(None, 20) is None


def test_a_stop_that_replaces_a_retreat_starts_from_the_last_command_at_rest():
    context = StopContext(JointTargets(7, X / 2), ZERO, True, True)
    stop = begin_stop(limits(), model(), context, 8)
    assert stop.sample(8)[0].position[0] == 0.4375
    sent = stop.command(ZERO, 8.125)
    command, velocity = stop.sample(8.25)
    assert (command is sent, velocity.any()) == (True, False)


@pytest.mark.parametrize(
    ("changes", "context", "lead"),
    [
        ({}, {}, 0.1),
        ({}, {"sag": -0.1 * Z, "measured": 0.1 * Z}, 0.2),
        ({"stops": STREAM}, {}, 1.5 * 0.1962 + 0.05),
        ({"stops": STREAM, "compensated": True}, {}, 0.1),
    ],
)
def test_an_arm_may_sag_as_it_did_at_the_start_or_as_a_streamed_arm_must(changes, context, lead):
    changes = dict(changes)
    compensated = changes.pop("compensated", False)
    arm = limits(**changes)
    arm = replace(arm, servo=replace(arm.servo, gravity_compensation=compensated))
    context = replace(StopContext(JointTargets(7, ZERO), ZERO, True, True), **context)
    stop = begin_stop(arm, model(), context, 8)
    assert stop.command(ZERO, 8)
    assert stop.command(-(lead - TINY) * Z, 8.5)
    assert not stop.command(-(lead + TINY) * Z, 8.5)


@pytest.mark.parametrize(("reason", "sent"), [(None, True), (Reason.tracking_error, False)])
def test_only_a_robot_that_was_following_is_expected_to_overshoot(reason, sent):
    context = StopContext(JointTargets(7, X / 16), ZERO, True, True, reason)
    stop = begin_stop(limits(stops=STREAM), model(), context, 8)
    assert stop.command(ZERO, 8)
    assert bool(stop.command(0.15 * X, 8.25)) == sent


def test_an_arm_counts_as_away_sooner_than_a_long_silence_allows():
    assert away_seconds(limits(silence=0.5)) == 3 * PERIOD
    assert away_seconds(limits(silence=0.5, period=0.01)) == 0.0625
    assert away_seconds(limits(silence=0.02, period=0.01)) == 0.02
    assert away_seconds(limits(silence=0.5, floating=True)) == 0.5


def test_the_lead_of_a_robot_whose_controller_is_inactive_cannot_grow_by_degrees():
    stop, sent = hold(floating=True), []
    for moved in np.arange(8) / 32:
        stop.mark_away()
        sent.append(bool(stop.command(moved * X, 8.5)))
    assert sent == [True] * 4 + [False] * 4


def test_a_final_command_that_is_late_may_still_have_the_lead_of_a_moving_robot():
    assert hold(lead=0.25).command(0.3 * X, 10)


def test_a_robot_that_was_away_while_its_targets_moved_may_come_back_with_no_lead():
    stop = glide(lead=0.25)
    assert stop.command(ZERO, 8)
    stop.mark_away()
    assert stop.command(0.15 * X, 8) is None


def test_a_gripper_beside_passive_joints_is_not_limp():
    assert not hold(modes=("passive", "passive", "position"), grips=GRIPPER).limp


@pytest.mark.parametrize(("reason", "lead"), [(None, 0.1625), (Reason.late_joint_state, 0.1)])
def test_the_lead_before_a_stop_is_allowed_unless_the_pose_was_false(reason, lead):
    context = StopContext(JointTargets(7, X / 2), 0.4375 * X, False, True, reason)
    stops = (begin_stop(limits(), model(), context, 8) for _ in range(2))
    sent = [next(stops).command((0.5 - lead - more) * X, 8) for more in (-TINY, TINY)]
    assert [bool(command) for command in sent] == [True, False]
