"""A residual's folder: for each layer an ONNX actor and its weights, listed in residual.yaml."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated

from pydantic import Field

from sim2real_ros.core import schema
from sim2real_ros.core.disk import read_verified, sha256, write_atomically
from sim2real_ros.core.errors import InputError
from sim2real_ros.residual import serialisation
from sim2real_ros.residual.weights import JOINTS_LAYER, TASK_LAYER, Weights

DESCRIPTION_FILE = "residual.yaml"
FORMER_FOLDER = "former"
_LAYER_FILE = re.compile(rf"({TASK_LAYER}|{JOINTS_LAYER})-\d+-[0-9a-f]{{8}}\.(onnx|safetensors)")


class StoredLayer(schema.Section):
    """One layer's entry in residual.yaml: its learner, its version and its files' checksums."""

    learner: str
    version: Annotated[schema.Count, Field(ge=1, lt=2**53)]
    actor_sha256: schema.Sha256
    weights_sha256: schema.Sha256

    def files(self, folder: Path, layer: str) -> tuple[Path, Path]:
        """Return the paths of the layer's graph and of its weights."""
        stem = f"{layer}-{self.version}-{self.weights_sha256[:8].lower()}"
        return folder / f"{stem}.onnx", folder / f"{stem}.safetensors"


class ResidualDescription(schema.FileSchema):
    """The content of residual.yaml. A layer is absent if nothing did better than no correction.

    `base` is the SHA-256 of the policy that the layers were learned with.
    """

    base: schema.Sha256 | None = None
    task: StoredLayer | None = None
    joints: StoredLayer | None = None


def save_residual(folder: Path, live: Mapping[str, Weights | None]) -> None:
    """Write the weights of each layer, and delete older ones.

    The description is replaced after the files that it names, so the folder is always consistent.
    """
    layers, written = {}, set[Path]()
    for layer, weights in live.items():
        if weights:
            contents = weights.actor.graph, serialisation.pack_arrays(weights.to_arrays())
            layers[layer] = StoredLayer(
                learner=weights.provenance.learner,
                version=weights.version,
                actor_sha256=sha256(contents[0]),
                weights_sha256=sha256(contents[1]),
            )
            for path, content in zip(layers[layer].files(folder, layer), contents, strict=True):
                write_atomically(path, content)
                written.add(path)
    base = next((weights.provenance.base_sha256 for weights in live.values() if weights), None)
    schema.save(folder / DESCRIPTION_FILE, ResidualDescription(format=1, base=base, **layers))
    for path in set(folder.iterdir()) - written:
        if _LAYER_FILE.fullmatch(path.name):
            path.unlink()


def replace_residual(
    folder: Path, former: Mapping[str, Weights | None], live: Mapping[str, Weights | None]
) -> None:
    """Save the `live` weights. If a layer has lost its weights, keep the `former` ones aside."""
    if any(weights and not live.get(layer) for layer, weights in former.items()):
        (folder / FORMER_FOLDER).mkdir(exist_ok=True)
        save_residual(folder / FORMER_FOLDER, former)
    save_residual(folder, live)


def stored_base_sha256(folder: Path) -> str | None:
    """Return the SHA-256 of the policy that a folder's weights belong to; None if it has none."""
    source = folder / DESCRIPTION_FILE
    return schema.load(source, ResidualDescription).base if source.is_file() else None


def load_residual(folder: Path, base_sha256: str) -> dict[str, Weights]:
    """Read and verify a folder's weights, by layer. They must belong to that base policy."""
    source = folder / DESCRIPTION_FILE
    if not source.is_file():
        raise InputError(
            f"{folder}: has no {DESCRIPTION_FILE}. Give a folder that 'sim2real learn' wrote, "
            "or the 'residual' folder of a run."
        )
    description = schema.load(source, ResidualDescription)
    layers = {TASK_LAYER: description.task, JOINTS_LAYER: description.joints}
    return {name: _load(source, name, item, base_sha256) for name, item in layers.items() if item}


def _load(source: Path, layer: str, entry: StoredLayer, base_sha256: str) -> Weights:
    graph_path, path = entry.files(source.parent, layer)
    graph = read_verified(graph_path, serialisation.MAX_PACKED_BYTES, entry.actor_sha256, source)
    content = read_verified(path, serialisation.MAX_PACKED_BYTES, entry.weights_sha256, source)
    try:
        weights = Weights.from_arrays(serialisation.unpack_arrays(content), graph)
        if weights.provenance.base_sha256 != base_sha256:
            raise InputError("it was learned with another base policy")
        if weights.layer != layer:
            raise InputError(f"it is no residual of the {layer}")
    except InputError as error:
        raise serialisation.unusable_file_error(path, error, "Learn the residual again") from None
    return weights
