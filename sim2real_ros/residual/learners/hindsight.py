"""Learning where the hole is from the robot's own successes.

A successful attempt ends in the hole, and the encoders say where that was. Every earlier image
of the attempt thereby gets a label: the offset from the tool, at that moment, to that place.
"""

import copy
from collections import deque
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray

from sim2real_ros.residual.actor import UNIT
from sim2real_ros.residual.experience import Arrival, Experience, Sighting
from sim2real_ros.residual.learners.network import Network
from sim2real_ros.residual.view import standardise
from sim2real_ros.residual.weights import Weights
from sim2real_ros.robot.signals import Pixels, Vector

# The same pace live and in lock-step, well within what one core makes.
UPDATES_PER_SECOND = 20
_BATCH = 32
_LEARNING_RATE = 3e-3
# What is published is a running average of the trained weights, which is steadier.
_AVERAGING = 0.02
_MAX_ATTEMPTS = 400
_MAX_SIGHTINGS = 240
# Weights are judged on this many recent successes, each scored before it was learned from.
_EVIDENCE = 4
# A search yields a hundred images at one height. They share one layer's chance of being drawn.
_LAYER = 0.002


@dataclass(frozen=True)
class _Success:
    views: Pixels
    heights: NDArray[np.float32]
    offsets: NDArray[np.float32]
    chances: Vector


class HindsightLearner:
    def __init__(self, base: str, seed: int, start: Weights | None = None) -> None:
        torch.set_num_threads(1)
        torch.manual_seed(seed)
        self._rng = np.random.default_rng(seed)
        self._base = base
        self._network = Network()
        if start:
            self._network.restore(start.parameters)
        self._average = copy.deepcopy(self._network)
        self._optimiser = torch.optim.Adam(self._network.parameters(), _LEARNING_RATE)
        self._pending: deque[Sighting] = deque(maxlen=_MAX_SIGHTINGS)
        self._successes: deque[_Success] = deque(maxlen=_MAX_ATTEMPTS)
        self._errors: deque[tuple[float, float]] = deque(maxlen=_EVIDENCE)
        self.version = start.version if start else 0
        self.labelled = 0
        self.updates = 0

    @property
    def errors(self) -> tuple[float, float] | None:
        """Recent held-out misses of the hole in m: the network's, and the uncorrected goal's."""
        if len(self._errors) < _EVIDENCE:
            return None
        learned, uncorrected = np.mean(self._errors, axis=0)
        return float(learned), float(uncorrected)

    def hear(self, experience: Experience) -> Weights | None:
        """Gives new weights after a success, if they beat the uncorrected goal on unseen ones."""
        if self._pending and self._pending[-1].attempt != experience.attempt:
            self._pending.clear()
        if isinstance(experience, Sighting):
            self._pending.append(experience)
            return None
        if not self._pending:
            return None
        success = self._label(experience)
        self._errors.append((self._miss(success), float(np.hypot(*experience.position[:2]))))
        self._successes.append(success)
        self.labelled += 1
        errors = self.errors
        if errors is None or not errors[0] < errors[1]:
            return None
        self.version += 1
        return Weights(self.version, self._base, self._average.export())

    def update(self) -> None:
        """One gradient step; nothing before the first success."""
        if not self._successes:
            return
        drawn = [self._successes[i] for i in self._rng.integers(len(self._successes), size=_BATCH)]
        rows = [(s, int(np.searchsorted(s.chances, self._rng.random()))) for s in drawn]
        views = standardise(np.stack([success.views[row] for success, row in rows]))
        heights = np.stack([success.heights[row] for success, row in rows])
        offsets = np.stack([success.offsets[row] for success, row in rows])
        predicted = self._network(torch.from_numpy(views), torch.from_numpy(heights))
        loss = torch.nn.functional.smooth_l1_loss(predicted, torch.from_numpy(offsets), beta=0.05)
        self._optimiser.zero_grad()
        loss.backward()
        self._optimiser.step()
        with torch.no_grad():
            pairs = zip(self._average.parameters(), self._network.parameters(), strict=True)
            for average, trained in pairs:
                average.lerp_(trained, _AVERAGING)
        self.updates += 1

    def _label(self, arrival: Arrival) -> _Success:
        tools = np.stack([sighting.tool for sighting in self._pending])
        views = np.stack([sighting.view for sighting in self._pending])
        self._pending.clear()
        to_hole = arrival.position - tools[:, :3, 3]
        # Sideways only, level with the tool, which is how the corrector reads the answer.
        to_hole[:, 2] = 0
        offsets = np.einsum("nij,ni->nj", tools[:, :3, :2], to_hole)
        heights = -tools[:, 2, 3:]
        _, layer, crowd = np.unique(
            heights[:, 0] // _LAYER, return_inverse=True, return_counts=True
        )
        chances = np.cumsum(1 / crowd[layer])
        scaled = [(values / UNIT).astype(np.float32) for values in (heights, offsets)]
        return _Success(views, scaled[0], scaled[1], chances / chances[-1])

    @torch.no_grad()
    def _miss(self, success: _Success) -> float:
        views, heights = map(torch.from_numpy, (standardise(success.views), success.heights))
        misses = np.linalg.norm(self._average(views, heights).numpy() - success.offsets, axis=1)
        return float(misses @ np.diff(success.chances, prepend=0) * UNIT)
