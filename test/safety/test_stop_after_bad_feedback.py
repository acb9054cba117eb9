"""A stop neither drops an arm that its driver holds, nor follows an encoder that has slipped."""

import numpy as np
import pytest
from gantry import BOX, PERIOD, STEP, WEIGHT, ZERO, GuardHarness, X, Z, limits, model, sample

from sim2real_ros.robot.signals import JointTargets
from sim2real_ros.safety.clamps import ClampCounts
from sim2real_ros.safety.drive_limiter import DriveLimiter
from sim2real_ros.safety.effort_hold import EffortHold
from sim2real_ros.safety.faults import Fault, Reason
from sim2real_ros.safety.feedback_monitors import StuckEncoderDetector
from sim2real_ros.safety.running_stop import RunningStop
from sim2real_ros.safety.stops import StopTrajectory

GRIPPER = (False, False, True)
TINY = 1e-9


def limp_stop(**changes):
    rest = JointTargets(None, ZERO)
    return RunningStop(limits("effort", **changes), StopTrajectory(rest, rest), 8)


def sent(stop, now, *positions):
    return [stop.command(each, now, lets_go=True) is not None for each in positions]


def heavy_arm():
    harness = GuardHarness(modes="effort", weight_share=1.0, stops={"keep_sending": True})
    harness.drive = WEIGHT
    return harness.activate()


def test_zero_efforts_go_on_while_the_arm_is_seen():
    stop = limp_stop()
    assert sent(stop, 8, ZERO) + sent(stop, 20, ZERO, X) == [True] * 3


def test_an_arm_that_is_away_gets_zero_efforts_only_until_its_last_efforts_have_ended():
    stop = limp_stop()
    assert sent(stop, 8, None) + sent(stop, 8.0625, None) == [True, True]
    assert sent(stop, 8.0625 + TINY, None, ZERO, ZERO) == [False] * 3


@pytest.mark.parametrize(
    ("moved", "again"), [(0.1 * X, False), ((0.1 + TINY) * X, True), (-X / 8, True), (Z, False)]
)
def test_an_arm_that_comes_back_and_is_not_held_gets_zero_efforts_again(moved, again):
    stop = limp_stop(grips=GRIPPER)
    assert sent(stop, 8, X)
    assert sent(stop, 9, None, ZERO, moved, moved) == [False, False, again, again]


def test_an_arm_may_be_moved_while_its_controller_is_inactive():
    stop = limp_stop()
    assert sent(stop, 8, ZERO) == [True]
    for position in (X, 2 * X):
        stop.mark_away()
        assert sent(stop, 9, position, position) == [False, False]


def test_efforts_that_held_the_arm_up_again_are_ended_too():
    stop = limp_stop()
    assert sent(stop, 8, None) + sent(stop, 9, None) == [True, False]
    assert stop.command(ZERO, 9)
    assert sent(stop, 10, ZERO) + sent(stop, 11, ZERO) == [True, True]
    assert stop.command(ZERO, 11)
    assert sent(stop, 12, None) == [True]


def test_a_hold_bears_the_arm_until_it_has_been_blind_for_a_moment_or_fails():
    hold = EffortHold(limits("effort"), model())
    hold.effort(ZERO, 8)
    assert (hold.bears(8.5), hold.bears(8.5 + TINY)) == (True, False)
    hold.failed = True
    assert not hold.bears(8)


def test_an_arm_is_held_up_when_its_controller_is_active_again():
    harness = heavy_arm()
    harness.interlocks.on_controller("/command", False)
    harness.run(0.25)
    harness.interlocks.on_controller("/command", True)
    assert harness.reason == "inactive_controller"
    assert harness.run(1)[-1].drive == pytest.approx(WEIGHT)


def test_with_no_joint_states_the_efforts_are_ended_and_then_nothing_is_sent_until_they_return():
    harness = heavy_arm()
    harness.place(None)
    assert not harness.run(1)[-1].drive_or_zero.any()
    assert harness.run(1) == []
    harness.place(ZERO)
    assert harness.run(PERIOD)[0].drive == pytest.approx(WEIGHT)


def test_an_arm_that_was_let_go_is_left_to_a_driver_that_comes_back():
    harness = heavy_arm()
    harness.guard.trip(Fault(Reason.late_joint_state), harness.now)
    assert not harness.run(0.25)[-1].drive_or_zero.any()
    harness.place(None)
    harness.run(0.25)
    harness.place(ZERO)
    assert harness.run(1) == []


@pytest.mark.parametrize(
    ("lead", "grips", "goes_on"),
    [(0.2, False, True), (0.2 - TINY, False, False), (0.1, False, True), (0.15, True, True)],
)
def test_a_loaded_joint_that_comes_back_lifted_is_not_let_sink_again(lead, grips, goes_on):
    rest = JointTargets(None, ZERO)
    stop = RunningStop(limits(grips=(False, False, grips)), StopTrajectory(rest, rest), 8, 0, 1)
    assert all(stop.command(-0.3 * Z, 8) for _ in range(2))
    stop.mark_away()
    assert (stop.command(-lead * Z, 8) is not None) == goes_on


@pytest.mark.parametrize(("retreats", "side"), [(True, 1), (True, -1), (False, 1)])
@pytest.mark.parametrize("passed", [0.09 * X, 0.11 * X, -X / 2, Z / 2])
def test_a_retreat_ends_once_a_joint_has_coasted_past_it(retreats, side, passed):
    start, rest = (JointTargets(None, side * share * X) for share in (0.75, 0.5))
    stop = RunningStop(limits(), StopTrajectory(start, rest, 1, retreats=retreats), 8, 0.5)
    ends = retreats and passed[0] > 0.1
    assert (stop.command(start.position + side * passed, 8) is None) == ends


def after_step(position, velocity=0.0, target=ZERO, **changes):
    encoders = StuckEncoderDetector(limits(**changes))
    encoders.restart(ZERO, ZERO, 8)
    encoders.update(sample(position, velocity), target, 8.25)
    return encoders


@pytest.mark.parametrize("side", [1, -1])
@pytest.mark.parametrize(("velocity", "target", "most"), [(0, -1, 1), (-0.5, -1, 2), (0, 2, 3)])
def test_a_step_is_a_slip_unless_its_speed_or_its_target_explains_it(side, velocity, target, most):
    way = side * X / 8
    steps = [after_step(each * way, velocity * side, target * way) for each in (most, most + TINY)]
    assert [encoders.slipped for encoders in steps] == [False, True]


def test_a_gripper_s_reading_may_step():
    assert not after_step(Z, grips=GRIPPER).slipped


def test_a_slip_counts_until_its_joint_has_been_near_its_target_for_a_while():
    encoders = after_step(X / 4)
    for now in (8.75, 9.25):
        encoders.update(sample(X / 4), ZERO, now)
    # Another joint's lead is no evidence.
    encoders.update(sample(X / 4), X / 8 + Z, 9.75)
    assert encoders.slipped
    encoders.update(sample(X / 4), X / 8 + Z, 9.75 + TINY)
    assert not encoders.slipped


def test_a_start_forgets_a_slip():
    encoders = after_step(X / 4)
    encoders.restart(X / 4, X / 4, 9)
    assert not encoders.slipped


@pytest.mark.parametrize(("steps", "held"), [(1, 0), (4, 0.25)])
def test_a_hold_goes_to_a_reading_only_if_that_got_there_by_degrees(steps, held):
    harness = GuardHarness().activate()
    for position in np.linspace(0, 0.25, steps + 1):
        harness.place(position * X)
        harness.run(STEP)
    harness.guard.halt(harness.now)
    assert harness.run(1)[-1].position[0] == held


@pytest.mark.parametrize(
    ("noisy", "effort", "returns"),
    [(X, None, False), (Z, None, False), (X, 20 * X, True), (ZERO, None, True)],
)
def test_a_hold_does_not_go_back_to_a_reading_that_has_lost_its_noise(noisy, effort, returns):
    harness = GuardHarness().activate()
    for step in range(33):
        harness.place(step % 2 * noisy / 1024)
        harness.run(STEP)
    harness.setpoint, harness.effort = X / 2, effort
    harness.until(lambda: harness.reason)
    last = harness.commands[-1].position[0]
    harness.run(2)
    assert harness.reason == "tracking_error"
    assert harness.commands[-1].position[0] == (0 if returns else last)


@pytest.mark.parametrize(
    ("noisy", "grips", "messages", "found"),
    [
        ((1, 1, 1), (False,) * 3, 12, True),
        ((1, 1, 0), GRIPPER, 2, True),
        ((1, 1, 1), (False,) * 3, 13, False),
        ((1, 1, 0), (False,) * 3, 2, False),
        ((1, 0, 0), (False, True, True), 2, False),
    ],
)
def test_noise_shows_through_resent_messages_if_all_joints_have_it(noisy, grips, messages, found):
    encoders = StuckEncoderDetector(limits("effort", grips=grips))
    encoders.restart(ZERO, ZERO, 8)
    for step in range(12 * messages):
        position = (-1) ** (step // messages) * np.array(noisy) / 1024
        encoders.update(sample(position), ZERO, 8 + step * STEP)
    encoders.update(sample(position), ZERO, 12)
    assert (encoders.fault is not None) == found


def test_an_effort_brakes_to_rest_before_the_workspace_ends():
    limiter = DriveLimiter(limits("effort", workspace=BOX, braking=8), model(), ClampCounts())
    assert limiter.limit(X, sample(0.45 * X, X / 2), PERIOD)[0] == pytest.approx(-16)
