"""Estimating the round-trip delay and the camera's delay."""

from dataclasses import replace

import numpy as np
import pytest
from helpers import site
from hypothesis import given
from hypothesis import strategies as st
from policies import Run, altered, arm_spec, standing_dog, still_arm

from sim2real_ros.config.loaded import load_deployment
from sim2real_ros.latency.arrival_clock import ArrivalClock
from sim2real_ros.latency.command_log import CommandLog
from sim2real_ros.latency.delay_estimate import DelayEstimate
from sim2real_ros.latency.delay_fit import DelayReading
from sim2real_ros.latency.image_sync import ImageJointSync
from sim2real_ros.recording.restart_stores import DelayStore
from sim2real_ros.robot.signals import Image, JointSample
from sim2real_ros.runtime.policy_runtime import PolicyRuntime
from sim2real_ros.runtime.tick_scheduler import TickScheduler
from sim2real_ros.safety.states import GuardState
from sim2real_ros.sim.lockstep import LockstepRunner
from sim2real_ros.sim.sim_robot import SeedPurpose

ROUGH_SITE = {"sensor_noise": 1, "drop_rate": 0.01, "motor_strength": 0.9, "payload": 1}


DRIVERS = {
    "complete": lambda joints: joints,
    "no effort": lambda joints: replace(joints, effort=None),
    "another clock": lambda joints: replace(joints, stamp=joints.stamp + 10**18),
    "positions only": lambda joints: replace(joints, velocity=0 * joints.velocity, effort=None),
}


@pytest.mark.parametrize("driver", DRIVERS)
@pytest.mark.parametrize(("command", "state"), [(0, 0), (0.03, 0.004), (0, 0.1)])
def test_the_probe_finds_an_arms_delay(tmp_path, driver, command, state):
    delay = {"command": command, "state": state, "jitter": 0.003}
    run = altered(Run(still_arm(tmp_path), delay=delay, **ROUGH_SITE), DRIVERS[driver])
    assert run.start() is None
    tolerance = {"no effort": 0.008, "positions only": 0.01}.get(driver, 0.005)
    assert run.policy.latency.estimate.value == pytest.approx(command + state, abs=tolerance)
    assert run.policy.latency.estimate.confidence(run.robot.time) > 0.5
    targets = np.array([tick.setpoint.position for tick in run.ticks])
    assert 0.003 < np.abs(np.diff(targets[15:], axis=0)).max() <= 2 * 0.008


def test_a_weak_damped_servo_is_not_taken_for_a_delay(tmp_path):
    run = Run(still_arm(tmp_path), motor_strength=0.6, joint_damping=20, delay={"state": 0.02})
    assert run.start() is None
    assert run.policy.latency.delay == pytest.approx(0.02, abs=0.005)


def test_the_probe_finds_the_delay_of_an_arm_that_takes_velocities(tmp_path):
    spec = arm_spec(action={"kind": "joint_velocity"})
    run = Run(still_arm(tmp_path, spec), delay={"command": 0.05}, sensor_noise=1)
    assert run.start() is None
    assert run.policy.latency.delay == pytest.approx(0.05, abs=0.005)


def test_a_walkers_delay_is_found_and_kept_while_nothing_moves(tmp_path):
    run = Run(standing_dog(tmp_path), delay={"command": 0.06, "jitter": 0.003}, **ROUGH_SITE)
    assert run.start() is None
    run.go(1)
    latency, confident_at = run.policy.latency, run.robot.time
    found, confidence = latency.delay, latency.estimate.confidence(confident_at)
    run.go(2)
    assert latency.delay == found == pytest.approx(0.06, abs=0.005)
    assert 0.3 < latency.estimate.confidence(run.robot.time) < confidence
    assert latency.clock.jitter == pytest.approx(0.0016, abs=0.0006)


def test_a_change_of_the_delay_is_followed_while_the_policy_runs(deployment):
    changes = [{"at": 3, "delay": {"state": 0.02}}]
    late = site(delay={"command": 0.03}, sensor_noise=1, changes=changes)
    run = LockstepRunner(load_deployment(deployment()), late, SeedPurpose.EVALUATION.seed(0), False)
    for until, delay in ((3, 0.03), (5, 0.05)):
        while run.trial(until):
            pass
        assert run.policy.latency.delay == pytest.approx(delay, abs=0.005)


@pytest.mark.parametrize(("stated", "remembered"), [(0.04, None), ("auto", 0.04)])
def test_a_known_delay_skips_the_probe(tmp_path, stated, remembered):
    run = Run(still_arm(tmp_path, latency={"delay": stated}), delay={"command": 0.04})
    run.replace_policy(PolicyRuntime(run.loaded, remembered))
    assert run.start() is None
    assert np.ptp([tick.setpoint.position for tick in run.ticks], axis=0).max() < 1e-6
    assert run.policy.latency.delay == 0.04
    assert run.policy.latency.source == ("remembered" if remembered else "stated")


def test_a_long_delay_stops_the_start_and_is_measured_anew_after_a_reset(tmp_path):
    changes = [{"at": 3, "delay": {"command": 0.02}}]
    run = Run(still_arm(tmp_path), delay={"command": 0.3}, changes=changes)
    assert run.start() == "long_delay"
    assert run.guard.fault.value == pytest.approx(0.3, abs=0.006)
    run.go(3)
    assert run.policy.latency.delay_to_remember is None
    assert run.guard.reset(run.robot.time) is None
    assert run.start() is None
    assert run.policy.latency.delay_to_remember == pytest.approx(0.02, abs=0.005)


def test_a_stated_delay_over_the_maximum_refuses_the_start(tmp_path):
    run = Run(still_arm(tmp_path, latency={"delay": 0.1, "max_delay": 0.05}))
    assert (run.start(), run.guard.state) == ("long_delay", GuardState.STOPPED)


def test_a_robot_that_does_not_move_starts_with_a_warning(tmp_path):
    run = Run(still_arm(tmp_path, latency={"probe": 0}), sensor_noise=1)
    assert run.start() is None
    assert "could not be measured" in run.policy.latency.problems(policy_in_control=True)[-1]


def confirmed_estimate(delay):
    estimate = DelayEstimate(max_delay=0.2)
    for _ in range(3):
        estimate.on_reading(DelayReading(delay, 50), 0)
    return estimate


@given(st.lists(st.tuples(st.floats(0.08, 0.6), st.floats(0, 1e4), st.integers(1, 2))))
def test_no_outlier_moves_a_confirmed_estimate(outliers):
    estimate = confirmed_estimate(0.06)
    for delay, evidence, repeats in outliers:
        for reading in [DelayReading(delay, evidence)] * repeats + [DelayReading(0.06, 20)]:
            estimate.on_reading(reading, 0)
            assert estimate.value == 0.06


def test_three_strong_readings_replace_the_estimate_and_weak_ones_never_do():
    estimate = confirmed_estimate(0.06)
    for evidence in [14] * 20 + [np.nan, 16, 16]:
        estimate.on_reading(DelayReading(0.08, evidence), 0)
    assert estimate.value == 0.06
    estimate.on_reading(DelayReading(0.08, 16), 0)
    assert estimate.value == 0.08


def test_one_reading_replaces_a_remembered_delay_unless_it_would_stop_the_robot():
    estimate = DelayEstimate(max_delay=0.2, value=0.02)
    estimate.on_reading(DelayReading(0.3, 100), 0)
    assert (estimate.value, estimate.confidence(0)) == (0.02, 0)
    estimate.on_reading(DelayReading(0.06, 20), 0)
    assert estimate.value == 0.06


def test_the_delay_is_remembered_on_disk_and_a_broken_file_costs_only_a_probe(
    tmp_path, loaded, deployment
):
    path = tmp_path / "delay.yaml"
    store = DelayStore(path, pytest.fail, loaded)
    assert store.delay is None
    store.save(0.06123)
    store.save(0.062)
    store.close()
    assert DelayStore(path, pytest.fail, loaded).delay == 0.0612
    assert DelayStore(path, pytest.fail, load_deployment(deployment())).delay is None
    store = DelayStore(path, pytest.fail, loaded)
    store.save(None)
    store.close()
    assert DelayStore(path, pytest.fail, loaded).delay is None
    path.write_text("format: 1\ndelay: -3")
    assert DelayStore(path, pytest.fail, loaded).delay is None


@given(st.lists(st.floats(0, 0.05), min_size=1, max_size=30), st.integers(0, 99))
def test_the_command_log_gives_the_mean_of_the_held_commands(gaps, seed):
    times, log = np.cumsum(gaps), CommandLog()
    commands = np.random.default_rng(seed).normal(size=(len(times), 2))
    for time, command in zip(times, commands, strict=True):
        log.add(command, time)
    instants = np.linspace(-0.1, 1.6, 34_001)[:-1]
    held = commands[np.maximum(np.searchsorted(times, instants) - 1, 0)]
    expected = held.reshape(17, -1, 2).mean(axis=1)
    edges = np.linspace(-0.1, 1.6, 18)
    np.testing.assert_allclose(log.means(edges), expected, atol=0.02)
    np.testing.assert_allclose(log.even_means(edges), log.means(edges), atol=1e-9)


def test_stamps_take_the_jitter_out_of_arrivals_whatever_their_clock_does():
    clock, rng, errors = ArrivalClock(), np.random.default_rng(0), []
    for index in range(600):
        stamp = index * 10_000_000 + (10**15 if index < 300 else 0)
        errors.append(
            clock.on_arrival(stamp, index / 100 + rng.uniform(-0.003, 0.003)) - index / 100
        )
    assert np.std(errors[100:300] + errors[400:]) < 0.0005
    assert (clock.interval, clock.jitter) == pytest.approx((0.01, 0.0017), abs=0.0003)


def sync_one_image(stated, stamp, arrival=7.5):
    """Return the joint position that an image is paired with, and the camera's delay."""
    sync = ImageJointSync(stated, np.copy)
    for index in range(1, 61):
        sample = JointSample(index * 10_000_000, np.array([float(index)]), np.zeros(1))
        sync.add_joint_position(sample, 7 + index / 100)
        if index == round(100 * (arrival - 7)):
            sync.on_image(Image(stamp, np.zeros((4, 4, 3), np.uint8)), arrival)
        if synced := sync.take_newest():
            return synced.position[0], sync.delay
    return None


@pytest.mark.parametrize(
    ("stated", "stamp", "expected"),
    [
        (None, 455_000_000, (45.5, 0.045)),
        (None, 545_000_000, (54.5, -0.045)),
        (0.05, 0, (45, 0.05)),
        (None, 10**15, (50, None)),
        (None, 0, (50, None)),
    ],
    ids=["by stamp", "ahead of its joints", "by stated delay", "another clock", "no stamp"],
)
def test_an_image_is_paired_with_the_joints_of_its_moment(stated, stamp, expected):
    assert sync_one_image(stated, stamp) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("camera", "stamped"),
    [(0.12, lambda now: 0), (0.0, lambda now: 10**18), (0.1, lambda now: round(1e9 * now))],
    ids=["no stamps", "another clock", "stamped on arrival"],
)
def test_the_cameras_delay_comes_from_the_motion_where_stamps_fail(loaded, camera, stamped):
    late = site(delay={"state": 0.03, "camera": camera}, light=[0.6, 1.2])
    run = LockstepRunner(loaded, late, SeedPurpose.EVALUATION.seed(0), with_camera=True)
    step = run.robot.step
    run.robot.step = lambda: [
        (name, replace(value, stamp=stamped(run.robot.time)) if name == "camera" else value)
        for name, value in step()
    ]
    while run.trial(until=8):
        pass
    # Half a frame. The image changes more as the tool nears the part, which reads as a delay.
    assert run.policy.image_sync.delay == pytest.approx(camera - 0.03, abs=0.5 / 30)


@pytest.mark.parametrize("rate", [50, 62.5, 100, 125, 500])
def test_ticks_keep_their_rate_on_jittery_joint_states(rate):
    arrivals = np.arange(0, 20, 1 / rate)
    arrivals += np.random.default_rng(0).uniform(0, min(0.004, 1 / rate), len(arrivals))
    gaps = np.diff(list(filter(TickScheduler(0.02).is_due, arrivals)))[50:]
    assert gaps.mean() == pytest.approx(0.02, rel=0.005)
    if rate % 50 == 0:
        assert gaps.max() < 0.025
