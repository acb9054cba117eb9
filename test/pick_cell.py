"""A small gantry that picks a cube, in scenes of a user's own."""

import numpy as np
from helpers import merged
from policies import linear, write, write_bundle, write_deployment

JOINTS = ["x", "y", "z"]
# The tool starts 0.3 m above the gantry's origin, and its joints are its offset from there.
GANTRY = """<mujoco><compiler angle="radian"/>
  <default><default class="axis"><joint type="slide" range="-.5 .5" actuatorfrcrange="-200 200"/>
    <geom size=".02" mass="1" contype="0" conaffinity="0"/></default></default>
  <worldbody><body name="frame" childclass="axis"><body name="bridge" pos="0 0 .3">
    <joint name="x" axis="1 0 0"/><geom/><body name="carriage"><joint name="y" axis="0 1 0"/><geom/>
      <body name="ram"><joint name="z" axis="0 0 1"/><geom contype="1" conaffinity="1"/>
        <site name="tip"/></body></body></body></body></worldbody></mujoco>"""
# The gantry stands on a table, away from the origin and turned by 90 degrees.
CELL = """<mujoco><compiler angle="radian"/>{options}
  <asset><model name="gantry" file="robots/gantry.xml"/>
    <mesh name="wedge" file="wedge.obj" scale=".02 .02 .02"/></asset>
  <worldbody><geom name="table" type="box" pos="1 2 .7" size="1 1 .1"/>
    <body name="cube" pos="1.1 2.1 .82"><freejoint/><geom type="box" size=".02 .02 .02" mass=".1"/>
      <site name="top" pos="0 0 .02"/></body>
    <frame pos="1 2 .8" euler="0 0 1.5707963">
      <attach model="gantry" body="frame" prefix=""/></frame>
    <body name="wedge" pos=".5 2 .8"><freejoint/><geom type="mesh" mesh="wedge"/></body>
    <body name="marker" mocap="true" pos="1.2 2.2 1"/>
    <body name="cabinet" pos="1.6 2 .9"><body name="drawer">
      <joint name="slide" type="slide" axis="1 0 0" range="0 .2" damping="5"/>
      <geom type="box" size=".03 .03 .03"/></body></body></worldbody>
  <keyframe><key name="aside" qpos="1.3 2.3 .82 1 0 0 0  0 0 0  .5 2 .8 1 0 0 0  .1"/></keyframe>
</mujoco>"""
WEDGE = "v 0 0 0\nv 1 0 0\nv 0 1 0\nv 0 0 1\nf 1 3 2\nf 1 2 4\nf 1 4 3\nf 2 3 4\n"
# The tool's sphere, of radius 0.02 m, rests on the cube's top when it is this near it.
TOUCHING = {"site": "tip", "near": "top", "within": 0.025}


def cell_deployment(folder, scene=None, options="", term="goal_position", **keys):
    """Write a deployment whose policy takes the gantry's tool to the top of the cube."""
    robot = write(folder / "robots" / "gantry.xml", GANTRY)
    write(folder / "wedge.obj", WEDGE)
    write(folder / "cell.xml", CELL.format(options=options))
    spec = {
        "format": 1,
        "rate": 20,
        "joints": JOINTS,
        "default_position": 0,
        "gains": {"stiffness": 1000, "damping": 100, "gravity_compensation": True},
        "tool": "tip",
        "observations": [term],
        "action": {"kind": "joint_position", "scale": 1},
    }
    write_bundle(folder / "bundle", spec, linear(np.eye(3), [0, 0, -0.282]), robot)
    usual = {
        "model": "cell.xml",
        "sensors": {"pose": {"site": "top"}},
        "reset": {"cube": {"x": [1.05, 1.15], "y": [2.1, 2.2]}},
        "success": TOUCHING,
    }
    deployment = {
        "task": {"kind": "episode", "seconds": 2, "reset": {"speed": 2}},
        "latency": {"delay": 0},
        "limits": {"velocity": 2},
        "scene": usual | (scene or {}),
    }
    return write_deployment(folder, robot, **merged(deployment, keys))
