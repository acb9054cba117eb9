"""A simulated graph must never reach a real robot."""

import pytest
from helpers import CONFIG
from live_graph import alive, sim2real
from mock_hardware import publish_joint_states
from policies import ARM, HOME
from sensor_msgs.msg import JointState

from sim2real_ros.ros import topics
from sim2real_ros.ros.topics import STREAM, Topic

pytestmark = pytest.mark.live


@pytest.fixture
def robot(client):
    with publish_joint_states(client.node, ARM, HOME):
        yield


@pytest.mark.usefixtures("robot")
def test_a_simulated_graph_refuses_to_start_beside_a_robot(start, deployment):
    path = deployment(residual=None, record={"dir": "runs"})
    graph = start("up", path, "--site", CONFIG / "sites" / "hard.yaml", "--autostart")
    graph.until(lambda: not graph.running)
    assert graph.process.returncode == 2
    assert "already publishing /joint_states" in graph.output


@pytest.mark.usefixtures("robot")
def test_the_demo_never_reaches_a_robot_and_ctrl_c_ends_it(start, tmp_path):
    graph = start("demo", "-o", tmp_path)
    commands = graph.collect(Topic("/joint_command", JointState, STREAM))
    setpoints = graph.collect(topics.SETPOINT)
    graph.until(lambda: "succeeded" in graph.output)
    nodes = graph.nodes()
    assert graph.end() == 130
    assert len(nodes) == 6
    assert not any(map(alive, nodes.values()))
    assert commands == setpoints == graph.states == []
    assert "Traceback" not in graph.output


@pytest.mark.usefixtures("client")
def test_a_terminal_says_when_no_guard_answers():
    result = sim2real("stop", "--timeout", 1)
    assert result.returncode == 1
    assert "No guard answered" in result.stderr
