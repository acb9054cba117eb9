"""The base class of the readers of exported files, and the conversions that they share."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import onnx

from sim2real_ros.robot.description import RobotFile

Data = dict[str, Any]


class UnstatedError(Exception):
    """An exported file does not state a key, or states it in a way that is not understood."""


@dataclass
class ImportContext:
    """What the readers of one import share.

    Attributes:
        graph: The policy's ONNX model.
        robot: The robot's model file.
        description: The keys of `policy.yaml` that are settled so far.
        notes: Assumptions that were made, which the user should confirm.
    """

    graph: onnx.ModelProto
    robot: RobotFile
    description: Data = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    @property
    def joints(self) -> list[str]:
        """The policy's joint names, in order. Raises UnstatedError if they are not yet known."""
        if "joints" not in self.description:
            raise UnstatedError("it follows once the joints' order is known")
        return list(self.description["joints"])

    @property
    def metadata(self) -> dict[str, str]:
        """The ONNX model's metadata."""
        return {entry.key: entry.value for entry in self.graph.metadata_props}

    @property
    def inputs(self) -> list[str]:
        """The names of the graph's inputs, apart from its weights."""
        weights = {tensor.name for tensor in self.graph.graph.initializer}
        return [port.name for port in self.graph.graph.input if port.name not in weights]

    @property
    def outputs(self) -> list[str]:
        """The names of the graph's outputs."""
        return [port.name for port in self.graph.graph.output]


@dataclass
class ExportReader:
    """Reads one kind of exported file, whose parsed content is `data`.

    A subclass has a method for each key of `policy.yaml` that such a file can state, named after
    the key. The method returns the key's value, or None, or raises UnstatedError with the reason.
    A few more methods give details that are merged into keys which another file may describe:
    `gravity_compensation`, `action_clip`, `observation_clip` and `goal_hemisphere`.
    """

    path: Path
    data: Any
    context: ImportContext


def compact(values: Any) -> Any:
    """Return one number in place of a list that repeats it, and anything else unchanged."""
    repeats = isinstance(values, list) and values and all(item == values[0] for item in values)
    return values[0] if repeats else values


def with_processing(term: Data, settings: Mapping[str, Any], clip_first: bool) -> Data:
    """Return an observation term with the scale, clip and history from an exporter's `settings`."""
    scale, clip = compact(settings.get("scale")), settings.get("clip")
    length = int(settings.get("history_length") or 1)
    processing = {
        "scale": None if scale == 1 else scale,
        "clip": clip,
        "clip_first": (clip_first and clip is not None) or None,
        "history": length if length > 1 else None,
    }
    return term | {key: value for key, value in processing.items() if value is not None}


def velocity_ranges(ranges: Mapping[str, Any]) -> Data:
    """Convert Isaac Lab's velocity command ranges to those of `commands.velocity`."""
    return {"x": ranges["lin_vel_x"], "y": ranges["lin_vel_y"], "yaw": ranges["ang_vel_z"]}


def target_clip(pairs: Sequence[Sequence[float]] | None) -> Data | None:
    """Convert one [low, high] for each joint to `target_clip`. YAML's .inf arrives as text."""
    if pairs is None:
        return None
    ends = [[float(str(end).replace(".inf", "inf")) for end in pair] for pair in pairs]
    lower, upper = ([max(-1e9, min(pair[side], 1e9)) for pair in ends] for side in (0, 1))
    return {"lower": compact(lower), "upper": compact(upper)}
