"""Builds an actor's ONNX graph, one operation at a time."""

from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from sim2real_ros.policy.session import serialise_graph
from sim2real_ros.residual.actor import Actor
from sim2real_ros.residual.serialisation import Arrays


class OnnxGraphBuilder:
    """Collects inputs, weights and operations. Each method returns a name for later ones to use."""

    def __init__(self) -> None:
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[onnx.TensorProto] = []
        self._input_shapes: dict[str, tuple[int, ...]] = {}
        self._parameters: Arrays = {}

    def input(self, name: str, shape: tuple[int, ...]) -> str:
        """Declare one of a step's signals as an input. `shape` leaves out the batch."""
        self._input_shapes[name] = (1, *shape)
        return name

    def parameter(self, values: Any) -> str:
        """Add learned values. They become an input, so they can change while the graph does not."""
        name = f"parameter{len(self._parameters)}"
        self._parameters[name] = np.array(values, np.float32, ndmin=1, order="C")
        self._input_shapes[name] = self._parameters[name].shape
        return name

    def constant(self, values: Any, dtype: type = np.float32) -> str:
        """Add values that are part of the graph."""
        name = f"constant{len(self._constants)}"
        self._constants.append(numpy_helper.from_array(np.array(values, dtype), name))
        return name

    def node(self, operator: str, *inputs: str, **attributes: Any) -> str:
        """Add an ONNX operation with one output."""
        output = f"value{len(self._nodes)}"
        self._nodes.append(helper.make_node(operator, inputs, [output], **attributes))
        return output

    def build_actor(self, value: str, corrects: str, size: int, explore: float = 0.0) -> Actor:
        """Finish the graph, with `value` as its (1, size) output under the name `corrects`."""
        nodes = [*self._nodes, helper.make_node("Identity", [value], [corrects])]
        *inputs, output = (
            helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape)
            for name, shape in (*self._input_shapes.items(), (corrects, (1, size)))
        )
        graph = helper.make_graph(nodes, "residual", inputs, [output], self._constants)
        return Actor(serialise_graph(graph), self._parameters, explore)
