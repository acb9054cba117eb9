"""The public Python surface: what a plug-in is written against. Everything else may change."""

from typing import TYPE_CHECKING, Any

from sim2real_ros.core.errors import InputError
from sim2real_ros.learning.learner import Learner
from sim2real_ros.policy.situation import Situation
from sim2real_ros.policy.terms.base import Term
from sim2real_ros.residual.actor import Actor
from sim2real_ros.residual.experience import Episode
from sim2real_ros.robot.servo import JointCommand

if TYPE_CHECKING:
    from sim2real_ros.ros.drivers.interfaces import Interface

__all__ = [
    "Actor",
    "Episode",
    "InputError",
    "Interface",
    "JointCommand",
    "Learner",
    "Situation",
    "Term",
]


def __getattr__(name: str) -> Any:
    """`Interface` needs ROS, which a machine that only runs `check` or `eval` may not have."""
    if name != "Interface":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from sim2real_ros.ros.drivers.interfaces import Interface

    return Interface
