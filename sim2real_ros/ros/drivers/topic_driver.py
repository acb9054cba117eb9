"""The driver for robots on ROS topics, such as those of ros2_control or Isaac Sim."""

import socket
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

from rclpy.qos import QoSProfile
from rclpy.serialization import deserialize_message
from sensor_msgs.msg import JointState
from typing_extensions import override

from sim2real_ros.config.loaded import LoadedDeployment
from sim2real_ros.core.errors import InputError, printable
from sim2real_ros.robot.joint_mapping import DriverState, JointStateAssembler
from sim2real_ros.robot.servo import JointCommand
from sim2real_ros.robot.signals import JointTargets
from sim2real_ros.ros import topic_problems
from sim2real_ros.ros.cdr import PREAMBLE_BYTES, JointReader
from sim2real_ros.ros.drivers.base import Driver
from sim2real_ros.ros.drivers.controller_watch import POLL_SECONDS, ControllerWatch
from sim2real_ros.ros.drivers.gripper_action import ActionWatch, GripperGoals, serve_goals
from sim2real_ros.ros.drivers.interfaces import (
    GripperInterface,
    Interface,
    group_by_topic,
    make_interfaces,
)
from sim2real_ros.ros.isolation import claim_name
from sim2real_ros.ros.node import BaseNode
from sim2real_ros.ros.topics import RECORDED, SENSOR, SHARED_COMMANDS, SHARED_SENSOR, Topic
from sim2real_ros.runtime.profiles import ProfileRegistry

_PUBLISHER_CHECK_SECONDS = 0.25
# This many sent commands are kept for each topic, to distinguish them from another program's.
_REMEMBERED_COMMANDS = 64


class TopicDriver(Driver):
    """Subscribes to `robot.joint_states` and commands the topics and actions of `robot.command`.

    It has no start-up sequence and resends nothing, since a ROS controller holds its last command.
    """

    def __init__(self, node: BaseNode, loaded: LoadedDeployment) -> None:
        super().__init__(node, loaded)
        self._joint_topic = loaded.deployment.robot.joint_states
        self._claims: list[socket.socket] = []
        self._assembler = loaded.make_assembler()
        self._interfaces: list[Interface] = []
        self._command_topics: dict[str, _CommandTopic] = {}
        self._grippers: list[GripperGoals] = []
        self._watches: dict[str, ControllerWatch] = {}

    @override
    def receive(
        self,
        assembler: JointStateAssembler,
        on_joint_state: Callable[[DriverState], object],
        urgent: bool = True,
    ) -> None:
        self._assembler = assembler
        self._joint_states = _JointStateTopic(
            self._node, self._joint_topic, assembler, on_joint_state, urgent
        )

    @override
    def joint_state_problem(self) -> str | None:
        problem = self._joint_states.problem()
        return problem and printable(problem)

    @override
    def claim(self) -> None:
        names = self._loaded.deployment.robot.command_topics
        self._claims = [claim_name(self._node.resolve_topic_name(name)) for name in names]

    @override
    def open_commands(self, on_foreign_command: Callable[[str], object] | None = None) -> None:
        every = make_interfaces(self._loaded)
        actions = [interface for interface in every if isinstance(interface, GripperInterface)]
        self._grippers = [GripperGoals(self._node, x, on_foreign_command) for x in actions]
        self._interfaces = [interface for interface in every if interface not in actions]
        self._command_topics = {
            name: _CommandTopic(self._node, name, interfaces, on_foreign_command)
            for name, interfaces in group_by_topic(self._interfaces).items()
        }

    @override
    def watch_controllers(self, on_change: Callable[[str, bool], object]) -> None:
        subscribe = partial(self._node.subscribe, urgent=False)
        self._watches = {
            name: ControllerWatch(self._node, subscribe, name, interfaces, partial(on_change, name))
            for name, interfaces in group_by_topic(self._interfaces).items()
        }
        for goals in self._grippers:
            name = goals.interface.topic
            report = partial(on_change, name)
            self._watches[name] = ActionWatch(self._node, subscribe, goals.interface, report, goals)
        self._node.every(POLL_SECONDS, self._poll_controllers)

    def _poll_controllers(self) -> None:
        for watch in self._watches.values():
            watch.poll()
            if note := watch.note():
                self._node.get_logger().warning(note, once=True)

    @override
    def send(self, targets: JointTargets, profiles: ProfileRegistry) -> int:
        limits = profiles.limits(targets.profile) or self._loaded.limits
        stamp = self._node.get_clock().now().nanoseconds if targets.stamp is None else targets.stamp
        command = self._assembler.to_driver(limits.servo.command(targets))
        for interface in self._interfaces:
            interface.period, interface.command_period = limits.period, limits.command_period
            messages = interface.serialise(interface.channel.select(command), stamp)
            for name, content in messages.items():
                self._command_topics[name].publish(content)
        for goals in self._grippers:
            channel = goals.interface.channel
            goals.interface.effort_limit = float(limits.effort[channel.indices[0]])
            goals.send(channel.select(command), stamp)
        return stamp

    @override
    def command_problems(self) -> list[str]:
        unmatched = [topic.problem() for topic in self._command_topics.values()]
        unmatched += [goals.problem() for goals in self._grippers]
        problems = unmatched if any(unmatched) else [w.problem() for w in self._watches.values()]
        return [printable(problem) for problem in problems if problem]

    @override
    def record(self, write: Callable[[Topic, bytes], object]) -> None:
        topic = Topic(self._joint_topic, JointState, RECORDED)
        self._node.subscribe(topic, partial(write, topic), raw=True)
        self._sensors.record(write, self._joint_topic)

    @override
    def close(self) -> None:
        self._sensors.close()
        for claim in self._claims:
            claim.close()


def receive_commands(
    node: BaseNode,
    loaded: LoadedDeployment,
    initial: JointCommand,
    on_command: Callable[[JointCommand], object],
) -> None:
    """Subscribe to the command topics as the robot's controllers would, for the simulator.

    After each message, `on_command` gets the command that all joints now hold, starting from
    `initial`. Both are in the model's convention. An unusable message changes nothing.
    """
    held = loaded.joint_mapping.to_driver(initial)

    def on_message(interface: Interface, topic: str, message: Any) -> None:
        nonlocal held
        channel = interface.channel
        with suppress(InputError):
            decoded = interface.decode(topic, message, channel.select(held))
            held = channel.merge(held, decoded) if decoded.finite else held
        on_command(loaded.joint_mapping.from_driver(held))

    for interface in make_interfaces(loaded, simulated=True):
        if isinstance(interface, GripperInterface):
            serve_goals(node, interface, partial(on_message, interface, interface.topic))
            continue
        for name in interface.channel.settings.all_topics:
            topic = Topic(name, interface.message_type, SHARED_COMMANDS)
            node.subscribe(topic, partial(on_message, interface, name))


class _JointStateTopic:
    """The subscription to joint states. Its queue holds one, until a second publisher appears."""

    def __init__(
        self,
        node: BaseNode,
        name: str,
        assembler: JointStateAssembler,
        callback: Callable[[DriverState], object],
        urgent: bool,
    ) -> None:
        self._node = node
        self._name = name
        self._assembler = assembler
        self._callback = callback
        self._reader = JointReader()
        self._received_at = time.monotonic()
        topic = Topic(name, JointState, SENSOR)
        self._subscription = node.subscribe(topic, self._on_message, raw=True, urgent=urgent)
        self._replaced_subscription: Any = None
        self._publisher_check = node.every(_PUBLISHER_CHECK_SECONDS, self._deepen_queue_if_shared)

    def problem(self) -> str | None:
        """Explain why joint states are overdue, or which joints they lack."""
        name, assembler = self._subscription.topic_name, self._assembler
        if time.monotonic() - self._received_at >= topic_problems.OVERDUE_SECONDS:
            return topic_problems.explain_silence(self._node, name, [JointState])
        missing = assembler.missing_joints(self._received_at) if assembler.shared else []
        if not missing:
            return None
        return topic_problems.explain_missing_joints(name, missing, sorted(assembler.unknown_names))

    def _on_message(self, content: bytes) -> None:
        self._received_at = time.monotonic()
        self._callback(self._reader.read(content))

    def _deepen_queue_if_shared(self) -> None:
        """In a queue of one, each publisher's message would push out another's."""
        if self._assembler.shared or self._node.count_publishers(self._subscription.topic_name) > 1:
            self._publisher_check.cancel()
            self._replaced_subscription = self._subscription
            topic = Topic(self._name, JointState, SHARED_SENSOR)
            self._subscription = self._node.subscribe(topic, self._on_shared_message, raw=True)

    def _on_shared_message(self, content: bytes) -> None:
        # The first subscription lasts until now, so that discovery of the second leaves no gap.
        if self._replaced_subscription:
            self._node.destroy_subscription(self._replaced_subscription)
            self._replaced_subscription = None
        self._on_message(content)


class _CommandTopic:
    """The publisher on one command topic, which can also detect other programs' commands there.

    Detection goes by messages: an idle publisher is harmless, and a dead one lingers in the graph.
    """

    def __init__(
        self,
        node: BaseNode,
        name: str,
        interfaces: list[Interface],
        on_foreign_command: Callable[[str], object] | None,
    ) -> None:
        self._node = node
        self._interfaces = interfaces
        self._type = interfaces[0].message_type
        self._sent = deque[bytes](maxlen=_REMEMBERED_COMMANDS)
        # The queue has room for the newest message of each interface that shares the topic.
        self._publisher = node.advertise(Topic(name, self._type, QoSProfile(depth=len(interfaces))))
        if on_foreign_command:
            callback = partial(self._check_writer, partial(on_foreign_command, name))
            node.subscribe(Topic(name, self._type, SHARED_SENSOR), callback, raw=True)

    def publish(self, content: bytes) -> None:
        """Publish a serialised command."""
        self._publisher.publish(content)
        self._sent.appendleft(content[PREAMBLE_BYTES:])

    def problem(self) -> str | None:
        """Explain that the publisher has matched no subscriber but guards, if that is so."""
        name = self._publisher.topic_name
        subscribers = self._node.get_subscriptions_info_by_topic(name)
        # This guard subscribes too, and so does a killed one that lingers in the graph.
        guards = sum(other.node_name == self._node.get_name() for other in subscribers)
        if self._publisher.get_subscription_count() > max(guards, 1):
            return None
        return topic_problems.explain_no_subscriber(self._node, name, self._type)

    def _check_writer(self, on_foreign_command: Callable[[], object], content: bytes) -> None:
        # The middleware may rewrite a message's preamble, and pad its end.
        if any(content.startswith(sent, PREAMBLE_BYTES) for sent in self._sent):
            return
        message = deserialize_message(content, self._type)
        if any(interface.competes(message) for interface in self._interfaces):
            on_foreign_command()
