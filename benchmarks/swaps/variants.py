"""Bundles made from another: described otherwise, made large, or made to go wrong."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import yaml
from campaign.robots import write
from onnx import helper, numpy_helper

from sim2real_ros.core.disk import sha256

Edit = Callable[[onnx.GraphProto], dict[str, Any]]
_WIDTH = 2048


def variant(source: Path, name: str, edit: Edit | None = None, **keys: Any) -> Path:
    """A folder beside the `source` bundle. An `edit` changes the graph, and gives more keys."""
    folder, spec = source.with_name(name), yaml.safe_load((source / "policy.yaml").read_text())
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
    """From that step on, its output is multiplied by `factor`, and `offset` is added."""

    def edit(graph: onnx.GraphProto) -> dict[str, Any]:
        own, output = _detach_output(graph)
        _constants(graph, factor=factor, offset=offset)
        _node(graph, "Mul", [own, "factor"], "scaled")
        _node(graph, "Add", ["scaled", "offset"], "wrong")
        _node(graph, "Where", ["due", "wrong", own], output)
        return _count_steps(graph, after)

    return edit


def slowed(after: int, products: int) -> Edit:
    """From that step on, it multiplies a square matrix of that side by itself, for nothing."""

    def edit(graph: onnx.GraphProto) -> dict[str, Any]:
        _constants(graph, small=np.array([1, 1]), large=np.array([products] * 2))
        _node(graph, "Where", ["due", "large", "small"], "sides")
        _node(graph, "Expand", ["step", "sides"], "square")
        _node(graph, "MatMul", ["square", "square"], "product")
        _add_nothing(graph, "product")
        return _count_steps(graph, after)

    return edit


def padded(megabytes: int) -> Edit:
    """With further layers that run at every step, and that leave its output as it is."""

    def edit(graph: onnx.GraphProto) -> dict[str, Any]:
        draw, last = np.random.default_rng(0), graph.input[0].name
        rows = graph.input[0].type.tensor_type.shape.dim[-1].dim_value
        for layer in range(1 + round(megabytes * 1e6 / (4 * _WIDTH**2))):
            _constants(graph, **{f"pad{layer}": draw.normal(0, 0.02, (rows, _WIDTH))})
            _node(graph, "MatMul", [last, f"pad{layer}"], f"sum{layer}")
            _node(graph, "Tanh", [f"sum{layer}"], last := f"layer{layer}")
            rows = _WIDTH
        _add_nothing(graph, last)
        return {}

    return edit


def _count_steps(graph: onnx.GraphProto, after: int) -> dict[str, Any]:
    """Gives the graph an input "step", which makes "due" true from `after` on."""
    graph.input.append(helper.make_tensor_value_info("step", onnx.TensorProto.FLOAT, [1]))
    _constants(graph, after=after - 0.5)
    graph.node.insert(0, helper.make_node("Greater", ["step", "after"], ["due"]))
    return {"inputs": {"step": {"observations": ["step_count"]}}}


def _add_nothing(graph: onnx.GraphProto, unused: str) -> None:
    own, output = _detach_output(graph)
    _constants(graph, tiny=1e-30)
    _node(graph, "ReduceMax", [unused], "largest", keepdims=0)
    _node(graph, "Mul", ["largest", "tiny"], "nothing")
    _node(graph, "Add", [own, "nothing"], output)


def _detach_output(graph: onnx.GraphProto) -> tuple[str, str]:
    """The new name of the value that was its first output, and that output's."""
    output = graph.output[0].name
    for node in graph.node:
        node.output[:] = [f"own_{name}" if name == output else name for name in node.output]
    return f"own_{output}", output


def _node(graph: onnx.GraphProto, kind: str, inputs: list[str], output: str, **keys: Any) -> None:
    graph.node.append(helper.make_node(kind, inputs, [output], **keys))


def _constants(graph: onnx.GraphProto, **values: Any) -> None:
    for name, value in values.items():
        whole = isinstance(value, np.ndarray) and value.dtype.kind == "i"
        array = np.asarray(value, np.int64 if whole else np.float32)
        graph.initializer.append(numpy_helper.from_array(array, name))
