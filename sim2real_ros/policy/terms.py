"""Observation terms: each is its part of `policy.yaml` and the numbers that it stands for."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Literal

import numpy as np
import pinocchio as pin
from pydantic import Field

from sim2real_ros.files.schema import Number, Positive, Section
from sim2real_ros.robot.signals import Vector


@dataclass(frozen=True)
class Situation:
    """All that a term may look at. Poses are in the root frame, the twist in the tool's axes."""

    tool: pin.SE3
    tool_twist: Vector
    goal: pin.SE3
    last_action: Vector


class Term(Section):
    term: str
    scale: Number = 1.0
    clip: Positive | None = None

    @abstractmethod
    def raw(self, situation: Situation) -> Vector:
        """The term in SI units, before it is scaled and then clipped to plus or minus `clip`."""

    def value(self, situation: Situation) -> Vector:
        scaled = self.raw(situation) * self.scale
        return scaled if self.clip is None else np.clip(scaled, -self.clip, self.clip)


class ToolPositionError(Term):
    """(3,) from the tool to the goal, in m, in the tool's axes."""

    term: Literal["tool_position_error"]

    def raw(self, situation: Situation) -> Vector:
        return np.array(situation.tool.actInv(situation.goal.translation))


class ToolRotationError(Term):
    """(3,) the rotation vector from the tool to the goal, in rad, in the tool's axes."""

    term: Literal["tool_rotation_error"]

    def raw(self, situation: Situation) -> Vector:
        return np.array(pin.log3(situation.tool.rotation.T @ situation.goal.rotation))


class ToolLinearVelocity(Term):
    """(3,) in m/s, in the tool's axes."""

    term: Literal["tool_linear_velocity"]

    def raw(self, situation: Situation) -> Vector:
        return situation.tool_twist[:3]


class ToolAngularVelocity(Term):
    """(3,) in rad/s, in the tool's axes."""

    term: Literal["tool_angular_velocity"]

    def raw(self, situation: Situation) -> Vector:
        return situation.tool_twist[3:]


class LastAction(Term):
    """The previous action after its clip; zero after a reset."""

    term: Literal["last_action"]

    def raw(self, situation: Situation) -> Vector:
        return situation.last_action


AnyTerm = Annotated[
    ToolPositionError | ToolRotationError | ToolLinearVelocity | ToolAngularVelocity | LastAction,
    Field(discriminator="term"),
]


def observe(terms: Sequence[Term], situation: Situation) -> Vector:
    return np.concatenate([term.value(situation) for term in terms])
