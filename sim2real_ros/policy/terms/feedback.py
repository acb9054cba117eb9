"""Observation terms that feed the graph's own outputs back to it."""

import math
from collections.abc import Mapping
from typing import Annotated, Literal

import numpy as np
import pinocchio as pin
from pydantic import Field
from typing_extensions import override

from sim2real_ros.core.errors import InputError, suggest
from sim2real_ros.core.schema import Count
from sim2real_ros.policy.situation import Situation
from sim2real_ros.policy.terms.base import RotationTerm, Term
from sim2real_ros.policy.terms.body import BodyTerm
from sim2real_ros.robot.signals import Vector

MAX_LAG = 4  # steps


class LastAction(Term):
    """The previous action, or the one `lag` steps before that. Zero until there is one.

    With `clipped` it is the action after the action's own clip, and otherwise the raw output.
    """

    clipped: bool = True
    lag: Annotated[Count, Field(le=MAX_LAG)] = 0

    @override
    def raw(self, situation: Situation) -> Vector:
        past = situation.past
        return (past.actions if self.clipped else past.raw_actions)[self.lag]


class GraphOutput(Term):
    """The values of one or more of the graph's outputs.

    Attributes:
        output: The output's name, or several names, whose values are concatenated.
        row: The one row to take of each output. None takes all of it.
        step: "previous" is zero at first. "same" costs one more run of the graph in each tick.
    """

    output: str | Annotated[list[str], Field(min_length=1)]
    row: Count | None = None
    step: Literal["previous", "same"] = "previous"

    @property
    @override
    def reads_current_outputs(self) -> bool:
        return self.step == "same"

    @override
    def raw(self, situation: Situation) -> Vector:
        outputs = situation.outputs_now if self.reads_current_outputs else situation.past.outputs
        names = [self.output] if isinstance(self.output, str) else self.output
        return np.concatenate([_output_values(outputs, name, self.row) for name in names])


class ReferenceRotation(BodyTerm, RotationTerm):
    """The rotation from `frame` to a reference orientation that the graph outputs for this step.

    Attributes:
        output: The name of the output that holds the reference, as a quaternion (w, x, y, z).
        row: The row of that output, if it has several.
        align_yaw: Turn the reference about the vertical to the robot's heading at the first step.
    """

    output: str
    row: Count | None = None
    align_yaw: bool = True

    @property
    @override
    def reads_current_outputs(self) -> bool:
        return True

    @override
    def raw(self, situation: Situation) -> Vector:
        wxyz = _output_values(situation.outputs_now, self.output, self.row)
        if wxyz.size != 4:
            raise InputError(f"'{self.output}' gives {wxyz.size} values. Name a row of 4.")
        reference = pin.Quaternion(np.roll(wxyz, -1)).normalized().matrix()
        measured = situation.base_at(self.frame).rotation
        yaw = situation.memory(self).setdefault("yaw", _yaw(measured) - _yaw(reference))
        alignment = pin.rpy.rpyToMatrix(0, 0, yaw * self.align_yaw)
        return self.encode_rotation(measured.T @ alignment @ reference)


def _output_values(outputs: Mapping[str, Vector], name: str, row: int | None) -> Vector:
    if name not in outputs:
        raise InputError(f"the graph has no output '{name}'. {suggest(name, outputs)}")
    output = np.atleast_1d(np.asarray(outputs[name], dtype=float))
    rows = output.reshape(-1, output.shape[-1])
    if row is not None and row >= len(rows):
        raise InputError(f"'{name}' has {len(rows)} rows. Give a row below that.")
    return output.ravel() if row is None else rows[row]


def _yaw(rotation: Vector) -> float:
    return math.atan2(rotation[1, 0], rotation[0, 0])
