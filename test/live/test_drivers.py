"""The graph on mocks of other drivers than the project's simulator."""

import os
import signal

import cv2
import numpy as np
import pytest
from geometry_msgs.msg import TwistStamped
from live_graph import LIMITS, TIMEOUT, Launcher, driver_priority, private_client
from mock_hardware import MockController, MockHardware
from policies import ARM, HOME, arm_spec, arm_with_finger, linear, write_bundle, write_deployment
from rclpy.qos import qos_profile_sensor_data
from sensor_msgs.msg import CompressedImage

from sim2real_ros.config.command_channels import QUANTITIES
from sim2real_ros.ros.priority import thread_ids

pytestmark = pytest.mark.live
ORDER = [ARM[index] for index in (2, 0, 5, 1, 4, 3)]
SHIFT = np.linspace(-0.15, 0.1, 6)
START = dict(zip(ARM, HOME + 0.05, strict=True))


@pytest.fixture
def client(tmp_path):
    """The node that runs the mock hardware, and so must be as punctual as a driver."""
    threads = thread_ids()
    with private_client(tmp_path) as client, driver_priority(threads):
        yield client


def deploy(folder, robot, graph=None, model=None, **spec):
    """By default the policy asks for HOME + SHIFT."""
    write_bundle(folder / "bundle", arm_spec(**spec), graph or linear(np.zeros((6, 6)), SHIFT))
    robot = robot | ({"model": str(model)} if model else {})
    return write_deployment(folder, robot=robot, limits=LIMITS)


class TestOneGraphWithChangingHardware:
    @pytest.fixture(scope="class")
    def shared_graph(self, tmp_path_factory):
        folder, threads = tmp_path_factory.mktemp("drivers"), thread_ids()
        command = {"interface": "joint_state", "topic": "/arm/command", "joints": ORDER}
        robot = {"joint_states": "/joint_state", "command": command}
        with private_client(folder) as client, Launcher(client, folder) as launch:
            graph = launch("up", deploy(folder, robot))
            with driver_priority(threads):
                yield graph

    @pytest.fixture
    def graph(self, shared_graph):
        shared_graph.states.clear()
        return shared_graph

    @staticmethod
    def assert_enable_is_refused(graph, words):
        graph.until(lambda: words in str(graph.client.call_guard("enable", TIMEOUT)))
        assert "starting" not in graph.states

    def test_a_refusal_names_a_similar_joint_state_topic(self, graph):
        with MockHardware(graph.client.node, START, topic="/joint_states"):
            self.assert_enable_is_refused(graph, "Did you mean /joint_states?")

    def test_a_refusal_names_similar_joints(self, graph):
        renamed = {f"ur_{name}": 0.0 for name in ARM}
        with MockHardware(graph.client.node, renamed, topic="/joint_state"):
            self.assert_enable_is_refused(graph, "It has ur_shoulder_pan")

    def test_a_refusal_names_a_similar_command_topic(self, graph):
        with MockHardware(graph.client.node, START, topic="/joint_state") as hardware:
            hardware.joint_state("/arm/commands", ORDER)
            self.assert_enable_is_refused(graph, "mean /arm/commands")

    def test_a_joint_state_driver_follows_positions(self, graph):
        with MockHardware(graph.client.node, START, topic="/joint_state") as hardware:
            hardware.joint_state("/arm/command", ORDER)
            graph.until(lambda: graph.client.call_guard("enable", TIMEOUT)[0])
            graph.until(lambda: np.allclose(hardware.at(ARM), HOME + SHIFT, atol=1e-4))
            assert (hardware.complaints, graph.states[-1]) == ([], "active")
            assert "driver's are unknown" in graph.output
            assert graph.client.call_guard("stop", TIMEOUT)[0]
            graph.until_state("stopped")


def test_only_an_active_controller_with_the_stated_order_is_commanded(start, client, tmp_path):
    hardware = MockHardware(client.node, START)
    hardware.calculate_dynamics = True
    command = {"interface": "forward", "topic": "/arm_controller/commands", "joints": ORDER}
    graph = start("up", deploy(tmp_path, {"command": command}))

    def until_enable_says(words):
        def says():
            client.spin(0.1)
            return words in str(client.call_guard("enable", TIMEOUT))

        graph.until(says)

    with MockController(client, hardware, ARM) as controller:
        until_enable_says(f"set joints: [{', '.join(ARM)}]")
        assert controller.received == []
    with MockController(client, hardware, ORDER, state="inactive") as controller:
        until_enable_says("--activate arm_controller")
        assert controller.received == []
        controller.switch("active")
        until_enable_says("starting")
        graph.until(lambda: np.allclose(hardware.at(ARM), HOME + SHIFT, atol=1e-4))
        assert graph.states[-1] == "active"
        controller.switch("inactive")
        graph.until(lambda: graph.values("guard").get("fault") == "inactive_controller", True)
        # Another controller moves the arm meanwhile.
        hardware.position += 0.5
        moved, steps = hardware.position.copy(), hardware.steps
        graph.until(lambda: hardware.steps > steps + 20)
        controller.switch("active")
        graph.until(lambda: client.call_guard("reset", TIMEOUT)[0])
        graph.until(lambda: hardware.steps > steps + 70)
        np.testing.assert_allclose(hardware.position, moved, atol=0.01)


@pytest.mark.parametrize("interface", ["pose", "impedance"])
def test_a_driver_follows_positions(start, client, tmp_path, interface):
    hardware = MockHardware(client.node, START, reliable=interface != "pose")
    key, topics = "topic", "/arm/commands"
    if interface == "impedance":
        key, topics = "topics", {quantity: f"/{quantity}/commands" for quantity in QUANTITIES}
    getattr(hardware, interface)(topics, ORDER)
    command = {"interface": interface, key: topics, "joints": ORDER}
    graph = start("up", deploy(tmp_path, {"command": command}), "--autostart")
    graph.until(lambda: np.allclose(hardware.at(ARM), HOME + SHIFT, atol=1e-4))
    assert (hardware.complaints, graph.states[-1]) == ([], "active")
    assert ("driver's are unknown" in graph.output) == (interface != "impedance")
    if interface == "impedance":
        assert (hardware.held["stiffness"][0], hardware.held["damping"][0]) == (400, 30)


def test_a_trajectory_controller_and_a_gripper_with_its_own_driver_name_and_sign(
    start, client, tmp_path
):
    arm, gripper = MockHardware(client.node, START), MockHardware(client.node, {"jaw": 0.04})
    arm.trajectory("/arm/joint_trajectory", ARM, release="humble")
    gripper.forward("/gripper/commands", ["jaw"])
    robot = {
        "joints": {"finger": {"name": "jaw", "sign": -1, "offset": 0.04}},
        "command": [
            {"interface": "trajectory", "topic": "/arm/joint_trajectory"},
            {"interface": "forward", "topic": "/gripper/commands", "joints": ["jaw"]},
        ],
    }
    spec = {"joints": [*ARM, "finger"], "default_position": [*HOME.tolist(), 0]}
    policy = linear(np.zeros((7, 7)), [*SHIFT, 0.03])
    graph = start(
        "up", deploy(tmp_path, robot, policy, arm_with_finger(tmp_path), **spec), "--autostart"
    )
    graph.until(lambda: np.allclose([*arm.at(ARM), *gripper.position], [*(HOME + SHIFT), 0.01]))
    assert arm.complaints == gripper.complaints == []


@pytest.mark.parametrize("field", ["velocity", "effort"])
@pytest.mark.core
def test_a_forward_controller_with_no_timeout_is_stopped_for_a_dead_guard(
    start, client, tmp_path, field
):
    hardware = MockHardware(client.node, START)
    hardware.forward("/arm/commands", ORDER, field)
    command = {"interface": "forward", "topic": "/arm/commands", "joints": ORDER, "field": field}
    policy = linear(np.zeros((6, 6)), SHIFT / 20)
    deployment = deploy(tmp_path, {"command": command}, policy, action={"kind": f"joint_{field}"})
    graph = start("up", deployment, "--autostart")
    speeds = (SHIFT / 20)[[ARM.index(name) for name in hardware.names]]
    graph.until(lambda: np.allclose(hardware.velocity, speeds))
    nodes = graph.nodes()
    if field == "effort":
        # As when a machine shuts down: a watchdog that gets SIGTERM must outlast the motion.
        os.kill(nodes["watchdog"], signal.SIGTERM)
    os.kill(nodes["guard"], signal.SIGKILL)
    graph.until(lambda: not hardware.velocity.any())
    assert hardware.complaints == []


def test_a_slow_simulator_sets_the_policys_rate_and_its_pause_is_a_fault(start, client, tmp_path):
    """On wall time its joint states would be too slow to enable."""
    hardware = MockHardware(client.node, START, time_rate=0.3)
    hardware.joint_state("/joint_command", ARM)
    graph = start("up", deploy(tmp_path, {}), "--autostart", "--use-sim-time")
    graph.until_state("active")
    steps, commands = hardware.steps, hardware.received
    graph.until(lambda: hardware.steps > steps + 100)
    assert 0 < hardware.received - commands < 0.7 * (hardware.steps - steps)
    assert graph.states[-1] == "active"
    hardware.timer.cancel()
    graph.until(lambda: graph.values("guard").get("fault") == "stale_joint_state")


def test_a_dry_run_shows_every_kind_of_input_and_commands_nothing(start, client, tmp_path):
    hardware, node = MockHardware(client.node, START), client.node
    hardware.joint_state("/joint_command", ARM)
    camera = node.create_publisher(CompressedImage, "/image/compressed", qos_profile_sensor_data)
    joystick = node.create_publisher(TwistStamped, "/cmd_vel", 1)
    red = cv2.imencode(".png", np.full((48, 64, 3), [0, 0, 255], np.uint8))[1].tobytes()
    twist = TwistStamped()
    twist.twist.angular.z = 0.25
    node.create_timer(0.05, lambda: camera.publish(CompressedImage(format="png", data=red)))
    node.create_timer(0.05, lambda: joystick.publish(twist))
    image = {"term": "image", "width": 1, "height": 1, "channels": "rgb", "axes": "hwc"}
    terms = ["joint_position_relative", "velocity_command", image]
    policy = linear(np.zeros((6, 12)), 0.5)
    graph = start(
        "up",
        deploy(tmp_path, {"camera": "/image/compressed"}, policy, observations=terms),
        "--dry-run",
    )
    shown = [
        "0.050 0.050 0.050",
        "0.000 0.000 0.250",
        "1.000 0.000 0.000",
        "2.000    2.500 position",
    ]
    graph.until(lambda: all(values in graph.output for values in shown))
    assert (node.count_publishers("/joint_command"), hardware.received) == (0, 0)
    assert graph.end() == 0
