"""The set-up that a residual depends on, and loading stored weights only if theirs is the same.

A set-up is stored with the weights, so its keys and values are a stored format. They are those of
the user's files, never names from the source. Every key counts unless it is exempt below, so one
that is added later counts too. Keys at their defaults are left out, so adding one changes nothing.
"""

import json
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element

from sim2real_ros.config.loaded import LoadedDeployment, load_deployment
from sim2real_ros.core.disk import sha256
from sim2real_ros.core.errors import InputError
from sim2real_ros.core.yaml_text import FLOAT_PATTERN
from sim2real_ros.policy.bundle import Bundle, load_bundle
from sim2real_ros.residual.provenance import (
    HASH_MARK,
    MAX_VALUE_CHARACTERS,
    POLICY_PREFIX,
    SIMULATED_KEY,
    Provenance,
    Setup,
)
from sim2real_ros.residual.registry import ACTION_OUTPUT, GOAL_OUTPUT, learner_spec
from sim2real_ros.residual.section import ResidualSection
from sim2real_ros.residual.storage import load_residual
from sim2real_ros.residual.weights import JOINTS_LAYER, TASK_LAYER, Weights
from sim2real_ros.robot.description import RobotFile

_KEY_DEPTH = 3  # so "robot.joints.elbow" has one value
_MODEL_DECIMALS = 7  # in SI units; a converted model's last digits depend on the libraries

# Whether the robot has each of these counts, but not its topic.
_ROBOT_SENSORS = ("imu", "odometry", "wrench")


def _all(*keys: str) -> dict[str, Any]:
    return dict.fromkeys(keys, True)


# What a residual does not depend on, in the form of pydantic's `exclude`: where files are, how the
# robot is operated and guarded, the delay (which is measured anew), how attempts are paced and
# judged, and the scene, which only the simulator reads. Models count by their content, and
# `_section_values` picks from the residual's own keys.
_EXEMPT_IN_BUNDLE = {"format", "robot", "sha256", "commands"}
_EXEMPT: dict[str, Any] = {
    **_all("format", "policy", "policy_dirs", "release", "record", "provider", "fp16", "cores"),
    **_all("swap", "inputs", "autostart", "allow_remote", "limits", "stop", "scene"),
    "robot": {
        **_all("model", "xacro_args", "joint_states", *_ROBOT_SENSORS),
        "joints": {"__all__": {"name"}},
        "command": {"__all__": {"topic", "topics"}},
    },
    "sensors": {"__all__": {"topic"}},
    "latency": {"delay", "camera", "max_delay", "probe", "model"},
    "task": {
        *("seconds", "success", "reset", "search", "feel", "travel_speed"),
        *("goals", "frame", "scatter", "scatter_yaw", "max_tilt"),
    },
    "residual": {
        *("learner", "tracking", "mode", "scale", "weights", "resume", "remote", "provider"),
        *("max_correction", "max_turn", "max_action", "max_effort_share"),
    },
}
# The joints' torques depend on neither the task nor what the sensors see.
_EXEMPT_FOR_JOINTS = ("task.", "sensors.", "robot.camera")


def policy_setup(bundle: Bundle) -> Setup:
    """Return the part of a set-up that comes from the bundle."""
    stated = bundle.layout.model_dump(mode="json", exclude_defaults=True, exclude=_EXEMPT_IN_BUNDLE)
    # One value for each joint, however the file writes them.
    servo = bundle.servo
    stated["default_position"] = servo.home.tolist()
    stated["gains"] |= {"stiffness": servo.stiffness.tolist(), "damping": servo.damping.tolist()}
    return dict(_flatten(stated, POLICY_PREFIX, _KEY_DEPTH - 1))


def layer_provenances(loaded: LoadedDeployment, simulated: bool = False) -> dict[str, Provenance]:
    """Return the learner, base policy and set-up of each layer that the deployment has."""
    if (section := loaded.deployment.residual) is None:
        return {}
    shared = {**policy_setup(loaded.bundle), **_deployment_setup(loaded), SIMULATED_KEY: simulated}
    of_joints = {key: x for key, x in shared.items() if not key.startswith(_EXEMPT_FOR_JOINTS)}
    layers = {
        TASK_LAYER: (section.task_learner, shared),
        JOINTS_LAYER: (section.tracking_learner, of_joints),
    }
    provenances = {}
    for layer, (learner, setup) in layers.items():
        if learner:
            own = dict(_flatten(_section_values(section, layer, learner), "residual.", 1))
            provenances[layer] = Provenance(learner, loaded.bundle.sha256).with_setup(setup | own)
    return provenances


def load_weights(loaded: LoadedDeployment, folder: Path) -> dict[str, Weights]:
    """Load a folder's weights for the deployment's layers. Raises InputError if any do not fit."""
    stored, present = load_residual(folder, loaded.bundle.sha256), layer_provenances(loaded)
    if stored and not stored.keys() & present.keys():
        learners = " and ".join(weights.provenance.learner for weights in stored.values())
        raise InputError(
            f"{loaded.path}: residual.weights were learned by {learners}. Name that learner."
        )
    try:
        require_fit(folder, stored, present)
    except InputError as error:
        raise InputError(
            f"{folder}: this residual does not suit {loaded.path}, as {error}. "
            "Undo that change, or do without these weights and learn again."
        ) from None
    return {layer: weights for layer, weights in stored.items() if layer in present}


def require_fit(folder: Path, stored: dict[str, Weights], present: dict[str, Provenance]) -> None:
    """Raise InputError, with a clause, unless a folder's weights suit the layers that exist."""
    for layer in sorted(stored.keys() & present.keys()):
        known_provenance(folder, stored[layer]).require_fit(present[layer])


def known_provenance(folder: Path, weights: Weights) -> Provenance:
    """Return the weights' provenance. For those of 0.1.0 in a run, the set-up is the run's."""
    provenance = weights.provenance
    if provenance.setup:
        return provenance
    for setup in (parent / "setup" for parent in folder.absolute().parents[:2]):
        for bundle_folder in (setup / "bundle", *sorted(setup.glob("swapped/*"))):
            with suppress(InputError):
                if (bundle := load_bundle(bundle_folder)).sha256 == provenance.base_sha256:
                    run = load_deployment(setup / "deployment.yaml", bundle)
                    recorded = layer_provenances(run).get(weights.layer, provenance)
                    return provenance.with_setup(recorded.setup)
    return provenance


def _deployment_setup(loaded: LoadedDeployment) -> Setup:
    deployment = loaded.deployment
    stated = deployment.model_dump(mode="json", exclude_defaults=True, exclude=_EXEMPT)
    robot = stated["robot"]
    robot |= {key: True for key in _ROBOT_SENSORS if getattr(deployment.robot, key)}
    robot["command"] = [entry for entry in robot.get("command", []) if entry]
    setup = dict(_flatten(stated, "", _KEY_DEPTH))
    for key, model in (("robot.model", loaded.model), ("latency.model", loaded.predictor_model)):
        if model:
            setup[key] = _model_hash(model.file)
    return setup


def _section_values(section: ResidualSection, layer: str, learner: str) -> dict[str, Any]:
    """Return the bounds of what a layer's learner corrects. A plug-in may correct either output."""
    if layer == JOINTS_LAYER:
        return {"max_effort_share": section.max_effort_share}
    corrects, values = learner_spec(learner).corrects, dict[str, Any]()
    if corrects != ACTION_OUTPUT:
        values |= {"max_correction": section.max_correction, "max_turn": section.max_turn}
    if corrects != GOAL_OUTPUT:
        values["max_action"] = section.max_action
    return values


def _flatten(mapping: dict[str, Any], prefix: str, depth: int) -> Iterator[tuple[str, object]]:
    """Yield each stated value under its dotted key, which has at most `depth` more parts."""
    for key, value in mapping.items():
        if isinstance(value, dict) and depth > 1:
            yield from _flatten(value, f"{prefix}{key}.", depth - 1)
        elif value not in (None, [], {}):
            is_short = len(json.dumps(value)) <= MAX_VALUE_CHARACTERS
            yield f"{prefix}{key}", value if is_short else _hash(value)


def _model_hash(robot: RobotFile) -> str:
    """Hash a model's links and joints, whatever their order, their looks and the file's layout."""
    return _hash(_canonical(robot.tree)[2])


def _canonical(element: Element) -> tuple[str, list[Any], list[Any]]:
    """Return an element's tag, attributes and children. No residual depends on collision shapes."""
    attributes = [(key, [*map(_rounded, text.split())]) for key, text in element.attrib.items()]
    children = [_canonical(child) for child in element if child.tag != "collision"]
    return element.tag, sorted(attributes), sorted(children)


def _rounded(word: str) -> str:
    if not FLOAT_PATTERN.fullmatch(word):
        return word
    # Adding zero turns -0.0 into 0.0.
    return repr(round(float(word), _MODEL_DECIMALS) + 0.0)


def _hash(value: object) -> str:
    return HASH_MARK + sha256(json.dumps(value, sort_keys=True).encode())[:16]
