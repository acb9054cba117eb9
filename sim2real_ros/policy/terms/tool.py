"""Observation terms of the tool and its goal."""

import numpy as np
import pinocchio as pin
from typing_extensions import override

from sim2real_ros.policy.situation import Situation
from sim2real_ros.policy.terms.base import RotationForm, RotationTerm, Term
from sim2real_ros.robot.description import BASE_LINK
from sim2real_ros.robot.poses import as_pose
from sim2real_ros.robot.signals import Vector


class PoseTerm(Term):
    """Base of a term that gives a pose, or part of one, in `frame`."""

    frame: str = BASE_LINK

    def in_frame(self, situation: Situation, pose: pin.SE3) -> pin.SE3:
        """Convert a pose from the root frame to `frame`."""
        return situation.motion(self.frame)[0].actInv(pose)


class ToolPosition(PoseTerm):
    """The tool's position: (3,), m."""

    @override
    def raw(self, situation: Situation) -> Vector:
        return np.array(self.in_frame(situation, situation.motion(None)[0]).translation)


class ToolRotation(PoseTerm, RotationTerm):
    """The tool's orientation."""

    @override
    def raw(self, situation: Situation) -> Vector:
        return self.encode_rotation(self.in_frame(situation, situation.motion(None)[0]).rotation)


class GoalPosition(PoseTerm):
    """The goal's position: (3,), m."""

    needs = ("goal",)

    @override
    def raw(self, situation: Situation) -> Vector:
        return np.array(self.in_frame(situation, as_pose(situation.senses.goal)).translation)


class GoalRotation(PoseTerm, RotationTerm):
    """The goal's orientation. Without `near`, a quaternion keeps the sign that it was sent with."""

    needs = ("goal",)

    @override
    def raw(self, situation: Situation) -> Vector:
        frame = pin.Quaternion(situation.motion(self.frame)[0].rotation)
        given = frame.conjugate() * pin.Quaternion(situation.senses.goal.quaternion_xyzw)
        return self.encode_rotation(given.normalized().matrix(), np.array(given.coeffs()))


class ToolPose(ToolPosition, ToolRotation):
    """The tool's position (m) and then its orientation, which stay together in a history."""

    @override
    def raw(self, situation: Situation) -> Vector:
        return np.r_[ToolPosition.raw(self, situation), ToolRotation.raw(self, situation)]


class GoalPose(GoalPosition, GoalRotation):
    """The goal's position (m) and then its orientation, which stay together in a history."""

    @override
    def raw(self, situation: Situation) -> Vector:
        return np.r_[GoalPosition.raw(self, situation), GoalRotation.raw(self, situation)]


class VectorTerm(Term):
    """Base of a term that gives a vector in the axes of `frame`: by default the tool's."""

    frame: str | None = None

    def rotation_from_tool(self, situation: Situation, tool: pin.SE3) -> Vector:
        """Return the (3, 3) rotation from the tool's axes to `frame`'s, given the tool's pose."""
        if self.frame is None:
            return np.eye(3)
        return situation.motion(self.frame)[0].rotation.T @ tool.rotation


class ToolPositionError(VectorTerm):
    """The vector from the tool to the goal: (3,), m."""

    needs = ("goal",)

    @override
    def raw(self, situation: Situation) -> Vector:
        tool, _ = situation.motion(None)
        error = tool.actInv(situation.senses.goal.position)
        return self.rotation_from_tool(situation, tool) @ error


class ToolRotationError(VectorTerm, RotationTerm):
    """The rotation from the tool's orientation to the goal's."""

    needs = ("goal",)

    form: RotationForm = "rotation_vector"

    @override
    def raw(self, situation: Situation) -> Vector:
        tool, _ = situation.motion(None)
        axes = self.rotation_from_tool(situation, tool)
        error = tool.rotation.T @ as_pose(situation.senses.goal).rotation
        return self.encode_rotation(axes @ error @ axes.T)


class ToolLinearVelocity(VectorTerm):
    """The tool's linear velocity relative to the base: (3,), m/s."""

    needs = ("joint_velocity",)

    @override
    def raw(self, situation: Situation) -> Vector:
        tool, twist = situation.motion(None)
        return self.rotation_from_tool(situation, tool) @ twist.linear


class ToolAngularVelocity(VectorTerm):
    """The tool's angular velocity relative to the base: (3,), rad/s."""

    needs = ("joint_velocity",)

    @override
    def raw(self, situation: Situation) -> Vector:
        tool, twist = situation.motion(None)
        return self.rotation_from_tool(situation, tool) @ twist.angular


class ToolForce(VectorTerm):
    """The contact force on the tool: (3,), N."""

    needs = ("wrench",)

    @override
    def raw(self, situation: Situation) -> Vector:
        tool, _ = situation.motion(None)
        return self.rotation_from_tool(situation, tool) @ situation.senses.force
