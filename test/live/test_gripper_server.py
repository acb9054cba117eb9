"""The graph with an rclpy action server as its gripper. It needs control_msgs."""

import os
import signal

import numpy as np
import pytest
import rclpy
from grippers import OPEN, gripper_deployment, lift_urdf
from helpers import CONFIG
from live_graph import LIMITS, TIMEOUT, driver_priority, private_client
from mock_hardware import MockHardware
from rclpy.action import ActionClient, ActionServer, GoalResponse
from rclpy.signals import SignalHandlerOptions
from sensor_msgs.msg import JointState

from sim2real_ros.config.loaded import load_deployment
from sim2real_ros.robot.signals import JointTargets
from sim2real_ros.ros.drivers.registry import make_driver
from sim2real_ros.ros.executor import SweepingExecutor
from sim2real_ros.ros.node import OK, BaseNode
from sim2real_ros.ros.priority import thread_ids
from sim2real_ros.ros.topics import SENSOR, Topic
from sim2real_ros.runtime.profiles import ProfileRegistry

actions = pytest.importorskip("control_msgs.action", reason="control_msgs is not on PyPI")
pytestmark = pytest.mark.live
NAME = "/hand/gripper_cmd"


@pytest.fixture
def client(tmp_path):
    """The node that runs the mock hardware, and so must be as punctual as a driver."""
    threads = thread_ids()
    with private_client(tmp_path) as client, driver_priority(threads):
        yield client


def deploy(folder, interface="gripper_action", name=NAME):
    hand = {"interface": interface, "topic": name, "joints": ["right"]}
    arm = {"interface": "forward", "topic": "/lift/commands", "joints": ["lift"]}
    robot = {"command": [arm, hand]}
    return gripper_deployment(folder, lift_urdf(folder), robot=robot, limits=LIMITS)


class MockGripper:
    """A gripper that reports only its right finger, and aborts a grasp as an object stops it."""

    def __init__(self, node):
        self.hardware = MockHardware(node, {"right": 0.01 - OPEN})
        self.goals, self.cancels, self.answer = [], [], GoalResponse.ACCEPT
        ActionServer(
            node,
            actions.GripperCommand,
            NAME,
            self._execute,
            goal_callback=lambda _: self.answer,
            cancel_callback=self.cancels.append,
        )

    def _execute(self, handle):
        command = handle.request.command
        self.goals.append((round(command.position, 6), round(command.max_effort, 6)))
        self.hardware.position[:] = min(command.position, -0.01)
        handle.abort()
        return actions.GripperCommand.Result(stalled=True)


class GuardNode(BaseNode):
    def status(self):
        return OK, "testing", {}


@pytest.fixture
def guard_node(client):
    rclpy.init(args=[], signal_handler_options=SignalHandlerOptions.NO)
    node = GuardNode("guard")
    executor = SweepingExecutor(None)
    executor.add_node(node)
    yield node
    node.destroy_node()
    rclpy.shutdown()


def test_a_grasp_is_one_goal_which_outlasts_the_guard(start, client, tmp_path):
    lift, gripper = MockHardware(client.node, {"lift": 0}), MockGripper(client.node)
    lift.forward("/lift/commands", ["lift"])
    graph = start("up", deploy(tmp_path), "--autostart")
    graph.until(lambda: np.isclose(lift.position[0], 0.1))
    # The force is the bundle's stiffness times the finger's travel.
    assert gripper.goals == [(0.01, 20)]
    received, guard = lift.received, graph.nodes()["guard"]
    os.kill(guard, signal.SIGSTOP)
    graph.until_state("fault")
    os.kill(guard, signal.SIGCONT)
    graph.until(lambda: "silent_guard" in graph.message("guard") and lift.received > received)
    graph.end()
    assert (gripper.goals, gripper.cancels) == ([(0.01, 20)], [])


def test_the_simulator_serves_the_action_apart_from_any_real_gripper(start, client, tmp_path):
    site = CONFIG / "sites" / "nominal.yaml"
    graph = start("up", deploy(tmp_path, "parallel_gripper_action"), "--site", site, "--autostart")
    states = graph.collect(Topic("/sim2real/simulated/joint_states", JointState, SENSOR))
    graph.until(lambda: states and np.allclose(states[-1].position, [0.1, 0], atol=0.002))
    names = dict(client.node.get_service_names_and_types())
    services = [name for name in names if name.endswith("send_goal")]
    assert services == [f"/sim2real/simulated{NAME}/_action/send_goal"]


def test_a_missing_server_a_rejection_and_another_client_are_reported(client, guard_node, tmp_path):
    def until(condition):
        assert client.wait(lambda: guard_node.executor.spin_once(0.001) or condition(), TIMEOUT)

    def open_driver(loaded):
        driver = make_driver(guard_node, loaded)
        driver.open_commands(reports.append)
        return driver

    def is_reported(text, **entry):
        driver = open_driver(load_deployment(deploy(tmp_path, **entry)))
        until(lambda: text in " ".join(driver.command_problems()))

    reports, gripper = [], MockGripper(client.node)
    MockHardware(client.node, {"lift": 0}).forward("/lift/commands", ["lift"])
    loaded = load_deployment(deploy(tmp_path))
    driver, profiles = open_driver(loaded), ProfileRegistry(loaded)
    driver.watch_controllers(lambda *change: reports.append(change))
    until(lambda: not driver.command_problems())
    gripper.answer = GoalResponse.REJECT
    for position in (OPEN, 0):
        driver.send(JointTargets(None, np.array([0, position])), profiles)
    until(lambda: reports == [(NAME, False)])
    assert "rejected a goal" in driver.command_problems()[0]
    gripper.answer = GoalResponse.ACCEPT
    until(lambda: reports[1:] == [(NAME, True)])
    driver.send(JointTargets(None, np.zeros(2)), profiles)
    until(lambda: gripper.goals == [(0.01, 20)])
    other = ActionClient(client.node, actions.GripperCommand, NAME)
    until(other.server_is_ready)
    assert reports[2:] == []
    other.send_goal_async(actions.GripperCommand.Goal())
    until(lambda: reports[2:] == [NAME] and len(gripper.goals) == 2)
    is_reported(f"nothing serves the action /hand/grip. Did you mean {NAME}?", name="/hand/grip")
