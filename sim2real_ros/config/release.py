"""A release manifest: the hashes of all that `gate` tried, which a deployment must still match."""

import json
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from pydantic import BaseModel

from sim2real_ros.config.deployment import Deployment
from sim2real_ros.config.required_inputs import available_sources
from sim2real_ros.core import schema
from sim2real_ros.core.disk import MIB, read_bytes, sha256
from sim2real_ros.core.schema import RelativePath, Sha256
from sim2real_ros.core.xml_text import read_mjcf_tree
from sim2real_ros.policy.bundle import Bundle
from sim2real_ros.robot.description import RobotFile

_LARGEST_RESULTS = 64 * MIB


class ReleaseHashes(schema.Section):
    """docs/releases.md says what each covers."""

    policy: Sha256
    residual: Sha256
    model: Sha256
    calibration: Sha256
    limits: Sha256
    control: Sha256


class ResultsReference(schema.Section):
    file: RelativePath
    sha256: Sha256


class ReleaseManifest(schema.FileSchema):
    sha256: ReleaseHashes
    results: ResultsReference


def release_hashes(
    deployment: Deployment, bundle: Bundle, models: list[RobotFile]
) -> dict[str, str]:
    """Of values and not of bytes, so that a comment, a line ending or a move changes nothing."""
    robot = _stated(deployment.robot)
    calibration = [robot.get(key) for key in ("base", "tool", "joints", "imu_mount")]
    drivers = [_stated(each, "topic", "topics") for each in deployment.robot.command]
    parts = {
        "policy": _stated(bundle.layout, "robot"),
        "residual": _residual(deployment),
        "model": [_canonical(each) for each in models],
        "calibration": [
            *calibration,
            drivers,
            sorted(available_sources(deployment, floating=False)),
        ],
        "limits": [_stated(deployment.limits), _stated(deployment.stop), _switches(deployment)],
        "control": [
            _stated(deployment.latency, "model"),
            _stated(deployment.control),
            deployment.task and _stated(deployment.task),
            [deployment.provider, deployment.fp16],
        ],
    }
    return {name: sha256(json.dumps(part, sort_keys=True).encode()) for name, part in parts.items()}


def manifest_differences(manifest: Path, pins: dict[str, str]) -> list[str]:
    """The names of what is not as the manifest has it."""
    release = schema.load(manifest, ReleaseManifest)
    found = [name for name, pinned in release.sha256 if pinned.lower() != pins[name]]
    results = release.results.file
    content = read_bytes(results, _LARGEST_RESULTS) if results.is_file() else b""
    # A checkout on Windows or an editor may have changed its line endings.
    same = sha256(content.replace(b"\r", b"").rstrip()) == release.results.sha256.lower()
    return found if same else [*found, "results"]


def _stated(section: BaseModel, *left_out: str) -> dict[str, Any]:
    """Without defaults, so that a key which a later release adds breaks no manifest."""
    return section.model_dump(mode="json", exclude_defaults=True, exclude=set(left_out))


def _switches(deployment: Deployment) -> dict[str, Any]:
    return _stated(deployment.inputs, "pose", "velocity")


def _residual(deployment: Deployment) -> Any:
    keys = deployment.residual
    if keys is None or keys.mode == "off" or keys.weights is None:
        return None
    # Imported here, so that the guard loads it only if it must.
    from sim2real_ros.residual.storage import DESCRIPTION_FILE, ResidualDescription

    stored = schema.load(keys.weights / DESCRIPTION_FILE, ResidualDescription)
    return [_stated(keys, "mode", "weights", "remote"), _stated(stored)]


def _canonical(model: RobotFile) -> str:
    tree = read_mjcf_tree(model.path, model.path.parent, {}) if model.is_mjcf else model.tree
    return ElementTree.canonicalize(ElementTree.tostring(tree, "unicode"), strip_text=True)
