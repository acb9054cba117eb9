"""The delay probe, the limit on the delay, and the commands between setpoints."""

import numpy as np
import pytest
from gantry import (
    PERIOD,
    STEP,
    WALKER,
    WRIST,
    ZERO,
    GuardHarness,
    X,
    Z,
    fault_fields,
    limits,
    per_joint,
)
from numpy.testing import assert_allclose

from sim2real_ros.robot.signals import JointTargets, Wrench
from sim2real_ros.safety.motion import Interpolator
from sim2real_ros.safety.start import DelayProbe
from sim2real_ros.safety.states import GuardState

SIZE = 1 / 64


def offsets(delay_known_at=np.inf, **changes):
    """Return the probe's offsets at each tick, up to the one at which it is done."""
    probe_limits = limits(probe=SIZE, **changes)
    probe, found = DelayProbe(probe_limits, wanted=True), []
    while not probe.done:
        elapsed = len(found) * probe_limits.period
        assert elapsed < 8
        probe.advance(elapsed >= delay_known_at, 8 + elapsed)
        found.append(probe.offset)
    return np.array(found)


def started(harness):
    """Return the positions commanded until `active`, and how long that took."""
    began = harness.now
    harness.activate()
    return np.array([command.position for command in harness.commands]), harness.now - began


def test_each_joint_goes_out_and_back_in_an_order_of_its_own():
    found = offsets(**WALKER)
    assert len(found) == 1.5 / PERIOD + 1
    assert_allclose(np.abs(found[:-1]), SIZE)
    assert_allclose(found[:-1:2], -found[1::2])
    assert_allclose(found[-1], 0)
    assert np.abs(np.corrcoef(found[:-1:2].T) - np.eye(3)).max() < 0.6


def test_a_pulse_lasts_for_several_ticks_of_a_fast_policy():
    found = offsets(period=1 / 128, **WALKER)[:16, 0]
    assert_allclose(found[:8], found[0] * np.repeat([1, -1], 4))
    assert_allclose(found[8:], found[8] * np.repeat([1, -1], 4))


def test_an_arm_is_probed_gently_at_first_and_in_pulses_of_several_lengths():
    found = offsets(probe_seconds=4)[:-1, 0]
    starts = np.flatnonzero(np.diff(np.abs(found), prepend=0))
    assert_allclose(np.abs(found[starts]), SIZE * np.minimum(0.25 + PERIOD * starts, 1))
    assert set(np.diff(starts)) == {2, 6}
    assert_allclose(np.cumsum(found)[starts[1:] - 1], 0, atol=1e-12)


@pytest.mark.parametrize(
    ("delay_known_at", "ticks"), [(0, 10), (15 * PERIOD, 16), (16 * PERIOD, 16)]
)
def test_a_known_delay_ends_the_probe_after_a_whole_pair_of_pulses(delay_known_at, ticks):
    assert len(offsets(delay_known_at, **WALKER)) == ticks + 1


@pytest.mark.parametrize("floating", [False, True])
def test_the_guard_probes_after_the_ramp_and_waits_for_it(floating):
    harness = GuardHarness(probe=[SIZE, SIZE, 0], home=0.125, floating=floating)
    positions, seconds = started(harness)
    _, plain = started(GuardHarness(home=0.125, floating=floating))
    ramping = positions[:, 2] < 0.125
    assert_allclose(positions[ramping, 0], positions[ramping, 2])
    assert np.abs(positions[~ramping] - 0.125).max() == pytest.approx(SIZE)
    assert_allclose(positions[-1], 0.125)
    assert seconds - plain == pytest.approx(1.2 if floating else 1.5, abs=1.5 * PERIOD)


def test_an_arm_that_shows_no_response_still_gets_its_time_to_settle():
    harness = GuardHarness(probe=SIZE)
    harness.place(ZERO)
    assert started(harness)[1] == pytest.approx(1.8, abs=2 * PERIOD)


def test_a_biped_stands_no_longer_for_its_probe():
    positions, seconds = started(GuardHarness(probe=SIZE, probe_seconds=0.3, **WALKER))
    assert np.abs(positions).any(axis=1).sum() == 9
    assert seconds <= started(GuardHarness(**WALKER))[1] + PERIOD


def test_the_guard_ends_the_probe_once_the_delay_is_known():
    harness = GuardHarness(probe=SIZE, **WALKER)
    harness.guard.enable(harness.now)
    harness.run(0.5)
    harness.guard.monitor.delay = 0.0
    assert harness.until(lambda: harness.state is GuardState.ACTIVE) <= 2 * PERIOD


def test_the_probe_keeps_to_the_limits_and_is_not_taken_for_a_blocked_start():
    positions, _ = started(
        GuardHarness(probe=SIZE, target_upper=0, velocity=0.125, probe_seconds=3)
    )
    assert (positions.max(), positions.min() < 0) == (0, True)
    assert np.abs(np.diff(positions, axis=0)).max() == pytest.approx(0.125 * PERIOD)


def test_a_joint_that_takes_a_velocity_is_probed_by_one():
    harness = GuardHarness(
        modes=("position", "velocity", "effort"), probe=SIZE, period=1 / 64, **WALKER
    )
    probe = DelayProbe(harness.limits, wanted=True)
    probe.advance(False, 0)
    assert_allclose(probe.velocity, [0, 32 * probe.offset[1], 0])
    harness = GuardHarness(
        modes=("position", "velocity", "effort"), probe=SIZE, **WALKER
    ).activate()
    assert_allclose(np.abs(harness.commands[0].drive), [0, SIZE / PERIOD, 0])


def test_a_known_delay_and_an_arm_in_contact_are_not_probed():
    known, pressed = GuardHarness(probe=SIZE), GuardHarness(probe=SIZE, **WRIST)
    known.guard.monitor.delay = 0.0
    pressed.wrench = Wrench(10 * Z, ZERO)
    pressed.run(STEP)
    assert not started(known)[0].any()
    assert not started(pressed)[0].any()


def test_a_delay_over_the_maximum_refuses_the_start_or_faults():
    harness = GuardHarness()
    harness.guard.monitor.delay = 0.375
    assert "long_delay (0.375, limit 0.25)" in harness.guard.enable(harness.now)
    harness.guard.monitor.delay = 0.25
    harness.activate()
    harness.guard.monitor.delay = 0.5
    harness.run(STEP)
    assert fault_fields(harness.guard.fault) == ("long_delay", 0.5, 0.25, None)
    assert "still there" in harness.guard.reset(harness.now)
    harness.guard.monitor.delay = None
    assert harness.guard.reset(harness.now) is None


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ({}, [4, 4]),
        ({"command_period": STEP}, [4] * 8),
        ({"command_period": STEP, "interpolate": True}, [1, 2, 3, 4, 4, 4, 4, 4]),
        ({"command_period": 2 * STEP, "interpolate": True}, [2, 4, 4, 4]),
    ],
)
def test_commands_fill_the_time_between_setpoints(keys, expected):
    harness = GuardHarness(**keys).activate()
    harness.until(lambda: harness.steps % 4 == 3)
    harness.setpoint = X / 16
    commands = harness.run(2 * PERIOD)
    assert_allclose([64 * command.position[0] for command in commands], expected)
    assert len({command.stamp for command in commands}) == 2


def test_a_lost_setpoint_is_bridged_until_the_guard_faults():
    harness = GuardHarness(command_period=STEP)
    harness.setpoint = None
    harness.interlocks.on_watchdog(False, harness.now)
    assert harness.guard.enable(harness.now) is None
    assert harness.guard.interpolate(harness.now + STEP) is None
    harness.setpoint = ZERO
    harness.until(lambda: harness.state is GuardState.ACTIVE and harness.steps % 4 == 0)
    harness.setpoint = None
    assert len(harness.run(2 * PERIOD)) == 8
    harness.run(2 * PERIOD)
    assert (harness.reason, harness.guard.interpolate(harness.now + 1)) == ("stale_setpoint", None)


def test_a_timer_may_be_a_little_early_and_a_late_one_causes_no_burst():
    start = JointTargets(1, ZERO)
    interpolator = Interpolator(limits(command_period=1 / 128), start, 0)
    calls = np.array([0.7, 0.75, 1.7, 1.75, 9, 9.45, 9.5]) / 128
    assert [interpolator.next_command(now) is start for now in calls] == [0, 1, 0, 1, 1, 0, 1]


def test_an_early_setpoint_goes_on_from_the_last_command_sent():
    interpolator = Interpolator(
        limits(command_period=STEP, interpolate=True), JointTargets(1, per_joint(1)), 8
    )
    interpolator.set_target(JointTargets(2, per_joint(5), drive=X), 9)
    interpolator.set_target(JointTargets(3, per_joint(10), drive=Z), 9 + STEP)
    assert_allclose([interpolator.command.position, interpolator.command.drive], [per_joint(4), Z])


def test_the_command_waits_at_the_last_target_for_a_late_setpoint():
    interpolator = Interpolator(
        limits(command_period=STEP, interpolate=True), JointTargets(1, ZERO), 8
    )
    interpolator.set_target(JointTargets(2, X), 9)
    assert_allclose(interpolator.next_command(9 + 1.5 * PERIOD).position, X)


def test_a_walker_is_probed_for_longer_while_its_delay_is_awaited():
    def duration(awaited_until):
        probe, elapsed = DelayProbe(limits(floating=True, probe=0.03, probe_seconds=0.3), True), 0
        while not probe.done and elapsed < 8:
            probe.advance(False, 8 + elapsed, elapsed < awaited_until)
            elapsed += PERIOD
        return elapsed - PERIOD

    assert [duration(until) for until in (0, 0.625, 9)] == [9 * PERIOD, 0.625, 1.5]
