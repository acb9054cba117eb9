"""What passes between the robot and the runtime. Joint vectors are in the bundle's joint order."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Vector = NDArray[np.float64]
Pixels = NDArray[np.uint8]


@dataclass(frozen=True)
class JointSample:
    """One joint state, in rad and rad/s. `stamp` is in nanoseconds on the sender's clock."""

    stamp: int
    position: Vector
    velocity: Vector

    @property
    def finite(self) -> bool:
        return bool(np.isfinite(self.position).all() and np.isfinite(self.velocity).all())


@dataclass(frozen=True)
class Wrench:
    """What the surroundings apply to the tool, less its weight: N and N m, in the tool's axes."""

    force: Vector
    torque: Vector


@dataclass(frozen=True)
class Frame:
    """A camera image, (rows, columns, 3) RGB. `stamp` is the exposure, in nanoseconds."""

    stamp: int
    pixels: Pixels


@dataclass(frozen=True)
class Goal:
    """A pose for the tool, in metres, in the link `frame` (empty: the model's root)."""

    position: Vector
    quaternion_xyzw: Vector
    frame: str = ""


@dataclass(frozen=True)
class JointTargets:
    """Joint positions in rad: a setpoint on its way to the guard, a command after it.

    `stamp` is that of the joint state they were computed from; a stop has none.
    """

    stamp: int | None
    position: Vector


Signal = JointSample | Wrench | Frame | Goal
