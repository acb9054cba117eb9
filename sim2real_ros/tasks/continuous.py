"""The task of a deployment that has no attempts: run the policy towards the newest goal."""

import math

from typing_extensions import override

from sim2real_ros.core.state import snapshot_state
from sim2real_ros.robot.signals import Goal
from sim2real_ros.safety.states import GuardState
from sim2real_ros.tasks.task import Task, TaskInput, TaskOutput, follow_goal

# A goal that arrived longer than this before the robot is enabled is not acted on.
_MAX_GOAL_AGE_SECONDS = 3.0


@snapshot_state("continuous_task")
class ContinuousTask(Task):
    """Runs the policy on every tick, with the newest goal pose. A stop discards that goal."""

    goal: Goal | None = None
    _goal_at: float = -math.inf

    @override
    def step(self, inputs: TaskInput) -> TaskOutput:
        return follow_goal(inputs, self.goal)

    @property
    @override
    def lacks_goal(self) -> bool:
        return self.goal is None

    @override
    def on_goal(self, goal: Goal, now: float) -> None:
        self.require_in_workspace(goal)
        self.goal = goal
        self._goal_at = now

    @override
    def on_guard_state(self, previous: GuardState, state: GuardState, now: float) -> None:
        stale = now - self._goal_at >= _MAX_GOAL_AGE_SECONDS
        if state.enabled != previous.enabled and (stale or not state.enabled):
            self.goal = None
