"""The `task` section of a deployment: the base class that each kind of task extends."""

from typing import Annotated, Any, ClassVar, Literal

from pydantic import Field

from sim2real_ros.core.schema import Positive, Section, Triple
from sim2real_ros.policy.bundle import Bundle
from sim2real_ros.policy.layout import Layout
from sim2real_ros.tasks.continuous import ContinuousTask
from sim2real_ros.tasks.task import Task, TaskContext

Seconds = Annotated[Positive, Field(le=3600)]
_DEFAULT_ATTEMPT_SECONDS = 4.0


class TaskSection(Section):
    """The settings of one kind of task, and all that the rest of the package asks about it.

    A subclass adds its YAML keys as pydantic fields, and overrides `create_task`. A package offers
    one under the entry point group `sim2real_ros.tasks`; the entry's name is the task's `kind`.
    This class itself describes a deployment that states no task.
    """

    kind: str
    seconds: Seconds | None = None

    # The kind of base that the robot must have, or None if either will do.
    base: ClassVar[Literal["fixed", "floating"] | None] = None
    # Keys that the deployment must state, such as "limits.force".
    required_keys: ClassVar[tuple[str, ...]] = ()
    # Sensors that the task reads itself, whether or not the policy observes them.
    required_sensors: ClassVar[tuple[str, ...]] = ()
    # Whether attempts make sense only with a policy that observes a goal pose.
    needs_goal_policy: ClassVar[bool] = False
    # Whether the goal is the estimated pose of a part, which the task brings the tool to touch.
    handles_part: ClassVar[bool] = False
    # Whether the task has a scripted search that can be switched on and off.
    has_search: ClassVar[bool] = False
    # Keys that change how the task is done but not what counts as doing it.
    method_keys: ClassVar[tuple[str, ...]] = ()

    def create_task(self, context: TaskContext) -> Task:
        """Build the task. An InputError for a bad setting starts with the key, as `task.KEY: `."""
        return ContinuousTask(context)

    def attempt_seconds(self, layout: Layout) -> float:
        """Return an attempt's time limit in s: as stated, or else what a goal had in training."""
        trained = layout.commands.pose
        return self.seconds or (trained.seconds if trained else _DEFAULT_ATTEMPT_SECONDS)

    @property
    def search_enabled(self) -> bool:
        """Whether the task has a search, and starts with it on."""
        return False

    @property
    def part_clearance(self) -> float | None:
        """The sideways error of the goal (m) with which the tool still fits the part, if any."""
        return None

    @property
    def default_velocity(self) -> Triple | None:
        """The velocity command for the first `seconds`, unless one arrives on the topic.

        Forward and left in m/s and yaw in rad/s, in the base's frame. It moves a real robot only
        if the deployment sets `inputs.scripted`.
        """
        return None

    def script_notice(self, scripted: bool) -> str | None:
        """Say what the task's own velocity does to a real robot, given `inputs.scripted`."""
        velocity = self.default_velocity
        if not (velocity and any(velocity)):
            return None
        command = f"the task's velocity ({', '.join(f'{part:g}' for part in velocity)})"
        if scripted:
            return f"warning: Once enabled, it moves off at {command}, as inputs.scripted is set."
        return f"It moves only on a velocity command. To use {command}, set inputs.scripted: true."

    def comparison_key(self) -> dict[str, Any]:
        """Return the settings that two deployments must share for their results to compare."""
        return self.model_dump(exclude=set(self.method_keys))

    def bundle_defaults(self, bundle: Bundle) -> object:
        """Return what the task takes from `bundle`, which two compared bundles must also share."""
        return None
