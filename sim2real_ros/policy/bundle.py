"""A policy bundle: `policy.onnx` beside the `policy.yaml` that says what its numbers mean."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path, PurePosixPath

import numpy as np
from pydantic import field_validator

from sim2real_ros.core import schema
from sim2real_ros.core.disk import MIB, read_verified, sha256, write_atomically
from sim2real_ros.core.errors import InputError
from sim2real_ros.core.schema import RelativePath, Sha256
from sim2real_ros.policy.layout import Layout
from sim2real_ros.robot.description import RobotFile
from sim2real_ros.robot.model import RobotModel
from sim2real_ros.robot.servo import Servo

MODEL_FILE = "policy.onnx"
DESCRIPTION_FILE = "policy.yaml"
ROBOT_FILE = "robot.urdf"
MAX_MODEL_BYTES = 1024 * MIB
# Trainers do put a default a little past a stop, as a 0 on a range that ends at -0.07; in rad.
_RANGE_MARGIN = 0.1


class BundleDescription(Layout, schema.FileSchema):
    """`robot` is the model that `check` uses; a deployment names its own."""

    sha256: dict[str, Sha256]
    robot: RelativePath | None = None

    @field_validator("sha256")
    @classmethod
    def _covers_the_model(cls, hashes: dict[str, str]) -> dict[str, str]:
        if MODEL_FILE not in hashes:
            raise ValueError(f"should give the hash of {MODEL_FILE}")
        return hashes


@dataclass(frozen=True)
class Bundle:
    """`weights` holds the model's external weight files, by name.

    `graph_path` and `source` are the files that errors in the model and in the layout should name.
    """

    graph_path: Path
    source: Path
    layout: Layout
    servo: Servo
    model: bytes
    weights: Mapping[str, bytes]
    sha256: str
    robot: Path | None = None

    @property
    def folder(self) -> Path:
        return self.graph_path.parent

    @cached_property
    def fingerprint(self) -> str:
        """Of the model's files, which were checked against their hashes, and their description.

        Without defaults, so that it outlasts a key that a later release adds.
        """
        stated = self.layout.model_dump(mode="json", exclude_defaults=True, exclude={"robot"})
        return sha256(json.dumps(stated, sort_keys=True).encode())[:16]

    def without_model(self) -> "Bundle":
        """Without the model's bytes, for a process that does not run it."""
        return replace(self, model=b"", weights={})


def weight_file_path(folder: Path, name: str, named_in: Path) -> Path:
    """The path of a weight file, which must not lead out of the folder, even by a link."""
    plain = "\0" not in name and not name.startswith("/") and ".." not in PurePosixPath(name).parts
    home = schema.resolve_path(".", folder)
    if not (plain and schema.resolve_path(f"./{name}", folder).is_relative_to(home)):
        raise InputError(
            f"{named_in}: names the weight file '{name}', which is outside the bundle's folder. "
            "Export the model with its weights beside it."
        )
    return folder / name


def load_bundle(folder: Path) -> Bundle:
    source = folder / DESCRIPTION_FILE
    if not source.is_file():
        raise InputError(
            f"{folder}: not a policy bundle. Give a folder with {DESCRIPTION_FILE} and "
            f"{MODEL_FILE}; 'sim2real import' makes one."
        )
    description = schema.load(source, BundleDescription)
    hashes = {name: stated.lower() for name, stated in sorted(description.sha256.items())}
    paths = {
        n: folder / n if n == MODEL_FILE else weight_file_path(folder, n, source) for n in hashes
    }
    files = {n: read_verified(paths[n], MAX_MODEL_BYTES, hashes[n], source) for n in hashes}
    model = files.pop(MODEL_FILE)
    identity = sha256("".join(hashes.values()).encode()) if files else hashes[MODEL_FILE]
    servo = description.servo(source)
    return Bundle(
        paths[MODEL_FILE], source, description, servo, model, files, identity, description.robot
    )


def save_bundle(folder: Path, layout: Layout, files: Mapping[str, bytes], robot: RobotFile) -> None:
    """`files` are the model and its weights. The description is last, so no half bundle opens."""
    for name, content in {**files, ROBOT_FILE: robot.text}.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        write_atomically(folder / name, content)
    data = layout.model_dump(mode="json", exclude_defaults=True, include=set(Layout.model_fields))
    leading = {key: data[key] for key in ("rate", "joints", "default_position", "gains")}
    hashes = {name: sha256(content) for name, content in files.items()}
    schema.save_data(
        folder / DESCRIPTION_FILE, leading | data | {"robot": ROBOT_FILE, "sha256": hashes}
    )


def default_pose_problem(bundle: Bundle, model: RobotModel) -> str | None:
    """Why the robot cannot take the policy's default pose, if it cannot."""
    home = bundle.servo.home
    excess = np.abs(home - np.clip(home, model.lower, model.upper))
    if excess.max() <= _RANGE_MARGIN:
        return None
    worst = int(excess.argmax())
    return (
        f"default_position puts '{model.joints[worst]}' at {home[worst]:g}, outside its range of "
        f"{model.lower[worst]:g} to {model.upper[worst]:g}. Check the joint order and the units."
    )
