"""The residual's network in ONNX Runtime. Weights are inputs, so new ones need no new session.

Convolutions find features, a spatial softmax turns each into a point in the picture, and two
dense layers take those points and the tool's height to the hole's sideways offset from the tool.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from sim2real_ros.policy.session import open_session, serialise
from sim2real_ros.residual.packets import Arrays
from sim2real_ros.residual.view import SIDE, standardise
from sim2real_ros.robot.signals import Pixels, Vector

# The network's lengths are in this many metres.
UNIT = 0.01
POINTS = 16
HIDDEN = 64
# Each convolution's input channels, output channels, kernel and stride.
CONVOLUTIONS = ((1, 8, 5, 2), (8, 16, 3, 1), (16, POINTS, 3, 1))


def parameter_shapes() -> dict[str, tuple[int, ...]]:
    weights: dict[str, tuple[int, ...]] = {
        f"conv{index}": (outputs, inputs, kernel, kernel)
        for index, (inputs, outputs, kernel, _) in enumerate(CONVOLUTIONS)
    }
    weights |= {"hidden": (HIDDEN, 2 * POINTS + 1), "offset": (2, HIDDEN)}
    biases = {f"{name}.bias": shape[:1] for name, shape in weights.items()}
    return {f"{name}.weight": shape for name, shape in weights.items()} | biases


def cell_coordinates() -> NDArray[np.float32]:
    """(cells, 2): where each cell of the last feature map lies, from -1 to 1."""
    side = SIDE
    for _, _, kernel, stride in CONVOLUTIONS:
        side = (side - kernel) // stride + 1
    axis = np.linspace(-1, 1, side, dtype=np.float32)
    return np.stack(np.meshgrid(axis, axis), axis=-1).reshape(-1, 2)


class Actor:
    def __init__(self) -> None:
        self._session = open_session(serialise(_graph()))
        zeros = {name: np.zeros(shape, np.float32) for name, shape in parameter_shapes().items()}
        self.offset(zeros, np.zeros((SIDE, SIDE), np.uint8), 0.0)

    def offset(self, parameters: Arrays, view: Pixels, height: float) -> Vector:
        """(2,) from the tool to the hole, in m, in the tool's axes; `height` is in m."""
        inputs = {
            "view": standardise(view[None]),
            "height": np.full((1, 1), height / UNIT, np.float32),
        }
        return np.asarray(self._session.run(None, parameters | inputs)[0][0], np.float64) * UNIT


def _graph() -> Any:
    # Imported here, since it takes most of a second that only a residual should cost.
    import onnx
    from onnx import helper, numpy_helper

    nodes: list[onnx.NodeProto] = []

    def add(operator: str, inputs: list[str], **attributes: object) -> str:
        output = f"value{len(nodes)}"
        nodes.append(helper.make_node(operator, inputs, [output], None, None, **attributes))  # type: ignore[arg-type]
        return output

    def parameters(layer: str) -> list[str]:
        return [f"{layer}.weight", f"{layer}.bias"]

    def declare(name: str, shape: tuple[int, ...]) -> onnx.ValueInfoProto:
        return helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape)

    features = "view"
    for index, (_, _, _, stride) in enumerate(CONVOLUTIONS):
        source = add("Relu", [features]) if index else features
        features = add("Conv", [source, *parameters(f"conv{index}")], strides=[stride, stride])
    attention = add("Softmax", [add("Reshape", [features, "maps"])], axis=-1)
    points = add("Flatten", [add("MatMul", [attention, "cells"])])
    joined = add("Concat", [points, "height"], axis=1)
    hidden = add("Tanh", [add("Gemm", [joined, *parameters("hidden")], transB=1)])
    offset = add("Gemm", [hidden, *parameters("offset")], transB=1)
    inputs = {"view": (1, 1, SIDE, SIDE), "height": (1, 1)} | parameter_shapes()
    constants = [
        numpy_helper.from_array(np.array([1, POINTS, -1], np.int64), "maps"),
        numpy_helper.from_array(cell_coordinates(), "cells"),
    ]
    declared = [declare(name, shape) for name, shape in inputs.items()]
    return helper.make_graph(nodes, "hindsight", declared, [declare(offset, (1, 2))], constants)
