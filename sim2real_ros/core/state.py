"""Marks the classes whose state a snapshot holds, and lists the attributes of that state."""

import inspect
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

Marked = TypeVar("Marked", bound=type)


class StateClass(NamedTuple):
    """How snapshots store one class. See `snapshot_state`.

    `attributes` maps the stored name of each declared attribute to its Python name. The stored name
    has no leading underscore, so making an attribute private changes no format.
    """

    name: str
    attributes: dict[str, str]
    immutable: bool
    loaded_from: str | None


STATE_CLASSES: dict[type[Any], StateClass] = {}


def snapshot_state(
    name: str, *, immutable: bool = False, loaded_from: str | None = None
) -> Callable[[Marked], Marked]:
    """Mark a class, dataclass, named tuple or enum whose instances snapshots store under `name`.

    The state of an instance is the attributes that are annotated in the body of its class and of
    its base classes. Nothing else is stored. Annotate each attribute that changes between events,
    and each reference to another stateful part. An attribute whose name ends in `_cache` is
    stored as None, so its owner must be able to compute it again.

    Restoring never calls `__init__`. It copies the other attributes from the object at the same
    place in a freshly built runtime, so an object that is created later must annotate all of its
    attributes. An annotated attribute may refer to an object of an unmarked class, such as a robot
    model, if an annotated attribute of the fresh runtime refers to that object too.

    Args:
        name: Unique, and part of the stored format. A plug-in puts a dot in it.
        immutable: Instances never change. Those of the fresh runtime are stored as references.
        loaded_from: The annotated attribute that identifies the files that an instance was loaded
            from. Restoring loads them again, wherever the instance is in the runtime.
    """

    def mark(kind: Marked) -> Marked:
        STATE_CLASSES[kind] = StateClass(name, _declared_attributes(kind), immutable, loaded_from)
        return kind

    return mark


def _declared_attributes(kind: type) -> dict[str, str]:
    return {
        name.lstrip("_"): name
        for base in reversed(kind.__mro__)
        for name, annotation in inspect.get_annotations(base).items()
        if "ClassVar" not in str(annotation)
    }
