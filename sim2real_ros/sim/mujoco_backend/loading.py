"""Loads a robot into MuJoCo, with the extra parts that a site's payload and backlash need."""

import mujoco

from sim2real_ros.robot import mjcf
from sim2real_ros.robot.model import RobotModel
from sim2real_ros.robot.mujoco_scene import build_open_scene
from sim2real_ros.robot.servo import Servo
from sim2real_ros.sim.mujoco_backend.floating_base import FloatingBase
from sim2real_ros.sim.mujoco_backend.physics import MujocoPhysics, add_backlash, add_payload


def load_robot(robot: RobotModel, servo: Servo, floating: bool, timestep: float) -> MujocoPhysics:
    """Build a world with only the robot, in its default pose. A floating base gets a floor."""
    model, substeps = build_open_scene(robot, servo, floating, timestep, _add_site_parts)
    physics = (FloatingBase if floating else MujocoPhysics)(model, robot, servo, substeps)
    physics.place(servo.home)
    return physics


def _add_site_parts(spec: mujoco.MjSpec, original: mujoco.MjModel, robot: RobotModel) -> None:
    """Add backlash, and a payload at a floating base's centre of mass or else at the tool."""
    add_backlash(spec, robot)
    if body := mjcf.floating_base(original):
        add_payload(spec.bodies[body], original.body_ipos[body])
        return
    name, placement = robot.parent_joint(robot.tool_candidates[0])
    joint = original.joint(name or robot.joints[-1])
    add_payload(spec.bodies[joint.bodyid[0]], joint.pos + placement.translation)
