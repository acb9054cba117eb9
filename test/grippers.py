"""A lift with a two-finger gripper, as URDF and as MJCF, and deployments of it."""

import numpy as np
from helpers import merged
from policies import linear, write, write_bundle, write_deployment

OPEN = 0.04
_LINK = """<link name="{}"><inertial><origin xyz="0 0 .01"/><mass value="{}"/>
  <inertia ixx="1e-4" iyy="1e-4" izz="1e-4" ixy="0" ixz="0" iyz="0"/></inertial></link>"""
_JOINT = """<joint name="{0}" type="prismatic"><parent link="{1}"/><child link="{0}_link"/>
  <axis xyz="{2}"/><limit lower="{3}" upper="{4}" velocity=".2" effort="50"/>{5}</joint>"""
# The right finger counts the other way, from 10 mm.
MIMIC = '<mimic joint="left" multiplier="-1" offset=".01"/>'
URDF = "".join(
    [
        '<robot name="lift"><link name="world"/>',
        *(_LINK.format(f"{name}_link", 0.1) for name in ("lift", "left", "right")),
        _JOINT.format("lift", "world", "0 0 1", -0.1, 0.3, ""),
        _JOINT.format("left", "lift_link", "0 1 0", 0, OPEN, ""),
        _JOINT.format("right", "lift_link", "0 1 0", -0.03, 0.01, MIMIC),
        "</robot>",
    ]
)
EQUALITY = '<equality><joint joint1="left" joint2="right" solref=".005 1"/></equality>'
TENDON = """<tendon><fixed name="both">
  <joint joint="left" coef=".5"/><joint joint="right" coef=".5"/></fixed></tendon>
  <actuator><position tendon="both" kp="500" forcerange="-8 8"/></actuator>"""
# A cube, 40 mm wide, stands between the fingers.
MJCF = """<mujoco><default><geom type="box"/><joint type="slide"/>
    <default class="finger"><joint axis="0 1 0" range="0 .04" armature=".1"/>
      <geom size=".01 .005 .01" pos="0 .005 0" mass=".02"/></default></default>
  <worldbody><geom type="plane" size="1 1 1"/>
    <body name="hand" pos="0 0 .02"><joint name="lift" range="-.1 .3"/>
      <geom size=".01 .01 .01" pos="0 0 .1" mass="1"/>
      <body name="left_link" childclass="finger"><joint name="left"/><geom/></body>
      <body name="right_link" childclass="finger" euler="0 0 180">
        <joint name="right"/><geom/></body>
    </body>
    <body name="cube" pos="0 0 .02"><freejoint/><geom size=".02 .02 .02" mass=".05"/></body>
  </worldbody>{}</mujoco>"""


def lift_urdf(folder):
    return write(folder / "lift.urdf", URDF)


def lift_mjcf(folder, coupling=EQUALITY + TENDON):
    return write(folder / "lift.xml", MJCF.format(coupling))


def gripper_deployment(folder, model, fingers=("left",), driven=None, spec=None, **keys):
    """Write a deployment whose policy names `fingers`, lifts by 0.1 m and closes those `driven`."""
    joints, driven = ["lift", *fingers], list(driven or fingers)
    mirrored = model.suffix == ".urdf"
    opened = {"lift": 0, "left": OPEN, "right": -0.03 if mirrored else OPEN}
    closed = {"left": 0, "right": 0.01 if mirrored else 0}
    switch = {
        "negative": [closed[name] for name in driven],
        "otherwise": [opened[name] for name in driven],
    }
    usual = {
        "format": 1,
        "rate": 50,
        "joints": joints,
        "default_position": [opened[name] for name in joints],
        "gains": {"stiffness": 500, "damping": 20, "gravity_compensation": True},
        "observations": ["joint_position"],
        "action": [
            {"kind": "joint_position", "joints": ["lift"], "scale": 1},
            {"kind": "joint_switch", "joints": driven, **switch},
        ],
    }
    graph = linear(np.zeros((2, len(joints))), [0.1, -1])
    write_bundle(folder / "bundle", merged(usual, spec or {}), graph, model)
    return write_deployment(folder, model, **merged({"latency": {"delay": 0}}, keys))
