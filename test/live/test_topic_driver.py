"""The `Driver` interface, on the topic driver in a node of this process."""

from dataclasses import replace

import numpy as np
import pytest
import rclpy
from builtin_interfaces.msg import Time
from geometry_msgs.msg import PoseStamped, TransformStamped
from live_graph import TIMEOUT
from mock_hardware import MockHardware
from policies import ARM, HOME, still_arm
from rclpy.serialization import deserialize_message, serialize_message
from rclpy.signals import SignalHandlerOptions
from sensor_msgs.msg import FluidPressure, JointState
from std_msgs.msg import Header

from sim2real_ros.api import InputError, SensorKind
from sim2real_ros.config.loaded import load_deployment
from sim2real_ros.inputs.pose_sensor import PoseSensor
from sim2real_ros.recording.message_codec import TYPE_STORE
from sim2real_ros.robot.signals import JointTargets
from sim2real_ros.ros.drivers.registry import make_driver
from sim2real_ros.ros.executor import SweepingExecutor
from sim2real_ros.ros.message_types import message_definition, type_name
from sim2real_ros.ros.node import OK, BaseNode
from sim2real_ros.ros.tf_message import TYPE_HASH, tf_message_class
from sim2real_ros.ros.topics import LATCHED
from sim2real_ros.runtime.profiles import ProfileRegistry

pytestmark = pytest.mark.live


class Pressure(SensorKind):
    message_types = ("sensor_msgs/msg/FluidPressure",)

    def decode(self, message):
        if message.fluid_pressure < 0:
            raise InputError("its pressure is negative")
        return np.array([message.fluid_pressure])

    def encode(self, reading):
        return {"fluid_pressure": reading[0]}

    def blank(self):
        return np.zeros(1)


class DriverNode(BaseNode):
    def status(self):
        return OK, "testing", {}


class Connection:
    """A driver in its own node, a mock robot in the test's node, and a pressure sensor."""

    def __init__(self, client, node, loaded):
        self.client = client
        self.node = node
        self.loaded = loaded
        self.driver = make_driver(node, loaded)
        self.hardware = MockHardware(client.node, dict(zip(ARM, HOME, strict=True)))
        self.pressure = 2.5
        sensor = client.node.create_publisher(FluidPressure, "/pressure", 1)
        client.node.create_timer(
            0.02, lambda: sensor.publish(FluidPressure(fluid_pressure=self.pressure))
        )
        self._executor = SweepingExecutor(None)
        self._executor.add_node(node)

    def until(self, condition):
        def spin_and_check():
            self._executor.spin_once(0.001)
            return condition()

        assert self.client.wait(spin_and_check, TIMEOUT)


@pytest.fixture
def connection(client, tmp_path):
    loaded = load_deployment(still_arm(tmp_path))
    sensors = {
        "pressure": Pressure(kind="test.pressure", topic="/pressure"),
        "cube": PoseSensor(kind="pose", topic="/cube"),
    }
    loaded = replace(loaded, deployment=loaded.deployment.model_copy(update={"sensors": sensors}))
    rclpy.init(args=[], signal_handler_options=SignalHandlerOptions.NO)
    node = DriverNode("guard")
    yield Connection(client, node, loaded)
    node.destroy_node()
    rclpy.shutdown()


def test_a_sensor_is_decoded_by_its_kind_and_a_refused_message_is_reported(connection):
    driver, readings, states = connection.driver, [], []
    driver.receive_sensors(["pressure"], lambda name, value, _: readings.append((name, *value)))
    driver.receive(connection.loaded.make_assembler(), states.append)
    connection.until(lambda: readings and states and not driver.input_problems())
    assert readings[-1] == ("pressure", 2.5)
    assert set(ARM) < set(states[-1].names)
    connection.pressure = -1.0
    refusal = "a message on /pressure was refused, as its pressure is negative"
    connection.until(lambda: refusal in driver.input_problems())
    connection.pressure = 3.0
    connection.until(lambda: not driver.input_problems())
    assert {value for _, value in readings} == {2.5, 3.0}


def test_the_recorder_gets_joint_states_and_sensors_that_no_policy_uses(connection):
    messages = {}

    def write(topic, content):
        messages[topic.name] = deserialize_message(content, topic.type)

    connection.driver.record(write)
    connection.until(lambda: len(messages) == 2)
    assert messages["/pressure"].fluid_pressure == 2.5
    assert set(ARM) < set(messages["/joint_states"].name)


def test_a_pose_in_another_frame_is_placed_by_tf_which_is_recorded(connection):
    driver, node, poses, recorded = connection.driver, connection.client.node, [], {}

    def transform(parent, child, x, seconds=0):
        header = Header(stamp=Time(sec=seconds), frame_id=parent)
        entry = TransformStamped(header=header, child_frame_id=child)
        entry.transform.translation.x = x
        return entry

    def publish(publisher, *entries):
        message = TYPE_STORE.types["tf2_msgs/msg/TFMessage"]
        stored = [
            TYPE_STORE.deserialize_cdr(serialize_message(x), type_name(type(x))) for x in entries
        ]
        publisher.publish(bytes(TYPE_STORE.serialize_cdr(message(stored), message.__msgtype__)))

    static = node.create_publisher(tf_message_class(), "/tf_static", LATCHED)
    publish(static, transform("head", "camera", 0.5))
    moving = node.create_publisher(tf_message_class(), "/tf", 1)
    cube = node.create_publisher(PoseStamped, "/cube", 1)

    def publish_streams():
        publish(moving, *(transform("gripper", "head", x, round(x)) for x in (1.0, 5.0)))
        cube.publish(PoseStamped(header=Header(stamp=Time(sec=2), frame_id="camera")))

    node.create_timer(0.02, publish_streams)
    driver.receive_sensors(["cube"], lambda _, pose, stamp: poses.append((pose, stamp)))
    driver.record(lambda topic, content: recorded.update({topic.name: topic.type}))
    connection.until(lambda: poses and {"/tf", "/tf_static"} < set(recorded))
    pose, stamp = poses[0]
    assert (pose.frame, stamp) == ("camera", 2 * 10**9)
    assert pose.placement == ("gripper", [2.5, 0, 0, 0, 0, 0, 1], False)
    assert "MSG: geometry_msgs/Quaternion" in message_definition(recorded["/tf"])
    assert TYPE_STORE.hash_rihs01(type_name(recorded["/tf"])) == f"RIHS01_{TYPE_HASH}"


def test_commands_reach_the_robot_and_only_another_programs_are_reported(connection):
    driver, hardware, foreign = connection.driver, connection.hardware, []
    driver.open_commands(foreign.append)
    assert "no driver listens to /joint_command" in driver.command_problems()[0]
    hardware.joint_state("/joint_command", ARM)
    connection.until(lambda: not driver.command_problems())
    profiles, targets = ProfileRegistry(connection.loaded), JointTargets(7, HOME + 0.1)
    connection.until(lambda: driver.send(targets, profiles) == 7 and hardware.received > 10)
    np.testing.assert_allclose(hardware.at(ARM), HOME + 0.1)
    assert foreign == []
    other = connection.client.node.create_publisher(JointState, "/joint_command", 1)
    connection.until(lambda: other.publish(JointState(name=ARM, position=HOME.tolist())) or foreign)
    assert foreign[0] == "/joint_command"


def test_a_program_that_only_watches_the_commands_is_no_driver(connection):
    driver, node = connection.driver, connection.client.node
    driver.open_commands(print)
    driver.watch_controllers(print)
    names = ["_ros2cli_4242", "rosbag2_recorder"]
    observers = [rclpy.create_node(name, context=node.context) for name in names]
    for observer in observers:
        observer.create_subscription(JointState, "/joint_command", lambda _: None, 1)
    connection.until(lambda: set(names) < set(connection.node.get_node_names()))
    connection.until(lambda: connection.node.count_subscribers("/joint_command") == 3)
    connection.until(lambda: "no driver listens" in str(driver.command_problems()))
    connection.hardware.joint_state("/joint_command", ARM)
    connection.until(lambda: not driver.command_problems())
    for observer in observers:
        observer.destroy_node()


def test_a_claim_excludes_other_guards_until_the_driver_is_closed(connection):
    second = make_driver(connection.client.node, connection.loaded)
    connection.driver.claim()
    with pytest.raises(
        InputError, match="another guard on this machine already has /joint_command"
    ):
        second.claim()
    connection.driver.close()
    second.claim()
    second.close()
