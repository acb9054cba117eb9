"""One version of a residual, as a learner sends it to the robot and as it is stored."""

from dataclasses import dataclass

import numpy as np

from sim2real_ros.core.errors import InputError
from sim2real_ros.core.state import snapshot_state
from sim2real_ros.residual import serialisation
from sim2real_ros.residual.actor import Actor
from sim2real_ros.residual.novelty import NoveltyDetector
from sim2real_ros.residual.provenance import Provenance
from sim2real_ros.residual.registry import TORQUE_OUTPUT
from sim2real_ros.residual.serialisation import Arrays, as_group, take_array, take_bytes, take_group

TASK_LAYER = "task"  # corrects the goal or the action
JOINTS_LAYER = "joints"  # corrects the joints' tracking, beneath the task
LAYERS = (TASK_LAYER, JOINTS_LAYER)  # messages store an index into this


@snapshot_state("weights")
@dataclass(frozen=True)
class Weights:
    """A numbered version of a residual's actor, with what the robot needs to run and monitor it.

    Attributes:
        version: Counts from 1.
        novelty_detector: Recognises images like those it learned from; None without a camera.
        cost: The expected cost of an episode, measured in the trial that made it live.
        replaces: The version on trial that it is far better than, and should take over from; or 0.
    """

    version: int
    provenance: Provenance
    actor: Actor
    novelty_detector: NoveltyDetector | None = None
    cost: float = 1.0
    replaces: int = 0

    @property
    def layer(self) -> str:
        """The layer that it runs in, which follows from the actor's output."""
        return JOINTS_LAYER if self.actor.corrects == TORQUE_OUTPUT else TASK_LAYER

    @property
    def title(self) -> str:
        """Its name at the start of a message, such as "Version 3 of hindsight"."""
        return f"Version {self.version} of {self.provenance.learner}"

    def to_arrays(self) -> Arrays:
        """Return everything but the actor's graph as named arrays."""
        arrays = self.provenance.to_arrays() | as_group("actor", self.actor.parameters)
        arrays["version"] = np.array(self.version)
        arrays["explore"] = np.array(float(self.actor.explore))
        arrays["cost"] = np.array(float(self.cost))
        if self.replaces:
            arrays["replaces"] = np.array(self.replaces)
        if self.novelty_detector:
            arrays |= as_group("familiarity", self.novelty_detector.to_arrays())
        return arrays

    @staticmethod
    def from_arrays(arrays: Arrays, graph: bytes) -> "Weights":
        """Invert `to_arrays`, and check the actor. Raises InputError if it is unfit to run."""
        explore = float(take_array(arrays, "explore", (), np.float64))
        cost = float(take_array(arrays, "cost", (), np.float64))
        actor = Actor(graph, take_group(arrays, "actor"), explore)
        actor.check()
        if not (version := serialisation.take_count(arrays, "version")):
            raise InputError("its version is 0")
        provenance = Provenance.from_arrays(arrays)
        stored_detector = take_group(arrays, "familiarity")
        detector = NoveltyDetector.from_arrays(stored_detector) if stored_detector else None
        replaces = serialisation.take_count(arrays, "replaces") if "replaces" in arrays else 0
        return Weights(version, provenance, actor, detector, cost, replaces)

    def encode(self) -> bytes:
        """Serialise it for the weights topic; `decode_weights` is the inverse."""
        graph = serialisation.bytes_to_array(self.actor.graph)
        return serialisation.pack_arrays(self.to_arrays() | {"graph": graph})


def decode_weights(content: bytes) -> Weights:
    """Parse and check a message of the weights topic. Raises InputError if it is unfit to run."""
    arrays = serialisation.unpack_arrays(content)
    return Weights.from_arrays(arrays, take_bytes(arrays, "graph"))
