"""Observation terms of a floating base's orientation and velocity."""

from typing import ClassVar

from typing_extensions import override

from sim2real_ros.policy.situation import Situation
from sim2real_ros.policy.terms.base import Requirement, RotationTerm, Term
from sim2real_ros.robot.signals import Vector


class BodyTerm(Term):
    """Base of a term that a sensor fixed in `frame` would measure, in that frame's axes."""

    needs: ClassVar[tuple[Requirement, ...]] = ("imu",)

    frame: str = "imu"


class Gyro(BodyTerm):
    """The angular velocity: (3,), rad/s."""

    @override
    def raw(self, situation: Situation) -> Vector:
        return situation.base_at(self.frame).angular


class ProjectedGravity(BodyTerm):
    """The unit vector that points down: (3,)."""

    @override
    def raw(self, situation: Situation) -> Vector:
        return -situation.base_at(self.frame).rotation[2]


class BaseVelocity(BodyTerm):
    """The linear velocity: (3,), m/s."""

    needs = ("imu", "base_velocity")

    @override
    def raw(self, situation: Situation) -> Vector:
        return situation.base_at(self.frame).linear


class BaseRotation(BodyTerm, RotationTerm):
    """The orientation of `frame`, in a frame whose z points up."""

    @override
    def raw(self, situation: Situation) -> Vector:
        return self.encode_rotation(situation.base_at(self.frame).rotation)
