"""A wrist camera drawn by casting rays, so that it needs no GPU and no OpenGL."""

import math

import cv2
import mujoco
import numpy as np

from sim2real_ros.robot.signals import Pixels, Vector
from sim2real_ros.sim.mujoco_physics import MujocoPhysics
from sim2real_ros.sim.scenes.insertion_model import VISIBLE_GROUP
from sim2real_ros.sim.scenes.peg_in_hole import PegInHole

SIDE = 96
RATE = 20.0
# In the tool's frame, in m: beside the gripper, looking just past the tip of the peg.
_POSITION = np.array([0.034, 0.022, -0.05])
_LOOKS_AT = np.array([0.0, 0.0, 0.011])
_FIELD_OF_VIEW = math.radians(40)
_AMBIENT = 0.25
_NOISE_LEVELS = 2.0
_FURTHEST = 1.0


class Camera:
    def __init__(self, plant: MujocoPhysics, rng: np.random.Generator) -> None:
        self._plant = plant
        self._rng = rng
        forward = _unit(_LOOKS_AT - _POSITION)
        right = _unit(np.cross([0, 0, 1], forward))
        down = np.cross(forward, right)
        axis = math.tan(_FIELD_OF_VIEW / 2) * np.linspace(-1, 1, SIDE)
        across, along = (each.reshape(-1, 1) for each in np.meshgrid(axis, axis))
        self._rays = forward + across * right + along * down
        # In an insertion the arm's rough shapes would only hide the peg.
        seen = [VISIBLE_GROUP] if isinstance(plant, PegInHole) else range(VISIBLE_GROUP + 1)
        self._groups = np.isin(range(6), seen).astype(np.uint8)
        self._geoms = np.zeros(SIDE * SIDE, np.int32)
        self._distances = np.zeros(SIDE * SIDE)
        self._normals = np.zeros(3 * SIDE * SIDE)
        self._brightness = 1.0
        self._to_lamp = np.array([0.0, 0.0, 1.0])

    def relight(self, darkest: float, brightest: float, surface: Vector) -> None:
        """A range changes the light's direction too. The rotation `surface` has z pointing in."""
        self._brightness = self._rng.uniform(darkest, brightest)
        lean = self._rng.uniform(-0.3, 0.3, 2) * (brightest > darkest)
        self._to_lamp = _unit(surface @ np.r_[lean, -1.0])

    def capture(self, offset: Vector, size: tuple[int, int] | None = None) -> Pixels:
        """`offset` is the error of the mount, in the tool's frame. `size` is width and height."""
        model, wrist = self._plant.model, self._plant.viewpoint
        origin, rays = wrist.act(_POSITION + offset), self._rays @ wrist.rotation.T
        mujoco.mj_multiRay(
            model,
            self._plant.data,
            origin,
            rays.ravel(),
            self._groups,
            True,
            -1,
            self._geoms,
            self._distances,
            self._normals,
            len(self._geoms),
            _FURTHEST,
        )
        facing = np.maximum(self._normals.reshape(-1, 3) @ self._to_lamp, 0)
        shade = 255 * self._brightness * (_AMBIENT + (1 - _AMBIENT) * facing) * (self._geoms >= 0)
        if isinstance(self._plant, PegInHole):
            shade *= self._plant.clutter.tint(origin, rays, self._distances)
        noise = _NOISE_LEVELS * self._rng.standard_normal((len(shade), 1))
        colours = model.geom_rgba[:, :3].take(self._geoms, axis=0) * shade[:, None] + noise
        pixels = np.asarray(colours.clip(0, 255), np.uint8).reshape(SIDE, SIDE, 3)
        return _enlarged(pixels, *size) if size else pixels


def _enlarged(pixels: Pixels, width: int, height: int) -> Pixels:
    """It has the bulk of a real image, but no more detail: the rays fill its central square."""
    side = min(width, height)
    top, left = (height - side) // 2, (width - side) // 2
    margins = top, height - side - top, left, width - side - left
    return cv2.copyMakeBorder(cv2.resize(pixels, (side, side)), *margins, cv2.BORDER_REPLICATE)


def _unit(vector: Vector) -> Vector:
    unit: Vector = vector / np.linalg.norm(vector)
    return unit
