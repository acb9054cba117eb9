"""The PyTorch layers that the learners share, their ONNX twins, and their state as arrays."""

from collections.abc import Iterable

import numpy as np
import torch
from torch import Tensor, nn

from sim2real_ros.learning.onnx_builder import OnnxGraphBuilder
from sim2real_ros.residual.serialisation import Arrays

_FLAT = 1e-3


class Standardise(nn.Module):
    """(n, side, side) to (n, 1, side, side), with each picture's brightness taken out."""

    def forward(self, views: Tensor) -> Tensor:
        values = nn.functional.layer_norm(views.float(), views.shape[1:], eps=_FLAT)
        return values[:, None].contiguous(memory_format=torch.channels_last)


class SpatialSoftmax(nn.Module):
    """Each feature map becomes the place where it is strongest, from -1 to 1 on both axes."""

    cells: Tensor

    def __init__(self, side: int) -> None:
        super().__init__()
        axis = torch.linspace(-1, 1, side)
        self.register_buffer("cells", torch.cartesian_prod(axis, axis), persistent=False)

    def forward(self, maps: Tensor) -> Tensor:
        return (maps.flatten(2).softmax(-1) @ self.cells).flatten(1)


def convolution(inputs: int, outputs: int, kernel: int, stride: int) -> nn.Conv2d:
    layer = nn.Conv2d(inputs, outputs, kernel, stride)
    # PyTorch's default is so small that the features start flat, and stay so for long.
    nn.init.kaiming_normal_(layer.weight)
    return layer


def export_layers(plan: OnnxGraphBuilder, layers: nn.Sequential, value: str) -> str:
    """Add the layers to the `plan`, applied to that value."""
    for layer in layers:
        own = [plan.parameter(each.detach().cpu().numpy()) for each in layer.parameters()]
        if isinstance(layer, nn.Conv2d):
            value = plan.node("Conv", value, *own, strides=layer.stride)
        elif isinstance(layer, nn.Linear):
            value = plan.node("Gemm", value, *own, transB=1)
        elif isinstance(layer, nn.LayerNorm):
            value = plan.node("LayerNormalization", value, *own, epsilon=layer.eps)
        elif isinstance(layer, Standardise):
            value = plan.node("Unsqueeze", value, plan.constant([1], np.int64))
            neutral = plan.constant([1]), plan.constant([0])
            value = plan.node("InstanceNormalization", value, *neutral, epsilon=_FLAT)
        elif isinstance(layer, SpatialSoftmax):
            maps = plan.node("Reshape", value, plan.constant([0, 0, -1], np.int64))
            cells = plan.constant(layer.cells.cpu().numpy())
            value = plan.node("Flatten", plan.node("MatMul", plan.node("Softmax", maps), cells))
        else:
            value = plan.node(
                {nn.ReLU: "Relu", nn.Tanh: "Tanh", nn.Flatten: "Flatten"}[type(layer)], value
            )
    return value


def adam(parameters: Iterable[Tensor], rate: float) -> torch.optim.Optimizer:
    # The fused one is far quicker on a small network, and came to the CPU with PyTorch 2.4.
    return torch.optim.Adam(parameters, rate, fused=torch.__version__ >= "2.4")


@torch.no_grad()
def polyak_update(average: nn.Module, trained: nn.Module, share: float) -> None:
    for own, other in zip(average.parameters(), trained.parameters(), strict=True):
        own.lerp_(other, share)


def state_to_arrays(networks: nn.Module, *optimisers: torch.optim.Optimizer) -> Arrays:
    tensors = dict(networks.state_dict())
    for number, optimiser in enumerate(optimisers):
        for index, moments in optimiser.state_dict()["state"].items():
            tensors |= {f"optimiser{number}.{index}.{key}": x for key, x in moments.items()}
    return {name: tensor.cpu().numpy().copy() for name, tensor in tensors.items()}


def restore_state(state: Arrays, networks: nn.Module, *optimisers: torch.optim.Optimizer) -> None:
    networks.load_state_dict({name: torch.tensor(state[name]) for name in networks.state_dict()})
    for number, optimiser in enumerate(optimisers):
        moments: dict[int, dict[str, Tensor]] = {}
        for name in (name for name in state if name.startswith(f"optimiser{number}.")):
            _, index, key = name.split(".")
            moments.setdefault(int(index), {})[key] = torch.tensor(state[name])
        optimiser.load_state_dict(optimiser.state_dict() | {"state": moments})
