"""Visual distractors around a part: loose objects, and patches painted on the part and table."""

import math

import mujoco
import numpy as np
import pinocchio as pin

from sim2real_ros.robot.poses import displacement
from sim2real_ros.robot.signals import Vector

# The objects' shapes, and MuJoCo's half sizes for them in m.
_OBJECTS = (
    (mujoco.mjtGeom.mjGEOM_BOX, (0.005, 0.008, 0.009)),
    (mujoco.mjtGeom.mjGEOM_CYLINDER, (0.006, 0.007, 0.0)),
    (mujoco.mjtGeom.mjGEOM_BOX, (0.004, 0.004, 0.006)),
    (mujoco.mjtGeom.mjGEOM_SPHERE, (0.007, 0.0, 0.0)),
)
_DISTANCE_FROM_PART_M = (0.011, 0.022)
_PATCH_HALF_SIZE_M = (0.001, 0.005)
_HIDDEN_POSITION_M = (0.0, 0.0, -10.0)


def add_clutter(spec: mujoco.MjSpec, count: int, group: int) -> None:
    """Add `count` movable objects in a geom group, out of sight. They collide with nothing."""
    for number in range(count):
        body = spec.worldbody.add_body(name=_body_name(number), mocap=True, pos=_HIDDEN_POSITION_M)
        shape, size = _OBJECTS[number % len(_OBJECTS)]
        body.add_geom(type=shape, size=size, group=group, contype=0, conaffinity=0)


class Clutter:
    """Scatters the objects of `add_clutter` around a part, and paints light and dark patches."""

    def __init__(
        self, model: mujoco.MjModel, data: mujoco.MjData, count: int, part_size: tuple[float, ...]
    ) -> None:
        """`part_size` is the hole's half width, the part's half width and its height, in m."""
        self._model = model
        self._data = data
        self._bodies = [model.body(_body_name(number)) for number in range(count)]
        _, self._part_half_width, self._part_height = part_size
        # The pose, half size (2,) and brightness factor of each patch.
        self._patches: list[tuple[pin.SE3, Vector, float]] = []

    def scatter(self, count: int, hole_pose: pin.SE3, rng: np.random.Generator) -> None:
        """Place `count` objects and as many patches at random around the hole. Hide the rest."""
        half_width = self._part_half_width
        self._patches = []
        for body in self._bodies[count:]:
            self._data.mocap_pos[body.mocapid[0]] = _HIDDEN_POSITION_M
        for body in self._bodies[:count]:
            mocap, geom = body.mocapid[0], body.geomadr[0]
            bearing = rng.uniform(0, math.tau)
            radius = half_width + rng.uniform(*_DISTANCE_FROM_PART_M)
            depth = self._part_height - self._model.geom_size[geom].max()
            position = [radius * math.cos(bearing), radius * math.sin(bearing), depth]
            pose = pin.SE3ToXYZQUAT(hole_pose * _with_random_yaw(position, rng))
            self._data.mocap_pos[mocap] = pose[:3]
            self._data.mocap_quat[mocap] = np.roll(pose[3:], 1)
            self._model.geom_rgba[geom, :3] = rng.uniform(0.1, 0.95, 3)
            patch = hole_pose * _with_random_yaw([*rng.uniform(-half_width, half_width, 2), 0], rng)
            half_size = rng.uniform(*_PATCH_HALF_SIZE_M, 2)
            self._patches.append((patch, half_size, rng.uniform(0.3, 1.4)))

    def tint(self, origin: Vector, directions: Vector, distances: Vector) -> Vector | float:
        """Return the patches' brightness factor (N,) at the points where N rays hit."""
        if not self._patches:
            return 1.0
        hits = origin + directions * distances[:, None]
        factors = np.ones(len(directions))
        for pose, half_size, factor in self._patches:
            x, y, depth = np.abs(pose.rotation.T @ (hits - pose.translation).T)
            on_part_or_table = (depth < 1e-5) | (np.abs(depth - self._part_height) < 1e-5)
            factors[on_part_or_table & (x < half_size[0]) & (y < half_size[1])] = factor
        return factors


def _body_name(number: int) -> str:
    return f"sim_clutter{number}"


def _with_random_yaw(position: list[float], rng: np.random.Generator) -> pin.SE3:
    return displacement(np.array(position), np.array([0, 0, rng.uniform(0, math.tau)]))
