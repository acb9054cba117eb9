"""Learns where the true goal is, from the robot's own successes.

A successful attempt ends at the true goal, and the encoders say where that was. Every earlier image
of the attempt thereby gets a label: the offset from the tool, at that moment, to that pose.
"""

import copy
from collections import deque
from dataclasses import dataclass

import numpy as np
import pinocchio as pin
import torch
from torch import Tensor, nn
from typing_extensions import override

from sim2real_ros.latency.image_sync import VIEW_SIDE
from sim2real_ros.learning import networks
from sim2real_ros.learning.learner import Learner
from sim2real_ros.learning.onnx_builder import OnnxGraphBuilder
from sim2real_ros.residual.actor import Actor
from sim2real_ros.residual.experience import Episode
from sim2real_ros.residual.registry import GOAL_OUTPUT
from sim2real_ros.residual.serialisation import Arrays
from sim2real_ros.robot.signals import Pixels, Vector

_BATCH_SIZE = 32
_LEARNING_RATE = 3e-3
_EARLY_VIEWS = 5  # half a batch comes from an attempt's first views, where the tool is furthest off
_TURN_LOSS_WEIGHT = 0.5
_YAW_LOSS_WEIGHT = 0.01
_PATCHES = 4
_MAX_PATCH_PIXELS = 13
_KEYPOINTS = 16
_HIDDEN_UNITS = 64
_POLYAK_RATE = 0.02  # the actor is a running average of the trained weights, which is steadier
_MAX_ATTEMPTS = 400
_MAX_VIEWS = 50  # of one attempt
_HEIGHT_BIN_METRES = 0.002
_OUTPUT_UNITS = np.array([0.01, 0.01, 0.15])  # of x (m), y (m) and yaw (rad)
_YAW_LEVER_METRES = 0.004  # in an error, a yaw counts as the shift of a point at this radius
_YAW_SHRINKAGE = 0.8  # any yaw in the clearance succeeds, so unshrunk labels would drift


@dataclass(frozen=True)
class _LabelledAttempt:
    """The steps (`rows`) of a success that had a new image, and for each its label (`offsets`)."""

    rows: np.ndarray
    views: Pixels
    tools: Vector
    offsets: Vector
    probabilities: Vector


class _Network(nn.Module):
    """Maps images and tool poses to the goal's offset: x, y and yaw, in `_OUTPUT_UNITS`."""

    def __init__(self) -> None:
        super().__init__()
        self.encoder = nn.Sequential(
            networks.Standardise(),
            *(networks.convolution(1, 8, 5, 2), nn.ReLU()),
            *(networks.convolution(8, 16, 3, 1), nn.ReLU()),
            networks.convolution(16, _KEYPOINTS, 3, 1),
            networks.SpatialSoftmax(18),
        )
        self.head = nn.Sequential(
            nn.Linear(2 * _KEYPOINTS + 1, _HIDDEN_UNITS), nn.Tanh(), nn.Linear(_HIDDEN_UNITS, 3)
        )

    def forward(self, views: Tensor, tools: Tensor) -> Tensor:
        """Use only the tool's height: the rest of its pose would leak the goal's estimate."""
        return self.head(torch.cat([self.encoder(views), tools[:, 2:3] / _OUTPUT_UNITS[0]], 1))


class HindsightLearner(Learner):
    """Trains a small CNN by regression, from a wrist image to the offset of the true goal.

    Its error is the mean distance (m) by which the goal is missed.
    """

    def __init__(self, example: Episode, seed: int, device: str) -> None:
        super().__init__(example, seed, device)
        torch.manual_seed(seed)
        self._rng = np.random.default_rng(seed)
        self._network = _Network().to(device)
        self._average = copy.deepcopy(self._network)
        self._networks = nn.ModuleList([self._network, self._average])
        self._optimiser = networks.adam(self._network.parameters(), _LEARNING_RATE)
        self._attempts: deque[_LabelledAttempt] = deque(maxlen=_MAX_ATTEMPTS)

    @override
    def hear(self, episode: Episode) -> None:
        if attempt := _label(episode):
            self._attempts.append(attempt)

    @override
    def update(self) -> None:
        if not self._attempts:
            return
        views, tools, labels = (torch.tensor(part, device=self.device) for part in self._sample())
        errors = self._network(views, tools) - labels
        # Where an attempt ended says little of the yaw. The encoders give exactly how far the
        # tool turned between two of its images, so the yaw is mostly learned from that.
        turn_errors = torch.sub(*errors[:, 2].chunk(2))
        loss = _loss(errors[:, :2]) + _TURN_LOSS_WEIGHT * _loss(turn_errors)
        loss = loss + _YAW_LOSS_WEIGHT * _loss(errors[:, 2])
        self._optimiser.zero_grad()
        loss.backward()
        self._optimiser.step()
        networks.polyak_update(self._average, self._network, _POLYAK_RATE)

    @override
    def actor(self) -> Actor:
        graph, network = OnnxGraphBuilder(), self._average
        view = graph.input("view", (VIEW_SIDE, VIEW_SIDE))
        keypoints = networks.export_layers(graph, network.encoder, view)
        take_height = graph.constant(np.eye(6)[:, 2:3] / _OUTPUT_UNITS[0])
        height = graph.node("MatMul", graph.input("tool", (6,)), take_height)
        features = graph.node("Concat", keypoints, height, axis=1)
        output = networks.export_layers(graph, network.head, features)
        offset = graph.node("Mul", output, graph.constant(_OUTPUT_UNITS))
        return graph.build_actor(offset, GOAL_OUTPUT, 3)

    @override
    def error(self, episode: Episode, outputs: Vector | None) -> float | None:
        if (attempt := _label(episode)) is None:
            return None
        to_metres = [1, 1, _YAW_LEVER_METRES]
        if outputs is None:
            return float(np.linalg.norm(episode.ending["tool"][[0, 1, 5]] * to_metres))
        errors = (outputs[attempt.rows] - attempt.offsets) * to_metres
        return float(np.linalg.norm(errors, axis=1) @ attempt.probabilities)

    @override
    def state(self) -> Arrays:
        return networks.state_to_arrays(self._networks, self._optimiser)

    @override
    def restore(self, state: Arrays) -> None:
        networks.restore_state(state, self._networks, self._optimiser)

    def _sample(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Draw views, tool poses and labels. Both halves come from the same attempts, in order."""
        rng, attempts = self._rng, self._attempts
        drawn = [attempts[i] for i in rng.integers(len(attempts), size=_BATCH_SIZE // 2)]
        rows = [(a, a.probabilities.cumsum()[:-1].searchsorted(rng.random())) for a in drawn]
        rows += [(a, rng.integers(min(len(a.rows), _EARLY_VIEWS))) for a in drawn]
        samples = [(a.views[row], a.tools[row], a.offsets[row] / _OUTPUT_UNITS) for a, row in rows]
        views, tools, labels = (np.array(part, np.float32) for part in zip(*samples, strict=True))
        _augment(views, rng)
        return views, tools, labels


def _loss(errors: Tensor) -> Tensor:
    return nn.functional.smooth_l1_loss(errors, torch.zeros_like(errors), beta=0.05)


def _augment(views: np.ndarray, rng: np.random.Generator) -> None:
    """Lighten and darken random patches, so that no attempt is recognised by its part's marks."""
    shape = (len(views), _PATCHES)
    corners = rng.integers(VIEW_SIDE, size=(*shape, 2))
    sizes = rng.integers(2, _MAX_PATCH_PIXELS, size=(*shape, 2))
    for (view, patch), factor in np.ndenumerate(rng.uniform(0.3, 1.4, shape)):
        (top, left), (rows, columns) = corners[view, patch], sizes[view, patch]
        views[view, top : top + rows, left : left + columns] *= factor


def _label(episode: Episode) -> _LabelledAttempt | None:
    rows = np.flatnonzero(episode["fresh"])
    if not (episode.success and len(rows)):
        return None
    probabilities = _balance_heights(episode["tool"][rows, 2])
    rows = rows[np.sort(np.argsort(-probabilities, kind="stable")[:_MAX_VIEWS])]
    tools, final = episode["tool"][rows], episode.ending["tool"]
    # Sideways only, and in the tool's axes, which is how TaskResidual reads the output.
    to_goal = (final[:3] - tools[:, :3]) * [1, 1, 0]
    offsets = np.array([way @ pin.exp3(tool[3:]) for way, tool in zip(to_goal, tools, strict=True)])
    offsets[:, 2] = _YAW_SHRINKAGE * final[5] - tools[:, 5]
    views = episode["view"][rows]
    return _LabelledAttempt(rows, views, tools, offsets, _balance_heights(tools[:, 2]))


def _balance_heights(heights: Vector) -> Vector:
    """Give each bin of height the same probability, since a search yields many images at one."""
    _, bins, sizes = np.unique(
        heights // _HEIGHT_BIN_METRES, return_inverse=True, return_counts=True
    )
    return 1 / sizes[bins] / len(sizes)
