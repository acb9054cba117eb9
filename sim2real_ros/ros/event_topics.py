"""Carries the events of runtime/routing.py between the policy, guard and watchdog nodes."""

import json
import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

from rclpy.qos import QoSProfile
from std_msgs.msg import String

from sim2real_ros.config.loaded import LoadedDeployment
from sim2real_ros.ros import cdr, convert, topics
from sim2real_ros.ros.node import BaseNode
from sim2real_ros.ros.topics import SENSOR
from sim2real_ros.runtime import events
from sim2real_ros.runtime.routing import ROUTES, RuntimeName
from sim2real_ros.safety.states import GuardState


class _Transport(NamedTuple):
    """How one type of event travels on a topic."""

    topic: topics.Topic
    encode: Callable[[Any], bytes] | None  # None for joint targets, which also need a stamp
    decode: Callable[[Any], Any]  # from a message to the event's only field
    raw: bool = False  # the message is received as bytes
    urgent: bool = True  # False: it can wait for the node's next sweep
    # For a receiver that has no use for a resent, and so late, message.
    receiver_qos: QoSProfile | None = None


class EventTopics:
    """One node's publishers and subscriptions for the routes that its runtime is part of.

    A node takes waiting messages in the order of their subscriptions. Build this before the
    driver's subscriptions. Setpoints must follow the joint states that they were computed from, so
    the guard node calls `subscribe(Setpoint)` itself, after the driver's.
    """

    def __init__(
        self,
        node: BaseNode,
        name: RuntimeName,
        loaded: LoadedDeployment,
        on_event: events.Dispatch,
    ) -> None:
        self._node = node
        self._on_event = on_event
        self._codec = cdr.TargetCodec(loaded)
        self._transports = _transports(name, self._codec, loaded.bundle.fingerprint)
        self._publishers: dict[type[events.Event], Any] = {}
        for event_type, route in ROUTES.items():
            if name in route.senders:
                self._publishers[event_type] = node.advertise(self._transports[event_type].topic)
            if name in route.receivers and event_type is not events.Setpoint:
                self.subscribe(event_type)

    def subscribe(self, event_type: Callable[..., events.Event]) -> None:
        """Pass each event of this type to `on_event`."""
        topic, _, decode, raw, urgent, qos = self._transports[event_type]

        def on_message(message: Any) -> None:
            value = decode(message)
            if event_type is events.ProfilesAccepted:
                self._on_event(event_type(value.get("traits", {}), value.get("limits", {})))
            else:
                self._on_event(event_type(value))

        self._node.subscribe(replace(topic, qos=qos or topic.qos), on_message, raw, urgent)

    def publish(self, event: Any, stamp: int = 0) -> None:
        """Send an event to its receivers. `stamp` (ns) is for the events that hold `targets`."""
        encode = self._transports[type(event)].encode
        content = encode(event) if encode else self._codec.write(event.targets, stamp)
        self._publishers[type(event)].publish(content)


def _transports(
    name: RuntimeName, codec: cdr.TargetCodec, fingerprint: str
) -> dict[object, _Transport]:
    # The watchdog needs only the newest command, and only when it stops the robot.
    commands_can_wait = name == "watchdog"
    return {
        events.Setpoint: _Transport(
            topics.SETPOINT, None, codec.read, raw=True, receiver_qos=SENSOR
        ),
        events.CommandSent: _Transport(
            topics.COMMAND_COPY,
            None,
            codec.read,
            raw=True,
            urgent=not commands_can_wait,
            receiver_qos=SENSOR if commands_can_wait else topics.COMMAND_COPY.best_effort.qos,
        ),
        events.Handback: _Transport(topics.HANDBACK, None, codec.read, raw=True),
        events.GuardStateChanged: _Transport(
            topics.PHASE,
            lambda event: cdr.write_string(event.state.value),
            lambda message: GuardState.from_name(message.data),
        ),
        events.GuardHeartbeat: _Transport(
            topics.GUARD_HEARTBEAT,
            lambda event: cdr.write_float64(event.lease),
            cdr.read_float64,
            raw=True,
            receiver_qos=SENSOR,
        ),
        events.WatchdogHeartbeat: _Transport(
            topics.WATCHDOG_HEARTBEAT,
            lambda event: cdr.write_bool(event.stopping),
            cdr.read_bool,
            raw=True,
            receiver_qos=SENSOR,
        ),
        events.DelayReported: _Transport(
            topics.DELAY,
            lambda event: cdr.write_float64(math.nan if event.seconds is None else event.seconds),
            lambda message: None if math.isnan(message.data) else message.data,
            urgent=False,
        ),
        events.WarmupReported: _Transport(
            topics.WARMUP,
            lambda event: _write_json({"bundle": fingerprint, "seconds": event.result[1]}),
            lambda message: _read_warmup(message, fingerprint),
            urgent=False,
        ),
        events.ProfilesOffered: _Transport(
            topics.OFFERED_PROFILES,
            lambda event: _write_json(event.profiles),
            convert.to_json_object,
            urgent=False,
        ),
        events.ProfilesAccepted: _Transport(
            topics.ACCEPTED_PROFILES,
            lambda event: _write_json({"traits": event.profiles, "limits": event.limit_changes}),
            convert.to_json_object,
            urgent=False,
        ),
    }


def _write_json(value: object) -> bytes:
    return cdr.write_string(json.dumps(value))


def _read_warmup(message: String, fingerprint: str) -> tuple[bool, float] | None:
    try:
        report = json.loads(message.data)
        return report["bundle"] == fingerprint, float(report["seconds"])
    except (ValueError, KeyError, TypeError):
        return None
