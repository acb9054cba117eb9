"""Classes that a user's own package offers through entry points."""

from importlib.metadata import entry_points
from typing import TypeVar

from sim2real_ros.core.errors import InputError

TERM_GROUP, INTERFACE_GROUP = "sim2real_ros.terms", "sim2real_ros.interfaces"
LEARNER_GROUP = "sim2real_ros.learners"
Base = TypeVar("Base")


def installed_names(group: str) -> list[str]:
    return sorted(entry_points(group=group).names)


def load_plugin(group: str, name: str, base: type[Base]) -> type[Base]:
    """A file can only name what is already installed; it can never name code to import."""
    entry = entry_points(group=group)[name]
    try:
        found = entry.load()
    except Exception as error:
        raise InputError(
            f"the plug-in '{name}' ({entry.value}) does not load: {error!r}. Mend its package."
        ) from None
    if not (isinstance(found, type) and issubclass(found, base)):
        raise InputError(f"the plug-in '{name}' ({entry.value}) must subclass {base.__name__}.")
    return found
