"""Remembers the limits that were set by parameter, so that a restart can say what it has undone."""

import math
from collections.abc import Callable, Mapping
from pathlib import Path

from pydantic import Field

from sim2real_ros.core import schema
from sim2real_ros.core.errors import InputError
from sim2real_ros.core.schema import NonNegative
from sim2real_ros.recording.restart_stores import RestartStore

# One value for all joints, or one for each by name. 0 is no limit.
Limit = NonNegative | dict[str, NonNegative]


class StoredLimits(schema.FileSchema):
    """The file of a LimitsStore: each limit that was set, by its parameter's name."""

    limits: dict[str, Limit] = Field(default_factory=dict)


class LimitsStore(RestartStore):
    """Finds the limits that were tighter in the last run, and stores this run's for the next.

    Args:
        path: The file. One that is unreadable counts as empty.
        warn: Takes the warning that it could not be written.

    Attributes:
        undone: The last run's value of each limit that is looser now, until it is set again.
    """

    subject = "the tightened limits"

    def __init__(self, path: Path, warn: Callable[[str], object]) -> None:
        super().__init__(path, warn)
        try:
            self._stored = schema.load(path, StoredLimits).limits
        except InputError:
            self._stored = {}
        self.undone: dict[str, Limit] = {}
        self._set_in_this_run: dict[str, Limit] = {}

    def on_start(self, in_force: Mapping[str, Limit], given: Mapping[str, Limit]) -> None:
        """Take every limit as this run starts, and those of them that were `given` by parameter."""
        self._set_in_this_run = dict(given)
        self.undone = {
            name: limit
            for name, limit in self._stored.items()
            if name in in_force and _is_tighter(limit, in_force[name])
        }

    def on_set(self, limits: Mapping[str, Limit]) -> None:
        """Store limits that have been set by parameter."""
        self._set_in_this_run |= limits
        self.undone = {name: limit for name, limit in self.undone.items() if name not in limits}
        self._save({**self._stored, **limits})

    def on_enabled(self) -> None:
        """Drop the last run's limits from the file. A run that never moves the robot keeps them."""
        self._save(dict(self._set_in_this_run))

    def _save(self, limits: dict[str, Limit]) -> None:
        if limits != self._stored:
            self._stored = limits
            self._store(StoredLimits(format=1, limits=limits))


def _is_tighter(limit: Limit, other: Limit) -> bool:
    """Return whether `limit` allows less than `other`, at any joint that both have."""
    named = [set(value) for value in (limit, other) if isinstance(value, dict)]
    joints = set.intersection(*named) if named else {""}
    return any(_at_joint(limit, joint) < _at_joint(other, joint) for joint in joints)


def _at_joint(limit: Limit, joint: str) -> float:
    return (limit[joint] if isinstance(limit, dict) else limit) or math.inf
