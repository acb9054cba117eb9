"""Stops the robot when the guard goes silent. It runs no policy."""

import argparse
import math
import time
from typing import Any

import numpy as np
from sensor_msgs.msg import JointState
from std_msgs.msg import Bool, Float64, String

from sim2real_ros.control.setup import load_setup
from sim2real_ros.nodes import convert, topics
from sim2real_ros.nodes.receiver import Receiver
from sim2real_ros.nodes.sender import Sender
from sim2real_ros.nodes.shell import ERROR, OK, Shell, Status, run_node
from sim2real_ros.robot.signals import JointSample, Vector
from sim2real_ros.safety.hold import Hold
from sim2real_ros.safety.stop import Moment, stop_position

_CHECK_SECONDS = 0.015
_SEND_SECONDS = 0.05


class WatchdogNode(Shell):
    def __init__(self, options: argparse.Namespace) -> None:
        super().__init__("watchdog")
        self._setup = load_setup(options.config)
        self._lease, self._heard_at = 0.0, -math.inf
        self._last_command: JointState | None = None
        self._position: Vector | None = None
        self._position_at = -math.inf
        self._hold: Hold | None = None
        self._state: Any = None
        self._was_silent = self._guard_active = False
        self._sender = Sender(self, self._setup)
        self._heartbeat = self.advertise(topics.WATCHDOG_HEARTBEAT)
        self.listen(topics.GUARD_HEARTBEAT, self._on_heartbeat)
        self.listen(topics.STATE, self._on_state)
        self.listen(topics.COMMAND_COPY, self._on_command)
        Receiver(self, self._setup, (), self._on_joints)
        self.every(_CHECK_SECONDS, self._check)
        self.every(_SEND_SECONDS, self._send)

    def _on_heartbeat(self, lease: Float64) -> None:
        self._lease, self._heard_at = lease.data, time.monotonic()
        if self._hold and not self._lease:
            # The guard is back and at rest. A latched "fault" must not outlive its next state.
            self.destroy_publisher(self._state)
            self._hold = None

    def _on_state(self, state: String) -> None:
        self._guard_active = state.data == "active"

    def _on_command(self, command: JointState) -> None:
        self._last_command = command

    def _on_joints(self, sample: JointSample) -> None:
        if np.isfinite(sample.position).all():
            self._position, self._position_at = sample.position, time.monotonic()

    def _measured(self) -> Vector | None:
        return self._position if time.monotonic() - self._position_at <= self._lease else None

    def _check(self) -> None:
        now = time.monotonic()
        silent = 0 < self._lease < now - self._heard_at
        # After a stall of this process a heartbeat may lie unread, so silence must be seen twice.
        confirmed, self._was_silent = silent and self._was_silent, silent
        if self._hold or not self._last_command or not confirmed:
            return
        command, fresh = convert.to_targets(self._last_command, self._setup), self._measured()
        moment = Moment(command.position, self._position, fresh is not None, self._guard_active)
        self._hold = Hold(stop_position(self._setup.limits, self._setup.model, moment), now)
        self._send()
        self._state = self.advertise(topics.STATE)
        self._state.publish(String(data="fault"))
        self.get_logger().error("the guard is silent: holding the robot where it is")

    def _send(self) -> None:
        command = self._hold and self._hold.command(self._measured(), time.monotonic())
        if command:
            self._sender.send(command)
        self._heartbeat.publish(Bool(data=self._hold is not None))

    def status(self) -> Status:
        values = {"guard_age_s": round(time.monotonic() - self._heard_at, 4)}
        if self._hold:
            return ERROR, "silent_guard: holding the robot", values | {"fault": "silent_guard"}
        return OK, "watching", values


def main() -> None:
    run_node(WatchdogNode, niceness=-5)


if __name__ == "__main__":
    main()
