"""The limits on positions, velocities and efforts, and the fault for a lasting clamp."""

from dataclasses import replace

import numpy as np
import pytest
from gantry import (
    BOX,
    INF,
    MASS,
    PERIOD,
    WEIGHT,
    ZERO,
    X,
    Y,
    Z,
    fault_fields,
    limits,
    model,
    per_joint,
    sample,
)
from numpy.testing import assert_allclose

from sim2real_ros.robot.signals import JointSample, JointTargets
from sim2real_ros.safety.clamps import ClampCounts, LastingClampDetector
from sim2real_ros.safety.drive_limiter import DriveLimiter
from sim2real_ros.safety.limiters import CommandLimiter
from sim2real_ros.safety.step_limits import (
    fitting_share,
    furthest_allowed_target,
    limit_tool_step,
    stoppable_step,
)

HORIZON = 1 / 8


def limited(wanted, start=0.0, joints=None, seconds=1.0, **changes):
    clamps = ClampCounts()
    limiter = CommandLimiter(limits(**changes), model(), clamps, per_joint(start))
    return limiter.limit(per_joint(wanted), joints or sample(start), seconds), clamps


def path(wanted, steps=200, start=0.0, **changes):
    """Return the targets on the way, their velocities and accelerations, and the clamps."""
    clamps = ClampCounts()
    limiter = CommandLimiter(limits(**changes), model(), clamps, per_joint(start))
    targets = [per_joint(start)] * 2
    targets += [
        limiter.limit(per_joint(wanted), sample(limiter.position), PERIOD) for _ in range(steps)
    ]
    velocity = np.diff(targets, axis=0) / PERIOD
    assert_allclose(limiter.velocity, velocity[-1])
    return np.array(targets), velocity, np.diff(velocity, axis=0) / PERIOD, clamps


def limited_drive(mode, wanted, joints=None, delay=0.0, **changes):
    clamps = ClampCounts()
    limiter = DriveLimiter(limits(mode, **changes), model(), clamps)
    return limiter.limit(per_joint(wanted), joints or sample(), PERIOD, delay), clamps


def test_a_legal_setpoint_passes_untouched():
    target, clamps = limited([0.5, -1, 0.1], start=0.25)
    assert_allclose(target, [0.5, -1, 0.1])
    assert clamps == {}


def test_the_range_bounds_each_joint_and_is_counted():
    target, clamps = limited([1.1, -1.1, 0.5], start=[1, -1, 0])
    assert (target.tolist(), clamps) == ([1, -1, 0.5], {"position": 1})


def test_an_arm_s_step_keeps_its_direction_and_a_walker_s_does_not():
    target, clamps = limited([0.8, -1, 0.1], seconds=0.25)
    assert_allclose(target, [0.4, -0.5, 0.05])
    assert clamps == {"velocity": 1}
    assert_allclose(limited([0.8, -1, 0.1], seconds=0.25, floating=True)[0], [0.5, -0.5, 0.1])


@pytest.mark.parametrize("side", [1, -1])
@pytest.mark.parametrize(
    ("position", "speed", "furthest"),
    [(1, 0, 1.2), (0.9, 0, 1.1), (0.9, 0.5, 1.15), (0.5, 0, 1), (1.4, 0, 1.5)],
)
def test_a_target_beyond_the_range_asks_for_no_more_than_the_effort(
    side, position, speed, furthest
):
    joints, soft = (
        sample(side * position, side * speed),
        {"target_lower": -1.5, "target_upper": 1.5},
    )
    target, clamps = limited(side * 9, side * position, joints, **soft)
    assert_allclose(target, side * furthest)
    assert clamps["effort"] == 1


@pytest.mark.parametrize("side", [1, -1])
def test_a_stated_effort_bounds_the_torque_inside_the_range_too(side):
    capped = np.array([True, False, False])
    target, _ = limited(side * 0.9, joints=sample(0.1, 0.5), torque_capped=capped)
    assert 100 * (target[0] - 0.1) - 10 * 0.5 == pytest.approx(side * 20)
    assert target[1] == side * 0.9


def test_a_joint_that_takes_no_position_gets_its_own_inside_the_range():
    modes = ("position", "velocity", "effort")
    target, clamps = limited([0.5, 9, 9], joints=sample([0, 1.5, -1.5]), modes=modes)
    assert (target.tolist(), clamps) == ([0.5, 1, -1], {})
    assert limited(9, joints=sample(0.25), modes="velocity")[0].tolist() == [0.25] * 3


def test_a_finger_is_clipped_by_itself_and_does_not_slow_the_arm():
    assert_allclose(limited([0.1, 0.4, 0.8], velocity=0.2, fingers=Z > 0)[0], [0.05, 0.2, 0.2])
    assert_allclose(limited([0.1, 0.4, 0.1], velocity=0.2, fingers=Z > 0)[0], [0.05, 0.2, 0.1])
    alone = path([0.5, 0.25, 0], steps=5, acceleration=2)[0]
    finger = path([0, 0, 0.9], steps=5, acceleration=2)[0]
    both = path([0.5, 0.25, 0.9], steps=5, acceleration=2, fingers=Z > 0)[0]
    assert_allclose(both, alone + finger)


def test_a_stoppable_step_and_its_braking_distance_fill_the_room():
    step = stoppable_step(per_joint([0, 0.5, 0.5]), per_joint([4, 4, INF]), 0.25)
    assert (step[0], step[2]) == (0, 0.5)
    assert step[1] + (step[1] / 0.25) ** 2 / (2 * 4) == pytest.approx(0.5)


@pytest.mark.parametrize("side", [1, -1])
def test_a_target_slows_before_a_limit_and_still_gets_there(side):
    targets, velocity, acceleration, clamps = path(side * 5 * X, start=0.25, braking=8)
    assert np.abs(velocity).max() == pytest.approx(2)
    assert 7 < -(side * acceleration[1:, 0]).min() <= 8
    assert targets[-1, 0] == pytest.approx(side)
    assert clamps["braking"] > 0


def test_a_target_leaves_a_limit_at_full_speed():
    assert limited(0, start=1, seconds=0.25, braking=8)[0].tolist() == [0.5] * 3
    assert limited(0, start=-1, seconds=0.25, braking=8)[0].tolist() == [-0.5] * 3


@pytest.mark.parametrize("wanted", [0.75, -0.75, 5, -5])
def test_a_limited_acceleration_is_used_in_full_and_overshoots_nothing(wanted):
    targets, _, acceleration, clamps = path(wanted, start=0.125, acceleration=4)
    assert acceleration[0, 0] == pytest.approx(4 * np.sign(wanted))
    assert np.abs(acceleration).max() == pytest.approx(4)
    assert np.abs(targets).max() == pytest.approx(min(abs(wanted), 1))
    assert_allclose(targets[-1], np.clip(wanted, -1, 1))
    assert {"acceleration", "arrival"} <= clamps.keys()


def test_coasting_is_cut_short_by_the_range_and_the_workspace():
    for changes, edge in (({}, 1), ({"workspace": BOX}, 0.5)):
        for side in (1, -1):
            start = side * (edge - 0.01) * X
            limiter = CommandLimiter(
                limits(acceleration=1, **changes), model(), ClampCounts(), start
            )
            limiter.velocity = side * 2 * X
            reached = side * limiter.limit(ZERO, sample(start), PERIOD)[0]
            assert edge - 1e-3 < reached <= edge


def test_the_tool_brakes_for_the_workspace_s_edge_and_comes_right_up_to_it():
    targets, _, acceleration, clamps = path(Y, workspace=BOX, braking=8)
    assert 0.4999 < targets[-1, 1] <= 0.5
    assert 7 < -acceleration[1:, 1].min() < 8.1
    assert clamps["workspace"] > 100
    assert path(-Y, workspace=BOX)[0][-1, 1] == pytest.approx(-0.5, abs=1e-4)


def test_a_tool_step_and_its_braking_distance_fill_the_room():
    step, limit = limit_tool_step(limits(workspace=BOX, braking=4), model(), ZERO, 2 * X, 0.25)
    assert_allclose(step, stoppable_step(0.5 * X, per_joint(4), 0.25), atol=2 / 1024)
    assert limit == "workspace"


def test_a_tool_outside_the_workspace_may_come_back_but_go_no_further():
    assert limited(0.6 * X, start=0.7 * X, workspace=BOX)[0][0] == pytest.approx(0.6)
    assert limited(0.8 * X, start=0.7 * X, workspace=BOX)[0][0] == 0.7


def test_the_tool_s_speed_is_bounded():
    target, clamps = limited([0.3, 0, 0.4], seconds=0.25, tool_speed=0.5)
    assert_allclose(target, [0.075, 0, 0.1], atol=1e-3)
    assert clamps == {"tool_speed": 1}
    assert limited(X / 8, seconds=0.25, tool_speed=0.5)[1] == {}


def test_the_furthest_allowed_target_is_inside_the_range_and_the_workspace():
    assert furthest_allowed_target(
        limits(), model(), per_joint([1.5, -1.5, 0]), per_joint([2, -2, 0.5])
    ).tolist() == [
        1,
        -1,
        0.5,
    ]
    assert_allclose(
        furthest_allowed_target(limits(workspace=BOX), model(), X / 4, per_joint([9, 0, 0.75])),
        [0.5, 0, 0.25],
        atol=1e-3,
    )
    assert_allclose(
        furthest_allowed_target(limits(workspace=BOX), model(), -X / 4, per_joint([-9, 0, 0.75])),
        [-0.5, 0, 0.25],
        atol=1e-3,
    )
    outside, box = per_joint([1.5, -1.5, 0]), (np.array([-9, -9, -0.1]), per_joint(9))
    assert furthest_allowed_target(limits(workspace=box), model(), outside, outside - Z)[
        :2
    ].tolist() == [1, -1]


def test_a_velocity_keeps_to_its_speed_and_its_acceleration():
    velocity, clamps = limited_drive("velocity", [8, -8, 1])
    assert (velocity.tolist(), clamps) == ([2, -2, 0.25], {"velocity": 1})
    clamps = ClampCounts()
    limiter = DriveLimiter(limits("velocity", acceleration=16), model(), clamps)
    steps = [limiter.limit(per_joint([0.75, -1.5, 0]), sample(), PERIOD).tolist() for _ in range(2)]
    assert (steps, clamps) == ([[0.25, -0.5, 0], [0.5, -1, 0]], {"acceleration": 2})


def test_a_velocity_cannot_carry_a_joint_past_a_limit_before_a_stop():
    joints = sample([0.875, -0.9375, 1.5])
    velocity, clamps = limited_drive("velocity", [2, -2, 2], joints, fingers=np.ones(3, bool))
    assert (velocity.tolist(), clamps) == ([1, -0.5, 0], {"braking": 1})
    assert limited_drive("velocity", [2, -2, -2], joints)[0].tolist() == [0.5, -0.5, -0.5]
    assert limited_drive("velocity", [2, -2, 2], joints)[0].tolist() == [0, 0, 0]
    assert limited_drive("velocity", -2, sample(1.5))[0].tolist() == [-2] * 3
    speed = limited_drive("velocity", 2, sample(0.75), braking=4)[0][0]
    assert speed * HORIZON + speed**2 / (2 * 4) == pytest.approx(0.25)


def test_a_velocity_keeps_the_tool_in_its_workspace():
    clamps = ClampCounts()
    limiter = DriveLimiter(limits("velocity", workspace=BOX), model(), clamps)
    for _ in range(2):
        assert_allclose(limiter.limit(2 * X, sample(0.375 * X), PERIOD), X, atol=0.01)
    assert clamps == {"workspace": 2}


@pytest.mark.parametrize("side", [1, -1])
def test_an_effort_is_bounded_and_is_cut_at_the_range_and_the_speed_limit(side):
    effort, clamps = limited_drive("effort", [side * 99, side * 5, 0])
    assert (effort.tolist(), clamps) == ([side * 20, side * 5, 0], {"effort": 1})
    joints = sample([side, 0, side * 0.9375], [0, side * 2, side * 1.5])
    assert limited_drive("effort", side * 5, joints)[0].tolist() == [0, 0, side * 5]
    assert limited_drive("effort", -side * 5, joints)[0].tolist() == [-side * 5] * 3


@pytest.mark.parametrize("side", [1, -1])
def test_an_effort_pushes_back_when_the_joint_could_no_longer_stop(side):
    safe = stoppable_step(per_joint(0.25), per_joint(4), HORIZON)[0] / HORIZON
    joints = sample(side * 0.75, side * (safe + per_joint([0, 0.25, 9])))
    effort, _ = limited_drive("effort", side * 5, joints, braking=4)
    assert_allclose(side * effort, [5, -MASS * 0.25 / (HORIZON / 2), -20])


def test_each_joint_gets_only_its_own_kind_of_drive():
    joints = sample([0.99, 0, 0], [1.9, 0, 0])
    drive, _ = limited_drive(("position", "velocity", "effort"), [1, 1, 5], joints, braking=4)
    assert drive.tolist() == [0, 1, 5]


WHEELS = {"wheels": Z == 0, "floating": True, "lower": -1e9, "upper": 1e9}


def test_wheels_are_scaled_together_and_apart_from_the_other_joints():
    assert limited_drive("velocity", [3, 4, 1], **WHEELS)[0].tolist() == [1.5, 2, 1]
    assert limited_drive("velocity", [1, -0.5, 4], **WHEELS)[0].tolist() == [1, -0.5, 2]
    velocity, _ = limited_drive("velocity", [1, -2, 0.25], acceleration=16, **WHEELS)
    assert velocity.tolist() == [0.25, -0.5, 0.25]
    assert limited_drive("effort", [30, -40, 5], **WHEELS)[0].tolist() == [15, -20, 5]
    assert limited_drive("effort", 5, sample(0, 2 * X), **WHEELS)[0].tolist() == [0, 0, 5]


@pytest.mark.parametrize("side", [1, -1])
def test_a_joint_that_only_leans_on_its_limit_does_not_stop_the_arm(side):
    assert limited_drive("velocity", side * (Y + X / 50), sample(side * X))[0][1] == side
    assert limited_drive("velocity", side * (Y + X / 49), sample(side * X))[0][1] == 0


@pytest.mark.parametrize("side", [1, -1])
def test_the_range_comes_before_the_acceleration_of_a_velocity(side):
    limiter = DriveLimiter(limits("velocity", acceleration=16), model(), ClampCounts())
    for _ in range(4):
        limiter.limit(side * 2 * X, sample(), PERIOD)
    assert limiter.limit(side * 2 * X, sample(side * 0.9375), PERIOD)[0] == side * 0.5


def test_a_late_robot_slows_down_earlier():
    assert limited_drive("velocity", 2 * X, sample(0.75), delay=0.125)[0][0] == 1
    velocity, _ = limited_drive("velocity", 2 * X, sample(X / 4), delay=0.125, workspace=BOX)
    assert_allclose(velocity, X, atol=0.01)


@pytest.mark.parametrize("side", [1, -1])
def test_an_effort_that_is_cut_still_bears_the_weight(side):
    def effort(joints, **changes):
        changes = {"effort": 99, "weight_share": 1.0} | changes
        return limited_drive("effort", side * 50, joints, **changes)[0]

    assert_allclose(effort(sample(side)), WEIGHT)
    assert_allclose(effort(sample(side), weight_share=0.5), WEIGHT / 2)
    assert_allclose(effort(sample(0, side * 3)), WEIGHT)
    assert_allclose(effort(sample(0, side * 3), braking=99), WEIGHT - side * MASS / (HORIZON / 2))


@pytest.mark.parametrize("side", [1, -1])
def test_an_effort_brakes_for_the_tool_s_speed_and_its_workspace(side):
    def effort(position, **changes):
        joints = sample(side * position * X, side * X)
        return limited_drive("effort", side * 5, joints, braking=1e9, **changes)

    for efforts, clamps, name, braking in (
        (*effort(0, tool_speed=0.5), "tool_speed", MASS * 0.5 / (HORIZON / 2)),
        (*effort(0.4375, workspace=BOX), "workspace", 20),
    ):
        assert_allclose(efforts, side * per_joint([-braking, 5, 5]), atol=0.05)
        assert clamps == {name: 1, "effort": 1}
    assert effort(0, tool_speed=1, workspace=BOX)[1] == {}


def test_a_stated_acceleration_bounds_an_effort_beyond_the_weight():
    def effort(extra):
        changes = {"acceleration": [2, INF, 2], "weight_share": 1.0, "effort": 99}
        return limited_drive("effort", WEIGHT + extra, **changes)

    assert_allclose(effort([-8, 16, 2])[0], WEIGHT + per_joint([-4, 8, 1]))
    assert (effort([8, 0, 0])[1], effort([3.9, 50, -3.9])[1]) == ({"acceleration": 1}, {})


def test_a_limited_acceleration_keeps_an_arm_on_its_line_and_a_walker_s_joints_apart():
    targets = path([0.75, -0.375, 0], acceleration=4)[0]
    assert_allclose(targets[:, 0], -2 * targets[:, 1], atol=1e-3)
    assert_allclose(path([0.75, -0.375, 0], 1, acceleration=4, floating=True)[2][0], [4, -4, 0])


@pytest.mark.parametrize("side", [1, -1])
def test_a_joint_that_has_to_brake_does_so_while_another_speeds_up(side):
    limiter = CommandLimiter(limits(acceleration=[4, 4, 0.01]), model(), ClampCounts(), ZERO)
    limiter.velocity = side * per_joint([1, 1, -1])
    limiter.limit(side * per_joint([0.01, 0.9, 0.9]), sample(), PERIOD)
    assert side * limiter.velocity[0] == pytest.approx(1 - 4 * PERIOD)
    assert side * limiter.velocity[1] == pytest.approx(1, abs=1e-3)


@pytest.mark.parametrize("share", [0.5, 1])
def test_an_arm_that_sags_keeps_its_true_tool_in_the_workspace(share):
    clamps = ClampCounts()
    limiter = CommandLimiter(limits(workspace=BOX), model(), clamps, ZERO)
    limiter.sag_share = share
    lowest = limiter.limit(-0.45 * Z, sample(), 1)[2]
    assert lowest - share * WEIGHT[2] / 100 == pytest.approx(-0.5, abs=1e-3)
    assert limiter.limit(Z, sample(), 1)[2] == pytest.approx(0.5, abs=2e-3)
    assert clamps == {"workspace": 2}


def held_back(gaps, position=0.0, **changes):
    """Return the fault after 2.5 s, if the setpoint leads by each gap for one second."""
    lasting = LastingClampDetector(limits(**changes))
    for second, gap in enumerate(gaps):
        command = JointTargets(0, per_joint(position), per_joint(1))
        lasting.update(
            JointTargets(0, per_joint(position) + gap * Y, 1 + gap * Y), command, 10 + second
        )
    return fault_fields(lasting.fault(12.5))


@pytest.mark.parametrize("mode", ["position", "velocity"])
def test_a_clamp_is_a_fault_once_it_has_lasted_with_no_progress(mode):
    fault = ("lasting_clamp", 2.5, 2, "y")
    assert held_back([0.5, -0.5, 0.41], modes=mode) == held_back([0.021] * 3, modes=mode) == fault
    assert held_back([0.5, 0.9, 0.5], modes=mode) == fault
    assert held_back([0.5, 0.39, 0.39], modes=mode) is None
    assert held_back([0.5, 0, 0.5], modes=mode) is held_back([0.019] * 3, modes=mode) is None
    assert held_back([], modes=mode) is None


def test_a_clamp_counts_again_from_each_progress_and_each_return():
    for gaps in ([0.9, 0.5, 0.45], [0, 0.5, 0.5]):
        assert held_back(gaps, clamp_seconds=1) == ("lasting_clamp", 1.5, 1, "y")


def test_a_slow_robot_on_its_way_to_a_legal_setpoint_is_not_held():
    assert held_back([0.75, 0.625, 0.625], velocity=0.24) is None
    assert held_back([0.75, 0.625, 0.625], velocity=0.25)
    assert held_back([5, 4.5, 4.5], velocity=0.24)


def test_pressing_on_an_end_stop_gripping_and_a_little_effort_are_no_lasting_clamp():
    assert held_back([0.21] * 3, position=1) is None
    assert held_back([0.23] * 3, position=1)
    assert held_back([0.1] * 3, position=1, effort=INF)
    assert held_back([9] * 3, grips=(False, True, False)) is None
    assert held_back([9] * 3, fingers=Y > 0) is None
    assert held_back([9] * 3, modes="passive") is None
    assert held_back([2] * 3, modes="effort") is None
    assert held_back([2.1] * 3, modes="effort")


def test_a_clamp_that_closes_exactly_to_the_share_of_progress_still_lasts():
    assert held_back([0.625, 0.5, 0.5])


@pytest.mark.parametrize("side", [1, -1])
def test_the_whole_step_brakes_as_its_slowest_joint_does_in_either_direction(side):
    slow_x = limits(workspace=BOX, braking=[1, INF, INF])
    step, _ = limit_tool_step(slow_x, model(), ZERO, side * per_joint([0.5, 1, 0]), 0.25)
    assert abs(step[1]) * (1 + abs(step[0]) / (2 * 0.25**2)) == pytest.approx(0.5, abs=0.01)
    assert limits().beyond_workspace(9 * X) == 0


def test_one_joint_s_acceleration_can_be_limited_alone():
    _, _, acceleration, _ = path(Y / 2, acceleration=[INF, 4, INF])
    assert np.abs(acceleration).max() == pytest.approx(4)


def test_a_velocity_that_is_within_the_limits_counts_no_clamp():
    assert (
        limited_drive("velocity", 1, sample(velocity=-3), braking=1e-3, lower=-1e9, upper=1e9)[1]
        == {}
    )
    assert limited_drive("velocity", 0, sample(-0.99, -2), braking=4)[1] == {}


@pytest.mark.parametrize("side", [1, -1])
def test_braking_for_the_tool_s_speed_does_not_weaken_that_for_the_range_or_the_joint_s(side):
    def effort(position, speed, **changes):
        joints = sample(side * position * X, side * speed * X)
        return side * limited_drive("effort", 0, joints, effort=99, **changes)[0][0]

    assert effort(0.9375, 1, braking=4, tool_speed=0.99) == effort(0.9375, 1, braking=4) < -10
    assert effort(0, 3, braking=99, tool_speed=2.5) == effort(0, 3, braking=99) < -10


def test_a_velocity_that_reverses_keeps_to_its_acceleration():
    limiter = DriveLimiter(limits("velocity", acceleration=16), model(), ClampCounts())
    speeds = [limiter.limit(speed * X, sample(), PERIOD)[0] for speed in (0.5, -0.5, -0.5, -2)]
    assert speeds == [0.5, 0, -0.5, -1]


def test_an_arm_keeps_its_direction_when_every_joint_is_clamped():
    assert limited_drive("velocity", [8, -4, 3])[0].tolist() == [2, -1, 0.75]
    assert_allclose(limited([0.8, -1, 0.6], seconds=0.25)[0], [0.4, -0.5, 0.3])
    assert_allclose(path([0.8, -0.4, 0.2], 1, acceleration=4)[2][0], [4, -2, 1])


def test_a_value_of_zero_does_not_decide_the_share():
    assert fitting_share(per_joint([0, 4, 1]), per_joint([-1, 2, 1])) == 0.5
    assert fitting_share(per_joint([0, 4, 1]), per_joint([0, 4, 0.25])) == 0.25


@pytest.mark.parametrize("side", [1, -1])
def test_a_joint_that_returns_from_beyond_its_range_is_not_pushed_out_again(side):
    joints = sample(side * 1.125, -side * 0.5)
    assert limited_drive("effort", side * 5, joints, braking=4)[0].tolist() == [0] * 3


def test_only_the_joints_that_take_efforts_share_a_limit_on_their_acceleration():
    modes, changes = ("effort", "velocity", "position"), {"acceleration": [2, INF, 2]}
    drive, clamps = limited_drive(modes, [8, 1, 9], weight_share=1.0, **changes)
    assert_allclose(drive, [2 * MASS, 1, 0])
    assert clamps == {"acceleration": 1}


@pytest.mark.parametrize("side", [1, -1])
def test_a_joint_that_only_turns_round_waits_for_the_slowest(side):
    limiter = CommandLimiter(limits(acceleration=[4, 4, 0.01]), model(), ClampCounts(), ZERO)
    limiter.velocity = side * per_joint([1, 1, -1])
    limiter.limit(side * per_joint([-0.9, 0.9, 0.9]), sample(), PERIOD)
    assert_allclose(side * limiter.velocity, [1, 1, -1], atol=1e-3)


def test_no_sag_is_allowed_for_until_it_has_been_measured():
    assert limited(-Z, workspace=BOX)[0][2] == pytest.approx(-0.5, abs=1e-3)


def test_only_an_arm_s_own_joints_are_held_up_by_efforts():
    assert limits("effort", grips=X > 0, wheels=Y > 0).held.tolist() == [False, False, True]
    assert limits(("effort", "velocity", "effort"), fingers=Z > 0).held.tolist() == [1, 0, 0]
    assert not limits("effort", floating=True).held.any()


def test_sag_slows_a_tool_only_for_a_workspace(loaded):
    home = loaded.bundle.servo.home
    soft = replace(loaded.limits.servo, stiffness=np.full(6, 100.0), gravity_compensation=False)

    def target(joint, sag_share, workspace=None):
        arm = replace(loaded.limits, servo=soft, tool_speed=0.02, workspace=workspace)
        limiter = CommandLimiter(arm, loaded.model, ClampCounts(), home)
        limiter.sag_share = sag_share
        return limiter.limit(home + np.eye(6)[joint] / 4, JointSample(0, home, 0 * home), 1)[joint]

    bare, sagging, boxed = (
        [target(joint, *case) for joint in range(3)]
        for case in ((0,), (1,), (1, (per_joint(-9), per_joint(9))))
    )
    assert bare == sagging != boxed
