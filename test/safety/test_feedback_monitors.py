"""Joint states that come ever later, an encoder that sticks, and velocities that show a step."""

import numpy as np
import pytest
from gantry import (
    PERIOD,
    SILENCE,
    STEP,
    ZERO,
    GuardHarness,
    X,
    Y,
    fault_fields,
    limits,
    per_joint,
    sample,
)

from sim2real_ros.safety.faults import Fault, Reason
from sim2real_ros.safety.feedback_monitors import (
    LatenessMonitor,
    OverspeedMonitor,
    StuckEncoderDetector,
)
from sim2real_ros.safety.joint_monitor import JointMonitor

TIMES = np.arange(512) * STEP
JITTER = np.random.default_rng(0).uniform(0, 0.08, len(TIMES))


def lateness(stamps, arrivals=TIMES, **changes):
    """Return the lateness after each message, and the index of the first fault."""
    monitor, seconds, faults = LatenessMonitor(limits(**changes)), [], []
    for stamp, now in zip(stamps, arrivals, strict=True):
        faults.append(monitor.check(round(stamp * 1e9), 8 + now))
        seconds.append(monitor.seconds)
    return seconds, next((index for index, fault in enumerate(faults) if fault), None)


def test_joint_states_that_queue_are_a_fault_at_the_longest_delay():
    seconds, first = lateness(7 + TIMES / 2)
    assert (seconds[0], seconds[2], first) == (0, pytest.approx(0.98 * STEP), 66)
    assert seconds[-1] == pytest.approx((66 * 0.49 + 445 * 0.499) * STEP)
    assert lateness(7 + TIMES / 2, silence=0.5)[1] == 131


@pytest.mark.parametrize(
    ("stamps", "arrivals"),
    [
        pytest.param(1e9 + TIMES, TIMES, id="offset"),
        pytest.param(0 * TIMES, TIMES, id="zero"),
        pytest.param(np.arange(512) * 99e-6, TIMES, id="counter"),
        pytest.param(99 + TIMES - 5 * (TIMES > 1) + 9 * (TIMES > 2), TIMES, id="steps"),
        pytest.param(0.991 * TIMES, TIMES, id="drift"),
        pytest.param(np.floor(TIMES * 16) / 16, TIMES, id="coarse"),
        pytest.param(TIMES, TIMES + 0.1 * (TIMES > 1), id="pause"),
    ],
)
def test_the_sender_s_clock_makes_nothing_late(stamps, arrivals):
    assert max(lateness(stamps, arrivals)[0]) == 0


def test_a_stamp_of_zero_starts_no_interval():
    assert lateness([0, 0.001], [0, SILENCE])[0] == [0, 0]


def test_jitter_and_bursts_do_not_add_up():
    assert max(lateness(TIMES, np.maximum.accumulate(TIMES + JITTER))[0]) < 0.08
    assert max(lateness(TIMES + JITTER)[0]) < 0.08


def test_the_longest_pause_and_the_shortest_step_that_still_count():
    assert lateness([1, 1.0001], [0, SILENCE])[0][1] == pytest.approx(0.99 * SILENCE - 0.0001)
    assert lateness([1, 1.0001, 1.0002], [0, SILENCE, 1])[0][2] == 0


@pytest.mark.parametrize(
    ("before", "waited", "stamped", "after"),
    [
        pytest.param(0.25, 0.0625, 0.0625, 0.25 - 0.000625, id="drift"),
        pytest.param(0.75, 0.0625, 0.0625, 0.75 - 0.0000625, id="steady queue"),
        pytest.param(0.75, 0.5, 0.25, 1 - 0.0005, id="pause"),
        pytest.param(0.75, 0.5 + STEP, 0.25, 0, id="restart"),
        pytest.param(0.75, 0.0625, 1, 0, id="caught up"),
        pytest.param(0.75, 0.0625, -1, 0.75, id="step back"),
    ],
)
def test_joint_states_stay_late_until_they_catch_up_or_restart(before, waited, stamped, after):
    monitor = LatenessMonitor(limits())
    monitor.check(round(7e9), 8)
    monitor.seconds = before
    monitor.check(round((7 + stamped) * 1e9), 8 + waited)
    assert monitor.seconds == pytest.approx(after)


def test_after_late_joint_states_the_last_command_is_held_until_the_queue_has_drained():
    harness = GuardHarness(stops={"keep_sending": True}).activate()
    harness.stamp_step, harness.setpoint = round(STEP * 1e9 / 2), X / 32
    harness.place(ZERO)
    harness.until(lambda: harness.reason)
    assert (harness.reason, harness.commands[-1].position[0]) == ("late_joint_state", 1 / 32)
    assert harness.run(0.5) == []
    harness.stamp_step = round(STEP * 1e9)
    harness.run(8)
    assert "late_joint_state" in harness.guard.reset(harness.now)
    harness.stamp_step *= 2
    harness.until(lambda: harness.guard.reset(harness.now) is None)
    assert harness.guard.enable(harness.now) is None
    assert harness.guard.monitor.joints.lateness.seconds > 0.24


@pytest.mark.parametrize(
    ("late", "delay", "held"), [(PERIOD, None, 0), (0.125, None, 0.25), (0.125, 0.125, 0.375)]
)
def test_a_stop_allows_for_what_the_robot_did_while_its_state_was_on_the_way(late, delay, held):
    harness = GuardHarness().activate()
    harness.place(ZERO)
    harness.setpoint = X / 2
    harness.run(0.25)
    monitor = harness.guard.monitor
    monitor.on_feedback(sample(velocity=-X, stamp=harness.stamp), harness.now)
    monitor.joints.lateness.seconds, monitor.delay = late, delay
    harness.guard.stop(harness.now)
    assert harness.run(1)[-1].position[0] == held


def stuck_fault(position, velocity, command, count=128, **changes):
    """Return the first fault and its time. Each argument gives joint y's value at a time."""
    detector = StuckEncoderDetector(limits(**changes))
    detector.restart(per_joint(0.5), per_joint(0.25), 8)
    for time in TIMES[1:count]:
        joints = sample(0.5 + position(time) * Y, velocity(time) * Y)
        detector.update(joints, 0.25 + command(time) * Y, 8 + time)
        if detector.fault:
            return detector.fault.reason.name, detector.fault.where, time / STEP
    return None


def test_a_position_that_stays_while_its_command_and_its_velocity_move_is_stuck():
    def noise(time):
        return 0.03125 * (-1) ** round(time / STEP)

    for sign in (1, -1):
        fault = stuck_fault(noise, lambda _: sign, lambda time: sign * time)  # noqa: B023
        assert fault == ("frozen_joint_state", "y", 18)
    assert stuck_fault(noise, lambda _: 3, lambda _: 1)[2] == SILENCE / STEP + 1
    assert stuck_fault(lambda _: 0.032, lambda _: 3, lambda time: 9 * time)[2] == 14


@pytest.mark.parametrize(
    ("position", "velocity", "command"),
    [
        pytest.param(lambda t: t, lambda _: 1, lambda t: t, id="moving"),
        pytest.param(lambda t: t // 0.0625 / 4, lambda _: 3, lambda t: 4 * t, id="slow position"),
        pytest.param(lambda _: 0, lambda _: 0, lambda t: t, id="blocked"),
        pytest.param(lambda _: 0, lambda _: 0.12, lambda t: t, id="blocked, with an offset"),
        pytest.param(lambda _: 0, lambda _: 1, lambda _: 0.125, id="a velocity at rest"),
        pytest.param(lambda _: 0, lambda _: 1, lambda t: -t, id="against the command"),
        pytest.param(lambda _: 0, lambda _: -1, lambda t: t, id="against the command too"),
        pytest.param(lambda t: t > 0.5, lambda _: 1, lambda t: t > 0.5, id="a new command"),
    ],
)
def test_what_is_no_stuck_encoder(position, velocity, command):
    assert stuck_fault(position, velocity, command, 512) is None


def test_a_joint_that_takes_efforts_is_stuck_if_its_velocity_moves_or_its_noise_ends():
    def run(counts, velocity=0, **changes):
        def position(time):
            return counts[min(round(time / STEP), len(counts) - 1)] / 1024

        changes = {"modes": "effort"} | changes
        return stuck_fault(position, lambda _: velocity, lambda _: 0, **changes)

    assert run([0], velocity=-1) == ("frozen_joint_state", "y", 18)
    noisy = [1, 2] * 20
    assert run(noisy) == ("frozen_joint_state", "y", 39 + SILENCE / STEP + 1)
    assert (run(noisy[:7]), run(noisy[:8])[1]) == (None, "y")
    assert run([*noisy, *range(3, 50)])
    assert run([count / 1e4 for count in noisy]) is None
    assert run([1, 1, 2, 2] * 20) is run(range(50)) is run([*noisy, 2, 3]) is None
    assert run(noisy, modes=("effort", "position", "effort")) is None
    assert run(noisy, grips=(False, True, False)) is None


def test_a_joint_that_takes_efforts_may_come_to_rest_after_a_move():
    fault = stuck_fault(lambda t: min(t, 0.5), lambda t: t < 0.5, lambda _: 0, modes="effort")
    assert fault is None


@pytest.mark.parametrize(
    ("intervals", "last_change", "quiet"),
    [((2, 2, 2), 1, [1, 1, 1]), ((2, 2, 4), 1, [0, 0, 0]), ((2, 2, 2), X, [0, 1, 1])],
)
def test_noise_shows_through_a_repeat_only_if_all_joints_repeat(intervals, last_change, quiet):
    detector = StuckEncoderDetector(limits())
    for step in range(64):
        position = step // np.array(intervals) % 2 / 1024
        detector.update(sample(position), ZERO, 8 + step * STEP)
    last = sample(position - last_change / 1024)
    for now in (8.5, 8.5 + SILENCE):
        detector.update(last, ZERO, now)
    assert not detector.quiet[0]
    detector.update(last, ZERO, 8.5 + SILENCE + STEP)
    assert detector.quiet.tolist() == quiet


def test_no_reading_is_moving_before_the_first_start():
    assert not StuckEncoderDetector(limits()).moving(sample(stamp=1), ZERO).any()


def test_a_start_forgets_where_the_encoders_were_before_it():
    harness = GuardHarness()
    harness.position = X / 2
    harness.run(0.25)
    harness.guard.enable(harness.now)
    harness.run(STEP)
    assert not harness.guard.monitor.encoders.moving(sample(X / 2, stamp=1), X / 2).any()


@pytest.mark.parametrize(
    ("took", "waited", "stamp", "moving"),
    [(8, 11, 1, True), (8, 12, 1, False), (8, 0, 0, False), (64, 31, 1, True), (64, 32, 1, False)],
)
def test_a_reading_is_moving_while_it_keeps_its_pace(took, waited, stamp, moving):
    detector, joints = StuckEncoderDetector(limits()), sample(Y / 16, stamp=stamp)
    detector.restart(ZERO, ZERO, 8)
    for steps in (took, took + waited):
        detector.update(joints, ZERO, 8 + steps * STEP)
    assert detector.moving(joints, -Y / 8).tolist() == [False, moving, False]
    assert not detector.moving(joints, -0.13 * Y).any()
    detector.restart(joints.position, ZERO, 9)
    assert not detector.moving(joints, ZERO).any()


@pytest.mark.parametrize(
    ("stamp", "effort", "late"),
    [(0, None, [0, 1, 0]), (0, ZERO, [0, 1, 0]), (0, X, [1, 1, 1]), (1, X, [0, 0, 0])],
)
def test_a_reading_with_no_stamp_may_be_late_unless_it_may_be_blocked(stamp, effort, late):
    detector, joints = StuckEncoderDetector(limits()), sample(Y / 16, effort=effort, stamp=stamp)
    detector.restart(ZERO, ZERO, 8)
    detector.update(joints, ZERO, 8 + 8 * STEP)
    assert detector.maybe_late(joints).tolist() == late


@pytest.mark.parametrize(
    ("speed", "effort", "fault", "at_once"),
    [(0.5, 0, None, True), (0, 20, None, True), (0.5, 0, Fault(Reason.tracking_error), False)],
)
def test_a_joint_that_lags_or_is_blocked_is_held_at_once(speed, effort, fault, at_once):
    harness = GuardHarness().activate()
    harness.setpoint, harness.effort = X, effort * X
    for step in range(24):
        harness.place(speed * step * STEP * X)
        harness.run(STEP)
    harness.guard.trip(fault, harness.now)
    harness.guard.stop(harness.now)
    assert (harness.run(STEP)[0].position[0] == harness.position[0]) == at_once


@pytest.mark.parametrize(("quiet", "stuck"), [(12, True), (13, False)])
def test_an_encoder_s_noise_is_learned_at_rest_unless_it_ends_there(quiet, stuck):
    detector = StuckEncoderDetector(limits(modes="effort"))
    for step in range(20 + quiet):
        detector.update(sample(min(step, 19) % 2 * Y / 1024), None, 8 + step * STEP)
    assert detector.fault is None
    detector.restart(ZERO, ZERO, 9)
    detector.update(sample(Y / 1024), ZERO, 9)
    assert bool(detector.fault) == stuck


def test_a_stuck_encoder_gets_no_step_and_no_start_until_it_moves():
    harness = GuardHarness().activate()
    harness.place(ZERO)
    harness.setpoint = X
    while not harness.reason:
        assert harness.now < 12
        harness.velocity = (2 + harness.steps % 2 / 8) * X
        harness.run(STEP)
    assert (harness.reason, harness.guard.fault.where) == ("frozen_joint_state", "x")
    harness.velocity = ZERO
    assert harness.run(4) == []
    assert np.diff([command.position[0] for command in harness.commands]).min() == 0
    harness.place(Y / 16)
    harness.run(STEP)
    assert harness.guard.reset(harness.now)
    harness.place(X / 16)
    harness.run(STEP)
    assert harness.guard.reset(harness.now) is None
    harness.run(0.125)
    assert harness.guard.enable(harness.now) is None


def test_a_joint_that_seems_jammed_gets_no_step_beyond_the_speed_limit():
    harness = GuardHarness().activate()
    harness.place(ZERO)
    harness.setpoint = X
    while not harness.reason:
        assert harness.now < 12
        harness.place(harness.steps % 2 * Y / 999)
        harness.run(STEP)
    harness.run(2)
    path = [command.position[0] for command in harness.commands]
    assert (harness.reason, max(path) > 0.25, path[-1]) == ("tracking_error", True, 0)
    assert np.abs(np.diff(path)).max() <= 2 * PERIOD + 1e-12


@pytest.mark.parametrize(
    ("enabled", "floating", "allowed"),
    [(True, False, 0.203125), (False, False, 0.125), (True, True, 0.125)],
)
def test_an_arm_may_make_a_command_s_step_between_two_readings_at_rest(enabled, floating, allowed):
    harness = GuardHarness(floating=floating)
    if enabled:
        harness.activate()
    harness.place(X)
    harness.velocity = Y / 100
    harness.run(STEP)
    fault = harness.guard.monitor.joints.fault
    assert fault_fields(fault) == ("jumping_joint_state", 1, allowed, "x")


def first_overspeed(messages, **changes):
    """Return the number of the first message (speed, distance, interval) that is a fault."""
    monitor, now = OverspeedMonitor(limits(**changes)), 8
    for number, (speed, moved, seconds) in enumerate(messages, 1):
        now += seconds
        if fault := monitor.check(speed * Y, moved * Y, seconds, now):
            assert fault_fields(fault) == ("overspeed", speed, 4, "y")
            return number
    return None


def test_a_tick_s_step_in_one_cycle_is_no_overspeed():
    cycle, step = PERIOD / 16, 2 * PERIOD
    spike, rest = (32, step, cycle), (0, 0, cycle)
    assert first_overspeed([spike, *[rest] * 15] * 20) is None
    assert first_overspeed([(32, step, PERIOD)] * 20) is None
    assert first_overspeed([(step * 2048, step, PERIOD)] * 20) is None
    assert first_overspeed([*[rest] * 48, spike, spike, spike, spike]) is None
    monitor = JointMonitor(limits())
    monitor.update(sample(), 8)
    monitor.update(sample(step * Y, 32 * Y), 8 + cycle)
    assert monitor.fault is None


def test_a_true_overspeed_is_found_within_a_thirty_second_of_a_second():
    assert first_overspeed([(4.5, 4.5 * STEP, STEP)] * 9) == 5
    assert first_overspeed([(4.5, 2.25 * PERIOD, PERIOD)] * 9) == 4
    assert first_overspeed([(4.5, 0, STEP)] * 9) == 5
    assert first_overspeed([(2049 * PERIOD, PERIOD, PERIOD)] * 9) == 4
    assert first_overspeed([(4, 4 * STEP, STEP)] * 99) is None
    for interruption in ((0, 0, PERIOD), (5, 1 / 64, PERIOD)):
        assert first_overspeed([*[(5, 0, PERIOD)] * 3, interruption, *[(5, 0, PERIOD)] * 9]) == 8
        assert first_overspeed([(5, 0, STEP), interruption, *[(5, 0, STEP)] * 9]) == 7


def test_a_joint_that_shakes_or_leaps_is_too_fast_once_no_command_explains_its_path():
    assert first_overspeed([(6, 6 * STEP, STEP), (3, 3 * STEP, STEP)] * 20) == 15
    horizon = SILENCE + PERIOD
    assert first_overspeed([(0, 0, 9), (40, 2 * (horizon + 1.125 * STEP), STEP)]) is None
    assert first_overspeed([(0, 0, 9), (40, 2 * (horizon + 1.13 * STEP), STEP)]) == 2


def test_a_joint_that_takes_no_positions_makes_no_steps():
    assert first_overspeed([(4.5, 0, STEP)], modes="velocity") == 1


def test_a_walker_s_leg_makes_no_steps():
    assert first_overspeed([(32, 2 * PERIOD, PERIOD / 16)], floating=True) == 1


def test_a_joint_at_its_highest_speed_does_not_make_another_s_steps_count():
    monitor, speed, moved = OverspeedMonitor(limits()), 4 * X + 32 * Y, 2 * PERIOD * Y
    assert not any(monitor.check(speed, moved, PERIOD, tick * PERIOD) for tick in range(8))
