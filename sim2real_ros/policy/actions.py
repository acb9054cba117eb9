"""From a network's output to a step of the tool."""

from typing import Literal, get_args

import numpy as np
from pydantic import Field, model_validator

from sim2real_ros.files.schema import Number, Positive, Section
from sim2real_ros.robot.signals import Vector

Axis = Literal["x", "y", "z", "rx", "ry", "rz"]
_AXES: tuple[Axis, ...] = get_args(Axis)


class ToolIncrement(Section):
    """Each output moves the tool's target along or about one of its own axes."""

    kind: Literal["tool_increment"]
    axes: list[Axis] = Field(min_length=1)
    scale: list[Number]
    clip: Positive = 1.0

    @model_validator(mode="after")
    def _one_scale_an_axis(self) -> "ToolIncrement":
        if len(set(self.axes)) != len(self.axes) or len(self.scale) != len(self.axes):
            raise ValueError("should name each of its axes once, and give one scale for each")
        return self

    def clipped(self, output: Vector) -> Vector:
        """An infinite output is a broken policy, not a large action: it becomes NaN."""
        return np.where(np.isfinite(output), np.clip(output, -self.clip, self.clip), np.nan)

    def increment(self, action: Vector) -> Vector:
        """(6,) a shift in m and a rotation vector in rad, for one tick."""
        step = np.zeros(6)
        step[[_AXES.index(axis) for axis in self.axes]] = action * self.scale
        return step
