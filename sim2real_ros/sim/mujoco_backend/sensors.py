"""Height scans, the model's own sensors and its cameras, in MuJoCo."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import mujoco
import numpy as np
from numpy.typing import NDArray
from typing_extensions import override

from sim2real_ros.robot.servo import Mask
from sim2real_ros.robot.signals import Vector
from sim2real_ros.sim.mujoco_backend.objects import find_id
from sim2real_ros.sim.mujoco_backend.render_process import render_process
from sim2real_ros.sim.mujoco_backend.renderers import WorldState
from sim2real_ros.sim.world_sensors import View, WorldSensors

DOWN = np.array([0.0, 0.0, -1.0])
GROUND_GROUP = np.array([1, 0, 0, 0, 0, 0], np.uint8)
_RAY_ARRAYS = ("geom_group", "geom_matid", "geom_rgba", "geom_size")


@contextmanager
def only_ground_stops_rays(model: mujoco.MjModel, ground: Mask) -> Iterator[None]:
    """Put the ground alone in `GROUND_GROUP`, as feet meet it: opaque, and its planes endless."""
    saved = {name: getattr(model, name).copy() for name in _RAY_ARRAYS}
    model.geom_group[:] = ~ground
    model.geom_matid[:], model.geom_rgba[:] = -1, 1
    model.geom_size[model.geom_type == int(mujoco.mjtGeom.mjGEOM_PLANE)] = 0
    try:
        yield
    finally:
        for name, values in saved.items():
            getattr(model, name)[:] = values


class MujocoSensors(WorldSensors):
    """Measures a compiled model's state. `ground` marks the geoms that a height scan sees."""

    def __init__(self, model: mujoco.MjModel, data: mujoco.MjData, ground: Mask) -> None:
        self._model = model
        self._data = data
        self._ground = ground

    @override
    def update_poses(self) -> None:
        # A step ends with new joint positions, and with the poses from before it.
        mujoco.mj_kinematics(self._model, self._data)

    @override
    def ground_heights(self, origins: Vector) -> Vector:
        model, data, query = self._model, self._data, (DOWN, GROUND_GROUP, True, -1, None)
        with only_ground_stops_rays(model, self._ground):
            drops = np.array([mujoco.mj_ray(model, data, origin, *query) for origin in origins])
        return np.where(drops >= 0, origins[:, 2] - drops, -np.inf)

    @override
    def values(self, sensor: str) -> Vector:
        return np.array(self._data.sensor(find_id(self._model, "sensor", name=sensor)[1]).data)

    @override
    def resolution(self, camera: str) -> tuple[int, int] | None:
        width, height = self._model.cam_resolution[find_id(self._model, "camera", name=camera)[1]]
        # MuJoCo's default is one pixel.
        return (int(width), int(height)) if width * height > 1 else None

    @override
    def expose(self, view: View) -> Callable[[], NDArray[Any]]:
        state = WorldState.of(self._model, self._data)
        return lambda: render_process().draw(self._model, state, view)

    @property
    @override
    def renderer(self) -> str:
        return render_process().name
