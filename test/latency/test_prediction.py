"""Predicting past the delay, and bridging a lost joint state."""

import sys
from dataclasses import replace

import numpy as np
import pytest
from helpers import assert_refused, site
from policies import (
    SHARED,
    Run,
    altered,
    arm_spec,
    dog,
    dog_spec,
    linear,
    needs_shared,
    shared_bundle,
    standing_dog,
    still_arm,
    write,
    write_bundle,
    write_deployment,
)

from sim2real_ros.config.loaded import load_deployment
from sim2real_ros.core.errors import InputError
from sim2real_ros.latency.arm_dynamics import ArmDynamics
from sim2real_ros.latency.predictor import MotionState
from sim2real_ros.latency.walker_dynamics import WalkerDynamics
from sim2real_ros.robot.base_motion import BaseMotion
from sim2real_ros.robot.description import read_robot
from sim2real_ros.robot.signals import JointSample
from sim2real_ros.runtime.policy_runtime import PolicyRuntime
from sim2real_ros.sim.evaluation import evaluate

DELAY = {"command": 0.07, "state": 0.03}
DELAY_TICKS = 5
OBSERVATIONS = ["joint_position_relative", {"term": "gait_clock", "period": 0.7}]


def swinging_deployment(folder, spec, size, model=None, **keys):
    """Write a deployment whose policy observes the joints, but acts on a clock alone."""
    count = len(spec["joints"])
    weights = np.zeros((count, count + 2))
    weights[:, -2] = size * (-1) ** np.arange(count)
    write_bundle(folder / "bundle", spec | {"observations": OBSERVATIONS}, linear(weights))
    return write_deployment(folder, *filter(None, [model]), latency={"delay": 0.1}, **keys)


def prediction_errors(run, seconds=2):
    """Return the RMS errors (rad) of the predicted and the measured joints in the last second.

    Both are compared with the joints that were measured one round trip later.
    """
    samples = {}
    altered(run, lambda joints: samples.setdefault(joints.stamp, joints))
    assert run.start() is None
    run.go(seconds)
    home, ticks = run.loaded.bundle.servo.home, run.ticks[-50:]
    predicted = np.array([tick.observation[: len(home)] + home for tick in ticks])
    measured = np.array([samples[tick.setpoint.stamp].position for tick in ticks])
    return [
        np.sqrt(np.mean((x[:-DELAY_TICKS] - measured[DELAY_TICKS:]) ** 2))
        for x in (predicted, measured)
    ]


@pytest.mark.parametrize(
    ("spec", "size", "keys"),
    [
        (arm_spec(), 0.05, {}),
        (arm_spec(), 0.3, {"limits": {"velocity": 0.3, "clamp_seconds": 9}}),
        (arm_spec(), 0.05, {"control": {"rate": 250}}),
        (arm_spec(action={"kind": "joint_velocity"}), 0.4, {}),
    ],
    ids=["free", "held back by the guard", "repeated", "by velocity"],
)
def test_an_arm_is_predicted_as_it_is_measured_a_round_trip_later(tmp_path, spec, size, keys):
    error, without = prediction_errors(
        Run(swinging_deployment(tmp_path, spec, size, **keys), delay=DELAY)
    )
    assert error < 0.05 * without


@pytest.mark.parametrize("odometry", ["/odom", None])
@pytest.mark.parametrize("form", ["mjcf", "urdf"])
def test_a_walker_is_predicted_as_it_is_measured_a_round_trip_later(tmp_path, form, odometry):
    model = dog(tmp_path)
    if form == "urdf":
        model = write(tmp_path / "dog.urdf", read_robot(model).text.decode())
    path = swinging_deployment(tmp_path, dog_spec(), 0.2, model, robot={"odometry": odometry})
    error, without = prediction_errors(Run(path, delay=DELAY, payload=1, motor_strength=0.9))
    assert error < 0.2 * without


def test_rounding_does_not_decide_a_walkers_first_prediction(tmp_path):
    """Another processor would then replay it differently."""
    loaded, rng = load_deployment(standing_dog(tmp_path)), np.random.default_rng(0)
    servo, still, speeds = loaded.bundle.servo, BaseMotion(np.eye(3), np.zeros(6)), []
    dynamics = WalkerDynamics(loaded.model, servo, has_odometry=True)
    for nudge in 1e-14 * rng.normal(size=(40, 8)):
        dynamics.reset()
        state = MotionState(JointSample(0, servo.home + nudge, np.zeros(8)), still)
        commands = np.tile(servo.active_stiffness * servo.home, (5, 1))
        speeds.append(dynamics.rollout(state, np.linspace(0, 0.02, 6), commands).joints.velocity)
    assert np.ptp(speeds, axis=0).max() < 1e-8


def test_a_driver_that_gives_no_velocities_is_predicted_too(tmp_path):
    run = Run(swinging_deployment(tmp_path, arm_spec(), 0.05), delay=DELAY)
    error, without = prediction_errors(altered(run, lambda x: replace(x, velocity=0 * x.velocity)))
    assert error < 0.05 * without


def test_an_unknown_payload_leaves_no_offset(tmp_path):
    run = Run(swinging_deployment(tmp_path, arm_spec(), 0), delay=DELAY, payload=3)
    assert prediction_errors(run, seconds=4)[0] < 1e-4
    assert np.abs(run.ticks[-1].observation[:6]).max() > 0.02


def test_a_predictor_that_does_harm_disables_itself_warns_and_recovers(tmp_path):
    changes = [{"at": 3, "joint_damping": 0}]
    path = swinging_deployment(tmp_path, arm_spec(), 0.05)
    run = Run(path, delay=DELAY, joint_damping=500, changes=changes)
    error, without = prediction_errors(run)
    assert error == pytest.approx(without, rel=1e-3)
    assert "turned itself off" in run.policy.latency.problems(policy_in_control=True)[1]
    run.go(3)
    assert run.policy.latency.prediction == "on"


@pytest.mark.parametrize(("stated", "longest"), [("auto", 0.031), (0, 0.041)])
def test_a_tick_is_run_in_place_of_a_lost_joint_state(tmp_path, stated, longest):
    def every_other_but_one(joints):
        number = round(joints.stamp / 1e7)
        return joints if number % 2 and number != 201 else None

    run = altered(Run(still_arm(tmp_path, latency={"delay": stated})), every_other_but_one)
    assert run.start() is None
    times = []
    run.on_tick = lambda tick: times.append(run.robot.time)
    run.go(2.5 - run.robot.time)
    assert (run.fault, run.policy.bridged_ticks) == (None, stated == "auto")
    assert longest - 0.01 < np.diff(times).max() < longest


def test_a_silent_driver_is_bridged_once_and_still_stops_the_robot(tmp_path):
    run = Run(still_arm(tmp_path))
    assert run.start() is None
    run.go(0.1)
    altered(run, lambda joints: None).go(0.2)
    assert (run.fault, run.policy.bridged_ticks) == ("stale_joint_state", 1)


def test_without_mujoco_a_walker_gets_a_warning_and_no_predictor(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "sim2real_ros.latency.walker_dynamics", None)
    latency = PolicyRuntime(load_deployment(standing_dog(tmp_path))).latency
    assert "pip install mujoco" in latency.problems(policy_in_control=False)[0]
    with pytest.raises(InputError, match="needs a predictor"):
        PolicyRuntime(load_deployment(standing_dog(tmp_path, latency={"delay": 0.05})))


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"control": {"rate": 20}}, "below the policy's 50 Hz"),
        ({"control": {"between": "interpolate"}}, "needs the driver's 'rate'"),
        ({"latency": {"probe": 0.5}}, "latency.probe"),
    ],
)
def test_settings_that_cannot_work_are_refused(cli, tmp_path, keys, words):
    assert_refused(cli("eval", still_arm(tmp_path, **keys)), words)


def test_a_long_delay_does_not_slow_the_insertion(deployment):
    late = site(delay={"command": 0.1, "state": 0.05})
    without, auto = (
        evaluate(load_deployment(deployment(latency={"delay": delay})), late, 4, 0, search=False)
        for delay in (0, "auto")
    )
    assert (without["delay_s"], auto["delay_s"]) == pytest.approx((0, 0.15), abs=0.005)
    assert auto["successes"] == 4
    assert auto["mean_cycle_s"] < 0.8 * (without["mean_cycle_s"] or np.inf)


@needs_shared
@pytest.mark.parametrize(
    ("name", "keys", "undelayed_rmse"),
    [
        ("playground_go1", {"robot": {"odometry": "/odom"}}, 0.048),
        ("playground_go1", {"control": {"rate": 500, "between": "interpolate"}}, 0.06),
        ("unitree_rl_gym_g1_lstm", {}, 0.074),
    ],
)
def test_real_walkers_go_at_80_ms_as_they_do_with_no_delay(tmp_path, name, keys, undelayed_rmse):
    shared_bundle(tmp_path, name)
    task = {"kind": "walk", "seconds": 4}
    loaded = load_deployment(
        write_deployment(tmp_path, SHARED / name / "robot.xml", task=task, **keys)
    )
    late = site(delay={"command": 0.05, "state": 0.03, "jitter": 0.003}, sensor_noise=1, payload=2)
    result = evaluate(loaded, late, 1, seed=0)
    assert result["delay_s"] == pytest.approx(0.08, abs=0.005)
    assert result["metrics"]["velocity_rmse"] < 1.5 * undelayed_rmse


def test_an_arm_whose_driver_compensates_gravity_is_not_predicted_to_sag(tmp_path):
    spec = arm_spec(action={"adds_to": "measured"})
    run = Run(still_arm(tmp_path, spec, latency={"delay": 0.1}), delay=DELAY)
    bundle = run.loaded.bundle
    uncompensated = replace(bundle, servo=replace(bundle.servo, gravity_compensation=False))
    run.replace_policy(PolicyRuntime(replace(run.loaded, bundle=uncompensated)))
    assert run.start() is None
    run.go(2)
    np.testing.assert_allclose(run.robot.physics.position, bundle.servo.home, atol=1e-4)


def test_an_arm_is_not_predicted_to_pass_through_what_it_presses_on(loaded):
    model, servo, force = loaded.model, loaded.bundle.servo, np.array([0, 0, -20.0])
    command = servo.active_stiffness * servo.home - force @ model.tool_jacobian(servo.home)[:3]
    command += model.bias_torque(servo.home, np.zeros(6)) * (not servo.gravity_compensation)
    moved = []
    for contact in (force, None):
        state = MotionState(JointSample(0, servo.home, np.zeros(6)), force=contact)
        rolled = ArmDynamics(model, servo).rollout(
            state, np.linspace(0, 0.1, 26), np.tile(command, (25, 1))
        )
        moved.append(np.abs(rolled.joints.position - servo.home).max())
    assert moved[0] < 1e-9 < 1e-3 < moved[1]
