"""A station's whole state as plain JSON values, and back. Opening one runs none of its content.

State is the attributes of the runtime's own objects. What the deployment fixes, such as models and
limits, is only named, by the place where a fresh station keeps it, and so is what a bundle fixes.
"""

import base64
import sys
from collections import Counter, deque
from collections.abc import Callable
from enum import Enum
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import pinocchio as pin
from pydantic import BaseModel

_PACKAGES = tuple(
    f"sim2real_ros.{name}."
    for name in (
        "config",
        "inputs",
        "latency",
        "policy",
        "residual",
        "robot",
        "runtime",
        "safety",
        "tasks",
    )
)
_FIXED = {
    *(
        "LoadedDeployment",
        "Bundle",
        "RobotModel",
        "RobotFile",
        "JointMapping",
        "Feet",
        "Servos",
        "CommandChannel",
    ),
    *("ActionMap", "GpuSession", "FootHeight"),
}
# Those of a fresh station are only named too. Others come with a swap or a setting, and are stored.
_GIVEN = {
    "SafetyLimits",
    "StopSettings",
    "Servo",
    "DelaySettings",
    "ControlProfile",
    "RequiredInputs",
}
_PLAIN = (float, int, str, bool, type(None))
_SEQUENCES = {"list": list, "tuple": tuple, "set": set, "frozenset": frozenset}
# An attribute with this ending can be worked out again, and is stored as None.
_CACHE = "_cache"


class SnapshotError(Exception):
    """A value cannot be stored, or a stored one does not fit."""


def pack_array(array: Any) -> list[Any]:
    """Its order in memory is kept too, since that can change the last bit of a product."""
    order = "F" if array.ndim > 1 and array.flags.f_contiguous else "C"
    return [array.dtype.str, array.shape, order, base64.b64encode(array.tobytes(order)).decode()]


def unpack_array(kind: str, shape: list[int], order: Any, text: str) -> Any:
    if np.dtype(kind).kind not in "biuf":
        raise SnapshotError(f"an array of {kind}")
    return np.frombuffer(base64.b64decode(text), kind).reshape(shape, order=order).copy("K")


class SnapshotCodec:
    def __init__(self, fresh: object, library: Callable[[str], object] | None = None) -> None:
        """`fresh` is a station to which nothing has happened yet. The `library` makes a fresh
        seat of a policy that was swapped in, from its origin.
        """
        self._classes, self._library = _own_classes(), library
        self._fixtures = self._find_fixtures(fresh, "", set())
        self._guests = WeakKeyDictionary[Any, dict[str, object]]()
        self._names: dict[int, str] = {}

    def register_policy(self, origin: str, fresh: object) -> None:
        """A seat that is about to join the station. Its fixtures are named while it lives."""
        self._guests[fresh] = self._find_fixtures(fresh, f"{origin}:", set())

    def take(self, station: object) -> Any:
        known = (*self._guests.values(), self._fixtures)
        self._names = {id(value): name for each in known for name, value in each.items()}
        return self._pack(station, {})

    def restore(self, packed: Any) -> Any:
        try:
            return self._unpack(packed, {})
        except (
            KeyError,
            IndexError,
            TypeError,
            ValueError,
            AttributeError,
            RecursionError,
        ) as error:
            raise SnapshotError(repr(error)) from None

    def _is_state(self, value: object) -> bool:
        return self._classes.get(type(value).__name__) is type(value)

    def _find_fixtures(self, value: Any, place: str, seen: set[int]) -> dict[str, object]:
        if isinstance(value, (*_PLAIN, bytes, np.ndarray, np.generic, Enum)) or id(value) in seen:
            return {}
        seen.add(id(value))
        if isinstance(value, dict):
            parts = value.items()
        elif isinstance(value, list | tuple | set | deque):
            parts = dict(enumerate(value)).items()
        elif self._is_state(value) and type(value).__name__ not in _GIVEN:
            parts = vars(value).items()
        else:
            return {place: value}
        found = (self._find_fixtures(part, f"{place}.{key}", seen) for key, part in parts)
        return {name: fixture for each in found for name, fixture in each.items()}

    def _fixture(self, name: str) -> object:
        origin, swapped, _ = name.partition(":")
        if swapped and self._library and name not in self._fixtures:
            self._fixtures |= self._find_fixtures(self._library(origin), f"{origin}:", set())
        return self._fixtures[name]

    def _pack(self, value: Any, seen: dict[int, int]) -> Any:
        kind = type(value)
        if kind in _PLAIN:
            return value
        if kind is np.ndarray and value.dtype.kind in "biuf":
            return ["array", *pack_array(value)]
        if kind is bytes:
            return ["bytes", base64.b64encode(value).decode()]
        if kind in (list, tuple, set, frozenset):
            return [kind.__name__, self._pack_all(value, seen)]
        if kind is deque:
            return ["deque", self._pack_all(value, seen), value.maxlen]
        if kind is dict:
            return ["dict", self._pack_all(value, seen), self._pack_all(value.values(), seen)]
        if isinstance(value, np.number | np.bool_):
            return ["scalar", *pack_array(np.asarray(value))]
        if isinstance(value, pin.SE3):
            return ["pose", *pack_array(value.homogeneous)]
        if isinstance(value, np.random.Generator):
            return ["random", value.bit_generator.state]
        if id(value) in self._names:
            return ["fixed", self._names[id(value)]]
        return self._pack_object(value, seen)

    def _pack_all(self, values: Any, seen: dict[int, int]) -> Any:
        """Long runs of numbers or of like vectors go as one array, which is far quicker."""
        values = list(values)
        first = values[0] if len(values) > 4 else None
        if type(first) is float and all(type(each) is float for each in values):
            return {"numbers": pack_array(np.array(values))}
        if type(first) is np.ndarray and first.ndim == 1:
            alike = (type(x) is np.ndarray and x.shape == first.shape for x in values)
            if all(alike) and all(each.dtype == float for each in values):
                return {"vectors": pack_array(np.array(values))}
        return [each if type(each) in _PLAIN else self._pack(each, seen) for each in values]

    def _pack_object(self, value: Any, seen: dict[int, int]) -> Any:
        name = type(value).__name__
        if not self._is_state(value):
            raise SnapshotError(f"a {name} is neither a number, a text nor an array")
        if isinstance(value, Enum):
            return ["member", name, value.name]
        if id(value) in seen:
            return ["again", seen[id(value)]]
        number = seen[id(value)] = len(seen)
        parts = value if isinstance(value, Counter) else vars(value)
        packed = {k: None if k.endswith(_CACHE) else self._pack(v, seen) for k, v in parts.items()}
        return ["object", name, number, packed]

    def _unpack(self, packed: Any, seen: dict[int, Any]) -> Any:
        if type(packed) in _PLAIN:
            return packed
        tag, *parts = packed
        if tag in _SEQUENCES:
            return _SEQUENCES[tag](self._unpack_all(parts[0], seen))
        if tag == "bytes":
            return base64.b64decode(parts[0])
        if tag == "deque":
            return deque(self._unpack_all(parts[0], seen), parts[1])
        if tag == "dict":
            return dict(zip(*[self._unpack_all(each, seen) for each in parts], strict=True))
        if tag == "object":
            return self._unpack_object(parts[0], parts[1], parts[2], seen)
        if tag == "member":
            return self._classes[parts[0]][parts[1]]
        if tag in ("again", "fixed"):
            return seen[parts[0]] if tag == "again" else self._fixture(parts[0])
        if tag == "random":
            generator = np.random.default_rng(0)
            generator.bit_generator.state = parts[0]
            return generator
        array = unpack_array(*parts)
        if tag == "pose" and array.shape == (4, 4):
            return pin.SE3(array.astype(float))
        return {"array": array, "scalar": array[()]}[tag]

    def _unpack_all(self, packed: Any, seen: dict[int, Any]) -> list[Any]:
        if isinstance(packed, list):
            return [self._unpack(each, seen) for each in packed]
        if "numbers" in packed:
            return unpack_array(*packed["numbers"]).tolist()
        return [row.copy() for row in unpack_array(*packed["vectors"])]

    def _unpack_object(self, name: str, number: int, packed: Any, seen: dict[int, Any]) -> Any:
        kind = self._classes[name]
        counts = issubclass(kind, Counter)
        made = seen[number] = kind() if counts else object.__new__(kind)
        parts = {key: self._unpack(part, seen) for key, part in packed.items()}
        (made if counts else vars(made)).update(parts)
        return made


def _own_classes() -> dict[str, Any]:
    """Of the modules that are loaded: a snapshot never causes an import."""
    return {
        name: kind
        for module_name, module in list(sys.modules.items())
        if module_name.startswith(_PACKAGES) and ".learners" not in module_name
        for name, kind in vars(module).items()
        if isinstance(kind, type) and kind.__module__ == module_name and name not in _FIXED
        if not issubclass(kind, BaseModel | tuple)
    }
