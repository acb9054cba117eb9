"""Carries the events of runtime/routing.py between the policy, guard and watchdog nodes."""

import json
import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

from std_msgs.msg import String

from sim2real_ros.config.loaded import LoadedDeployment
from sim2real_ros.ros import cdr, convert, topics
from sim2real_ros.ros.node import BaseNode
from sim2real_ros.runtime import events
from sim2real_ros.runtime.routing import ROUTES, RuntimeName
from sim2real_ros.safety.states import GuardState

# A resent message of these types would come too late to be of use.
_BEST_EFFORT = events.Setpoint, events.CommandSent, events.GuardHeartbeat, events.WatchdogHeartbeat
# These do not wake the receiving node. It reads them within 0.1 s, with its other routine work.
_NOT_URGENT = (
    events.DelayReported,
    events.WarmupReported,
    events.ProfilesOffered,
    events.ProfilesAccepted,
)


class _Transport(NamedTuple):
    """How one type of event travels on a topic."""

    topic: topics.Topic
    encode: Callable[[Any], bytes] | None  # None for joint targets, which also need a stamp
    decode: Callable[[Any], Any]  # from a String, or another type's bytes, to the event's field


class EventTopics:
    """One node's publishers and subscriptions for the routes that its runtime is part of.

    A node takes waiting messages in the order of their subscriptions. Build this before the
    driver's subscriptions. Setpoints must follow the joint states that they were computed from, so
    the guard node calls `subscribe(Setpoint)` itself, after the driver's.
    """

    def __init__(
        self, node: BaseNode, name: RuntimeName, loaded: LoadedDeployment, on_event: events.Dispatch
    ) -> None:
        self._node = node
        self._name = name
        self._on_event = on_event
        self._codec = cdr.TargetCodec(loaded)
        self._transports = _transports(self._codec, loaded.bundle.fingerprint)
        self._publishers: dict[type[events.Event], Any] = {}
        for event_type, route in ROUTES.items():
            if name in route.senders:
                self._publishers[event_type] = node.advertise(self._transports[event_type].topic)
            if name in route.receivers and event_type is not events.Setpoint:
                self.subscribe(event_type)

    def subscribe(self, event_type: Callable[..., events.Event]) -> None:
        """Pass each event of this type to `on_event`."""
        topic, _, decode = self._transports[event_type]
        urgent = event_type not in _NOT_URGENT
        if self._name == "watchdog" and event_type is events.CommandSent:
            # The watchdog needs only the newest command, and only when it stops the robot.
            topic, urgent = replace(topic, qos=topics.SENSOR), False
        elif event_type in _BEST_EFFORT:
            topic = topic.best_effort

        def on_message(message: Any) -> None:
            value = decode(message)
            if event_type is events.ProfilesAccepted:
                self._on_event(event_type(value.get("profiles", {}), value.get("limits", {})))
            else:
                self._on_event(event_type(value))

        self._node.subscribe(topic, on_message, raw=topic.type is not String, urgent=urgent)

    def publish(self, event: Any, stamp: int = 0) -> None:
        """Send an event to its receivers. `stamp` (ns) is for the events that hold `targets`."""
        encode = self._transports[type(event)].encode
        content = encode(event) if encode else self._codec.write(event.targets, stamp)
        self._publishers[type(event)].publish(content)


def _transports(codec: cdr.TargetCodec, fingerprint: str) -> dict[object, _Transport]:
    return {
        events.Setpoint: _Transport(topics.SETPOINT, None, codec.read),
        events.CommandSent: _Transport(topics.COMMAND_COPY, None, codec.read),
        events.Handback: _Transport(topics.HANDBACK, None, codec.read),
        events.GuardStateChanged: _Transport(
            topics.PHASE,
            lambda event: cdr.write_string(event.state.value),
            lambda message: GuardState.from_name(message.data),
        ),
        events.GuardHeartbeat: _Transport(
            topics.GUARD_HEARTBEAT, lambda event: cdr.write_float64(event.lease), cdr.read_float64
        ),
        events.WatchdogHeartbeat: _Transport(
            topics.WATCHDOG_HEARTBEAT, lambda event: cdr.write_bool(event.stopping), cdr.read_bool
        ),
        events.DelayReported: _Transport(
            topics.DELAY,
            lambda event: cdr.write_float64(math.nan if event.seconds is None else event.seconds),
            lambda content: None if math.isnan(delay := cdr.read_float64(content)) else delay,
        ),
        events.WarmupReported: _Transport(
            topics.WARMUP,
            lambda event: _write_json({"bundle": fingerprint, "seconds": event.result[1]}),
            lambda message: _read_warmup(message, fingerprint),
        ),
        events.InputsMissing: _Transport(
            topics.MISSING_INPUTS,
            lambda event: cdr.write_string(event.names),
            lambda message: message.data,
        ),
        events.ProfilesOffered: _Transport(
            topics.OFFERED_PROFILES,
            lambda event: _write_json(event.profiles),
            convert.to_json_object,
        ),
        events.ProfilesAccepted: _Transport(
            topics.ACCEPTED_PROFILES,
            lambda event: _write_json({"profiles": event.profiles, "limits": event.limit_changes}),
            convert.to_json_object,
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
