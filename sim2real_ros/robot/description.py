"""A frame that a user's file adds to the model."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from pydantic import model_validator

from sim2real_ros.core.disk import read_bytes
from sim2real_ros.core.errors import InputError
from sim2real_ros.core.schema import Section, Triple
from sim2real_ros.core.xacro_text import expand_xacro
from sim2real_ros.core.xml_text import MAX_BYTES, parse_xml
from sim2real_ros.core.yaml_text import FLOAT_PATTERN

# Not "base": in the models of several arms that is a link turned half-way round from this one.
BASE_LINK = "base_link"


class Mount(Section):
    """Fixed to `frame`, at `position` (m) and turned by `rpy` (rad), as a URDF origin is."""

    frame: str = BASE_LINK
    position: Triple = (0.0, 0.0, 0.0)
    rpy: Triple = (0.0, 0.0, 0.0)

    @model_validator(mode="before")
    @classmethod
    def _a_name_alone(cls, data: Any) -> Any:
        return {"frame": data} if isinstance(data, str) else data

    @property
    def is_offset(self) -> bool:
        return any(self.position) or any(self.rpy)


# A user's robot file, read into one form: a URDF tree that needs no meshes.
# Three elements that URDF parsers ignore keep what only MJCF can say: <floating/> and
# <imu link=""/> in the robot, and <servo stiffness="" damping=""/> in a joint. So do the
# armature and the strength in a joint's <dynamics/>.


MOVABLE_JOINT_TYPES = ("revolute", "continuous", "prismatic")
MAX_LINKS = 1000
_FINGER = re.compile("finger|grip|jaw", re.IGNORECASE)
_NUMERIC = ("origin", "axis", "mass", "inertia", "box", "sphere", "cylinder", "servo")


@dataclass(frozen=True)
class RobotFile:
    path: Path
    tree: ElementTree.Element
    is_mjcf: bool

    @property
    def joints(self) -> list[str]:
        """The movable joints, in the file's order."""
        joints = self.tree.findall("joint")
        return [
            joint.get("name", "") for joint in joints if joint.get("type") in MOVABLE_JOINT_TYPES
        ]

    @property
    def sliding_fingers(self) -> set[str]:
        """The sliding joints that share their parent with another, or are named as a gripper's."""
        parents = {
            joint.get("name", ""): parent.get("link")
            for joint in self.tree.findall("joint[@type='prismatic']")
            for parent in joint.findall("parent")
        }
        shared = Counter(parents.values())
        return {x for x, parent in parents.items() if shared[parent] > 1 or _FINGER.search(x)}

    @property
    def links(self) -> list[str]:
        return [link.get("name", "") for link in self.tree.findall("link")]

    @property
    def floating(self) -> bool | None:
        """None for a URDF that does not say, as most walkers' do not."""
        if self.tree.find("floating") is not None:
            return True
        return False if self.is_mjcf or "world" in self.links else None

    @property
    def imu(self) -> str | None:
        if (stated := self.tree.find("imu")) is not None:
            return stated.get("link")
        named = [link for link in self.links if "imu" in link.lower().split("_")]
        return named[0] if len(named) == 1 else None

    @property
    def gains(self) -> dict[str, tuple[float, float]]:
        """The stiffness and damping of each joint that the model gives a position servo."""
        servos = {joint.get("name", ""): joint.find("servo") for joint in self.tree.iter("joint")}
        return {
            name: (float(servo.attrib["stiffness"]), float(servo.attrib["damping"]))
            for name, servo in servos.items()
            if servo is not None and servo.attrib.keys() == {"stiffness", "damping"}
        }

    def dynamics(self, joints: Sequence[str], key: str) -> list[float]:
        """Each joint's `damping`, `friction` or `armature`; zero where it states none."""
        stated = {
            joint.get("name"): dynamics.get(key, "0")
            for joint in self.tree.findall("joint")
            for dynamics in joint.findall("dynamics")
        }
        texts = (stated.get(name, "0").strip() for name in joints)
        return [max(float(text), 0.0) if FLOAT_PATTERN.fullmatch(text) else 0.0 for text in texts]

    def strengths(self, joints: Sequence[str]) -> list[float]:
        """The share of the torque that is asked of each motor which it gives."""
        return [each or 1.0 for each in self.dynamics(joints, "strength")]

    def joints_above(self, link: str) -> list[str]:
        """The movable joints between the root and a link."""
        joints = {_end(joint, "child"): joint for joint in self.tree.findall("joint")}
        found = []
        while link in joints:
            found += [joints[link].get("name", "")] * (
                joints[link].get("type") in MOVABLE_JOINT_TYPES
            )
            link = _end(joints[link], "parent")
        return found

    @property
    def text(self) -> bytes:
        return bytes(ElementTree.tostring(self.tree, encoding="utf-8"))


def read_robot(path: Path, xacro_args: Mapping[str, str] | None = None) -> RobotFile:
    tree = parse_xml(read_bytes(path, MAX_BYTES), path)
    if path.suffix == ".xacro" or any("xacro" in element.tag for element in tree.iter()):
        tree = parse_xml(expand_xacro(path, xacro_args or {}), path)
    if tree.tag == "mujoco":
        # Imported here, so that a robot described in URDF needs no MuJoCo.
        from sim2real_ros.robot.mjcf import to_urdf

        return RobotFile(path, to_urdf(path), is_mjcf=True)
    if tree.tag != "robot":
        raise InputError(f"{path}: its root is <{tree.tag}>. Give a URDF or an MJCF model.")
    if len(tree.findall("link")) > MAX_LINKS:
        raise InputError(f"{path}: has more links than the limit of {MAX_LINKS}. Cut it down.")
    _drop_extras(tree)
    _drop_floating_joint(tree)
    _require_one_tree(tree, path)
    _require_numbers(tree, path)
    return RobotFile(path, tree, is_mjcf=False)


def _end(joint: ElementTree.Element, side: str) -> str:
    return next((end.get("link", "") for end in joint.findall(side)), "")


def _require_one_tree(tree: ElementTree.Element, path: Path) -> None:
    """Pinocchio crashes on a loop, and takes a second parent without a word."""
    links = [link.get("name", "") for link in tree.findall("link")]
    parents: dict[str, str] = {}
    for joint in tree.findall("joint"):
        parent, child = _end(joint, "parent"), _end(joint, "child")
        if child in parents or parent not in links or child not in links:
            raise InputError(
                f"{path}: joint '{joint.get('name')}' joins an unknown link, or gives '{child}' a "
                "second parent. A URDF must be one tree: mend it, or use MJCF for a closed loop."
            )
        parents[child] = parent
    reached = [link for link in links if link not in parents][:1]
    for link in reached:
        reached += [child for child, parent in parents.items() if parent == link]
    if sorted(reached) != sorted(links):
        raise InputError(f"{path}: its links do not form one tree, or two share a name. Mend it.")


def _require_numbers(tree: ElementTree.Element, path: Path) -> None:
    """The URDF parser only logs a bad one, and goes on without the part that holds it."""
    for part in tree:
        for element in (each for each in part.iter() if each.tag in _NUMERIC):
            for key, text in element.attrib.items():
                if not all(map(FLOAT_PATTERN.fullmatch, text.split())):
                    raise InputError(
                        f"{path}: in '{part.get('name')}', the {element.tag}'s {key} is '{text}'. "
                        "Give numbers such as 1.5, with spaces between them."
                    )


def _drop_extras(tree: ElementTree.Element) -> None:
    for child in list(tree):
        if child.tag not in ("link", "joint", "floating", "imu"):
            tree.remove(child)
    for link in tree.findall("link"):
        for part in list(link):
            if part.tag == "visual" or part.find("geometry/mesh") is not None:
                link.remove(part)


def _drop_floating_joint(tree: ElementTree.Element) -> None:
    """The base becomes the root, since everything is computed relative to it."""
    joints = tree.findall("joint")
    children = {child.get("link") for joint in joints for child in joint.findall("child")}
    for joint in joints:
        parents = [parent.get("link") for parent in joint.findall("parent")]
        if joint.get("type") == "floating" and children.isdisjoint(parents):
            tree.remove(joint)
            for link in [link for link in tree.findall("link") if link.get("name") in parents]:
                tree.remove(link)
            ElementTree.SubElement(tree, "floating")
