"""Conversions between plain Python values and rclpy messages."""

import array
import json
from collections.abc import Mapping
from typing import Any

import numpy as np
from std_msgs.msg import String, UInt8MultiArray

from sim2real_ros.ros.message_types import message_class


def to_message(message_type: Any, fields: Mapping[str, Any]) -> Any:
    """Build a message from nested dictionaries of its fields, as a sensor kind encodes them.

    A `header` is ignored if the type has none. Numbers are cast to each field's own type, since
    rclpy silently garbles an integer or a NumPy scalar in a float field.
    """
    message = message_type()
    _fill(message, fields)
    return message


def _fill(message: Any, fields: Mapping[str, Any]) -> None:
    for name, value in fields.items():
        if name == "header" and not hasattr(message, name):
            continue
        default = getattr(message, name)
        if isinstance(value, Mapping):
            _fill(default, value)
        elif isinstance(default, array.array):
            content = np.asarray(value, default.typecode).tobytes()
            setattr(message, name, array.array(default.typecode, content))
        elif isinstance(default, np.ndarray):
            setattr(message, name, np.array(value, default.dtype).ravel())
        elif isinstance(default, list) and len(value) and isinstance(value[0], Mapping):
            item_type = _item_type(message.get_fields_and_field_types()[name])
            setattr(message, name, [to_message(item_type, item) for item in value])
        else:
            setattr(message, name, type(default)(value))


def _item_type(field_type: str) -> Any:
    """Return the class of the items of a field such as `sequence<geometry_msgs/Pose>`."""
    item = field_type.removeprefix("sequence<").rstrip(">").partition(",")[0].partition("[")[0]
    return message_class(item.replace("/", "/msg/"))


def to_json_object(message: String) -> dict[str, Any]:
    """Parse a message's text as a JSON object. Anything else gives an empty dictionary."""
    try:
        data = json.loads(message.data)
    except (ValueError, RecursionError):
        return {}
    return data if isinstance(data, dict) else {}


def from_bytes(content: bytes) -> UInt8MultiArray:
    """Wrap bytes in a message."""
    return UInt8MultiArray(data=array.array("B", content))
