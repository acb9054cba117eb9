"""Loads a robot or a user's scene into MuJoCo, with the parts that a site needs added."""

from pathlib import Path

import mujoco

from sim2real_ros.robot import mjcf
from sim2real_ros.robot.model import RobotModel
from sim2real_ros.robot.mujoco_scene import build_open_scene
from sim2real_ros.robot.servo import Servo
from sim2real_ros.sim.mujoco_backend.arm_in_scene import ArmInScene
from sim2real_ros.sim.mujoco_backend.floating_base import FloatingBase
from sim2real_ros.sim.mujoco_backend.physics import MujocoPhysics, add_backlash, add_payload
from sim2real_ros.sim.mujoco_backend.terrain import BaseOnTerrain


def load_robot(robot: RobotModel, servo: Servo, floating: bool, timestep: float) -> MujocoPhysics:
    """Build a world with only the robot, in its default pose. A floating base gets a floor."""
    model, substeps = build_open_scene(robot, servo, floating, timestep, _add_site_parts)
    physics = (FloatingBase if floating else MujocoPhysics)(model, robot, servo, substeps)
    physics.place(servo.home)
    return physics


def load_scene(
    path: Path | None,
    keyframe: str | None,
    robot: RobotModel,
    servo: Servo,
    floating: bool,
    timestep: float,
) -> MujocoPhysics:
    """Build the world of a scene's MJCF, or else of the robot's model."""
    model, substeps = build_open_scene(robot, servo, floating, timestep, _add_site_parts, path)
    physics = (BaseOnTerrain if floating else ArmInScene)(model, robot, servo, substeps)
    if keyframe is not None:
        physics.objects.start_from_keyframe(keyframe)
    physics.place(servo.home)
    physics.objects.restore()
    if isinstance(physics, ArmInScene):
        physics.locate_robot(path or robot.path)
    return physics


def _add_site_parts(spec: mujoco.MjSpec, original: mujoco.MjModel, robot: RobotModel) -> None:
    """Add backlash, and a payload at a floating base's centre of mass or else at the tool."""
    add_backlash(spec, robot)
    if body := mjcf.floating_base(original, robot.joints):
        add_payload(spec.bodies[body], original.body_ipos[body])
        return
    name, placement = robot.parent_joint(robot.tool_candidates[0])
    joint = original.joint(name or robot.joints[-1])
    add_payload(spec.bodies[joint.bodyid[0]], joint.pos + placement.translation)
