"""The episodes of a run, as its recorded messages show them."""

import math
from typing import Any

import numpy as np

from sim2real_ros.config.loaded import LoadedDeployment
from sim2real_ros.robot.model import as_pose
from sim2real_ros.robot.signals import Goal, Vector
from sim2real_ros.tasks.sections import ARRIVAL_DISTANCE

EpisodeRecord = dict[str, Any]
# A goal that moves further than this (m) is a new one.
_MOVED = 0.001
# A goal that is left sooner than this (s), and well before the task's time, was a waypoint.
_HELD, _WELL_BEFORE = 1.0, 0.6


class EpisodeDetector:
    """With a task that is run in rounds, each attempt is one; with a policy that follows goals,
    each goal that is held; and otherwise each time that the robot is driven. A fault fails one.

    Times are the guard's, in s.
    """

    def __init__(self, loaded: LoadedDeployment) -> None:
        self._loaded = loaded
        self._in_rounds = loaded.deployment.episodic_task is not None
        self._by_goals = not self._in_rounds and "goal" in loaded.sources
        self._began: float | None = None
        self._now = self._goal_at = self._away_at = -math.inf
        self._goal: Goal | None = None
        self._miss: Vector | None = None
        self.driven = False
        self.ended: list[EpisodeRecord] = []

    def update(self, now: float, goal: Goal | None, position: Vector | None) -> None:
        """Called often, with the newest goal in the root frame and the newest joints."""
        former, self._goal = self._goal, goal
        if goal and (former is None or np.linalg.norm(goal.position - former.position) > _MOVED):
            self._leave_goal()
            self._goal_at = self._away_at = now
        self._now = now
        if goal and position is not None and self._began is not None:
            self._miss = self._loaded.model.tool_pose(position).translation - goal.position
            self._away_at = now if np.linalg.norm(self._miss) > ARRIVAL_DISTANCE else self._away_at

    def on_guard_state(self, state: str, fault: str | None, now: float) -> None:
        if fault:
            self._add(False, now - (self._began or now), fault=fault)
        elif state == "stopped":
            self._leave_goal()
            if self._began is not None and not (self._in_rounds or self._by_goals):
                self._add(True, now - self._began)
        if state == "active" and self._began is None:
            self._began = self._goal_at = self._away_at = now
        self.driven = state in ("starting", "active")
        if not self.driven:
            self._began = self._miss = None

    def stop(self, fault: str | None = None) -> None:
        """The guard has gone, or the recording ends."""
        if self.driven:
            self.on_guard_state("stopped", fault, self._now)

    def on_outcome(self, outcome: dict[str, Any]) -> None:
        success, miss, goal = bool(outcome["success"]), self._miss, self._goal
        measures = {}
        if self._loaded.deployment.insertion:
            measures["peak_force_n"] = float(outcome["peak_force_n"])
            # A seated peg shows where the hole was, sideways. One that is not shows nothing.
            miss = _across(miss, goal) if success and goal and miss is not None else None
        elif miss is not None:
            measures["error_m"] = float(np.linalg.norm(miss))
        self._add(success, float(outcome["seconds"]), measures, miss)

    def _leave_goal(self) -> None:
        miss, self._miss, held = self._miss, None, self._now - self._goal_at
        long_enough = held >= min(_HELD, _WELL_BEFORE * self._loaded.attempt_seconds)
        if self._by_goals and miss is not None and long_enough:
            error = float(np.linalg.norm(miss))
            self._add(
                error <= ARRIVAL_DISTANCE, self._away_at - self._goal_at, {"error_m": error}, miss
            )

    def _add(
        self,
        success: bool,
        seconds: float,
        measures: dict[str, float] | None = None,
        miss: Vector | None = None,
        fault: str | None = None,
    ) -> None:
        episode = {"success": success, "seconds": round(max(seconds, 0), 4), "fault": fault}
        end = None if miss is None else miss.round(7).tolist()
        self.ended.append(episode | {"measures": measures or {}, "end": end})


def _across(miss: Vector, mouth: Goal) -> Vector:
    axis = as_pose(mouth).rotation[:, 2]
    return miss - (miss @ axis) * axis
