"""The sensor kind `array`: the numbers in one field of a message of any type."""

import re
from collections.abc import Sequence
from typing import Annotated, Any

import numpy as np
from pydantic import AfterValidator
from typing_extensions import override

from sim2real_ros.core.errors import InputError, suggest
from sim2real_ros.core.schema import Number
from sim2real_ros.inputs.sensor_kind import MessageFields, SensorKind
from sim2real_ros.robot.model import RobotModel
from sim2real_ros.robot.signals import Vector

_PLAIN_ARRAY = "std_msgs/msg/Float32MultiArray"
# The type that the simulator publishes for a field, where the deployment states none.
_USUAL_TYPES = {"data": _PLAIN_ARRAY, "ranges": "sensor_msgs/msg/LaserScan"}
_NAME = r"[a-z][a-z0-9_]*"
_FIELD_STEP = rf"{_NAME}(\[\d+\])?"


def _field_path(path: str) -> str:
    if not re.fullmatch(rf"{_FIELD_STEP}(\.{_FIELD_STEP})*", path):
        raise ValueError("should be a message's field, such as data, wrench.force or data[0].data")
    return path


def _full_type_name(name: str) -> str:
    if not (match := re.fullmatch(rf"({_NAME})/(?:msg/)?([A-Z]\w*)", name)):
        raise ValueError(f"should be a message type, such as {_PLAIN_ARRAY}")
    return f"{match[1]}/msg/{match[2]}"


class ArraySensor(SensorKind):
    """The numbers in one field of a message, such as a height scan. A reading is a flat vector.

    Attributes:
        field: The path to the numbers, with dots for nested messages and [N] for a list's item.
            A nested message gives all of its numbers, and a list those of all its items.
        type: The message's type. By default it is whichever the topic has.
        invalid: The value that replaces NaN and infinity. By default such a message is refused.
    """

    field: Annotated[str, AfterValidator(_field_path)] = "data"
    type: Annotated[str, AfterValidator(_full_type_name)] | None = None
    invalid: Number | None = None

    @property
    def message_types(self) -> tuple[str, ...]:  # type: ignore[override]
        """The stated type, or else the one that the simulator publishes."""
        return (self.type or _USUAL_TYPES.get(self.field, _PLAIN_ARRAY),)

    @property
    @override
    def takes_any_type(self) -> bool:
        return self.type is None

    @override
    def decode(self, message: Any) -> Vector:
        return _numbers(message, re.findall(r"\w+", self.field), "")

    @override
    def encode(self, reading: Vector) -> MessageFields:
        if "[" in self.field or not (self.type or self.field in _USUAL_TYPES):
            raise InputError(
                f"the field '{self.field}' of {self.topic} cannot be simulated. "
                "State its sensor's type, and give a field that is a list of numbers."
            )
        fields: Any = reading
        for name in reversed(self.field.split(".")):
            fields = {name: fields}
        return fields

    @override
    def blank(self) -> Vector:
        return np.zeros(1)

    @override
    def accept(self, reading: Vector, model: RobotModel) -> Vector:
        finite = np.isfinite(reading)
        if finite.all():
            return reading
        if self.invalid is None:
            raise InputError(
                f"{np.count_nonzero(~finite)} values of its '{self.field}' are NaN or infinite. "
                "Give the sensor the key invalid, with the value that training had for them."
            )
        return np.where(finite, reading, self.invalid)


def _numbers(value: Any, path: Sequence[str], reached: str) -> Vector:
    """Return the numbers at `path` below a `value`, which is the message's field `reached`."""
    where = f"its '{reached}'" if reached else "it"
    if path and path[0].isdigit():
        index = int(path[0])
        if isinstance(value, str) or index >= np.size(value):
            raise InputError(f"{where} has no item {index}. Correct the sensor's field.")
        item = value[index] if np.ndim(value) else value
        return _numbers(item, path[1:], f"{reached}[{index}]")
    if isinstance(value, list) and value and _field_names(value[0]):
        return np.concatenate([_numbers(item, path, reached) for item in value])
    names, prefix = _field_names(value), reached and f"{reached}."
    if path and path[0] in names:
        return _numbers(getattr(value, path[0]), path[1:], prefix + path[0])
    if path and not (isinstance(value, list) and not value):
        hint = suggest(path[0], names) if names else "Correct the sensor's field."
        raise InputError(f"{where} has no field '{path[0]}'. {hint}")
    if names:
        return np.concatenate([_numbers(value, [name], reached) for name in names])
    numbers = np.asarray(value)
    if numbers.dtype.kind not in "biuf":
        raise InputError(f"{where} holds no numbers. Correct the sensor's field.")
    return numbers.astype(float).ravel()


def _field_names(value: Any) -> list[str]:
    """Return the fields of a message from rclpy or from a bag, and none for any other value."""
    if hasattr(value, "get_fields_and_field_types"):
        return list(value.get_fields_and_field_types())
    return [name for name in getattr(value, "__dataclass_fields__", ()) if name[0].islower()]
