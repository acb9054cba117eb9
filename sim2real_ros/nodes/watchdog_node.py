"""The watchdog's ROS node: a separate process that stops the robot if the guard goes silent."""

import argparse
import time
from typing import Any

from std_msgs.msg import String
from typing_extensions import override

from sim2real_ros.config.loaded import load_deployment
from sim2real_ros.inputs.built_in import JOINTS
from sim2real_ros.ros import topics
from sim2real_ros.ros.drivers.registry import make_driver
from sim2real_ros.ros.event_topics import EventTopics
from sim2real_ros.ros.node import ERROR, OK, BaseNode, OneShotTimer, Status
from sim2real_ros.ros.process import run_node
from sim2real_ros.runtime import events
from sim2real_ros.runtime.guard_events import Poll
from sim2real_ros.runtime.watchdog import WatchdogRuntime


class WatchdogNode(BaseNode):
    """Connects a `WatchdogRuntime` to the guard's topics, the robot's driver and a timer."""

    sweeps = True  # callbacks that are not urgent are run in batches, called sweeps

    def __init__(self, options: argparse.Namespace) -> None:
        super().__init__("watchdog", parameters=False)
        loaded = load_deployment(options.config)
        self._runtime = WatchdogRuntime(loaded, time.monotonic())
        self._fault_publishers: list[Any] = []
        self._driver = make_driver(self, loaded)
        self._driver.open_commands()
        self._event_topics = EventTopics(self, "watchdog", loaded, self._on_event)
        self._driver.receive(
            self._runtime.assembler,
            lambda state: self._on_event(events.SensorReading(JOINTS, state)),
            urgent=False,
        )
        self._timer = OneShotTimer(self, lambda: self._on_event(Poll()))
        self._timer.set(0.0)

    def _on_event(self, event: events.Event) -> None:
        runtime = self._runtime
        now = time.monotonic()
        moves_deadline = isinstance(event, Poll | events.GuardHeartbeat)
        if moves_deadline:
            # Have the newest command and joint state read next, since a stop is planned from them.
            self.sweep()
        output = runtime.handle(event, now)
        if moves_deadline:
            self._timer.set(max(runtime.deadline - time.monotonic(), 0.0))
        if output is None:
            return
        if command := output.command:
            stamp = self._driver.send(command, runtime.profiles)
            self._event_topics.publish(events.CommandSent(command), stamp)
        # The guard is back. The latched "fault" must not outlive the guard's next state.
        while self._fault_publishers and not runtime.stopping:
            self.destroy_publisher(self._fault_publishers.pop())
        for reply in output.to_guard:
            self._event_topics.publish(reply)
        if runtime.stopping and not self._fault_publishers:
            self._announce_fault()

    def _announce_fault(self) -> None:
        self._fault_publishers = [self.advertise(topic) for topic in (topics.STATE, topics.PHASE)]
        for publisher in self._fault_publishers:
            publisher.publish(String(data="fault"))
        self.get_logger().error("fault: silent_guard. The watchdog is stopping the robot.")

    @override
    def may_exit(self) -> bool:
        return self._runtime.request_exit(time.monotonic())

    @override
    def close(self) -> None:
        self._driver.close()

    @override
    def status(self) -> Status:
        age = round(time.monotonic() - self._runtime.heartbeat_at, 4)
        if self._runtime.stopping:
            values = {"fault": "silent_guard", "value": age, "limit": self._runtime.limits.silence}
            return ERROR, "silent_guard: holding the robot", values
        return OK, "watching", {"guard_age_s": age}


def main() -> None:
    """Run the watchdog node."""
    run_node(WatchdogNode, niceness=-15)


if __name__ == "__main__":
    main()
