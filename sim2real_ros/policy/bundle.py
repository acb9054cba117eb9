"""A policy bundle: `policy.onnx` beside the `policy.yaml` that says what its numbers mean."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
import pinocchio as pin
from pydantic import Field, field_validator

from sim2real_ros.errors import InputError
from sim2real_ros.files import schema
from sim2real_ros.files.disk import MIB, read_verified, sha256, write_atomically
from sim2real_ros.files.schema import NonNegative, Number, Positive, Section, Sha256, per_joint
from sim2real_ros.policy.actions import ToolIncrement
from sim2real_ros.policy.terms import AnyTerm, Situation, observe
from sim2real_ros.robot.signals import Vector

MODEL_FILE = "policy.onnx"
DESCRIPTION_FILE = "policy.yaml"
MAX_MODEL_BYTES = 1024 * MIB


class Gains(Section):
    stiffness: Positive | dict[str, Positive]
    damping: NonNegative | dict[str, NonNegative]
    gravity_compensation: bool = False


@dataclass(frozen=True)
class Servo:
    """The joint servo that a policy was trained on: N m/rad, N m s/rad, and its rest pose."""

    stiffness: Vector
    damping: Vector
    gravity_compensation: bool
    home: Vector


class Layout(Section):
    """Everything about a policy but its weights."""

    rate: Annotated[Number, Field(ge=1, le=1000)]
    joints: list[str] = Field(min_length=1)
    default_position: Number | dict[str, Number]
    gains: Gains
    observations: list[AnyTerm] = Field(min_length=1)
    action: ToolIncrement

    @field_validator("joints")
    @classmethod
    def _each_once(cls, joints: list[str]) -> list[str]:
        if len(set(joints)) != len(joints):
            raise ValueError("should name each joint once")
        return joints

    @property
    def period(self) -> float:
        return 1 / self.rate

    @property
    def action_size(self) -> int:
        return len(self.action.axes)

    @property
    def observation_size(self) -> int:
        origin = pin.SE3.Identity()
        at_rest = Situation(origin, np.zeros(6), origin, np.zeros(self.action_size))
        return len(observe(self.observations, at_rest))

    def servo(self, source: Path) -> Servo:
        """`source` is the file that an error should name."""
        return Servo(
            per_joint(self.gains.stiffness, self.joints, f"{source}: gains.stiffness"),
            per_joint(self.gains.damping, self.joints, f"{source}: gains.damping"),
            self.gains.gravity_compensation,
            per_joint(self.default_position, self.joints, f"{source}: default_position"),
        )


class Description(Layout, schema.File):
    sha256: dict[Literal["policy.onnx"], Sha256] = Field(min_length=1)


@dataclass(frozen=True)
class Bundle:
    folder: Path
    layout: Layout
    servo: Servo
    model: bytes
    sha256: str


def load_bundle(folder: Path) -> Bundle:
    source = folder / DESCRIPTION_FILE
    if not source.is_file():
        raise InputError(
            f"{folder}: not a policy bundle. "
            f"Give a folder with {DESCRIPTION_FILE} and {MODEL_FILE}."
        )
    description = schema.load(source, Description)
    stated = description.sha256["policy.onnx"].lower()
    model = read_verified(folder / MODEL_FILE, MAX_MODEL_BYTES, stated, source)
    return Bundle(folder, description, description.servo(source), model, stated)


def save_bundle(folder: Path, layout: Layout, model: bytes) -> None:
    fields = layout.model_dump() | {"format": 1, "sha256": {MODEL_FILE: sha256(model)}}
    write_atomically(folder / MODEL_FILE, model)
    schema.save(folder / DESCRIPTION_FILE, Description.model_validate(fields))
