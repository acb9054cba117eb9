"""Stores a runtime's declared state (see core/state.py) as JSON values, and restores it.

A snapshot is a list of objects, with the runtime first. Each is `[class name, attributes]`. A value
is a JSON scalar, or a list that starts with a tag: `["object", 3]` refers to another object of the
snapshot, and `["fixed", origin, path]` to something that the deployment or a bundle fixes. A
migration gives an attribute that its old format lacked the value `["initial"]`, which restores as
in a runtime that has just started.

Restoring only sets the declared attributes of classes that are already marked. It never imports a
module, or calls anything that the snapshot names.
"""

import base64
import copy
from collections import Counter, deque
from collections.abc import Callable, Iterable, Mapping
from enum import Enum
from functools import cached_property
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import pinocchio as pin

from sim2real_ros.core.state import STATE_CLASSES

Snapshot = list[Any]
INITIAL = ["initial"]
# By the id of a fixed object: its stored reference, and the object, which keeps the id in use.
_FixedIndex = dict[int, tuple[list[Any], object]]

_SCALARS = (float, int, str, bool, type(None))
_SEQUENCES = {"list": list, "tuple": tuple, "set": set, "frozenset": frozenset}
_MAPPINGS = {"dict": dict, "Counter": Counter}
_VALUES = (*_SCALARS, bytes, np.ndarray, np.generic, np.random.Generator, pin.SE3, Enum)
_NUMERIC_DTYPES = "biuf"
# A longer sequence of floats or vectors is stored as one array, which is far quicker.
_MAX_ITEMISED_LENGTH = 4
# What Python raises on JSON values that lack the expected structure.
MALFORMED = (LookupError, TypeError, ValueError, AttributeError, OverflowError, RecursionError)


class SnapshotError(Exception):
    """A value cannot be stored, or a snapshot does not fit the runtime."""


class SnapshotCodec:
    """Takes and restores the snapshots of one deployment's policy runtime or guard runtime.

    Args:
        fresh: A runtime that has handled no event. It supplies what snapshots do not store, so it
            must stay unused if the codec is to restore any.
        load_policy: Builds a fresh copy of a swapped-in policy, given its origin.
    """

    def __init__(self, fresh: object, load_policy: Callable[[str], object] | None = None) -> None:
        self._load_policy = load_policy
        self._fresh = {"": fresh}
        self._fresh_policies: dict[str, object] = {}
        self._first_of_class: dict[type, object] = {}
        self._fixed = self._index(fresh, "", self._fresh_policies, self._first_of_class)
        self._fixed_of_candidates = WeakKeyDictionary[Any, _FixedIndex]()

    def register_policy(self, origin: str, fresh: object) -> None:
        """Index the fixed parts of a policy that is about to be swapped in, while it exists."""
        self._fixed_of_candidates[fresh] = self._index(fresh, origin, {}, {})

    def take(self, runtime: object) -> Snapshot:
        """Return a runtime's state. Raise SnapshotError if it holds what cannot be stored."""
        indices = (*self._fixed_of_candidates.values(), self._fixed)
        packer = _Packer({key: entry for index in indices for key, entry in index.items()})
        packer.pack(runtime)
        return packer.objects

    def restore(self, snapshot: Snapshot) -> Any:
        """Build a new runtime in the stored state. Raise SnapshotError if it does not fit."""
        try:
            unpacker = _Unpacker(snapshot, self._find_fixed, self._initial_value)
            runtime = unpacker.unpack(["object", 0])
            if type(runtime) is not type(self._fresh[""]):
                raise SnapshotError("the snapshot is of another node")
            pending = {id(part) for part in unpacker.objects.values()}
            # Policies first: one that has moved must not be completed from the one in its place.
            for part in unpacker.objects.values():
                if attribute := STATE_CLASSES[type(part)].loaded_from:
                    origin = getattr(part, attribute)
                    fresh = self._fresh_policies.get(origin) or self._fresh_root(origin)
                    _copy_undeclared(part, fresh, pending)
            _copy_undeclared(runtime, self._fresh[""], pending)
        except MALFORMED as error:
            raise SnapshotError(repr(error)) from None
        return runtime

    def _fresh_root(self, origin: str) -> object:
        """Return the fresh runtime for the origin "", and a fresh policy for any other."""
        if origin not in self._fresh and self._load_policy:
            self._fresh[origin] = self._load_policy(origin)
            self._fixed = self._index(self._fresh[origin], origin, {}, {}) | self._fixed
        return self._fresh[origin]

    def _find_fixed(self, origin: str, path: list[Any]) -> object:
        value = self._fresh_root(origin)
        for key in path:
            value = _children(value)[key]
        if id(value) not in self._fixed:
            raise SnapshotError(f"nothing is fixed at {path}")
        return value

    def _initial_value(self, kind: type, name: str) -> object:
        """Copy an attribute of the fresh runtime's first object of a class, or else its default."""
        fixed = {key: part for key, (_, part) in self._fixed.items()}
        return copy.deepcopy(getattr(self._first_of_class.get(kind, kind), name), fixed)

    @staticmethod
    def _index(
        root: object, origin: str, policies: dict[str, object], first_of_class: dict[type, object]
    ) -> _FixedIndex:
        """Find the fixed objects that declared attributes lead to, and add to the two tables."""
        index: _FixedIndex = {}
        seen: dict[int, object] = {}
        queue = deque[tuple[Any, list[Any]]]([(root, [])])
        while queue:
            value, path = queue.popleft()
            if isinstance(value, _VALUES) or id(value) in seen:
                continue
            seen[id(value)] = value
            first_of_class.setdefault(type(value), value)
            marked = STATE_CLASSES.get(type(value))
            if marked.immutable if marked else not _is_container(value):
                index[id(value)] = ["fixed", origin, path], value
                continue
            if marked and marked.loaded_from:
                policies[getattr(value, marked.loaded_from)] = value
            queue.extend((child, [*path, key]) for key, child in _children(value).items())
        return index


def _is_container(value: object) -> bool:
    return type(value) in (deque, *_SEQUENCES.values(), *_MAPPINGS.values())


def _children(value: Any) -> Mapping[Any, Any]:
    """Return an object's declared attributes by stored name, or a container's items by key."""
    if type(value) in STATE_CLASSES:
        names = STATE_CLASSES[type(value)].attributes
        return {
            key: None if key.endswith("_cache") else getattr(value, name)
            for key, name in names.items()
        }
    if not _is_container(value):
        return {}
    return value if isinstance(value, dict) else dict(enumerate(value))


def _copy_undeclared(restored: Any, fresh: Any, pending: set[int]) -> None:
    """Give a restored object, and those below it, the undeclared attributes of the fresh ones.

    `pending` holds the ids of the restored objects that have not been given theirs.
    """
    kind = type(restored)
    if kind is not type(fresh) or (kind in STATE_CLASSES and id(restored) not in pending):
        return
    if kind in STATE_CLASSES:
        pending.remove(id(restored))
        for name, value in getattr(fresh, "__dict__", {}).items():
            if not isinstance(getattr(kind, name, None), cached_property):
                vars(restored).setdefault(name, value)
    fresh_children = _children(fresh)
    for key, child in _children(restored).items() if fresh_children else ():
        _copy_undeclared(child, fresh_children.get(key), pending)


def pack_array(array: Any) -> list[Any]:
    """Encode an array with its memory order, which can change the last bit of a product."""
    order = "F" if array.ndim > 1 and array.flags.f_contiguous else "C"
    return [array.dtype.str, array.shape, order, base64.b64encode(array.tobytes(order)).decode()]


def unpack_array(dtype: str, shape: list[int], order: Any, text: str) -> Any:
    """Decode the result of `pack_array`. Only arrays of numbers are accepted."""
    if np.dtype(dtype).kind not in _NUMERIC_DTYPES:
        raise SnapshotError(f"an array of {dtype}")
    return np.frombuffer(base64.b64decode(text), dtype).reshape(shape, order=order).copy("K")


def stored_value(packed: Any) -> Any:
    """Decode an attribute of a snapshot that holds only numbers, texts, arrays and containers."""

    def refuse(*_: object) -> object:
        raise SnapshotError("a plain value refers to a part of the runtime")

    return _Unpacker([], refuse, refuse).unpack(packed)


class _Packer:
    """Encodes the values of one snapshot, and collects each marked object once in `objects`."""

    def __init__(self, fixed: _FixedIndex) -> None:
        self._fixed = fixed
        self._numbers: dict[int, int] = {}
        self.objects: Snapshot = []

    def pack(self, value: Any) -> Any:
        kind = type(value)
        if kind in _SCALARS:
            return value
        if kind is np.ndarray and value.dtype.kind in _NUMERIC_DTYPES:
            return ["array", *pack_array(value)]
        if id(value) in self._fixed:
            return self._fixed[id(value)][0]
        if kind in STATE_CLASSES:
            return self._pack_marked(value, STATE_CLASSES[kind].name)
        if kind in _SEQUENCES.values():
            return [kind.__name__, self._pack_items(value)]
        if kind in _MAPPINGS.values():
            return [kind.__name__, self._pack_items(value), self._pack_items(value.values())]
        if kind is deque:
            return ["deque", self._pack_items(value), value.maxlen]
        if kind is bytes:
            return ["bytes", base64.b64encode(value).decode()]
        if isinstance(value, np.number | np.bool_):
            return ["scalar", *pack_array(np.asarray(value))]
        if isinstance(value, pin.SE3):
            return ["pose", *pack_array(value.homogeneous)]
        if isinstance(value, np.random.Generator):
            return ["random", value.bit_generator.state]
        raise SnapshotError(
            f"a {kind.__name__} is not a number, a string or an array. "
            "Use those, or mark its class with snapshot_state"
        )

    def _pack_items(self, values: Iterable[Any]) -> Any:
        items = list(values)
        first = items[0] if len(items) > _MAX_ITEMISED_LENGTH else None
        if type(first) is float and all(type(item) is float for item in items):
            return {"numbers": pack_array(np.array(items))}
        if type(first) is np.ndarray and first.ndim == 1:
            same_shape = (type(item) is np.ndarray and item.shape == first.shape for item in items)
            if all(same_shape) and all(item.dtype == float for item in items):
                return {"vectors": pack_array(np.array(items))}
        return [item if type(item) in _SCALARS else self.pack(item) for item in items]

    def _pack_marked(self, value: Any, name: str) -> list[Any]:
        if isinstance(value, Enum):
            return ["member", name, value.name]
        if id(value) not in self._numbers:
            self._numbers[id(value)] = len(self.objects)
            attributes: dict[str, Any] = {}
            self.objects.append([name, attributes])
            attributes |= {key: self.pack(child) for key, child in _children(value).items()}
            if isinstance(value, dict):
                attributes["items"] = self.pack(dict(value))
        return ["object", self._numbers[id(value)]]


class _Unpacker:
    """Decodes the values of one snapshot, and builds each of its `objects` once, by number."""

    def __init__(
        self,
        snapshot: Snapshot,
        find_fixed: Callable[[str, list[Any]], object],
        initial_value: Callable[[type, str], object],
    ) -> None:
        self._snapshot = snapshot
        self._find_fixed = find_fixed
        self._initial_value = initial_value
        self._classes = {marked.name: kind for kind, marked in STATE_CLASSES.items()}
        self.objects: dict[int, Any] = {}

    def unpack(self, packed: Any) -> Any:
        match packed:
            case None | bool() | int() | float() | str():
                return packed
            case ["object", int(number)]:
                return self.objects[number] if number in self.objects else self._build(number)
            case ["fixed", origin, path]:
                return self._find_fixed(origin, path)
            case ["member", name, member]:
                return self._classes[name].__members__[member]
            case ["array", *array]:
                return unpack_array(*array)
            case ["scalar", *array]:
                return unpack_array(*array)[()]
            case ["pose", dtype, [4, 4], order, text]:
                return pin.SE3(unpack_array(dtype, [4, 4], order, text).astype(float))
            case ["bytes", text]:
                return base64.b64decode(text)
            case ["random", state]:
                generator = np.random.default_rng(0)
                generator.bit_generator.state = state
                return generator
            case ["deque", items, max_length]:
                return deque(self._unpack_items(items), max_length)
            case [tag, items]:
                return _SEQUENCES[tag](self._unpack_items(items))
            case [tag, keys, values]:
                pairs = zip(self._unpack_items(keys), self._unpack_items(values), strict=True)
                return _MAPPINGS[tag](dict(pairs))
        raise SnapshotError(f"an unknown value: {packed!r:.40}")

    def _unpack_items(self, packed: Any) -> list[Any]:
        if isinstance(packed, list):
            return [self.unpack(item) for item in packed]
        if "numbers" in packed:
            return unpack_array(*packed["numbers"]).tolist()
        return [row.copy() for row in unpack_array(*packed["vectors"])]

    def _build(self, number: int) -> Any:
        """Every declared attribute must be stored. Other stored attributes are ignored."""
        class_name, stored = self._snapshot[number]
        kind = self._classes[class_name]
        names = STATE_CLASSES[kind].attributes
        if missing := names.keys() - stored.keys():
            raise SnapshotError(f"a {class_name} has no {', '.join(sorted(missing))}")
        if issubclass(kind, tuple):
            self.objects[number] = tuple.__new__(kind, [self.unpack(stored[key]) for key in names])
            return self.objects[number]
        # It is listed before it is filled, since its parts may refer back to it.
        part = self.objects[number] = (dict if issubclass(kind, dict) else object).__new__(kind)
        for key, name in names.items():
            initial = stored[key] == INITIAL
            value = self._initial_value(kind, name) if initial else self.unpack(stored[key])
            object.__setattr__(part, name, value)
        if isinstance(part, dict):
            dict.update(part, self.unpack(stored["items"]))
        return part
