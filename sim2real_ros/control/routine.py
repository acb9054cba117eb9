"""The insertion task's round: changeover, attempt, verdict, and again."""

import math
from dataclasses import replace

import numpy as np
import pinocchio as pin

from sim2real_ros.control.cycle import Changeover, check_part
from sim2real_ros.control.insertion import Attempt
from sim2real_ros.control.pilot import Tick
from sim2real_ros.control.search import Spiral
from sim2real_ros.control.setup import Setup
from sim2real_ros.control.swapping.crew import Crew
from sim2real_ros.control.tasks import InsertionTask
from sim2real_ros.control.tool_controller import TOUCH_SHARE
from sim2real_ros.policy.situation import Senses
from sim2real_ros.residual.corrector import Corrector
from sim2real_ros.robot.model import as_goal, displacement
from sim2real_ros.robot.signals import Vector

# A move waits while the guard's command is further than this (rad) behind its target.
_FOLLOWED = 1e-3


class InsertionRoutine:
    def __init__(
        self, setup: Setup, task: InsertionTask, pilot: Crew, corrector: Corrector | None
    ) -> None:
        self._setup, self._task, self._pilot, self._corrector = setup, task, pilot, corrector
        self._ceiling = setup.limits.force or math.inf
        self._mouth: pin.SE3 | None = None
        self._stage: Changeover | Attempt | None = None
        self._attempts = 0

    @property
    def mouth(self) -> pin.SE3 | None:
        """Of the part that it is on its way to, or else of the last."""
        return (
            self._mouth if self._stage is None or self._stage.mouth is None else self._stage.mouth
        )

    def drop(self) -> None:
        self._stage = None

    def offer(self, mouth: pin.SE3) -> None:
        check_part(self._setup, self._task, mouth)
        if isinstance(self._stage, Changeover):
            self._stage.offer(mouth)

    def feel(self, force: Vector) -> None:
        if isinstance(self._stage, Attempt):
            self._stage.feel(force)

    def run(self, tick: Tick, senses: Senses, tool: pin.SE3, search: bool, now: float) -> None:
        """`tool` is as measured. The tick comes in holding the guard's last command."""
        if isinstance(self._stage, Attempt):
            tick.outcome = self._stage.judge(tool, now)
            if tick.outcome and tick.outcome.success and self._corrector:
                tick.experience += self._corrector.arrive(tool)
        if self._stage is None or tick.outcome:
            self._stage = self._begin_changeover()
        if isinstance(self._stage, Changeover):
            if not self._change_over(tick, self._stage, tool, senses.force):
                return
            self._stage = self._begin_attempt(self._stage, search, now)
        tick.phase, tick.correction = "inserting", np.zeros(2)
        if self._corrector:
            tick.experience += self._corrector.look()
            tick.correction = self._corrector.correction
            self._stage.residual_version = self._corrector.version_used
        goal = self._stage.goal(tool, senses.force, tick.correction)
        self._pilot.act(tick, replace(senses, goal=as_goal(goal)), now)

    def _change_over(self, tick: Tick, stage: Changeover, tool: pin.SE3, force: Vector) -> bool:
        """Whether the attempt may begin."""
        behind = np.abs(self._pilot.position - tick.setpoint.position).max()
        if stage.phase == "backing_out" or behind < _FOLLOWED:
            self._pilot.move_to(stage.advance(tool, self._pilot.period))
        tick.phase = stage.phase
        tick.part = stage.number if tick.phase == "waiting" else None
        if tick.phase == "ready" and (felt := np.linalg.norm(force)) > TOUCH_SHARE * self._ceiling:
            tick.problem = f"the wrist sensor reads {felt:.1f} N before an attempt. Tare it"
        return tick.phase == "ready" and not tick.problem

    def _begin_changeover(self) -> Changeover:
        self._attempts += 1
        if self._mouth is None:
            clear = self._setup.model.tool_pose(self._setup.bundle.servo.home)
        else:
            clear = self._mouth * displacement(np.array([0, 0, -self._task.standoff]))
        return Changeover(self._task, self._attempts, self._pilot.tool_target, clear)

    def _begin_attempt(self, changeover: Changeover, search: bool, now: float) -> Attempt:
        self._mouth = changeover.mouth
        self._pilot.restart()
        if self._corrector:
            self._corrector.begin(changeover.number, self._mouth, now)
        spiral = Spiral(self._task.play, self._pilot.period) if search else None
        return Attempt(changeover.number, self._mouth, self._task, self._ceiling, spiral, now)
