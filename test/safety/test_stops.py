"""Planning a stop."""

from dataclasses import replace

import numpy as np
import pytest
from gantry import BOX, PERIOD, STEP, ZERO, X, Y, Z, limits, model, per_joint
from numpy.testing import assert_allclose

from sim2real_ros.robot.signals import JointTargets
from sim2real_ros.safety.faults import Reason
from sim2real_ros.safety.stops import StopContext, StopTrajectory, plan_stop

CONTEXT = StopContext(
    JointTargets(7, per_joint(0.5)), per_joint(0.125), fresh=True, policy_in_control=True
)
BRAKE, STAND = ({"ordinary": kind, "fault": kind} for kind in ("brake", "stand"))
GRIPPER = (False, False, True)


def planned(context=None, **changes):
    return plan_stop(limits(**changes), model(), replace(CONTEXT, **context or {}))


def rest(context=None, **changes):
    """Return the final targets of a stop that must be a hold."""
    stop = planned(context, **changes)
    assert (stop.seconds > 0, stop.rest.stamp, stop.rest.drive) == (stop.retreats, None, None)
    return stop.rest.position.tolist()


def test_a_hold_is_at_the_measured_pose_with_its_sag_and_a_gripper_keeps_its_grip():
    assert rest() == [0.125] * 3
    assert rest({"sag": 0.125}, grips=GRIPPER) == [0.25, 0.25, 0.5]
    assert rest({"measured": per_joint([9, -9, 0])}) == [1, -1, 0]
    assert rest({"sag": X}, workspace=BOX)[0] == pytest.approx(0.5, abs=1e-3)


@pytest.mark.parametrize(
    "context",
    [
        {"measured": None},
        {"measured": None, "effort": Z},
        {"slipped": True},
        {"reason": Reason.frozen_joint_state},
        {"reason": Reason.jumping_joint_state},
        {"reason": Reason.late_joint_state},
        {"reason": Reason.inactive_controller},
    ],
)
def test_with_no_measurement_to_trust_the_last_command_is_held(context):
    assert rest(context) == [0.5] * 3


def test_with_an_old_measurement_the_command_is_kept_near_it():
    command = JointTargets(7, per_joint([0.5, -0.5, 0.25]))
    assert rest({"fresh": False, "command": command}) == [0.375, -0.125, 0.25]


def test_in_contact_the_tool_backs_off():
    assert_allclose(rest({"contact_direction": -Y}), 0.125 - 0.003 * Y, atol=1e-6)


def test_backing_off_near_a_singularity_swings_no_joint(loaded):
    straight = loaded.bundle.servo.home + np.array([0, 0, 0, 0, 1.55, 0])
    turns = []
    for push in np.eye(3):
        context = StopContext(
            JointTargets(None, straight), straight, True, True, contact_direction=push
        )
        stop = plan_stop(replace(loaded.limits, workspace=None), loaded.model, context)
        turns.append(np.abs(stop.rest.position - straight).max())
    assert max(turns) == pytest.approx(0.02)


def test_a_brake_slows_the_targets_evenly_along_their_path():
    stop = planned({"velocity": per_joint([1, -0.5, 0])}, braking=4, stops=BRAKE)
    assert (stop.seconds, stop.rest.position.tolist()) == (0.25, [0.625, 0.4375, 0.5])
    targets = np.array([stop.at(time)[0].position[0] for time in np.arange(40) * STEP])
    assert_allclose(np.diff(targets, 2)[:31] / STEP**2, -4)
    assert (targets[0], targets[-1], stop.at(0)[0].stamp) == (0.5, 0.625, None)
    assert stop.at(0.25)[0] is stop.rest
    assert [stop.at(time)[1][0] for time in (0, 0.125, 0.25)] == [1, 0.5, 0]
    assert planned({"velocity": 4 * X}, braking=4, stops=BRAKE).rest.position[0] == 1
    boxed = planned({"velocity": -4 * X}, braking=4, stops=BRAKE, workspace=BOX)
    assert boxed.rest.position[0] == pytest.approx(-0.5, abs=0.01)


def test_a_brake_runs_a_velocity_down_and_drops_an_effort_at_once():
    context = {"command": JointTargets(7, ZERO, per_joint([-2, 9, 1]))}
    stop = planned(context, modes=("velocity", "effort", "velocity"), braking=4, stops=BRAKE)
    assert (stop.seconds, stop.rest.drive) == (0.5, None)
    assert_allclose(
        [stop.at(time)[0].drive for time in (0.125, 0.375)], [[-1.5, 0, 0.5], [-0.5, 0, 0]]
    )
    assert stop.at(0)[0].damping.tolist() == stop.rest.damping.tolist() == [0, 3, 0]
    sudden = planned(context, modes="velocity", braking=[4, np.inf, 4], stops=BRAKE)
    assert_allclose(sudden.at(0)[0].drive, [-2, 0, 1])
    assert rest(context, modes="velocity", stops={"ordinary": "zero_velocity"}) == [0] * 3


@pytest.mark.parametrize(
    "context",
    [{"reason": Reason[name]} for name in ("contact_force", "tracking_error", "overspeed")]
    + [{"reason": Reason.wrong_turn}, {"reason": Reason.flipped_wrench}]
    + [{"contact_direction": ZERO}],
)
def test_a_robot_that_is_blocked_or_running_away_is_held_and_not_braked(context):
    assert_allclose(rest(context | {"velocity": X}, braking=4, stops=BRAKE), 0.125)


def test_a_walker_goes_to_its_default_pose_within_its_speed_limit():
    modes = ("position", "position", "velocity")
    stop = planned(modes=modes, home=[0.25, 0.375, -0.5], floating=True, stops=STAND)
    assert (stop.seconds, stop.rest.position.tolist()) == (0.25, [0.25, 0.375, 0.5])
    boxed = planned(home=-1, workspace=BOX, floating=True, stops=STAND)
    assert_allclose(boxed.rest.position, -0.5, atol=0.01)


def test_a_rising_walker_keeps_its_command_and_a_fallen_one_its_pose():
    assert rest({"policy_in_control": False}, floating=True, stops=STAND) == [0.5] * 3
    assert rest({"reason": Reason.tilt}, floating=True, stops=STAND) == [0.125] * 3


@pytest.mark.parametrize(
    ("reason", "key"), [(None, "ordinary"), (Reason.estop, "fault"), (Reason.tilt, "fallen")]
)
def test_each_occasion_has_its_own_stop_and_damping_spares_the_gripper(reason, key):
    assert not planned({"reason": reason}).rest.damping.any()
    stop = planned({"reason": reason}, grips=GRIPPER, stops={key: "damping"})
    command = limits().servo.command(stop.rest)
    assert (command.stiffness.tolist(), command.damping.tolist()) == ([0, 0, 100], [3, 3, 10])


def test_only_a_stand_waits_for_the_policy_and_only_a_brake_is_cut_short():
    for context in ({"policy_in_control": False}, {"reason": Reason.contact_force}):
        assert planned(
            context, stops={"ordinary": "damping", "fault": "damping"}
        ).rest.damping.all()


def test_a_stop_at_rest_has_no_velocity():
    still = JointTargets(None, ZERO)
    assert StopTrajectory(still, still).at(0)[1].tolist() == [0] * 3


def test_a_hold_is_at_once_if_that_is_no_more_than_a_tick_s_step():
    stop = planned({"measured": per_joint(0.4375)})
    assert (stop.seconds, stop.retreats, stop.at(0)[0].position[0]) == (0, False, 0.4375)
    assert planned(stops={"ordinary": "damping"}).seconds == 0


@pytest.mark.parametrize(("changes", "speed"), [({}, 2), ({"tool_speed": 0.5}, 0.5)])
def test_a_longer_way_back_keeps_to_the_speed_limits(changes, speed):
    stop = planned({"measured": per_joint([0, 0.5, 0.5])}, **changes)
    assert stop.seconds == pytest.approx(2.5 * (0.5 / speed - PERIOD))
    path = [0.5, *(stop.at(time)[0].position[0] for time in np.arange(99) * PERIOD)]
    steps = -np.diff(path)
    assert (steps[0], steps.max()) == pytest.approx([speed * PERIOD] * 2)
    assert (steps.min(), path[-1], stop.retreats) == (0, 0, True)


@pytest.mark.parametrize(
    ("context", "at_once"),
    [
        ({"moving": np.array([True, False, True])}, [True, False, True]),
        ({"moving": True, "fresh": False}, [False] * 3),
        ({"effort": per_joint([10.1, 10, 29.6])}, [True, False, False]),
        ({"effort": per_joint([-20, 0, 29.7])}, [False, False, True]),
        ({"effort": -per_joint([7, 6, 6]), "measured": per_joint(0.625)}, [True, False, False]),
    ],
)
def test_a_joint_that_moves_or_pushes_as_it_reads_loses_its_lead_at_once(context, at_once):
    stop = planned(context)
    assert (stop.at(0)[0].position == stop.rest.position).tolist() == at_once


def test_efforts_that_repeat_far_from_the_command_are_frozen():
    frozen = {"effort": Z, "repeating": True}
    assert (rest(frozen), rest({"effort": Z})) == ([0.5] * 3, [0.125] * 3)
    assert rest(frozen | {"measured": per_joint(0.4375)}) == [0.4375] * 3


def test_a_robot_that_has_moved_on_unseen_is_not_sent_back():
    command = JointTargets(7, per_joint([0.5, -0.5, 0.25]))
    assert rest({"command": command, "unseen": 0.25}) == [0.375, -0.125, 0.25]
    assert rest({"measured": per_joint(0.875), "unseen": 0.25}) == [0.625] * 3
    assert rest({"unseen": 0.25, "contact_direction": ZERO}) == pytest.approx([0.125] * 3)
    near = JointTargets(7, per_joint([0.1875, 0.125, 0.5]))
    assert rest({"command": near, "unseen": 0.25}, grips=GRIPPER) == [0.125, 0.125, 0.5]


def test_a_gripper_that_takes_an_effort_keeps_it_undamped():
    context = {"command": JointTargets(7, ZERO, per_joint([0, 4, 5])), "velocity": X}
    modes = ("position", "effort", "effort")
    stop = planned(context, modes=modes, grips=GRIPPER, braking=4, stops=BRAKE)
    assert stop.at(0)[0].drive.tolist() == stop.rest.drive.tolist() == [0, 0, 5]
    assert stop.rest.damping.tolist() == [0, 3, 0]
