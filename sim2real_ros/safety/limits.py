"""The limits of a robot, and how it is to be stopped."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from sim2real_ros.core.state import snapshot_state
from sim2real_ros.inputs.built_in import IMU, ODOMETRY, WRENCH
from sim2real_ros.robot.servo import Mask, Servo
from sim2real_ros.robot.signals import Vector

StopKind = Literal["hold", "brake", "zero_velocity", "damping", "stand"]
# The sensors besides the joints that the guard checks, if the robot has them.
CHECKED_SENSORS = frozenset({WRENCH, IMU, ODOMETRY})
_NO_JOINT = np.bool_(False)


@snapshot_state("stop_settings", immutable=True)
@dataclass(frozen=True)
class StopSettings:
    """The kind of stop for each occasion, and its parameters."""

    ordinary: StopKind  # on `stop`, `halt` or a signal
    fault: StopKind
    fallen: StopKind  # on the fault `tilt`
    damping: Vector  # N m s/rad
    stand_seconds: float  # a walker's policy first gets a velocity command of zero for this long
    balance: bool  # the policy then stays in control, to keep the walker up
    keep_sending: bool  # repeat the stop for good, for a driver that times out


@snapshot_state("safety_limits", immutable=True)
@dataclass(frozen=True)
class SafetyLimits:
    """Every limit that the guard enforces, in SI units, with infinity or None for no limit.

    Vectors and masks have one entry for each of `joints`. docs/safety.md gives the defaults.
    """

    joints: tuple[str, ...]
    servo: Servo
    floating: bool  # the base is free, as a walker's is
    grips: Mask  # a simple gripper's joints, whose readings may be slow and coarse
    lower: Vector  # rad, the range of the joints
    upper: Vector
    target_lower: Vector  # rad, the range of their targets, which is wider for a soft servo
    target_upper: Vector
    velocity: Vector  # rad/s
    acceleration: Vector  # rad/s^2
    braking: Vector  # rad/s^2, the deceleration that is relied on before a limit
    inertia: Vector  # kg m^2, at the default pose
    effort: Vector  # N m
    torque_capped: Mask  # the joints whose servo is kept to `effort` inside the range too
    workspace: tuple[Vector, Vector] | None  # m, corners of a box for the tool, in the root frame
    tool_speed: float | None  # m/s
    clamp_seconds: float  # how long a limit may hold a command back
    ramped: Mask  # the joints that are moved to the default pose before the policy takes over
    start_speed: float  # rad/s, the top speed of that ramp
    start_lag: Vector  # rad by which the robot may lag the ramp
    overspeed: Vector  # rad/s, of the measured speed
    jump: Vector  # rad that a position may change beyond what its speed explains
    tracking_error: Vector  # rad
    tracking_seconds: Vector  # how long a larger error may last
    tilt: float  # rad, of a floating base
    force: float | None  # N, on the tool
    sensors: frozenset[str]  # those of `CHECKED_SENSORS` that are in use
    period: float  # s between the policy's ticks
    command_period: float  # s between commands
    interpolate: bool  # commands between two setpoints move evenly, and do not just repeat
    max_delay: float  # s, of the round trip
    probe: Vector  # rad by which the delay probe moves each joint
    probe_seconds: float  # the longest that it lasts
    silence: float  # s for which an input may be silent
    deadman: float | None  # s for which the dead-man switch may be silent; None if there is none
    stops: StopSettings
    # In these masks, False stands for no joint.
    fingers: Mask | np.bool_ = _NO_JOINT  # a hand's joints, which are watched but may be blocked
    wheels: Mask | np.bool_ = _NO_JOINT  # the driven wheels
    weak: Mask | np.bool_ = _NO_JOINT  # the joints whose motor cannot bear the arm in every pose
    weight_share: float = 0.0  # of the arm's own weight, that a commanded effort has to bear
    efforts_include_gravity: bool | None = None  # None if the guard is to find out
    wrench_sign_stated: bool = False  # the guard then does not test the wrist sensor's sign

    @cached_property
    def gripping(self) -> Mask:
        """The joints of a gripper or a hand. An object may block them, and they must keep it."""
        return self.grips | self.fingers

    @cached_property
    def followed(self) -> Mask:
        """The joints that stay near a position target. A finger that holds a part does not."""
        return self.servo.mode_masks["position"] & ~self.gripping

    @cached_property
    def held(self) -> Mask:
        """The joints that take efforts, and that the guard holds up while no policy does."""
        by_effort = self.servo.mode_masks["effort"] & (not self.floating)
        return by_effort & ~(self.gripping | self.wheels)

    @property
    def horizon(self) -> float:
        """The longest time (s) that a command acts before another, or a stop, replaces it."""
        return self.silence + self.period

    def beyond_range(self, position: Vector) -> Vector:
        """Return how far (rad) each joint is outside its range, with zero for inside."""
        return _excess(position, self.lower, self.upper)

    def beyond_workspace(self, point: Vector) -> float:
        """Return how far (m) a point in the root frame is outside the box, on its worst axis."""
        return float(_excess(point, *self.workspace).max()) if self.workspace else 0.0


class HasLimits:
    """The base of each part of the guard whose limits can be replaced, as in a policy swap."""

    limits: SafetyLimits

    def set_limits(self, limits: SafetyLimits) -> None:
        """Replace the limits of this part and of all the parts in it, and keep their state."""
        self.limits = limits
        for part in vars(self).values():
            if isinstance(part, HasLimits):
                part.set_limits(limits)


def _excess(value: Vector, lower: Vector, upper: Vector) -> Vector:
    return np.maximum(np.maximum(lower - value, value - upper), 0.0)
