"""Terms of the tool and its goal."""

import numpy as np
import pinocchio as pin

from sim2real_ros.policy.situation import Situation
from sim2real_ros.policy.terms.base import RotationForm, RotationTerm, Term
from sim2real_ros.robot.description import BASE_LINK
from sim2real_ros.robot.poses import as_pose
from sim2real_ros.robot.signals import Vector


class PoseTerm(Term):
    """A pose as seen from `frame`."""

    frame: str = BASE_LINK

    def in_frame(self, situation: Situation, pose: pin.SE3) -> pin.SE3:
        return situation.motion(self.frame)[0].actInv(pose)


class ToolPosition(PoseTerm):
    def raw(self, situation: Situation) -> Vector:
        return np.array(self.in_frame(situation, situation.motion(None)[0]).translation)


class ToolRotation(PoseTerm, RotationTerm):
    def raw(self, situation: Situation) -> Vector:
        return self.encode_rotation(self.in_frame(situation, situation.motion(None)[0]).rotation)


class GoalPosition(PoseTerm):
    needs = ("goal",)

    def raw(self, situation: Situation) -> Vector:
        return np.array(self.in_frame(situation, as_pose(situation.senses.goal)).translation)


class GoalRotation(PoseTerm, RotationTerm):
    needs = ("goal",)

    def raw(self, situation: Situation) -> Vector:
        frame = pin.Quaternion(situation.motion(self.frame)[0].rotation)
        given = frame.conjugate() * pin.Quaternion(situation.senses.goal.quaternion_xyzw)
        return self.encode_rotation(given.normalized().matrix(), np.array(given.coeffs()))


class ToolPose(ToolPosition, ToolRotation):
    """One term, for a history that keeps each pose whole."""

    def raw(self, situation: Situation) -> Vector:
        return np.r_[ToolPosition.raw(self, situation), ToolRotation.raw(self, situation)]


class GoalPose(GoalPosition, GoalRotation):
    def raw(self, situation: Situation) -> Vector:
        return np.r_[GoalPosition.raw(self, situation), GoalRotation.raw(self, situation)]


class VectorTerm(Term):
    """A vector in the axes of `frame`; by default in the tool's own."""

    frame: str | None = None

    def rotation_from_tool(self, situation: Situation, tool: pin.SE3) -> Vector:
        """(3, 3): the rotation that takes the tool's axes to those."""
        if self.frame is None:
            return np.eye(3)
        return situation.motion(self.frame)[0].rotation.T @ tool.rotation


class ToolPositionError(VectorTerm):
    needs = ("goal",)

    def raw(self, situation: Situation) -> Vector:
        tool, _ = situation.motion(None)
        return self.rotation_from_tool(situation, tool) @ tool.actInv(
            situation.senses.goal.position
        )


class ToolRotationError(VectorTerm, RotationTerm):
    needs = ("goal",)

    form: RotationForm = "rotation_vector"

    def raw(self, situation: Situation) -> Vector:
        tool, _ = situation.motion(None)
        axes = self.rotation_from_tool(situation, tool)
        error = tool.rotation.T @ as_pose(situation.senses.goal).rotation
        return self.encode_rotation(axes @ error @ axes.T)


class ToolLinearVelocity(VectorTerm):
    needs = ("joint_velocity",)

    def raw(self, situation: Situation) -> Vector:
        tool, twist = situation.motion(None)
        return self.rotation_from_tool(situation, tool) @ twist.linear


class ToolAngularVelocity(VectorTerm):
    needs = ("joint_velocity",)

    def raw(self, situation: Situation) -> Vector:
        tool, twist = situation.motion(None)
        return self.rotation_from_tool(situation, tool) @ twist.angular


class ToolForce(VectorTerm):
    needs = ("wrench",)

    def raw(self, situation: Situation) -> Vector:
        return (
            self.rotation_from_tool(situation, situation.motion(None)[0]) @ situation.senses.force
        )
