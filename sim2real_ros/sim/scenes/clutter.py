"""What lies about a part and is printed on it. The camera sees it, and the peg never touches it."""

import math

import mujoco
import numpy as np
import pinocchio as pin

from sim2real_ros.robot.model import displacement
from sim2real_ros.robot.signals import Vector

# In m: half sizes of the things, how far beyond the part they lie, and half sizes of the patterns.
_THINGS = ((0.005, 0.008, 0.009), (0.006, 0.007, 0.0), (0.004, 0.004, 0.006), (0.007, 0.0, 0.0))
_BEYOND, _PATTERNS = (0.011, 0.022), (0.001, 0.005)
_AWAY = (0.0, 0.0, -10.0)


def add_clutter(spec: mujoco.MjSpec, count: int, group: int) -> None:
    kinds = mujoco.mjtGeom
    shapes = (kinds.mjGEOM_BOX, kinds.mjGEOM_CYLINDER, kinds.mjGEOM_BOX, kinds.mjGEOM_SPHERE)
    for number in range(count):
        body = spec.worldbody.add_body(name=f"sim_clutter{number}", mocap=True, pos=_AWAY)
        shape, size = shapes[number % len(shapes)], _THINGS[number % len(shapes)]
        body.add_geom(type=shape, size=size, group=group, contype=0, conaffinity=0)


class Clutter:
    def __init__(
        self, model: mujoco.MjModel, data: mujoco.MjData, most: int, part: tuple[float, ...]
    ) -> None:
        """`part` is half the width of its hole, half its own, and its height."""
        self._model, self._data = model, data
        self._bodies = [model.body(f"sim_clutter{number}") for number in range(most)]
        _, self._outer, self._height = part
        self._patterns: list[tuple[pin.SE3, Vector, float]] = []

    def scatter(self, count: int, mouth: pin.SE3, rng: np.random.Generator) -> None:
        """So many things on the table, and as many light or dark patches on it and on the part."""
        self._patterns = []
        for number, body in enumerate(self._bodies):
            slot, geom = body.mocapid[0], body.geomadr[0]
            self._data.mocap_pos[slot] = _AWAY
            if number >= count:
                continue
            bearing, away = rng.uniform(0, math.tau), self._outer + rng.uniform(*_BEYOND)
            depth = self._height - self._model.geom_size[geom].max()
            place = [away * math.cos(bearing), away * math.sin(bearing), depth]
            pose = pin.SE3ToXYZQUAT(mouth * _turned(place, rng))
            self._data.mocap_pos[slot], self._data.mocap_quat[slot] = pose[:3], np.roll(pose[3:], 1)
            self._model.geom_rgba[geom, :3] = rng.uniform(0.1, 0.95, 3)
            patch = mouth * _turned([*rng.uniform(-self._outer, self._outer, 2), 0], rng)
            self._patterns.append((patch, rng.uniform(*_PATTERNS, 2), rng.uniform(0.3, 1.4)))

    def tint(self, origin: Vector, rays: Vector, distances: Vector) -> Vector | float:
        """For each ray, the factor on the brightness of what it hits."""
        if not self._patterns:
            return 1.0
        hits, factors = origin + rays * distances[:, None], np.ones(len(rays))
        for pose, half_size, factor in self._patterns:
            x, y, depth = np.abs(pose.rotation.T @ (hits - pose.translation).T)
            level = (depth < 1e-5) | (np.abs(depth - self._height) < 1e-5)
            factors[level & (x < half_size[0]) & (y < half_size[1])] = factor
        return factors


def _turned(place: list[float], rng: np.random.Generator) -> pin.SE3:
    return displacement(np.array(place), np.array([0, 0, rng.uniform(0, math.tau)]))
