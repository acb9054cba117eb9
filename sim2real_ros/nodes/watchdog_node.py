"""Stops the robot when the guard goes silent. It runs no policy."""

import argparse
import math
import time
from contextlib import suppress
from dataclasses import replace
from typing import Any

from std_msgs.msg import String

from sim2real_ros.config.loaded import load_deployment
from sim2real_ros.core.errors import InputError
from sim2real_ros.robot.joint_mapping import DriverState
from sim2real_ros.robot.signals import Vector
from sim2real_ros.ros import convert, topics
from sim2real_ros.ros.cdr import TargetCodec, read_float64, write_bool
from sim2real_ros.ros.drivers.topic_driver import Receiver, Sender
from sim2real_ros.ros.node import ERROR, OK, BaseNode, OneShotTimer, Status
from sim2real_ros.ros.process import run_node
from sim2real_ros.runtime.profiles import ProfileRegistry
from sim2real_ros.safety.faults import Reason
from sim2real_ros.safety.states import GuardState
from sim2real_ros.safety.stops import RunningStop, StopContext, plan_stop

# After a stall of this process a heartbeat may lie unread, so silence is confirmed this much later.
_SECOND_LOOK = 0.002
# A stop is sent for at least this long (s), even if the guard is back.
_SHORTEST_STOP = 0.2
# Unasked, it sends its heartbeat and its stop after this share of `silence`, or this time (s).
_PULSE, _LONGEST_PULSE = 0.4, 0.05


class WatchdogNode(BaseNode):
    sweeps = True

    def __init__(self, options: argparse.Namespace) -> None:
        super().__init__("watchdog", parameters=False)
        self._loaded = load_deployment(options.config)
        self._limits = limits = self._loaded.limits
        self._tunings, self._tuning = ProfileRegistry(self._loaded), ""
        self._guard_at_rest, self._was_piloted, self._ending = True, False, False
        self._heard_at = self._position_at = -math.inf
        self._last_command: bytes | None = None
        self._codec = TargetCodec(self._loaded)
        self._position: Vector | None = None
        self._hold: RunningStop | None = None
        self._announcers: list[Any] = []
        self._sender = Sender(self, self._loaded)
        self._heartbeat = self.advertise(topics.WATCHDOG_HEARTBEAT)
        self._handback = self.advertise(topics.HANDBACK)
        self.subscribe(topics.GUARD_HEARTBEAT.best_effort, self._on_heartbeat, raw=True)
        self.subscribe(topics.PHASE, self._on_phase)
        newest_command = replace(topics.COMMAND_COPY, qos=topics.SENSOR)
        self.subscribe(newest_command, self._on_command, raw=True, urgent=False)
        self.subscribe(topics.ACCEPTED_PROFILES, self._on_tunings, urgent=False)
        self._assembler = self._loaded.make_assembler()
        Receiver(self, self._loaded, (), self._assembler, self._on_joints, urgent=False)
        self._lease = OneShotTimer(self, self._on_expiry)
        self._second_look = OneShotTimer(self, self._stop)
        self._pulse = self.every(min(limits.silence * _PULSE, _LONGEST_PULSE), self._send)

    def _on_heartbeat(self, content: bytes) -> None:
        lease = read_float64(content)
        self._guard_at_rest, self._heard_at = lease == 0, time.monotonic()
        self._second_look.set(None)
        self._lease.set(lease or None)
        if not self._hold:
            # An answer spares both nodes a wake-up of their own.
            self._pulse.reset()
            self._send()

    def _on_expiry(self) -> None:
        self.sweep()
        self._second_look.set(_SECOND_LOOK)

    def _on_phase(self, phase: String) -> None:
        if (state := GuardState.from_name(phase.data)).enabled:
            self._was_piloted = state.policy_in_control

    def _on_tunings(self, message: String) -> None:
        told = convert.to_json_object(message)
        with suppress(InputError):
            if (changes := told.get("limits", {})) != self._tunings.limit_changes:
                self._tunings = self._tunings.with_limit_changes(changes)
        self._tunings.admit(told.get("traits", {}), self._tuning)

    def _on_command(self, command: bytes) -> None:
        self._last_command = command

    def _on_joints(self, _: str, state: DriverState, __: int) -> None:
        sample = self._assembler.add(state, time.monotonic())
        if sample and sample.finite:
            self._position, self._position_at = sample.position, time.monotonic()

    def _measured(self) -> Vector | None:
        fresh = time.monotonic() - self._position_at <= self._limits.silence
        return self._position if fresh else None

    def _stop(self) -> None:
        if self._hold or not self._last_command:
            return
        command, fresh = self._codec.read(self._last_command), self._measured()
        self._limits = self._tunings.limits(command.profile) or self._loaded.limits
        self._tuning = command.profile
        moment = StopContext(
            command, self._position, fresh is not None, self._was_piloted, Reason.silent_guard
        )
        stop = plan_stop(self._limits, self._loaded.model, moment)
        self._hold = RunningStop(self._limits, stop, time.monotonic())
        self._send()
        self._announcers = [self.advertise(topic) for topic in (topics.STATE, topics.PHASE)]
        for announcer in self._announcers:
            announcer.publish(String(data="fault"))
        self.get_logger().error("fault: silent_guard. The watchdog is stopping the robot.")

    def _send(self) -> None:
        now = time.monotonic()
        self.sweep()
        if command := self._hold and self._hold.command(self._measured(), now):
            self._sender.send(replace(command, profile=self._tuning), self._tunings)
        if self._hold and self._guard_at_rest and self._hold.arrived(now - _SHORTEST_STOP):
            # The guard is back. A latched "fault" must not outlive its next state.
            for announcer in self._announcers:
                self.destroy_publisher(announcer)
            if command:
                self._handback.publish(self._codec.write(command, 0))
            self._hold = None
        if self._hold or not self._ending:
            self._heartbeat.publish(write_bool(self._hold is not None))

    def may_exit(self) -> bool:
        """Not while the robot moves. It falls silent, so the guard stops it; or else it does."""
        self._ending = True
        if self._hold:
            return self._hold.arrived(time.monotonic() - _SHORTEST_STOP)
        return self._guard_at_rest or not self._last_command

    def status(self) -> Status:
        age = round(time.monotonic() - self._heard_at, 4)
        if self._hold:
            values = {"fault": "silent_guard", "value": age, "limit": self._limits.silence}
            return ERROR, "silent_guard: holding the robot", values
        return OK, "watching", {"guard_age_s": age}


def main() -> None:
    run_node(WatchdogNode, niceness=-15)


if __name__ == "__main__":
    main()
