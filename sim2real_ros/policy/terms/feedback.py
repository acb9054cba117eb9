"""Terms that feed the graph's own outputs back to it."""

import math
from collections.abc import Mapping
from typing import Annotated, Literal

import numpy as np
import pinocchio as pin
from pydantic import Field

from sim2real_ros.core.errors import InputError, suggest
from sim2real_ros.core.schema import Count
from sim2real_ros.policy.situation import Situation
from sim2real_ros.policy.terms.base import RotationTerm, Term
from sim2real_ros.policy.terms.body import BodyTerm
from sim2real_ros.robot.signals import Vector

MAX_LAG = 4


class LastAction(Term):
    """The action of `lag` ticks before the last one; zero until there is one."""

    clipped: bool = True
    lag: Annotated[Count, Field(le=MAX_LAG)] = 0

    def raw(self, situation: Situation) -> Vector:
        past = situation.past
        return (past.actions if self.clipped else past.raw_actions)[self.lag]


class GraphOutput(Term):
    """One `row` of an output, or all of it; or of several. The previous step's is zero at first."""

    output: str | Annotated[list[str], Field(min_length=1)]
    row: Count | None = None
    step: Literal["previous", "same"] = "previous"

    @property
    def reads_current_outputs(self) -> bool:
        return self.step == "same"

    def raw(self, situation: Situation) -> Vector:
        outputs = situation.outputs_now if self.reads_current_outputs else situation.past.outputs
        names = [self.output] if isinstance(self.output, str) else self.output
        return np.concatenate([_read(outputs, name, self.row) for name in names])


class ReferenceRotation(BodyTerm, RotationTerm):
    """The rotation from `frame` to a reference that the graph gives for this step, as wxyz.

    With `align_yaw` the reference is turned to face as the robot does at the first step.
    """

    output: str
    row: Count | None = None
    align_yaw: bool = True

    @property
    def reads_current_outputs(self) -> bool:
        return True

    def raw(self, situation: Situation) -> Vector:
        wxyz = _read(situation.outputs_now, self.output, self.row)
        if wxyz.size != 4:
            raise InputError(f"'{self.output}' gives {wxyz.size} values. Name a row of 4.")
        reference = pin.Quaternion(np.roll(wxyz, -1)).normalized().matrix()
        own = self.base_motion(situation).rotation
        turn = situation.memory(self).setdefault("yaw", _yaw(own) - _yaw(reference))
        return self.encode_rotation(
            own.T @ pin.rpy.rpyToMatrix(0, 0, turn * self.align_yaw) @ reference
        )


def _read(outputs: Mapping[str, Vector], name: str, row: int | None) -> Vector:
    if name not in outputs:
        raise InputError(f"the graph has no output '{name}'. {suggest(name, outputs)}")
    output = np.atleast_1d(np.asarray(outputs[name], dtype=float))
    rows = output.reshape(-1, output.shape[-1])
    if row is not None and row >= len(rows):
        raise InputError(f"'{name}' has {len(rows)} rows. Give a row below that.")
    return output.ravel() if row is None else rows[row]


def _yaw(rotation: Vector) -> float:
    return math.atan2(rotation[1, 0], rotation[0, 0])
