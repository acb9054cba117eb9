"""The joint servo that a policy was trained on."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from sim2real_ros.robot.signals import JointTargets, Vector

Mode = Literal["position", "velocity", "effort", "passive"]
Mask = NDArray[np.bool_]
_LIMP = 1e-9


@dataclass(frozen=True)
class JointCommand:
    """torque = stiffness * (position - q) + damping * (velocity - dq) + effort, for each joint."""

    position: Vector
    velocity: Vector
    stiffness: Vector
    damping: Vector
    effort: Vector

    @property
    def finite(self) -> bool:
        return bool(np.isfinite(list(vars(self).values())).all())

    @property
    def torque_at_zero(self) -> Vector:
        """The torque that it asks of a joint that is at rest at zero."""
        return self.stiffness * self.position + self.damping * self.velocity + self.effort

    def select(self, joints: list[int]) -> "JointCommand":
        if joints == list(range(len(self.position))):
            return self
        return JointCommand(*(values[joints] for values in vars(self).values()))

    def with_joints(self, joints: list[int], part: "JointCommand") -> "JointCommand":
        table = np.array(list(vars(self).values()))
        table[:, joints] = list(vars(part).values())
        return JointCommand(*table)


@dataclass(frozen=True)
class Servo:
    """N m/rad, N m s/rad, the rest pose, and what each joint is commanded in."""

    stiffness: Vector
    damping: Vector
    gravity_compensation: bool
    home: Vector
    modes: tuple[Mode, ...]

    @cached_property
    def mode_masks(self) -> dict[Mode, Mask]:
        modes: tuple[Mode, ...] = ("position", "velocity", "effort", "passive")
        return {mode: np.array([own == mode for own in self.modes]) for mode in modes}

    @cached_property
    def has_drive(self) -> bool:
        return "velocity" in self.modes or "effort" in self.modes

    @cached_property
    def all_by_position(self) -> bool:
        return all(mode == "position" for mode in self.modes)

    @cached_property
    def active_stiffness(self) -> Vector:
        """The stiffness that acts: a joint that takes no position has none."""
        return self.stiffness * self.mode_masks["position"]

    def offset_for_torque(self, torque: Vector) -> Vector:
        """How far a target must be from its joint to ask for that torque, in rad."""
        return torque / np.maximum(self.stiffness, _LIMP)

    def offset_at_effort_limit(self, effort_limit: Vector) -> Vector:
        """The lead that asks for all of a motor's effort; zero where that has no limit."""
        return self.offset_for_torque(np.where(np.isfinite(effort_limit), effort_limit, 0.0))

    def blend_gains(self, other: "Servo", share: float) -> "Servo":
        """The other servo, with gains that have come only that share of the way to its own."""
        stiffness = self.stiffness + share * (other.stiffness - self.stiffness)
        damping = self.damping + share * (other.damping - self.damping)
        return replace(other, stiffness=stiffness, damping=damping)

    def commanded_values(self, position: Vector, drive: Vector | None) -> Vector:
        """What is asked of each joint, in the quantity that it takes."""
        return position if drive is None else np.where(self.mode_masks["position"], position, drive)

    def command(self, targets: JointTargets) -> JointCommand:
        if self.all_by_position and targets.damping is None:
            none = np.zeros(len(self.modes))
            return JointCommand(targets.position, none, self.stiffness, self.damping, none)
        drive, own = targets.drive_or_zero, 0.0 if targets.damping is None else targets.damping
        return JointCommand(
            targets.position,
            np.where(self.mode_masks["velocity"], drive, 0.0),
            np.where(self.mode_masks["position"] & (own == 0), self.stiffness, 0.0),
            np.where(own == 0, self.damping, own),
            np.where(self.mode_masks["effort"], drive, 0.0),
        )
