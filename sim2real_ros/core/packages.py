"""Finding a ROS package's folder, with or without a ROS installation."""

import os
from pathlib import Path
from xml.etree import ElementTree

from sim2real_ros.core.errors import InputError

PACKAGE_SCHEME = "package://"


def find_package(name: str, near: Path) -> Path:
    """In a sourced workspace, or else in the source tree around the folder `near`."""
    candidates = [prefix / "share" / name for prefix in _paths("AMENT_PREFIX_PATH")]
    for folder in [*_paths("ROS_PACKAGE_PATH"), near, *near.parents]:
        if _name_of(folder) == name:
            candidates.append(folder)
        candidates.append(folder / name)
    for candidate in candidates:
        if os.path.isfile(candidate / "package.xml"):  # noqa: PTH113 (pathlib raises on long names)
            return candidate
    raise LookupError(f"the package '{name}' was not found. Source the workspace that has it")


def _paths(variable: str) -> list[Path]:
    return [Path(entry) for entry in os.environ.get(variable, "").split(os.pathsep) if entry]


def _name_of(folder: Path) -> str | None:
    try:
        return ElementTree.parse(folder / "package.xml").findtext("name", "").strip()
    except (OSError, ElementTree.ParseError):
        return None


# Where the shipped configuration lies, in a checkout or an installation.


def shipped_config(relative: str) -> Path:
    """The path of `config/<relative>`; pip and colcon both install that folder under `share/`."""
    package = Path(__file__).resolve().parents[1]
    roots = [package.parent, *(prefix / "share" / package.name for prefix in package.parents)]
    for root in roots:
        if (root / "package.xml").is_file() and (root / "config").is_dir():
            return root / "config" / relative
    raise InputError(f"{package}: its config folder was not installed. Install the package again.")
