"""What a learner is given: one attempt at a task, or one stretch of the joints' motion."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sim2real_ros.core.errors import InputError
from sim2real_ros.residual import serialisation
from sim2real_ros.residual.serialisation import Arrays, as_group, take_bytes, take_count, take_group
from sim2real_ros.residual.weights import (
    JOINTS_LAYER,
    TASK_LAYER,
    Provenance,
    Weights,
    decode_weights,
)


@dataclass(frozen=True)
class Episode:
    """Each of `steps` has a row a tick. `ending` is what was known at its end."""

    steps: Arrays
    ending: Arrays

    def __len__(self) -> int:
        return len(next(iter(self.steps.values())))

    def __getitem__(self, name: str) -> NDArray[Any]:
        return self.steps[name]

    @property
    def success(self) -> bool:
        return bool(self.ending.get("success", False))


# All that a learner is told, as it goes from the robot to it: some steps, or an episode's end.


_LAYERS = (TASK_LAYER, JOINTS_LAYER)


@dataclass(frozen=True)
class PromotionStatus:
    """The weights that are `live` on the robot, and the version that it is `trying`, or 0."""

    live: Weights | None
    trial_version: int


@dataclass(frozen=True)
class Experience:
    """`first` is the place in the episode of the first of the `steps`.

    The last of an episode has the robot's `standing`, and an `ending` unless it was spoiled.
    """

    provenance: Provenance
    layer: str
    episode: int
    first_step: int
    steps: Arrays = field(default_factory=dict)
    ending: Arrays = field(default_factory=dict)
    status: PromotionStatus | None = None

    def encode(self) -> bytes:
        counts = {
            "layer": _LAYERS.index(self.layer),
            "episode": self.episode,
            "first": self.first_step,
        }
        arrays = (
            self.provenance.to_arrays()
            | as_group("steps", self.steps)
            | as_group("ending", self.ending)
        )
        if standing := self.status:
            counts["trying"] = standing.trial_version
            arrays |= (
                {"live": serialisation.bytes_to_array(standing.live.encode())}
                if standing.live
                else {}
            )
        return serialisation.pack_arrays(
            arrays | {name: np.array(count) for name, count in counts.items()}
        )


def decode_experience(content: bytes) -> Experience:
    arrays = serialisation.unpack_arrays(content, 2 * serialisation.MAX_PACKED_BYTES)
    layer, episode, first = (take_count(arrays, name) for name in ("layer", "episode", "first"))
    steps, ending = take_group(arrays, "steps"), take_group(arrays, "ending")
    lengths = {each.shape[:1] for each in steps.values()}
    if layer >= len(_LAYERS) or len(lengths) > 1 or lengths & {(), (0,)}:
        raise InputError("its layer is unknown, or its steps are not of one length")
    standing = None
    if "trying" in arrays:
        live = decode_weights(take_bytes(arrays, "live")) if "live" in arrays else None
        standing = PromotionStatus(live, take_count(arrays, "trying"))
    return Experience(
        Provenance.from_arrays(arrays), _LAYERS[layer], episode, first, steps, ending, standing
    )
