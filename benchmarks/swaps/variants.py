"""Variants of a bundle: with another description, a larger model, or a model that goes wrong."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import yaml
from campaign.robots import write
from onnx import helper, numpy_helper

from sim2real_ros.core.disk import sha256

# Changes a graph in place, and returns the keys that the description then needs.
Edit = Callable[[onnx.GraphProto], dict[str, Any]]
_WIDTH = 2048


def variant(source: Path, name: str, edit: Edit | None = None, **keys: Any) -> Path:
    """Copy a bundle to a sibling folder, with these `keys` and an `edit` of its graph."""
    spec = yaml.safe_load((source / "policy.yaml").read_text())
    folder = source.with_name(name)
    folder.mkdir()
    model = onnx.load(source / "policy.onnx")
    added = edit(model.graph) if edit else {}
    content = model.SerializeToString()
    (folder / "policy.onnx").write_bytes(content)
    write(
        folder / "policy.yaml", spec | added | keys | {"sha256": {"policy.onnx": sha256(content)}}
    )
    return folder


def spoiled(after: int, factor: float = 1.0, offset: float = 0.0) -> Edit:
    """From step `after` on, multiply the model's output by `factor` and add `offset`."""

    def edit(graph: onnx.GraphProto) -> dict[str, Any]:
        original, output = _detach_output(graph)
        _constants(graph, factor=factor, offset=offset)
        _node(graph, "Mul", [original, "factor"], "scaled")
        _node(graph, "Add", ["scaled", "offset"], "wrong")
        _node(graph, "Where", ["due", "wrong", original], output)
        return _count_steps(graph, after)

    return edit


def slowed(after: int, side: int) -> Edit:
    """From step `after` on, waste time by squaring a matrix of `side` by `side`."""

    def edit(graph: onnx.GraphProto) -> dict[str, Any]:
        _constants(graph, small=np.array([1, 1]), large=np.array([side] * 2))
        _node(graph, "Where", ["due", "large", "small"], "sides")
        _node(graph, "Expand", ["step", "sides"], "square")
        _node(graph, "MatMul", ["square", "square"], "product")
        _add_nothing(graph, "product")
        return _count_steps(graph, after)

    return edit


def padded(megabytes: int) -> Edit:
    """Add layers of this size that run on every step and leave the output as it is."""

    def edit(graph: onnx.GraphProto) -> dict[str, Any]:
        rng = np.random.default_rng(0)
        last = graph.input[0].name
        rows = graph.input[0].type.tensor_type.shape.dim[-1].dim_value
        for layer in range(1 + round(megabytes * 1e6 / (4 * _WIDTH**2))):
            _constants(graph, **{f"pad{layer}": rng.normal(0, 0.02, (rows, _WIDTH))})
            _node(graph, "MatMul", [last, f"pad{layer}"], f"sum{layer}")
            _node(graph, "Tanh", [f"sum{layer}"], last := f"layer{layer}")
            rows = _WIDTH
        _add_nothing(graph, last)
        return {}

    return edit


def _count_steps(graph: onnx.GraphProto, after: int) -> dict[str, Any]:
    """Add an input "step", and a value "due" that is true from step `after` on."""
    graph.input.append(helper.make_tensor_value_info("step", onnx.TensorProto.FLOAT, [1]))
    _constants(graph, after=after - 0.5)
    graph.node.insert(0, helper.make_node("Greater", ["step", "after"], ["due"]))
    return {"inputs": {"step": {"observations": ["step_count"]}}}


def _add_nothing(graph: onnx.GraphProto, unused: str) -> None:
    """Add a negligible multiple of `unused` to the output, so that it is not optimised away."""
    original, output = _detach_output(graph)
    _constants(graph, tiny=1e-30)
    _node(graph, "ReduceMax", [unused], "largest", keepdims=0)
    _node(graph, "Mul", ["largest", "tiny"], "nothing")
    _node(graph, "Add", [original, "nothing"], output)


def _detach_output(graph: onnx.GraphProto) -> tuple[str, str]:
    """Rename the value behind the first output. Return its new name and the output's name."""
    output = graph.output[0].name
    for node in graph.node:
        node.output[:] = [f"original_{name}" if name == output else name for name in node.output]
    return f"original_{output}", output


def _node(graph: onnx.GraphProto, kind: str, inputs: list[str], output: str, **keys: Any) -> None:
    graph.node.append(helper.make_node(kind, inputs, [output], **keys))


def _constants(graph: onnx.GraphProto, **values: Any) -> None:
    for name, value in values.items():
        integer = isinstance(value, np.ndarray) and value.dtype.kind == "i"
        array = np.asarray(value, np.int64 if integer else np.float32)
        graph.initializer.append(numpy_helper.from_array(array, name))
