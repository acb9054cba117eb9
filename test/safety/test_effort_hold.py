"""The servo that holds up joints that take efforts."""

from collections import deque
from types import SimpleNamespace

import numpy as np
import pytest
from gantry import MASS, PERIOD, STEP, WEIGHT, ZERO, X, Y, Z, limits, model, sample
from numpy.testing import assert_allclose

from sim2real_ros.robot.signals import JointTargets
from sim2real_ros.safety.clamps import ClampCounts
from sim2real_ros.safety.effort_hold import EffortHold, borne_share
from sim2real_ros.safety.motion import Motion
from sim2real_ros.safety.start import DelayProbe

RATE = 0.75 / (0.045 + PERIOD)


def gantry(**changes):
    return limits(**{"modes": "effort", "effort": 99, "weight_share": 1.0} | changes)


def hold(share=1.0, delay=None, **changes):
    return EffortHold(gantry(**changes), model(), share, delay)


def simulate(effort, load=WEIGHT, delay=0.0, speed=ZERO, seconds=4):
    """Return the positions of a free mass, which is on its brakes until the first effort."""
    position, velocity, sent, force, path = ZERO, speed, deque(), load, []
    for step in range(round(seconds / STEP)):
        now = 8 + step * STEP
        if step % 4 == 0:
            sent.append((now + delay, effort(position, now)))
        if sent and sent[0][0] <= now:
            force = sent.popleft()[1]
        velocity = velocity + (force - load) / MASS * STEP
        position = position + velocity * STEP
        path.append(position)
    return np.array(path)


def test_only_the_efforts_of_an_arm_s_own_joints_are_held():
    assert gantry(modes=("effort", "velocity", "position")).held.tolist() == [True, False, False]
    assert not gantry(grips=X > 0, fingers=Y > 0, wheels=Z > 0).held.any()
    assert not gantry(floating=True).held.any()
    partial = hold(modes=("effort", "position", "position"))
    for tick in range(3):
        effort = partial.effort(tick**2 * (X + Y) / 64, 8 + tick * PERIOD)
    assert (effort != 0).tolist() == [True, False, False]


def test_the_effort_is_the_weight_and_a_pid_that_is_scaled_by_the_mass():
    servo = hold(0.5)
    assert_allclose(servo.effort(X, 8), WEIGHT / 2)
    assert_allclose(servo.effort(X, 8 + PERIOD), WEIGHT / 2)
    gains = RATE**2 / 3 + RATE / PERIOD + (RATE / 3) ** 3 * PERIOD
    assert_allclose(servo.effort(X + Y / 64, 8 + 2 * PERIOD), WEIGHT / 2 - MASS * gains * Y / 64)


@pytest.mark.parametrize(
    ("delay", "step", "lag"),
    [(0.125, PERIOD, 0.125 + PERIOD), (0, 0.25, 0.295), (0, STEP, 0.045 + PERIOD)],
)
def test_the_gains_allow_for_the_delay_and_for_late_measurements(delay, step, lag):
    servo, rate = hold(0.0, delay), 0.75 / lag
    efforts = [servo.effort(Y * (tick == 2) / 64, 8 + tick * step) for tick in range(3)]
    gains = rate**2 / 3 + rate / step + (rate / 3) ** 3 * step
    assert_allclose(efforts[2], -MASS * gains * Y / 64)


def test_an_effort_stays_within_its_limit_and_measurements_in_a_burst_are_skipped():
    servo = hold(effort=30)
    servo.effort(ZERO, -PERIOD)
    servo.effort(ZERO, 0)
    assert_allclose(servo.effort(X, 0.0039), WEIGHT)
    assert_allclose(servo.effort(X - Y, 0.004), WEIGHT - 30 * (X - Y))


@pytest.mark.parametrize("factor", [0.75, 1, 1.25])
def test_a_wrong_mass_sinks_a_little_and_comes_back(factor):
    servo = hold(None)
    path = simulate(servo.effort, factor * WEIGHT, PERIOD)
    assert np.abs(path).max() <= 0.3 * abs(factor - 1) + 1e-9
    assert_allclose(path[-1], 0, atol=1e-3)
    assert servo.weight_share == 1


@pytest.mark.parametrize("delay", [0, PERIOD])
@pytest.mark.parametrize("true_share", [0.0, 1.0])
def test_the_first_motion_shows_whether_the_driver_bears_the_weight(true_share, delay):
    servo = hold(None, weight_share=1 - true_share)
    path = simulate(servo.effort, true_share * WEIGHT, delay)
    assert (servo.weight_share, np.abs(path).max() < 0.1) == (true_share, True)
    told = hold(1 - true_share)
    simulate(told.effort, true_share * WEIGHT, delay, seconds=1)
    assert told.weight_share == 1 - true_share


def test_a_later_push_does_not_change_who_bears_the_weight():
    servo = hold(None)
    for tick, height in enumerate([0, 0, 0.004, 0.008, 0.012, 0.1]):
        servo.effort(height * Z, 8 + tick * PERIOD)
    assert servo.weight_share == 1


def test_a_moving_arm_is_braked_and_not_pulled_back():
    path = simulate(hold().effort, speed=X)[:, 0]
    assert 0.1 < path[-1] < 0.2
    assert path.max() - path[-1] < 0.01


def test_with_no_measurement_the_weight_is_borne_for_a_moment_and_the_arm_then_held_where_it_is():
    servo = hold()
    assert not servo.effort(None, 8).any()
    servo.effort(ZERO, 8)
    servo.effort(ZERO, 8.25)
    assert servo.effort(X / 16, 8.5)[0] < -0.1
    assert_allclose(servo.effort(None, 9), WEIGHT, atol=0.02)
    assert not servo.effort(None, 9 + STEP).any()
    for now in (9 + STEP, 9.25):
        assert_allclose(servo.effort(Y, now), WEIGHT)


@pytest.mark.parametrize(("moved", "lets_go"), [(0.101, True), (0.1, False)])
def test_an_arm_that_is_kept_from_its_target_is_held_where_it_is(moved, lets_go):
    servo = hold()
    pulls = [servo.effort(X * moved * (tick > 1), 8 + tick * PERIOD)[0] for tick in range(18)]
    assert pulls[14] < -5
    assert (pulls[15] == pulls[17] == 0) == lets_go


@pytest.mark.parametrize(("mode", "other"), [("effort", 0.005), ("position", 1)])
def test_neither_noise_nor_a_joint_that_is_not_held_hides_that_an_arm_is_blocked(mode, other):
    servo = hold(modes=("effort", mode, "effort"))
    with np.errstate(divide="raise", invalid="raise"):
        for tick in range(16):
            effort = servo.effort(X / 8 * (tick > 1) + other * Y * (tick > 9), 8 + tick * PERIOD)
    assert effort[0] == 0


def test_an_arm_is_blocked_only_after_the_longest_time_for_which_it_may_be_still():
    servo = hold()
    for now, position in ((-0.5, ZERO), (-0.25, ZERO), (0, X / 8)):
        servo.effort(position, now)
    assert servo.effort(X / 8, 0.4)[0] < 0 == servo.effort(X / 8, 0.41)[0]


def test_a_blocked_arm_that_is_let_go_is_held_in_its_new_place():
    servo = hold()
    for tick in range(-18, 0):
        servo.effort(X / 8 * (tick > -17), 8 + tick * PERIOD)
    path = simulate(lambda position, now: servo.effort(position + X / 8, now), WEIGHT + X)
    assert_allclose(path[-1], 0, atol=0.005)


def test_a_twitch_that_looks_like_a_speed_does_not_leave_a_still_arm_pushed():
    servo = hold(0.0, 0.25)
    servo.effort(ZERO, 8 - STEP)
    pushes = [servo.effort(X / 256, 8 + tick * PERIOD)[0] for tick in range(32)]
    assert pushes[1] > 0 == pushes[-1]


def integral_grows(position, ticks=32, sway=ZERO):
    """Return the ticks in which joint x's integral grows, given its position in each tick."""
    servo, sums = hold(), []
    for tick in range(-2, ticks):
        servo.effort((position(tick) * X + tick % 2 * sway) * (tick >= 0), 8 + tick * PERIOD)
        sums.append(servo._integral[0])
    return np.flatnonzero(np.diff(sums[1:])).tolist()


@pytest.mark.parametrize(
    ("first", "later", "again"),
    [
        (0.08, 0.08, False),
        (-0.08, -0.08, False),
        (0.08, 0.0849, False),
        (0.08, 0.0851, True),
        (-0.08, -0.0749, True),
        (0.03125, 0.875 * 0.03125, False),
        (0.03125, 0.874 * 0.03125, True),
        (-0.03125, -0.874 * 0.03125, True),
    ],
)
def test_an_error_is_summed_only_while_its_joint_answers(first, later, again):
    ticks = integral_grows(lambda tick: first if tick < 16 else later)
    assert ticks == [*range(13), *(range(16, 29) if again else ())]


def test_a_joint_that_takes_its_target_along_has_answered():
    ticks = integral_grows(lambda tick: 0.121 if tick < 16 else 0.129, sway=Y / 64)
    assert ticks == [*range(13), *range(16, 29)]


def test_an_error_that_a_joint_never_moved_for_is_not_summed():
    assert integral_grows(lambda _: 0.005) == []


def test_the_longest_waits_after_which_the_integral_goes_on():
    servo = hold(0.0)
    for now, position in ((-0.5, ZERO), (-0.25, ZERO), (0, X / 16)):
        servo.effort(position, now)
    first = servo.effort(None, 0)[0]
    servo.effort(X / 16, 0.4)
    assert servo.effort(None, 0.4)[0] < first < 0
    servo.effort(X / 16, 0.5)
    assert servo.effort(X / 16, 1)[0] < first
    assert not servo.effort(X, 2).any()


@pytest.mark.parametrize(("weight", "share"), [(0.49, 1), (0.5, 0)])
def test_the_least_weight_that_shows_who_bears_it(weight, share):
    light = SimpleNamespace(bias_torque=lambda *_: weight * Z)
    assert borne_share(gantry(), light, ZERO, X) == share


@pytest.mark.parametrize("side", [1, -1])
def test_the_integral_bears_no_more_than_a_payload(side):
    servo = hold(0.0, effort=10)
    for tick in range(128):
        servo.effort(side * (tick > 1) * (0.08 + tick % 2 / 100) * X, 8 + tick * PERIOD)
    assert_allclose(servo.effort(None, 12), -4 * side * X)


def test_an_arm_that_was_away_is_held_where_it_is_and_its_payload_is_still_borne():
    servo = hold()
    simulate(servo.effort, 1.25 * WEIGHT)
    servo.mark_away()
    for tick in range(3):
        assert_allclose(servo.effort(X / 16, 12 + tick * PERIOD), 1.25 * WEIGHT, atol=0.05)
    assert_allclose(servo.effort(X, 13), WEIGHT)


def test_a_hold_s_effort_shows_who_bears_the_weight_if_there_is_any():
    def share(effort, **changes):
        return borne_share(gantry(**changes), model(), ZERO, effort)

    assert [share(part * WEIGHT + X) for part in (-1, 0.5, 0.51)] == [0, 0, 1]
    level = ("effort", "effort", "position")
    assert [share(WEIGHT, modes=level, weight_share=stated) for stated in (0, 1)] == [0, 1]


def test_an_unknown_delay_that_makes_it_swing_lowers_the_gains():
    servo = hold()
    path = simulate(servo.effort, 1.05 * WEIGHT, 0.125, seconds=8)
    assert (servo.failed, np.abs(path).max() < 0.1) == (False, True)
    assert_allclose(path[-16:], 0, atol=0.005)


def swung(peaks, ticks=12, servo=None, middle=0.0, start=8):
    """Return a hold's delay and whether it has failed, after swings that each last `ticks`."""
    servo = servo or hold()
    swings = [(-1) ** count * peak for count, peak in enumerate(peaks)]
    positions = [0, 0, *(swing * (1 - tick / 64) for swing in swings for tick in range(ticks))]
    for tick, position in enumerate(positions):
        servo.effort((middle + position) * X, start + tick * PERIOD)
    return servo._delay, servo.failed


def test_the_delay_is_taken_from_two_quick_swings_that_grow():
    growing = [0.01, 0.02, 0.03, 0.01]
    assert swung(growing) == swung([0.0051, 0.02, 0.03, 0.0051]) == (3 * PERIOD, False)
    assert swung(growing, 17)[0] == pytest.approx(14 / 3 * PERIOD)
    assert swung(growing, 18) == swung(growing[1:]) == (0, False)
    for peaks in ([0.005, 0.02, 0.03, 0.01], [0.01, 0.02, 0.03, 0.005], [0.01, 0.02, 0.02, 0.03]):
        assert swung(peaks) == (0, False)
    assert swung([0.01, 0.02, 0.015, 0.03, 0.01]) == (0, False)


def test_swings_are_found_in_any_pose_and_also_after_the_arm_was_moved_there():
    growing, moved = [0.01, 0.02, 0.03, 0.01], hold()
    for tick in range(-18, 0):
        moved.effort(X * (tick > -17), 8 + tick * PERIOD)
    assert swung(growing, middle=1) == swung(growing, servo=moved, middle=1) == (3 * PERIOD, False)


def test_the_count_of_growing_swings_begins_again_after_a_gap_in_the_measurements():
    servo = hold()
    swung([0.01, 0.02, 0.03], servo=servo)
    assert swung([0.31, 0.1], servo=servo, start=12) == (0, False)


@pytest.mark.parametrize("side", [1, -1])
def test_an_arm_that_was_moved_is_pulled_back_only_a_little(side):
    servo = hold()
    for tick in range(-8, 1):
        servo.effort(side * (tick + 8) / 8 * X, 8 + tick * PERIOD)
    path = simulate(lambda position, now: servo.effort(position + side * X, now + PERIOD))
    assert 0.05 < -side * path[-1][0] < 0.125
    assert np.abs(path).max() < 0.2


def test_a_payload_that_outweighs_the_first_pull_is_still_borne():
    path = simulate(hold().effort, 2 * WEIGHT, seconds=8)
    assert -0.55 < path[:, 2].min() < path[-1][2] < -0.125
    assert np.ptp(path[-64:], axis=0).max() < 1e-3


def test_a_hold_fails_only_once_its_growing_swings_are_wide():
    assert swung([0.1, 0.2, 0.31, 0.1])[1]
    assert not swung([0.1, 0.2, 0.3, 0.1])[1]
    assert not swung([0.5, 0.4, 0.35, 0.1])[1]


@pytest.mark.parametrize("share", [0.0, 1.0])
@pytest.mark.parametrize(
    ("heights", "corrected"),
    [
        ([0.02], True),
        ([0.01], False),
        ([0.009, 0.0184], False),
        ([0.009, 0.0188], True),
    ],
)
def test_the_weight_is_corrected_by_a_motion_that_is_like_a_fall(share, heights, corrected):
    servo, side = hold(None, weight_share=share), 1 if share else -1
    for tick, height in enumerate([0, 0, *heights]):
        servo.effort(side * height * Z, 8 + tick * PERIOD)
    assert servo.weight_share == (1 - share if corrected else share)


def test_a_sideways_motion_shows_nothing_of_the_weight():
    servo = hold(None)
    for tick, position in enumerate([ZERO, ZERO, X / 50 + 0.0087 * Z]):
        servo.effort(position, 8 + tick * PERIOD)
    assert servo.weight_share == 1
    servo.effort(X / 50 + 0.03 * Z, 8 + 3 * PERIOD)
    assert servo.weight_share == 0


def test_a_hold_that_swings_ever_further_gives_up_and_ends_the_start():
    motion = Motion(gantry(), model(), ClampCounts(), ZERO, DelayProbe(gantry(), False), 8)
    efforts = []

    def effort(position, now):
        motion.follow(JointTargets(0, ZERO), sample(position), None, now)
        efforts.append(motion.command.drive)
        return efforts[-1]

    simulate(effort, 1.05 * WEIGHT, 0.25, seconds=6)
    assert (motion.fault.reason.name, efforts[-1].any()) == ("not_following", False)


def test_the_start_holds_the_arm_up_and_the_policy_then_has_it():
    expected = gantry(weight_share=0.0, grips=(False, True, False))
    motion = Motion(expected, model(), ClampCounts(), ZERO, DelayProbe(expected, False), 8)
    assert motion.weight_share == 0

    def effort(position, now):
        motion.follow(JointTargets(0, ZERO, X), sample(position), None, now)
        return motion.command.drive

    assert np.abs(simulate(effort, seconds=2)).max() < 0.1
    motion.hand_over(ZERO, 10)
    assert (motion.weight_share, effort(ZERO, 10).tolist()) == (1, [1, 0, 0])


@pytest.mark.parametrize(
    ("modes", "delay", "speed"),
    [
        ("velocity", 0.125, 1),
        ("velocity", None, 2 / 3),
        (("velocity", "effort", "effort"), None, 2),
    ],
)
def test_a_velocity_allows_for_the_longest_delay_until_that_is_known(modes, delay, speed):
    motion = Motion(limits(modes), model(), ClampCounts(), ZERO, DelayProbe(limits(), False), 8)
    motion.hand_over(ZERO, 8)
    motion.follow(JointTargets(0, ZERO, 2 * X), sample(0.75), delay, 8 + PERIOD)
    assert motion.command.drive[0] == pytest.approx(speed)
    motion.follow(JointTargets(0, ZERO, 2 * X), sample(0.75), 0.125, 8.25, lateness=0.25)
    assert motion.command.drive[0] == pytest.approx(0.5)
