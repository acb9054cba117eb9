"""Learning the torque that the real joints lack, by robust least squares.

Each step says what the servos were asked for, and what the nominal robot would have needed for the
motion that followed. The difference is put down to weak motors, friction, damping and a load.
"""

from collections import deque

import numpy as np

from sim2real_ros.learning.learner import Learner
from sim2real_ros.learning.onnx_builder import OnnxGraphBuilder
from sim2real_ros.residual.actor import TORQUE_OUTPUT, Actor
from sim2real_ros.residual.experience import Episode
from sim2real_ros.residual.serialisation import Arrays
from sim2real_ros.residual.torque_error import LOAD_PARAMETERS
from sim2real_ros.robot.signals import Vector

# Each joint has a factor for each of these, and a constant. The errors of timing get factors too,
# only so that they do not pass for anything else.
_SIGNALS, _ERRORS = ("needed", "velocity", "sliding"), ("timing", "lag")
_OWN = len(_SIGNALS) + len(_ERRORS) + 1
_FEWEST_STEPS, _PASSES = 100, 4
# A step counts for half once it misses by so many times its joint's usual miss.
_OUTLIER = 2.5
# Noise in a signal passes for a negative factor. So a factor stays near zero until its signal is
# this many times as strong as all that is unexplained.
_CAUTION = 3.0
# Of what the steps cannot tell apart, the constant gets the least: it holds nowhere else.
_RIDGE = np.array([1e-4, 1e-3, 1e-3, 1e-4, 1e-4, 0.05])
# No miss (rad) is taken to be smaller than this.
_FINEST = 1e-4


class TrackingLearner(Learner):
    updates_per_second, keeps, margin = 0.5, 1500, 0.1

    def __init__(self, example: Episode, seed: int, device: str) -> None:
        super().__init__(example, seed, device)
        self._joints = example["needed"].shape[1]
        self._episodes: deque[Episode] = deque()
        self._factors: Vector | None = None

    def hear(self, episode: Episode) -> None:
        self._episodes.append(episode)
        while sum(map(len, self._episodes)) - len(self._episodes[0]) >= self.keeps:
            self._episodes.popleft()

    def update(self) -> None:
        if sum(map(len, self._episodes)) < _FEWEST_STEPS:
            return
        newest = self._episodes[-1]
        steps = {name: np.concatenate([x[name] for x in self._episodes]) for name in newest.steps}
        design, lacking, usable = (
            self._design(steps),
            steps["asked"] - steps["needed"],
            steps["usable"],
        )
        factors, finest = np.zeros(design.shape[2]), _FINEST * newest.ending["stiffness"]
        for _ in range(_PASSES):
            miss = np.abs(lacking - design @ factors)
            usual = np.maximum(
                [
                    np.median(x[ok]) if ok.any() else 0
                    for x, ok in zip(miss.T, usable.T, strict=True)
                ],
                finest,
            )
            weights = usable / (usual**2 + (miss / _OUTLIER) ** 2)
            rows = design.reshape(-1, len(factors))
            weighted = rows.T * weights.ravel()
            normal = weighted @ rows
            penalty = self._penalty(np.diag(normal), usable.sum(axis=0), newest.ending["damping"])
            factors = np.linalg.solve(normal + np.diag(penalty), weighted @ lacking.ravel())
        self._factors = factors

    def actor(self) -> Actor | None:
        if self._factors is None:
            return None
        plan, joints = OnnxGraphBuilder(), self._joints
        own = self._factors[:-LOAD_PARAMETERS].reshape(joints, _OWN).T
        load = plan.input("load", (joints, LOAD_PARAMETERS))
        terms = [
            plan.node("MatMul", load, plan.parameter(self._factors[-LOAD_PARAMETERS:])),
            plan.parameter(own[-1]),
        ]
        terms += [
            plan.node("Mul", plan.input(name, (joints,)), plan.parameter(factor))
            for name, factor in zip(_SIGNALS, own, strict=False)
        ]
        return plan.build_actor(plan.node("Sum", *terms), TORQUE_OUTPUT, joints)

    def error(self, episode: Episode, outputs: Vector | None) -> float:
        """The mean miss, as the change of target (rad) that would have mended it."""
        miss = episode["asked"] - episode["needed"] - (0 if outputs is None else outputs)
        if self._factors is not None:
            # No actor can mend these, and they would hide what one does.
            own = self._factors[:-LOAD_PARAMETERS].reshape(self._joints, _OWN).T[len(_SIGNALS) : -1]
            miss -= sum(factor * episode[name] for name, factor in zip(_ERRORS, own, strict=True))
        return float(np.abs(miss / episode.ending["stiffness"])[episode["usable"]].mean() + _FINEST)

    def state(self) -> Arrays:
        """It is all worked out again from the episodes."""
        return {}

    def restore(self, state: Arrays) -> None:
        self.update()

    def _design(self, steps: Arrays) -> Vector:
        """(steps, joints, factors)."""
        own = np.stack(
            [*(steps[x] for x in (*_SIGNALS, *_ERRORS)), np.ones_like(steps["needed"])], 2
        )
        apart = np.eye(self._joints)[:, :, None] * own[:, :, None, :]
        return np.concatenate([apart.reshape(*own.shape[:2], -1), steps["load"]], axis=2)

    def _penalty(self, strength: Vector, steps: Vector, damping: Vector) -> Vector:
        own = strength[:-LOAD_PARAMETERS].reshape(self._joints, _OWN) * _RIDGE
        own[:, 0] += _CAUTION**2 * steps
        own[:, 1] += _CAUTION**2 * steps / np.maximum(damping, 1e-3) ** 2
        return np.concatenate([own.ravel(), _RIDGE[0] * strength[-LOAD_PARAMETERS:]]) + 1e-6
