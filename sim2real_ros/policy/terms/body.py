"""Terms of a floating base, as a sensor in one of its frames would give them."""

from typing import ClassVar

from sim2real_ros.policy.situation import Situation
from sim2real_ros.policy.terms.base import Requirement, RotationTerm, Term
from sim2real_ros.robot.base_motion import BaseMotion
from sim2real_ros.robot.signals import Vector


class BodyTerm(Term):
    needs: ClassVar[tuple[Requirement, ...]] = ("imu",)

    frame: str = "imu"

    def base_motion(self, situation: Situation) -> BaseMotion:
        return situation.base_at(self.frame)


class Gyro(BodyTerm):
    def raw(self, situation: Situation) -> Vector:
        return self.base_motion(situation).angular


class ProjectedGravity(BodyTerm):
    def raw(self, situation: Situation) -> Vector:
        return -self.base_motion(situation).rotation[2]


class BaseVelocity(BodyTerm):
    needs = ("imu", "base_velocity")

    def raw(self, situation: Situation) -> Vector:
        return self.base_motion(situation).linear


class BaseRotation(BodyTerm, RotationTerm):
    def raw(self, situation: Situation) -> Vector:
        return self.encode_rotation(self.base_motion(situation).rotation)
