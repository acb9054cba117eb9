"""The best values and how sure they are, from the misses and their slopes.

Joints are taken to be alike until the data shows otherwise: how far each key's values spread
is itself chosen by the evidence. So an idle joint gets the others' value, and a worn one its own.
"""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import lsq_linear

from sim2real_ros.robot.signals import Vector
from sim2real_ros.sim.site import PER_JOINT_KEYS
from sim2real_ros.tools.identify.parameters import FitParameters

# How far a key's values may spread over the joints, in typical gaps. The first means not at all.
_SPREADS = np.array([1e-4, 0.03, 0.1, 0.3, 1.0, 3.0])
# Joints are told apart only if that makes the data e to this power more likely.
_CONVINCING = 3.0
# With no data, a value lies within about this many typical gaps of the model's.
_VAGUE = 5.0


@dataclass(frozen=True)
class Posterior:
    """`shared` are the keys of which one value serves all joints."""

    values: Vector
    covariance: Vector
    shared: frozenset[str]


def solve_posterior(
    unknowns: FitParameters, values: Vector, misses: Vector, slopes: Vector, weights: Vector
) -> Posterior:
    """`misses` and `weights` are (windows, ...), and `slopes` has one more axis, of unknowns."""
    sizes = unknowns.sharing @ [np.median(unknowns.typical[x]) for x in unknowns.indices.values()]
    roots = np.sqrt(weights).reshape(len(misses), -1)
    design = slopes.reshape(*roots.shape, -1) * roots[..., None] * sizes
    offset = (values - unknowns.nominal) / sizes
    wanted = design @ offset - misses.reshape(roots.shape) * roots
    normals = design.transpose(0, 2, 1) @ design
    pulls = (wanted[:, None] @ design)[:, 0]
    worth = _worth(normals, pulls, float(np.mean(weights * misses**2)))
    normals, pulls = worth * normals, worth * pulls
    spreads = _likeliest_spreads(unknowns, normals.sum(axis=0), pulls.sum(axis=0))
    precision = normals.sum(axis=0) + _prior(unknowns, spreads)
    root = np.linalg.cholesky(precision).T
    bounds = [(each - unknowns.nominal) / sizes for each in (unknowns.lower, unknowns.upper)]
    best = lsq_linear(root, np.linalg.solve(root.T, pulls.sum(axis=0)), bounds, method="bvls").x
    expected, observed = np.linalg.inv(precision), _jackknife(precision, normals, pulls)
    widening = np.sqrt(np.maximum(np.diag(observed) / np.diag(expected), 1)) * sizes
    shared = frozenset(key for key, spread in spreads.items() if spread == _SPREADS[0])
    found = np.clip(unknowns.nominal + best * sizes, unknowns.lower, unknowns.upper)
    return Posterior(found, expected * np.outer(widening, widening), shared)


def _jackknife(precision: Vector, normals: Vector, pulls: Vector) -> Vector:
    """The covariance that shows when each window in turn is left out."""
    without = np.linalg.solve(precision - normals, (pulls.sum(axis=0) - pulls)[..., None])[..., 0]
    return np.atleast_2d(np.cov(without.T, bias=True)) * (len(normals) - 1)


def _worth(normals: Vector, pulls: Vector, variance: float) -> float:
    """What one miss counts for. Those of a window go together, and say less than they seem to."""
    variance = max(variance, 1e-6)
    precision = normals.sum(axis=0) / variance + np.eye(pulls.shape[1]) / _VAGUE**2
    observed = np.diag(_jackknife(precision, normals / variance, pulls / variance))
    return 1 / variance / max(float(np.median(observed / np.diag(np.linalg.inv(precision)))), 1.0)


def _prior(unknowns: FitParameters, spreads: dict[str, float]) -> Vector:
    precision = np.zeros((len(unknowns.keys),) * 2)
    for key, own in unknowns.indices.items():
        mean = np.full((len(own),) * 2, 1 / len(own))
        apart = (np.eye(len(own)) - mean) / spreads.get(key, 1.0) ** 2
        precision[np.ix_(own, own)] = apart + mean / len(own) / _VAGUE**2
    return precision


def _likeliest_spreads(unknowns: FitParameters, normal: Vector, pull: Vector) -> dict[str, float]:
    def evidence(spreads: dict[str, float]) -> float:
        prior = _prior(unknowns, spreads)
        volume = np.linalg.slogdet(prior)[1] - np.linalg.slogdet(normal + prior)[1]
        apart = sum(each > _SPREADS[0] for each in spreads.values())
        return (pull @ np.linalg.solve(normal + prior, pull) + volume) / 2 - _CONVINCING * apart

    spreads = dict.fromkeys(PER_JOINT_KEYS, 1.0)
    for key in PER_JOINT_KEYS * 3:
        spreads = max((spreads | {key: float(each)} for each in _SPREADS), key=evidence)
    return spreads
