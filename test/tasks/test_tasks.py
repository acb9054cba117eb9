"""Walking and reaching with robots of any model, in lock-step simulation."""

import json

import numpy as np
import pytest
from helpers import CONFIG, assert_refused, site
from policies import (
    HOME,
    Run,
    arm_spec,
    dog,
    linear,
    standing_dog,
    write,
    write_bundle,
    write_deployment,
)

from sim2real_ros.config.loaded import load_deployment
from sim2real_ros.core.errors import InputError
from sim2real_ros.inputs.built_in import GOAL, ODOMETRY, VELOCITY
from sim2real_ros.policy.commands import VelocityRanges
from sim2real_ros.robot.description import read_robot
from sim2real_ros.robot.signals import Goal, Odometry, VelocityCommand
from sim2real_ros.runtime.events import SensorReading
from sim2real_ros.safety.states import GuardState
from sim2real_ros.sim.evaluation import evaluate

REACHABLE_GOAL = Goal(np.array([0.5, 0.2, 0.2]), np.array([1.0, 0, 0, 0]))


def send_reading(run, source, value):
    """Give a reading to the policy runtime, whether or not the deployment has that sensor."""
    run.policy.handle(SensorReading(source, value), run.robot.time)


def test_a_quadruped_rises_gently_and_stays_up_through_a_stop(tmp_path):
    run = Run(standing_dog(tmp_path, latency={"probe": 0}))
    run.robot.physics.lie_down()
    assert run.robot.physics.pose.translation[2] < 0.13
    speeds = []
    run.on_tick = lambda tick: speeds.append(np.abs(run.robot.physics.velocity).max())
    assert run.start() is None
    assert max(speeds) < 1.5
    run.on_tick = run.ticks.append
    run.guard.stop(run.robot.time)
    run.go(2)
    assert run.robot.physics.pose.translation[2] > 0.25


def test_a_urdf_walker_is_simulated_too(tmp_path):
    text = read_robot(dog(tmp_path)).text.decode().replace("<floating />", "")
    task = {"kind": "walk", "seconds": 1, "velocity": [0.3, 0.4, 0]}
    deployment = standing_dog(tmp_path, write(tmp_path / "dog.urdf", text), task=task)
    result = evaluate(load_deployment(deployment), site(), 1, seed=0)
    assert result["successes"] == 1
    assert result["metrics"]["velocity_rmse"] == pytest.approx(0.5, abs=0.03)


def test_a_turned_imu_and_the_legs_give_what_odometry_would(tmp_path):
    mounted = {"imu_mount": {"frame": "FL_thigh", "rpy": [3.14, 0, 1]}}
    observations = []
    for robot in ({"odometry": "/odom"}, mounted):
        limits = {"velocity": 0.5, "overspeed": 20}
        run = Run(standing_dog(tmp_path, lean=[0.3, 0] * 4, robot=robot, limits=limits))
        run.start()
        observations.append([run.go(0.02) for _ in range(25)][-8:])
    measured, estimated = np.mean(observations, axis=1)
    assert np.linalg.norm(measured[:3]) > 0.1
    np.testing.assert_allclose(estimated[:3], measured[:3], atol=0.03)
    np.testing.assert_allclose(estimated[3:], measured[3:], atol=1e-6)


def test_a_velocity_command_takes_over_from_the_task_and_becomes_zero_in_silence(tmp_path):
    run = Run(standing_dog(tmp_path, task={"kind": "walk"}))
    run.start()
    assert run.go(0.1)[-3:].tolist() == [0.5, 0, 0]
    send_reading(run, VELOCITY, VelocityCommand(np.array([0, 0.2, 0.1])))
    assert run.go(0.4)[-3:].tolist() == [0, 0.2, 0.1]
    assert run.go(0.2)[-3:].tolist() == [0, 0, 0]
    with pytest.raises(InputError, match="not finite"):
        send_reading(run, VELOCITY, VelocityCommand(np.full(3, np.nan)))
    with pytest.raises(InputError, match="no frame 'base_footprint'"):
        send_reading(run, ODOMETRY, Odometry(np.zeros(3), "base_footprint"))


def driven_arm(folder, kind, bias, **keys):
    write_bundle(folder / "bundle", arm_spec(action={"kind": kind}), linear(np.zeros((6, 6)), bias))
    return Run(write_deployment(folder, **keys))


def test_a_velocity_is_limited_and_slows_before_a_limit(tmp_path):
    limits = {"velocity": 0.5, "upper": {"shoulder_pan": 0.3}}
    run = driven_arm(tmp_path, "joint_velocity", [9, 0, 0, 0, 0, 9], limits=limits)
    run.start()
    physics = run.robot.physics
    run.go(0.3)
    assert physics.velocity[5] == pytest.approx(0.5, abs=0.01)
    run.go(1.2)
    # The joints slow together, so that the tool keeps its path.
    assert physics.position[[0, 5]] == pytest.approx([0.3, 0.3], abs=0.02)
    assert run.guard.state is GuardState.ACTIVE


def test_a_stop_brings_a_velocity_to_zero(tmp_path):
    run = driven_arm(tmp_path, "joint_velocity", [0, 0, 0, 0, 0, 0.5])
    run.start()
    run.go(0.3)
    assert run.robot.physics.velocity[5] == pytest.approx(0.5, abs=0.01)
    run.guard.stop(run.robot.time)
    run.go(0.5)
    assert np.abs(run.robot.physics.velocity).max() < 0.01


def test_an_effort_is_limited(tmp_path):
    run = driven_arm(tmp_path, "joint_effort", [0, 0, 0, 0, 0, 99], limits={"effort": 3})
    run.start()
    run.go(0.5)
    assert run.robot.physics.velocity[5] == pytest.approx(3 / 30, rel=0.05)


def test_an_arm_ramps_to_its_default_pose_before_the_policy_runs(tmp_path):
    run = driven_arm(tmp_path, "joint_position", 0)
    run.robot.physics.place(HOME + 0.6)
    assert run.start() is None
    assert run.robot.time > 0.6 / 0.75
    np.testing.assert_allclose(run.robot.physics.position, HOME, atol=0.01)


def test_a_goal_does_not_outlive_a_stop():
    run = Run(CONFIG / "examples" / "trajectory.yaml")
    run.start()
    run.policy.handle(SensorReading(GOAL, REACHABLE_GOAL), 0)
    assert run.go(0.1) is not None
    run.guard.stop(run.robot.time)
    run.go(0.1)
    run.start()
    assert (run.go(0.1), run.ticks[-1].phase) == (None, "waiting")


def test_a_goal_from_before_a_stop_or_long_before_an_enable_is_not_acted_on():
    run = Run(CONFIG / "examples" / "trajectory.yaml")
    run.go(0.1)
    run.guard.enable(run.robot.time)
    run.go(0.05)
    send_reading(run, GOAL, REACHABLE_GOAL)
    run.guard.stop(run.robot.time)
    run.go(0.05)
    run.start()
    assert run.go(0.1) is None
    run.guard.stop(run.robot.time)
    run.go(0.05)
    send_reading(run, GOAL, REACHABLE_GOAL)
    run.go(3.1)
    run.start()
    assert run.go(0.1) is None


def test_a_command_is_never_clamped_to_more_than_was_asked():
    forward_only = VelocityRanges(x=(0.5, 1), y=(0, 0), yaw=(-1, 1))
    assert forward_only.clamp(np.array([-0.3, 0.1, 0.01])).tolist() == [0, 0, 0.01]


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
def test_a_task_that_does_not_suit_the_robot_is_refused(cli, tmp_path, task, words):
    assert_refused(cli("eval", standing_dog(tmp_path, task=task)), words)


def test_a_robot_needs_a_speed_limit_where_its_model_has_none(cli, tmp_path):
    assert_refused(cli("up", standing_dog(tmp_path)), "limits.velocity")


LIFT = """<mujoco><worldbody><body pos="0 0 1"><joint name="lift" type="slide"/><geom size=".1"/>
  <body><joint name="swing" axis="0 1 0"/><geom size=".02" fromto="0 0 0 .5 0 0" type="capsule"/>
  <site name="tip" pos=".5 0 0"/></body></body></worldbody>
  <tendon><fixed name="cable"><joint joint="swing" coef="1"/></fixed></tendon>
  <actuator><position tendon="cable" kp="900"/><position joint="lift" kp="10"/>
  </actuator></mujoco>"""


def test_other_joints_of_an_mjcf_are_locked_and_its_actuators_are_idle(cli, tmp_path):
    spec = arm_spec(joints=["swing"], default_position=0, observations=["tool_position"])
    model = write(tmp_path / "lift.mjcf", LIFT)
    write_bundle(tmp_path / "bundle", spec, linear(np.zeros((1, 3)), 0.5), model)
    run = Run(write_deployment(tmp_path, model))
    run.start()
    run.go(1)
    expected = [0.5 * np.cos(0.5), 0, 1 - 0.5 * np.sin(0.5)]
    np.testing.assert_allclose(run.robot.physics.tool_position, expected, atol=0.002)
    warnings = cli("check", tmp_path / "bundle")[2]
    assert "lift can move the tool" in warnings
    assert "begins 1.00 m from there" in warnings


def test_a_walker_stands_on_a_floor_at_any_height(tmp_path):
    floor = '<worldbody><geom type="plane" size="0 0 1" pos="0 0 -.4" conaffinity="1"/>'
    model = write(tmp_path / "low.xml", dog(tmp_path).read_text().replace("<worldbody>", floor))
    deployment = standing_dog(tmp_path, model, task={"kind": "walk", "seconds": 1})
    assert evaluate(load_deployment(deployment), site(), 1, seed=0)["successes"] == 1


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        (' density="0"', "", "mass from a mesh"),
        ('conaffinity="0"', 'conaffinity="0" contype="0"', "stand on"),
    ],
)
def test_a_model_that_cannot_be_simulated_without_its_meshes_is_refused(
    cli, tmp_path, old, new, words
):
    model = write(tmp_path / "bare.xml", dog(tmp_path).read_text().replace(old, new))
    assert_refused(cli("eval", standing_dog(tmp_path, model, task={"kind": "walk"})), words)
