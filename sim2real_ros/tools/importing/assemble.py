"""From an export, a robot and a spec to a bundle. Nothing is written unless all of it fits."""

import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from sim2real_ros.core import schema
from sim2real_ros.core.disk import make_empty_folder, read_bytes, read_verified, sha256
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

# In the order in which they depend on each other.
_REQUIRED = ("joints", "rate", "default_position", "gains", "action", "observations")
_OPTIONAL = ("history", "inputs", "reference", "tool", "commands")
# A spec may give a part of these.
_MERGED = ("gains", "action", "commands")
_MALFORMED = (LookupError, TypeError, ValueError, AttributeError, ArithmeticError, re.error)


@dataclass(frozen=True)
class ImportResult:
    policy: LoadedPolicy
    model: RobotModel
    files_read: list[Path]
    notes: list[str]


def import_bundle(
    source: Path, robot: RobotFile, spec_path: Path | None, output: Path
) -> ImportResult:
    graph_path = find_graph(source)
    content = read_bytes(graph_path, MAX_MODEL_BYTES)
    graph = parse_graph(content, graph_path)
    paths = weight_files(graph, graph_path)
    if taken := paths.keys() & {MODEL_FILE, bundles.DESCRIPTION_FILE, bundles.ROBOT_FILE}:
        raise InputError(f"{graph_path}: keeps its weights in {taken.pop()}. Export it again.")
    weights = {name: read_bytes(path, MAX_MODEL_BYTES) for name, path in paths.items()}
    spec = _read_spec(spec_path, source)
    for name, path in {MODEL_FILE: graph_path, **paths}.items():
        if stated := (spec.data.get("sha256") or {}).get(name):
            read_verified(path, MAX_MODEL_BYTES, str(stated), spec.path)
    context = ImportContext(graph, robot)
    exporters = find_readers(source, graph_path, context)
    _describe(source, spec.data, exporters, context)
    files = {MODEL_FILE: content, **weights}
    context.description |= {
        "sha256": {name: sha256(each) for name, each in files.items()},
        "robot": None,
    }
    layout = schema.validate(
        replace(spec, data={"format": 1} | context.description), BundleDescription, True
    )
    unsaved = Bundle(graph_path, spec.path, layout, layout.servo(spec.path), content, weights, "")
    model = layout.model(robot)
    policy = LoadedPolicy(unsaved, model)
    if problem := bundles.default_pose_problem(unsaved, model):
        raise InputError(f"{spec.path}: {problem}")
    make_empty_folder(output)
    bundles.save_bundle(output, layout, files, robot)
    read = [each.path for each in exporters] + ([spec_path] if spec_path else [])
    return ImportResult(policy, model, read, list(dict.fromkeys(context.notes)))


def _read_spec(path: Path | None, source: Path) -> YamlDocument:
    spec = read_yaml(path) if path else YamlDocument(source)
    if not isinstance(spec.data, dict | None) or not isinstance(
        (spec.data or {}).get("sha256", {}), dict | None
    ):
        raise InputError(f"{path}: should hold keys of a policy.yaml, such as 'rate: 50'.")
    spec.data = {key: value for key, value in (spec.data or {}).items() if value is not None}
    for key in spec.data.keys() - BundleDescription.model_fields.keys():
        hint = suggest(key, BundleDescription.model_fields)
        raise InputError(f"{spec.where((key,))}: unknown key '{key}'. {hint}")
    joints = spec.data.get("joints", [])
    if not (isinstance(joints, list) and all(isinstance(name, str) for name in joints)):
        raise InputError(f"{spec.where(('joints',))}: joints should be a list of names.")
    return spec


def _describe(
    source: Path, spec: Data, exporters: list[ExportReader], context: ImportContext
) -> None:
    """Fill `context.known`: the spec first, and then each exporter in turn."""
    known, gaps = context.description, {}
    known |= spec
    for key in (*_REQUIRED, *_OPTIONAL):
        settled = key in spec and not (key in _MERGED and isinstance(spec[key], dict))
        if settled or (key == "history" and "observations" in spec):
            continue
        exported, reasons = _ask(exporters, key)
        if key == "action" and isinstance(exported, list) and len(exported) == 1:
            exported = exported[0]
        if key in spec and isinstance(exported, dict):
            known[key] = exported | spec[key] if _same_kind(exported, spec[key]) else spec[key]
        elif key not in spec and exported is not None:
            known[key] = exported
        elif key not in spec and key in _REQUIRED:
            gaps[key] = "; ".join(reasons)
    if gaps:
        listing = ", ".join(f"{key} ({why})" if why else key for key, why in gaps.items())
        hint = "" if source.is_dir() else ", or give the exporter's whole folder"
        raise InputError(
            f"{source}: does not state {listing}. Give what is missing with --spec{hint}."
        )
    if "state" not in spec:
        # The trainers' convention for recurrent state: h_out goes back into h_in.
        pairs = {name: re.sub(r"_in$", "_out", name) for name in context.inputs}
        fed = known.get("inputs") or {}
        known["state"] = {i: o for i, o in pairs.items() if o in context.outputs and i not in fed}
    _add_details(known, spec, exporters)


def _same_kind(exported: Data, stated: Data) -> bool:
    return stated.get("kind", exported.get("kind")) == exported.get("kind")


def _add_details(known: Data, spec: Data, exporters: list[ExportReader]) -> None:
    """What one file states about a part that another describes. The spec's word stands."""
    if isinstance(known["gains"], dict) and _ask(exporters, "weightless")[0]:
        known["gains"] = {"gravity_compensation": True} | known["gains"]
    clip = _ask(exporters, "action_clip")[0]
    if clip and isinstance(known["action"], dict):
        known["action"] = {"clip": clip} | known["action"]
    elif clip and "action" not in spec:
        known["action"] = [action | {"clip": clip} for action in known["action"]]
    if "observations" not in spec:
        clip, near = _ask(exporters, "observation_clip")[0], _ask(exporters, "side_of_goals")[0]
        known["observations"] = [
            {"clip": clip} | term | ({"near": near} if term["term"] == "goal_pose" else {})
            for term in known["observations"]
        ]


def _ask(exporters: list[ExportReader], key: str) -> tuple[Any, list[str]]:
    """The first exporter's answer for a key, or why each had none."""
    reasons = []
    for exporter in (each for each in exporters if hasattr(each, key)):
        try:
            if (value := getattr(exporter, key)()) is not None:
                return value, []
        except UnstatedError as error:
            reasons.append(f"{exporter.path.name}: {error}")
        except KeyError as error:
            reasons.append(f"{exporter.path.name}: it lacks {error}")
        except _MALFORMED as error:
            reasons.append(f"{exporter.path.name}: it is not as its exporter writes it, {error}")
    return None, reasons
