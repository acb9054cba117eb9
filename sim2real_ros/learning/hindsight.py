"""Learning where the goal is from the robot's own successes.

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

from sim2real_ros.latency.image_sync import VIEW_SIDE
from sim2real_ros.learning import networks
from sim2real_ros.learning.learner import Learner
from sim2real_ros.learning.onnx_builder import OnnxGraphBuilder
from sim2real_ros.residual.actor import GOAL_OUTPUT, Actor
from sim2real_ros.residual.experience import Episode
from sim2real_ros.residual.serialisation import Arrays
from sim2real_ros.robot.signals import Pixels, Vector

_BATCH, _LEARNING_RATE = 32, 3e-3
# Half of a batch is of the first few views of an attempt, where the tool is furthest off.
_EARLY = 5
# Beside the position's error, the weights of that in a turn between two views, and in a yaw.
_TURNS, _YAWS = 0.5, 0.01
_PATCHES, _LARGEST_PATCH = 4, 13
_POINTS, _HIDDEN = 16, 64
# What is offered is a running average of the trained weights, which is steadier.
_AVERAGING = 0.02
_MAX_ATTEMPTS, _MAX_VIEWS = 400, 50
# A search yields a hundred images at one height. They share one layer's chance of being drawn.
_LAYER = 0.002
# The network's units of x, y and yaw, in m and rad.
_UNITS = np.array([0.01, 0.01, 0.15])
# In an error, a turn counts as the shift that it gives a point this far out, in m.
_ARM = 0.004
# Any yaw within the play succeeds, so labels alone would let it drift. Each keeps this share of
# its turn from the cell's estimate.
_TURN_KEPT = 0.8


@dataclass(frozen=True)
class _Success:
    """`rows` are its steps that had a new view, and `chances` how often each is drawn."""

    rows: np.ndarray
    views: Pixels
    tools: Vector
    offsets: Vector
    chances: Vector


class _Network(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.eyes = nn.Sequential(
            networks.Standardise(),
            *(networks.convolution(1, 8, 5, 2), nn.ReLU()),
            *(networks.convolution(8, 16, 3, 1), nn.ReLU()),
            networks.convolution(16, _POINTS, 3, 1),
            networks.SpatialSoftmax(18),
        )
        self.head = nn.Sequential(
            nn.Linear(2 * _POINTS + 1, _HIDDEN), nn.Tanh(), nn.Linear(_HIDDEN, 3)
        )

    def forward(self, views: Tensor, tools: Tensor) -> Tensor:
        """Of the tool's pose it gets the height alone: the rest would give the estimate away."""
        return self.head(torch.cat([self.eyes(views), tools[:, 2:3] / _UNITS[0]], 1))


class HindsightLearner(Learner):
    def __init__(self, example: Episode, seed: int, device: str) -> None:
        super().__init__(example, seed, device)
        torch.manual_seed(seed)
        self._rng = np.random.default_rng(seed)
        self._network = _Network().to(device)
        self._average = copy.deepcopy(self._network)
        self._networks = nn.ModuleList([self._network, self._average])
        self._optimiser = networks.adam(self._network.parameters(), _LEARNING_RATE)
        self._successes: deque[_Success] = deque(maxlen=_MAX_ATTEMPTS)

    def hear(self, episode: Episode) -> None:
        if success := _label(episode):
            self._successes.append(success)

    def update(self) -> None:
        if not self._successes:
            return
        rng, successes = self._rng, self._successes
        drawn = [successes[i] for i in rng.integers(len(successes), size=_BATCH // 2)]
        rows = [(x, x.chances.cumsum()[:-1].searchsorted(rng.random())) for x in drawn]
        rows += [(x, rng.integers(min(len(x.rows), _EARLY))) for x in drawn]
        parts = [(x.views[row], x.tools[row], x.offsets[row] / _UNITS) for x, row in rows]
        views, tools, offsets = (np.array(each, np.float32) for each in zip(*parts, strict=True))
        _smudge(views, rng)
        seen, placed, wanted = (
            torch.tensor(x, device=self.device) for x in (views, tools, offsets)
        )
        missed = self._network(seen, placed) - wanted
        # Where an attempt ended says little of the yaw. The encoders know exactly how far the
        # tool turned between two views of it, so that is what the yaw is mostly learned from.
        turned = torch.sub(*missed[:, 2].chunk(2))
        loss = _loss(missed[:, :2]) + _TURNS * _loss(turned) + _YAWS * _loss(missed[:, 2])
        self._optimiser.zero_grad()
        loss.backward()
        self._optimiser.step()
        networks.polyak_update(self._average, self._network, _AVERAGING)

    def actor(self) -> Actor:
        plan = OnnxGraphBuilder()
        points = networks.export_layers(
            plan, self._average.eyes, plan.input("view", (VIEW_SIDE, VIEW_SIDE))
        )
        height = plan.node(
            "MatMul", plan.input("tool", (6,)), plan.constant(np.eye(6)[:, 2:3] / _UNITS[0])
        )
        offset = networks.export_layers(
            plan, self._average.head, plan.node("Concat", points, height, axis=1)
        )
        return plan.build_actor(plan.node("Mul", offset, plan.constant(_UNITS)), GOAL_OUTPUT, 3)

    def error(self, episode: Episode, outputs: Vector | None) -> float | None:
        """By how much the goal is missed, in m."""
        if (success := _label(episode)) is None:
            return None
        if outputs is None:
            return float(np.linalg.norm(episode.ending["tool"][[0, 1, 5]] * [1, 1, _ARM]))
        misses = (outputs[success.rows] - success.offsets) * [1, 1, _ARM]
        return float(np.linalg.norm(misses, axis=1) @ success.chances)

    def state(self) -> Arrays:
        return networks.state_to_arrays(self._networks, self._optimiser)

    def restore(self, state: Arrays) -> None:
        networks.restore_state(state, self._networks, self._optimiser)


def _loss(missed: Tensor) -> Tensor:
    return nn.functional.smooth_l1_loss(missed, torch.zeros_like(missed), beta=0.05)


def _smudge(views: np.ndarray, rng: np.random.Generator) -> None:
    """Lighter and darker patches, so that no attempt is known by the marks around its part."""
    count = (len(views), _PATCHES)
    corners, sizes = (
        rng.integers(VIEW_SIDE, size=(*count, 2)),
        rng.integers(2, _LARGEST_PATCH, size=(*count, 2)),
    )
    factors = rng.uniform(0.3, 1.4, count)
    for (view, patch), factor in np.ndenumerate(factors):
        (top, left), (rows, columns) = corners[view, patch], sizes[view, patch]
        views[view, top : top + rows, left : left + columns] *= factor


def _label(episode: Episode) -> _Success | None:
    rows = np.flatnonzero(episode["fresh"])
    if not (episode.success and len(rows)):
        return None
    chances = _chances(episode["tool"][rows, 2])
    rows = rows[np.sort(np.argsort(-chances, kind="stable")[:_MAX_VIEWS])]
    tools, arrival = episode["tool"][rows], episode.ending["tool"]
    # Sideways only, level with the tool, which is how the corrector reads the answer.
    to_goal = (arrival[:3] - tools[:, :3]) * [1, 1, 0]
    offsets = np.array([way @ pin.exp3(tool[3:]) for way, tool in zip(to_goal, tools, strict=True)])
    offsets[:, 2] = _TURN_KEPT * arrival[5] - tools[:, 5]
    return _Success(rows, episode["view"][rows], tools, offsets, _chances(tools[:, 2]))


def _chances(heights: Vector) -> Vector:
    _, layer, crowd = np.unique(heights // _LAYER, return_inverse=True, return_counts=True)
    return 1 / crowd[layer] / len(crowd)
