"""Where the shipped configuration lies, in a checkout or an installation."""

from pathlib import Path

from sim2real_ros.errors import InputError


def shipped(relative: str) -> Path:
    """The path of `config/<relative>`; pip and colcon both install that folder under `share/`."""
    package = Path(__file__).resolve().parents[1]
    roots = [package.parent, *(prefix / "share" / package.name for prefix in package.parents)]
    for root in roots:
        if (root / "package.xml").is_file() and (root / "config").is_dir():
            return root / "config" / relative
    raise InputError(f"{package}: its config folder was not installed. Install the package again.")
