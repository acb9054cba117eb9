"""Which output of one runtime is an event for another.

The ROS nodes give each route a topic. The lock-step simulator hands the event over directly.
"""

from typing import Literal, NamedTuple

from sim2real_ros.runtime import events

RuntimeName = Literal["policy", "guard", "watchdog"]


class Route(NamedTuple):
    """The runtimes that send one type of event, and the runtimes that receive it, in order."""

    senders: tuple[RuntimeName, ...]
    receivers: tuple[RuntimeName, ...]


ROUTES: dict[type[events.Event], Route] = {
    events.DelayReported: Route(("policy",), ("guard", "watchdog")),
    events.WarmupReported: Route(("policy",), ("guard",)),
    events.InputsMissing: Route(("policy",), ("guard",)),
    events.ProfilesOffered: Route(("policy",), ("guard",)),
    events.Setpoint: Route(("policy",), ("guard",)),
    events.GuardHeartbeat: Route(("guard",), ("watchdog",)),
    events.GuardStateChanged: Route(("guard",), ("policy", "watchdog")),
    events.CommandSent: Route(("guard", "watchdog"), ("policy", "watchdog")),
    events.ProfilesAccepted: Route(("guard",), ("watchdog",)),
    events.WatchdogHeartbeat: Route(("watchdog",), ("guard",)),
    events.Handback: Route(("watchdog",), ("guard",)),
}
