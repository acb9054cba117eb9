"""What `doctor` checks of the robot's topics. It only listens."""

import time
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from sensor_msgs.msg import JointState
from std_msgs.msg import Bool

from sim2real_ros.config.loaded import LoadedDeployment
from sim2real_ros.ros.cdr import JointReader
from sim2real_ros.ros.client import GraphClient
from sim2real_ros.ros.dds import enlarge_socket_buffers
from sim2real_ros.ros.drivers.interfaces import make_interfaces
from sim2real_ros.ros.drivers.topic_driver import TYPES
from sim2real_ros.ros.message_types import type_name
from sim2real_ros.ros.names import NAMESPACE
from sim2real_ros.ros.topic_problems import (
    explain_missing_joints,
    explain_no_subscriber,
    explain_silence,
    is_published,
)
from sim2real_ros.ros.topics import NEWEST, SHARED_SENSOR, Topic
from sim2real_ros.safety.self_test import MAX_SOURCE_PERIODS
from sim2real_ros.tools.doctor.machine import Finding

_ENOUGH = 20
_OWN_NODES = ("guard", "watchdog")
_DOMAIN = "Start its driver, in this ROS_DOMAIN_ID, or correct the deployment."


def check_topics(loaded: LoadedDeployment, seconds: float) -> Iterator[Finding]:
    """It listens for at most that long."""
    steady = {
        name: topic for name, topic in loaded.sources.items() if name not in ("goal", "velocity")
    }
    steady = {"joints": loaded.deployment.robot.joint_states} | steady
    times: dict[str, list[float]] = {name: [] for name in steady}
    names: set[str] = set()
    inputs, reader, interfaces = loaded.deployment.inputs, JointReader(), make_interfaces(loaded)
    switches = [*inputs.estop, *filter(None, [inputs.deadman])]
    driven = {x: each.message_type for each in interfaces for x in each.outlet.settings.all_topics}

    def hear(source: str, content: bytes) -> None:
        own = reader.read(content).names if source == "joints" else ()
        names.update(own)
        # Of several publishers, the one with the first joint sets the pace.
        if (
            source != "joints"
            or loaded.joint_mapping.names[0] in own
            or not names & {*loaded.joint_mapping.names}
        ):
            times[source].append(time.monotonic())

    def complete() -> bool:
        heard = all(len(each) >= _ENOUGH for each in times.values())
        wired = all(is_published(node, x, Bool) for x in switches) and all(
            _drivers(node, *x) for x in driven.items()
        )
        return heard and wired and names >= {*loaded.joint_mapping.names}

    with GraphClient(NAMESPACE, "doctor") as remote:
        node = remote.node
        enlarge_socket_buffers()
        for source, topic in steady.items():
            if source != "camera":
                kind = JointState if source == "joints" else TYPES[source][0]
                remote.subscribe(Topic(topic, kind, SHARED_SENSOR), partial(hear, source), raw=True)
        if "camera" in steady:
            _listen_to_camera(remote, steady["camera"], partial(hear, "camera"), seconds)
        remote.wait(complete, seconds)
        for source, topic in steady.items():
            yield _of_sensor(node, loaded, source, topic, times[source])
        if names and (
            missing := [each for each in loaded.joint_mapping.names if each not in names]
        ):
            words = explain_missing_joints(steady["joints"], missing, sorted(names))
            yield Finding(steady["joints"], "error", f"lacks {len(missing)} joints", words)
        for topic in switches:
            absent = not is_published(node, topic, Bool) and explain_silence(node, topic, [Bool])
            yield (
                Finding(topic, "error", absent, _DOMAIN)
                if absent
                else Finding(topic, "ok", "published")
            )
        for topic, kind in driven.items():
            deaf = not _drivers(node, topic, kind) and explain_no_subscriber(node, topic, kind)
            yield (
                Finding(topic, "error", deaf, _DOMAIN)
                if deaf
                else Finding(topic, "ok", "a driver listens")
            )


def _listen_to_camera(remote: GraphClient, topic: str, hear: Any, seconds: float) -> None:
    """With the type and the delivery that its publisher offers."""
    remote.wait(lambda: remote.node.count_publishers(topic), seconds)
    kinds = {type_name(each): each for each in TYPES["camera"]}
    for offer in remote.node.get_publishers_info_by_topic(topic)[:1]:
        reliable = offer.qos_profile.reliability == NEWEST.reliability
        if kind := kinds.get(offer.topic_type):
            remote.subscribe(
                Topic(topic, kind, NEWEST if reliable else SHARED_SENSOR), hear, raw=True
            )


def _drivers(node: Any, topic: str, kind: Any) -> bool:
    listeners = node.get_subscriptions_info_by_topic(topic)
    return any(x.topic_type == type_name(kind) and x.node_name not in _OWN_NODES for x in listeners)


def _of_sensor(
    node: Any, loaded: LoadedDeployment, source: str, topic: str, times: list[float]
) -> Finding:
    if len(times) < 2:
        return Finding(topic, "error", explain_silence(node, topic, TYPES[source]), _DOMAIN)
    interval, period = float(np.median(np.diff(times))), loaded.limits.period
    if source in ("joints", "imu") and interval > MAX_SOURCE_PERIODS * period:
        fix = f"Publish it at the policy's {1 / period:g} Hz or more."
        return Finding(topic, "error", f"{1 / interval:.0f} Hz", fix)
    return Finding(topic, "ok", f"{1 / max(interval, 1e-4):.0f} Hz")
