"""A running graph as a driver and an operator see it, with the time of each message."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from rclpy.qos import QoSProfile, ReliabilityPolicy
from rclpy.subscription import Subscription
from sensor_msgs.msg import JointState

from sim2real_ros.config.loaded import LoadedDeployment
from sim2real_ros.inputs.sensor_kind import stamp_of
from sim2real_ros.robot.signals import Vector
from sim2real_ros.ros import topics
from sim2real_ros.ros.client import GraphClient
from sim2real_ros.ros.names import simulated_name
from sim2real_ros.ros.topics import STREAM, Topic

# The frame_id of the campaign's own commands, when it acts as a second writer.
SECOND_WRITER = "second_writer"
_ROUNDING = 1e-9  # rad/s
# A command whose joint state was missed would pass for a stop.
_DEEP_QUEUE = QoSProfile(depth=256, reliability=ReliabilityPolicy.BEST_EFFORT)


@dataclass(frozen=True)
class Command:
    """One command: its arrival time (s, monotonic), stamp (ns) and joint positions (rad)."""

    at: float
    stamp: int
    position: Vector


class GraphObserver:
    """Collects a graph's `commands`, guard `states` and node `statuses`, and checks limits."""

    def __init__(self, client: GraphClient, loaded: LoadedDeployment) -> None:
        self._loaded = loaded
        self.commands: list[Command] = []
        self.states: list[str] = []
        self.statuses: dict[str, Any] = {}
        # When each joint state was sent, by its stamp.
        self.joint_states: dict[int, float] = {}
        # When the simulator, the guard and the watchdog each last sent a joint state or heartbeat.
        self.last_message_at: dict[str, float] = {}
        robot = loaded.deployment.robot
        commands, joints = map(simulated_name, (robot.command_topics[0], robot.joint_states))
        client.subscribe(Topic(commands, JointState, STREAM), self._on_command)
        client.subscribe(Topic(joints, JointState, _DEEP_QUEUE), self._timed("sim"))
        client.subscribe(topics.STATE, lambda state: self.states.append(state.data))
        client.subscribe(topics.DIAGNOSTICS, self._on_diagnostics)
        client.subscribe(topics.GUARD_HEARTBEAT, self._timed("guard"))
        client.subscribe(topics.WATCHDOG_HEARTBEAT, self._timed("watchdog"))

    def _timed(self, node: str) -> Callable[..., None]:
        def on_message(message: Any, info: dict[str, int]) -> None:
            # Use the time of sending: a late arrival here would shorten the time to the stop.
            sent = time.monotonic() - (time.time_ns() - info["source_timestamp"]) / 1e9
            self.last_message_at[node] = sent
            if node == "sim":
                self.joint_states[stamp_of(message)] = sent

        if hasattr(Subscription, "CallbackType"):
            return on_message
        # Humble gives no source timestamp.
        return lambda message: on_message(message, {"source_timestamp": time.time_ns()})

    def _on_command(self, message: JointState) -> None:
        if message.header.frame_id != SECOND_WRITER:
            stamp = stamp_of(message)
            self.commands.append(Command(time.monotonic(), stamp, np.array(message.position)))

    def _on_diagnostics(self, message: Any) -> None:
        self.statuses |= {status.name.rpartition("/")[2]: status for status in message.status}

    @property
    def state(self) -> str | None:
        """The guard's latest state."""
        return self.states[-1] if self.states else None

    def value(self, node: str, key: str) -> str:
        """Return one of a node's latest diagnostic values, or an empty string."""
        values = self.statuses[node].values if node in self.statuses else []
        return next((pair.value for pair in values if pair.key == key), "")

    def is_stop(self, command: Command) -> bool:
        """Whether a command is a stop's. Any other carries the stamp of a joint state."""
        return command.stamp not in self.joint_states

    def longest_gap(self, since: float) -> float:
        """Return the longest time (s) without a command, from `since` until now."""
        arrivals = [command.at for command in self.commands if command.at > since]
        return float(np.diff([since, *arrivals, time.monotonic()]).max())

    def violations(self) -> int:
        """Count the commands that are not finite or are outside a limit, and clear `commands`."""
        limits, model, commands = self._loaded.limits, self._loaded.model, self.commands
        count = 0
        for position in (command.position for command in commands):
            inside = (limits.target_lower <= position) & (position <= limits.target_upper)
            point = model.tool_pose(position).translation if limits.workspace else position[:3]
            count += not (inside.all() and limits.beyond_workspace(point) == 0)
        for before, after in pairwise(commands):
            step = np.abs(after.position - before.position) / limits.period
            steered = not (self.is_stop(before) or self.is_stop(after))
            count += bool(steered and (step > limits.velocity + _ROUNDING).any())
        self.commands = []
        return count
