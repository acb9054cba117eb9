"""What a driver and an operator see of a running graph, with the time of each arrival."""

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
from sim2real_ros.inputs.built_in import stamp_of
from sim2real_ros.robot.signals import Vector
from sim2real_ros.ros import topics
from sim2real_ros.ros.client import GraphClient
from sim2real_ros.ros.topics import STREAM, Topic

STRANGER = "stranger"
_ROUNDING = 1e-9
# A command whose joint state was missed would pass for a stop.
_EVERY_ONE = QoSProfile(depth=256, reliability=ReliabilityPolicy.BEST_EFFORT)


@dataclass(frozen=True)
class Command:
    at: float
    stamp: int
    position: Vector


class Witness:
    def __init__(self, remote: GraphClient, loaded: LoadedDeployment) -> None:
        self._loaded = loaded
        self.commands: list[Command] = []
        self.states: list[str] = []
        self.statuses: dict[str, Any] = {}
        # When each joint state was sent, by its stamp.
        self.joint_states: dict[int, float] = {}
        # When each node that keeps the robot moving last did its part.
        self.last_sign: dict[str, float] = {}
        robot = loaded.deployment.robot
        remote.subscribe(Topic(robot.command_topics[0], JointState, STREAM), self._on_command)
        remote.subscribe(Topic(robot.joint_states, JointState, _EVERY_ONE), self._sign("sim"))
        remote.subscribe(topics.STATE, lambda state: self.states.append(state.data))
        remote.subscribe(topics.DIAGNOSTICS, self._on_diagnostics)
        remote.subscribe(topics.GUARD_HEARTBEAT, self._sign("guard"))
        remote.subscribe(topics.WATCHDOG_HEARTBEAT, self._sign("watchdog"))

    def _sign(self, node: str) -> Callable[..., None]:
        def note(message: Any, info: dict[str, int]) -> None:
            # By when it was sent: a late arrival here would flatter the time to the stop.
            sent = time.monotonic() - (time.time_ns() - info["source_timestamp"]) / 1e9
            self.last_sign[node] = sent
            if node == "sim":
                self.joint_states[stamp_of(message)] = sent

        if hasattr(Subscription, "CallbackType"):
            return note
        # Humble does not say when.
        return lambda message: note(message, {"source_timestamp": time.time_ns()})

    def _on_command(self, message: JointState) -> None:
        if message.header.frame_id != STRANGER:
            stamp = stamp_of(message)
            self.commands.append(Command(time.monotonic(), stamp, np.array(message.position)))

    def _on_diagnostics(self, message: Any) -> None:
        self.statuses |= {status.name.rpartition("/")[2]: status for status in message.status}

    @property
    def state(self) -> str | None:
        return self.states[-1] if self.states else None

    def value(self, node: str, key: str) -> str:
        values = self.statuses[node].values if node in self.statuses else []
        return next((each.value for each in values if each.key == key), "")

    def is_stop(self, command: Command) -> bool:
        """Any other command carries the stamp of a joint state."""
        return command.stamp not in self.joint_states

    def longest_gap(self, since: float) -> float:
        times = [since, *(each.at for each in self.commands if each.at > since), time.monotonic()]
        return float(np.diff(times).max())

    def violations(self) -> int:
        """How many of the commands are not finite or outside a limit. They are then forgotten."""
        limits, model, commands = self._loaded.limits, self._loaded.model, self.commands
        count = 0
        for position in (each.position for each in commands):
            inside = (limits.target_lower <= position) & (position <= limits.target_upper)
            point = model.tool_pose(position).translation if limits.workspace else position[:3]
            count += not (inside.all() and limits.beyond_workspace(point) == 0)
        for before, after in pairwise(commands):
            step = np.abs(after.position - before.position) / limits.period
            steered = not (self.is_stop(before) or self.is_stop(after))
            count += bool(steered and (step > limits.velocity + _ROUNDING).any())
        self.commands = []
        return count
