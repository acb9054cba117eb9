"""What passes between the robot and the runtime. Joint vectors are in the bundle's joint order."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Vector = NDArray[np.float64]
Pixels = NDArray[np.uint8]


@dataclass(frozen=True)
class JointSample:
    """One joint state, in rad, rad/s and N m. `stamp` is in ns on the sender's clock.

    Of a state that several publishers share, `age` is how long ago (s) its oldest part arrived.
    """

    stamp: int
    position: Vector
    velocity: Vector
    effort: Vector | None = None
    age: float = 0.0

    @property
    def finite(self) -> bool:
        moving = all_finite(self.position) and all_finite(self.velocity)
        return moving and (self.effort is None or all_finite(self.effort))


@dataclass(frozen=True)
class Imu:
    """The sensor's orientation in a level frame, and its rate of turn in its own axes, in rad/s."""

    quaternion_xyzw: Vector
    gyro: Vector

    @property
    def usable(self) -> bool:
        return is_unit_quaternion(self.quaternion_xyzw) and all_finite(self.gyro)


@dataclass(frozen=True)
class Odometry:
    """The velocity of the model's `frame`, in its own axes, in m/s."""

    linear: Vector
    frame: str


@dataclass(frozen=True)
class VelocityCommand:
    """(3,): forward and leftward in m/s, and the rate of turn in rad/s."""

    value: Vector


@dataclass(frozen=True)
class Wrench:
    """What the surroundings apply to the tool, less its weight: N and N m, in the tool's axes."""

    force: Vector
    torque: Vector


@dataclass(frozen=True)
class Image:
    """A camera image, (rows, columns, 3) RGB. `stamp` is the exposure, in nanoseconds."""

    stamp: int
    pixels: Pixels


@dataclass(frozen=True)
class Goal:
    """A pose for the tool, in metres, in the link `frame` (empty: base_link)."""

    position: Vector
    quaternion_xyzw: Vector
    frame: str = ""


@dataclass(frozen=True)
class JointTargets:
    """Joint positions in rad: a setpoint on its way to the guard, a command after it.

    `stamp` is that of the joint state they were computed from; a stop has none. `drive` is the
    velocity or effort of the joints that the servo commands so; None is zero. A joint
    with a positive `damping` is let go: it gets that damping, and no stiffness. `tuning` names
    the gains and the rate that they are meant for; those of the deployment's policy have no name.
    """

    stamp: int | None
    position: Vector
    drive: Vector | None = None
    damping: Vector | None = None
    profile: str = ""

    @property
    def drive_or_zero(self) -> Vector:
        return np.zeros(self.position.shape) if self.drive is None else self.drive


Feedback = JointSample | Wrench | Imu | Odometry
Signal = Feedback | Image | Goal | VelocityCommand


def all_finite(values: Vector) -> bool:
    """For a robot's few values this is far quicker than NumPy. A sum may overflow by itself."""
    each = values.tolist()
    return math.isfinite(sum(each)) or all(map(math.isfinite, each))


def all_zero(values: Vector) -> bool:
    """Whether all are zero, in a tenth of the time of `any`."""
    return not np.count_nonzero(values)


def is_unit_quaternion(quaternion: Vector) -> bool:
    return abs(math.hypot(*quaternion.tolist()) - 1) < 0.01


def clipped(values: Vector, lower: Vector | float, upper: Vector | float) -> Vector:
    """As `np.clip`, whose checks take longer than a robot's few values do."""
    return np.minimum(np.maximum(values, lower), upper)
