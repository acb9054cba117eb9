"""The launch files, on mocks of `launch` and `launch_ros`, which the rclpy wheels do not have."""

import os
import runpy
import sys
from importlib.util import find_spec
from types import SimpleNamespace
from unittest import mock

import pytest
from helpers import CONFIG

from sim2real_ros.core.errors import InputError
from sim2real_ros.ros.isolation import unused_domain
from sim2real_ros.ros.names import PACKAGE


@pytest.fixture
def launch(tmp_path):
    """A function that evaluates a launch file as `ros2 launch` does, and returns its nodes.

    `typed` is what follows `ros2 launch`, by default this package and the file.
    """
    actions = SimpleNamespace(
        DeclareLaunchArgument=lambda name, default_value, description: (name, default_value),
        OpaqueFunction=SimpleNamespace,
        LogInfo=SimpleNamespace,
    )
    modules = {
        "launch": SimpleNamespace(LaunchDescription=list),
        "launch.actions": actions,
        "launch_ros.actions": SimpleNamespace(Node=SimpleNamespace),
    }

    def evaluate(name, typed=None, **arguments):
        patch.setattr(sys, "argv", ["ros2", "launch", *(typed or [PACKAGE, f"{name}.launch.py"])])
        file = runpy.run_path(str(CONFIG.parent / "launch" / f"{name}.launch.py"))
        *declared, opaque = file["generate_launch_description"]()
        context = SimpleNamespace(launch_configurations=dict(declared) | arguments)
        log, *nodes = opaque.function(context, *opaque.args)
        assert "To move the robot" in log.msg
        evaluate.declared, evaluate.message = dict(declared), log.msg
        evaluate.left = context.launch_configurations
        return {node.executable: node for node in nodes}

    with pytest.MonkeyPatch.context() as patch, mock.patch.dict(os.environ, ROS_HOME=str(tmp_path)):
        os.environ.pop("ROS_DOMAIN_ID", None)
        for name, module in modules.items():
            patch.setitem(sys.modules, name, module)
        yield evaluate
        # It was imported with the mocks.
        sys.modules.pop("sim2real_ros.ros.launch.actions", None)


@pytest.mark.skipif(not find_spec("torch"), reason="the shipped example learns in PyTorch")
def test_the_simulator_starts_the_shipped_example_by_default(launch):
    nodes = launch("sim")
    names = ("guard", "watchdog", "policy", "recorder", "residual", "sim")
    assert list(nodes) == [f"{name}_node" for name in names]
    assert "--autostart" in nodes["guard_node"].arguments
    assert [name for name, node in nodes.items() if node.respawn] == ["residual_node"]
    assert all("--simulated" in node.arguments for node in nodes.values())
    assert os.environ["ROS_AUTOMATIC_DISCOVERY_RANGE"] == "LOCALHOST"


def test_a_robot_gets_no_simulator_and_waits_to_be_enabled(launch, deployment):
    os.environ["ROS_DOMAIN_ID"] = str(unused_domain())
    config = str(deployment(residual=None))
    nodes = launch("robot", config=config, namespace="left", use_sim_time="True")
    assert list(nodes) == ["guard_node", "watchdog_node", "policy_node", "recorder_node"]
    assert "--autostart" not in nodes["guard_node"].arguments
    for node in nodes.values():
        assert (node.namespace, node.parameters) == ("/left", [{"use_sim_time": True}])
        assert node.arguments[-2:] == ["--supervisor", str(os.getpid())]
        assert node.additional_env["ROS_AUTOMATIC_DISCOVERY_RANGE"] == "LOCALHOST"
        assert "--simulated" not in node.arguments


@pytest.mark.parametrize(
    ("typed", "argument", "starts"),
    [
        ([PACKAGE, "robot.launch.py"], "autostart", True),
        (["--debug", str(CONFIG.parent / "launch" / "robot.launch.py")], "autostart", True),
        (["nav2_bringup", "bringup_launch.py"], "autostart", False),
        (["my_robot", "robot.launch.py"], "autostart", False),
        (["my_robot", "robot.launch.py"], "sim2real_autostart", True),
    ],
)
def test_only_our_own_setting_starts_the_robot(
    launch, deployment, monkeypatch, typed, argument, starts
):
    os.environ["ROS_DOMAIN_ID"] = str(unused_domain())
    config = str(deployment(residual=None))
    monkeypatch.chdir(CONFIG.parent / "launch")
    nodes = launch("robot", typed, config=config, **{argument: "true"})
    assert ("--autostart" in nodes["guard_node"].arguments) == starts
    assert ("sim2real_autostart:=true does" in launch.message) != starts


def test_an_included_file_leaves_no_default_to_its_parent(launch, deployment):
    os.environ["ROS_DOMAIN_ID"] = str(unused_domain())
    config = str(deployment(residual=None))
    nodes = launch("robot", ["parent.launch.py"], config=config, namespace="", autostart="later")
    assert set(launch.declared) == {"config", "sim2real_autostart"}
    assert nodes["guard_node"].namespace == "/sim2real"


def test_one_robots_autostart_does_not_enable_the_next_that_is_included(launch, deployment):
    os.environ["ROS_DOMAIN_ID"] = str(unused_domain())
    config = str(deployment(residual=None))
    first = launch("robot", ["parent.launch.py"], config=config, sim2real_autostart="true")
    second = launch("robot", ["parent.launch.py"], **launch.left)
    assert "--autostart" in first["guard_node"].arguments
    assert "--autostart" not in second["guard_node"].arguments


def test_an_argument_that_is_no_boolean_is_refused(launch):
    with pytest.raises(InputError, match="autostart is 'yes'"):
        launch("sim", autostart="yes")
