"""Observation terms of the joints."""

import numpy as np
from pydantic import Field
from typing_extensions import override

from sim2real_ros.core.errors import InputError
from sim2real_ros.core.schema import PerJoint, expand_per_joint
from sim2real_ros.policy.situation import Situation
from sim2real_ros.policy.terms.base import Term
from sim2real_ros.robot.signals import Vector


class JointTerm(Term):
    """Base of a term with one value for each of `joints`: by default all of the bundle's."""

    joints: list[str] | None = Field(None, min_length=1)


class JointPosition(JointTerm):
    """The joint positions, in rad."""

    @override
    def raw(self, situation: Situation) -> Vector:
        return situation.senses.joints.position[situation.indices(self.joints)]


class JointPositionRelative(JointTerm):
    """The joint positions minus the default positions, in rad."""

    @override
    def raw(self, situation: Situation) -> Vector:
        relative = situation.senses.joints.position - situation.default_position
        return relative[situation.indices(self.joints)]


class JointPositionNormalised(JointTerm):
    """The joint positions, from -1 at `lower` to 1 at `upper`: by default the model's limits."""

    lower: PerJoint = Field(default_factory=dict)
    upper: PerJoint = Field(default_factory=dict)

    @override
    def raw(self, situation: Situation) -> Vector:
        model, indices = situation.model, situation.indices(self.joints)
        names = self.joints or model.joints
        lower = expand_per_joint(self.lower, names, "lower", model.lower[indices])
        upper = expand_per_joint(self.upper, names, "upper", model.upper[indices])
        if not (lower < upper).all():
            raise InputError("its lower must be below its upper.")
        position = situation.senses.joints.position[indices]
        return 2 * (position - lower) / (upper - lower) - 1


class JointPositionError(JointTerm):
    """The joint positions minus the previous step's position targets, in rad."""

    @override
    def raw(self, situation: Situation) -> Vector:
        error = situation.senses.joints.position - situation.past.targets
        return error[situation.indices(self.joints)]


class JointVelocity(JointTerm):
    """The joint velocities, in rad/s."""

    needs = ("joint_velocity",)

    @override
    def raw(self, situation: Situation) -> Vector:
        return situation.senses.joints.velocity[situation.indices(self.joints)]


class JointEffort(JointTerm):
    """The measured joint efforts, in N m."""

    needs = ("joint_effort",)

    @override
    def raw(self, situation: Situation) -> Vector:
        joints = situation.senses.joints
        effort = np.zeros_like(joints.position) if joints.effort is None else joints.effort
        return effort[situation.indices(self.joints)]


class LastTarget(JointTerm):
    """The previous step's joint targets: rad, rad/s or N m, by each joint's mode."""

    @override
    def raw(self, situation: Situation) -> Vector:
        return situation.past.targets[situation.indices(self.joints)]
