"""Limits on an actor's ONNX graph, which runs inside the tick and must be quick and repeatable.

The message of an InputError from this module is a clause, which the caller puts after "..., as".
"""

import math
from typing import Any

import numpy as np

from sim2real_ros.core.errors import InputError

_MAX_NODES = 500
_MAX_OPERATIONS = 20_000_000
_MAX_WEIGHT = 1e6  # no network that trained well has a larger one
_RANDOM_OPERATORS = ("Random", "Bernoulli", "Multinomial", "Dropout")


def check_graph(content: bytes) -> None:
    """Raise InputError unless an ONNX model is small, deterministic and self-contained."""
    import onnx

    model = onnx.load_model_from_string(content)
    graph = model.graph
    attributes = [attribute for node in graph.node for attribute in node.attribute]
    if len(graph.node) > _MAX_NODES or model.functions or any(a.HasField("g") for a in attributes):
        raise InputError(f"its graph has more than {_MAX_NODES} nodes, or a loop or a branch")
    for node in graph.node:
        if node.op_type.startswith(_RANDOM_OPERATORS):
            raise InputError(f"its graph has a {node.op_type}, which a replay could not repeat")
    if graph.sparse_initializer or any(a.HasField("sparse_tensor") for a in attributes):
        raise InputError("its graph has sparse weights")
    for tensor in (*graph.initializer, *(a.t for a in attributes if a.HasField("t"))):
        if onnx.external_data_helper.uses_external_data(tensor):
            raise InputError("its graph keeps weights in another file")
        if (values := onnx.numpy_helper.to_array(tensor)).dtype.kind == "f":
            check_values(tensor.name, values)
    with_shapes = onnx.shape_inference.infer_shapes(model, data_prop=True)
    if _count_operations(with_shapes.graph) > _MAX_OPERATIONS:
        raise InputError(f"its graph takes more than the limit of {_MAX_OPERATIONS:,} operations")


def check_values(name: str, values: Any) -> None:
    """Raise InputError unless an array of weights is finite and of a plausible size."""
    if not np.isfinite(values).all():
        raise InputError(f"its '{name}' is not finite")
    if values.size and np.abs(values).max() > _MAX_WEIGHT:
        raise InputError(f"its '{name}' has a value beyond {_MAX_WEIGHT:g}")


def _count_operations(graph: Any) -> int:
    """Count each output value once for each product in it. A dynamic dimension counts as 1."""
    shapes = {tensor.name: list(tensor.dims) for tensor in graph.initializer}
    for value in (*graph.input, *graph.value_info, *graph.output):
        shapes[value.name] = [max(dim.dim_value, 1) for dim in value.type.tensor_type.shape.dim]
    total = 0
    for node in graph.node:
        first, second = (shapes.get(name) or [1] for name in (*node.input, "", "")[:2])
        products = {"MatMul": first[-1], "Gemm": max(first), "Conv": math.prod(second[1:])}
        output_size = sum(math.prod(shapes.get(name, [])) for name in node.output)
        total += output_size * products.get(node.op_type, 1)
    return total
