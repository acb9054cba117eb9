"""Learns the torque that the real joints lack, by iteratively reweighted least squares.

Each step says what the servos were asked for, and what the nominal robot would have needed for the
motion that followed. The difference is put down to weak motors, friction, damping and a payload.
"""

from collections import deque

import numpy as np
from typing_extensions import override

from sim2real_ros.learning.learner import Learner
from sim2real_ros.learning.onnx_builder import OnnxGraphBuilder
from sim2real_ros.residual.actor import Actor
from sim2real_ros.residual.experience import Episode
from sim2real_ros.residual.registry import TORQUE_OUTPUT
from sim2real_ros.residual.serialisation import Arrays
from sim2real_ros.residual.torque_error import LOAD_PARAMETERS
from sim2real_ros.robot.signals import Vector

_REGRESSORS = ("needed", "velocity", "sliding")
_NUISANCES = ("timing", "lag")  # fitted only to keep timing errors out of the other factors
# For those five and a constant. The constant is penalised most, as it holds in no other pose.
_RIDGE = np.array([1e-4, 1e-3, 1e-3, 1e-4, 1e-4, 0.05])
_MIN_STEPS = 100
_REWEIGHTING_PASSES = 4
_OUTLIER_RATIO = 2.5  # a step whose error is this many times its joint's median has half the weight
_MIN_SIGNAL_TO_NOISE = 3.0  # below it a factor stays near zero, as noise mimics a negative factor
_MIN_ERROR_RADIANS = 1e-4


class TrackingLearner(Learner):
    """Fits a linear model of the missing joint torque to the newest episodes. It needs no PyTorch.

    Each joint has a factor for each regressor and nuisance, and a constant. The payload's
    parameters come last, and are shared. The error is the mean change of target (rad) that would
    have made up the torque.
    """

    updates_per_second = 0.5
    keeps = 1500
    margin = 0.1

    def __init__(self, example: Episode, seed: int, device: str) -> None:
        super().__init__(example, seed, device)
        self._joint_count = example["needed"].shape[1]
        self._episodes: deque[Episode] = deque()
        self._factors: Vector | None = None

    @override
    def hear(self, episode: Episode) -> None:
        self._episodes.append(episode)
        while sum(map(len, self._episodes)) - len(self._episodes[0]) >= self.keeps:
            self._episodes.popleft()

    @override
    def update(self) -> None:
        if sum(map(len, self._episodes)) < _MIN_STEPS:
            return
        newest = self._episodes[-1]
        steps = {name: np.concatenate([e[name] for e in self._episodes]) for name in newest.steps}
        design, usable = self._design_matrix(steps), steps["usable"]
        missing = steps["asked"] - steps["needed"]
        factors = np.zeros(design.shape[2])
        rows = design.reshape(-1, len(factors))
        for _ in range(_REWEIGHTING_PASSES):
            errors = np.abs(missing - design @ factors)
            by_joint = zip(errors.T, usable.T, strict=True)
            medians = [np.median(error[mask]) if mask.any() else 0 for error, mask in by_joint]
            usual = np.maximum(medians, _MIN_ERROR_RADIANS * newest.ending["stiffness"])
            weights = usable / (usual**2 + (errors / _OUTLIER_RATIO) ** 2)
            weighted = rows.T * weights.ravel()
            normal = weighted @ rows
            penalty = self._penalty(np.diag(normal), usable.sum(axis=0), newest.ending["damping"])
            factors = np.linalg.solve(normal + np.diag(penalty), weighted @ missing.ravel())
        self._factors = factors

    @override
    def actor(self) -> Actor | None:
        if self._factors is None:
            return None
        graph, count = OnnxGraphBuilder(), self._joint_count
        factors = self._by_joint(self._factors).T
        load = graph.input("load", (count, LOAD_PARAMETERS))
        payload = graph.node("MatMul", load, graph.parameter(self._factors[-LOAD_PARAMETERS:]))
        terms = [payload, graph.parameter(factors[-1])]
        for name, factor in zip(_REGRESSORS, factors, strict=False):
            terms.append(graph.node("Mul", graph.input(name, (count,)), graph.parameter(factor)))
        return graph.build_actor(graph.node("Sum", *terms), TORQUE_OUTPUT, count)

    @override
    def error(self, episode: Episode, outputs: Vector | None) -> float:
        errors = episode["asked"] - episode["needed"] - (0 if outputs is None else outputs)
        if self._factors is not None:
            # No actor can correct the nuisances, and they would hide what an actor does correct.
            factors = self._by_joint(self._factors).T[len(_REGRESSORS) : -1]
            errors -= sum(f * episode[name] for name, f in zip(_NUISANCES, factors, strict=True))
        radians = np.abs(errors / episode.ending["stiffness"])
        return float(radians[episode["usable"]].mean() + _MIN_ERROR_RADIANS)

    @override
    def state(self) -> Arrays:
        """Return nothing, since `restore` fits the stored episodes again."""
        return {}

    @override
    def restore(self, state: Arrays) -> None:
        self.update()

    def _by_joint(self, factors: Vector) -> Vector:
        """Drop the payload's entries, and reshape the rest to (joints, factors of a joint)."""
        return factors[:-LOAD_PARAMETERS].reshape(self._joint_count, -1)

    def _design_matrix(self, steps: Arrays) -> Vector:
        """Return (steps, joints, factors): block-diagonal by joint, then the payload's columns."""
        columns = [steps[name] for name in (*_REGRESSORS, *_NUISANCES)]
        signals = np.stack([*columns, np.ones_like(steps["needed"])], 2)
        blocks = np.eye(self._joint_count)[:, :, None] * signals[:, :, None, :]
        return np.concatenate([blocks.reshape(*signals.shape[:2], -1), steps["load"]], axis=2)

    def _penalty(self, diagonal: Vector, step_counts: Vector, damping: Vector) -> Vector:
        """Return the ridge penalty of each factor, from the normal matrix's `diagonal`."""
        penalty = self._by_joint(diagonal) * _RIDGE
        penalty[:, 0] += _MIN_SIGNAL_TO_NOISE**2 * step_counts
        penalty[:, 1] += _MIN_SIGNAL_TO_NOISE**2 * step_counts / np.maximum(damping, 1e-3) ** 2
        return np.concatenate([penalty.ravel(), _RIDGE[0] * diagonal[-LOAD_PARAMETERS:]]) + 1e-6
