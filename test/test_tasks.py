"""Walkers and arms of any model, in lock-step behind the guard."""

import json

import numpy as np
import pytest
from helpers import CONFIG, assert_refused, site
from policies import (
    HOME,
    arm_spec,
    dog,
    dog_spec,
    linear,
    write,
    write_bundle,
    write_deployment,
)

from sim2real_ros.control.setup import load_setup
from sim2real_ros.errors import InputError
from sim2real_ros.robot.description import read_robot
from sim2real_ros.robot.signals import Goal, Imu, JointTargets, Odometry, VelocityCommand
from sim2real_ros.safety.machine import State
from sim2real_ros.sim.cell import Purpose
from sim2real_ros.sim.evaluation import evaluate
from sim2real_ros.sim.lockstep import Lockstep

SENSED = ["base_velocity", "gyro", "projected_gravity", "velocity_command"]


class Run(Lockstep):
    def __init__(self, deployment, **faults):
        super().__init__(load_setup(deployment), site(**faults), Purpose.EVALUATION.seed(0), False)
        self.ticks = []
        self.on_tick = self.ticks.append

    def go(self, seconds):
        end = self.cell.time + seconds
        while self.cell.time < end:
            self.step()
        return self.ticks[-1].observation


def standing_dog(folder, model=None, lean=0.0, **keys):
    write_bundle(folder / "bundle", dog_spec(observations=SENSED), linear(np.zeros((8, 12)), lean))
    return write_deployment(folder, model or dog(folder), **keys)


def test_a_quadruped_rises_gently_and_stays_up_through_a_stop(tmp_path):
    run = Run(standing_dog(tmp_path))
    run.cell.plant.lie_down()
    assert run.cell.plant.pose.translation[2] < 0.13
    speeds = []
    run.on_tick = lambda tick: speeds.append(np.abs(run.cell.plant.velocity).max())
    assert run.start() is None
    assert max(speeds) < 1.5
    run.on_tick = run.ticks.append
    run.guard.stop(run.cell.time)
    run.go(2)
    assert run.cell.plant.pose.translation[2] > 0.25


def test_a_urdf_walker_is_simulated_too(tmp_path):
    text = read_robot(dog(tmp_path)).text.decode().replace("<floating />", "")
    task = {"kind": "walk", "seconds": 1, "velocity": [0.3, 0.4, 0]}
    deployment = standing_dog(tmp_path, write(tmp_path / "dog.urdf", text), task=task)
    result = evaluate(load_setup(deployment), site(), 1, seed=0)
    assert result["successes"] == 1
    assert result["metrics"]["velocity_rmse"] == pytest.approx(0.5, abs=0.03)


def test_a_turned_imu_and_the_legs_give_what_odometry_would(tmp_path):
    mounted = {"imu_mount": {"frame": "FL_thigh", "rpy": [3.14, 0, 1]}}
    seen = []
    for robot in ({"odometry": "/odom"}, mounted):
        run = Run(standing_dog(tmp_path, lean=[0.3, 0] * 4, robot=robot, limits={"velocity": 0.5}))
        run.start()
        seen.append([run.go(0.02) for _ in range(25)][-8:])
    measured, estimated = np.mean(seen, axis=1)
    assert np.linalg.norm(measured[:3]) > 0.1
    np.testing.assert_allclose(estimated[:3], measured[:3], atol=0.03)
    np.testing.assert_allclose(estimated[3:], measured[3:], atol=1e-6)


def test_a_velocity_command_takes_over_from_the_task_and_becomes_zero_in_silence(tmp_path):
    run = Run(standing_dog(tmp_path, task={"kind": "walk"}))
    run.start()
    assert run.go(0.1)[-3:].tolist() == [0.5, 0, 0]
    run.policy.sense(VelocityCommand(np.array([0, 0.2, 0.1])), run.cell.time)
    assert run.go(0.4)[-3:].tolist() == [0, 0.2, 0.1]
    assert run.go(0.2)[-3:].tolist() == [0, 0, 0]
    with pytest.raises(InputError, match="not finite"):
        run.policy.sense(VelocityCommand(np.full(3, np.nan)), run.cell.time)
    with pytest.raises(InputError, match="no frame 'base_footprint'"):
        run.policy.sense(Odometry(np.zeros(3), "base_footprint"), run.cell.time)


@pytest.mark.parametrize(
    ("source", "signal", "reason"),
    [
        ("imu", None, "stale_imu"),
        ("imu", Imu(np.zeros(4), np.zeros(3)), "invalid_imu"),
        ("imu", Imu(np.array([1.0, 0, 0, 0]), np.zeros(3)), "tilt"),
        ("odometry", None, "stale_odometry"),
        ("odometry", Odometry(np.full(3, np.nan), ""), "non_finite_odometry"),
    ],
)
def test_a_walker_s_broken_sensor_is_a_fault(tmp_path, source, signal, reason):
    run = Run(standing_dog(tmp_path, robot={"odometry": "/odom"}))
    run.start()
    healthy = run.cell._sample
    run.cell._sample = lambda: {k: v for k, v in (healthy() | {source: signal}).items() if v}
    run.go(0.4)
    assert run.guard.fault.reason.name == reason


def test_a_walker_s_target_may_pass_the_range_but_not_a_stated_limit(tmp_path):
    run = Run(standing_dog(tmp_path, limits={"upper": {"FL_calf_joint": 1}}))
    run.start()
    stamp = run.guard.monitor.joints.stamp
    command = run.guard.follow(JointTargets(stamp, np.full(8, 99.0)), run.cell.time + 0.02)
    np.testing.assert_allclose(command.position[:2], [2.8 + 30 / 40, 1])


def driven_arm(folder, kind, bias, **keys):
    write_bundle(folder / "bundle", arm_spec(action={"kind": kind}), linear(np.zeros((6, 6)), bias))
    return Run(write_deployment(folder, **keys))


def test_a_velocity_is_limited_slows_before_a_limit_and_stops_at_zero(tmp_path):
    limits = {"velocity": 0.5, "upper": {"shoulder_pan": 0.3}}
    run = driven_arm(tmp_path, "joint_velocity", [9, 0, 0, 0, 0, 9], limits=limits)
    run.start()
    run.go(1.5)
    plant = run.cell.plant
    assert plant.position[0] == pytest.approx(0.3, abs=0.02)
    assert plant.velocity[5] == pytest.approx(0.5, abs=0.01)
    assert run.guard.state is State.ACTIVE
    run.guard.stop(run.cell.time)
    run.go(0.5)
    assert np.abs(plant.velocity).max() < 0.01


def test_an_effort_is_limited(tmp_path):
    run = driven_arm(tmp_path, "joint_effort", [0, 0, 0, 0, 0, 99], limits={"effort": 3})
    run.start()
    run.go(0.5)
    assert run.cell.plant.velocity[5] == pytest.approx(3 / 30, rel=0.05)


def test_an_arm_ramps_to_its_default_pose_before_the_policy_runs(tmp_path):
    run = driven_arm(tmp_path, "joint_position", 0)
    run.cell.plant.place(HOME + 0.6)
    assert run.start() is None
    assert run.cell.time > 0.6 / 0.75
    np.testing.assert_allclose(run.cell.plant.position, HOME, atol=0.01)


def test_a_goal_does_not_outlive_a_stop():
    run = Run(CONFIG / "examples" / "trajectory.yaml")
    run.start()
    run.policy.sense(Goal(np.array([0.5, 0.2, 0.2]), np.array([1.0, 0, 0, 0])), 0)
    assert run.go(0.1) is not None
    run.guard.stop(run.cell.time)
    run.go(0.1)
    run.start()
    assert (run.go(0.1), run.ticks[-1].phase) == (None, "waiting")


def test_a_policy_that_loses_its_camera_stops_the_robot(tmp_path):
    image = {"term": "image", "width": 2, "height": 3, "channels": "grey", "axes": "hwc"}
    write_bundle(tmp_path / "bundle", arm_spec(observations=[image]), linear(np.zeros((6, 6))))
    with pytest.raises(InputError, match=r"Add robot\.camera"):
        Run(write_deployment(tmp_path))
    lost = [{"at": 1, "delay": {"camera": 1}}]
    run = Run(write_deployment(tmp_path, robot={"camera": "/image"}), changes=lost)
    assert run.start() is None
    run.go(1.6)
    assert run.guard.fault.reason.name == "stale_setpoint"


def test_the_reach_example_arrives_and_a_miscalibrated_one_does_not(cli, tmp_path):
    command = ("eval", CONFIG / "examples" / "reach.yaml", "--episodes", "3", "--json")
    result = json.loads(cli(*command)[1])
    assert (result["successes"], result["faults"]) == (3, {})
    biased = write(tmp_path / "site.yaml", {"format": 1, "goal_bias": [0.03, 0, 0]})
    result = json.loads(cli(*command, "--site", biased)[1])
    assert (result["successes"], result["mean_cycle_s"]) == (0, None)
    assert result["metrics"]["median_error_m"] == pytest.approx(0.03, abs=0.005)


@pytest.mark.parametrize(
    ("task", "words"),
    [(None, "has no task"), ({"kind": "reach"}, "floating"), ({"kind": "run"}, "walk")],
)
def test_a_task_that_does_not_fit(cli, tmp_path, task, words):
    assert_refused(cli("eval", standing_dog(tmp_path, task=task)), words)


def test_a_robot_needs_a_speed_limit_where_its_model_has_none(cli, tmp_path):
    assert_refused(cli("up", standing_dog(tmp_path)), "limits.velocity")
