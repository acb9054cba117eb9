"""The trainable twin of the actor's ONNX graph, with the same parameter names."""

import torch
from torch import Tensor, nn

from sim2real_ros.residual.actor import CONVOLUTIONS, HIDDEN, POINTS, cell_coordinates
from sim2real_ros.residual.packets import Arrays


class Network(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.conv0, self.conv1, self.conv2 = (nn.Conv2d(*layer) for layer in CONVOLUTIONS)
        self.hidden = nn.Linear(2 * POINTS + 1, HIDDEN)
        self.offset = nn.Linear(HIDDEN, 2)
        self._cells = torch.from_numpy(cell_coordinates())
        for convolution in (self.conv0, self.conv1, self.conv2):
            # The default is so small that every softmax starts flat, and stays so for long.
            nn.init.kaiming_normal_(convolution.weight)

    def forward(self, views: Tensor, heights: Tensor) -> Tensor:
        features = self.conv2(self.conv1(self.conv0(views).relu()).relu())
        points = features.flatten(2).softmax(-1) @ self._cells
        offset: Tensor = self.offset(self.hidden(torch.cat([points.flatten(1), heights], 1)).tanh())
        return offset

    def export(self) -> Arrays:
        return {name: tensor.numpy().copy() for name, tensor in self.state_dict().items()}

    def restore(self, parameters: Arrays) -> None:
        self.load_state_dict({name: torch.tensor(array) for name, array in parameters.items()})
