"""Planning a stop, and repeating it."""

from dataclasses import replace

import numpy as np
import pytest
from gantry import BOX, STEP, ZERO, X, Y, Z, limits, model, per_joint
from numpy.testing import assert_allclose

from sim2real_ros.robot.signals import JointTargets
from sim2real_ros.safety.faults import Reason
from sim2real_ros.safety.stops import RunningStop, StopContext, StopTrajectory, plan_stop

CONTEXT = StopContext(
    JointTargets(7, per_joint(0.5)), per_joint(0.125), fresh=True, policy_in_control=True
)
BRAKE, STAND = ({"ordinary": kind, "fault": kind} for kind in ("brake", "stand"))
GRIPPER = (False, False, True)


def planned(context=None, **changes):
    return plan_stop(limits(**changes), model(), replace(CONTEXT, **context or {}))


def rest(context=None, **changes):
    """Return the final targets of a stop that must take no time."""
    stop = planned(context, **changes)
    assert (stop.seconds, stop.rest.stamp, stop.rest.drive) == (0, None, None)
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
        {"reason": Reason.frozen_joint_state},
        {"reason": Reason.jumping_joint_state},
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


def running_stop(damping=None, **changes):
    stop = StopTrajectory(
        JointTargets(None, ZERO), JointTargets(None, per_joint(1), damping=damping), 0.5
    )
    return RunningStop(limits(**changes), stop, 8)


@pytest.mark.parametrize(("floating", "moved"), [(False, 0.02), (True, 0.2)])
def test_a_hold_permanently_releases_a_robot_that_someone_has_moved(floating, moved):
    held = running_stop(floating=floating)
    assert held.command(per_joint(9), 8.25).position.tolist() == [0.75] * 3
    assert (held.arrived(8.5 - STEP), held.arrived(8.5)) == (False, True)
    assert (held.settled(9.5 - STEP), held.settled(9.5)) == (False, True)
    assert held.command(None, 9.25) is not None
    assert held.command(None, 10) is None
    assert held.command(X, 10).position.tolist() == [1] * 3
    assert held.command(X + moved * Z, 11) is not None
    assert held.command(X - 1.1 * moved * Z, 12) is held.command(X, 13) is None


def test_damping_goes_on_whatever_the_robot_does():
    held = running_stop(damping=per_joint([3, 3, 0]), grips=GRIPPER)
    assert all(held.command(measured, 20) for measured in (None, ZERO, X))


def test_one_stiff_joint_is_enough_for_a_hold_to_release_the_robot():
    assert running_stop(damping=per_joint([3, 3, 0])).command(None, 20) is None


def test_only_a_stand_waits_for_the_policy_and_only_a_brake_is_cut_short():
    for context in ({"policy_in_control": False}, {"reason": Reason.contact_force}):
        assert planned(
            context, stops={"ordinary": "damping", "fault": "damping"}
        ).rest.damping.all()


def test_a_stop_at_rest_has_no_velocity():
    still = JointTargets(None, ZERO)
    assert StopTrajectory(still, still).at(0)[1].tolist() == [0] * 3
