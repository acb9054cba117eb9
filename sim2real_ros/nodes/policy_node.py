"""The policy's tick over ROS: sensors in, a setpoint out."""

import argparse
import json
import time
from dataclasses import asdict
from typing import Any

from sensor_msgs.msg import JointState
from std_msgs.msg import String, UInt8MultiArray, UInt32

from sim2real_ros.control.pilot import Tick
from sim2real_ros.control.policy_station import PolicyStation
from sim2real_ros.control.setup import load_setup
from sim2real_ros.errors import InputError
from sim2real_ros.nodes import convert, topics
from sim2real_ros.nodes.delay_report import DelayReport
from sim2real_ros.nodes.journals import open_journal
from sim2real_ros.nodes.policy_parameters import PolicyParameters
from sim2real_ros.nodes.receiver import OVERDUE, Receiver
from sim2real_ros.nodes.rehearsal import Rehearser
from sim2real_ros.nodes.shell import OK, WARN, Alarm, Shell, Status, run_node
from sim2real_ros.policy.session import PROVIDER
from sim2real_ros.records.delay_memory import DelayMemory
from sim2real_ros.records.streams import tick_record
from sim2real_ros.residual.experience import encode
from sim2real_ros.residual.weights import decode_weights

# So that a timer never rings before its time, in s.
_TIMER_SLACK = 1e-4


class PolicyNode(Shell):
    def __init__(self, options: argparse.Namespace) -> None:
        super().__init__("policy")
        self._setup = load_setup(options.config)
        memory = DelayMemory(options.memory or options.run.parent / "delay.yaml", self._setup)
        self._station = station = PolicyStation(self._setup, memory.delay)
        self._journal = open_journal(self, self._setup, station, topics.POLICY_JOURNAL)
        self._loop = station.loop
        self._delay = DelayReport(self, self._loop, memory)
        self._bridge = Alarm(self, self._on_lost_state)
        self._settings = PolicyParameters(self, self._setup)
        self._in_force: list[object] = []
        self._ticks_reported = self._version = 0
        self._phase = "holding"
        self._tick_problem: str | None = None
        self._weights_problem: str | None = None
        self._phase_since = self._reported_at = time.monotonic()
        self._setpoint = self.advertise(topics.SETPOINT)
        self._tick = self.advertise(topics.TICK)
        self._problem = self.advertise(topics.POLICY_PROBLEM)
        self._experience = self.advertise(topics.EXPERIENCE)
        self._part_request = self.advertise(topics.PART_REQUEST)
        self._outcome = self.advertise(topics.OUTCOME)
        self.listen(topics.PHASE, self._on_phase)
        self._rehearser = Rehearser(self, self._setup.bundle, self._loop.pilot.policy.network)
        self.every(1.0, self._rehearse)
        self.listen(topics.COMMAND_COPY, self._on_command)
        if self._loop.corrector:
            self.listen(topics.WEIGHTS, self._on_weights)
        sources = self._setup.sources
        self._receiver = Receiver(self, self._setup, sources, station.assembler, self._on_message)

    def _on_phase(self, message: String) -> None:
        self._journal.call("phase", time.monotonic(), message.data)
        self._delay.tell_guard()

    def _rehearse(self) -> None:
        if not self._loop.state.enabled:
            self._rehearser.rehearse()

    def _on_weights(self, message: UInt8MultiArray) -> None:
        try:
            weights = decode_weights(message.data.tobytes(), self._setup.bundle.sha256)
            self._journal.call("weights", time.monotonic(), weights, weights.version)
            self._weights_problem = None
        except InputError as error:
            self._weights_problem = f"a message on {topics.WEIGHTS.name} was refused, as {error}"

    def _on_command(self, message: JointState) -> None:
        self._journal.call("command", time.monotonic(), convert.to_targets(message, self._setup))
        self._delay.tell_guard()
        self._journal.turn_page(time.monotonic())

    def _on_message(self, source: str, value: Any, stamp: int) -> None:
        if source != "joints":
            self._journal.call(source, time.monotonic(), value, stamp)
            return
        if (settings := [self._settings.mode, self._settings.search]) != self._in_force:
            self._in_force = settings
            self._journal.call("settings", time.monotonic(), settings)
        self._send(self._journal.call(source, time.monotonic(), value, stamp))
        due = self._loop.bridge_at
        self._bridge.set(due and max(due - time.monotonic(), 0.0) + _TIMER_SLACK)

    def _on_lost_state(self) -> None:
        self._send(self._journal.call("bridge", time.monotonic()))

    def _send(self, tick: Tick | None) -> None:
        if tick:
            setpoint = convert.from_targets(tick.setpoint, tick.setpoint.stamp or 0, self._setup)
            self._setpoint.publish(setpoint)
            self._report(tick, learning=self._settings.mode == "learn")

    def _report(self, tick: Tick, learning: bool) -> None:
        self._tick_problem, self._version = tick.problem, tick.residual_version
        if tick.phase != self._phase:
            self._phase, self._phase_since = tick.phase, time.monotonic()
        if tick.part is not None:
            self._part_request.publish(UInt32(data=tick.part))
        for experience in tick.experience if learning else []:
            self._experience.publish(convert.from_bytes(encode(experience)))
        if tick.outcome:
            self._outcome.publish(String(data=json.dumps(asdict(tick.outcome))))
        self._tick.publish(String(data=tick_record(tick)))

    def _problems(self, now: float) -> list[str]:
        found = [*self._receiver.problems(), self._tick_problem, self._weights_problem]
        found += [*self._loop.latency.problems(self._loop.state.piloted), self._journal.problem]
        if self._phase == "waiting" and now - self._phase_since > OVERDUE:
            found.append(
                f"waiting for a pose: {self._receiver.silence('goal') or 'none is usable'}"
            )
        if self._loop.corrector and self._loop.corrector.blank:
            found.append("the camera's images are blank, so there is no correction")
        return [each for each in found if each]

    def status(self) -> Status:
        now = time.monotonic()
        rate = (self._station.ticks - self._ticks_reported) / (now - self._reported_at)
        self._ticks_reported, self._reported_at = self._station.ticks, now
        values = {
            "rate_hz": round(rate, 1),
            "provider": PROVIDER,
            **self._delay.values(now),
            "residual_mode": self._settings.mode,
            "residual_version": self._version,
        }
        if "velocity" in self._setup.sources:
            values["velocity_input"] = self._receiver.silence("velocity") or "heard"
        problems = " ".join(
            each if each[-1] in ".?" else f"{each}." for each in self._problems(now)
        )
        self._problem.publish(String(data=problems))
        if not problems:
            return OK, self._phase, values
        self.get_logger().warning(problems, throttle_duration_sec=15)
        return WARN, problems, values

    def close(self) -> None:
        self._journal.turn_page(time.monotonic(), after=0)
        self._delay.close()


def main() -> None:
    run_node(PolicyNode, niceness=-15)


if __name__ == "__main__":
    main()
