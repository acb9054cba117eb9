"""A dry run: shows what the policy sees and would ask for. It has no publisher of commands."""

import argparse
import time
from dataclasses import replace
from typing import Any

from sim2real_ros.config.loaded import load_deployment
from sim2real_ros.core.errors import printable
from sim2real_ros.inputs.buffer import InputBuffer
from sim2real_ros.policy.layout_table import value_rows
from sim2real_ros.policy.situation import RobotObservation
from sim2real_ros.robot.model import as_goal
from sim2real_ros.robot.signals import Goal, JointSample, JointTargets, Signal
from sim2real_ros.ros.drivers.topic_driver import Receiver
from sim2real_ros.ros.node import OK, WARN, BaseNode, Status
from sim2real_ros.ros.process import run_node
from sim2real_ros.runtime.policy_loading import load_initial_policy
from sim2real_ros.runtime.tick_result import TickResult


class PreviewNode(BaseNode):
    def __init__(self, options: argparse.Namespace) -> None:
        super().__init__("preview")
        self._loaded = load_deployment(options.config)
        self._inbox, self._pilot = (
            InputBuffer(self._loaded),
            load_initial_policy(self._loaded).pilot,
        )
        self._senses: RobotObservation | None = None
        self._goal: Goal | None = None
        self._broken = False
        self._assembler = self._loaded.make_assembler()
        sources = self._loaded.sources
        self._receiver = Receiver(self, self._loaded, sources, self._assembler, self._on_message)

    def _on_message(self, source: str, value: Any, _: int) -> None:
        now = time.monotonic()
        if signal := self._assembler.add(value, now) if source == "joints" else value:
            self._on_signal(signal, now)

    def _on_signal(self, signal: Signal, now: float) -> None:
        if isinstance(signal, Goal):
            self._goal = self._loaded.model.to_root_frame(signal)
        elif not isinstance(signal, JointSample):
            self._inbox.store(signal, now)
        else:
            self._broken = not signal.finite
            if signal.finite and not self._inbox.missing(now, self._loaded.required_inputs):
                self._senses = self._inbox.observe(signal, now)

    def status(self) -> Status:
        senses, self._senses = self._senses, None
        problems = self._receiver.input_problems()
        if self._broken:
            problems.append("a joint value that the policy uses is missing or not finite.")
        if senses is None and (
            lacking := self._inbox.missing(time.monotonic(), self._loaded.required_inputs)
        ):
            problems.append(f"no usable {' or '.join(lacking)} yet.")
        lines = [*(self._table(senses) if senses else []), *(f"! {each}" for each in problems)]
        if lines:
            print("\n".join(map(printable, ["", *lines])), flush=True)
        return (WARN, " ".join(problems), {}) if problems else (OK, "dry run", {})

    def _table(self, senses: RobotObservation) -> list[str]:
        """Always a first tick: the robot does not follow, so later ones would only drift."""
        loaded, pilot, measured = self._loaded, self._pilot, senses.joints.position
        lines = ["Dry run, commanding nothing: the first tick from the robot's present state"]
        if "goal" in loaded.sources:
            senses = replace(senses, goal=self._goal or as_goal(loaded.model.tool_pose(measured)))
            lines += [f"No goal on {loaded.sources['goal']}, so it is the tool's pose"] * (
                not self._goal
            )
        pilot.reset(measured)
        pilot.act(TickResult(JointTargets(None, measured)), senses)
        lines.append(f"{'term':<34}{'columns':<14}value")
        lines += [
            f"{term:<34}{span:<14}{values}" for term, span, values in value_rows(pilot.policy)
        ]
        lines.append(f"{'joint':<34}{'measured':>9}{'default':>9}{'target':>9}")
        servo = loaded.bundle.servo
        command = servo.command(JointTargets(0, pilot.position, pilot.drive))
        for index, (name, mode) in enumerate(zip(loaded.model.joints, servo.modes, strict=True)):
            target = "" if mode == "passive" else f"{getattr(command, mode)[index]:.3f}"
            lines.append(
                f"{name:<34}{measured[index]:9.3f}{servo.home[index]:9.3f}{target:>9} {mode}"
            )
        return lines


def main() -> None:
    run_node(PreviewNode)


if __name__ == "__main__":
    main()
