"""A deployment's description of the driver: its joints, its command topics and its gains."""

import numpy as np
import pytest
from helpers import CONFIG
from hypothesis import given
from hypothesis import strategies as st
from policies import ARM, HOME, arm_spec, linear, write_bundle, write_deployment

from sim2real_ros.config.loaded import load_deployment
from sim2real_ros.core.errors import InputError
from sim2real_ros.robot.joint_mapping import DriverState
from sim2real_ros.robot.signals import JointSample, JointTargets
from sim2real_ros.ros.drivers.interfaces import make_interfaces

ELBOW = {"joints": {"elbow": {"name": "j3", "sign": -1, "offset": 0.5}}}
EXAMPLES = ("joint_state", "forward", "trajectory", "pose", "impedance")


@pytest.fixture
def arm(tmp_path):
    def load(robot, **spec):
        write_bundle(tmp_path / "bundle", arm_spec(**spec), linear(np.eye(6)))
        return load_deployment(write_deployment(tmp_path, robot=robot))

    return load


def test_joints_are_joined_from_two_publishers_renamed_and_calibrated(arm):
    assembler = arm(ELBOW).make_assembler()
    others = DriverState(1, ["wheel", "j3", "wrist_3"], [9, -1.5, 0.25], [], [])
    names = ["wrist_2", "wrist_1", "shoulder_lift", "shoulder_pan"]
    first = DriverState(2, names, [4, 3, 1, 0], [np.nan] * 4, [np.nan] * 4)
    assert assembler.add(first, 0) is None
    assert assembler.missing_joints(0) == ["j3", "wrist_3"]
    assert assembler.add(others, 0.01) is None
    sample = assembler.add(first, 0.02)
    assert (sample.finite, sample.stamp) == (True, 2)
    assert sample.position.tolist() == [0, 1, 2, 3, 4, 0.25]
    assert sample.age == pytest.approx(0.01)
    assert assembler.add(first, 0.2) is None


@pytest.mark.parametrize(("observed", "finite"), [(ARM[:5], True), (ARM[1:], False)])
def test_a_velocity_that_goes_missing_matters_only_where_it_is_used(arm, observed, finite):
    assembler = arm(
        {}, observations=[{"term": "joint_velocity", "joints": observed}]
    ).make_assembler()
    assert assembler.add(DriverState(1, ARM, HOME, [0] * 6, []), 0).finite
    assert assembler.add(DriverState(2, ARM, HOME, [0] * 5 + [np.nan], []), 0.01).finite is finite


@given(st.lists(st.floats(-0.02, 0.02), min_size=6, max_size=6), st.sampled_from(EXAMPLES))
def test_each_example_s_messages_carry_the_command_to_a_driver(step, example):
    loaded = load_deployment(CONFIG / "examples" / f"{example}.yaml")
    servo, mapping = loaded.bundle.servo, loaded.joint_mapping
    (interface,) = make_interfaces(loaded)
    held, sent = (
        mapping.to_driver(servo.command(JointTargets(None, q))) for q in (HOME, HOME + step)
    )
    for topic, message in interface.encode(sent, 1).items():
        held = interface.decode(topic, message, held)
    np.testing.assert_allclose(mapping.from_driver(held).position, HOME + step, atol=1e-5)
    state = mapping.to_driver_state(JointSample(0, HOME + step, np.ones(6)))
    np.testing.assert_allclose(state.position, sent.position)
    assert loaded.warnings == []


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ({"interface": "forwrd"}, "Did you mean 'forward'"),
        ({"interface": "forward"}, "in the controller's order"),
        ({"interface": "forward", "joints": ARM[:5]}, "commands 'wrist_3' 0 times"),
        ({"interface": "forward", "joints": [*ARM, "finger"]}, "drives no joint 'finger'"),
        ({"interface": "forward", "joints": ARM, "field": "effort"}, "takes efforts, but"),
        ([{"joints": ARM}, {"topic": "/b", "joints": ARM[:1]}], "commands 'shoulder_pan' 2 times"),
        ({"gains": {"stiffness": 400, "damping": 10}}, "damping for 'shoulder_pan' is 10"),
        ({"interface": "impedance", "joints": ARM, "topics": {"position": "/p"}}, "stiffness"),
        ({"interface": "pose", "frame": "tool"}, "not fixed to the base"),
        (
            [{"interface": "pose"}, {"topic": "/b", "joints": ARM[:1]}],
            "'shoulder_pan' moves the tool",
        ),
        ({"interface": "trajectory", "frame": "base"}, "does not take"),
    ],
)
def test_a_command_interface_that_does_not_fit_is_refused(arm, command, words):
    with pytest.raises(InputError, match=words):
        arm({"command": command})


def test_only_a_driver_whose_gains_are_unknown_gets_a_warning(arm):
    impedance = {"interface": "impedance", "joints": ARM}
    assert "gains" in arm({}).warnings[0]
    assert arm({"command": {"gains": {"stiffness": 400, "damping": 30}}}).warnings == []
    assert arm({"command": impedance | {"compensates_gravity": True}}).warnings == []
    assert "will sag" in arm({"command": impedance}).warnings[0]
