"""PyTorch layers that the learners share, their export to ONNX, and their state as arrays."""

from collections.abc import Iterable

import numpy as np
import torch
from torch import Tensor, nn

from sim2real_ros.learning.onnx_builder import OnnxGraphBuilder
from sim2real_ros.residual.serialisation import Arrays, take_group

_VARIANCE_EPSILON = 1e-3
_ONNX_OPERATORS: dict[type, str] = {nn.ReLU: "Relu", nn.Tanh: "Tanh", nn.Flatten: "Flatten"}


class Standardise(nn.Module):
    """Normalises each grey image to zero mean and unit variance."""

    def forward(self, views: Tensor) -> Tensor:
        """Map (n, side, side) to (n, 1, side, side)."""
        values = nn.functional.layer_norm(views.float(), views.shape[1:], eps=_VARIANCE_EPSILON)
        return values[:, None].contiguous(memory_format=torch.channels_last)


class SpatialSoftmax(nn.Module):
    """Turns each feature map into a keypoint: where it is strongest, from -1 to 1 on both axes."""

    grid: Tensor

    def __init__(self, side: int) -> None:
        super().__init__()
        axis = torch.linspace(-1, 1, side)
        self.register_buffer("grid", torch.cartesian_prod(axis, axis), persistent=False)

    def forward(self, maps: Tensor) -> Tensor:
        """Map (n, channels, side, side) to (n, 2 * channels)."""
        return (maps.flatten(2).softmax(-1) @ self.grid).flatten(1)


def convolution(inputs: int, outputs: int, kernel: int, stride: int) -> nn.Conv2d:
    """Make a convolution with Kaiming-normal weights; with the default, features start flat."""
    layer = nn.Conv2d(inputs, outputs, kernel, stride)
    nn.init.kaiming_normal_(layer.weight)
    return layer


def export_layers(graph: OnnxGraphBuilder, layers: nn.Sequential, value: str) -> str:
    """Append the layers to the graph, applied to the named `value`. Returns their output's name."""
    for layer in layers:
        weights = [graph.parameter(tensor.detach().cpu().numpy()) for tensor in layer.parameters()]
        if isinstance(layer, nn.Conv2d):
            value = graph.node("Conv", value, *weights, strides=layer.stride)
        elif isinstance(layer, nn.Linear):
            value = graph.node("Gemm", value, *weights, transB=1)
        elif isinstance(layer, nn.LayerNorm):
            value = graph.node("LayerNormalization", value, *weights, epsilon=layer.eps)
        elif isinstance(layer, Standardise):
            value = graph.node("Unsqueeze", value, graph.constant([1], np.int64))
            identity = graph.constant([1]), graph.constant([0])
            value = graph.node("InstanceNormalization", value, *identity, epsilon=_VARIANCE_EPSILON)
        elif isinstance(layer, SpatialSoftmax):
            maps = graph.node("Reshape", value, graph.constant([0, 0, -1], np.int64))
            grid = graph.constant(layer.grid.cpu().numpy())
            value = graph.node("Flatten", graph.node("MatMul", graph.node("Softmax", maps), grid))
        else:
            value = graph.node(_ONNX_OPERATORS[type(layer)], value)
    return value


def adam(parameters: Iterable[Tensor], rate: float) -> torch.optim.Optimizer:
    """Make an Adam optimiser, fused where PyTorch can: that is far quicker on a small network."""
    return torch.optim.Adam(parameters, rate, fused=torch.__version__ >= "2.4")


@torch.no_grad()
def polyak_update(average: nn.Module, trained: nn.Module, rate: float) -> None:
    """Move the parameters of `average` toward those of `trained`, by that share of the way."""
    for target, source in zip(average.parameters(), trained.parameters(), strict=True):
        target.lerp_(source, rate)


def state_to_arrays(networks: nn.Module, *optimisers: torch.optim.Optimizer) -> Arrays:
    """Copy the state of networks and their optimisers into named arrays, for a checkpoint."""
    tensors = {_stored_name(name): tensor for name, tensor in networks.state_dict().items()}
    for number, optimiser in enumerate(optimisers):
        for index, moments in optimiser.state_dict()["state"].items():
            tensors |= {f"optimiser{number}.{index}.{key}": moments[key] for key in moments}
    return {name: tensor.cpu().numpy().copy() for name, tensor in tensors.items()}


def restore_state(state: Arrays, networks: nn.Module, *optimisers: torch.optim.Optimizer) -> None:
    """Invert `state_to_arrays`. Raises KeyError or RuntimeError if the networks have changed."""
    names = networks.state_dict()
    networks.load_state_dict({name: torch.tensor(state[_stored_name(name)]) for name in names})
    for number, optimiser in enumerate(optimisers):
        moments: dict[int, dict[str, Tensor]] = {}
        for name, array in take_group(state, f"optimiser{number}").items():
            index, key = name.split(".")
            moments.setdefault(int(index), {})[key] = torch.tensor(array)
        optimiser.load_state_dict(optimiser.state_dict() | {"state": moments})


def _stored_name(name: str) -> str:
    """Return a parameter's key in checkpoints, whose format calls an image encoder "eyes"."""
    return name.replace(".encoder.", ".eyes.")
