"""The folder of what is live: for each layer an ONNX actor and its weights, named and hashed."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated

from pydantic import Field

from sim2real_ros.core import schema
from sim2real_ros.core.disk import read_verified, sha256, write_atomically
from sim2real_ros.core.errors import InputError
from sim2real_ros.core.schema import Count, Sha256
from sim2real_ros.residual.serialisation import (
    MAX_PACKED_BYTES,
    pack_arrays,
    unpack_arrays,
    unusable_file_error,
)
from sim2real_ros.residual.weights import JOINTS_LAYER, TASK_LAYER, Weights

DESCRIPTION_FILE = "residual.yaml"
_OWN_FILE = re.compile(rf"({TASK_LAYER}|{JOINTS_LAYER})-\d+-[0-9a-f]{{8}}\.(onnx|safetensors)")


class StoredLayer(schema.Section):
    learner: str
    version: Annotated[Count, Field(ge=1, lt=2**53)]
    actor_sha256: Sha256
    weights_sha256: Sha256

    def files(self, folder: Path, layer: str) -> tuple[Path, Path]:
        stem = f"{layer}-{self.version}-{self.weights_sha256[:8].lower()}"
        return folder / f"{stem}.onnx", folder / f"{stem}.safetensors"


class ResidualDescription(schema.FileSchema):
    """A layer is absent if nothing learned was better than no correction.

    `base` is the SHA-256 of the policy that they were learned with.
    """

    base: Sha256 | None = None
    task: StoredLayer | None = None
    joints: StoredLayer | None = None


def save_residual(folder: Path, live: Mapping[str, Weights | None]) -> None:
    """The description is replaced last, so the folder is whole at every moment."""
    layers, wanted = {}, set[Path]()
    for layer, weights in live.items():
        if weights:
            contents = weights.actor.graph, pack_arrays(weights.to_arrays())
            layers[layer] = stored = StoredLayer(
                learner=weights.provenance.learner,
                version=weights.version,
                actor_sha256=sha256(contents[0]),
                weights_sha256=sha256(contents[1]),
            )
            for path, content in zip(stored.files(folder, layer), contents, strict=True):
                write_atomically(path, content)
                wanted.add(path)
    base = next((weights.provenance.base_sha256 for weights in live.values() if weights), None)
    schema.save(folder / DESCRIPTION_FILE, ResidualDescription(format=1, base=base, **layers))
    for older in set(folder.iterdir()) - wanted:
        if _OWN_FILE.fullmatch(older.name):
            older.unlink()


def stored_base_sha256(folder: Path) -> str | None:
    source = folder / DESCRIPTION_FILE
    return schema.load(source, ResidualDescription).base if source.is_file() else None


def load_residual(folder: Path, base: str) -> dict[str, Weights]:
    """By layer. `base` is the SHA-256 of the policy that it is to run with."""
    source = folder / DESCRIPTION_FILE
    if not source.is_file():
        raise InputError(
            f"{folder}: has no {DESCRIPTION_FILE}. Give a folder that 'sim2real learn' wrote, "
            "or the 'residual' folder of a run."
        )
    description = schema.load(source, ResidualDescription)
    layers = {TASK_LAYER: description.task, JOINTS_LAYER: description.joints}
    return {layer: _load(source, layer, own, base) for layer, own in layers.items() if own}


def _load(source: Path, layer: str, stored: StoredLayer, base: str) -> Weights:
    actor, path = stored.files(source.parent, layer)
    graph = read_verified(actor, MAX_PACKED_BYTES, stored.actor_sha256, source)
    content = read_verified(path, MAX_PACKED_BYTES, stored.weights_sha256, source)
    try:
        weights = Weights.from_arrays(unpack_arrays(content), graph)
        if weights.provenance.base_sha256 != base:
            raise InputError("it was learned with another base policy")
        if weights.layer != layer:
            raise InputError(f"it is no residual of the {layer}")
    except InputError as error:
        raise unusable_file_error(path, error, "Learn the residual again") from None
    return weights
