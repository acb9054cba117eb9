"""Loading the classes that other packages offer through entry points."""

from importlib.metadata import entry_points
from typing import TypeVar

from sim2real_ros.core.errors import InputError

TERM_GROUP = "sim2real_ros.terms"
INTERFACE_GROUP = "sim2real_ros.interfaces"
LEARNER_GROUP = "sim2real_ros.learners"
Base = TypeVar("Base")


def installed_names(group: str) -> list[str]:
    """Return the names of the entry points in `group`, without importing any."""
    return sorted(entry_points(group=group).names)


def load_plugin(group: str, name: str, base: type[Base]) -> type[Base]:
    """Import the subclass of `base` that an entry point offers, or raise InputError.

    A YAML file can thus only name what is already installed, and never code to import.
    """
    entry = entry_points(group=group)[name]
    try:
        plugin = entry.load()
    except Exception as error:
        raise InputError(
            f"the plug-in '{name}' ({entry.value}) does not load: {error!r}. Fix its package."
        ) from None
    if not (isinstance(plugin, type) and issubclass(plugin, base)):
        raise InputError(f"the plug-in '{name}' ({entry.value}) must subclass {base.__name__}.")
    return plugin
