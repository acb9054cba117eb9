"""Sending a command to the robot, for the guard and the watchdog alike."""

import time

from sim2real_ros.control.setup import Setup
from sim2real_ros.nodes import convert, topics
from sim2real_ros.nodes.interfaces import make_interfaces
from sim2real_ros.nodes.shell import Shell
from sim2real_ros.nodes.silence import explain_no_listener
from sim2real_ros.nodes.topics import NEWEST, Topic
from sim2real_ros.robot.signals import JointTargets


class Sender:
    def __init__(self, node: Shell, setup: Setup) -> None:
        self._node, self._setup = node, setup
        self._interfaces = make_interfaces(setup)
        self._publishers = [
            {
                name: node.advertise(Topic(name, interface.message_type, NEWEST))
                for name in interface.outlet.settings.all_topics
            }
            for interface in self._interfaces
        ]
        self._copy = node.advertise(topics.COMMAND_COPY)

    def send(self, targets: JointTargets) -> None:
        setup = self._setup
        stamp = time.time_ns() if targets.stamp is None else targets.stamp
        command = setup.wiring.to_driver(setup.bundle.servo.command(targets))
        for interface, publishers in zip(self._interfaces, self._publishers, strict=True):
            for name, message in interface.encode(
                command.of(interface.outlet.indices), stamp
            ).items():
                publishers[name].publish(message)
        self._copy.publish(convert.from_targets(targets, stamp, setup))

    def unheard(self) -> list[str]:
        """A line for each command topic that no driver listens to."""
        return [
            explain_no_listener(self._node, publisher.topic_name, publisher.msg_type)
            for publishers in self._publishers
            for publisher in publishers.values()
            if not publisher.get_subscription_count()
        ]
