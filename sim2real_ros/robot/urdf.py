"""Editing a URDF tree into what both Pinocchio and MuJoCo read."""

import copy
import math
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from xml.etree.ElementTree import Element, SubElement, tostring

from sim2real_ros.core.errors import InputError, suggest
from sim2real_ros.robot.description import Mount, RobotFile

# Stands in for the range of a joint that has none, which keeps one coordinate a joint.
UNLIMITED_RANGE = 1e9


def prepare_urdf(robot: RobotFile, joints: Sequence[str], mounts: Mapping[str, Mount]) -> str:
    """The model as text: a link for each mount, and every joint outside `joints` fixed at zero."""
    for name in joints:
        if name not in robot.joints:
            raise InputError(
                f"{robot.path}: has no movable joint '{name}', which the policy names. "
                f"{suggest(name, robot.joints)}"
            )
    tree = copy.deepcopy(robot.tree)
    for child in [child for child in tree if child.tag not in ("link", "joint")]:
        tree.remove(child)
    for joint in tree.findall("joint"):
        for mimic in joint.findall("mimic"):
            joint.remove(mimic)
        if joint.get("name") in joints:
            _complete_limits(robot.path, joint)
        else:
            joint.set("type", "fixed")
    for name, mount in mounts.items():
        SubElement(tree, "link", name=name)
        add_joint(tree, f"{name}/mount", mount.frame, name, mount.position, mount.rpy)
    return tostring(tree, encoding="unicode")


def add_joint(
    tree: Element, name: str, parent: str, child: str, xyz: Iterable[float], rpy: Iterable[float]
) -> Element:
    """A fixed one, until the caller changes its type."""
    joint = SubElement(tree, "joint", name=name, type="fixed")
    SubElement(joint, "parent", link=parent)
    SubElement(joint, "child", link=child)
    SubElement(joint, "origin", xyz=format_numbers(xyz), rpy=format_numbers(rpy))
    return joint


def format_numbers(values: Iterable[float]) -> str:
    return " ".join(repr(float(value)) for value in values)


def _complete_limits(path: Path, joint: Element) -> None:
    """Zero stands for a speed or effort limit that the model does not state."""
    limit = joint.find("limit")
    if limit is None:
        limit = SubElement(joint, "limit")
    if joint.get("type") == "continuous":
        joint.set("type", "revolute")
        limit.attrib.update(lower=str(-UNLIMITED_RANGE), upper=str(UNLIMITED_RANGE))
    try:
        lower, upper, *rates = (
            float(limit.attrib.setdefault(key, "0"))
            for key in ("lower", "upper", "velocity", "effort")
        )
        sound = lower < upper and math.isfinite(upper - lower) and all(x >= 0 for x in rates)
        axis = [float(x) for each in joint.findall("axis") for x in each.get("xyz", "1").split()]
    except ValueError:
        sound, axis = False, []
    if axis and not any(axis):
        raise InputError(f"{path}: joint '{joint.get('name')}' has an axis of zero. Give it one.")
    if not sound:
        raise InputError(
            f"{path}: joint '{joint.get('name')}' has the limits {limit.attrib}. Give numbers, "
            "with lower below upper, and velocity and effort not negative."
        )
