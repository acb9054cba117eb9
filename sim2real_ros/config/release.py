"""Release manifests: hashes of all that `gate` tested, which a deployment must still match."""

import json
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from sim2real_ros.config.deployment import Deployment
from sim2real_ros.core import schema
from sim2real_ros.core.disk import MIB, read_bytes, sha256
from sim2real_ros.core.schema import RelativePath, Sha256
from sim2real_ros.core.xml_text import read_mjcf_tree
from sim2real_ros.policy.bundle import Bundle
from sim2real_ros.robot.description import RobotFile

_MAX_RESULTS_BYTES = 64 * MIB

# The optional sensors under `robot`. Their presence is hashed, but not their topics.
_ROBOT_SENSORS = ("camera", "imu", "odometry", "wrench")
# The keys of a deployment that may change under a release, in the form of pydantic's `exclude`.
# Every other key is hashed, including any that is added later. Files are hashed by content.
_EXEMPT: dict[str, Any] = {
    **dict.fromkeys(("format", "policy", "policy_dirs", "release"), True),
    **dict.fromkeys(("cores", "swap", "autostart", "allow_remote", "record", "scene"), True),
    "robot": {
        **dict.fromkeys(("model", "xacro_args", "joint_states", *_ROBOT_SENSORS), True),
        "command": {"__all__": {"topic", "topics"}},
    },
    "sensors": {"__all__": {"topic"}},
    "inputs": {"pose", "velocity", "scripted"},
    "latency": {"model"},
    "residual": {"mode", "weights", "remote", "resume"},
}


class ReleaseHashes(schema.Section):
    """The SHA-256 of each part of a deployment. docs/releases.md says what each covers."""

    policy: Sha256
    residual: Sha256
    model: Sha256
    calibration: Sha256
    limits: Sha256
    control: Sha256


class ResultsReference(schema.Section):
    """The file of the results on which `gate` passed the release, and its hash."""

    file: RelativePath
    sha256: Sha256


class ReleaseManifest(schema.FileSchema):
    """The file that `gate` writes on a pass, and that a deployment names as its `release`."""

    sha256: ReleaseHashes
    results: ResultsReference


def release_hashes(
    deployment: Deployment, bundle: Bundle, models: list[RobotFile]
) -> dict[str, str]:
    """Return the hashes of a manifest, by the names of `ReleaseHashes`.

    They are of values and not of bytes, so a comment, a line ending or a moved file changes none.
    Keys at their defaults are left out, so a key that a later version adds breaks no manifest.
    The layout of each part is a stored format: changing it would stop released robots enabling.
    """
    stated = deployment.model_dump(mode="json", exclude_defaults=True, exclude=_EXEMPT)
    robot = stated.pop("robot")
    sensors = [key for key in _ROBOT_SENSORS if getattr(deployment.robot, key)]
    calibration = [
        *(robot.pop(key, None) for key in ("base", "tool", "joints", "imu_mount")),
        robot.pop("command", [{}]),
        sorted([*sensors, "goal", "velocity"]),
    ]
    control = [
        stated.pop("latency", {}),
        stated.pop("control", {}),
        stated.pop("task", None),
        [stated.pop("provider", "auto"), stated.pop("fp16", False)],
    ]
    parts = {
        "policy": bundle.layout.model_dump(mode="json", exclude_defaults=True, exclude={"robot"}),
        "residual": _residual_part(deployment, stated.pop("residual", None)),
        "model": [_canonical_xml(model) for model in models],
        "calibration": calibration,
        "limits": [stated.pop(key, {}) for key in ("limits", "stop", "inputs")],
        "control": control,
    }
    # Whatever is left has no place of its own above, and is appended only if it is stated.
    calibration += filter(None, [robot, stated.pop("sensors", None)])
    control += filter(None, [stated])
    return {name: sha256(json.dumps(part, sort_keys=True).encode()) for name, part in parts.items()}


def manifest_differences(manifest: Path, hashes: dict[str, str]) -> list[str]:
    """Return the names of the `hashes` that differ from the manifest, and "results" if edited."""
    release = schema.load(manifest, ReleaseManifest)
    different = [name for name, released in release.sha256 if released.lower() != hashes[name]]
    content = read_results(release)
    # A checkout on Windows or an editor may have changed the file's line endings.
    same = sha256(content.replace(b"\r", b"").rstrip()) == release.results.sha256.lower()
    return different if same else [*different, "results"]


def read_results(release: ReleaseManifest) -> bytes:
    """Return the content of a manifest's results file, or nothing if it is missing."""
    results = release.results.file
    return read_bytes(results, _MAX_RESULTS_BYTES) if results.is_file() else b""


def _residual_part(deployment: Deployment, stated: dict[str, Any] | None) -> Any:
    """A residual that is off or has no weights does nothing, so its keys do not count."""
    section = deployment.residual
    if section is None or section.mode == "off" or section.weights is None:
        return None
    # Imported here, so that the guard loads ONNX Runtime only if it must.
    from sim2real_ros.residual.storage import DESCRIPTION_FILE, ResidualDescription

    stored = schema.load(section.weights / DESCRIPTION_FILE, ResidualDescription)
    return [stated, stored.model_dump(mode="json", exclude_defaults=True)]


def _canonical_xml(model: RobotFile) -> str:
    tree = read_mjcf_tree(model.path, model.path.parent, {}) if model.is_mjcf else model.tree
    return ElementTree.canonicalize(ElementTree.tostring(tree, "unicode"), strip_text=True)
