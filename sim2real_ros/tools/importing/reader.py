"""What the readers of exporters' files share."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import onnx

from sim2real_ros.robot.description import RobotFile

Data = dict[str, Any]


class UnstatedError(Exception):
    """The exporter does not state this part, or states it in a way that is not understood."""


@dataclass
class ImportContext:
    """`known` is the description so far. `notes` are conventions that the user should confirm."""

    graph: onnx.ModelProto
    robot: RobotFile
    description: Data = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    @property
    def joints(self) -> list[str]:
        if "joints" not in self.description:
            raise UnstatedError("it follows once the joints' order is known")
        return list(self.description["joints"])

    @property
    def metadata(self) -> dict[str, str]:
        return {entry.key: entry.value for entry in self.graph.metadata_props}

    @property
    def inputs(self) -> list[str]:
        weights = {tensor.name for tensor in self.graph.graph.initializer}
        return [each.name for each in self.graph.graph.input if each.name not in weights]

    @property
    def outputs(self) -> list[str]:
        return [each.name for each in self.graph.graph.output]


class ExportReader:
    """Has one method for each key of `policy.yaml` that it may state, named after that key."""

    def __init__(self, path: Path, data: Any, context: ImportContext) -> None:
        self.path, self.data, self.context = path, data, context


def compact(values: Any) -> Any:
    """One number in place of a list that repeats it."""
    repeats = isinstance(values, list) and values and all(each == values[0] for each in values)
    return values[0] if repeats else values


def with_processing(term: Data, settings: Mapping[str, Any], clip_first: bool) -> Data:
    """A term with the scale, clip and history that an exporter states for it."""
    scale, clip = compact(settings.get("scale")), settings.get("clip")
    length = int(settings.get("history_length") or 1)
    shared = {
        "scale": None if scale == 1 else scale,
        "clip": clip,
        "clip_first": (clip_first and clip is not None) or None,
        "history": length if length > 1 else None,
    }
    return term | {key: value for key, value in shared.items() if value is not None}


def velocity_ranges(ranges: Mapping[str, Any]) -> Data:
    return {"x": ranges["lin_vel_x"], "y": ranges["lin_vel_y"], "yaw": ranges["ang_vel_z"]}


def target_clip(pairs: Sequence[Sequence[float]] | None) -> Data | None:
    """From one [low, high] for each joint. YAML's .inf reaches here as a word."""
    if pairs is None:
        return None
    ends = [[float(str(end).replace(".inf", "inf")) for end in pair] for pair in pairs]
    lower, upper = ([max(-1e9, min(pair[side], 1e9)) for pair in ends] for side in (0, 1))
    return {"lower": compact(lower), "upper": compact(upper)}
