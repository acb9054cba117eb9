"""Goals and velocity commands that are far out of range, and commands that nobody gave."""

from contextlib import nullcontext

import numpy as np
import pinocchio as pin
import pytest
from helpers import assert_refused
from policies import (
    ARM,
    COBOT,
    FINGER,
    HOME,
    SENSED,
    Run,
    arm_spec,
    dog,
    dog_spec,
    linear,
    standing_dog,
    write,
    write_bundle,
    write_deployment,
)

from sim2real_ros.config.loaded import load_deployment
from sim2real_ros.core.errors import InputError
from sim2real_ros.inputs.built_in import GOAL, VELOCITY
from sim2real_ros.policy.commands import quaternion_from_rpy
from sim2real_ros.robot.signals import Goal, VelocityCommand
from sim2real_ros.runtime.policy_runtime import PolicyRuntime
from sim2real_ros.tasks.bounds import CommandBounds
from sim2real_ros.tasks.task import MoveTool, RunPolicy, TaskOutput

BOX = {"x": [0.35, 0.65], "y": [-0.2, 0.2], "z": [0.15, 0.5]}
SPEEDS = {"x": [-0.5, 1], "y": [-0.3, 0.3], "yaw": [-0.2, 0.2]}
KNOWN_DELAY = {"latency": {"delay": 0}}


def goal_at(*position):
    return Goal(np.array(position, float), np.array([1.0, 0, 0, 0]))


def reaching_arm(folder, ranges=None, spec=None, **keys):
    """Write an arm's deployment, whose policy observes a goal and turns one joint by its x."""
    spec = arm_spec(observations=["goal_position"], commands={"pose": ranges}, **spec or {})
    write_bundle(folder / "bundle", spec, linear(0.1 * np.eye(6, 1) * [1, 0, 0]))
    return write_deployment(folder, **KNOWN_DELAY, **keys)


def commanded_dog(folder, ranges=None, **keys):
    spec = dog_spec(observations=SENSED, commands={"velocity": ranges})
    write_bundle(folder / "bundle", spec, linear(np.zeros((8, 12))))
    return write_deployment(folder, dog(folder), **KNOWN_DELAY, **keys)


def bounds_of(deployment):
    loaded = load_deployment(deployment)
    return CommandBounds(loaded.bundle, loaded.model, loaded.limits.floating)


@pytest.mark.parametrize(
    ("ranges", "words"), [(BOX, "trained on .x 0.35 to 0.65"), (None, "beyond the robot's reach")]
)
def test_a_goal_in_millimetres_is_refused_and_the_last_good_one_is_kept(tmp_path, ranges, words):
    run = Run(reaching_arm(tmp_path, ranges))
    assert run.start() is None
    run.offer(GOAL, goal_at(0.5, 0, 0.3))
    with pytest.raises(InputError, match=f"{words}.*in metres"):
        run.offer(GOAL, goal_at(500, 0, 300))
    np.testing.assert_allclose(run.go(0.1), [0.5, 0, 0.3], atol=1e-6)


def test_a_goal_may_lie_a_little_outside_the_trained_range(tmp_path):
    bounds = bounds_of(reaching_arm(tmp_path, BOX))
    for near in ([0.8, 0, 0.3], [0.25, 0.35, 0.05]):
        bounds.require_pose(goal_at(*near))
    for far in ([-0.5, 0, 0.3], [0, 0, 0], [0.5, 0, -0.3], [0.5, np.nan, 0.3]):
        with pytest.raises(InputError, match="outside the goals"):
            bounds.require_pose(goal_at(*far))


def test_the_trained_range_is_in_its_own_frame(tmp_path):
    frames = {"table": {"frame": "base_link", "rpy": [0, 0, np.pi]}}
    bounds = bounds_of(reaching_arm(tmp_path, BOX | {"frame": "table"}, {"frames": frames}))
    bounds.require_pose(goal_at(-0.5, 0, 0.3))
    with pytest.raises(InputError, match="in table"):
        bounds.require_pose(goal_at(0.5, 0, 0.3))


def test_with_no_range_every_pose_of_the_arm_is_a_goal_and_twice_its_reach_is_not(tmp_path):
    deployment = reaching_arm(tmp_path)
    model, bounds = load_deployment(deployment).model, bounds_of(deployment)
    poses = np.random.default_rng(1).uniform(model.lower, model.upper, (3000, 6))
    points = [model.tool_pose(pose).translation.copy() for pose in poses]
    for point in points:
        bounds.require_pose(goal_at(*point))
    with pytest.raises(InputError, match="reach"):
        bounds.require_pose(goal_at(*1.5 * max(points, key=np.linalg.norm)))


@pytest.mark.parametrize(
    ("term", "angles", "refused"),
    [
        ("tool_rotation_error", {"pitch": [1.5, 1.6]}, True),
        ("tool_rotation_error", {}, False),
        ("goal_position", {"pitch": [1.5, 1.6]}, False),
    ],
)
def test_a_goal_that_points_the_other_way_is_refused_if_that_matters(
    tmp_path, term, angles, refused
):
    spec = arm_spec(observations=[term], commands={"pose": BOX | angles})
    write_bundle(tmp_path / "bundle", spec, linear(np.zeros((6, 3))))
    bounds, position = bounds_of(write_deployment(tmp_path)), np.array([0.5, 0, 0.3])
    for rpy in ([0, 1.5, 3], [0, 0.2, 0], [1, 2.5, -1]):
        bounds.require_pose(Goal(position, quaternion_from_rpy(np.array(rpy, float))))
    with pytest.raises(InputError, match=r"17\d degrees") if refused else nullcontext():
        bounds.require_pose(Goal(position, quaternion_from_rpy(np.array([0, -1.5, 0]))))


def test_a_trained_goal_need_not_be_within_reach(tmp_path):
    bounds_of(reaching_arm(tmp_path, BOX | {"x": [3, 4]})).require_pose(goal_at(3.5, 0, 0.2))


@pytest.mark.parametrize(
    "request_of",
    [
        lambda inputs: RunPolicy(inputs.observation.with_goal(goal_at(500, 0, 300))),
        lambda inputs: MoveTool(pin.SE3(np.eye(3), np.array([500.0, 0, 300]))),
    ],
    ids=["goal", "move"],
)
def test_an_arm_waits_if_its_task_asks_for_a_place_out_of_reach(tmp_path, request_of):
    run = Run(reaching_arm(tmp_path))
    run.policy.task.step = lambda inputs: TaskOutput(request_of(inputs))
    assert run.start() is None
    run.go(0.2)
    assert "beyond the robot's reach" in run.ticks[-1].problem
    np.testing.assert_allclose(run.robot.physics.position, HOME, atol=1e-3)


def test_a_listed_goal_that_is_out_of_range_is_refused_by_eval(cli, tmp_path):
    task = {"kind": "reach", "goals": [[500, 0, 300, 1, 0, 0, 0]]}
    assert_refused(cli("eval", reaching_arm(tmp_path, BOX, task=task)), "in metres")


@pytest.mark.parametrize(
    ("ranges", "near", "observed", "words"),
    [
        (SPEEDS, [1.5, 0.5, 1.9], [1, 0.3, 0.2], "outside the trained -0.2 to 0.2"),
        (None, [2, 1, 3], [2, 1, 3], "commands.velocity"),
    ],
)
def test_a_walker_stands_on_a_velocity_that_is_far_out_of_range(
    tmp_path, ranges, near, observed, words
):
    run = Run(commanded_dog(tmp_path, ranges, task={"kind": "walk"}))
    assert run.start() is None
    run.offer(VELOCITY, VelocityCommand(np.array(near, float)))
    np.testing.assert_allclose(run.go(0.05)[-3:], observed, atol=1e-6)
    with pytest.raises(InputError, match=f"yaw rate of 30 rad/s.*{words}"):
        run.offer(VELOCITY, VelocityCommand(np.array([0.5, 0, 30])))
    assert not run.go(0.05)[-3:].any()


def test_a_tasks_velocity_that_is_far_out_of_range_is_not_followed(cli, tmp_path):
    deployment = commanded_dog(tmp_path, SPEEDS, task={"kind": "walk", "velocity": [500, 0, 0]})
    assert_refused(cli("eval", deployment), "task.velocity")
    run = Run(deployment)
    assert run.start() is None
    assert not run.go(0.05)[-3:].any()
    assert "forward speed of 500 m/s" in run.ticks[-1].problem


@pytest.mark.parametrize(
    ("scripted", "speed", "words"), [(False, 0, "set inputs.scripted"), (True, 0.5, "moves off")]
)
def test_a_walk_moves_a_real_robot_only_if_asked_to(tmp_path, scripted, speed, words):
    keys = {"task": {"kind": "walk"}, "inputs": {"scripted": scripted}}
    run = Run(standing_dog(tmp_path, **KNOWN_DELAY, **keys))
    run.replace_policy(PolicyRuntime(run.loaded, simulated=False))
    assert run.start() is None
    assert run.go(0.05)[-3:].tolist() == [speed, 0, 0]
    assert words in run.loaded.task.script_notice(scripted)
    run.offer(VELOCITY, VelocityCommand(np.array([0.25, 0, 0])))
    assert run.go(0.05)[-3:].tolist() == [0.25, 0, 0]


def test_one_release_serves_a_robot_with_and_without_the_script(tmp_path):
    without, scripted = (
        load_deployment(standing_dog(tmp_path, task={"kind": "walk"}, inputs=inputs)).hashes
        for inputs in ({}, {"scripted": True})
    )
    assert without == scripted


@pytest.mark.parametrize("kind", ["joint_velocity", "joint_effort"])
@pytest.mark.parametrize("wheeled", [False, True])
def test_only_wheels_take_a_robot_beyond_its_reach(tmp_path, kind, wheeled):
    """An arm with two fingers has two tips and no tool, as a base with two wheels has."""
    tip = FINGER
    if wheeled:
        tip = tip.replace("prismatic", "continuous").replace('"tool"', '"base_link"')
    tips = tip.replace("</robot>", "") + tip.replace('"finger"', '"other"')
    robot = write(tmp_path / "robot.urdf", COBOT.read_text().replace("</robot>", tips))
    spec = arm_spec(
        joints=[*ARM, "finger", "other"],
        default_position=[*HOME.tolist(), 0.01, 0.01],
        action={"kind": kind},
        observations=["goal_position"],
    )
    write_bundle(tmp_path / "bundle", spec, linear(np.zeros((8, 3))), robot)
    bounds = bounds_of(write_deployment(tmp_path, robot))
    bounds.require_pose(goal_at(0.5, 0, 0.3))
    with nullcontext() if wheeled else pytest.raises(InputError, match="beyond the robot's reach"):
        bounds.require_pose(goal_at(5, 0, 0.3))
