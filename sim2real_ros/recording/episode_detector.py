"""Divides a run into episodes, from its recorded messages."""

import math
import re
from typing import Any

import numpy as np

from sim2real_ros.config.loaded import LoadedDeployment
from sim2real_ros.inputs.built_in import GOAL, WRENCH
from sim2real_ros.robot.poses import as_pose
from sim2real_ros.robot.signals import Goal, Vector
from sim2real_ros.safety.faults import Reason
from sim2real_ros.tasks.episode import ARRIVAL_DISTANCE

# One episode as the digest stores it; see docs/reports.md.
EpisodeRecord = dict[str, Any]
# A goal that moves further than this is a new goal.
_NEW_GOAL_METRES = 0.001
# A goal is only a waypoint if it is held for less than this time, and for less than this fraction
# of an attempt's time limit.
_MIN_HOLD_SECONDS = 1.0
_MIN_HOLD_FRACTION = 0.6
# The measured value in a fault's message.
_FAULT_VALUE = re.compile(r"(\d[\d.e+]*), limit ")


class EpisodeDetector:
    """Finds where a run's episodes begin and end, and whether each succeeded.

    An episode is one attempt of an episodic task; or one held goal, for a policy that follows
    goals; or else the time from an enable to a stop. A fault fails the episode. Times are in s, on
    the guard's clock.

    Attributes:
        driven: Whether the guard is starting or active.
        ended: The finished episodes. The caller removes them.
        clock_offset: The time since 1970 less the guard's clock. The caller keeps it up to date.
        holds_end_point: Set by the caller once an attempt's policy has stopped. What the task then
            does, such as leaning a peg on its hole's wall, does not move the end point.
    """

    def __init__(self, loaded: LoadedDeployment) -> None:
        self._loaded = loaded
        self._kind = "goal" if GOAL in loaded.sources else "drive"
        if loaded.deployment.episodic_task:
            self._kind = "attempt"
        # When the open episode began. None unless the guard is active.
        self._began: float | None = None
        self._now = self._last_away_at = -math.inf
        self._goal: Goal | None = None
        # From the goal to the tool, in m in the root frame.
        self._error: Vector | None = None
        self.driven = self.holds_end_point = False
        self.clock_offset = 0.0
        self.ended: list[EpisodeRecord] = []

    def update(self, now: float, goal: Goal | None, position: Vector | None) -> None:
        """Take the newest goal (root frame) and joint positions (rad). Call it often."""
        old, self._goal = self._goal, goal
        if goal and (not old or np.linalg.norm(goal.position - old.position) > _NEW_GOAL_METRES):
            self._end_goal()
            if self._kind == "goal" and self._began is not None:
                self._began = self._last_away_at = now
        self._now = now
        if goal and position is not None and self._began is not None and not self.holds_end_point:
            self._error = self._loaded.model.tool_pose(position).translation - goal.position
            if np.linalg.norm(self._error) > ARRIVAL_DISTANCE:
                self._last_away_at = now

    def on_guard_state(self, state: str, fault: str | None, now: float, message: str = "") -> None:
        """Take the public name of the guard's new state, and any fault's name and message."""
        began = now if self._began is None else self._began
        if fault:
            measures = self._fault_measures(fault, message)
            self._add(False, now - began, (began, now), measures, fault=fault)
        elif state == "stopped":
            self._end_goal()
            if self._began is not None and self._kind == "drive":
                self._add(True, now - began, (began, now))
        if state == "active" and self._began is None:
            self._began = self._last_away_at = now
        self.driven = state in ("starting", "active")
        if not self.driven:
            self._began = self._error = None

    def stop(self, fault: str | None = None) -> None:
        """End any open episode, because the guard has exited or the recording ends."""
        if self.driven:
            self.on_guard_state("stopped", fault, self._now)

    def on_outcome(self, outcome: dict[str, Any], now: float) -> None:
        """End an attempt with the outcome that the task published."""
        success, error, goal = bool(outcome["success"]), self._error, self._goal
        seconds = float(outcome["seconds"])
        measures = {}
        if WRENCH in self._loaded.sources:
            measures["peak_force_n"] = float(outcome["peak_force_n"])
        if self._loaded.task.handles_part:
            # Only after a success does the tool show where the part really was, and only sideways.
            error = _sideways(error, goal) if success and goal and error is not None else None
        elif (scene := self._loaded.deployment.scene) and scene.success:
            # The task is about an object, and the tool need not end at the pose that it was given.
            error = None
        elif error is not None:
            measures["error_m"] = float(np.linalg.norm(error))
        self._add(success, seconds, (now - seconds, now), measures, error)
        if self._began is not None:
            self._began = now

    def _fault_measures(self, fault: str, message: str) -> dict[str, float]:
        """Return the force that ended an attempt, which has no outcome to report it."""
        has_force = self._kind == "attempt" and WRENCH in self._loaded.sources
        value = _FAULT_VALUE.search(message)
        if has_force and value and fault == Reason.contact_force.name:
            return {"peak_force_n": float(value[1])}
        return {}

    def _end_goal(self) -> None:
        error, self._error = self._error, None
        if self._kind != "goal" or error is None or self._began is None:
            return
        min_hold = min(_MIN_HOLD_SECONDS, _MIN_HOLD_FRACTION * self._loaded.attempt_seconds)
        if self._now - self._began >= min_hold:
            distance = float(np.linalg.norm(error))
            seconds, span = self._last_away_at - self._began, (self._began, self._now)
            self._add(distance <= ARRIVAL_DISTANCE, seconds, span, {"error_m": distance}, error)

    def _add(
        self,
        success: bool,
        seconds: float,
        span: tuple[float, float],
        measures: dict[str, float] | None = None,
        error: Vector | None = None,
        fault: str | None = None,
    ) -> None:
        """Note an episode with a cycle of `seconds`, which lasted for the `span` of time."""
        began, ended = (max(round(time + self.clock_offset, 3), 0) for time in span)
        when = {"kind": self._kind, "began": began, "time": ended}
        result = {"success": success, "seconds": round(max(seconds, 0), 4), "fault": fault}
        end = None if error is None else error.round(7).tolist()
        self.ended.append(when | result | {"measures": measures or {}, "end": end})


def _sideways(error: Vector, goal: Goal) -> Vector:
    """Remove an error's component along the goal's z axis."""
    axis = as_pose(goal).rotation[:, 2]
    return error - (error @ axis) * axis
