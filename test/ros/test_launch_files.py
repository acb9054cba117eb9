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


@pytest.fixture
def launch(tmp_path):
    """A function that evaluates a launch file as `ros2 launch` does, and returns its nodes."""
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

    def evaluate(name, **arguments):
        file = runpy.run_path(str(CONFIG.parent / "launch" / f"{name}.launch.py"))
        *declared, opaque = file["generate_launch_description"]()
        context = SimpleNamespace(launch_configurations=dict(declared) | arguments)
        log, *nodes = opaque.function(context, *opaque.args)
        assert "To move the robot" in log.msg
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
    assert os.environ["ROS_AUTOMATIC_DISCOVERY_RANGE"] == "LOCALHOST"


def test_a_robot_gets_no_simulator_and_waits_to_be_enabled(launch, deployment):
    os.environ["ROS_DOMAIN_ID"] = str(unused_domain())
    config = str(deployment(residual=None))
    nodes = launch("robot", config=config, namespace="left", use_sim_time="True")
    assert list(nodes) == ["guard_node", "watchdog_node", "policy_node", "recorder_node"]
    assert "--autostart" not in nodes["guard_node"].arguments
    for node in nodes.values():
        assert (node.namespace, node.parameters) == ("/left", [{"use_sim_time": True}])


def test_an_argument_that_is_no_boolean_is_refused(launch):
    with pytest.raises(InputError, match="autostart is 'yes'"):
        launch("sim", autostart="yes")
