"""Writing down an actor's ONNX graph, one operation after another."""

from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from sim2real_ros.policy.session import serialise_graph
from sim2real_ros.residual.actor import Actor
from sim2real_ros.residual.serialisation import Arrays


class OnnxGraphBuilder:
    """Each method gives the name of a value, for later ones to use."""

    def __init__(self) -> None:
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[onnx.TensorProto] = []
        self._shapes: dict[str, tuple[int, ...]] = {}
        self._parameters: Arrays = {}

    def input(self, name: str, shape: tuple[int, ...]) -> str:
        """One of a step's signals; `shape` is without the batch."""
        self._shapes[name] = (1, *shape)
        return name

    def parameter(self, values: Any) -> str:
        name = f"parameter{len(self._parameters)}"
        self._parameters[name] = np.array(values, np.float32, ndmin=1, order="C")
        self._shapes[name] = self._parameters[name].shape
        return name

    def constant(self, values: Any, dtype: type = np.float32) -> str:
        name = f"constant{len(self._constants)}"
        self._constants.append(numpy_helper.from_array(np.array(values, dtype), name))
        return name

    def node(self, operator: str, *inputs: str, **attributes: Any) -> str:
        output = f"value{len(self._nodes)}"
        self._nodes.append(helper.make_node(operator, inputs, [output], **attributes))
        return output

    def build_actor(self, value: str, corrects: str, size: int, explore: float = 0.0) -> Actor:
        nodes = [*self._nodes, helper.make_node("Identity", [value], [corrects])]
        *inputs, output = (
            helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape)
            for name, shape in (*self._shapes.items(), (corrects, (1, size)))
        )
        graph = helper.make_graph(nodes, "residual", inputs, [output], self._constants)
        return Actor(serialise_graph(graph), self._parameters, explore)
