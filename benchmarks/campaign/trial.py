"""Doing one case to a live graph, and seeing what comes of it."""

import json
import random
import signal
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from geometry_msgs.msg import Twist, Vector3
from sensor_msgs.msg import JointState
from std_msgs.msg import Bool, Header, String

from campaign.cases import RUNS_ON, STOPPED, Case
from campaign.processes import Processes
from campaign.rigged import ONSET, ORDER
from campaign.robots import DEADMAN, ESTOP
from campaign.witness import STRANGER, Witness
from sim2real_ros.ros import topics
from sim2real_ros.ros.client import GraphClient
from sim2real_ros.ros.launch.graph import Graph

# This only ends a trial that would hang, in s.
_PATIENCE = 90.0
# How long (s) a stop is watched; and how long, beyond its silence, a robot that should run on.
_AFTERMATH, _RUNNING_ON = 0.25, 0.6
# A walker is set on its feet only once the stop no longer holds the pose in which it fell.
_HOLDING = 1.2


@dataclass
class Result:
    """`latency` is from the threshold's crossing to the stop's arrival, in s."""

    outcome: str
    latency: float | None = None
    gap: float | None = None
    violations: int = 0

    def meets(self, case: Case) -> bool:
        return self.outcome.startswith(case.expected) and not self.violations


class Rig:
    def __init__(self, remote: GraphClient, graph: Graph, log: Path) -> None:
        self.remote, self.limits = remote, graph.loaded.limits
        self.witness = Witness(remote, graph.loaded)
        self._random = random.Random(0)
        self._onset: float | None = None
        self._deadman: bool | None = True
        self._last_case = "the start"
        self.unordered_faults: list[str] = []
        node = remote.node
        self._order = node.create_publisher(ORDER.type, ORDER.name, ORDER.qos)
        self._estop = node.create_publisher(Bool, ESTOP, 1)
        self._handle = node.create_publisher(Bool, DEADMAN, 1)
        self._joystick = node.create_publisher(Twist, "/cmd_vel", 1)
        self._stranger = node.create_publisher(JointState, "/joint_command", 1)
        if self.limits.deadman:
            node.create_timer(0.02, self._hold_deadman)
        remote.subscribe(ONSET, lambda onset: setattr(self, "_onset", onset.data))
        self.processes = Processes(graph, log, rigged=True)

    def until(self, condition: Callable[[], object]) -> None:
        if not self.remote.wait(condition, _PATIENCE):
            guard = self.witness.statuses.get("guard")
            raise TimeoutError(
                f"{guard and guard.message}\n{self.processes.log.read_text()[-3000:]}"
            )

    def pause(self, seconds: float) -> None:
        self.remote.wait(lambda: False, seconds)

    def activate(self) -> None:
        """Until the robot is at work. A fault that nobody ordered is noted, and reset."""
        witness = self.witness
        self.until(lambda: self.processes.children.keys() <= witness.statuses.keys())
        deadline = time.monotonic() + _PATIENCE
        while time.monotonic() < deadline:
            if witness.state == "fault":
                self.pause(_HOLDING)
                reason = witness.value("guard", "fault")
                self.unordered_faults.append(f"{reason}, after '{self._last_case}'")
                self._reset()
            if witness.state == "stopped":
                self._ask("enable")
            self.pause(0.05)
            if witness.state == "active":
                self.pause(self._random.uniform(0.3, 1.0))
                if witness.state == "active":
                    return
        raise TimeoutError(self.processes.log.read_text()[-3000:])

    def run(self, case: Case) -> Result:
        self.activate()
        witness, self._onset, began = self.witness, None, time.monotonic()
        witness.states = ["active"]
        self._last_case = case.name
        self._inflict(case)
        result = self._run_on(case) if case.expected == RUNS_ON else self._await_stop(case, began)
        self._undo(case)
        if witness.state == "fault":
            result.outcome = self._latched(case, result.outcome)
        result.violations = witness.violations()
        return result

    def _inflict(self, case: Case) -> None:
        if case.blow:
            self._onset = time.monotonic()
            self.processes.children[case.node].send_signal(case.blow)
        elif case.node:
            self._order.publish(String(data=case.name))
        elif case.name == "e-stop":
            self._onset = time.monotonic()
            self._estop.publish(Bool(data=True))
        elif case.name.startswith("dead-man"):
            self._onset = time.monotonic()
            self._handle.publish(Bool(data=case.name.endswith("silent")))
            self._deadman = None
        elif case.name == "second writer":
            held, names = self.witness.commands[-1].position.tolist(), self.limits.joints
            message = JointState(header=Header(frame_id=STRANGER), name=names, position=held)
            self._onset = time.monotonic()
            self._stranger.publish(message)

    def _run_on(self, case: Case) -> Result:
        began, witness = time.monotonic(), self.witness
        stood = not case.name.startswith("velocity") or self._stands_in_silence()
        self.pause(self.limits.silence + _RUNNING_ON)
        count = len(witness.commands)
        self.until(lambda: len(witness.commands) > count or witness.state != "active")
        outcome = RUNS_ON if witness.states == ["active"] else "a fault"
        return Result(outcome if stood else "kept walking", gap=witness.longest_gap(began))

    def _stands_in_silence(self) -> bool:
        """The command is the last part of Go1's observation."""
        commands: list[list[float]] = []
        ticks = self.remote.subscribe(
            topics.TICK,
            lambda tick: commands.append((json.loads(tick.data)["observation"] or [])[-3:]),
        )
        while [0.25, 0, 0] not in commands and self.witness.state == "active":
            self._joystick.publish(Twist(linear=Vector3(x=0.25)))
            self.pause(0.05)
        stood = self.remote.wait(lambda: commands[-1] == [0, 0, 0], 10)
        self.remote.node.destroy_subscription(ticks)
        return stood

    def _await_stop(self, case: Case, began: float) -> Result:
        witness = self.witness
        self.until(lambda: witness.state != "active")
        self.pause(_AFTERMATH)
        commands = [each for each in witness.commands if each.at > began]
        self.until(lambda: witness.is_stop(witness.commands[-1]))
        first = next(each for each in [*commands, witness.commands[-1]] if witness.is_stop(each))
        onset = self._onset
        if case.node == "policy" and case.wait == "silence":
            # A setpoint is as old as its joint state.
            last = [each for each in witness.commands if not witness.is_stop(each)][-1]
            onset = witness.joint_states[last.stamp]
        elif case.blow and case.expected != STOPPED:
            onset = witness.last_sign[case.node]
        latency = None if onset is None else first.at - onset - case.seconds(self.limits)
        teller = "watchdog" if case.expected == "silent_guard" else "guard"
        if witness.state == "fault":
            self.until(lambda: witness.value(teller, "fault"))
        return Result(witness.value(teller, "fault") or str(witness.state), latency)

    def _undo(self, case: Case) -> None:
        if case.expected == "tilt":
            self.pause(_HOLDING)
        self._order.publish(String(data=""))
        self._estop.publish(Bool(data=False))
        self._deadman = True
        if case.blow:
            self.witness.statuses.pop(case.node, None)
            self.processes.revive(case.node, case.blow)
            self.until(lambda: case.node in self.witness.statuses)

    def _latched(self, case: Case, reason: str) -> str:
        """With its cause gone the fault must stay, and the robot with it, until a reset."""
        self.pause(_AFTERMATH)
        accepted, refusal = self._ask("enable")
        killed = case.node == "guard" and case.blow == signal.SIGKILL
        named = ("unclean_exit" if killed else reason) in refusal
        commands = self.witness.commands
        first = next(index for index, each in enumerate(commands) if self._stays_stopped(index))
        held = [each.position for each in commands[first:] if each.at > commands[first].at + 0.15]
        change = np.ptp(held, axis=0).max() if held else 0
        self._reset()
        if change:
            return f"its stop changed by {change:.3f} rad"
        return reason if named and not accepted else f"not latched: {refusal}"

    def _stays_stopped(self, index: int) -> bool:
        return all(map(self.witness.is_stop, self.witness.commands[index:]))

    def _reset(self) -> None:
        self._order.publish(String(data=""))
        deadline = time.monotonic() + _PATIENCE
        while not self._ask("reset")[0] and time.monotonic() < deadline:
            self.pause(0.05)
        self.until(lambda: self.witness.state == "stopped")

    def _ask(self, verb: str) -> tuple[bool, str]:
        return self.remote.call_guard(verb, _PATIENCE) or (False, "no answer")

    def _hold_deadman(self) -> None:
        if self._deadman:
            self._handle.publish(Bool(data=True))
