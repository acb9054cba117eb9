"""Assembling a bundle from a trainer's export, a robot model and the user's `--spec` file."""

import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from sim2real_ros.core import schema
from sim2real_ros.core.disk import build_folder, read_bytes, read_verified, sha256
from sim2real_ros.core.errors import InputError, suggest
from sim2real_ros.core.yaml_text import YamlDocument, read_yaml
from sim2real_ros.policy import bundle as bundles
from sim2real_ros.policy.bundle import MAX_MODEL_BYTES, MODEL_FILE, Bundle, BundleDescription
from sim2real_ros.policy.loaded_policy import LoadedPolicy
from sim2real_ros.policy.onnx_file import parse_graph, weight_files
from sim2real_ros.robot.description import RobotFile
from sim2real_ros.robot.model import RobotModel
from sim2real_ros.tools.importing.discovery import find_graph, find_readers
from sim2real_ros.tools.importing.reader import Data, ExportReader, ImportContext, UnstatedError

# The keys of policy.yaml, each after those that it depends on.
_REQUIRED = ("joints", "rate", "default_position", "gains", "action", "observations")
_OPTIONAL = ("history", "inputs", "reference", "tool", "commands")
# A spec may give only a part of these keys, which is merged with what was exported.
_MERGED = ("gains", "action", "commands")
# What a reader may raise on a file that does not have the expected structure.
_MALFORMED = (LookupError, TypeError, ValueError, AttributeError, ArithmeticError, re.error)


@dataclass(frozen=True)
class ImportResult:
    """A newly written bundle, loaded, with the files that it came from and notes for the user."""

    policy: LoadedPolicy
    model: RobotModel
    files_read: list[Path]
    notes: list[str]


def import_bundle(
    source: Path, robot: RobotFile, spec_path: Path | None, output: Path
) -> ImportResult:
    """Write a bundle to the empty folder `output`. Nothing is written unless the policy loads.

    Args:
        source: An ONNX file, or the folder that a trainer exported.
        robot: The robot's model.
        spec_path: A YAML file with keys of `policy.yaml`, which override what was exported.
        output: The bundle's folder.
    """
    graph_path = find_graph(source)
    content = read_bytes(graph_path, MAX_MODEL_BYTES)
    graph = parse_graph(content, graph_path)
    paths = weight_files(graph, graph_path)
    if reserved := paths.keys() & {MODEL_FILE, bundles.DESCRIPTION_FILE, bundles.ROBOT_FILE}:
        raise InputError(f"{graph_path}: keeps its weights in {reserved.pop()}. Export it again.")
    weights = {name: read_bytes(path, MAX_MODEL_BYTES) for name, path in paths.items()}
    spec = _read_spec(spec_path, source)
    for name, path in {MODEL_FILE: graph_path, **paths}.items():
        if stated := (spec.data.get("sha256") or {}).get(name):
            read_verified(path, MAX_MODEL_BYTES, str(stated), spec.path)
    context = ImportContext(graph, robot)
    readers = find_readers(source, graph_path, context)
    _describe(source, spec.data, readers, context)
    files = {MODEL_FILE: content, **weights}
    hashes = {name: sha256(data) for name, data in files.items()}
    description = {"format": 1, **context.description, "sha256": hashes, "robot": None}
    layout = schema.validate(replace(spec, data=description), BundleDescription, merged=True)
    unsaved = Bundle(graph_path, spec.path, layout, layout.servo(spec.path), content, weights, "")
    model = layout.model(robot)
    policy = LoadedPolicy(unsaved, model)
    if problem := bundles.default_pose_problem(unsaved, model):
        raise InputError(f"{spec.path}: {problem}")
    with build_folder(output) as draft:
        bundles.save_bundle(draft, layout, files, robot)
    read = [reader.path for reader in readers] + ([spec_path] if spec_path else [])
    return ImportResult(policy, model, read, list(dict.fromkeys(context.notes)))


def _read_spec(path: Path | None, source: Path) -> YamlDocument:
    spec = read_yaml(path) if path else YamlDocument(source)
    data = {} if spec.data is None else spec.data
    if not (isinstance(data, dict) and isinstance(data.get("sha256"), dict | None)):
        raise InputError(f"{path}: should hold keys of a policy.yaml, such as 'rate: 50'.")
    spec.data = {key: value for key, value in data.items() if value is not None}
    for key in spec.data.keys() - BundleDescription.model_fields.keys():
        hint = suggest(key, BundleDescription.model_fields)
        raise InputError(f"{spec.where((key,))}: unknown key '{key}'. {hint}")
    joints = spec.data.get("joints", [])
    if not (isinstance(joints, list) and all(isinstance(name, str) for name in joints)):
        raise InputError(f"{spec.where(('joints',))}: joints should be a list of names.")
    return spec


def _describe(
    source: Path, spec: Data, readers: list[ExportReader], context: ImportContext
) -> None:
    """Fill `context.description` from the spec, and each missing key from the readers."""
    description = context.description
    missing = {}
    description |= spec
    for key in (*_REQUIRED, *_OPTIONAL):
        settled = key in spec and not (key in _MERGED and isinstance(spec[key], dict))
        if settled or (key == "history" and "observations" in spec):
            continue
        exported, reasons = _first_value(readers, key)
        if key == "action" and isinstance(exported, list) and len(exported) == 1:
            exported = exported[0]
        if key in spec:
            if isinstance(exported, dict) and _same_kind(exported, spec[key]):
                description[key] = exported | spec[key]
        elif exported is not None:
            description[key] = exported
        elif key in _REQUIRED:
            missing[key] = "; ".join(reasons)
    if missing:
        listing = ", ".join(f"{key} ({why})" if why else key for key, why in missing.items())
        hint = "" if source.is_dir() else ", or give the exporter's whole folder"
        raise InputError(
            f"{source}: does not state {listing}. Give what is missing with --spec{hint}."
        )
    if "state" not in spec:
        # The trainers' convention for recurrent state: h_out goes back into h_in.
        pairs = {name: re.sub(r"_in$", "_out", name) for name in context.inputs}
        fed = description.get("inputs") or {}
        description["state"] = {
            name: output
            for name, output in pairs.items()
            if output in context.outputs and name not in fed
        }
    _add_details(description, spec, readers)


def _same_kind(exported: Data, stated: Data) -> bool:
    return stated.get("kind", exported.get("kind")) == exported.get("kind")


def _add_details(description: Data, spec: Data, readers: list[ExportReader]) -> None:
    """Merge in what one file states about a key that another describes. The spec wins."""
    if isinstance(description["gains"], dict) and _first_value(readers, "gravity_compensation")[0]:
        description["gains"] = {"gravity_compensation": True} | description["gains"]
    clip = _first_value(readers, "action_clip")[0]
    if clip and isinstance(description["action"], dict):
        description["action"] = {"clip": clip} | description["action"]
    elif clip and "action" not in spec:
        description["action"] = [action | {"clip": clip} for action in description["action"]]
    if "observations" not in spec:
        clip = _first_value(readers, "observation_clip")[0]
        near = _first_value(readers, "goal_hemisphere")[0]
        description["observations"] = [
            {"clip": clip} | term | ({"near": near} if term["term"] == "goal_pose" else {})
            for term in description["observations"]
        ]


def _first_value(readers: list[ExportReader], key: str) -> tuple[Any, list[str]]:
    """Return the first reader's value for a key, or None and each reader's reason."""
    reasons = []
    for reader in (reader for reader in readers if hasattr(reader, key)):
        try:
            if (value := getattr(reader, key)()) is not None:
                return value, []
        except UnstatedError as error:
            reasons.append(f"{reader.path.name}: {error}")
        except KeyError as error:
            reasons.append(f"{reader.path.name}: it lacks {error}")
        except _MALFORMED as error:
            reasons.append(f"{reader.path.name}: it is not as its exporter writes it, {error}")
    return None, reasons
