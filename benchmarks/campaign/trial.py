"""Running one case of the campaign on a live graph, and judging its outcome."""

import json
import random
import signal
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from geometry_msgs.msg import Twist, Vector3
from rclpy.qos import DurabilityPolicy, QoSProfile
from sensor_msgs.msg import JointState
from std_msgs.msg import Bool, Header, String

from campaign.cases import RUNS_ON, STOPPED, Case
from campaign.faulty_nodes import INJECT, ONSET
from campaign.observer import SECOND_WRITER, GraphObserver
from campaign.processes import Processes
from campaign.robots import DEADMAN, ESTOP
from sim2real_ros.ros import topics
from sim2real_ros.ros.client import GraphClient
from sim2real_ros.ros.launch.graph import Graph
from sim2real_ros.ros.names import simulated_name

# This only ends a trial that would hang.
_TIMEOUT_SECONDS = 90.0
_WATCH_STOP_SECONDS = 0.25
# A robot that should run on is watched for this much longer than `limits.silence`.
_WATCH_RUNNING_SECONDS = 0.6
# A walker is set on its feet only once the stop no longer holds the pose in which it fell.
_HOLD_SECONDS = 1.2
# A stop's targets come to rest within this long,
_RESTING_SECONDS = 0.15
# or this long if they return under the speed limit to a joint that was forced away.
_RETREAT_SECONDS = 0.75
_LATCHED = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)


@dataclass
class Result:
    """What one trial showed.

    Attributes:
        outcome: The fault's name, RUNS_ON, STOPPED, or a description of what went wrong.
        latency: The time (s) from the limit's crossing to the stop's arrival.
        gap: The longest time (s) without a command, if the robot should run on.
        violations: The number of commands that were outside their limits.
    """

    outcome: str
    latency: float | None = None
    gap: float | None = None
    violations: int = 0

    def matches(self, case: Case) -> bool:
        """Whether this is the expected outcome, with every command inside its limits."""
        return self.outcome.startswith(case.expected) and not self.violations


class CampaignRunner:
    """Starts a graph whose nodes can inject faults, and runs one case after another on it."""

    def __init__(self, client: GraphClient, graph: Graph, log: Path) -> None:
        self.client = client
        self.limits = graph.loaded.limits
        self.observer = GraphObserver(client, graph.loaded)
        self._random = random.Random(0)
        self._onset: float | None = None
        self._deadman: bool | None = True
        self._last_case = "the start"
        self.unexpected_faults: list[str] = []
        node = client.node
        self._inject = client.advertise(INJECT)
        self._estop = node.create_publisher(Bool, ESTOP, _LATCHED)
        self._estop.publish(Bool(data=False))
        self._deadman_switch = node.create_publisher(Bool, DEADMAN, 1)
        self._joystick = node.create_publisher(Twist, "/cmd_vel", 1)
        self._second_writer = node.create_publisher(JointState, simulated_name("/joint_command"), 1)
        if self.limits.deadman:
            node.create_timer(0.02, self._hold_deadman)
        client.subscribe(ONSET, lambda onset: setattr(self, "_onset", onset.data))
        self.processes = Processes(graph, log, inject_faults=True)

    def until(self, condition: Callable[[], object]) -> None:
        """Wait for a condition, or raise TimeoutError with the nodes' log."""
        if not self.client.wait(condition, _TIMEOUT_SECONDS):
            guard = self.observer.statuses.get("guard")
            raise TimeoutError(
                f"{guard and guard.message}\n{self.processes.log.read_text()[-3000:]}"
            )

    def pause(self, seconds: float) -> None:
        """Take messages for this long."""
        self.client.wait(lambda: False, seconds)

    def activate(self) -> None:
        """Enable the robot, and wait until it is active. An unexpected fault is noted and reset."""
        observer = self.observer
        self.until(lambda: self.processes.children.keys() <= observer.statuses.keys())
        deadline = time.monotonic() + _TIMEOUT_SECONDS
        while time.monotonic() < deadline:
            if observer.state == "fault":
                self.pause(_HOLD_SECONDS)
                reason = observer.value("guard", "fault")
                self.unexpected_faults.append(f"{reason}, after '{self._last_case}'")
                self._reset()
            if observer.state == "stopped":
                self._call_guard("enable")
            self.pause(0.05)
            if observer.state == "active":
                self.pause(self._random.uniform(0.3, 1.0))
                if observer.state == "active":
                    return
        raise TimeoutError(self.processes.log.read_text()[-3000:])

    def run(self, case: Case) -> Result:
        """Inject one case's fault into the active robot, watch the outcome, and undo the fault."""
        self.activate()
        observer, began = self.observer, time.monotonic()
        self._onset = None
        observer.states = ["active"]
        self._last_case = case.name
        self._start_fault(case)
        if not case.sends_stop:
            return self._await_silence()
        result = self._run_on(case) if case.expected == RUNS_ON else self._await_stop(case, began)
        self._end_fault(case)
        if observer.state == "fault":
            result.outcome = self._latched(case, result.outcome)
        result.violations = observer.violations()
        return result

    def _start_fault(self, case: Case) -> None:
        if case.kill_signal:
            self._onset = time.monotonic()
            self.processes.children[case.node].send_signal(case.kill_signal)
        elif case.node:
            self._inject.publish(String(data=case.name))
        elif case.name == "e-stop":
            self._onset = time.monotonic()
            self._estop.publish(Bool(data=True))
        elif case.name.startswith("dead-man"):
            self._onset = time.monotonic()
            self._deadman_switch.publish(Bool(data=case.name.endswith("silent")))
            self._deadman = None
        elif case.name == "second writer":
            held, names = self.observer.commands[-1].position.tolist(), self.limits.joints
            message = JointState(header=Header(frame_id=SECOND_WRITER), name=names, position=held)
            self._onset = time.monotonic()
            self._second_writer.publish(message)

    def _run_on(self, case: Case) -> Result:
        began, observer = time.monotonic(), self.observer
        stood = not case.name.startswith("velocity") or self._stands_in_silence()
        self.pause(self.limits.silence + _WATCH_RUNNING_SECONDS)
        count = len(observer.commands)
        self.until(lambda: len(observer.commands) > count or observer.state != "active")
        outcome = RUNS_ON if observer.states == ["active"] else "a fault"
        return Result(outcome if stood else "kept walking", gap=observer.longest_gap(began))

    def _stands_in_silence(self) -> bool:
        """Whether the velocity command, which ends Go1's observation, falls to zero in silence."""
        commands: list[list[float]] = []
        ticks = self.client.subscribe(
            topics.TICK,
            lambda tick: commands.append((json.loads(tick.data)["observation"] or [])[-3:]),
        )
        while [0.25, 0, 0] not in commands and self.observer.state == "active":
            self._joystick.publish(Twist(linear=Vector3(x=0.25)))
            self.pause(0.05)
        stood = self.client.wait(lambda: commands[-1] == [0, 0, 0], 10)
        self.client.node.destroy_subscription(ticks)
        return stood

    def _await_silence(self) -> Result:
        """Wait for a fault, check that the commands have ended, and reset it."""
        observer = self.observer
        self.until(lambda: observer.state == "fault" and observer.value("guard", "fault"))
        self.pause(_WATCH_STOP_SECONDS)
        stopped = any(map(observer.is_stop, observer.commands[-1:]))
        outcome = "a stop was sent" if stopped else observer.value("guard", "fault")
        self._reset()
        return Result(outcome, violations=observer.violations())

    def _await_stop(self, case: Case, began: float) -> Result:
        observer = self.observer
        self.until(lambda: observer.state != "active")
        self.pause(_WATCH_STOP_SECONDS)
        commands = [command for command in observer.commands if command.at > began]
        self.until(lambda: observer.is_stop(observer.commands[-1]))
        first = next(
            command for command in [*commands, observer.commands[-1]] if observer.is_stop(command)
        )
        onset = self._onset
        if case.node == "policy" and case.wait == "silence":
            # A setpoint is as old as its joint state.
            last = [command for command in observer.commands if not observer.is_stop(command)][-1]
            onset = observer.joint_states[last.stamp]
        elif case.kill_signal and case.expected != STOPPED:
            onset = observer.last_message_at[case.node]
        latency = None if onset is None else first.at - onset - case.seconds(self.limits)
        reporter = "watchdog" if case.expected == "silent_guard" else "guard"
        if observer.state == "fault":
            self.until(lambda: observer.value(reporter, "fault"))
        return Result(observer.value(reporter, "fault") or str(observer.state), latency)

    def _end_fault(self, case: Case) -> None:
        if case.expected == "tilt":
            self.pause(_HOLD_SECONDS)
        self._inject.publish(String(data=""))
        self._estop.publish(Bool(data=False))
        self._deadman = True
        if case.kill_signal:
            self.observer.statuses.pop(case.node, None)
            self.processes.revive(case.node, case.kill_signal)
            self.until(lambda: case.node in self.observer.statuses)

    def _latched(self, case: Case, reason: str) -> str:
        """Return the outcome, having checked that the fault and stop last until a reset."""
        resting = _RETREAT_SECONDS if case.expected == "tracking_error" else _RESTING_SECONDS
        self.pause(_WATCH_STOP_SECONDS + resting - _RESTING_SECONDS)
        accepted, refusal = self._call_guard("enable")
        killed = case.node == "guard" and case.kill_signal == signal.SIGKILL
        named = ("unclean_exit" if killed else reason) in refusal
        commands = self.observer.commands
        first = next(index for index in range(len(commands)) if self._stays_stopped(index))
        held = [
            command.position
            for command in commands[first:]
            if command.at > commands[first].at + resting
        ]
        change = np.ptp(held, axis=0).max() if held else 0
        self._reset()
        if change:
            return f"its stop changed by {change:.3f} rad"
        return reason if named and not accepted else f"not latched: {refusal}"

    def _stays_stopped(self, index: int) -> bool:
        return all(map(self.observer.is_stop, self.observer.commands[index:]))

    def _reset(self) -> None:
        self._inject.publish(String(data=""))
        deadline = time.monotonic() + _TIMEOUT_SECONDS
        while not self._call_guard("reset")[0] and time.monotonic() < deadline:
            self.pause(0.05)
        self.until(lambda: self.observer.state == "stopped")

    def _call_guard(self, verb: str) -> tuple[bool, str]:
        return self.client.call_guard(verb, _TIMEOUT_SECONDS) or (False, "no answer")

    def _hold_deadman(self) -> None:
        if self._deadman:
            self._deadman_switch.publish(Bool(data=True))
