"""One version of a residual, as a learner sends it to the robot and as it is stored."""

from dataclasses import dataclass

import numpy as np

from sim2real_ros.core.errors import InputError
from sim2real_ros.core.state import snapshot_state
from sim2real_ros.residual import serialisation
from sim2real_ros.residual.actor import Actor
from sim2real_ros.residual.novelty import NoveltyDetector
from sim2real_ros.residual.registry import TORQUE_OUTPUT
from sim2real_ros.residual.serialisation import Arrays, as_group, take_array, take_bytes, take_group

TASK_LAYER = "task"  # corrects the goal or the action
JOINTS_LAYER = "joints"  # corrects the joints' tracking, beneath the task
LAYERS = (TASK_LAYER, JOINTS_LAYER)  # messages store an index into this


@snapshot_state("provenance")
@dataclass(frozen=True)
class Provenance:
    """What weights or experience belong to: a learner's name, and a base policy's SHA-256."""

    learner: str
    base_sha256: str

    def to_arrays(self) -> Arrays:
        """Return both values as named arrays of bytes."""
        parts = {"learner": self.learner.encode(), "base": bytes.fromhex(self.base_sha256)}
        return {name: serialisation.bytes_to_array(content) for name, content in parts.items()}

    @staticmethod
    def from_arrays(arrays: Arrays) -> "Provenance":
        """Invert `to_arrays`, or raise InputError."""
        learner = take_bytes(arrays, "learner")[:200].decode(errors="replace")
        return Provenance(learner, take_bytes(arrays, "base", 32).hex())


@snapshot_state("weights")
@dataclass(frozen=True)
class Weights:
    """A numbered version of a residual's actor, with what the robot needs to run and monitor it.

    Attributes:
        version: Counts from 1.
        novelty_detector: Recognises images like those it learned from; None without a camera.
        cost: The expected cost of an episode, measured in the trial that made it live.
    """

    version: int
    provenance: Provenance
    actor: Actor
    novelty_detector: NoveltyDetector | None = None
    cost: float = 1.0

    @property
    def layer(self) -> str:
        """The layer that it runs in, which follows from the actor's output."""
        return JOINTS_LAYER if self.actor.corrects == TORQUE_OUTPUT else TASK_LAYER

    def to_arrays(self) -> Arrays:
        """Return everything but the actor's graph as named arrays."""
        arrays = self.provenance.to_arrays() | as_group("actor", self.actor.parameters)
        arrays["version"] = np.array(self.version)
        arrays["explore"] = np.array(float(self.actor.explore))
        arrays["cost"] = np.array(float(self.cost))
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
        return Weights(version, provenance, actor, detector, cost)

    def encode(self) -> bytes:
        """Serialise it for the weights topic; `decode_weights` is the inverse."""
        graph = serialisation.bytes_to_array(self.actor.graph)
        return serialisation.pack_arrays(self.to_arrays() | {"graph": graph})


def decode_weights(content: bytes) -> Weights:
    """Parse and check a message of the weights topic. Raises InputError if it is unfit to run."""
    arrays = serialisation.unpack_arrays(content)
    return Weights.from_arrays(arrays, take_bytes(arrays, "graph"))
