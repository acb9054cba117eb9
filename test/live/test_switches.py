"""The guard's subscriptions to an e-stop whose publisher comes and goes."""

import subprocess
import sys

import pytest
import rclpy
from live_graph import TIMEOUT
from rclpy.qos import DurabilityPolicy, QoSProfile
from rclpy.signals import SignalHandlerOptions
from std_msgs.msg import Bool

from sim2real_ros.ros.executor import SweepingExecutor
from sim2real_ros.ros.guard.switches import subscribe_to_switches
from sim2real_ros.ros.node import OK, BaseNode
from sim2real_ros.runtime.guard_events import EstopLost, EstopSignal

pytestmark = pytest.mark.live
RELEASED, LOST = EstopSignal("/red", pressed=False), EstopLost("/red")
BUTTON_WITH_A_LEASE = """
import rclpy
from rclpy.duration import Duration
from rclpy.qos import DurabilityPolicy, LivelinessPolicy, QoSProfile
from std_msgs.msg import Bool

rclpy.init()
node = rclpy.create_node("button")
qos = QoSProfile(
    depth=1,
    durability=DurabilityPolicy.TRANSIENT_LOCAL,
    liveliness=LivelinessPolicy.AUTOMATIC,
    liveliness_lease_duration=Duration(seconds=1),
)
node.create_publisher(Bool, "/red", qos).publish(Bool(data=False))
rclpy.spin(node)
"""


class SwitchNode(BaseNode):
    sweeps = True

    def __init__(self):
        super().__init__("guard")
        self.events = []
        subscribe_to_switches(self, ["/red"], None, self.events.append)

    def status(self):
        return OK, "testing", {}


@pytest.fixture
def guard(client):
    rclpy.init(args=[], signal_handler_options=SignalHandlerOptions.NO)
    node = SwitchNode()
    executor = SweepingExecutor(node.urgent)
    executor.add_node(node)

    def receives(event, seconds=TIMEOUT):
        node.events.clear()
        return client.wait(lambda: executor.spin_once(0.01) or event in node.events, seconds)

    node.receives = receives
    yield node
    node.destroy_node()
    rclpy.shutdown()


def test_a_button_that_publishes_once_is_lost_only_when_it_leaves(client, guard):
    latched = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
    for _ in range(2):
        button = client.node.create_publisher(Bool, "/red", latched)
        button.publish(Bool(data=False))
        assert guard.receives(RELEASED)
        assert not guard.receives(LOST, 0.5)
        client.node.destroy_publisher(button)
        assert guard.receives(LOST)


def test_a_killed_button_is_lost_at_the_end_of_its_lease_while_it_is_still_in_the_graph(guard):
    with subprocess.Popen([sys.executable, "-c", BUTTON_WITH_A_LEASE]) as button:
        try:
            assert guard.receives(RELEASED)
            assert not guard.receives(LOST, 1.5)
        finally:
            button.kill()
    assert guard.receives(LOST)
    assert guard.count_publishers("/red") == 1
