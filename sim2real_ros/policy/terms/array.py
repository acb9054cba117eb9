"""An array sensor's numbers as an observation term."""

from collections.abc import Mapping
from typing import Annotated

import numpy as np
from pydantic import Field
from typing_extensions import override

from sim2real_ros.core.errors import InputError
from sim2real_ros.core.schema import Count, Number
from sim2real_ros.inputs.array_sensor import ArraySensor
from sim2real_ros.policy.situation import Situation
from sim2real_ros.policy.terms.base import SensorTerm
from sim2real_ros.robot.signals import Vector


class ArrayTerm(SensorTerm):
    """The values of an array sensor, in its own unit.

    Attributes:
        size: How many values the sensor has. By default, what the graph's input leaves for them.
        offset: Added to each value, before scaling and clipping.
    """

    sensor_kind = ArraySensor

    size: Annotated[Count, Field(ge=1, le=1_000_000)] | None = None
    offset: Number = 0.0

    @property
    def stated_size(self) -> int | None:
        """Its size, if `size` or a list of scales gives it."""
        return self.size or (len(self.scale) if isinstance(self.scale, list) else None)

    @override
    def raw(self, situation: Situation) -> Vector:
        values = situation.senses.sensors.get(self.source)
        if values is None:
            values = np.zeros(situation.array_sizes[self.source])
        require_size(self.source, values, situation.array_sizes)
        return values + self.offset


def require_size(source: str, values: Vector, sizes: Mapping[str, int]) -> None:
    """Raise InputError if `sizes` has another size for that source than its reading does."""
    if source in sizes and values.size != sizes[source]:
        raise InputError(
            f"the sensor '{source}' gives {values.size} values, and the policy takes "
            f"{sizes[source]}. Correct the sensor, its field, or the policy's other terms."
        )
