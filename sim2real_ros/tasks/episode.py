"""The `episode` task, and the attempts at a goal pose that it shares with `reach`."""

from dataclasses import replace
from typing import Annotated, Literal

import numpy as np
import pinocchio as pin
from pydantic import Field, model_validator
from typing_extensions import override

from sim2real_ros.core.schema import Positive
from sim2real_ros.core.state import snapshot_state
from sim2real_ros.robot.poses import as_goal, as_pose, displacement
from sim2real_ros.robot.signals import Goal, Vector
from sim2real_ros.tasks.episodic import EpisodicSection, EpisodicTask
from sim2real_ros.tasks.success import ENCODERS, SuccessSource
from sim2real_ros.tasks.task import Task, TaskContext, TaskInput, TaskOutput

# The tool has reached its goal within this distance, in m.
ARRIVAL_DISTANCE = 0.02


class EpisodeSection(EpisodicSection):
    """The policy runs for at most `seconds`, and an operator or a topic judges the attempt."""

    kind: Literal["episode"]
    seconds: Annotated[Positive, Field(le=600)]
    success: SuccessSource = "operator"

    @model_validator(mode="after")
    def _has_external_verdict(self) -> "EpisodeSection":
        if self.success == ENCODERS:
            raise ValueError("is an episode, whose 'success' must be operator or a topic")
        return self

    @override
    def create_task(self, context: TaskContext) -> Task:
        return GoalEpisodeTask(self, context)


@snapshot_state("goal_episode_task")
class GoalEpisodeTask(EpisodicTask):
    """Attempts that each request a new goal pose after the reset, if the policy observes one.

    With `inputs.track_pose`, later poses replace it.
    By the encoders, an attempt succeeds if the tool is at the goal when the time is up.
    """

    _attempt_goal: Goal | None = None
    _awaiting_goal: bool = False

    def __init__(self, section: EpisodicSection, context: TaskContext) -> None:
        super().__init__(section, context)
        self._tracks_goal = context.tracks_goal

    @property
    @override
    def part_pose(self) -> pin.SE3 | None:
        return as_pose(self._attempt_goal) if self._attempt_goal else None

    @override
    def on_goal(self, goal: Goal, now: float) -> None:
        self.require_in_workspace(goal)
        # A pose that arrives before the request may be left over from the last attempt.
        if self._awaiting_goal or (self._tracks_goal and self._attempt_goal):
            self._attempt_goal = goal
            self._awaiting_goal = False

    @override
    def begin_reset(self, inputs: TaskInput) -> None:
        self._attempt_goal = None
        self._awaiting_goal = False

    @override
    def step_reset(self, inputs: TaskInput, output: TaskOutput) -> bool:
        if not super().step_reset(inputs, output):
            return False
        self._awaiting_goal = self._attempt_goal is None and inputs.needs_goal
        if self._awaiting_goal:
            output.phase = "waiting"
            output.part_request = self.number
        return not self._awaiting_goal

    @override
    def begin_attempt(self, inputs: TaskInput) -> pin.SE3 | None:
        return as_pose(self._attempt_goal) if self._attempt_goal else None

    @override
    def policy_goal(self, inputs: TaskInput, tool: pin.SE3, shift: Vector) -> Goal | None:
        goal = self._attempt_goal
        if goal is None or not shift.any():
            return goal
        shifted = as_goal(as_pose(goal) * displacement(shift * [1, 1, 0], shift * [0, 0, 1]))
        # Keep the quaternion's sign, which a policy may observe.
        sign = np.copysign(1, shifted.quaternion_xyzw @ goal.quaternion_xyzw)
        return replace(
            goal, position=shifted.position, quaternion_xyzw=sign * shifted.quaternion_xyzw
        )

    @override
    def check_success(self, inputs: TaskInput, tool: pin.SE3, timed_out: bool) -> bool | None:
        if not (timed_out and self._attempt_goal):
            return None
        distance = np.linalg.norm(tool.translation - self._attempt_goal.position)
        return bool(distance <= ARRIVAL_DISTANCE)
