"""A controller's parameters, compared with its entry of `robot.command`."""

import pytest

from sim2real_ros.config.command_channels import CommandChannel, CommandSection
from sim2real_ros.ros.drivers.controller_checks import settings_problem

FORWARD = {"interface_name": "position"}
TRAJECTORY = {"allow_partial_joints_goal": False}
TOPICS = {"position": "/arm", "stiffness": "/kp", "damping": "/kd"}


def problem(interface, topic="/arm", **parameters):
    topics = TOPICS if interface == "impedance" else None
    settings = CommandSection(interface=interface, joints=["a", "b"], topics=topics)
    channel = CommandChannel(settings, ["a", "b"], [0, 1], "all" if topics else "position", [0, 1])
    return settings_problem("/controller", parameters, channel, topic)


@pytest.mark.parametrize(
    ("interface", "parameters"),
    [
        ("forward", {}),
        ("forward", {"joints": ["a", "b"], "interface_name": "position"}),
        ("forward", {"joints": "a b"}),
        # A driver of another kind, which takes its gripper on a second topic.
        ("forward", {"joints": ["a", "b", "gripper"]}),
        ("trajectory", {"joints": ["a", "b", "gripper"]}),
        ("impedance", {"joints": ["a", "b"], "interface_name": "kp", "topic": "/kp"}),
        ("trajectory", {"joints": ["b", "a"], **TRAJECTORY}),
        ("trajectory", {"joints": ["b", "a", "c"], "allow_partial_joints_goal": True}),
        ("joint_state", {"joints": ["b", "a", "c"]}),
    ],
)
def test_a_controller_that_fits_or_says_nothing_passes(interface, parameters):
    assert problem(interface, **parameters) is None


@pytest.mark.parametrize(
    ("interface", "parameters", "words"),
    [
        ("forward", {"joints": ["b", "a"]}, "set joints: [b, a]"),
        ("impedance", {"joints": ["b", "a"], "topic": "/kd"}, "set joints: [b, a]"),
        ("forward", {"joints": ["a", "c"], **FORWARD}, "has no joint b; it has a, c"),
        ("forward", {"joints": ["a", "b", "c"], **FORWARD}, "also needs a command for c"),
        ("forward", {"joints": ["a", "b"], "interface_name": "velocity"}, "a position controller"),
        ("impedance", {"joints": ["a", "b"], "interface_name": "effort"}, "a joint's effort"),
        ("trajectory", {"joints": ["a"], "allow_partial_joints_goal": True}, "has no joint b"),
        ("trajectory", {"joints": ["a", "b", "c"], **TRAJECTORY}, "also needs a command for c"),
    ],
)
def test_a_controller_that_would_misread_commands_is_refused(interface, parameters, words):
    assert words in problem(interface, **parameters)
