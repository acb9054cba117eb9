"""What the robot sends to its learners: episodes, in pieces, and which weights are live."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sim2real_ros.core.errors import InputError
from sim2real_ros.core.state import snapshot_state
from sim2real_ros.residual import serialisation
from sim2real_ros.residual.provenance import Provenance
from sim2real_ros.residual.serialisation import Arrays, as_group, take_bytes, take_count, take_group
from sim2real_ros.residual.weights import LAYERS, Weights, decode_weights


@dataclass(frozen=True)
class Episode:
    """One attempt at a task, or one stretch of the joints' motion, as a learner receives it.

    `len(episode)` counts the steps, and `episode[name]` is a signal. docs/learners.md lists them.

    Attributes:
        steps: The signals by name, each with a row a step.
        ending: The values that are known only at the end.
    """

    steps: Arrays
    ending: Arrays

    def __len__(self) -> int:
        return len(next(iter(self.steps.values())))

    def __getitem__(self, name: str) -> NDArray[Any]:
        return self.steps[name]

    @property
    def success(self) -> bool:
        """Whether the attempt succeeded; False for an episode of the joints."""
        return bool(self.ending.get("success", False))


@snapshot_state("promotion_status")
@dataclass(frozen=True)
class PromotionStatus:
    """The weights that are live on the robot, and the version on trial there (0 for none)."""

    live: Weights | None
    trial_version: int


@snapshot_state("experience")
@dataclass(frozen=True)
class Experience:
    """One message from the robot to a learner: some steps of an episode, or the episode's end.

    Attributes:
        provenance: The learner that it is for, and the base policy that ran.
        layer: One of `LAYERS`.
        episode: The episode's number.
        first_step: The index in the episode of the first of `steps`.
        steps: The signals by name, each with a row a step. Empty in an episode's last message.
        ending: Only in the last message, and empty there too if the episode was dropped.
        status: Only in the last message.
    """

    provenance: Provenance
    layer: str
    episode: int
    first_step: int
    steps: Arrays = field(default_factory=dict)
    ending: Arrays = field(default_factory=dict)
    status: PromotionStatus | None = None

    def encode(self) -> bytes:
        """Serialise it for the experience topic; `decode_experience` is the inverse."""
        arrays = self.provenance.to_arrays()
        arrays |= as_group("steps", self.steps) | as_group("ending", self.ending)
        arrays["layer"] = np.array(LAYERS.index(self.layer))
        arrays["episode"] = np.array(self.episode)
        arrays["first"] = np.array(self.first_step)
        if self.status:
            arrays["trying"] = np.array(self.status.trial_version)
            if self.status.live:
                arrays["live"] = serialisation.bytes_to_array(self.status.live.encode())
        return serialisation.pack_arrays(arrays)


def decode_experience(content: bytes) -> Experience:
    """Parse and validate a message of the experience topic. Raises InputError if it is broken."""
    arrays = serialisation.unpack_arrays(content, 2 * serialisation.MAX_PACKED_BYTES)
    layer, episode, first = (take_count(arrays, name) for name in ("layer", "episode", "first"))
    steps, ending = take_group(arrays, "steps"), take_group(arrays, "ending")
    lengths = {signal.shape[:1] for signal in steps.values()}
    if layer >= len(LAYERS) or len(lengths) > 1 or lengths & {(), (0,)}:
        raise InputError("its layer is unknown, or its steps are not of one length")
    status = None
    if "trying" in arrays:
        live = decode_weights(take_bytes(arrays, "live")) if "live" in arrays else None
        status = PromotionStatus(live, take_count(arrays, "trying"))
    provenance = Provenance.from_arrays(arrays)
    return Experience(provenance, LAYERS[layer], episode, first, steps, ending, status)
