"""Finding the folders of ROS packages, this one included, with or without a ROS installation."""

import os
from pathlib import Path
from xml.etree import ElementTree

from sim2real_ros.core.errors import InputError

PACKAGE_SCHEME = "package://"


def find_package(name: str, near: Path) -> Path:
    """Return a package's folder, from a sourced workspace or the source tree around `near`.

    Raises:
        LookupError: It is in neither.
    """
    candidates = [prefix / "share" / name for prefix in _paths_in_variable("AMENT_PREFIX_PATH")]
    for folder in [*_paths_in_variable("ROS_PACKAGE_PATH"), near, *near.parents]:
        if _package_name(folder) == name:
            candidates.append(folder)
        candidates.append(folder / name)
    for candidate in candidates:
        if os.path.isfile(candidate / "package.xml"):  # noqa: PTH113 (pathlib raises on long names)
            return candidate
    raise LookupError(f"the package '{name}' was not found. Source the workspace that has it")


def _paths_in_variable(variable: str) -> list[Path]:
    return [Path(entry) for entry in os.environ.get(variable, "").split(os.pathsep) if entry]


def _package_name(folder: Path) -> str | None:
    try:
        return ElementTree.parse(folder / "package.xml").findtext("name", "").strip()
    except (OSError, ElementTree.ParseError):
        return None


def shipped_config(relative: str) -> Path:
    """Return the path of this package's `config/<relative>`, in a checkout or under `share/`."""
    package = Path(__file__).resolve().parents[1]
    roots = [package.parent, *(prefix / "share" / package.name for prefix in package.parents)]
    for root in roots:
        if (root / "package.xml").is_file() and (root / "config").is_dir():
            return root / "config" / relative
    raise InputError(f"{package}: its config folder was not installed. Install the package again.")
