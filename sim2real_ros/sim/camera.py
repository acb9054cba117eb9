"""The camera beside the tool, for a robot with no scene and for the insertion. It casts rays.

Stored residuals were trained on its images, so they must not change.
"""

import math

import numpy as np

from sim2real_ros.robot.signals import Pixels, Vector
from sim2real_ros.sim.physics import Physics

FRAME_RATE_HZ = 20.0
_SIDE_PIXELS = 96
# In the frame of `Physics.viewpoint`: beside a gripper, looking just past the tool's tip.
_POSITION_M = np.array([0.034, 0.022, -0.05])
_LOOK_AT_M = np.array([0.0, 0.0, 0.011])
_FIELD_OF_VIEW_RAD = math.radians(40)
_RANGE_M = 1.0
_AMBIENT_LIGHT = 0.25  # as a fraction of full brightness
PIXEL_NOISE = 2.0  # a standard deviation in grey levels, of 255


class Camera:
    """Renders square RGB images of a `Physics` world, with one distant lamp and pixel noise."""

    def __init__(self, physics: Physics, rng: np.random.Generator) -> None:
        self._physics = physics
        self._rng = rng
        forward = _normalised(_LOOK_AT_M - _POSITION_M)
        right = _normalised(np.cross([0, 0, 1], forward))
        down = np.cross(forward, right)
        axis = math.tan(_FIELD_OF_VIEW_RAD / 2) * np.linspace(-1, 1, _SIDE_PIXELS)
        x, y = (grid.reshape(-1, 1) for grid in np.meshgrid(axis, axis))
        self._rays = forward + x * right + y * down
        self.brightness = 1.0
        self._to_lamp = np.array([0.0, 0.0, 1.0])

    def relight(self, darkest: float, brightest: float, surface: Vector) -> None:
        """Draw a new brightness, and if the two bounds differ, a new direction for the lamp.

        `surface` is the rotation (3, 3) of the lit surface in the world, with z pointing into it.
        """
        self.brightness = self._rng.uniform(darkest, brightest)
        tilt = self._rng.uniform(-0.3, 0.3, 2) * (brightest > darkest)
        self._to_lamp = _normalised(surface @ np.r_[tilt, -1.0])

    def capture(self, offset: Vector, size: tuple[int, int] | None = None) -> Pixels:
        """Render an image, with the mount moved by `offset` (m), and enlarged to width, height."""
        mount = self._physics.viewpoint
        origin = mount.act(_POSITION_M + offset)
        hits = self._physics.cast_rays(origin, self._rays @ mount.rotation.T, _RANGE_M)
        facing = np.maximum(hits.normals @ self._to_lamp, 0)
        light = _AMBIENT_LIGHT + (1 - _AMBIENT_LIGHT) * facing
        shade = 255 * self.brightness * light * hits.reflectance
        noise = PIXEL_NOISE * self._rng.standard_normal((len(shade), 1))
        colours = hits.colours * shade[:, None] + noise
        pixels = np.asarray(colours.clip(0, 255), np.uint8).reshape(_SIDE_PIXELS, _SIDE_PIXELS, 3)
        return _enlarged(pixels, *size) if size else pixels


def _enlarged(pixels: Pixels, width: int, height: int) -> Pixels:
    """Scale and pad an image to a real camera's size. That adds bytes but no detail."""
    import cv2

    side = min(width, height)
    top, left = (height - side) // 2, (width - side) // 2
    margins = top, height - side - top, left, width - side - left
    padded = cv2.copyMakeBorder(cv2.resize(pixels, (side, side)), *margins, cv2.BORDER_REPLICATE)
    return np.asarray(padded, np.uint8)


def _normalised(vector: Vector) -> Vector:
    return vector / np.linalg.norm(vector)
