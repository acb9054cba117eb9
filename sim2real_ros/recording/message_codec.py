"""Serialises and deserialises ROS messages, with no ROS installation."""

import re
from contextlib import suppress
from functools import cache, lru_cache
from typing import Any

import numpy as np
from rosbags.interfaces import Nodetype
from rosbags.serde import SerdeError
from rosbags.typesys import Stores, TypesysError, get_types_from_msg, get_typestore

from sim2real_ros.core.errors import InputError
from sim2real_ros.recording.bag_writer import Channel

# The built-in sensors' message types have not changed since Humble.
TYPE_STORE: Any = get_typestore(Stores.ROS2_HUMBLE)
_DECODE_ERRORS = (SerdeError, LookupError, ValueError, AssertionError)
# rosbags generates lines of code for each item of a fixed array of strings or messages.
_MAX_UNROLLED_ITEMS = 1024
# How many bytes of padding may follow a message. rosbags itself allows up to 3 more.
_PADDING_BYTES = range(4, 33, 4)


def decode_message(channel: Channel, content: bytes) -> Any:
    """Deserialise a CDR message. Raise InputError if it is not one of the channel's type."""
    with suppress(*_DECODE_ERRORS):
        return TYPE_STORE.deserialize_cdr(content, channel.type_name)
    # A plug-in sensor may have a type of its own, or one that has changed since Humble.
    with suppress(*_DECODE_ERRORS, RecursionError):
        return _embedded_types(channel).deserialize_cdr(content, channel.type_name)
    # rclpy's `serialize_message` may append padding for each empty sequence, which rosbags refuses.
    with suppress(*_DECODE_ERRORS, TypesysError):
        if "[]" in standard_channel(channel.name, channel.type_name).definition:
            for padding in _PADDING_BYTES:
                with suppress(SerdeError):
                    return TYPE_STORE.deserialize_cdr(content[:-padding], channel.type_name)
    raise InputError(f"it is not a valid {channel.type_name}.")


@lru_cache(32)
def _embedded_types(channel: Channel) -> Any:
    """Return a store of the types that a bag defines for a channel. It is empty if they are bad."""
    store = get_typestore(Stores.EMPTY)
    with suppress(TypesysError, SyntaxError, TypeError, ValueError):
        parsed = get_types_from_msg(channel.definition, channel.type_name)
        # rosbags generates code from the types, so it gets only plain names and no constants.
        types = {name: fields for name, (_, fields) in parsed.items()}
        fields = [field for type_fields in types.values() for field in type_fields]
        names = [*types, *(name for name, _ in fields)]
        plain = all(re.fullmatch(r"[A-Za-z][A-Za-z0-9_/]*", name) for name in names)
        if plain and sum(_unrolled_items(*kind) for _, kind in fields) <= _MAX_UNROLLED_ITEMS:
            store.register({name: ([], type_fields) for name, type_fields in types.items()})
    return store


def _unrolled_items(node: Nodetype, details: Any) -> int:
    """Return the length of a fixed array of strings or messages, and 0 for any other field."""
    return details[1] if node == Nodetype.ARRAY and _is_list(*details[0]) else 0


def _is_list(item_node: Nodetype, item_type: Any) -> bool:
    """Return whether rosbags holds an array of these items as a list, and not as a NumPy array."""
    return bool(item_node == Nodetype.NAME or item_type[0] == "string")


@cache
def standard_channel(name: str, type_name: str) -> Channel:
    """Describe a topic of a standard message type, such as "std_msgs/msg/String"."""
    return Channel(name, type_name, TYPE_STORE.generate_msgdef(type_name, ros_version=2)[0])


def encode_message(type_name: str, fields: dict[str, Any]) -> bytes:
    """Serialise a message from nested dictionaries of fields. Omitted fields are zero or empty."""
    return bytes(TYPE_STORE.serialize_cdr(_build_message(type_name, fields), type_name))


def _build_message(type_name: str, fields: dict[str, Any]) -> Any:
    values = {}
    for name, (node, details) in TYPE_STORE.fielddefs[type_name][1]:
        given = fields.get(name)
        if node == Nodetype.NAME:
            values[name] = _build_message(details, given or {})
        elif node == Nodetype.BASE:
            values[name] = ("" if details[0] == "string" else 0) if given is None else given
        else:
            (item_node, item_type), length = details
            items = [0] * length if given is None else given
            is_list = _is_list(item_node, item_type)
            values[name] = list(items) if is_list else np.asarray(items, item_type[0])
    return TYPE_STORE.types[type_name](**values)
