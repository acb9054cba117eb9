"""What a learner is. docs/learners.md shows how to write one."""

from abc import ABC, abstractmethod
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from typing import ClassVar

from sim2real_ros.core import plugins
from sim2real_ros.core.errors import InputError, suggest
from sim2real_ros.residual.actor import Actor
from sim2real_ros.residual.experience import Episode
from sim2real_ros.residual.registry import SHIPPED, TRACKING, known_learners
from sim2real_ros.residual.serialisation import Arrays
from sim2real_ros.robot.signals import Vector


class Learner(ABC):
    """The runtime does the rest: transport, bounds, trials on the robot, and checkpoints."""

    # The pace of `update`, live and in lock-step alike. One core must keep up with it.
    updates_per_second: ClassVar[float] = 20.0
    # The newest episodes, up to this many steps, are heard again after a restart.
    keeps: ClassVar[int] = 20_000
    # An actor is put on trial once its held-out error is this share below the live one's.
    margin: ClassVar[float] = 0.0

    def __init__(self, example: Episode, seed: int, device: str) -> None:
        """`example` shows the shapes, and is heard next. `device` is PyTorch's name for one."""
        self.device = device

    @abstractmethod
    def hear(self, episode: Episode) -> None:
        """Keep what is needed of it, within a bound."""

    @abstractmethod
    def update(self) -> None:
        """One step of learning."""

    @abstractmethod
    def actor(self) -> Actor | None:
        """The best that it has now; None while it has nothing."""

    @abstractmethod
    def error(self, episode: Episode, outputs: Vector | None) -> float | None:
        """Of an actor that gives these `outputs`, a row a step, on an episode not yet heard.

        With no `outputs` it is the error of no residual. None if the episode cannot tell.
        """

    @abstractmethod
    def state(self) -> Arrays:
        """All that it has learned, less its episodes."""

    @abstractmethod
    def restore(self, state: Arrays) -> None:
        """Called after the stored episodes have been heard again."""


# Finding a learner's class by its name, and the device that it is to run on.


def load_learner_class(name: str) -> type[Learner]:
    if name not in (known := known_learners()):
        raise InputError(f"the learner '{name}' is not installed here. {suggest(name, known)}")
    if name not in SHIPPED:
        return plugins.load_plugin(plugins.LEARNER_GROUP, name, Learner)
    if name != TRACKING and not find_spec("torch"):
        raise InputError(f"{name} learns in PyTorch. Install that: pip install torch")
    module = import_module(f"sim2real_ros.residual.learners.{name}")
    return getattr(module, f"{name.title()}Learner")


def device_for(name: str) -> str:
    return "cpu" if name == TRACKING or not find_spec("torch") else _best_device()


@cache
def _best_device() -> str:
    import torch

    # The other cores are the robot's.
    torch.set_num_threads(1)
    try:
        # A build may list CUDA and still have no kernel for this GPU.
        usable = torch.cuda.is_available() and bool(torch.ones(1, device="cuda").sum())
    except RuntimeError:
        usable = False
    return "cuda" if usable else "cpu"
