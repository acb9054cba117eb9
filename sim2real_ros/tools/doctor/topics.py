"""The checks of the robot's topics. They only subscribe, and command nothing."""

import time
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
from rclpy.serialization import deserialize_message
from std_msgs.msg import Bool

from sim2real_ros.config.loaded import LoadedDeployment
from sim2real_ros.core.errors import InputError
from sim2real_ros.inputs.array_sensor import ArraySensor
from sim2real_ros.inputs.built_in import CAMERA, IMU, JOINTS
from sim2real_ros.policy.loaded_policy import LoadedPolicy
from sim2real_ros.ros import topic_problems
from sim2real_ros.ros.cdr import JointReader
from sim2real_ros.ros.client import GraphClient
from sim2real_ros.ros.dds import enlarge_socket_buffers, make_room_for_images
from sim2real_ros.ros.drivers.controller_watch import POLL_SECONDS, ControllerWatch
from sim2real_ros.ros.drivers.gripper_action import ActionWatch
from sim2real_ros.ros.drivers.interfaces import GripperInterface, group_by_topic, make_interfaces
from sim2real_ros.ros.drivers.matched_subscription import accepted_types, carries_images
from sim2real_ros.ros.message_types import type_name
from sim2real_ros.ros.names import NAMESPACE
from sim2real_ros.ros.topics import NEWEST, SHARED_SENSOR, Topic
from sim2real_ros.safety.checks import MAX_SOURCE_PERIODS
from sim2real_ros.tools.doctor.machine import Finding

_MESSAGES_FOR_A_RATE = 20
_START_DRIVER = "Start its driver, in this ROS_DOMAIN_ID, or correct the deployment."
_FIX_CONTROLLER = "Start and activate its controller, or correct robot.command."


def check_topics(loaded: LoadedDeployment, seconds: float) -> Iterator[Finding]:
    """Check the deployment's sensor, switch and command topics, listening for up to `seconds`."""
    with GraphClient(NAMESPACE, "doctor", local_only=not loaded.deployment.allow_remote) as client:
        enlarge_socket_buffers()
        survey = _TopicSurvey(client, loaded)
        survey.listen(seconds)
        yield from survey.findings()


class _TopicSurvey:
    """Times the messages of each periodic sensor, and looks up the switches and the drivers."""

    def __init__(self, client: GraphClient, loaded: LoadedDeployment) -> None:
        self._client = client
        self._node = client.node
        self._period = loaded.limits.period
        self._mapping = loaded.joint_mapping
        self._joints = self._mapping.names
        kinds, inputs = loaded.sensors, loaded.deployment.inputs
        sources = {JOINTS: loaded.deployment.robot.joint_states, **loaded.sources}
        self._sensors = {name: topic for name, topic in sources.items() if kinds[name].periodic}
        self._loaded = loaded
        self._last_messages: dict[str, tuple[bytes, Any]] = {}
        self._switches = [*inputs.estop, *filter(None, [inputs.deadman])]
        every = make_interfaces(loaded)
        self._watches = {
            topic: ControllerWatch(self._node, client.subscribe, topic, interfaces, lambda _: None)
            for topic, interfaces in group_by_topic(every).items()
        }
        for action in (other for other in every if isinstance(other, GripperInterface)):
            self._watches[action.topic] = ActionWatch(
                self._node, client.subscribe, action, lambda _: None
            )
        for watch in self._watches.values():
            self._node.create_timer(POLL_SECONDS, watch.poll)
        self._arrivals: dict[str, list[float]] = {name: [] for name in self._sensors}
        self._received_joints: set[str] = set()
        self._reader = JointReader()

    def listen(self, seconds: float) -> None:
        """Take messages until everything is found, or the time runs out."""
        for name in sorted(self._sensors, key=lambda x: carries_images(self._loaded.sensors[x])):
            if topic := self._matching_topic(name, seconds):
                self._client.subscribe(topic, partial(self._on_message, name, topic.type), raw=True)
        self._client.wait(self._is_complete, seconds)

    def findings(self) -> Iterator[Finding]:
        """Report on each topic."""
        yield from map(self._check_sensor, self._sensors)
        missing = [name for name in self._joints if name not in self._received_joints]
        if self._received_joints and missing:
            topic, received = self._sensors[JOINTS], sorted(self._received_joints)
            fix = topic_problems.explain_missing_joints(topic, missing, received)
            yield Finding(topic, "error", f"lacks {len(missing)} joints", fix)
        for topic in self._switches:
            if topic_problems.is_published(self._node, topic, Bool):
                yield Finding(topic, "ok", "published")
            else:
                yield _error(topic, topic_problems.explain_silence(self._node, topic, [Bool]))
        for topic, watch in self._watches.items():
            if problem := watch.problem():
                yield Finding(topic, "error", problem, _FIX_CONTROLLER)
            elif note := watch.note():
                yield Finding(topic, "warning", "a controller listens", note)
            else:
                yield Finding(topic, "ok", "a driver listens")

    def _matching_topic(self, name: str, seconds: float) -> Topic | None:
        """Where a sensor has several types, wait for its publisher, and follow that one."""
        topic, kind = self._sensors[name], self._loaded.sensors[name]
        if carries_images(kind):
            # Without a relay fewer frames arrive, here as in the policy node.
            with suppress(OSError):
                make_room_for_images()
        elif len(kind.message_types) == 1 and not kind.takes_any_type:
            return Topic(topic, self._types(name)[0], SHARED_SENSOR)
        self._client.wait(lambda: self._node.count_publishers(topic), seconds)
        by_name = {type_name(message_type): message_type for message_type in self._types(name)}
        publishers = self._node.get_publishers_info_by_topic(topic)
        if not publishers or publishers[0].topic_type not in by_name:
            return None
        reliable = publishers[0].qos_profile.reliability == NEWEST.reliability
        qos = NEWEST if reliable else SHARED_SENSOR
        return Topic(topic, by_name[publishers[0].topic_type], qos)

    def _types(self, name: str) -> list[Any]:
        return accepted_types(self._node, self._sensors[name], self._loaded.sensors[name])

    def _on_message(self, name: str, message_type: Any, content: bytes) -> None:
        self._last_messages[name] = content, message_type
        if name == JOINTS:
            names = self._mapping.with_coupled_joints(self._reader.read(content)).names
            self._received_joints.update(names)
            # Of several publishers, the one with the first joint sets the rate.
            if self._joints[0] not in names and self._received_joints.intersection(self._joints):
                return
        self._arrivals[name].append(time.monotonic())

    def _is_complete(self) -> bool:
        return (
            all(len(times) >= _MESSAGES_FOR_A_RATE for times in self._arrivals.values())
            and all(topic_problems.is_published(self._node, name, Bool) for name in self._switches)
            and self._received_joints.issuperset(self._joints)
            and not any(watch.problem() for watch in self._watches.values())
        )

    def _check_sensor(self, name: str) -> Finding:
        topic, times, types = self._sensors[name], self._arrivals[name], self._types(name)
        if len(times) < 2:
            return _error(topic, topic_problems.explain_silence(self._node, topic, types))
        interval = float(np.median(np.diff(times)))
        # The guard's self-test requires these two at about the policy's rate.
        if name in (JOINTS, IMU) and interval > MAX_SOURCE_PERIODS * self._period:
            fix = f"Publish it at the policy's {1 / self._period:g} Hz or more."
            return Finding(topic, "error", f"{1 / interval:.0f} Hz", fix)
        rate = f"{1 / max(interval, 1e-4):.0f} Hz"
        if name == CAMERA or name in self._loaded.deployment.sensors:
            if refusal := self._refusal(name):
                return Finding(topic, "error", rate, f"Its messages are refused, as {refusal}")
            if interval > (timeout := self._loaded.sensors[name].timeout):
                fix = f"Publish it more often than its timeout of {timeout:g} s."
                return Finding(topic, "error", f"{1 / interval:.1f} Hz", fix)
        return Finding(topic, "ok", rate)

    def _refusal(self, name: str) -> str | None:
        """Return why the policy node would refuse the sensor's last message, if it would."""
        loaded, kind = self._loaded, self._loaded.sensors[name]
        try:
            reading = kind.decode(deserialize_message(*self._last_messages[name]))
            kind.accept(reading, loaded.model)
            if isinstance(kind, ArraySensor):
                LoadedPolicy(loaded.bundle, loaded.model).require_reading(name, reading)
        except InputError as error:
            return str(error)
        return None


def _error(topic: str, problem: str) -> Finding:
    return Finding(topic, "error", problem, _START_DRIVER)
