"""Finds a robot's fingers and wheels from the shape of its kinematic tree."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from xml.etree import ElementTree

import numpy as np

from sim2real_ros.core.yaml_text import FLOAT_PATTERN
from sim2real_ros.robot.model import RobotModel
from sim2real_ros.robot.servo import Mask
from sim2real_ros.robot.urdf import UNLIMITED_RANGE, joint_link

# No finger is longer, heavier or more jointed than this. An arm or a leg is.
_MAX_FINGER_M = 0.25
_MAX_FINGER_KG = 1.5
_MAX_FINGER_JOINTS = 5
_MIN_ARM_JOINTS = 3  # on a floating base, a hand has this many joints above it
_MAX_LEG_JOINTS = 3  # above a wheel
_MAX_PIVOT_JOINTS = 1  # above a lone wheel
_JAW_NAME = re.compile("finger|grip|jaw|claw", re.IGNORECASE)
_WRIST_NAME = re.compile("wrist|roll|pitch|yaw|rot", re.IGNORECASE)


@dataclass
class _Branch:
    """A movable joint and all that it carries. The root is a branch with no name."""

    name: str
    depth: int  # the movable joints above it
    endless: bool = False
    mimic: bool = False
    length: float = 0.0  # m, from the joint to the furthest point
    mass: float = 0.0  # kg
    children: list["_Branch"] = field(default_factory=list)

    def walk(self) -> Iterator["_Branch"]:
        yield self
        for child in self.children:
            yield from child.walk()

    @property
    def finger_sized(self) -> bool:
        """Whether it is one short, light chain of joints with end stops."""
        own = [branch for branch in self.walk() if not branch.mimic]
        chain = len({branch.depth for branch in own}) == len(own) <= _MAX_FINGER_JOINTS
        small = self.length <= _MAX_FINGER_M and self.mass <= _MAX_FINGER_KG
        return chain and small and not any(branch.endless for branch in own)


class JointRoles:
    """What each of a model's controlled joints is for. It reads the file's other joints too.

    Attributes:
        mass: Of the whole robot, in kg.
        lengths: From each joint to the furthest point that it carries, in m.
    """

    def __init__(self, model: RobotModel) -> None:
        self._model = model
        self._root = _Branch("", -1)
        self._add_link(self._root, model.root, 0.0)
        self._branches = {branch.name: branch for branch in self._root.walk()}
        self.mass = self._root.mass
        self.lengths = np.array([self._branches[name].length for name in model.joints])

    def fingers(self, floating: bool) -> Mask:
        """Return the joints of small chains that share a palm, and a lone jaw with such a name."""
        names: set[str] = set()
        for palm in self._branches.values():
            digits = [child for child in palm.children if child.finger_sized]
            if not floating or palm.depth + 1 >= _MIN_ARM_JOINTS:
                for digit in digits:
                    if len(digits) > 1 or _is_named_jaw(digit):
                        names.update(branch.name for branch in digit.walk())
        return np.array([name in names for name in self._model.joints])

    def wheels(self) -> Mask:
        """Return the `rotors`, if there are several."""
        rotors = self.rotors()
        return rotors & (np.count_nonzero(rotors) > 1)

    def rotors(self) -> Mask:
        """Return the endless joints that end a short chain. An arm's endless joints do not."""
        branches = [self._branches[name] for name in self._model.joints]
        driven = set(self._model.joints)
        last = [
            driven.intersection(part.name for part in branch.walk()) == {branch.name}
            for branch in branches
        ]
        depths = np.array([branch.depth for branch in branches])
        ends: Mask = self._model.endless & last & (depths <= _MAX_LEG_JOINTS)
        # One alone at the end of a longer chain is a wrist.
        return ends if np.count_nonzero(ends) > 1 else ends & (depths <= _MAX_PIVOT_JOINTS)

    def _add_link(self, branch: _Branch, link: str, distance: float) -> None:
        """Add a link, `distance` (m) from the branch's joint, and all that hangs from the link."""
        tree = self._model.file.tree
        for element in tree.findall("link"):
            if element.get("name") == link:
                branch.mass += _size(element, "inertial/mass", "value")
                # A link reaches about twice as far as its centre of mass.
                extent = 2 * _size(element, "inertial/origin", "xyz")
                branch.length = max(branch.length, distance + extent)
        for joint in tree.findall("joint"):
            if joint_link(joint, "parent") == link:
                self._add_joint(branch, joint, distance + _size(joint, "origin", "xyz"))

    def _add_joint(self, branch: _Branch, joint: ElementTree.Element, distance: float) -> None:
        kind, link = joint.get("type"), joint_link(joint, "child")
        if kind not in ("revolute", "continuous", "prismatic"):
            self._add_link(branch, link, distance)
            return
        travel = max(_size(joint, "limit", "lower"), _size(joint, "limit", "upper"))
        endless = kind == "continuous" or travel >= UNLIMITED_RANGE
        mimic = joint.find("mimic") is not None
        child = _Branch(joint.get("name", ""), branch.depth + 1, endless, mimic)
        self._add_link(child, link, travel if kind == "prismatic" else 0.0)
        branch.children.append(child)
        branch.mass += child.mass
        branch.length = max(branch.length, distance + child.length)


def _is_named_jaw(branch: _Branch) -> bool:
    """Return whether a branch has one joint of its own, named as a gripper's and no wrist's."""
    alone = all(part.mimic for part in branch.walk() if part is not branch)
    return alone and bool(_JAW_NAME.search(branch.name)) and not _WRIST_NAME.search(branch.name)


def _size(element: ElementTree.Element, path: str, key: str) -> float:
    """Return the length of the vector in an attribute of a child element, or zero for none."""
    child = element.find(path)
    words = "" if child is None else child.get(key, "")
    return math.hypot(*(float(word) for word in words.split() if FLOAT_PATTERN.fullmatch(word)))
