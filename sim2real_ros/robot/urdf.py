"""A user's URDF, checked and cut down to what both Pinocchio and MuJoCo read without meshes."""

import math
from collections.abc import Sequence
from pathlib import Path
from xml.etree import ElementTree

from sim2real_ros.errors import InputError, suggest
from sim2real_ros.files.disk import MIB, read_bytes

MAX_BYTES = 16 * MIB
MAX_DEPTH = 32
# Stands in for the range of a continuous joint, which keeps one coordinate a joint.
_ENDLESS = 1e9


def read_urdf(path: Path, joints: Sequence[str]) -> str:
    """The model as text, with every joint outside `joints` fixed at zero."""
    root = _parse(path)
    movable = [
        joint.get("name", "")
        for joint in root.findall("joint")
        if joint.get("type") in ("revolute", "continuous", "prismatic")
    ]
    for name in joints:
        if name not in movable:
            raise InputError(
                f"{path}: has no movable joint '{name}', which the policy drives. "
                f"{suggest(name, movable)}"
            )
    for child in list(root):
        if child.tag not in ("link", "joint"):
            root.remove(child)
    for joint in root.findall("joint"):
        if joint.get("name") in joints:
            _complete_limits(path, joint)
        else:
            joint.set("type", "fixed")
    for link in root.findall("link"):
        for part in list(link):
            if part.tag == "visual" or part.find("geometry/mesh") is not None:
                link.remove(part)
    return ElementTree.tostring(root, encoding="unicode")


class _BoundedTreeBuilder(ElementTree.TreeBuilder):
    depth = 0

    def start(self, tag: str, attrs: dict[str, str], /) -> ElementTree.Element:
        self.depth += 1
        if self.depth > MAX_DEPTH:
            raise ElementTree.ParseError(f"nested deeper than the limit of {MAX_DEPTH}")
        return super().start(tag, attrs)

    def end(self, tag: str, /) -> ElementTree.Element:
        self.depth -= 1
        return super().end(tag)

    def doctype(self, name: str, pubid: str, system: str) -> None:
        raise ElementTree.ParseError("a DOCTYPE is not allowed")


def _parse(path: Path) -> ElementTree.Element:
    parser = ElementTree.XMLParser(target=_BoundedTreeBuilder())
    try:
        root = ElementTree.fromstring(read_bytes(path, MAX_BYTES).lstrip(), parser)
    except (ElementTree.ParseError, LookupError, ValueError) as error:
        raise InputError(f"{path}: not usable XML ({error}). Mend the file.") from None
    if root.tag != "robot":
        raise InputError(f"{path}: its root is <{root.tag}>, not <robot>. Give a URDF model.")
    if any("xacro" in element.tag for element in root.iter()):
        raise InputError(f"{path}: holds xacro macros. Expand it first: xacro FILE > robot.urdf")
    return root


def _complete_limits(path: Path, joint: ElementTree.Element) -> None:
    """Zero stands for a speed or effort limit that the model does not state."""
    limit = joint.find("limit")
    if limit is None:
        limit = ElementTree.SubElement(joint, "limit")
    if joint.get("type") == "continuous":
        joint.set("type", "revolute")
        limit.attrib.update(lower=str(-_ENDLESS), upper=str(_ENDLESS))
    try:
        lower, upper, *rates = (
            float(limit.attrib.setdefault(key, "0"))
            for key in ("lower", "upper", "velocity", "effort")
        )
        sound = lower < upper and math.isfinite(upper - lower) and all(x >= 0 for x in rates)
    except ValueError:
        sound = False
    if not sound:
        raise InputError(
            f"{path}: joint '{joint.get('name')}' has the limits {limit.attrib}. Give numbers, "
            "with lower below upper, and velocity and effort not negative."
        )
