"""The recorder node: writes the graph's topics to rosbag2 bags, and an incident on request."""

import argparse
import time
from concurrent.futures import Future
from dataclasses import replace
from functools import partial
from typing import Any

from rclpy import task
from rclpy.callback_groups import ReentrantCallbackGroup
from std_msgs.msg import Bool
from std_srvs.srv import Trigger
from typing_extensions import override

from sim2real_ros.config.loaded import load_deployment
from sim2real_ros.recording.bag_topics import recorded_name
from sim2real_ros.recording.bag_writer import Channel
from sim2real_ros.recording.graph_recorder import GraphRecorder
from sim2real_ros.recording.incident import Incident
from sim2real_ros.recording.run_folder import SNAPSHOT_INCIDENT
from sim2real_ros.ros import topics
from sim2real_ros.ros.drivers.registry import make_driver
from sim2real_ros.ros.message_types import message_definition, type_name
from sim2real_ros.ros.node import ERROR, OK, WARN, BaseNode, Status
from sim2real_ros.ros.process import run_node, with_engines, with_resumed_weights
from sim2real_ros.ros.recorder_reports import RecorderReports

# The robot's own command topic is left out, so that playing a bag cannot drive a robot.
_STREAMS = (topics.SETPOINT, topics.COMMAND_COPY, topics.TICK, topics.SHADOW, topics.PART_REQUEST)
_LATCHED = (topics.STATE, topics.PHASE, topics.DELAY, topics.WEIGHTS, topics.LIVE)
_RELIABLE = (topics.POLICY_JOURNAL, topics.GUARD_JOURNAL, topics.OUTCOME, topics.DIAGNOSTICS)
# At shutdown, how long the node keeps recording the other nodes' last messages.
_LINGER_NS = 400_000_000
# How long it may then take to catch up with them.
_MAX_LINGER_NS = 2_500_000_000


class RecorderNode(BaseNode):
    """Passes the robot's and the runtime's messages to a GraphRecorder, and serves `~/snapshot`."""

    def __init__(self, options: argparse.Namespace) -> None:
        super().__init__("recorder", parameters=False)
        loaded = with_engines(load_deployment(options.config), options)
        loaded = with_resumed_weights(loaded, options)
        self.cores = loaded.deployment.cores
        self._run = options.run
        self._reports = RecorderReports(
            self, loaded, options, lambda: self._recorder.fault_incident
        )
        self._recorder: GraphRecorder = GraphRecorder(
            self._run, loaded, self.get_namespace(), options.site_name, self._reports.on_episode
        )
        self._channels: dict[tuple[str, type], Channel] = {}
        self._ready = self.advertise(topics.RECORDER_READY)
        self._stop_asked_at: int | None = None
        self._polled_at = 0
        self._round = self.create_guard_condition(self._on_round)
        self._snapshot_calls: dict[Future[Incident], Any] = {}
        self._driver = make_driver(self, loaded)
        self._driver.record(self._record)
        for topic in (
            *(replace(topic, qos=topics.RECORDED) for topic in _STREAMS),
            *(replace(topic, qos=topics.LATCHED_STREAM) for topic in _LATCHED),
            *_RELIABLE,
        ):
            self.subscribe(topic, partial(self._record, topic), raw=True)
        # Reentrant, so that recording continues while the caller waits for its incident.
        group = ReentrantCallbackGroup()
        self.create_service(Trigger, "~/snapshot", self._snapshot, callback_group=group)
        self.every(0.1, self._poll_writer)

    def _record(self, topic: topics.Topic, content: bytes) -> None:
        """A topic enters the bag with its first message, by when its type is known."""
        key = (topic.name, topic.type)
        if key not in self._channels:
            name = recorded_name(self.get_namespace(), topic.name)
            definition = message_definition(topic.type)
            self._channels[key] = Channel(name, type_name(topic.type), definition)
            if self._recorder.awaited_topics == {topic.name}:
                self._ready.publish(Bool(data=True))
        self._recorder.write(topic.name, self._channels[key], content, topic.qos.depth)

    async def _snapshot(self, _: Trigger.Request, response: Trigger.Response) -> Trigger.Response:
        written: Any = task.Future(executor=self.executor)
        self._snapshot_calls[self._recorder.writer.begin_incident(SNAPSHOT_INCIDENT)] = written
        incident = await written
        response.success = incident.problem is None
        response.message = incident.problem or str(incident.folder)
        self.get_logger().info(f"operator: snapshot. {response.message}")
        return response

    def _poll_writer(self) -> None:
        if not self._recorder.writer.alive:
            raise RuntimeError("the recorder's writing thread has ended")
        for begun in list(self._snapshot_calls):
            if begun.done() and begun.result().done:
                self._snapshot_calls.pop(begun).set_result(begun.result())
        self._polled_at = self._recorder.writer.now()
        self._round.trigger()

    def _on_round(self) -> None:
        """Run once in each round of the executor, until it has caught up with the last poll."""
        self._recorder.on_round()
        if not self._recorder.has_received(self._polled_at):
            self._round.trigger()

    @override
    def status(self) -> Status:
        return self._reports.add_to(self._recording_status())

    def _recording_status(self) -> Status:
        bags = self._recorder.writer.recorder
        values = {"run": self._run, "messages": bags.message_count}
        values |= {"dropped": self._recorder.dropped_count, "incidents": bags.incidents.count}
        values["lost_incidents"] = bags.incidents.lost_count
        if loss := self._recorder.describe_loss(time.monotonic()):
            self.get_logger().error(f"{loss}. The robot runs on.", throttle_duration_sec=15)
            return ERROR, loss, values
        if bags.over_quota:
            return WARN, "recording, but what must be kept exceeds record.quota_bytes", values
        return OK, "recording", values

    @override
    def may_exit(self) -> bool:
        now = self._recorder.writer.now()
        asked_at = self._stop_asked_at = self._stop_asked_at or now
        caught_up = self._recorder.has_received(asked_at + _LINGER_NS)
        return caught_up or now - asked_at >= _MAX_LINGER_NS

    @override
    def close(self) -> None:
        self._recorder.close()
        self._reports.close()
        self._driver.close()


def main() -> None:
    """Run the node until it is told to exit."""
    run_node(RecorderNode, niceness=-10)


if __name__ == "__main__":
    main()
