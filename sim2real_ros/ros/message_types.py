"""ROS message classes: their names, and their definitions as a bag embeds them."""

import re
from importlib import import_module
from pathlib import Path
from typing import Any

from sim2real_ros.core.errors import InputError

_NESTED_TYPE = re.compile(r"^\s*(?:(\w+)/)?([A-Z]\w*)(?:\[[^\]]*\])?\s+\w", re.MULTILINE)


def type_name(message_type: Any) -> str:
    """Return a message class's name, such as `sensor_msgs/msg/Imu`."""
    return f"{message_type.__module__.split('.')[0]}/msg/{message_type.__name__}"


def message_class(name: str) -> Any:
    """Import the message class with a name such as `sensor_msgs/msg/Imu`, or raise InputError."""
    package, message = name.partition("/")[0], name.rpartition("/")[2]
    try:
        return getattr(import_module(f"{package}.msg"), message)
    except (ImportError, AttributeError, ValueError):
        raise InputError(
            f"the message type {name} is not installed. Source its workspace, or correct its name."
        ) from None


def message_definition(message_type: Any) -> str:
    """Return the text of a type's .msg file, followed by that of every type nested in it."""
    package, _, name = type_name(message_type).split("/")
    types = [(package, name)]
    sections: list[str] = []
    for package, name in types:
        # A class that stands for a type which is not installed has its own text.
        own_text = None if sections else getattr(message_type, "msg_text", None)
        text = own_text or _read_msg_file(package, name)
        sections.append(f"{'=' * 80}\nMSG: {package}/{name}\n{text}" if sections else text)
        for owner, nested in _NESTED_TYPE.findall(text):
            if (owner or package, nested) not in types:
                types.append((owner or package, nested))
    return "\n".join(sections)


def _read_msg_file(package: str, name: str) -> str:
    """Search upwards from the Python module, since the rclpy wheels set up no ament index."""
    for prefix in Path(str(import_module(package).__file__)).parents:
        path = prefix / "share" / package / "msg" / f"{name}.msg"
        if path.is_file():
            return path.read_text(encoding="utf-8")
    raise InputError(f"{package} is installed without {name}.msg. Install that package again.")
