"""A message type's definition as a bag embeds it, read from the installed .msg files."""

import re
from pathlib import Path
from typing import Any

from ament_index_python.packages import get_package_share_directory

_NESTED_TYPE = re.compile(r"^\s*(?:(\w+)/)?([A-Z]\w*)(?:\[[^\]]*\])?\s+\w", re.MULTILINE)


def type_name(message_type: Any) -> str:
    return f"{message_type.__module__.split('.')[0]}/msg/{message_type.__name__}"


def definition(message_type: Any) -> str:
    """Its own text, then that of each type that it holds, at any depth."""
    package, _, name = type_name(message_type).split("/")
    types = [(package, name)]
    sections: list[str] = []
    for package, name in types:
        path = Path(get_package_share_directory(package), "msg", f"{name}.msg")
        text = path.read_text(encoding="utf-8")
        sections.append(f"{'=' * 80}\nMSG: {package}/{name}\n{text}" if sections else text)
        for owner, nested in _NESTED_TYPE.findall(text):
            if (owner or package, nested) not in types:
                types.append((owner or package, nested))
    return "\n".join(sections)
