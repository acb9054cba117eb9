"""The public Python names, for plug-ins and for scripts. Every other name may change."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from sim2real_ros.core.errors import InputError
from sim2real_ros.core.state import snapshot_state
from sim2real_ros.inputs.sensor_kind import SensorKind, SimulatedWorld
from sim2real_ros.learning.learner import Learner
from sim2real_ros.policy.situation import Situation
from sim2real_ros.policy.terms.base import SensorTerm, Term
from sim2real_ros.residual.actor import Actor
from sim2real_ros.residual.experience import Episode
from sim2real_ros.robot.servo import JointCommand
from sim2real_ros.robot.signals import Goal
from sim2real_ros.tasks.episode import GoalEpisodeTask
from sim2real_ros.tasks.episodic import EpisodicSection, EpisodicTask
from sim2real_ros.tasks.section import TaskSection
from sim2real_ros.tasks.task import (
    Hold,
    MoveJoints,
    MoveTool,
    RunPolicy,
    Task,
    TaskContext,
    TaskInput,
    TaskOutput,
)

if TYPE_CHECKING:
    from sim2real_ros.ros.drivers.interfaces import Interface
    from sim2real_ros.ros.running_graph import GraphError, NoAnswerError, RefusedError, RunningGraph
    from sim2real_ros.sim.scenes.base import Scene
    from sim2real_ros.sim.statistics import Trial
    from sim2real_ros.tools.scripting.policy import Policy, load_policy
    from sim2real_ros.tools.scripting.run import Run, read_run, read_runs

__all__ = [
    "Actor", "Episode", "EpisodicSection", "EpisodicTask", "Goal", "GoalEpisodeTask", "GraphError",
    "Hold", "InputError", "Interface", "JointCommand", "Learner", "MoveJoints", "MoveTool",
    "NoAnswerError", "Policy", "RefusedError", "Run", "RunPolicy", "RunningGraph", "Scene",
    "SensorKind", "SensorTerm", "SimulatedWorld", "Situation", "Task", "TaskContext", "TaskInput",
    "TaskOutput", "TaskSection", "Term", "Trial", "load_policy", "read_run", "read_runs",
    "snapshot_state",
]  # fmt: skip

# These are imported on first use: a workstation may have no ROS, and a robot no simulator. And a
# control process, which imports this module for its plug-ins, needs nothing of the scripts'.
_LAZY_MODULES = {
    "Interface": "sim2real_ros.ros.drivers.interfaces",
    "Scene": "sim2real_ros.sim.scenes.base",
    "Trial": "sim2real_ros.sim.statistics",
    "GraphError": "sim2real_ros.ros.running_graph",
    "NoAnswerError": "sim2real_ros.ros.running_graph",
    "RefusedError": "sim2real_ros.ros.running_graph",
    "RunningGraph": "sim2real_ros.ros.running_graph",
    "Policy": "sim2real_ros.tools.scripting.policy",
    "load_policy": "sim2real_ros.tools.scripting.policy",
    "Run": "sim2real_ros.tools.scripting.run",
    "read_run": "sim2real_ros.tools.scripting.run",
    "read_runs": "sim2real_ros.tools.scripting.run",
}


def __getattr__(name: str) -> Any:
    if name not in _LAZY_MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_LAZY_MODULES[name]), name)
