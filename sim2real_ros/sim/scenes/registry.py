"""Finds the scene of a deployment's task: a built-in one, a plug-in's, or the default."""

import numpy as np

from sim2real_ros.config.loaded import LoadedDeployment
from sim2real_ros.core.plugins import installed_names, load_plugin
from sim2real_ros.sim.physics import Physics
from sim2real_ros.sim.scenes.base import Scene
from sim2real_ros.sim.scenes.insertion import InsertionScene
from sim2real_ros.sim.scenes.reach import ReachScene
from sim2real_ros.sim.scenes.walk import WalkScene
from sim2real_ros.sim.sim_robot import SimRobot
from sim2real_ros.sim.site import Site

SCENE_GROUP = "sim2real_ros.scenes"
_BUILT_IN = {"insertion": InsertionScene, "reach": ReachScene, "walk": WalkScene, "episode": Scene}


def scene_class(task_kind: str) -> type[Scene]:
    """Return the scene that is registered under a task's kind, or else `Scene` itself."""
    if task_kind not in _BUILT_IN and task_kind in installed_names(SCENE_GROUP):
        return load_plugin(SCENE_GROUP, task_kind, Scene)
    return _BUILT_IN.get(task_kind, Scene)


def load_physics(loaded: LoadedDeployment) -> Physics:
    """Build only the physics of a deployment's scene, under nominal conditions."""
    return scene_class(loaded.task.kind).load_physics(loaded, Site(format=1))


def make_scene(
    loaded: LoadedDeployment, site: Site, seed: np.random.SeedSequence, with_camera: bool = False
) -> Scene:
    """Build a deployment's scene, with its physics and its simulated robot."""
    scene = scene_class(loaded.task.kind)
    physics = scene.load_physics(loaded, site)
    return scene(loaded, SimRobot(loaded, physics, site, seed, with_camera, scene.sets_light))
