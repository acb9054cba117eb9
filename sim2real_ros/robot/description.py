"""A user's URDF, xacro or MJCF file, read into one form: a URDF tree that needs no meshes."""

import copy
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from pydantic import model_validator

from sim2real_ros.core.disk import read_bytes
from sim2real_ros.core.errors import InputError, suggest
from sim2real_ros.core.schema import Section, Triple
from sim2real_ros.core.xacro_text import expand_xacro
from sim2real_ros.core.xml_text import MAX_BYTES, parse_xml
from sim2real_ros.core.yaml_text import FLOAT_PATTERN
from sim2real_ros.robot.coupling import Couplings, Mimic
from sim2real_ros.robot.urdf import (
    MOVABLE_TYPES,
    UNLIMITED_RANGE,
    add_joint,
    complete_limits,
    fix_joint,
    free_follower,
    joint_link,
    normalise_urdf,
    read_couplings,
)

# Not "base": in the models of several arms, that link is turned by 180 degrees from this one.
BASE_LINK = "base_link"
_FINGER_NAME = re.compile("finger|grip|jaw", re.IGNORECASE)


class Mount(Section):
    """A frame that the user adds to the model, such as a tool or a sensor.

    It is fixed in `frame`, at `position` (m) and `rpy` (rad), as a URDF origin is. In YAML, a name
    alone means that frame with no offset.
    """

    frame: str = BASE_LINK
    position: Triple = (0.0, 0.0, 0.0)
    rpy: Triple = (0.0, 0.0, 0.0)

    @model_validator(mode="before")
    @classmethod
    def _expand_name(cls, data: Any) -> Any:
        return {"frame": data} if isinstance(data, str) else data

    @property
    def is_offset(self) -> bool:
        """Whether it differs from `frame`."""
        return any(self.position) or any(self.rpy)


@dataclass(frozen=True)
class RobotFile:
    """A robot's description as a URDF tree, with queries of what the file states.

    Additions that URDF parsers ignore keep what only MJCF can say: <floating/> and <imu link=""/>
    in the robot, <servo stiffness="" damping=""/> in a joint, and `armature` and `strength` in a
    joint's <dynamics/>.

    Attributes:
        path: The user's file.
        tree: The <robot> element.
        is_mjcf: Whether the tree was converted from MJCF.
        fixed_positions: Where joints that are not controlled stand (rad or m), if not at zero.
    """

    path: Path
    tree: ElementTree.Element
    is_mjcf: bool
    fixed_positions: Mapping[str, float] = field(default_factory=dict)

    def with_fixed_positions(self, positions: Mapping[str, float]) -> "RobotFile":
        """Return a copy with these `fixed_positions`."""
        return replace(self, fixed_positions=positions)

    @property
    def joints(self) -> list[str]:
        """The names of the movable joints, in the file's order."""
        joints = self.tree.findall("joint")
        return [joint.get("name", "") for joint in joints if joint.get("type") in MOVABLE_TYPES]

    @cached_property
    def couplings(self) -> Couplings:
        """The joints that move together. An MJCF's couplings are <mimic/> elements here too."""
        return read_couplings(self.tree, self.path)

    def followers(self, joints: Sequence[str]) -> dict[str, Mimic]:
        """Return the other joints that `joints` move, unless they are stated to stand still."""
        followers = self.couplings.followers(joints)
        return {name: x for name, x in followers.items() if name not in self.fixed_positions}

    def standing_position(self, joint: str) -> float:
        """Return where (rad or m) a joint stands that no controlled joint moves."""
        stated = self.fixed_positions
        mimic = self.couplings.follow(joint, [*stated, self.couplings.root(joint)]) or Mimic(joint)
        return stated.get(joint, mimic.position(stated.get(mimic.leader, 0.0)))

    @property
    def sliding_joints(self) -> set[str]:
        """The names of the prismatic joints."""
        return {joint.get("name", "") for joint in self.tree.findall("joint[@type='prismatic']")}

    @property
    def endless_joints(self) -> set[str]:
        """The names of the joints that turn with no end stops."""
        unlimited = f"joint[@type='revolute']/limit[@upper='{UNLIMITED_RANGE}']/.."
        joints = [*self.tree.findall("joint[@type='continuous']"), *self.tree.findall(unlimited)]
        return {joint.get("name", "") for joint in joints}

    @property
    def sliding_fingers(self) -> set[str]:
        """The prismatic joints that share their parent with another, or have a gripper's name."""
        parents = {
            joint.get("name", ""): parent.get("link")
            for joint in self.tree.findall("joint[@type='prismatic']")
            for parent in joint.findall("parent")
        }
        count = Counter(parents.values())
        return {name for name in parents if count[parents[name]] > 1 or _FINGER_NAME.search(name)}

    @property
    def links(self) -> list[str]:
        """The names of all links."""
        return [link.get("name", "") for link in self.tree.findall("link")]

    @property
    def floating(self) -> bool | None:
        """Whether the base moves freely. None if a URDF does not say, which is usual."""
        if self.tree.find("floating") is not None:
            return True
        return False if self.is_mjcf or "world" in self.links else None

    @property
    def imu(self) -> str | None:
        """The link of the IMU: the stated one, or else the only link with "imu" in its name."""
        if (stated := self.tree.find("imu")) is not None:
            return stated.get("link")
        named = [link for link in self.links if "imu" in link.lower().split("_")]
        return named[0] if len(named) == 1 else None

    @property
    def gains(self) -> dict[str, tuple[float, float]]:
        """The stiffness (N m/rad) and damping (N m s/rad) of each joint with a position servo."""
        servos = {joint.get("name", ""): joint.find("servo") for joint in self.tree.iter("joint")}
        return {
            name: (float(servo.attrib["stiffness"]), float(servo.attrib["damping"]))
            for name, servo in servos.items()
            if servo is not None and servo.attrib.keys() == {"stiffness", "damping"}
        }

    @property
    def text(self) -> bytes:
        """The tree as a URDF file."""
        return bytes(ElementTree.tostring(self.tree, encoding="utf-8"))

    def dynamics(self, joints: Sequence[str], key: str) -> list[float]:
        """Return each joint's "damping", "friction" or "armature" in SI units; 0 if unstated."""
        stated = {
            joint.get("name"): dynamics.get(key, "0")
            for joint in self.tree.findall("joint")
            for dynamics in joint.findall("dynamics")
        }
        texts = (stated.get(name, "0").strip() for name in joints)
        return [max(float(text), 0.0) if FLOAT_PATTERN.fullmatch(text) else 0.0 for text in texts]

    def strengths(self, joints: Sequence[str]) -> list[float]:
        """Return the fraction of the commanded torque that each joint's motor delivers."""
        return [strength or 1.0 for strength in self.dynamics(joints, "strength")]

    def joints_above(self, link: str) -> list[str]:
        """Return the movable joints between a link and the root, nearest to the link first."""
        by_child = {joint_link(joint, "child"): joint for joint in self.tree.findall("joint")}
        names = []
        while link in by_child:
            joint = by_child[link]
            if joint.get("type") in MOVABLE_TYPES:
                names.append(joint.get("name", ""))
            link = joint_link(joint, "parent")
        return names

    def reduced_urdf(self, joints: Sequence[str], mounts: Mapping[str, Mount]) -> str:
        """Return plain URDF with a link for each mount. Only `joints` and their followers move."""
        for name in joints:
            if name not in self.joints:
                raise InputError(
                    f"{self.path}: has no movable joint '{name}', which the policy names. "
                    f"{suggest(name, self.joints)}"
                )
        tree, followers = copy.deepcopy(self.tree), self.followers(joints)
        for child in [child for child in tree if child.tag not in ("link", "joint")]:
            tree.remove(child)
        for joint in tree.findall("joint"):
            for mimic in joint.findall("mimic"):
                joint.remove(mimic)
            if joint.get("name") in joints:
                complete_limits(joint, self.path)
            elif joint.get("name") in followers:
                free_follower(tree, joint)
            else:
                fix_joint(joint, self.standing_position(joint.get("name", "")))
        for name, mount in mounts.items():
            ElementTree.SubElement(tree, "link", name=name)
            add_joint(tree, f"{name}/mount", mount.frame, name, mount.position, mount.rpy)
        return ElementTree.tostring(tree, encoding="unicode")


def read_robot(path: Path, xacro_args: Mapping[str, str] | None = None) -> RobotFile:
    """Read and check a URDF, xacro or MJCF file. Raises InputError if it is none of those."""
    tree = parse_xml(read_bytes(path, MAX_BYTES), path)
    if path.suffix == ".xacro" or any("xacro" in element.tag for element in tree.iter()):
        tree = parse_xml(expand_xacro(path, xacro_args or {}), path)
    if tree.tag == "mujoco":
        # Imported here, so that a robot described in URDF needs no MuJoCo.
        from sim2real_ros.robot.mjcf import to_urdf

        return RobotFile(path, to_urdf(path), is_mjcf=True)
    if tree.tag != "robot":
        raise InputError(f"{path}: its root is <{tree.tag}>. Give a URDF or an MJCF model.")
    normalise_urdf(tree, path)
    return RobotFile(path, tree, is_mjcf=False)
