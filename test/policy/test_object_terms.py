"""The terms of an object's pose, against the same values from plain matrices."""

import numpy as np
import pinocchio as pin
import pytest
from helpers import assert_refused
from policies import COBOT, HOME, arm_spec, linear, write_bundle, write_deployment
from pydantic import ValidationError

from sim2real_ros.inputs.observation import RobotObservation
from sim2real_ros.policy.layout import Layout
from sim2real_ros.policy.situation import Situation
from sim2real_ros.policy.terms import parse_term
from sim2real_ros.robot.description import read_robot
from sim2real_ros.robot.model import RobotModel
from sim2real_ros.robot.poses import as_goal
from sim2real_ros.robot.signals import Goal, JointSample

MODEL = RobotModel(read_robot(COBOT), arm_spec()["joints"])
JOINTS = JointSample(0, HOME + 0.3, np.zeros(6))
CUBE, BOWL, GOAL = (pin.exp6(x).homogeneous for x in np.random.default_rng(0).normal(size=(3, 6)))
TOOL, FOREARM = (pose.homogeneous for pose, _ in MODEL.motions(["tool", "forearm"], JOINTS))
inv = np.linalg.inv


def value(cube=None, **keys):
    sensors = {"cube": cube or as_goal(pin.SE3(CUBE)), "bowl": as_goal(pin.SE3(BOWL))}
    senses = RobotObservation(JOINTS, goal=as_goal(pin.SE3(GOAL)), sensors=sensors)
    return parse_term({"source": "cube"} | keys).value(Situation(senses, None, MODEL, HOME, 0.02))


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ({}, CUBE),
        ({"frame": "tool"}, inv(TOOL) @ CUBE),
        ({"frame": "forearm", "inverse": True}, inv(CUBE) @ FOREARM),
        ({"relative_to": "bowl"}, inv(BOWL) @ CUBE),
        ({"source": "goal", "relative_to": "cube"}, inv(CUBE) @ GOAL),
    ],
)
def test_a_pose_relative_to_a_frame_or_an_object(keys, expected):
    position, rotation = expected[:3, 3], expected[:3, :3].ravel()
    np.testing.assert_allclose(value(term="object_position", **keys), position)
    np.testing.assert_allclose(value(term="object_rotation", form="matrix", **keys), rotation)
    np.testing.assert_allclose(
        value(term="object_pose", form="matrix", **keys), [*position, *rotation]
    )


def test_differences_in_the_axes_of_another_frame():
    offset = value(term="object_position", frame="tool", inverse=True, axes="base_link")
    np.testing.assert_allclose(offset, TOOL[:3, 3] - CUBE[:3, 3])
    offset = value(term="object_position", relative_to="bowl", axes="tool")
    np.testing.assert_allclose(offset, TOOL[:3, :3].T @ (CUBE[:3, 3] - BOWL[:3, 3]))
    turn = value(term="object_rotation", relative_to="goal", axes="base_link", form="last_two_rows")
    np.testing.assert_allclose(turn, (CUBE[:3, :3] @ GOAL[:3, :3].T).ravel()[3:])


@pytest.mark.parametrize(
    ("form", "expected"),
    [
        ("wxyz", [0.8, 0, 0, 0.6]),
        ("rpy", [0, 0, 2 * np.arcsin(0.6)]),
        ("first_two_rows", [0.28, -0.96, 0, 0.96, 0.28, 0]),
    ],
)
def test_a_rotation_s_form_whichever_sign_perception_sends(form, expected):
    for sign in (1, -1):
        cube = Goal(np.zeros(3), sign * np.array([0, 0, 0.6, 0.8]))
        np.testing.assert_allclose(
            value(cube, term="object_rotation", form=form), expected, atol=1e-12
        )


def test_a_term_needs_the_inputs_that_its_keys_name():
    term = {"term": "object_position", "source": "cube"}
    for other, needs_goal, sources in [("goal", True, {"cube"}), ("a", False, {"cube", "a"})]:
        spec = arm_spec(observations=[term | {"relative_to": other}])
        layout = Layout.model_validate({key: spec[key] for key in spec.keys() - {"format"}})
        assert (layout.needs("goal"), set(layout.sensor_sources)) == (needs_goal, sources)
    with pytest.raises(ValidationError, match="both frame and relative_to"):
        parse_term(term | {"relative_to": "a", "frame": "tool"})


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"source": "cub"}, ["'cub' of the kind pose", "It has: cube (pose)"]),
        ({"source": "cube", "axes": "griper"}, ["no frame 'griper'", "forearm"]),
    ],
)
def test_a_missing_sensor_or_frame_is_named_with_those_that_exist(cli, tmp_path, keys, words):
    spec = arm_spec(observations=[{"term": "object_position", **keys}])
    write_bundle(tmp_path / "bundle", spec, linear(np.zeros((6, 3))))
    path = write_deployment(tmp_path, sensors={"cube": {"kind": "pose", "topic": "/cube"}})
    assert_refused(cli("eval", path), *words)
