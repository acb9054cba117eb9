"""Finds the scene of a deployment's task: a built-in one, a plug-in's, or the default."""

import numpy as np

from sim2real_ros.config.loaded import LoadedDeployment
from sim2real_ros.core.errors import InputError, suggest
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


def scene_class(loaded: LoadedDeployment) -> type[Scene]:
    """Return the class that `scene.plugin` or else the task's kind names, or `Scene` itself."""
    kind, section = loaded.task.kind, loaded.deployment.scene
    if section and section.plugin is not None:
        if section.plugin not in (installed := installed_names(SCENE_GROUP)):
            hint = suggest(section.plugin, installed) if installed else "Install its package."
            raise InputError(
                f"{loaded.path}: no scene.plugin '{section.plugin}' is installed. {hint}"
            )
        return load_plugin(SCENE_GROUP, section.plugin, Scene)
    if kind not in _BUILT_IN and kind in installed_names(SCENE_GROUP):
        return load_plugin(SCENE_GROUP, kind, Scene)
    return _BUILT_IN.get(kind, Scene)


def load_physics(loaded: LoadedDeployment) -> Physics:
    """Build only the physics of a deployment's scene, under nominal conditions."""
    return scene_class(loaded).load_physics(loaded, Site(format=1))


def make_scene(
    loaded: LoadedDeployment, site: Site, seed: np.random.SeedSequence, with_camera: bool = False
) -> Scene:
    """Build a deployment's scene, with its physics and its simulated robot."""
    kind = scene_class(loaded)
    physics = kind.load_physics(loaded, site)
    try:
        # So that a mistake in a later change of the site is found now.
        for _, conditions in site.timeline()[1:]:
            physics.set_conditions(conditions)
        scene = kind(loaded, SimRobot(loaded, physics, site, seed, with_camera, kind.sets_light))
        if loaded.deployment.scene:
            scene.begin_reset()
    except InputError as error:
        raise InputError(f"{loaded.path}: {str(error).removeprefix(f'{loaded.path}: ')}") from None
    return scene
