"""The campaign's robots: a few joints each, with the limits that their URDFs state."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

X_AXIS, Y_AXIS, Z_AXIS = (1, 0, 0), (0, 1, 0), (0, 0, 1)
FLIPPED_BOARD = "sensor_board"  # a link that lies upside down on a floating base


@dataclass(frozen=True)
class Joint:
    """A joint and the link that it moves, in SI units.

    Attributes:
        link: The link's far end, in the joint's frame. Its centre of mass is half way there.
        span: How far the range reaches to each side of `home`. Infinite for an endless joint.
        travel: How far from `home` the policy moves it; for a wheel, how fast.
        load: The torque that the body's weight puts on a leg's joint.
        grips: Whether it is a finger.
    """

    name: str
    parent: str
    origin: tuple
    axis: tuple
    link: tuple
    mass: float
    home: float
    span: float
    speed: float
    effort: float
    stiffness: float
    damping: float
    travel: float
    load: float = 0.0
    grips: bool = False

    def urdf(self):
        bounded = math.isfinite(self.span)
        ends = f'lower="{self.home - self.span}" upper="{self.home + self.span}"' * bounded
        return f"""{_link(f"{self.name}_link", self.mass, self.link)}
        <joint name="{self.name}" type="{"revolute" if bounded else "continuous"}">
          <parent link="{self.parent}"/><child link="{self.name}_link"/>
          <origin xyz="{_text(self.origin)}"/><axis xyz="{_text(self.axis)}"/>
          <limit {ends} velocity="{self.speed}" effort="{self.effort}"/></joint>"""


@dataclass(frozen=True)
class Robot:
    """A robot, and how its policy commands it.

    Attributes:
        kind: arm, hand, wheels, quadruped or biped.
        mode: The quantity that the policy gives: position, velocity or effort.
        rate: The policy's, in Hz.
        impedance: Whether commands carry gains.
        weightless: Whether the driver cancels the links' weight.
        floating: Whether it has an IMU and takes a velocity command.
        tips: The fixed frames at the links' ends, as (name, joint). An arm's is its tool.
    """

    kind: str
    joints: tuple[Joint, ...]
    mode: str = "position"
    rate: int = 25
    impedance: bool = False
    weightless: bool = True
    floating: bool = False
    tips: tuple[tuple[str, str], ...] = ()

    @cached_property
    def names(self):
        return [joint.name for joint in self.joints]

    @property
    def legged(self):
        return self.kind in ("quadruped", "biped")

    @cached_property
    def travel(self):
        """Each joint's share of its `travel`, which differs so that a motion has a direction."""
        shares = np.resize([1.0, -0.7, 0.5, 0.8], len(self.joints))
        return self.column("travel") * (abs(shares) if self.kind == "wheels" else shares)

    def column(self, field):
        """Return one field of every joint, as an array."""
        return np.array([getattr(joint, field) for joint in self.joints])

    def urdf(self, on_rail=False):
        """Return the URDF. With `on_rail`, the base slides upward on a joint named rail."""
        parts = [_link("base_link", 5.0, (0.1, 0, 0)), *(joint.urdf() for joint in self.joints)]
        for tip, name in self.tips:
            end = _text(self.joints[self.names.index(name)].link)
            parts.append(
                f"""<link name="{tip}"/><joint name="{tip}_mount" type="fixed">
                <parent link="{name}_link"/><child link="{tip}"/><origin xyz="{end}"/></joint>"""
            )
        if self.floating:
            parts.append(
                f"""<link name="{FLIPPED_BOARD}"/><joint name="board_mount" type="fixed">
                <parent link="base_link"/><child link="{FLIPPED_BOARD}"/>
                <origin xyz="0 0 0.02" rpy="{math.pi} 0 0"/></joint>"""
            )
        if on_rail:
            parts.append(
                """<link name="floor"/><joint name="rail" type="prismatic">
                <parent link="floor"/><child link="base_link"/><axis xyz="0 0 1"/>
                <limit lower="0" upper="0.5" velocity="0.2" effort="1000"/></joint>"""
            )
        return f'<robot name="{self.kind}">{"".join(parts)}</robot>'


def _text(vector):
    return " ".join(map(str, vector))


def _link(name, mass, end):
    inertia = mass * (math.hypot(*end) ** 2 / 12 + 0.002)
    return f"""<link name="{name}"><inertial><mass value="{mass}"/>
      <origin xyz="{_text(value / 2 for value in end)}"/>
      <inertia ixx="{inertia}" iyy="{inertia}" izz="{inertia}" ixy="0" ixz="0" iyz="0"/>
      </inertial></link>"""


def _arm(stiffness, damping):
    """Return four joints. The last is endless, and its default lies at pi, as on a Kinova Gen3."""
    rows = (
        ("pan", "base_link", (0, 0, 0.2), Z_AXIS, (0, 0, 0.1), 3, 0.2, 2.0, 3, 150),
        ("lift", "pan_link", (0, 0, 0.1), Y_AXIS, (0.4, 0, 0), 4, -0.8, 1.5, 3, 150),
        ("elbow", "lift_link", (0.4, 0, 0), Y_AXIS, (0.35, 0, 0), 2, 1.4, 1.5, 3, 100),
        ("roll", "elbow_link", (0.35, 0, 0), X_AXIS, (0.1, 0, 0), 1, 3.14, math.inf, 3, 30),
    )
    return tuple(Joint(*row, stiffness, damping, travel=0.6) for row in rows)


def _finger(name, parent, origin, axis):
    return Joint(name, parent, origin, axis, (0.04, 0, 0), 0.05, 0, 1.4, 4, 1, 3, 0.1, 1, 0, True)


def _walker(kind, hips, stiffness, load):
    joints = []
    for side, hip in hips.items():
        shared = {"axis": Y_AXIS, "link": (0, 0, -0.2), "mass": 0.8, "speed": 12, "effort": 30}
        shared |= {"span": 1.6, "stiffness": stiffness, "damping": 1.0, "travel": 0.3}
        joints += [
            Joint(f"{side}_hip", "base_link", hip, home=0.6, load=load / 5, **shared),
            Joint(
                f"{side}_knee", f"{side}_hip_link", (0, 0, -0.2), home=-1.2, load=-load, **shared
            ),
        ]
    feet = tuple((f"{side}_foot", f"{side}_knee") for side in hips)
    return Robot(kind, tuple(joints), "position", 50, True, False, True, feet)


_TOOL = (("tool", "roll"),)
_GRIPPER = _finger("finger", "roll_link", (0.1, 0, 0), Z_AXIS)
_FINGERS = (
    _finger("left_finger", "base_link", (0, 0.03, 0), (0, 0, -1)),
    _finger("right_finger", "base_link", (0, -0.03, 0), Z_AXIS),
)
_WHEELS = tuple(
    Joint(name, "base_link", (0, y, -0.1), Y_AXIS, (0, 0, 0), 5, 0, math.inf, 25, 10, 0, 0.5, 15)
    for name, y in (("left_wheel", 0.2), ("right_wheel", -0.2))
)
_FOUR_HIPS = {
    "front_left": (0.2, 0.1, 0),
    "front_right": (0.2, -0.1, 0),
    "rear_left": (-0.2, 0.1, 0),
    "rear_right": (-0.2, -0.1, 0),
}
_ARM = Robot("arm", _arm(600, 30), tips=_TOOL)
_EFFORT_ARM = replace(_ARM, joints=_arm(0, 0), mode="effort", rate=50)

ROBOTS = {
    "arm": _ARM,
    "quick_arm": replace(_ARM, joints=_arm(2000, 60), rate=50),
    "impedance_arm": replace(_ARM, joints=_arm(400, 30), impedance=True, weightless=False),
    "gripper_arm": replace(_ARM, joints=(*_ARM.joints, _GRIPPER)),
    "velocity_arm": replace(_ARM, joints=_arm(0, 100), mode="velocity"),
    "effort_arm": _EFFORT_ARM,
    "heavy_effort_arm": replace(_EFFORT_ARM, weightless=False),
    "hand": Robot("hand", _FINGERS),
    "wheels": Robot("wheels", _WHEELS, "velocity"),
    "wheels_with_imu": Robot("wheels", _WHEELS, "velocity", floating=True),
    "quadruped": _walker("quadruped", _FOUR_HIPS, 35, 6),
    "soft_quadruped": _walker("quadruped", _FOUR_HIPS, 10, 11),
    "biped": _walker("biped", {"left": (0, 0.1, 0), "right": (0, -0.1, 0)}, 80, 12),
}
