"""Mocks of ros2_control's controllers, with the quirks of the real ones.

They share no code with the runtime's interfaces. `complaints` lists what a real one would have
rejected, or passed on to its hardware with harm.
"""

from contextlib import contextmanager

import numpy as np
import pinocchio as pin
import rclpy
from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue
from geometry_msgs.msg import PoseStamped
from lifecycle_msgs.msg import State, TransitionEvent
from policies import COBOT
from rclpy.qos import qos_profile_sensor_data
from rclpy.time import Time
from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import JointState
from std_msgs.msg import Float64MultiArray
from trajectory_controller import TrajectorySampler, trajectory_complaint
from trajectory_msgs.msg import JointTrajectory

STEP = 0.01  # s
FAST_CYCLE = 0.002  # s


@contextmanager
def publish_joint_states(node, names, position):
    """Publish one joint state at 50 Hz, as a robot at rest would."""
    publisher = node.create_publisher(JointState, "/joint_states", 1)
    message = JointState(name=names, position=position.tolist(), velocity=[0.0] * len(names))
    timer = node.create_timer(0.02, lambda: publisher.publish(message))
    yield
    node.destroy_timer(timer)
    node.destroy_publisher(publisher)


class MockHardware:
    """Joints that follow their commands at once. Each controller method attaches that controller.

    Its joint states have their own order, an extra joint, and NaN efforts. A joint that is given
    positions reports no velocity. With `calculate_dynamics` it reports each step as made within one
    2 ms cycle, as mock_components does at 500 Hz.
    """

    def __init__(self, node, start, reliable=True, time_rate=None, topic="/joint_states"):
        """With a `time_rate` it is a simulator, whose /clock runs at that fraction of wall time."""
        self.calculate_dynamics = False
        self._updates = []
        self.node = node
        self.complaints = []
        self.received = 0
        self._subscriptions = []
        self.names = sorted(start)
        self.position = np.array([start[name] for name in self.names], dtype=float)
        self.velocity = np.zeros(len(start))
        self._published = self.position.copy()
        qos = 1 if reliable else qos_profile_sensor_data
        self._publisher = node.create_publisher(JointState, topic, qos)
        self._clock = time_rate and node.create_publisher(Clock, "/clock", 1)
        self.steps = 0
        self.timer = node.create_timer(STEP / (time_rate or 1), self._publish)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.node.destroy_timer(self.timer)
        self.node.destroy_publisher(self._publisher)
        for subscription in self._subscriptions:
            self.node.destroy_subscription(subscription)

    def _publish(self):
        self.steps += 1
        for update in self._updates:
            update()
        stepped = (self.position - self._published) / FAST_CYCLE * self.calculate_dynamics
        self.position += STEP * self.velocity
        self._published = self.position.copy()
        message = JointState(name=["wheel", *self.names], position=[7.0, *self.position.tolist()])
        message.effort = [float("nan")] * len(message.name)
        message.velocity = [0.0, *(self.velocity + stepped).tolist()]
        message.header.stamp = self.node.get_clock().now().to_msg()
        if self._clock:
            message.header.stamp = Time(seconds=self.steps * STEP).to_msg()
            self._clock.publish(Clock(clock=message.header.stamp))
        self._publisher.publish(message)

    def at(self, names):
        return self.position[[self.names.index(name) for name in names]]

    def write(self, field, names, values):
        self.received += 1
        if len(names) != len(values) or not np.isfinite(values).all():
            self.complaints.append(f"{field} {list(values)} for {names}")
            return
        # Against viscous friction, an effort also sets a speed, which nothing times out.
        state = self.position if field == "position" else self.velocity
        state[[self.names.index(name) for name in names]] = values

    def subscribe(self, kind, topic, callback):
        self._subscriptions.append(self.node.create_subscription(kind, topic, callback, 1))

    def joint_state(self, topic, joints):
        def on_command(message):
            other_fields = len(message.velocity) + len(message.effort)
            if sorted(message.name) != sorted(joints) or other_fields:
                self.complaints.append("Isaac Sim takes one kind of command a joint")
            self.write("position", message.name, message.position)

        self.subscribe(JointState, topic, on_command)

    def forward(self, topic, joints, field="position"):
        self.subscribe(
            Float64MultiArray, topic, lambda array: self.write(field, joints, array.data)
        )

    def trajectory(self, topic, joints, release="jazzy"):
        sampler = TrajectorySampler(release, STEP)

        def on_command(message):
            if complaint := trajectory_complaint(message, joints):
                self.complaints.append(complaint)
            else:
                sampler.receive(message)

        def update():
            if sampler.message:
                names = sampler.message.joint_names
                self.write("position", names, sampler.update(self.at(names)))

        self._updates.append(update)
        self.subscribe(JointTrajectory, topic, on_command)

    def pose(self, topic, joints):
        model = pin.buildModelFromUrdf(str(COBOT))
        data, tool, order = model.createData(), model.getFrameId("tool"), list(model.names[1:])

        def on_command(message):
            if message.header.frame_id != "base_link":
                self.complaints.append(f"a target in '{message.header.frame_id}'")
            p, o, q = message.pose.position, message.pose.orientation, self.at(order)
            target = pin.XYZQUATToSE3(np.array([p.x, p.y, p.z, o.x, o.y, o.z, o.w]))
            for _ in range(3):
                pin.framesForwardKinematics(model, data, q)
                error = pin.log6(data.oMf[tool].actInv(target)).vector
                q = q + np.linalg.solve(pin.computeFrameJacobian(model, data, q, tool), error)
            self.write("position", order, q)

        self.subscribe(PoseStamped, topic, on_command)

    def impedance(self, topics, joints):
        """Each command interface starts at zero, and the motors act on whatever they hold."""
        self.held = {quantity: np.zeros(len(joints)) for quantity in topics}

        def on_command(quantity, array):
            self.held[quantity] = np.array(array.data)
            if self.held["stiffness"].any():
                if not self.held["position"].any():
                    self.complaints.append("stiffness before a position: a leap to zero")
                self.write("position", joints, self.held["position"])

        for quantity, topic in topics.items():
            self.subscribe(Float64MultiArray, topic, lambda array, q=quantity: on_command(q, array))


class MockController:
    """A forward position controller as the graph shows it: a node with a topic and parameters.

    It subscribes while it is inactive too. Its manager reports its state on /diagnostics.
    """

    def __init__(self, client, hardware, joints, state="active", name="arm_controller"):
        self._executor, self.state = client.executor, state
        self.received = []
        self.node = node = rclpy.create_node(name, context=client.node.context)
        node.declare_parameters("", [("joints", joints), ("interface_name", "position")])
        self._transitions = node.create_publisher(TransitionEvent, "~/transition_event", 10)
        diagnostics = node.create_publisher(DiagnosticArray, "/diagnostics", 1)

        def report():
            values = [KeyValue(key=f"{name}.state", value=self.state)]
            status = DiagnosticStatus(name="manager: Controllers Activity", values=values)
            diagnostics.publish(DiagnosticArray(status=[status]))

        def on_command(array):
            self.received.append(np.array(array.data))
            if self.state == "active":
                hardware.write("position", joints, array.data)

        node.create_timer(0.1, report)
        node.create_subscription(Float64MultiArray, "~/commands", on_command, 1)
        self._executor.add_node(node)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._executor.remove_node(self.node)
        self.node.destroy_node()

    def switch(self, state):
        self.state = state
        self._transitions.publish(TransitionEvent(goal_state=State(label=state)))
