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
# Trainers do put a default a little outside a limit, such as 0 for a range that ends at -0.07.
_RANGE_MARGIN_RAD = 0.1


class BundleDescription(Layout, schema.FileSchema):
    """The schema of `policy.yaml`: a layout, and the bundle's other files.

    Attributes:
        sha256: The hash of the model and of each weight file, by file name.
        robot: The robot file that `check` uses. A deployment names its own.
    """

    sha256: dict[str, Sha256]
    robot: RelativePath | None = None

    @field_validator("sha256")
    @classmethod
    def _require_model_hash(cls, hashes: dict[str, str]) -> dict[str, str]:
        if MODEL_FILE not in hashes:
            raise ValueError(f"should give the hash of {MODEL_FILE}")
        return hashes


@dataclass(frozen=True)
class Bundle:
    """A policy bundle in memory, with its files verified against their hashes.

    Attributes:
        graph_path: The path of the ONNX file, for error messages.
        source: The path of the file that gave the layout, for error messages.
        layout: What the graph's inputs and outputs mean.
        servo: The gains and default pose, expanded for each joint.
        model: The contents of the ONNX file.
        weights: The contents of its external weight files, by name.
        sha256: Identifies the model and its weights, but not the layout.
        robot: The robot file that came with the bundle.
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
        """The folder that holds the bundle's files."""
        return self.graph_path.parent

    @cached_property
    def fingerprint(self) -> str:
        """16 hex digits that identify the model's files and their layout together.

        Keys at their default are left out, so a key that a later release adds does not change it.
        """
        stated = self.layout.model_dump(mode="json", exclude_defaults=True, exclude={"robot"})
        return sha256(json.dumps(stated, sort_keys=True).encode())[:16]

    def without_model(self) -> "Bundle":
        """Return a copy without the model's bytes, for a process that does not run it."""
        return replace(self, model=b"", weights={})


def weight_file_path(folder: Path, name: str, named_in: Path) -> Path:
    """Return a weight file's path. Raises InputError if it leaves `folder`, even by a symlink."""
    plain = "\0" not in name and not name.startswith("/") and ".." not in PurePosixPath(name).parts
    root = schema.resolve_path(".", folder)
    if not (plain and schema.resolve_path(f"./{name}", folder).is_relative_to(root)):
        raise InputError(
            f"{named_in}: names the weight file '{name}', which is outside the bundle's folder. "
            "Export the model with its weights beside it."
        )
    return folder / name


def load_bundle(folder: Path) -> Bundle:
    """Read a bundle's folder and verify its hashes, or raise InputError."""
    source = folder / DESCRIPTION_FILE
    if not source.is_file():
        raise InputError(
            f"{folder}: not a policy bundle. Give a folder with {DESCRIPTION_FILE} and "
            f"{MODEL_FILE}; 'sim2real import' makes one."
        )
    description = schema.load(source, BundleDescription)
    hashes = {name: stated.lower() for name, stated in sorted(description.sha256.items())}
    paths = {name: weight_file_path(folder, name, source) for name in hashes if name != MODEL_FILE}
    paths[MODEL_FILE] = folder / MODEL_FILE
    files = {
        name: read_verified(paths[name], MAX_MODEL_BYTES, stated, source)
        for name, stated in hashes.items()
    }
    model = files.pop(MODEL_FILE)
    identity = sha256("".join(hashes.values()).encode()) if files else hashes[MODEL_FILE]
    servo = description.servo(source)
    return Bundle(
        paths[MODEL_FILE], source, description, servo, model, files, identity, description.robot
    )


def save_bundle(folder: Path, layout: Layout, files: Mapping[str, bytes], robot: RobotFile) -> None:
    """Write a bundle. `files` has the contents of the model and its weight files, by name.

    The description is written last, so that a half-written bundle does not load.
    """
    for name, content in {**files, ROBOT_FILE: robot.text}.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        write_atomically(folder / name, content)
    data = layout.model_dump(mode="json", exclude_defaults=True, include=set(Layout.model_fields))
    leading = {key: data[key] for key in ("rate", "joints", "default_position", "gains")}
    hashes = {name: sha256(content) for name, content in files.items()}
    description = leading | data | {"robot": ROBOT_FILE, "sha256": hashes}
    schema.save_data(folder / DESCRIPTION_FILE, description)


def default_pose_problem(bundle: Bundle, model: RobotModel) -> str | None:
    """Return a message if the default pose is outside the robot's joint limits, else None."""
    home = bundle.servo.home
    excess = np.abs(home - np.clip(home, model.lower, model.upper))
    if excess.max() <= _RANGE_MARGIN_RAD:
        return None
    worst = int(excess.argmax())
    return (
        f"default_position puts '{model.joints[worst]}' at {home[worst]:g}, outside its range of "
        f"{model.lower[worst]:g} to {model.upper[worst]:g}. Check the joint order and the units."
    )
