"""Standard messages to and from their bytes, with no ROS."""

from functools import cache
from typing import Any

import numpy as np
from rosbags.interfaces import Nodetype
from rosbags.serde import SerdeError
from rosbags.typesys import Stores, get_typestore

from sim2real_ros.core.errors import InputError
from sim2real_ros.recording.bag_writer import Channel

# The messages that are used here have not changed since.
TYPE_STORE: Any = get_typestore(Stores.ROS2_HUMBLE)


def decode_message(channel: Channel, content: bytes) -> Any:
    try:
        return TYPE_STORE.deserialize_cdr(content, channel.type_name)
    except (SerdeError, KeyError, ValueError, AssertionError, IndexError):
        raise InputError(f"it is no whole {channel.type_name}.") from None


@cache
def standard_channel(name: str, type_name: str) -> Channel:
    return Channel(name, type_name, TYPE_STORE.generate_msgdef(type_name, ros_version=2)[0])


def encode_message(type_name: str, fields: dict[str, Any]) -> bytes:
    """A nested message is a dictionary too. What is left out is zero or empty."""
    return bytes(TYPE_STORE.serialize_cdr(_built(type_name, fields), type_name))


def _built(type_name: str, fields: dict[str, Any]) -> Any:
    values = {}
    for name, (node, details) in TYPE_STORE.fielddefs[type_name][1]:
        given = fields.get(name)
        if node == Nodetype.NAME:
            values[name] = _built(details, given or {})
        elif node == Nodetype.BASE:
            values[name] = ("" if details[0] == "string" else 0) if given is None else given
        else:
            (inner, kind), length = details
            items = [0] * length if given is None else given
            listed = inner == Nodetype.NAME or kind[0] == "string"
            values[name] = list(items) if listed else np.asarray(items, kind[0])
    return TYPE_STORE.types[type_name](**values)
