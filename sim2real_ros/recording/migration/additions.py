"""Adds to a page's snapshot the attributes that a later format declares."""

from typing import Any

# For each class, the attributes that a format adds, and their stored values in an older run. A
# function takes its value from the object's other attributes.
Additions = dict[str, dict[str, Any]]


def initial(names: str) -> dict[str, Any]:
    """Give these attributes the values that a runtime starts with; see recording/snapshot.py."""
    return {name: ["initial"] for name in names.split()}


def with_additions(page: dict[str, Any], number: int, added: Additions) -> dict[str, Any]:
    """Return a page of the format before `number` in that format."""

    def completed(name: str, stored: dict[str, Any]) -> dict[str, Any]:
        values = added.get(name, {}).items()
        return stored | {key: value(stored) if callable(value) else value for key, value in values}

    objects = page["snapshot"]
    snapshot = objects and [[name, completed(name, stored)] for name, stored in objects]
    return page | {"format": number, "snapshot": snapshot}
