"""The interface of a learner, and loading one by name. docs/learners.md shows how to write one.

What a learner needs from a deployment is declared apart from its class, in residual/registry.py.
"""

import pkgutil
from abc import ABC, abstractmethod
from functools import cache
from importlib.util import find_spec
from typing import ClassVar

from sim2real_ros.core import plugins
from sim2real_ros.core.errors import InputError, suggest
from sim2real_ros.residual.actor import Actor
from sim2real_ros.residual.experience import Episode
from sim2real_ros.residual.registry import known_learners, learner_spec
from sim2real_ros.residual.serialisation import Arrays
from sim2real_ros.robot.signals import Vector


class Learner(ABC):
    """An algorithm that turns the robot's episodes into actors, which correct its policy.

    The runtime does the rest: transport, bounds, trials on the robot, and checkpoints.

    Args:
        example: The first episode, for its shapes. It is passed to `hear` next.
        seed: For every random draw.
        device: PyTorch's name for where to compute, "cuda" or "cpu".

    Attributes:
        updates_per_second: Calls of `update` for each second of robot time. One core must keep up.
        keeps: How many steps of the newest episodes are passed to `hear` again after a restart.
        margin: An actor is put on trial once its held-out error is this share below the live one's.
    """

    updates_per_second: ClassVar[float] = 20.0
    keeps: ClassVar[int] = 20_000
    margin: ClassVar[float] = 0.0

    def __init__(self, example: Episode, seed: int, device: str) -> None:
        self.device = device

    @abstractmethod
    def hear(self, episode: Episode) -> None:
        """Add an episode to the training data, whose memory must stay bounded."""

    @abstractmethod
    def update(self) -> None:
        """Do one step of training."""

    @abstractmethod
    def actor(self) -> Actor | None:
        """Return the best actor so far; None while there is none."""

    @abstractmethod
    def error(self, episode: Episode, outputs: Vector | None) -> float | None:
        """Return the held-out error of an actor, on an episode that `hear` has not had yet.

        `outputs` are the actor's, a row a step; None asks for the error of no residual. Return None
        if the episode does not show the error.
        """

    @abstractmethod
    def state(self) -> Arrays:
        """Return what has been learned, for a checkpoint. Episodes are stored separately."""

    @abstractmethod
    def restore(self, state: Arrays) -> None:
        """Load a checkpoint's state, after its episodes have been passed to `hear`."""


def load_learner_class(name: str) -> type[Learner]:
    """Import a shipped learner or a plug-in. Raises InputError if it cannot run here."""
    if name not in (known := known_learners()):
        raise InputError(f"the learner '{name}' is not installed here. {suggest(name, known)}")
    spec = learner_spec(name)
    if spec.implementation is None:
        return plugins.load_plugin(plugins.LEARNER_GROUP, name, Learner)
    if spec.needs_torch and not find_spec("torch"):
        raise InputError(f"{name} learns in PyTorch. Install that: pip install torch")
    return pkgutil.resolve_name(spec.implementation)


def device_for(name: str) -> str:
    """Return the PyTorch device that a learner is to run on."""
    return _best_device() if learner_spec(name).uses_gpu and find_spec("torch") else "cpu"


@cache
def _best_device() -> str:
    import torch

    # Leave the other cores to the robot.
    torch.set_num_threads(1)
    try:
        # A build may list CUDA and still have no kernel for this GPU.
        usable = torch.cuda.is_available() and bool(torch.ones(1, device="cuda").sum())
    except RuntimeError:
        usable = False
    return "cuda" if usable else "cpu"
