"""The class of tf2_msgs/TFMessage, for raw subscriptions, even where tf2_msgs is not installed.

ROS 2's wheels have no tf2_msgs, and rclpy subscribes only to a type that has a compiled type
support. A raw subscription uses just the type's name, hash and description, though, and none of
its code. So the support of geometry_msgs/Polygon, which is also one sequence of messages, is
copied and given those of TFMessage. The C structures are as in the wheels' Jazzy and Kilted.
"""

import ctypes
from ctypes import CFUNCTYPE, addressof, c_bool, c_char_p, c_size_t, c_uint8, c_uint32, c_void_p
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from typing import Any

from geometry_msgs.msg import Polygon, TransformStamped
from rclpy.type_support import check_for_type_support

# The RIHS01 hash of its definition, which has not changed since ROS 2 began.
TYPE_HASH = "e369d0f05a23ae52508854b66f6aa0437f3449d652e8cbf22d5abe85d020f087"
_DEFINITION = "geometry_msgs/TransformStamped[] transforms\n"
_FAST_DDS = b"rosidl_typesupport_fastrtps_c"
_INTROSPECTION = b"rosidl_typesupport_introspection_c"
_FindSupport = CFUNCTYPE(c_void_p, c_void_p, c_char_p)
_GetHash = CFUNCTYPE(c_void_p, c_void_p)
_capsule_pointer = ctypes.PYFUNCTYPE(c_void_p, ctypes.py_object, c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)
_new_capsule = ctypes.PYFUNCTYPE(ctypes.py_object, c_void_p, c_char_p, c_void_p)(
    ("PyCapsule_New", ctypes.pythonapi)
)


class _Support(ctypes.Structure):
    """The C structure rosidl_message_type_support_t."""

    _fields_ = (
        ("identifier", c_char_p),
        ("data", c_void_p),
        ("find", _FindSupport),
        ("get_hash", _GetHash),
        ("descriptions", c_void_p * 2),
    )


class _Callbacks(ctypes.Structure):
    """The C structure message_type_support_callbacks_t."""

    _fields_ = (("namespace", c_char_p), ("name", c_char_p), ("functions", c_void_p * 5))


class _Members(ctypes.Structure):
    """The C structure rosidl_typesupport_introspection_c__MessageMembers."""

    _fields_ = (
        ("namespace", c_char_p),
        ("name", c_char_p),
        ("count", c_uint32),
        ("size", c_size_t),
        ("has_key", c_bool),
        ("members", c_void_p),
        ("functions", c_void_p * 2),
    )


class _Member(ctypes.Structure):
    """The C structure rosidl_typesupport_introspection_c__MessageMember."""

    _fields_ = (
        ("name", c_char_p),
        ("type_id", c_uint8),
        ("string_bound", c_size_t),
        ("support", c_void_p),
        ("rest", c_void_p * 10),
    )


@cache
def tf_message_class() -> Any:
    """Return a class with which to subscribe to /tf. Its messages must be taken raw."""
    if find_spec("tf2_msgs"):
        return import_module("tf2_msgs.msg").TFMessage
    polygon = _support_of(Polygon)
    fast_dds, introspection = (
        _copy(_Support, _find(polygon, x)) for x in (_FAST_DDS, _INTROSPECTION)
    )
    callbacks, members = _copy(_Callbacks, fast_dds.data), _copy(_Members, introspection.data)
    member = _copy(_Member, members.members)
    callbacks.namespace, callbacks.name = b"tf2_msgs::msg", b"TFMessage"
    members.namespace, members.name = b"tf2_msgs__msg", b"TFMessage"
    member.name, member.support = (
        b"transforms",
        _find(_support_of(TransformStamped), _INTROSPECTION),
    )
    members.members = addressof(member)
    fast_dds.data, introspection.data = addressof(callbacks), addressof(members)
    by_identifier = {_FAST_DDS: addressof(fast_dds), _INTROSPECTION: addressof(introspection)}
    type_hash = ctypes.create_string_buffer(b"\1" + bytes.fromhex(TYPE_HASH))
    support = _copy(_Support, polygon)
    support.find = _FindSupport(lambda _, identifier: by_identifier.get(identifier))
    for part in (support, fast_dds, introspection):
        part.get_hash = _GetHash(lambda _: addressof(type_hash))
    # rclpy looks for the support in a message's metaclass, which also keeps the copies alive.
    supported = {
        "_TYPE_SUPPORT": _new_capsule(addressof(support), None, None),
        "structures": (support, fast_dds, introspection, callbacks, members, member),
    }
    metaclass = type("Metaclass_TFMessage", (type(Polygon),), supported)
    return metaclass("TFMessage", (), {"__module__": "tf2_msgs.msg", "msg_text": _DEFINITION})


def _support_of(message_type: Any) -> int:
    check_for_type_support(message_type)
    return int(_capsule_pointer(type(message_type)._TYPE_SUPPORT, None))


def _find(support: int, identifier: bytes) -> int:
    return int(_Support.from_address(support).find(support, identifier))


def _copy(structure: Any, address: int) -> Any:
    return structure.from_buffer_copy(structure.from_address(address))
