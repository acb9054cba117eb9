"""The `reach` task."""

from typing import Literal

from pydantic import Field
from typing_extensions import override

from sim2real_ros.core.schema import Number
from sim2real_ros.policy.bundle import Bundle
from sim2real_ros.robot.description import BASE_LINK
from sim2real_ros.tasks.continuous import ContinuousTask
from sim2real_ros.tasks.episode import GoalEpisodeTask
from sim2real_ros.tasks.episodic import EpisodicSection
from sim2real_ros.tasks.success import ENCODERS
from sim2real_ros.tasks.task import Task, TaskContext

Pose = tuple[Number, Number, Number, Number, Number, Number, Number]


class ReachSection(EpisodicSection):
    """An arm brings its tool to goal poses.

    It simply follows the newest goal, unless a reset, a success source or a residual needs
    attempts. `goals` are those that the simulator gives: x, y, z in m and qw, qx, qy, qz, in
    `frame` or else in the frame of the bundle's goals.
    """

    kind: Literal["reach"]
    goals: list[Pose] | None = Field(None, min_length=1)
    frame: str | None = None

    base = "fixed"
    needs_goal_policy = True

    @override
    def runs_attempts(self, has_task_residual: bool) -> bool:
        return has_task_residual or self.reset is not None or self.success != ENCODERS

    @override
    def create_task(self, context: TaskContext) -> Task:
        return GoalEpisodeTask(self, context) if context.episodic else ContinuousTask(context)

    @override
    def bundle_defaults(self, bundle: Bundle) -> object:
        layout, ranges = bundle.layout, bundle.layout.commands.pose
        seconds = self.attempt_seconds(layout)
        if self.goals:
            return seconds, self.frame or (ranges.frame if ranges else BASE_LINK)
        if ranges and ranges.x and ranges.y and ranges.z:
            return seconds, ranges
        # With no ranges, the simulator draws goals around the default pose.
        return seconds, dict(zip(layout.joints, bundle.servo.home.tolist(), strict=True))
