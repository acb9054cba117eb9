"""The public Python names, against which a plug-in is written. Every other name may change."""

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
    from sim2real_ros.sim.scenes.base import Scene
    from sim2real_ros.sim.statistics import Trial

__all__ = [
    "Actor", "Episode", "EpisodicSection", "EpisodicTask", "Goal", "GoalEpisodeTask", "Hold",
    "InputError", "Interface", "JointCommand", "Learner", "MoveJoints", "MoveTool", "RunPolicy",
    "Scene", "SensorKind", "SensorTerm", "SimulatedWorld", "Situation", "Task", "TaskContext",
    "TaskInput", "TaskOutput", "TaskSection", "Term", "Trial", "snapshot_state",
]  # fmt: skip

# These are imported on first use: a workstation may have no ROS, and a robot no simulator.
_LAZY_MODULES = {
    "Interface": "sim2real_ros.ros.drivers.interfaces",
    "Scene": "sim2real_ros.sim.scenes.base",
    "Trial": "sim2real_ros.sim.statistics",
}


def __getattr__(name: str) -> Any:
    if name not in _LAZY_MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_LAZY_MODULES[name]), name)
