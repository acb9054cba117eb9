"""A version of the residual's weights, as a message and as a folder."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
from pydantic import Field, model_validator

from sim2real_ros.errors import InputError
from sim2real_ros.files import schema
from sim2real_ros.files.disk import read_verified, sha256, write_atomically
from sim2real_ros.files.schema import Count, Sha256
from sim2real_ros.residual.actor import parameter_shapes
from sim2real_ros.residual.packets import MAX_BYTES, Arrays, pack, take, unpack

DESCRIPTION_FILE = "residual.yaml"


@dataclass(frozen=True)
class Weights:
    """`base` is the SHA-256 of the base policy that they were learned with."""

    version: int
    base: str
    parameters: Arrays

    def encode(self) -> bytes:
        base = np.frombuffer(bytes.fromhex(self.base), np.uint8)
        return pack(self.parameters | {"version": np.array([self.version]), "base": base})


def decode_weights(content: bytes, base: str | None = None) -> Weights:
    """With no `base`, those of any base policy are taken."""
    arrays = unpack(content)
    own = take(arrays, "base", (32,), np.uint8).tobytes().hex()
    if base not in (None, own):
        raise InputError("it was learned with another base policy")
    shapes = parameter_shapes()
    parameters = {name: take(arrays, name, shape, np.float32) for name, shape in shapes.items()}
    return Weights(int(take(arrays, "version", (1,), np.int64)[0]), own, parameters)


class Description(schema.File):
    """Version 0 has no weights: nothing learned was better than no correction."""

    learner: Literal["hindsight"]
    version: Annotated[Count, Field(lt=2**63)]
    sha256: Sha256 | None = None

    @model_validator(mode="after")
    def _hashed(self) -> "Description":
        if self.version and not self.sha256:
            raise ValueError("lacks the sha256 of its weights. Copy the folder again")
        return self


def save_weights(folder: Path, weights: Weights | None) -> None:
    """The description is replaced last, so the folder is whole at every moment."""
    description = Description(format=1, learner="hindsight", version=0)
    if weights:
        content = weights.encode()
        write_atomically(_weights_file(folder, weights.version), content)
        stated = {"version": weights.version, "sha256": sha256(content)}
        description = description.model_copy(update=stated)
    schema.save(folder / DESCRIPTION_FILE, description)
    for older in set(folder.glob("weights-*.safetensors")):
        if older != _weights_file(folder, description.version):
            older.unlink()


def load_weights(folder: Path, base: str) -> Weights | None:
    source = folder / DESCRIPTION_FILE
    if not source.is_file():
        raise InputError(
            f"{folder}: has no {DESCRIPTION_FILE}. Give a folder that 'sim2real learn' wrote, "
            "or the 'residual' folder of a run."
        )
    description = schema.load(source, Description)
    if not description.sha256:
        return None
    path = _weights_file(folder, description.version)
    content = read_verified(path, MAX_BYTES, description.sha256, source)
    try:
        return decode_weights(content, base)
    except InputError as error:
        raise InputError(f"{path}: cannot be used, as {error}. Learn the residual again.") from None


def _weights_file(folder: Path, version: int) -> Path:
    return folder / f"weights-{version}.safetensors"
