"""A version of a residual, as it goes from its learner to the robot."""

from dataclasses import dataclass

import numpy as np

from sim2real_ros.core.errors import InputError
from sim2real_ros.residual import serialisation
from sim2real_ros.residual.actor import TORQUE_OUTPUT, Actor
from sim2real_ros.residual.novelty import NoveltyDetector
from sim2real_ros.residual.serialisation import Arrays, as_group, take_bytes, take_group

# A residual of the task, and one of the joints' tracking beneath it.
TASK_LAYER, JOINTS_LAYER = "task", "joints"


@dataclass(frozen=True)
class Provenance:
    """A learner's name, and the SHA-256 of the base policy that it learns beside."""

    learner: str
    base_sha256: str

    def to_arrays(self) -> Arrays:
        parts = {"learner": self.learner.encode(), "base": bytes.fromhex(self.base_sha256)}
        return {name: serialisation.bytes_to_array(content) for name, content in parts.items()}

    @staticmethod
    def from_arrays(arrays: Arrays) -> "Provenance":
        learner = take_bytes(arrays, "learner")[:200].decode(errors="replace")
        return Provenance(learner, take_bytes(arrays, "base", 32).hex())


@dataclass(frozen=True)
class Weights:
    """With no `familiarity` it was learned without a camera. `cost` is what its episodes cost
    when it went live, and so what they are expected to.
    """

    version: int
    provenance: Provenance
    actor: Actor
    novelty_detector: NoveltyDetector | None = None
    cost: float = 1.0

    @property
    def layer(self) -> str:
        return JOINTS_LAYER if self.actor.corrects == TORQUE_OUTPUT else TASK_LAYER

    def to_arrays(self) -> Arrays:
        """All but the graph."""
        own = {"version": np.array(self.version), "explore": np.array(float(self.actor.explore))}
        own["cost"] = np.array(float(self.cost))
        known = (
            as_group("familiarity", self.novelty_detector.to_arrays())
            if self.novelty_detector
            else {}
        )
        return own | self.provenance.to_arrays() | as_group("actor", self.actor.parameters) | known

    @staticmethod
    def from_arrays(arrays: Arrays, graph: bytes) -> "Weights":
        explore, cost = (
            float(serialisation.take_array(arrays, x, (), np.float64)) for x in ("explore", "cost")
        )
        actor = Actor(graph, take_group(arrays, "actor"), explore)
        actor.check()
        known = take_group(arrays, "familiarity")
        if not (version := serialisation.take_count(arrays, "version")):
            raise InputError("its version is 0")
        return Weights(
            version,
            Provenance.from_arrays(arrays),
            actor,
            NoveltyDetector.from_arrays(known) if known else None,
            cost,
        )

    def encode(self) -> bytes:
        return serialisation.pack_arrays(
            self.to_arrays() | {"graph": serialisation.bytes_to_array(self.actor.graph)}
        )


def decode_weights(content: bytes) -> Weights:
    arrays = serialisation.unpack_arrays(content)
    return Weights.from_arrays(arrays, take_bytes(arrays, "graph"))
