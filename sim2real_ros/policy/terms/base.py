"""The base classes of observation terms."""

from abc import abstractmethod
from typing import Annotated, Any, ClassVar, Literal

import numpy as np
import pinocchio as pin
from pydantic import Field
from typing_extensions import override

from sim2real_ros.core.errors import InputError
from sim2real_ros.core.schema import Count, Number, Positive, Range, Section
from sim2real_ros.inputs.sensor_kind import SensorKind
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
RotationForm = Literal[
    "wxyz",
    "xyzw",
    "rotation_vector",
    "rpy",
    "6d_rows",
    "6d_columns",
    "matrix",
    "first_two_rows",
    "last_two_rows",
]
_MATRIX_ROWS = {"matrix": slice(3), "first_two_rows": slice(2), "last_two_rows": slice(1, 3)}


class Term(Section):
    """One observation term: a vector that is computed each tick and fed to the policy.

    A subclass implements `raw`. Its pydantic fields are its keys in `policy.yaml`.

    Attributes:
        needs: The built-in inputs that it reads, apart from joint positions.
        term: Its name in `policy.yaml`.
        scale: A factor for all values, or one for each.
        clip: Bounds on the scaled values: a magnitude, or a lower and an upper bound.
        clip_first: Clip before scaling.
        history: How many ticks of values the input holds. None takes its group's length.
    """

    needs: ClassVar[tuple[Requirement, ...]] = ()

    term: str
    scale: Number | list[Number] = 1.0
    clip: Positive | Range | None = None
    clip_first: bool = False
    history: HistoryLength | None = None

    @property
    def reads_current_outputs(self) -> bool:
        """Whether it reads `situation.outputs_now`, which costs one more run of the graph."""
        return False

    @property
    def named_sensors(self) -> dict[str, type[SensorKind]]:
        """The entries of the deployment's `sensors` that it reads, and the class of each."""
        return {}

    @abstractmethod
    def raw(self, situation: Situation) -> Vector:
        """Return the term's values in SI units, before scaling and clipping."""

    def value(self, situation: Situation) -> Vector:
        """Return the term's values as the policy gets them: scaled and clipped."""
        return self.scale_and_clip(np.asarray(self.raw(situation), dtype=float))

    def scale_and_clip(self, raw: Vector) -> Vector:
        """Apply `scale` and `clip` to the term's raw values."""
        scale = self.scale
        if isinstance(scale, list) and len(scale) != raw.shape[-1]:
            raise InputError(f"its scale has {len(scale)} values. Give {raw.shape[-1]}, or 1.")
        if self.clip is None:
            return raw if scale == 1 else raw * scale
        low, high = self.clip if isinstance(self.clip, tuple) else (-self.clip, self.clip)
        if self.clip_first:
            return clipped(raw, low, high) * scale
        return clipped(raw * scale, low, high)


class SensorTerm(Term):
    """Base of a term that reads one of the sensors that a deployment adds under `sensors`.

    The policy runs only while that sensor is fresh.

    Attributes:
        sensor_kind: The class that the sensor must be of.
        source: The sensor's name in the deployment.
    """

    sensor_kind: ClassVar[type[SensorKind]]

    source: str

    @property
    @override
    def named_sensors(self) -> dict[str, type[SensorKind]]:
        return {self.source: self.sensor_kind}

    def reading(self, situation: Situation) -> Any:
        """Return the sensor's newest value. With no robot, as at load, it is the kind's `blank`."""
        if self.source in situation.senses.sensors:
            return situation.senses.sensors[self.source]
        kind = self.sensor_kind.model_construct()
        return kind.accept(kind.blank(), situation.model)


class RotationTerm(Term):
    """Base of a term whose value is a rotation.

    Attributes:
        form: A quaternion (4 values); a rotation vector or roll, pitch and yaw in rad (3); the
            matrix's first two columns (6), listed by row or by column; or its rows (9 or 6).
        near: A quaternion (w, x, y, z). Of q and -q, the term gives the one that is nearer to it.
    """

    form: RotationForm
    near: tuple[Number, Number, Number, Number] | None = None

    def encode_rotation(self, rotation: Vector, given_xyzw: Vector | None = None) -> Vector:
        """Return a (3, 3) rotation in this term's `form`.

        Without `near`, a quaternion takes the sign that is nearer to `given_xyzw`, or else w >= 0.
        """
        if self.form == "rotation_vector":
            return np.array(pin.log3(rotation))
        if self.form == "rpy":
            return np.array(pin.rpy.matrixToRpy(np.array(rotation)))
        if self.form in _MATRIX_ROWS:
            return rotation[_MATRIX_ROWS[self.form]].flatten()
        if self.form in ("6d_rows", "6d_columns"):
            return rotation[:, :2].ravel(order="C" if self.form == "6d_rows" else "F")
        xyzw = np.array(pin.Quaternion(np.array(rotation)).coeffs())
        reference = np.roll(self.near or (1.0, 0, 0, 0), -1)
        if self.near is None and given_xyzw is not None:
            reference = given_xyzw
        xyzw = xyzw if xyzw @ reference >= 0 else -xyzw
        return xyzw if self.form == "xyzw" else np.roll(xyzw, 1)
