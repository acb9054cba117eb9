"""Two ways to draw a MuJoCo camera's view: with OpenGL, and by casting rays."""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import mujoco
import numpy as np
from numpy.typing import NDArray
from typing_extensions import override

from sim2real_ros.core.errors import InputError
from sim2real_ros.robot.signals import Vector
from sim2real_ros.sim.world_sensors import View

# All that a simulation, a reset or a scene's plug-in changes of what is seen.
_DATA_ARRAYS = ("qpos", "mocap_pos", "mocap_quat")
_MODEL_ARRAYS = ("body_pos", "body_quat", "geom_rgba", "mat_rgba")
_SPARE_GEOMS = 10_000  # for the segments of tendons, and for sites
_UNSET_RGBA = (0.5, 0.5, 0.5, 1.0)
_AMBIENT_LIGHT = 0.35  # as a fraction of full brightness
# A ray goes on through this many surfaces that are too near, or are seen from behind.
_MAX_HIDDEN_SURFACES = 4
_PAST_SURFACE_M = 1e-5


class WorldState(NamedTuple):
    """Copies of the arrays of a model and of its data from which an image can be drawn."""

    model: dict[str, Vector]
    data: dict[str, Vector]

    @classmethod
    def of(cls, model: mujoco.MjModel, data: mujoco.MjData) -> "WorldState":
        """Copy the present state."""
        return cls(
            {name: getattr(model, name).copy() for name in _MODEL_ARRAYS},
            {name: getattr(data, name).copy() for name in _DATA_ARRAYS},
        )


class Renderer(ABC):
    """Draws views of its own copy of a model."""

    def __init__(self, model: mujoco.MjModel) -> None:
        self._model = model
        self._data = mujoco.MjData(model)
        self._options = mujoco.MjvOption()
        self._options.flags[mujoco.mjtVisFlag.mjVIS_RANGEFINDER] = False

    def draw(self, state: WorldState, view: View) -> NDArray[Any]:
        """Return uint8 RGB (rows, columns, 3), or float32 depth (rows, columns) in m."""
        model, data = self._model, self._data
        for target, arrays in ((model, state.model), (data, state.data)):
            for name, values in arrays.items():
                getattr(target, name)[:] = values
        mujoco.mj_fwdKinematics(model, data)
        camera = model.camera(view.camera).id
        data.cam_xpos[camera] += data.xmat[model.cam_bodyid[camera]].reshape(3, 3) @ view.offset
        pixels = self._draw_exact(camera, view)
        noise: Vector | float = 0.0
        if view.noise:
            noise = np.random.default_rng(view.seed).normal(0, view.noise, pixels.shape)
        if view.depth:
            # OpenGL gives the far clipping plane, rounded, where it drew nothing.
            far = 0.999 * model.vis.map.zfar * model.stat.extent
            return np.where(pixels < far, pixels + noise, np.inf).astype(np.float32)
        if view.brightness == 1 and not view.noise:
            return pixels
        return np.asarray((pixels * view.brightness + noise).round().clip(0, 255), np.uint8)

    def close(self) -> None:  # noqa: B027
        """Free what the renderer holds."""

    @abstractmethod
    def _draw_exact(self, camera: int, view: View) -> NDArray[Any]:
        """Return the image of the present data, in the model's own light and with no noise."""


class GlRenderer(Renderer):
    """MuJoCo's renderer, with meshes, textures, lights and shadows. It needs OpenGL."""

    def __init__(self, model: mujoco.MjModel) -> None:
        super().__init__(model)
        self._by_size: dict[tuple[int, int], mujoco.Renderer] = {}

    @override
    def close(self) -> None:
        for renderer in self._by_size.values():
            renderer.close()

    @override
    def _draw_exact(self, camera: int, view: View) -> NDArray[Any]:
        model, size = self._model, (view.height, view.width)
        if size not in self._by_size:
            model.vis.global_.offheight, model.vis.global_.offwidth = size
            self._by_size[size] = mujoco.Renderer(model, *size, model.ngeom + _SPARE_GEOMS)
        renderer = self._by_size[size]
        renderer.update_scene(self._data, camera, self._options)
        for flag in (mujoco.mjtRndFlag.mjRND_SHADOW, mujoco.mjtRndFlag.mjRND_REFLECTION):
            renderer.scene.flags[flag] = view.shadows and not view.depth
        if view.depth:
            renderer.enable_depth_rendering()
        else:
            renderer.disable_depth_rendering()
        return np.asarray(renderer.render())


class RayCaster(Renderer):
    """Draws each shape in one colour, lit from the camera, with no OpenGL. Depth is exact."""

    def __init__(self, model: mujoco.MjModel) -> None:
        super().__init__(model)
        self._scene = mujoco.MjvScene(model, model.ngeom + _SPARE_GEOMS)
        self._texture_means = _texture_means(model)

    @override
    def _draw_exact(self, camera: int, view: View) -> NDArray[Any]:
        rays, near = self._pixel_rays(camera, view)
        geoms, depths, normals = self._cast(self._data.cam_xpos[camera], rays, near)
        if view.depth:
            return np.where(geoms >= 0, depths, np.inf).reshape(view.height, view.width)
        facing = np.abs((normals * rays).sum(axis=1)) / np.linalg.norm(rays, axis=1)
        light = (_AMBIENT_LIGHT + (1 - _AMBIENT_LIGHT) * facing) * (geoms >= 0)
        pixels = (255 * self._colours()[geoms] * light[:, None]).clip(0, 255)
        return np.asarray(pixels, np.uint8).reshape(view.height, view.width, 3)

    def _pixel_rays(self, camera: int, view: View) -> tuple[Vector, float]:
        """Return each pixel's ray (N, 3) in the world, 1 m deep, and the nearest depth seen (m)."""
        fixed = mujoco.MjvCamera()
        fixed.type, fixed.fixedcamid = mujoco.mjtCamera.mjCAMERA_FIXED, camera
        mujoco.mjv_updateCamera(self._model, self._data, fixed, self._scene)
        lens = self._scene.camera[0]
        if lens.orthographic:
            raise InputError(
                f"the camera '{view.camera}' is orthographic, which needs OpenGL. "
                "Install EGL or OSMesa, as in 'apt install libegl1 libgl1-mesa-dri'."
            )
        height = lens.frustum_top - lens.frustum_bottom
        width = 2 * lens.frustum_width or height * view.width / view.height
        x = lens.frustum_center + width * ((np.arange(view.width) + 0.5) / view.width - 0.5)
        y = lens.frustum_top - height * (np.arange(view.height) + 0.5) / view.height
        # A MuJoCo camera looks along its -z axis, with y up.
        rays = np.stack(np.broadcast_arrays(x, y[:, None], -lens.frustum_near), axis=-1)
        rotation = self._data.cam_xmat[camera].reshape(3, 3)
        return rays.reshape(-1, 3) @ rotation.T / lens.frustum_near, lens.frustum_near

    def _cast(self, origin: Vector, rays: Vector, near: float) -> tuple[Any, Vector, Vector]:
        """Return the geom (-1 for none), depth and normal of the surface that each ray shows."""
        world, count = (self._model, self._data), len(rays)
        shown = self._options.geomgroup, True, -1  # static geoms too, and no body left out
        geoms, depths, normals = np.zeros(count, np.int32), np.zeros(count), np.zeros((count, 3))
        hits = geoms, depths, normals.ravel()
        mujoco.mj_multiRay(*world, origin, rays.ravel(), *shown, *hits, count, mujoco.mjMAXVAL)
        # As in OpenGL, a camera sees out of the housing that it is in.
        for _ in range(_MAX_HIDDEN_SURFACES):
            hidden = (geoms >= 0) & ((depths < near) | ((normals * rays).sum(axis=1) > 0))
            for ray in np.flatnonzero(hidden):
                start = max(depths[ray] + _PAST_SURFACE_M, near)
                query = origin + start * rays[ray], rays[ray], *shown
                depths[ray] = start + mujoco.mj_ray(
                    *world, *query, geoms[ray : ray + 1], normals[ray]
                )
        return geoms, depths, normals

    def _colours(self) -> Vector:
        """Return each geom's RGB (ngeom, 3), from 0 to 1, with the mean of its texture."""
        model = self._model
        colours = np.array(model.geom_rgba[:, :3])
        for geom in np.flatnonzero(model.geom_matid >= 0):
            material = model.geom_matid[geom]
            if (model.geom_rgba[geom] == _UNSET_RGBA).all():
                colours[geom] = model.mat_rgba[material, :3]
            if (texture := model.mat_texid[material, mujoco.mjtTextureRole.mjTEXROLE_RGB]) >= 0:
                colours[geom] *= self._texture_means[texture]
        return colours


def _texture_means(model: mujoco.MjModel) -> list[Vector]:
    """Return the mean RGB, or grey, of each texture, from 0 to 1."""
    sizes = model.tex_width * model.tex_height * model.tex_nchannel
    return [
        model.tex_data[start : start + size].reshape(-1, channels)[:, :3].mean(axis=0) / 255
        for start, size, channels in zip(model.tex_adr, sizes, model.tex_nchannel, strict=True)
    ]
