"""Subscribing to the robot's sensors and the policy's inputs, and turning them into signals."""

import time
from collections import deque
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from importlib import import_module
from typing import Any

from rclpy.qos import QoSProfile
from rclpy.serialization import deserialize_message
from sensor_msgs.msg import JointState

from sim2real_ros.config.loaded import LoadedDeployment
from sim2real_ros.core.errors import InputError, printable
from sim2real_ros.inputs.built_in import MESSAGE_TYPES, READERS, stamp_of
from sim2real_ros.robot.joint_mapping import JointStateAssembler
from sim2real_ros.robot.signals import JointTargets
from sim2real_ros.ros import topics
from sim2real_ros.ros.cdr import QUICK_READERS, JointReader, TargetCodec
from sim2real_ros.ros.drivers.interfaces import Interface, make_interfaces
from sim2real_ros.ros.drivers.matched_subscription import MatchedSubscription
from sim2real_ros.ros.node import BaseNode
from sim2real_ros.ros.topic_problems import (
    explain_missing_joints,
    explain_no_subscriber,
    explain_silence,
)
from sim2real_ros.ros.topics import SENSOR, SHARED_SENSOR, Topic
from sim2real_ros.runtime.profiles import ProfileRegistry


def _imported(type_name: str) -> Any:
    package, _, name = type_name.split("/")
    return getattr(import_module(f"{package}.msg"), name)


TYPES = {source: tuple(map(_imported, names)) for source, names in MESSAGE_TYPES.items()}
# These come when someone has something to say, and are not missed when they pause.
_OCCASIONAL = ("goal", "velocity")
# A source that has not been heard for this long (s) is reported.
OVERDUE_SECONDS = 2.0


class Receiver:
    def __init__(
        self,
        node: BaseNode,
        loaded: LoadedDeployment,
        sources: Iterable[str],
        assembler: JointStateAssembler,
        deliver: Callable[[str, Any, int], object],
        urgent: bool = True,
    ) -> None:
        """`deliver` is given each message's source, value and stamp, and may raise InputError.

        Joint states are always among the sources; it must add them to the `assembler`. Unless they
        are `urgent`, only the newest is taken at each sweep, as long as they have one publisher.
        """
        self._node, self._deliver = node, deliver
        self._topics: dict[str, str] = {}
        self._assembler = assembler
        self._refusals: dict[str, str] = {}
        self._heard = {"joints": time.monotonic()}
        self._resolved: dict[str, str] = {}
        self._own = {name: loaded.sources[name] for name in sources}
        self.add_sources(self._own)
        # Last, so that of messages that wait together the one that starts a tick is taken last.
        self._joint_topic = loaded.deployment.robot.joint_states
        self._joints = node.subscribe(
            Topic(self._joint_topic, JointState, SENSOR), self._on_joints, True, urgent
        )
        self._reader = JointReader()
        self._shallow: Any = None
        self._deepen = node.every(0.25, self._make_room)

    def add_sources(self, sources: Mapping[str, str]) -> None:
        for name, topic in sources.items():
            if name not in self._topics:
                self._topics[name], self._heard[name] = topic, time.monotonic()
                self._resolved[name] = self._node.resolve_topic_name(topic)
                raw = name in QUICK_READERS
                MatchedSubscription(
                    self._node, topic, TYPES[name], SENSOR, self._handler(name), raw
                )

    def silence_reason(self, name: str) -> str | None:
        """Why that source is overdue, if it is."""
        if time.monotonic() - self._heard[name] < OVERDUE_SECONDS:
            return None
        if name == "joints":
            return explain_silence(self._node, self._joints.topic_name, [JointState])
        return explain_silence(self._node, self._resolved[name], TYPES[name])

    def input_problems(self, also: Iterable[str] = ()) -> list[str]:
        """Of the sources that it began with, and `also` of these."""
        steady = [name for name in dict.fromkeys([*self._own, *also]) if name not in _OCCASIONAL]
        found = [
            self.silence_reason("joints") or self._missing_joints(),
            *map(self.silence_reason, steady),
        ]
        return [printable(each) for each in [*found, *self._refusals.values()] if each]

    def _missing_joints(self) -> str | None:
        assembler = self._assembler
        missing = assembler.missing_joints(self._heard["joints"]) if assembler.shared else []
        heard = sorted(assembler.unknown_names)
        return explain_missing_joints(self._joints.topic_name, missing, heard) if missing else None

    def _handler(self, name: str) -> Callable[[Any], None]:
        read = QUICK_READERS.get(name) or (lambda x: (READERS[name](x), stamp_of(x)))

        def receive(message: Any) -> None:
            """A bad message is reported and dropped; it must not end the control loop."""
            self._heard[name] = time.monotonic()
            try:
                self._deliver(name, *read(message))
                self._refusals.pop(name, None)
            except InputError as error:
                refusal = f"a message on {self._topics[name]} was refused, as {error}"
                self._refusals[name] = refusal
                self._node.get_logger().warning(printable(refusal), throttle_duration_sec=5)

        return receive

    def _on_joints(self, content: bytes) -> None:
        self._heard["joints"] = time.monotonic()
        state = self._reader.read(content)
        self._deliver("joints", state, state.stamp)

    def _make_room(self) -> None:
        """In a queue of one, each publisher's message would push out another's."""
        if self._assembler.shared or self._node.count_publishers(self._joints.topic_name) > 1:
            self._deepen.cancel()
            shared = Topic(self._joint_topic, JointState, SHARED_SENSOR)
            self._shallow, self._joints = (
                self._joints,
                self._node.subscribe(shared, self._on_shared, raw=True),
            )

    def _on_shared(self, content: bytes) -> None:
        # Only now, so that a moving robot meets no gap while the new subscription is discovered.
        if self._shallow:
            self._node.destroy_subscription(self._shallow)
            self._shallow = None
        self._on_joints(content)


# Sending a command to the robot, for the guard and the watchdog alike.


_REMEMBERED = 64
# The middleware may rewrite a message's first bytes, and pad its end.
_PREAMBLE = 4


class Sender:
    def __init__(
        self,
        node: BaseNode,
        loaded: LoadedDeployment,
        on_stranger: Callable[[str], object] | None = None,
    ) -> None:
        """`on_stranger` is told the topic of each command that this sender did not send.

        It goes by messages: an idle publisher is harmless, and a dead one lingers in the graph.
        """
        self._node, self._loaded, self._on_stranger = node, loaded, on_stranger
        self._interfaces = make_interfaces(loaded)
        self._owners: dict[str, list[Interface]] = {}
        for interface in self._interfaces:
            for name in interface.outlet.settings.all_topics:
                self._owners.setdefault(name, []).append(interface)
        self._sent = {name: deque[bytes](maxlen=_REMEMBERED) for name in self._owners}
        self._publishers = {}
        for name, owners in self._owners.items():
            kind = owners[0].message_type
            # Room for the newest message of each entry that shares the topic.
            qos = QoSProfile(depth=len(owners))
            self._publishers[name] = node.advertise(Topic(name, kind, qos))
            if on_stranger:
                node.subscribe(
                    Topic(name, kind, SHARED_SENSOR), partial(self._overhear, name), True
                )
        self._codec = TargetCodec(loaded)
        self._copy = node.advertise(topics.COMMAND_COPY)

    def send(self, targets: JointTargets, tunings: ProfileRegistry) -> None:
        loaded, limits = self._loaded, tunings.limits(targets.profile) or self._loaded.limits
        stamp = self._node.get_clock().now().nanoseconds if targets.stamp is None else targets.stamp
        command = loaded.joint_mapping.to_driver(limits.servo.command(targets))
        for interface in self._interfaces:
            interface.period = limits.period
            contents = interface.serialised(command.select(interface.outlet.indices), stamp)
            for name, content in contents.items():
                self._publishers[name].publish(content)
                self._sent[name].appendleft(content[_PREAMBLE:])
        self._copy.publish(self._codec.write(targets, stamp))

    def _overhear(self, name: str, content: bytes) -> None:
        if any(content.startswith(own, _PREAMBLE) for own in self._sent[name]):
            return
        owners = self._owners[name]
        message = deserialize_message(content, owners[0].message_type)
        if self._on_stranger and any(each.competes(message) for each in owners):
            self._on_stranger(name)

    def command_problems(self) -> list[str]:
        """A line for each command topic that no driver listens to."""
        return [
            explain_no_subscriber(self._node, publisher.topic_name, publisher.msg_type)
            for publisher in self._publishers.values()
            if publisher.get_subscription_count() <= self._guards_on(publisher.topic_name)
        ]

    def _guards_on(self, topic: str) -> int:
        """This one, and any that was killed but is still in the graph."""
        listeners = self._node.get_subscriptions_info_by_topic(topic)
        return max(sum(each.node_name == self._node.get_name() for each in listeners), 1)
