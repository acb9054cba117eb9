"""Matches a deployment's sensors to what they read in the simulator, and checks `scene.sensors`."""

from contextlib import suppress

from sim2real_ros.config.loaded import LoadedDeployment
from sim2real_ros.config.scene_section import SceneSensor
from sim2real_ros.core.errors import InputError, suggest
from sim2real_ros.inputs.built_in import CAMERA, GOAL
from sim2real_ros.sim.physics import Physics

# The name of `inputs.pose` under `scene.sensors`.
POSE = "pose"
_EXAMPLES = {
    "pose": "{site: NAME} or {body: NAME}",
    "image": "{camera: NAME}",
    "depth": "{camera: NAME}",
    "array": "{sensor: NAME} or {height_scan: {size: [1.6, 1.0], resolution: 0.1}}",
}


def find_sources(
    loaded: LoadedDeployment, physics: Physics, has_own_camera: bool
) -> dict[str, SceneSensor]:
    """Return `scene.sensors`, with an entry added for each needed sensor that has none.

    Such a sensor reads whatever has its own name. `inputs.pose` is left out if nothing has, and so
    is `robot.camera` if there is no scene or the scene `has_own_camera`.

    Raises:
        InputError: An entry names something that does not exist, or that its sensor cannot read.
    """
    deployment = loaded.deployment
    kinds = {POSE: "pose", CAMERA: "image"}
    kinds |= {name: sensor.kind for name, sensor in deployment.sensors.items()}
    sources = dict(deployment.scene.sensors) if deployment.scene else {}
    for name, source in sources.items():
        try:
            if name not in kinds:
                raise InputError(f"the deployment has no such sensor. {suggest(name, kinds)}")
            _check(physics, kinds[name], source)
        except InputError as error:
            raise InputError(f"scene.sensors.{name}: {error}") from None
    needed = [name for name in deployment.sensors if name in loaded.sources]
    if CAMERA in loaded.sources and deployment.scene and not has_own_camera:
        needed.append(CAMERA)
    topics = [deployment.robot.joint_states, *loaded.sources.values()]
    for name in needed:
        if topics.count(loaded.sources[name]) > 1:
            raise InputError(
                f"the sensor '{name}' shares {loaded.sources[name]} with another, which the "
                "simulator cannot publish. Give it a topic of its own for the simulation."
            )
        if name not in sources and kinds[name] in _EXAMPLES:
            try:
                sources[name] = _of_own_name(physics, kinds[name], name)
            except InputError as error:
                raise InputError(
                    f"{error} Say what the sensor '{name}' reads, with scene.sensors.{name}: "
                    f"{_EXAMPLES[kinds[name]]}."
                ) from None
    if GOAL in loaded.sources and deployment.scene and deployment.task and POSE not in sources:
        with suppress(InputError):
            sources[POSE] = _of_own_name(physics, "pose", POSE)
    return sources


def _of_own_name(physics: Physics, kind: str, name: str) -> SceneSensor:
    if kind == "pose":
        physics.frame_pose(name)
        with suppress(InputError):
            return _check(physics, kind, SceneSensor(body=name))
        return SceneSensor(site=name)
    source = SceneSensor(sensor=[name]) if kind == "array" else SceneSensor(camera=name)
    return _check(physics, kind, source)


def _check(physics: Physics, kind: str, source: SceneSensor) -> SceneSensor:
    """Return the source if a sensor of that kind can read it, and the model has its names."""
    if kind not in _EXAMPLES:
        raise InputError(f"a sensor of the kind '{kind}' simulates itself. Remove this entry.")
    if kind not in source.kinds:
        raise InputError(f"that sensor's kind is {kind}. Give it {_EXAMPLES[kind]}.")
    if source.site is not None:
        physics.site_pose(source.site)
    if source.body is not None:
        physics.body_pose(source.body)
    if source.camera is not None:
        physics.sensors.resolution(source.camera)
    for name in source.sensor or ():
        physics.sensors.values(name)
    return source
