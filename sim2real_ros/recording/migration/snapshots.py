"""Converts a snapshot from format 1 to format 2."""

from typing import Any


def migrate_snapshot(snapshot: Any) -> list[Any]:
    """Return a snapshot of format 1 in format 2."""
    return list(snapshot)
