"""The kinds of task by name: those that are built in, and those that plug-ins add."""

from typing import Annotated, Any

from pydantic import BeforeValidator, SerializeAsAny, ValidationInfo

from sim2real_ros.core import plugins
from sim2real_ros.core.errors import suggest
from sim2real_ros.tasks.episode import EpisodeSection
from sim2real_ros.tasks.insertion.task import InsertionSection
from sim2real_ros.tasks.reach import ReachSection
from sim2real_ros.tasks.section import TaskSection
from sim2real_ros.tasks.walk import WalkSection

TASK_GROUP = "sim2real_ros.tasks"
BUILT_IN_TASKS: dict[str, type[TaskSection]] = {
    "insertion": InsertionSection,
    "walk": WalkSection,
    "reach": ReachSection,
    "episode": EpisodeSection,
}
# The built-in tasks that can run as a series of attempts, as an error message lists them.
EPISODIC_KINDS_TEXT = "an insertion, reach or episode"


def default_task(floating: bool, has_goal: bool) -> TaskSection | None:
    """Return a task that keeps a simulated robot moving, for a deployment that states none."""
    if floating:
        return WalkSection(kind="walk")
    return ReachSection(kind="reach") if has_goal else None


def _parse_by_kind(data: Any, info: ValidationInfo) -> Any:
    if not isinstance(data, dict):
        return data
    if "kind" not in data:
        raise ValueError("needs a known 'kind'. Add it")
    return _section_class(str(data["kind"])).model_validate(data, context=info.context)


def _section_class(kind: str) -> type[TaskSection]:
    if kind in BUILT_IN_TASKS:
        return BUILT_IN_TASKS[kind]
    if kind not in (installed := plugins.installed_names(TASK_GROUP)):
        hint = suggest(kind, [*BUILT_IN_TASKS, *installed]).removesuffix(".")
        raise ValueError(f"needs a known 'kind'. {hint}")
    return plugins.load_plugin(TASK_GROUP, kind, TaskSection)


# The type of a deployment's `task`: it is parsed by, and dumped as, the class of its `kind`.
AnyTask = Annotated[SerializeAsAny[TaskSection], BeforeValidator(_parse_by_kind)]
