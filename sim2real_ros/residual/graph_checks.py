"""What an actor's graph may be. It runs inside the tick, which must be short and repeatable.

An InputError's cause reads on from 'as'.
"""

import math
from typing import Any

import numpy as np

from sim2real_ros.core.errors import InputError

_MAX_NODES, _MAX_OPERATIONS = 500, 20_000_000
# No network that trained well has a larger weight.
_LARGEST = 1e6
_RANDOM = ("Random", "Bernoulli", "Multinomial", "Dropout")


def check_graph(content: bytes) -> None:
    import onnx

    model = onnx.load_model_from_string(content)
    graph = model.graph
    attributes = [each for node in graph.node for each in node.attribute]
    if len(graph.node) > _MAX_NODES or model.functions or any(x.HasField("g") for x in attributes):
        raise InputError(f"its graph has more than {_MAX_NODES} nodes, or a loop or a branch")
    for node in (node for node in graph.node if node.op_type.startswith(_RANDOM)):
        raise InputError(f"its graph has a {node.op_type}, which a replay could not repeat")
    if graph.sparse_initializer or any(x.HasField("sparse_tensor") for x in attributes):
        raise InputError("its graph has sparse weights")
    for tensor in (*graph.initializer, *(x.t for x in attributes if x.HasField("t"))):
        if onnx.external_data_helper.uses_external_data(tensor):
            raise InputError("its graph keeps weights in another file")
        if (values := onnx.numpy_helper.to_array(tensor)).dtype.kind == "f":
            check_values(tensor.name, values)
    if (
        _operations(onnx.shape_inference.infer_shapes(model, data_prop=True).graph)
        > _MAX_OPERATIONS
    ):
        raise InputError(f"its graph takes more than the limit of {_MAX_OPERATIONS:,} operations")


def check_values(name: str, values: Any) -> None:
    if not np.isfinite(values).all():
        raise InputError(f"its '{name}' is not finite")
    if values.size and np.abs(values).max() > _LARGEST:
        raise InputError(f"its '{name}' has a value beyond {_LARGEST:g}")


def _operations(graph: Any) -> int:
    """One for each value that is made, and for each product in it. An open size counts as 1."""
    shapes = {tensor.name: list(tensor.dims) for tensor in graph.initializer}
    for value in (*graph.input, *graph.value_info, *graph.output):
        shapes[value.name] = [max(x.dim_value, 1) for x in value.type.tensor_type.shape.dim]
    total = 0
    for node in graph.node:
        first, second = (shapes.get(name) or [1] for name in (*node.input, "", "")[:2])
        products = {"MatMul": first[-1], "Gemm": max(first), "Conv": math.prod(second[1:])}
        made = sum(math.prod(shapes.get(name, [])) for name in node.output)
        total += made * products.get(node.op_type, 1)
    return total
