"""Terms of the joints."""

import numpy as np
from pydantic import Field

from sim2real_ros.core.errors import InputError
from sim2real_ros.core.schema import PerJoint, expand_per_joint
from sim2real_ros.policy.situation import Situation
from sim2real_ros.policy.terms.base import Term
from sim2real_ros.robot.signals import Vector


class JointTerm(Term):
    """One value for each of `joints`; by default for all of the bundle's, in its order."""

    joints: list[str] | None = Field(None, min_length=1)


class JointPosition(JointTerm):
    def raw(self, situation: Situation) -> Vector:
        return situation.senses.joints.position[situation.indices(self.joints)]


class JointPositionRelative(JointTerm):
    def raw(self, situation: Situation) -> Vector:
        relative = situation.senses.joints.position - situation.default_position
        return relative[situation.indices(self.joints)]


class JointPositionNormalised(JointTerm):
    """From -1 at `lower` to 1 at `upper`, which are the model's limits unless stated."""

    lower: PerJoint = Field(default_factory=dict)
    upper: PerJoint = Field(default_factory=dict)

    def raw(self, situation: Situation) -> Vector:
        model, own = situation.model, situation.indices(self.joints)
        names = self.joints or model.joints
        lower = expand_per_joint(self.lower, names, "lower", model.lower[own])
        upper = expand_per_joint(self.upper, names, "upper", model.upper[own])
        if not (lower < upper).all():
            raise InputError("its lower must be below its upper.")
        return 2 * (situation.senses.joints.position[own] - lower) / (upper - lower) - 1


class JointVelocity(JointTerm):
    needs = ("joint_velocity",)

    def raw(self, situation: Situation) -> Vector:
        return situation.senses.joints.velocity[situation.indices(self.joints)]


class JointEffort(JointTerm):
    needs = ("joint_effort",)

    def raw(self, situation: Situation) -> Vector:
        joints = situation.senses.joints
        effort = np.zeros_like(joints.position) if joints.effort is None else joints.effort
        return effort[situation.indices(self.joints)]


class LastTarget(JointTerm):
    def raw(self, situation: Situation) -> Vector:
        return situation.past.targets[situation.indices(self.joints)]
