"""Joint velocities that a driver leaves out, leaves at zero, or sends with a wrong sign or unit."""

import math
from dataclasses import replace

import numpy as np
import pytest
from policies import (
    ARM,
    HOME,
    Run,
    altered,
    arm_spec,
    linear,
    still_arm,
    write_bundle,
    write_deployment,
)

from sim2real_ros.config.loaded import load_deployment
from sim2real_ros.robot.joint_mapping import DriverState
from sim2real_ros.runtime import guard_events

LAG = 0.01  # s, half of the policy's period


@pytest.fixture(scope="module")
def loaded(tmp_path_factory):
    spec = arm_spec(observations=["joint_velocity"])
    return load_deployment(still_arm(tmp_path_factory.mktemp("arm"), spec))


def swing(time):
    """Return the position and velocity of a swing from rest, with a top speed of 1 rad/s."""
    return (1 - np.cos(3 * time)) / 3, np.sin(3 * time)


def velocities(loaded, times, positions, reported, arrivals=None, stamped=True):
    """Return the first joint's velocity in each sample. Every joint makes the same motion."""
    assembler, found = loaded.make_assembler(), []
    for index, time in enumerate(times):
        velocity = [] if reported is None else [reported[index]] * 6
        state = DriverState(stamped * round(time * 1e9), ARM, HOME + positions[index], velocity, [])
        sample = assembler.add(state, time if arrivals is None else arrivals[index])
        found.append(sample.velocity[0])
    return np.array(found)


@pytest.mark.parametrize("factor", [None, 0, -1, 180 / math.pi, 60 / math.tau, 1 / math.tau])
@pytest.mark.parametrize("rate", [50, 500])
def test_a_velocity_of_no_use_is_derived_once_the_joint_has_moved_a_little(loaded, rate, factor):
    times = np.arange(0, 1.3, 1 / rate)
    position, velocity = swing(times)
    found = velocities(loaded, times, position, None if factor is None else factor * velocity)
    moved = times >= times[np.argmax(position > (0.08 if factor else 0.03))]
    np.testing.assert_allclose(found[moved], swing(times - LAG)[1][moved], atol=0.005)


@pytest.mark.parametrize("stamped", [True, False])
@pytest.mark.parametrize("habit", ["jitter", "bursts", "losses"])
def test_uneven_arrival_makes_no_spike(loaded, habit, stamped):
    rng, times = np.random.default_rng(0), np.arange(0, 2, 0.01)
    times = times[rng.random(len(times)) > 0.05] if habit == "losses" else times
    late = {"jitter": rng.uniform(0, 0.009, len(times)), "bursts": 0.04 - (times + 1e-6) % 0.04}
    arrivals = times + late.get(habit, 0)
    found = velocities(loaded, times, 0.5 * times, 0 * times, arrivals, stamped)[50:]
    assert found.max() < (0.5001 if stamped else 0.55)
    assert found.mean() > (0.4999 if stamped else 0.37)


def test_a_position_that_steps_once_a_tick_gives_its_mean_speed(loaded):
    times = np.arange(300) / 500
    found = velocities(loaded, times, 0.02 * (np.arange(300) // 10), 0 * times)
    np.testing.assert_allclose(found[30:], 1.0)


def test_a_creeping_joint_s_velocity_is_derived_in_the_end(loaded):
    times = np.arange(0, 6, 0.02)
    assert velocities(loaded, times, 0.05 * times, 0 * times)[-1] == pytest.approx(0.05)


@pytest.mark.parametrize(("lag", "dead_band", "noise"), [(0, 0, 0), (0.05, 0, 0), (0, 0.05, 1e-3)])
def test_true_velocities_are_left_exactly_as_they_are(loaded, lag, dead_band, noise):
    times = np.arange(0, 5, 0.01)

    def motion(time):  # rest, a creep, and then the swing
        position, velocity = swing(np.maximum(time - 3, 0))
        return position + 0.03 * np.maximum(time - 1, 0), velocity + 0.03 * (time > 1)

    position = motion(times)[0] + np.random.default_rng(0).normal(0, noise, len(times))
    velocity = motion(times - lag)[1]
    velocity *= np.abs(velocity) > dead_band
    assert velocities(loaded, times, position, velocity).tolist() == velocity.tolist()


@pytest.mark.parametrize("noise", [0.003, 0.006, 0.01])
def test_noisy_positions_at_rest_do_not_discredit_true_velocities(loaded, noise):
    rng, times = np.random.default_rng(0), np.arange(0, 10, 0.01)
    position, velocity = rng.normal(0, noise, len(times)), rng.normal(0, 0.1, len(times))
    assert velocities(loaded, times, position, velocity).tolist() == velocity.tolist()


def test_an_encoder_s_jump_at_rest_is_given_no_velocity(loaded):
    times = np.arange(0, 1, 0.01)
    assert not velocities(loaded, times, 1.0 * (times > 0.5), 0 * times).any()


def test_each_publisher_s_velocities_are_derived_at_its_own_rate(loaded):
    assembler = loaded.make_assembler()
    for step in range(100):
        now = step / 100
        if step % 5 == 0:
            assembler.add(DriverState(0, ARM[5:], [0.3 * now], [], []), now)
        sample = assembler.add(DriverState(0, ARM[:5], HOME[:5] + now, [1.01] * 5, []), now)
    np.testing.assert_allclose(sample.velocity, [1.01] * 5 + [0.3])
    assert sample.reported_velocity.tolist() == [1.01] * 5 + [0]


def test_a_policy_sees_its_arm_move_under_a_driver_whose_velocities_are_zero(tmp_path):
    onward = {"kind": "joint_position", "adds_to": "last_target", "scale": 0.01}
    spec = arm_spec(observations=["joint_velocity"], action=onward)
    write_bundle(tmp_path / "bundle", spec, linear(np.zeros((6, 6)), 1.0))
    run = Run(write_deployment(tmp_path, latency={"delay": 0}))
    altered(run, lambda sample: replace(sample, velocity=np.zeros(6)))
    assert run.start() is None
    np.testing.assert_allclose(run.go(0.6), 0.5, atol=0.03)
    assert run.fault is None


def test_positions_in_degrees_are_refused_before_any_motion(tmp_path):
    run = Run(still_arm(tmp_path))
    altered(run, lambda sample: replace(sample, position=np.degrees(sample.position)))
    run.go(0.1)
    refusal = run.send_to_guard(guard_events.Enable())
    assert "joint_out_of_range" in refusal
    assert "report rad" in refusal
