"""The round of a reach, or of any task that someone else judges: reset, ask for a goal, go."""

from dataclasses import replace

import numpy as np
import pinocchio as pin

from sim2real_ros.policy.situation import RobotObservation
from sim2real_ros.robot.model import as_goal, as_pose, displacement
from sim2real_ros.robot.signals import Goal, Vector
from sim2real_ros.runtime.tick_result import TickResult
from sim2real_ros.tasks.episodic import EpisodicTask
from sim2real_ros.tasks.reset import ResetSequence
from sim2real_ros.tasks.sections import ARRIVAL_DISTANCE


class GoalEpisodeTask(EpisodicTask):
    _goal: Goal | None = None
    _asking = False

    def on_goal(self, goal: Goal) -> None:
        self._loaded.check_goal(goal)
        if self._asking:
            self._goal, self._asking = goal, False

    def _leave(self) -> None:
        self._goal, self._asking = None, False

    def _make_ready(
        self,
        tick: TickResult,
        reset: ResetSequence,
        senses: RobotObservation,
        measured: Vector,
        followed: bool,
    ) -> bool:
        if not reset.run(tick, self._crew, measured, followed):
            return False
        self._asking = self._goal is None and "goal" in self._crew.live.required_inputs.sources
        tick.phase, tick.part_request = (
            ("waiting", self.number) if self._asking else ("ready", None)
        )
        return not self._asking

    def _set_out(self) -> pin.SE3 | None:
        return as_pose(self._goal) if self._goal else None

    def _aim(self, tool: pin.SE3, force: Vector, shift: Vector) -> Goal | None:
        if self._goal is None or not shift.any():
            return self._goal
        moved = as_goal(as_pose(self._goal) * displacement(shift * [1, 1, 0], shift * [0, 0, 1]))
        # A policy may see the quaternion's sign.
        side = np.copysign(1, moved.quaternion_xyzw @ self._goal.quaternion_xyzw)
        return replace(
            self._goal, position=moved.position, quaternion_xyzw=side * moved.quaternion_xyzw
        )

    def _measure(self, tool: pin.SE3, over: bool) -> bool | None:
        if not (over and self._goal):
            return None
        return bool(np.linalg.norm(tool.translation - self._goal.position) <= ARRIVAL_DISTANCE)
