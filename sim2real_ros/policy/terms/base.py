"""What every observation term has."""

from abc import abstractmethod
from typing import Annotated, ClassVar, Literal

import numpy as np
import pinocchio as pin
from pydantic import Field

from sim2real_ros.core.errors import InputError
from sim2real_ros.core.schema import Count, Number, Positive, Range, Section
from sim2real_ros.policy.situation import Situation
from sim2real_ros.robot.signals import Vector, clipped

HistoryLength = Annotated[Count, Field(ge=1, le=1000)]
Requirement = Literal[
    "joint_velocity",
    "joint_effort",
    "imu",
    "base_velocity",
    "velocity_command",
    "goal",
    "camera",
    "wrench",
]
RotationForm = Literal["wxyz", "xyzw", "rotation_vector", "6d_rows", "6d_columns"]


class Term(Section):
    """Its fields are its keys in `policy.yaml`. `needs` names what it reads beside positions."""

    needs: ClassVar[tuple[Requirement, ...]] = ()

    term: str
    scale: Number | list[Number] = 1.0
    clip: Positive | Range | None = None
    clip_first: bool = False
    history: HistoryLength | None = None

    @property
    def reads_current_outputs(self) -> bool:
        """Whether it reads `outputs_now`, for which the graph must run once more each tick."""
        return False

    @abstractmethod
    def raw(self, situation: Situation) -> Vector:
        """The term in SI units, before its scale and its clip."""

    def value(self, situation: Situation) -> Vector:
        raw = np.asarray(self.raw(situation), dtype=float)
        scale = self.scale
        if isinstance(scale, list) and len(scale) != raw.shape[-1]:
            raise InputError(f"its scale has {len(scale)} values. Give {raw.shape[-1]}, or 1.")
        if self.clip is None:
            return raw if scale == 1 else raw * scale
        low, high = self.clip if isinstance(self.clip, tuple) else (-self.clip, self.clip)
        if self.clip_first:
            return clipped(raw, low, high) * scale
        return clipped(raw * scale, low, high)


class RotationTerm(Term):
    """Of the quaternions q and -q it gives the one on the side of `near` (w, x, y, z)."""

    form: RotationForm
    near: tuple[Number, Number, Number, Number] | None = None

    def encode_rotation(self, rotation: Vector, given_xyzw: Vector | None = None) -> Vector:
        """Without `near`, the side is that of `given_xyzw`, or else that of a positive w."""
        if self.form == "rotation_vector":
            return np.array(pin.log3(rotation))
        if self.form in ("6d_rows", "6d_columns"):
            return rotation[:, :2].ravel(order="C" if self.form == "6d_rows" else "F")
        xyzw = np.array(pin.Quaternion(np.array(rotation)).coeffs())
        side = np.roll(self.near or (1.0, 0, 0, 0), -1)
        if self.near is None and given_xyzw is not None:
            side = given_xyzw
        xyzw = xyzw if xyzw @ side >= 0 else -xyzw
        return xyzw if self.form == "xyzw" else np.roll(xyzw, 1)
