"""A fixed-base robot that stands anywhere among the objects of a user's scene, in MuJoCo."""

from pathlib import Path
from xml.etree.ElementTree import Element

import mujoco
import numpy as np
import pinocchio as pin
from typing_extensions import override

from sim2real_ros.core.errors import InputError
from sim2real_ros.robot.model import RobotModel
from sim2real_ros.robot.signals import JointSample, Vector, Wrench
from sim2real_ros.robot.urdf import joint_link
from sim2real_ros.sim.mujoco_backend.objects import subtree
from sim2real_ros.sim.mujoco_backend.physics import PAYLOAD, MujocoPhysics

# A joint's error adds the distance between its two axes to their angle times this length.
_LEVER_M = 0.2
_SAME_ERROR_M = 0.001
_MAX_ERROR_M = 0.03


class ArmInScene(MujocoPhysics):
    """An arm or a hand in a scene. Its wrist sensor reads the contacts beyond the tool's joint."""

    def locate_robot(self, path: Path) -> None:
        """Find `root_pose`, and put the payload at the tool. Errors name the scene's `path`."""
        model, robot, position = self.model, self._robot, self.position
        self._root_pose = _locate_root(model, self.data, robot, position, path)
        wrist = model.body(PAYLOAD).parentid[0]
        self._beyond_wrist = subtree(model, wrist)
        tool = robot.tool_candidates[0] if robot.tool_candidates else robot.root
        if robot.parent_joint(tool)[0]:
            body = self.data.body(wrist)
            offset = self._tool_pose(tool).translation - body.xpos
            model.body(PAYLOAD).pos[:] = offset @ body.xmat.reshape(3, 3)
            mujoco.mj_forward(model, self.data)

    @property
    @override
    def wrench(self) -> Wrench:
        model, data = self.model, self.data
        mujoco.mj_rnePostConstraint(model, data)
        # MuJoCo states these in the world's axes, about the robot's centre of mass.
        torque, force = data.cfrc_ext[self._beyond_wrist].sum(axis=0).reshape(2, 3)
        centre = data.subtree_com[model.body(PAYLOAD).rootid[0]]
        tool = self._tool_pose(self._robot.tool)
        torque += np.cross(centre - tool.translation, force)
        return Wrench(force @ tool.rotation, torque @ tool.rotation)

    def _tool_pose(self, tool: str) -> pin.SE3:
        pose, _ = self._robot.motion(tool, JointSample(0, self.position, self.velocity))
        return self.root_pose * pose


def _locate_root(
    model: mujoco.MjModel, data: mujoco.MjData, robot: RobotModel, position: Vector, path: Path
) -> pin.SE3:
    """Return the world pose of the robot's root frame, in `data` with its joints at `position`.

    The two models may name and orient their links differently, as a URDF and an MJCF do. So each
    link that a joint moves proposes a pose, and the one that best lines up all joints' axes wins.
    Raises InputError if the scene at `path` has another robot.
    """
    by_name = {joint.get("name"): joint for joint in robot.file.tree.findall("joint")}
    elements = [by_name[name] for name in robot.joints]
    links = [joint_link(element, "child") for element in elements]
    sample = JointSample(0, position, np.zeros_like(position))
    poses = [pose.copy() for pose, _ in robot.motions(links, sample)]
    origins = np.array([pose.translation for pose in poses])
    axes = np.array([x.rotation @ _axis(joint) for x, joint in zip(poses, elements, strict=True)])
    joints = [model.joint(name).id for name in robot.joints]
    hinges = model.jnt_type[joints] == int(mujoco.mjtJoint.mjJNT_HINGE)

    def errors(root: pin.SE3) -> Vector:
        offsets = origins @ root.rotation.T + root.translation - data.xanchor[joints]
        apart = np.linalg.norm(np.cross(offsets, data.xaxis[joints]), axis=1) * hinges
        turned = np.linalg.norm(axes @ root.rotation.T - data.xaxis[joints], axis=1)
        return np.asarray(apart + _LEVER_M * turned)

    proposals = [
        pin.SE3(data.xmat[model.jnt_bodyid[joint]].reshape(3, 3), data.xanchor[joint])
        * pose.inverse()
        for joint, pose in sorted(zip(joints, poses, strict=True), key=lambda pair: pair[0])
    ]
    root = min(proposals, key=lambda root: max(errors(root).max(), _SAME_ERROR_M))
    if errors(root).max() > _MAX_ERROR_M:
        raise InputError(
            f"{path}: its joint '{robot.joints[errors(root).argmax()]}' has another place or "
            f"direction than in {robot.path}. Give the same robot in both, or name the scene as "
            "robot.model too."
        )
    return root


def _axis(joint: Element) -> Vector:
    """Return a URDF joint's unit axis (3,), in its link's frame."""
    stated = joint.find("axis[@xyz]")
    axis = np.array(("1 0 0" if stated is None else stated.attrib["xyz"]).split(), float)
    return axis / np.linalg.norm(axis)
