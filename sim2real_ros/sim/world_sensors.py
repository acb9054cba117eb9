"""What a physics engine must measure for the sensors of a scene: heights, arrays and images."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple

from numpy.typing import NDArray

from sim2real_ros.robot.signals import Vector

RAY_CASTER = "the ray caster"


class View(NamedTuple):
    """One image to draw.

    Attributes:
        camera: The camera's name in the model.
        width: In pixels, like `height`.
        depth: Whether to give distances along the optical axis, and not colours.
        offset: The error of the camera's mount: (3,), m, in the axes of the body that carries it.
        brightness: A factor on the colours.
        noise: The standard deviation of each pixel's noise, in grey levels of 255 or in m.
        seed: The seed of that noise.
        shadows: Whether to draw shadows and reflections, which are slow without a GPU.
    """

    camera: str
    width: int
    height: int
    depth: bool = False
    offset: tuple[float, float, float] = (0.0, 0.0, 0.0)
    brightness: float = 1.0
    noise: float = 0.0
    seed: int = 0
    shadows: bool = True


class WorldSensors(ABC):
    """Exact measurements of a simulated world. An unknown name raises InputError."""

    @abstractmethod
    def update_poses(self) -> None:
        """Make the poses of bodies and sites those of the present joint positions."""

    @abstractmethod
    def ground_heights(self, origins: Vector) -> Vector:
        """Return the world z (N,) of the fixed ground below each point (N, 3); -inf for none."""

    @abstractmethod
    def values(self, sensor: str) -> Vector:
        """Return the values of one of the model's own sensors."""

    @abstractmethod
    def resolution(self, camera: str) -> tuple[int, int] | None:
        """Return a camera's width and height in pixels, if the model states them."""

    @abstractmethod
    def expose(self, view: View) -> Callable[[], NDArray[Any]]:
        """Note the world's present state, and return a function that draws it, in any thread.

        The function gives uint8 RGB (rows, columns, 3), or float32 depth (rows, columns) in m,
        which is infinite where nothing is seen.
        """

    @property
    @abstractmethod
    def renderer(self) -> str:
        """The name of what draws the images: `RAY_CASTER`, or the engine's own renderer."""
