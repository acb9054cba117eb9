"""Checking and editing a URDF tree, so that both Pinocchio and MuJoCo read it."""

import math
from collections.abc import Iterable
from pathlib import Path
from xml.etree.ElementTree import Element, SubElement

import numpy as np
import pinocchio as pin

from sim2real_ros.core.errors import InputError
from sim2real_ros.core.yaml_text import FLOAT_PATTERN
from sim2real_ros.robot.coupling import Couplings, Mimic
from sim2real_ros.robot.signals import Vector

# The limit (rad or m) of a joint that has none. A continuous joint would take two coordinates.
UNLIMITED_RANGE = 1e9
MAX_LINKS = 1000
MOVABLE_TYPES = ("revolute", "continuous", "prismatic")
_MIN_MASS_KG = "1e-4"
_MIN_INERTIA_KG_M2 = "1e-8"
_NUMERIC_TAGS = ("origin", "axis", "mass", "inertia", "box", "sphere", "cylinder", "servo")


def normalise_urdf(tree: Element, path: Path) -> None:
    """Strip a user's URDF, in place, to links and joints with no meshes, and check what is left."""
    if len(tree.findall("link")) > MAX_LINKS:
        raise InputError(f"{path}: has more links than the limit of {MAX_LINKS}. Cut it down.")
    _drop_extras(tree)
    _drop_floating_joint(tree)
    _require_one_tree(tree, path)
    _require_numbers(tree, path)


def joint_link(joint: Element, side: str) -> str:
    """Return the name of a joint's "parent" or "child" link, or "" if it names none."""
    return next((end.get("link", "") for end in joint.findall(side)), "")


def add_joint(
    tree: Element, name: str, parent: str, child: str, xyz: Iterable[float], rpy: Iterable[float]
) -> Element:
    """Add a fixed joint at `xyz` (m) and `rpy` (rad) in the parent link, and return it."""
    joint = SubElement(tree, "joint", name=name, type="fixed")
    SubElement(joint, "parent", link=parent)
    SubElement(joint, "child", link=child)
    SubElement(joint, "origin", xyz=format_numbers(xyz), rpy=format_numbers(rpy))
    return joint


def fix_joint(joint: Element, position: float) -> None:
    """Make a joint a fixed one, at this position (rad or m)."""
    if position:
        origin = joint.find("origin")
        origin = SubElement(joint, "origin") if origin is None else origin
        axis = next((_triple(tag, "xyz") for tag in joint.findall("axis")), np.zeros(3))
        motion = position * (axis / np.linalg.norm(axis) if axis.any() else np.eye(3)[0])
        xyz, rotation = _triple(origin, "xyz"), pin.rpy.rpyToMatrix(_triple(origin, "rpy"))
        if joint.get("type") == "prismatic":
            origin.set("xyz", format_numbers(xyz + rotation @ motion))
        else:
            origin.set("rpy", format_numbers(pin.rpy.matrixToRpy(rotation @ pin.exp3(motion))))
    joint.set("type", "fixed")


def read_couplings(tree: Element, path: Path) -> Couplings:
    """Return the groups that the movable joints' <mimic/> elements form."""
    joints = tree.findall("joint")
    movable = {x.get("name", ""): x for x in joints if x.get("type") in MOVABLE_TYPES}
    relations = []
    for name, joint in movable.items():
        for mimic in joint.findall("mimic"):
            texts = mimic.get("multiplier", "1").strip(), mimic.get("offset", "0").strip()
            if not all(FLOAT_PATTERN.fullmatch(x) and math.isfinite(float(x)) for x in texts):
                raise InputError(
                    f"{path}: joint '{name}' has the mimic {mimic.attrib}. Give numbers such as "
                    "1.5 for its multiplier and offset."
                )
            relations.append((name, Mimic(mimic.get("joint", ""), *map(float, texts))))
    return Couplings((name, x) for name, x in relations if x.leader in movable and x.multiplier)


def free_follower(tree: Element, joint: Element) -> None:
    """Let a joint go where its leader takes it. Files often omit its mass or mirror its range."""
    if joint.get("type") == "continuous":
        joint.set("type", "revolute")
    for limit in joint.findall("limit"):
        joint.remove(limit)
    ends = {"lower": str(-UNLIMITED_RANGE), "upper": str(UNLIMITED_RANGE)}
    SubElement(joint, "limit", ends, velocity="0", effort="0")
    link = next(x for x in tree.findall("link") if x.get("name") == joint_link(joint, "child"))
    if not any(_triple(mass, "value")[0] for mass in link.findall("inertial/mass")):
        for inertial in link.findall("inertial"):
            link.remove(inertial)
        inertial = SubElement(link, "inertial")
        SubElement(inertial, "mass", value=_MIN_MASS_KG)
        moments = dict.fromkeys(("ixx", "iyy", "izz"), _MIN_INERTIA_KG_M2)
        SubElement(inertial, "inertia", moments, ixy="0", ixz="0", iyz="0")


def _triple(element: Element, key: str) -> Vector:
    """Return an attribute's three numbers, with zero for any that is missing."""
    return np.array([*map(float, element.get(key, "").split()), 0.0, 0.0, 0.0][:3])


def format_numbers(values: Iterable[float]) -> str:
    """Return numbers as an XML attribute, with no loss of precision."""
    return " ".join(repr(float(value)) for value in values)


def complete_limits(joint: Element, path: Path) -> None:
    """Give a movable joint all four limits and check them. An unstated velocity or effort is 0."""
    limit = joint.find("limit")
    if limit is None:
        limit = SubElement(joint, "limit")
    if joint.get("type") == "continuous":
        joint.set("type", "revolute")
        limit.attrib.update(lower=str(-UNLIMITED_RANGE), upper=str(UNLIMITED_RANGE))
    keys = ("lower", "upper", "velocity", "effort")
    try:
        lower, upper, velocity, effort = (float(limit.attrib.setdefault(key, "0")) for key in keys)
        valid = lower < upper and math.isfinite(upper - lower) and velocity >= 0 and effort >= 0
        axis = [float(x) for tag in joint.findall("axis") for x in tag.get("xyz", "1").split()]
    except ValueError:
        valid, axis = False, []
    if axis and not any(axis):
        raise InputError(f"{path}: joint '{joint.get('name')}' has an axis of zero. Give it one.")
    if not valid:
        raise InputError(
            f"{path}: joint '{joint.get('name')}' has the limits {limit.attrib}. Give numbers, "
            "with lower below upper, and velocity and effort not negative."
        )


def _require_one_tree(tree: Element, path: Path) -> None:
    """Refuse a loop, on which Pinocchio crashes, and a second parent, which it silently takes."""
    links = [link.get("name", "") for link in tree.findall("link")]
    parents: dict[str, str] = {}
    for joint in tree.findall("joint"):
        parent, child = joint_link(joint, "parent"), joint_link(joint, "child")
        if child in parents or parent not in links or child not in links:
            raise InputError(
                f"{path}: joint '{joint.get('name')}' joins an unknown link, or gives '{child}' a "
                "second parent. A URDF must be one tree: fix it, or use MJCF for a closed loop."
            )
        parents[child] = parent
    reached = [link for link in links if link not in parents][:1]
    for link in reached:
        reached += [child for child, parent in parents.items() if parent == link]
    if sorted(reached) != sorted(links):
        raise InputError(f"{path}: its links do not form one tree, or two share a name. Fix it.")


def _require_numbers(tree: Element, path: Path) -> None:
    """Refuse a bad number. The URDF parser would only log it, and drop the element that has it."""
    for part in tree:
        for element in (child for child in part.iter() if child.tag in _NUMERIC_TAGS):
            for key, text in element.attrib.items():
                if not all(map(FLOAT_PATTERN.fullmatch, text.split())):
                    raise InputError(
                        f"{path}: in '{part.get('name')}', the {element.tag}'s {key} is '{text}'. "
                        "Give numbers such as 1.5, with spaces between them."
                    )


def _drop_extras(tree: Element) -> None:
    for child in list(tree):
        if child.tag not in ("link", "joint", "floating", "imu"):
            tree.remove(child)
    for link in tree.findall("link"):
        for part in list(link):
            if part.tag == "visual" or part.find("geometry/mesh") is not None:
                link.remove(part)


def _drop_floating_joint(tree: Element) -> None:
    """Make a floating base the root link, since everything is computed relative to it."""
    joints = tree.findall("joint")
    children = {child.get("link") for joint in joints for child in joint.findall("child")}
    for joint in joints:
        parents = [parent.get("link") for parent in joint.findall("parent")]
        if joint.get("type") == "floating" and children.isdisjoint(parents):
            tree.remove(joint)
            for link in [link for link in tree.findall("link") if link.get("name") in parents]:
                tree.remove(link)
            SubElement(tree, "floating")
