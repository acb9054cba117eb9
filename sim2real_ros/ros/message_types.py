"""A message type's definition as a bag embeds it, read from the installed .msg files."""

import importlib
import re
from pathlib import Path
from typing import Any

from sim2real_ros.core.errors import InputError

_NESTED_TYPE = re.compile(r"^\s*(?:(\w+)/)?([A-Z]\w*)(?:\[[^\]]*\])?\s+\w", re.MULTILINE)


def type_name(message_type: Any) -> str:
    return f"{message_type.__module__.split('.')[0]}/msg/{message_type.__name__}"


def message_definition(message_type: Any) -> str:
    """Its own text, then that of each type that it holds, at any depth."""
    package, _, name = type_name(message_type).split("/")
    types = [(package, name)]
    sections: list[str] = []
    for package, name in types:
        text = _source(package, name)
        sections.append(f"{'=' * 80}\nMSG: {package}/{name}\n{text}" if sections else text)
        for owner, nested in _NESTED_TYPE.findall(text):
            if (owner or package, nested) not in types:
                types.append((owner or package, nested))
    return "\n".join(sections)


def _source(package: str, name: str) -> str:
    """Looked for above the Python module, since the rclpy wheels set up no ament index."""
    for prefix in Path(str(importlib.import_module(package).__file__)).parents:
        path = prefix / "share" / package / "msg" / f"{name}.msg"
        if path.is_file():
            return path.read_text(encoding="utf-8")
    raise InputError(f"{package} is installed without {name}.msg. Install that package again.")
