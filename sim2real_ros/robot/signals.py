"""The values that pass between the robot and the runtime, and fast helpers for small vectors.

Joint vectors have one value for each joint, in the bundle's joint order. Their units are given
for a revolute joint; a prismatic joint has m and N in place of rad and N m.
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from sim2real_ros.core.state import snapshot_state

Vector = NDArray[np.float64]
Pixels = NDArray[np.uint8]
_QUATERNION_NORM_TOLERANCE = 0.01


@snapshot_state("joint_sample")
@dataclass(frozen=True)
class JointSample:
    """The state of all joints at one time, with the model's signs and offsets.

    Attributes:
        stamp: In ns, on the sender's clock.
        position: In rad.
        velocity: In rad/s.
        effort: In N m, or None if it is not known.
        age: If several publishers share the joints, how long ago (s) the oldest part arrived.
        derived: The joints whose velocity was derived from positions. None if there are none.
    """

    stamp: int
    position: Vector
    velocity: Vector
    effort: Vector | None = None
    age: float = 0.0
    derived: NDArray[np.bool_] | None = None

    @property
    def reported_velocity(self) -> Vector:
        """The velocities that the driver measured, with zero for each that was derived."""
        return self.velocity if self.derived is None else self.velocity * ~self.derived

    @property
    def finite(self) -> bool:
        """Whether no value is NaN or infinite."""
        motion_finite = all_finite(self.position) and all_finite(self.velocity)
        return motion_finite and (self.effort is None or all_finite(self.effort))


@snapshot_state("imu")
@dataclass(frozen=True)
class Imu:
    """One IMU reading.

    Attributes:
        quaternion_xyzw: (4,): the sensor's orientation in a frame whose z points up.
        gyro: (3,): its angular velocity in rad/s, in its own axes.
        frame: The frame in which it is fixed. Empty for the model's IMU.
        has_gyro: False if its message says that the angular velocity is not measured.
    """

    quaternion_xyzw: Vector
    gyro: Vector
    frame: str = ""
    has_gyro: bool = True

    @property
    def usable(self) -> bool:
        """Whether it has a unit quaternion and a measured, finite angular velocity."""
        return self.has_gyro and is_unit_quaternion(self.quaternion_xyzw) and all_finite(self.gyro)


@snapshot_state("odometry")
@dataclass(frozen=True)
class Odometry:
    """The `linear` velocity (3,) of the model's `frame`, in m/s, in that frame's own axes."""

    linear: Vector
    frame: str


@snapshot_state("velocity_command")
@dataclass(frozen=True)
class VelocityCommand:
    """A command for a mobile base. `value` (3,) is forward and leftward m/s, and yaw rad/s."""

    value: Vector


@snapshot_state("wrench")
@dataclass(frozen=True)
class Wrench:
    """The contact `force` (N) and `torque` (N m) on the tool, without the tool's weight.

    Each is (3,), in the axes of `frame`. An empty frame means the tool. A torque that the sensor
    does not measure is NaN.
    """

    force: Vector
    torque: Vector
    frame: str = ""


@snapshot_state("image")
@dataclass(frozen=True)
class Image:
    """A camera image. `pixels` is (rows, columns, 3) RGB; `stamp` is the exposure time in ns."""

    stamp: int
    pixels: Pixels


@snapshot_state("goal")
@dataclass(frozen=True)
class Goal:
    """A pose for the tool: a `position` (3,) in m and a quaternion (4,), in `frame`.

    An empty frame means base_link.
    """

    position: Vector
    quaternion_xyzw: Vector
    frame: str = ""


@snapshot_state("joint_targets")
@dataclass(frozen=True)
class JointTargets:
    """Targets for all joints: a setpoint on its way to the guard, or a command after the guard.

    Attributes:
        stamp: That of the joint state which they were computed from, in ns. None for a stop.
        position: In rad.
        drive: The velocity (rad/s) or effort (N m) of joints in those modes. None means zero.
        damping: In N m s/rad. A joint with a positive value gets that damping and no stiffness.
        profile: The key of the control profile (gains and rate) that they are meant for. Empty
            for the deployment's own policy.
    """

    stamp: int | None
    position: Vector
    drive: Vector | None = None
    damping: Vector | None = None
    profile: str = ""

    @property
    def drive_or_zero(self) -> Vector:
        """`drive`, with zeros in place of None."""
        return np.zeros(self.position.shape) if self.drive is None else self.drive


# The readings that the guard checks.
Feedback = JointSample | Wrench | Imu | Odometry


def all_finite(values: Vector) -> bool:
    """Return whether a flat vector has no NaN or infinity. Faster than NumPy for few values."""
    numbers = values.tolist()
    # The sum of finite numbers can overflow, so it only serves as a shortcut.
    return math.isfinite(sum(numbers)) or all(map(math.isfinite, numbers))


def all_zero(values: Vector) -> bool:
    """Return whether every value is zero, in a tenth of the time that `any` takes."""
    return not np.count_nonzero(values)


def is_unit_quaternion(quaternion: Vector) -> bool:
    """Return whether a quaternion's length is within 1% of 1."""
    return abs(math.hypot(*quaternion.tolist()) - 1) < _QUATERNION_NORM_TOLERANCE


def clipped(values: Vector, lower: Vector | float, upper: Vector | float) -> Vector:
    """Clip as `np.clip` does, without its argument checks, which dominate for few values."""
    return np.minimum(np.maximum(values, lower), upper)
