"""The limits of a robot, and how it is to be stopped."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from sim2real_ros.robot.servo import Mask, Servo
from sim2real_ros.robot.signals import Vector

StopKind = Literal["hold", "brake", "zero_velocity", "damping", "stand"]
# Odometry is often slower than the policy; it may be silent for up to this long, in s.
ODOMETRY_TIMEOUT = 0.25


@dataclass(frozen=True)
class StopSettings:
    """A walker is told to stand for `stand_seconds` first; with `balance` it then stays so."""

    ordinary: StopKind
    fault: StopKind
    fallen: StopKind
    damping: Vector
    stand_seconds: float
    balance: bool
    keep_sending: bool


@dataclass(frozen=True)
class SafetyLimits:
    """SI units, and infinity for no limit. docs/safety.md gives each one's meaning and default."""

    joints: tuple[str, ...]
    servo: Servo
    floating: bool
    grips: Mask
    # Where the joints belong, and their targets: a soft servo's may lie beyond the range.
    lower: Vector
    upper: Vector
    target_lower: Vector
    target_upper: Vector
    velocity: Vector
    acceleration: Vector
    # The deceleration that is counted on before a limit, and the inertia that it acts on.
    braking: Vector
    inertia: Vector
    effort: Vector
    # Joints whose servo is kept to `effort` inside the range too.
    torque_capped: Mask
    # A box for the tool's origin, in the root frame.
    workspace: tuple[Vector, Vector] | None
    tool_speed: float | None
    clamp_seconds: float
    # Joints that are brought to the servo's rest pose before the policy takes over.
    ramped: Mask
    start_speed: float
    start_lag: Vector
    overspeed: Vector
    jump: Vector
    tracking_error: Vector
    tracking_seconds: Vector
    tilt: float
    force: float | None
    sensors: frozenset[str]
    period: float
    # The time between commands, and whether they move evenly between two setpoints.
    command_period: float
    interpolate: bool
    max_delay: float
    # How far the probe moves each joint, and for how long at most.
    probe: Vector
    probe_seconds: float
    silence: float
    deadman: float | None
    stops: StopSettings

    @property
    def followed(self) -> Mask:
        """Joints that stay near their target; a gripper on a part does not."""
        return self.servo.mode_masks["position"] & ~self.grips

    @property
    def horizon(self) -> float:
        """The longest that a command acts before another, or a stop, replaces it."""
        return self.silence + self.period

    def beyond_range(self, position: Vector) -> Vector:
        """How far each joint is outside its range; zero inside."""
        return _excess(position, self.lower, self.upper)

    def beyond_workspace(self, point: Vector) -> float:
        return float(_excess(point, *self.workspace).max()) if self.workspace else 0.0


class HasLimits:
    """A part of the guard whose limits can be replaced, as when another policy takes over."""

    limits: SafetyLimits

    def set_limits(self, limits: SafetyLimits) -> None:
        """Its own parts too. It keeps its state, and a second call changes nothing."""
        self.limits = limits
        for part in vars(self).values():
            if isinstance(part, HasLimits):
                part.set_limits(limits)


def _excess(value: Vector, lower: Vector, upper: Vector) -> Vector:
    return np.maximum(np.maximum(lower - value, value - upper), 0.0)
