"""Loads the two releases that the gate compares, each as it will run on the robot."""

from collections.abc import Callable
from pathlib import Path

from sim2real_ros.config.deployment import Deployment
from sim2real_ros.config.loaded import LoadedDeployment, load_deployment
from sim2real_ros.config.scene_section import SceneSection
from sim2real_ros.core import schema
from sim2real_ros.core.errors import InputError
from sim2real_ros.learning.resumption import starting_residual
from sim2real_ros.policy.bundle import load_bundle
from sim2real_ros.sim.deployed import FrozenDeployment


def load_candidate_and_live(
    candidate: Path, live: Path, warn: Callable[[str], None]
) -> tuple[FrozenDeployment, FrozenDeployment]:
    """Load both deployments, and refuse them unless they would face the same trials.

    A `candidate` that is a bundle replaces the bundle in the live deployment.
    """
    old = load_deployment(live, pinned=False)
    bundle = load_bundle(candidate) if candidate.is_dir() else None
    new = load_deployment(live if bundle else candidate, bundle, pinned=False)
    _require_same_trials(candidate, new, old)
    scene = _common_scene(candidate, new, old)
    new, old = new.with_scene(scene), old.with_scene(scene)
    # A release runs only the weights that it names.
    if schema.load(live, Deployment).release:
        frozen_live = FrozenDeployment.as_stated(old)
    else:
        frozen_live = FrozenDeployment.as_started(old, lambda text: warn(f"{live}: {text}"))
    return _freeze_candidate(candidate, new, warn), frozen_live


def _freeze_candidate(
    candidate: Path, loaded: LoadedDeployment, warn: Callable[[str], None]
) -> FrozenDeployment:
    """Freeze the candidate as it will run under its manifest: with only the weights it names."""
    try:
        frozen = FrozenDeployment.as_stated(loaded)
    except InputError as error:
        if not candidate.is_dir():
            raise
        raise InputError(
            f"{candidate}: this bundle cannot use the live release's residual. As the candidate, "
            f"give a deployment that names it, with its own residual.weights or none. {error}"
        ) from None
    section = loaded.deployment.residual
    if section and not section.weights and (promoted := starting_residual(loaded).folder):
        warn(
            "The candidate runs without its last promoted residual, as its release will. "
            f"To release that too, copy {promoted} and name the copy as residual.weights."
        )
    return frozen


def _common_scene(
    candidate: Path, new: LoadedDeployment, old: LoadedDeployment
) -> SceneSection | None:
    """Return the one scene for both: the candidate's if it has one, with the sensors of both."""
    of_new, of_old = new.deployment.scene, old.deployment.scene
    if not (of_new and of_old):
        return of_new or of_old
    for key in sorted(SceneSection.model_fields.keys() - {"model", "sensors"}):
        if getattr(of_new, key) != getattr(of_old, key):
            raise InputError(
                f"{candidate}: its scene.{key} is not that of {old.path}. Give both the same."
            )
    for name, source in of_old.sensors.items():
        if of_new.sensors.get(name, source) != source:
            raise InputError(
                f"{candidate}: its scene.sensors.{name} is not that of {old.path}. Give both the "
                "same, or give the new sensor another name."
            )
    return of_new.model_copy(update={"sensors": of_old.sensors | of_new.sensors})


def _require_same_trials(candidate: Path, new: LoadedDeployment, old: LoadedDeployment) -> None:
    for loaded in (new, old):
        if loaded.deployment.task is None:
            raise InputError(f"{loaded.path}: has no task to try. Add one.")
    if new.task.comparison_key() != old.task.comparison_key():
        raise InputError(f"{candidate}: its task is not that of {old.path}. Give both the same.")
    if new.task.bundle_defaults(new.bundle) != old.task.bundle_defaults(old.bundle):
        raise InputError(
            f"{candidate}: its bundle would get other goals or another time than the live one. "
            "State goals, frame and seconds in the task of both."
        )
    new_obeys, old_obeys = (x.bundle.layout.needs("velocity_command") for x in (new, old))
    if new_obeys != old_obeys and (old_obeys or any(old.task.default_velocity or ())):
        raise InputError(
            f"{candidate}: only one of the two policies observes the velocity command, so their "
            "errors cannot be compared. Check the observations of both bundles."
        )
