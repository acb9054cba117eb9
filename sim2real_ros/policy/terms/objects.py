"""Observation terms of an object's pose, as a pose sensor or `inputs.pose` gives it."""

import numpy as np
import pinocchio as pin
from pydantic import model_validator
from typing_extensions import override

from sim2real_ros.inputs.built_in import GOAL
from sim2real_ros.inputs.pose_sensor import PoseSensor
from sim2real_ros.inputs.sensor_kind import SensorKind
from sim2real_ros.policy.situation import Situation
from sim2real_ros.policy.terms.base import Requirement, RotationTerm, Term
from sim2real_ros.robot.description import BASE_LINK
from sim2real_ros.robot.model import RobotModel
from sim2real_ros.robot.poses import as_pose
from sim2real_ros.robot.signals import Vector

# As a frame's name, this is the tool, unless the model has a frame that is called so.
TOOL = "tool"


class ObjectTerm(Term):
    """Base of a term that gives an object's pose, or part of it, relative to a frame or an object.

    Attributes:
        source: The object: the name of a pose sensor, or "goal" for `inputs.pose`.
        frame: The robot's frame that it is relative to.
        relative_to: Another object that it is relative to, in place of `frame`.
        inverse: Give the pose of that frame or object relative to `source` instead.
        axes: The robot's frame in whose axes the offset and the rotation between the two are
            given. By default they are in the axes of what the pose is relative to.
    """

    source: str
    frame: str = BASE_LINK
    relative_to: str | None = None
    inverse: bool = False
    axes: str | None = None

    @model_validator(mode="after")
    def _has_one_reference(self) -> "ObjectTerm":
        if self.relative_to is not None and self.frame != BASE_LINK:
            raise ValueError("has both frame and relative_to. Keep one; axes can name a frame")
        if self.relative_to == self.source:
            raise ValueError("is relative to its own source. Name another pose sensor")
        return self

    @property
    def needs(self) -> tuple[Requirement, ...]:  # type: ignore[override]
        """The built-in inputs that it reads, which depend on its keys."""
        return ("goal",) if GOAL in (self.source, self.relative_to) else ()

    @property
    @override
    def named_sensors(self) -> dict[str, type[SensorKind]]:
        names = (self.source, self.relative_to)
        return {name: PoseSensor for name in names if name is not None and name != GOAL}

    def robot_frames(self, model: RobotModel) -> list[str]:
        """Return the model's frames that it reads, apart from base_link."""
        names = (name for name in (self.frame, self.axes) if name and name != BASE_LINK)
        return [_model_frame(model, name) for name in names]

    def relative_pose(self, situation: Situation) -> pin.SE3:
        """Return the offset (m) and the rotation from the reference to the object, in `axes`."""
        pose = _object_pose(situation, self.source)
        if self.relative_to is None:
            reference = _frame_pose(situation, self.frame)
        else:
            reference = _object_pose(situation, self.relative_to)
        if self.inverse:
            pose, reference = reference, pose
        relative = reference.actInv(pose)
        if self.axes is None:
            return relative
        to_axes = _frame_pose(situation, self.axes).rotation.T @ reference.rotation
        return pin.SE3(to_axes @ relative.rotation @ to_axes.T, to_axes @ relative.translation)


class ObjectPosition(ObjectTerm):
    """An object's position: (3,), m."""

    @override
    def raw(self, situation: Situation) -> Vector:
        return np.array(self.relative_pose(situation).translation)


class ObjectRotation(ObjectTerm, RotationTerm):
    """An object's orientation. A quaternion's sign does not depend on the one that was sent."""

    @override
    def raw(self, situation: Situation) -> Vector:
        return self.encode_rotation(np.array(self.relative_pose(situation).rotation))


class ObjectPose(ObjectTerm, RotationTerm):
    """An object's position (m) and then its orientation, which stay together in a history."""

    @override
    def raw(self, situation: Situation) -> Vector:
        pose = self.relative_pose(situation)
        return np.concatenate((pose.translation, self.encode_rotation(pose.rotation)))


def _object_pose(situation: Situation, name: str) -> pin.SE3:
    """Return an object's pose in the root frame. With no robot, as at load, it is the identity."""
    pose = situation.senses.goal if name == GOAL else situation.senses.sensors.get(name)
    return as_pose(pose) if pose else pin.SE3.Identity()


def _frame_pose(situation: Situation, frame: str) -> pin.SE3:
    return situation.motion(_model_frame(situation.model, frame))[0]


def _model_frame(model: RobotModel, name: str) -> str:
    return model.tool if name == TOOL and TOOL not in model.frames else name
