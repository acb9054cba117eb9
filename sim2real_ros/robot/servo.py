"""The PD joint servo that a policy was trained with, and the commands that such a servo takes."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, get_args

import numpy as np
from numpy.typing import NDArray

from sim2real_ros.core.state import snapshot_state
from sim2real_ros.robot.signals import JointTargets, Vector

Mode = Literal["position", "velocity", "effort", "passive"]
Mask = NDArray[np.bool_]
_MIN_STIFFNESS = 1e-9  # N m/rad, to avoid dividing by zero


@snapshot_state("joint_command")
@dataclass(frozen=True)
class JointCommand:
    """A command for a PD servo with feed-forward. Each field has one value for each joint.

    torque = stiffness * (position - q) + damping * (velocity - dq) + effort

    Attributes:
        position: In rad.
        velocity: In rad/s.
        stiffness: In N m/rad.
        damping: In N m s/rad.
        effort: In N m.
    """

    position: Vector
    velocity: Vector
    stiffness: Vector
    damping: Vector
    effort: Vector

    @property
    def finite(self) -> bool:
        """Whether no value is NaN or infinite."""
        return bool(np.isfinite(list(vars(self).values())).all())

    @property
    def torque_at_zero(self) -> Vector:
        """The torque (N m) that it commands of a joint at zero position and velocity."""
        return self.stiffness * self.position + self.damping * self.velocity + self.effort

    def select(self, joints: list[int]) -> "JointCommand":
        """Return the command of the joints with these indices."""
        if joints == list(range(len(self.position))):
            return self
        return JointCommand(*(values[joints] for values in vars(self).values()))

    def with_joints(self, joints: list[int], part: "JointCommand") -> "JointCommand":
        """Return a copy in which the joints with these indices have the command `part`."""
        table = np.array(list(vars(self).values()))
        table[:, joints] = list(vars(part).values())
        return JointCommand(*table)


@snapshot_state("servo", immutable=True)
@dataclass(frozen=True)
class Servo:
    """The gains and control mode of each joint, which turn joint targets into a `JointCommand`.

    Attributes:
        stiffness: In N m/rad.
        damping: In N m s/rad.
        gravity_compensation: Whether the robot cancels its own weight.
        home: The policy's default joint positions, in rad.
        modes: The quantity in which each joint is commanded. A passive joint is only damped.
    """

    stiffness: Vector
    damping: Vector
    gravity_compensation: bool
    home: Vector
    modes: tuple[Mode, ...]

    @cached_property
    def mode_masks(self) -> dict[Mode, Mask]:
        """For each mode, the joints that have it."""
        return {mode: np.array(self.modes) == mode for mode in get_args(Mode)}

    @cached_property
    def has_drive(self) -> bool:
        """Whether any joint is commanded in velocity or effort."""
        return "velocity" in self.modes or "effort" in self.modes

    @cached_property
    def all_by_position(self) -> bool:
        """Whether every joint is commanded in position."""
        return all(mode == "position" for mode in self.modes)

    @cached_property
    def active_stiffness(self) -> Vector:
        """The stiffness (N m/rad), with zero for joints that are not commanded in position."""
        return self.stiffness * self.mode_masks["position"]

    def offset_for_torque(self, torque: Vector) -> Vector:
        """Return the position error (rad) at which each joint's servo gives `torque` (N m)."""
        return torque / np.maximum(self.stiffness, _MIN_STIFFNESS)

    def offset_at_effort_limit(self, effort_limit: Vector) -> Vector:
        """Return the position error (rad) that saturates each motor; zero if it has no limit."""
        return self.offset_for_torque(np.where(np.isfinite(effort_limit), effort_limit, 0.0))

    def blend_gains(self, other: "Servo", fraction: float) -> "Servo":
        """Return `other`, with gains interpolated from this servo's (at 0) to its own (at 1)."""
        stiffness = self.stiffness + fraction * (other.stiffness - self.stiffness)
        damping = self.damping + fraction * (other.damping - self.damping)
        return replace(other, stiffness=stiffness, damping=damping)

    def commanded_values(self, position: Vector, drive: Vector | None) -> Vector:
        """Return each joint's target in its own mode: from `position`, or else from `drive`."""
        return position if drive is None else np.where(self.mode_masks["position"], position, drive)

    def command(self, targets: JointTargets) -> JointCommand:
        """Return the servo command for targets. A joint with its own damping gets no stiffness."""
        if self.all_by_position and targets.damping is None:
            zeros = np.zeros(len(self.modes))
            return JointCommand(targets.position, zeros, self.stiffness, self.damping, zeros)
        drive = targets.drive_or_zero
        damping = 0.0 if targets.damping is None else targets.damping
        return JointCommand(
            targets.position,
            np.where(self.mode_masks["velocity"], drive, 0.0),
            np.where(self.mode_masks["position"] & (damping == 0), self.stiffness, 0.0),
            np.where(damping == 0, self.damping, damping),
            np.where(self.mode_masks["effort"], drive, 0.0),
        )
