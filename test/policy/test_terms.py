"""The values of observation terms, their history, and the targets of actions."""

import math

import numpy as np
import pinocchio as pin
import pytest
from hypothesis import given
from hypothesis import strategies as st
from policies import ARM, COBOT, HOME, arm_spec, dog, dog_spec, write

from sim2real_ros.inputs.observation import RobotObservation
from sim2real_ros.policy.layout import MAIN_INPUT, Layout
from sim2real_ros.policy.observation_builder import ObservationBuilder
from sim2real_ros.robot.base_motion import BaseMotion
from sim2real_ros.robot.description import read_robot
from sim2real_ros.robot.poses import as_goal, displacement
from sim2real_ros.robot.signals import Goal, JointSample

ARM_FILE = read_robot(COBOT)
COUNT = np.arange(6.0)
JOINTS = JointSample(0, HOME + 0.1 * COUNT, COUNT, -COUNT)


class TermHarness:
    """Evaluates a list of terms, with no graph. The keywords are keys of `policy.yaml`."""

    def __init__(self, *terms, spec=arm_spec, robot=ARM_FILE, **keys):
        data = spec(observations=list(terms), **keys)
        layout = Layout.model_validate({key: data[key] for key in data.keys() - {"format"}})
        self.model = layout.model(robot)
        self.builder = ObservationBuilder(layout, self.model, layout.servo(COBOT))

    def step(self, joints=JOINTS, action=None, **inputs):
        values = self.builder.observe(RobotObservation(joints, **inputs))[MAIN_INPUT]
        self.builder.apply_action(
            np.zeros_like(joints.position) if action is None else action, joints
        )
        return values


@pytest.mark.parametrize(
    ("term", "expected"),
    [
        ({"term": "joint_position", "joints": ["elbow", "shoulder_pan"]}, [2.2, 0]),
        ({"term": "joint_position_relative"}, 0.1 * COUNT),
        ({"term": "joint_position_normalised", "joints": ["elbow"]}, [2.2 / 3.14]),
        (
            {"term": "joint_position_normalised", "joints": ["elbow"], "lower": 2, "upper": 3},
            [-0.6],
        ),
        ({"term": "joint_effort", "scale": [1, 1, 1, 1, 1, 2]}, [0, -1, -2, -3, -4, -10]),
        ({"term": "joint_velocity", "scale": 2, "clip": 3}, [0, 2, 3, 3, 3, 3]),
        (
            {"term": "joint_velocity", "scale": 2, "clip": [1, 3], "clip_first": True},
            [2, 2, 4, 6, 6, 6],
        ),
        ({"term": "constant", "values": [7, 8]}, [7, 8]),
        ({"term": "projected_gravity"}, [0, 0, -1]),
    ],
)
def test_a_term_s_values(term, expected):
    np.testing.assert_allclose(TermHarness(term).step(), expected, atol=1e-12)


@pytest.mark.parametrize(
    ("history", "second"),
    [
        ({}, [1, 1, 2, 1, 1, 0]),
        ({"fill": "zeros"}, [0, 1, 2, 0, 1, 0]),
        ({"order": "newest_first"}, [2, 1, 1, 0, 1, 1]),
        ({"by": "frame"}, [1, 1, 1, 1, 2, 0]),
        ({"by": "frame", "order": "newest_first", "fill": "zeros"}, [2, 0, 1, 1, 0, 0]),
    ],
)
def test_history_and_its_clearing_at_a_reset(history, second):
    harness = TermHarness(
        {"term": "step_count", "start": 1}, "first_step", history={"length": 3} | history
    )
    for _ in range(2):
        harness.step()
        values = harness.step()
        assert values.tolist() == second
        count_columns, _ = harness.builder.stacks[MAIN_INPUT].columns()
        assert values[count_columns[-1]] == 2
        harness.builder.reset(HOME)


def test_the_last_action_is_clipped_or_raw_and_may_lag():
    terms = [
        "last_action",
        {"term": "last_action", "clipped": False},
        {"term": "last_action", "lag": 1},
    ]
    harness = TermHarness(*terms, action={"clip": 1})
    assert not harness.step(action=np.full(6, 0.5)).any()
    harness.step(action=np.full(6, 3.0))
    assert harness.step()[::6].tolist() == [1, 3, 0.5]


@pytest.mark.parametrize(
    ("keys", "walking", "standing"),
    [
        ({}, [1, 0], [-1, 0]),
        ({"order": "cos_sin", "standing": "freeze"}, [0, 1], [-1, 0]),
        ({"standing": "zeros"}, [1, 0], [0, 0]),
        (
            {"phases": [0, 0.5], "grouped": "by_function", "standing": 0.5},
            [1, -1, 0, 0],
            [0, 0, -1, -1],
        ),
    ],
)
def test_a_gait_clock(keys, walking, standing):
    harness = TermHarness({"term": "gait_clock", "period": 0.08} | keys)
    values = [harness.step(velocity_command=np.array([speed, 0, 0])) for speed in (1, 1, 0, 0)]
    np.testing.assert_allclose([values[1], values[3]], [walking, standing], atol=1e-9)


@pytest.mark.parametrize(
    ("form", "expected"),
    [
        ("wxyz", [-math.sqrt(0.5), 0, 0, -math.sqrt(0.5)]),
        ("xyzw", [0, 0, -math.sqrt(0.5), -math.sqrt(0.5)]),
        ("rotation_vector", [0, 0, math.pi / 2]),
        ("6d_rows", [0, -1, 1, 0, 0, 0]),
        ("6d_columns", [0, 1, 0, -1, 0, 0]),
    ],
)
def test_each_form_of_a_rotation_and_the_sign_that_it_was_sent_with(form, expected):
    goal = Goal(np.zeros(3), -math.sqrt(0.5) * np.array([0, 0, 1, 1]))
    values = TermHarness({"term": "goal_rotation", "form": form}).step(goal=goal)
    np.testing.assert_allclose(values, expected, atol=1e-9)


@given(st.lists(st.floats(-1, 1), min_size=6, max_size=6).map(np.array))
def test_tool_terms_agree_in_a_stated_frame(step):
    table = {"table": {"position": [0.1, 0.2, 0.3], "rpy": [0.3, 0.2, 1]}}
    names = ("goal_position", "tool_position", "tool_position_error", "tool_linear_velocity")
    harness = TermHarness(*({"term": name, "frame": "table"} for name in names), frames=table)
    goal = as_goal(harness.model.tool_pose(HOME) * displacement(step[:3], step[3:]))
    target, tool, error, velocity = harness.step(JointSample(0, HOME, step), goal=goal).reshape(
        4, 3
    )
    later = harness.step(JointSample(0, HOME + 1e-7 * step, step), goal=goal)[3:6]
    np.testing.assert_allclose(target - tool, error, atol=1e-9)
    np.testing.assert_allclose((later - tool) / 1e-7, velocity, atol=1e-5)


def test_base_terms_are_those_of_the_named_frame(tmp_path):
    terms = [
        {"term": name, "frame": frame}
        for frame in ("base_link", "imu")
        for name in ("base_velocity", "gyro")
    ]
    harness = TermHarness(*terms, spec=dog_spec, robot=read_robot(dog(tmp_path)))
    turning = BaseMotion(np.eye(3), np.array([1.0, 0, 0, 0, 0, 2]))
    values = harness.step(JointSample(0, np.zeros(8), np.zeros(8)), base=turning).reshape(4, 3)
    at_sensor = pin.rpy.rpyToMatrix(0, 0, -1) @ np.array([1 - 2 * 0.02, 2 * 0.05, 0])
    np.testing.assert_allclose(values, [[1, 0, 0], [0, 0, 2], at_sensor, [0, 0, 2]], atol=1e-9)


def test_an_image_is_cropped_resized_reordered_and_normalised():
    pixels = np.zeros((40, 80, 3), np.uint8)
    pixels[:20, 40:] = [255, 51, 0]
    term = {"term": "image", "width": 3, "height": 2, "channels": "bgr", "axes": "chw"}
    values = TermHarness(term | {"crop": [0.5, 0, 1, 1], "mean": [0, 0.2, 0.5], "std": 0.5}).step(
        image=pixels
    )
    assert values.shape == (3, 2, 3)
    np.testing.assert_allclose(values[:, :, 0].T, [[0, 0, 1], [0, -0.4, -1]], atol=1e-9)


@pytest.mark.parametrize(
    ("action", "output", "after_two_steps"),
    [
        ({"clip": 1, "scale": 0.5}, 3, HOME + 0.5),
        (
            {"offset": 0.1, "target_clip": {"upper": {"elbow": 0.5}}},
            1,
            [1.1, 1.1, 0.5, 1.1, 1.1, 1.1],
        ),
        ({"adds_to": "last_target", "scale": 0.1}, 1, HOME + 0.2),
        ({"adds_to": "measured", "scale": 0.1}, 1, JOINTS.position + 0.1),
        ({"kind": "joint_velocity", "scale": 2}, 1, [2] * 6),
        ({"kind": "joint_effort", "clip": [-1, 0]}, -4, [-1] * 6),
        ({"clip": 1}, np.inf, [np.nan] * 6),
    ],
)
def test_an_action_s_targets(action, output, after_two_steps):
    builder = TermHarness("first_step", action=action).builder
    mapped = [builder.apply_action(np.full(6, float(output)), JOINTS) for _ in range(2)]
    np.testing.assert_allclose(mapped[1].targets, after_two_steps)


def test_several_actions_share_the_output_and_the_rest_stay_at_their_default():
    action = [
        {"kind": "joint_switch", "joints": ARM[4:], "negative": [1, 2], "otherwise": 0},
        {"kind": "joint_position", "joints": ["elbow", "shoulder_pan"], "scale": 1},
    ]
    mapped = TermHarness("first_step", action=action).builder.apply_action(
        np.array([-0.1, 0.2, 0.3]), JOINTS
    )
    np.testing.assert_allclose(mapped.targets, [0.3, -1.3, 2.2, -0.7, 1, 2])


def test_poses_are_relative_to_base_link_whatever_else_the_model_has(tmp_path):
    mounted = """<link name="world"/><link name="base"/>
      <joint name="a" type="fixed"><parent link="world"/><child link="base_link"/>
        <origin xyz="0 0 1"/></joint>
      <joint name="b" type="fixed"><parent link="base_link"/><child link="base"/>
        <origin rpy="0 0 3.14159"/></joint></robot>"""
    robot = read_robot(write(tmp_path / "r.urdf", COBOT.read_text().replace("</robot>", mounted)))
    harness = TermHarness("goal_position", robot=robot)
    goal = harness.model.to_root_frame(
        Goal(np.array([0.5, 0.1, 1.2]), np.array([0, 0, 0, 1]), "world")
    )
    np.testing.assert_allclose(harness.step(goal=goal), [0.5, 0.1, 0.2])


def test_a_tool_increment_along_the_base_s_axes():
    action = [{"kind": "tool_increment", "axes": ["z"], "scale": [0.01], "frame": "base_link"}]
    at_home = JointSample(0, HOME, np.zeros(6))
    mapped = TermHarness("first_step", action=action).builder.apply_action(np.ones(1), at_home)
    # The tool points down.
    np.testing.assert_allclose(mapped.increment, [0, 0, -0.01, 0, 0, 0], atol=1e-9)
