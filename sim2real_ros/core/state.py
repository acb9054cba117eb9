"""Marks the classes whose state a snapshot holds, and lists the attributes of that state."""

import inspect
from collections.abc import Callable
from functools import cache
from typing import Any, TypeVar

Marked = TypeVar("Marked", bound=type)

# Each marked class, by the name that snapshots store for it.
STATE_CLASSES: dict[str, type[Any]] = {}


def snapshot_state(name: str) -> Callable[[Marked], Marked]:
    """Mark a class, dataclass or enum whose instances snapshots store under `name`.

    The state of an instance is the attributes that are annotated in the body of its class and of
    its base classes. Nothing else is stored. Annotate each attribute that changes between events,
    and each reference to another part of the runtime. An attribute whose name ends in `_cache` is
    stored as None, so its owner must be able to compute it again.

    Args:
        name: Unique, and part of the stored format. A plug-in puts a dot in it.
    """

    def mark(kind: Marked) -> Marked:
        STATE_CLASSES[name] = kind
        return kind

    return mark


@cache
def declared_attributes(kind: type[Any]) -> dict[str, str]:
    """Map the stored name of each declared attribute of a class to its Python name.

    The stored name has no leading underscore, so making an attribute private changes no format.
    """
    return {
        name.lstrip("_"): name
        for base in reversed(kind.__mro__)
        for name, annotation in inspect.get_annotations(base).items()
        if "ClassVar" not in str(annotation)
    }
