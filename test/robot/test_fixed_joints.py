"""Joints that the policy does not name: a lift under the arm, and a finger beyond its tool."""

import numpy as np
import pytest
from policies import (
    ARM,
    COBOT,
    FINGER,
    HOME,
    Run,
    arm_spec,
    linear,
    write,
    write_bundle,
    write_deployment,
)

from sim2real_ros.config.loaded import load_deployment
from sim2real_ros.core.errors import InputError
from sim2real_ros.robot.description import read_robot
from sim2real_ros.robot.joint_mapping import DriverState
from sim2real_ros.robot.model import RobotModel
from sim2real_ros.runtime.policy_loading import load_candidate

LIFT = """<link name="floor"/>
<joint name="lift" type="{}"><parent link="floor"/><child link="{}"/>
  <origin xyz="0.1 0 0" rpy="{}"/><axis xyz="0 0 1"/>
  <limit lower="-1" upper="1" velocity="1" effort="500"/></joint>"""
BOX = {"workspace": {"lower": [-2, -2, -2], "upper": [2, 2, 1]}}


def lifted_arm(folder, kind="prismatic", rpy="0 0 0"):
    root = RobotModel(read_robot(COBOT), ARM).root
    text = COBOT.read_text().replace("</robot>", LIFT.format(kind, root, rpy) + FINGER)
    return write(folder / "lifted.urdf", text)


def deployment(folder, lift=None, spec=None, **keys):
    model = lifted_arm(folder)
    spec, size = (arm_spec(**spec), 3) if spec else (arm_spec(), 6)
    write_bundle(folder / "bundle", spec | {"tool": "tool"}, linear(np.zeros((6, size))), model)
    robot = {"joints": {"lift": lift} if lift else {}}
    return write_deployment(folder, model, robot=robot, latency={"delay": 0}, **keys)


def reporting(path, **others):
    """Return a run whose driver also reports the positions in `others`, and that dictionary."""
    run = Run(path)

    def report(sample):
        position = [*sample.position, *others.values()]
        velocity = [*sample.velocity, *[0] * len(others)]
        return DriverState(sample.stamp, [*ARM, *others], position, velocity, [])

    run.loaded.joint_mapping.to_driver_state = report
    return run, others


@pytest.mark.parametrize(
    ("lift", "others", "fault"),
    [
        (None, {"lift": 0.001, "finger": 0.04}, None),
        (None, {"lift": 0.3}, "displaced_joint"),
        (None, {}, "unreported_joint"),
        ({"fixed_at": 0.1}, {}, None),
        ({"fixed_at": 0.1}, {"lift": 0.0}, "displaced_joint"),
        ({"fixed_at": 0.1, "name": "z", "sign": -1, "offset": 0.3}, {"z": 0.2}, None),
        ({"fixed_at": 1.5}, {"lift": 1.5}, "outside_workspace"),
    ],
)
def test_the_self_test_needs_a_lift_to_be_where_the_model_has_it(tmp_path, lift, others, fault):
    run, _ = reporting(deployment(tmp_path, lift, limits=BOX), **others)
    run.go(0.1)
    found = run.guard.self_test(run.now)
    assert (found and found.reason.name) == fault


@pytest.mark.parametrize(
    ("keys", "fault"),
    [
        ({"limits": {"tool_speed": 1}}, "displaced_joint"),
        ({"spec": {"observations": ["tool_position"]}}, "displaced_joint"),
        ({}, None),
    ],
)
def test_a_lift_that_moves_is_a_fault_only_if_the_tool_s_pose_is_used(tmp_path, keys, fault):
    run, others = reporting(deployment(tmp_path, **keys), lift=0.0)
    assert run.start() is None
    others["lift"] = 0.02
    run.go(0.02)
    assert run.fault == fault


def test_the_simulator_reports_the_lift(tmp_path):
    assert Run(deployment(tmp_path, limits=BOX)).start() is None


@pytest.mark.parametrize("kind", ["prismatic", "revolute"])
def test_a_stated_position_places_the_tool_as_the_joint_would(tmp_path, kind):
    file = read_robot(lifted_arm(tmp_path, kind, rpy="0.3 -0.5 1"))
    fixed = RobotModel(file.with_fixed_positions({"lift": 0.4}), ARM)
    moving = RobotModel(file, [*ARM, "lift"])
    assert fixed.tool_pose(HOME).isApprox(moving.tool_pose(np.append(HOME, 0.4)))


def test_a_joint_of_the_policy_cannot_be_fixed(tmp_path):
    write_bundle(tmp_path / "bundle", arm_spec(), linear(np.eye(6)))
    with pytest.raises(InputError, match="elbow has fixed_at, but the policy names that joint"):
        load_deployment(write_deployment(tmp_path, robot={"joints": {"elbow": {"fixed_at": 1}}}))


def test_a_swap_cannot_bring_a_policy_that_needs_a_lift_which_is_not_watched(tmp_path):
    loaded = load_deployment(deployment(tmp_path))
    other = load_deployment(
        deployment(tmp_path / "other", spec={"observations": ["tool_position"]})
    )
    with pytest.raises(InputError, match="needs 'lift' to stand still"):
        load_candidate(loaded, other.bundle)
