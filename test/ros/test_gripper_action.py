"""What a gripper action's entry means, and which targets become goals."""

import sys

import numpy as np
import pytest
from grippers import gripper_deployment, lift_urdf
from policies import Run

from sim2real_ros.config.loaded import load_deployment
from sim2real_ros.core.errors import InputError
from sim2real_ros.ros.drivers.controller_checks import settings_problem
from sim2real_ros.ros.drivers.gripper_action import GoalPacer
from sim2real_ros.ros.drivers.interfaces import make_interfaces

ACTION = {"interface": "gripper_action", "topic": "/hand/gripper_cmd", "joints": ["left"]}


def with_action(folder, entry=ACTION, **keys):
    return gripper_deployment(folder, lift_urdf(folder), robot={"command": [{}, entry]}, **keys)


def goals(targets, pacer=None):
    """Return the tick and the position of each goal, for targets at 64 Hz."""
    pacer = pacer or GoalPacer(dead_band=1, interval=4 / 64)
    return [(tick, x) for tick, x in enumerate(targets) if pacer.is_due(x, tick / 64)]


def test_a_switch_is_one_goal_at_once_and_the_first_target_is_none():
    assert goals([40] * 3 + [0] * 50 + [40] * 50) == [(3, 0), (53, 40)]


def test_a_ramp_is_paced_and_ends_on_its_last_target():
    assert goals([*range(0, 11, 2), 10.5, 10.5, 10.5, 10.5]) == [(1, 2), (5, 10), (9, 10.5)]


def test_noise_is_no_goal_and_a_forgotten_goal_is_sent_again():
    pacer = GoalPacer(dead_band=1, interval=0)
    assert goals(np.random.default_rng(0).uniform(-0.5, 0.5, 200), pacer) == []
    pacer.forget()
    assert goals([0, 0, 0], pacer) == [(0, 0)]


def test_the_guard_passes_a_switch_on_in_one_step(tmp_path):
    run = Run(with_action(tmp_path, limits={"acceleration": 5, "effort": 10}))
    assert run.start() is None
    targets = set()
    for _ in range(100):
        run.step()
        targets.add(round(run.robot.physics.held.position[1], 4))
    assert targets - {0.04} == {0}
    assert any("takes no speed" in warning for warning in run.loaded.warnings)


def test_a_controller_of_another_joint_is_refused(tmp_path):
    channel = load_deployment(with_action(tmp_path)).channels[1]
    assert settings_problem("/hand", {"joint": "left"}, channel, "") is None
    assert "has no joint left; it has right" in settings_problem(
        "/hand", {"joint": "right"}, channel, ""
    )


@pytest.mark.parametrize(
    "change", [{"joints": None}, {"joints": ["left", "right"]}, {"topic": None}]
)
def test_an_action_needs_its_name_and_one_joint(tmp_path, change):
    with pytest.raises(InputError, match="Give the action's name as 'topic', and as 'joints'"):
        load_deployment(with_action(tmp_path, ACTION | change))


def test_without_control_msgs_an_action_is_refused(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "control_msgs.action", None)
    with pytest.raises(InputError, match="needs control_msgs/action/GripperCommand, which is not"):
        make_interfaces(load_deployment(with_action(tmp_path)))
