"""Every route of the routing table arrives unchanged through its topic. No ROS graph is started."""

from collections import defaultdict
from types import SimpleNamespace

import numpy as np
import pytest
from rclpy.serialization import deserialize_message

from sim2real_ros.robot.signals import JointTargets
from sim2real_ros.ros.event_topics import EventTopics
from sim2real_ros.runtime import events
from sim2real_ros.runtime.routing import ROUTES
from sim2real_ros.safety.states import GuardState

TARGETS = JointTargets(7, np.arange(6.0), profile="0123abcd")
EXAMPLES = [
    events.Setpoint(TARGETS),
    events.CommandSent(TARGETS),
    events.Handback(TARGETS),
    events.GuardStateChanged(GuardState.ACTIVE),
    events.DelayReported(0.04),
    events.DelayReported(None),
    events.WarmupReported((True, 0.001)),
    events.ProfilesOffered({"key": {"period": 0.02}}),
    events.ProfilesAccepted({"key": {"period": 0.02}}, {"velocity": 1.0}),
    events.InputsMissing("camera"),
    events.GuardHeartbeat(0.06),
    events.WatchdogHeartbeat(True),
]


class MockNode:
    """Delivers each serialised message at once, to every subscription on its topic."""

    def __init__(self):
        self._subscriptions = defaultdict(list)

    def subscribe(self, topic, callback, raw, urgent):
        self._subscriptions[topic.name].append((callback, raw))

    def advertise(self, topic):
        def publish(content):
            for callback, raw in self._subscriptions[topic.name]:
                callback(content if raw else deserialize_message(content, topic.type))

        return SimpleNamespace(publish=publish)


def test_every_route_has_an_example():
    assert {type(event) for event in EXAMPLES} == set(ROUTES)


@pytest.mark.parametrize("event", EXAMPLES, ids=lambda event: event.kind)
def test_an_event_reaches_exactly_the_receivers_of_its_route(loaded, event):
    node = MockNode()
    received = {"policy": [], "guard": [], "watchdog": []}
    links = {name: EventTopics(node, name, loaded, log.append) for name, log in received.items()}
    links["guard"].subscribe(events.Setpoint)
    route = ROUTES[type(event)]
    for sender in route.senders:
        links[sender].publish(event, TARGETS.stamp)
    for name, log in received.items():
        expected = [event] * len(route.senders) if name in route.receivers else []
        assert repr(log) == repr(expected)
