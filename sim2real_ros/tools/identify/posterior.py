"""The best parameters and their covariance, from the linearised residuals and a Gaussian prior.

The prior makes the joints alike until the data shows otherwise: how far each key's values spread
is chosen by the marginal likelihood. So an idle joint gets the others' value, a worn one its own.
"""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import lsq_linear

from sim2real_ros.robot.signals import Vector
from sim2real_ros.sim.site import PER_JOINT_KEYS
from sim2real_ros.tools.identify.parameters import FitParameters

# The candidates for a key's spread over the joints, in units of its scale. The first means none.
_SPREADS = np.array([1e-4, 0.03, 0.1, 0.3, 1.0, 3.0])
# Joints get separate values only if that raises the log likelihood by this much.
_MIN_LOG_EVIDENCE = 3.0
# The prior's standard deviation around the model's value, in units of the key's scale.
_PRIOR_STD = 5.0


@dataclass(frozen=True)
class Posterior:
    """A fitted vector (see `FitParameters`), its covariance, and the keys that all joints share."""

    values: Vector
    covariance: Vector
    shared: frozenset[str]


def solve_posterior(
    parameters: FitParameters, values: Vector, residuals: Vector, jacobian: Vector, weights: Vector
) -> Posterior:
    """Take one bounded Gauss-Newton step from `values`.

    `residuals` and `weights` are (windows, ...). `jacobian` has one more axis, of parameters.
    """
    scale, nominal = parameters.sharing @ parameters.key_scale, parameters.nominal
    root_weights = np.sqrt(weights).reshape(len(residuals), -1)
    design = jacobian.reshape(*root_weights.shape, -1) * root_weights[..., None] * scale
    offset = (values - nominal) / scale
    target = design @ offset - residuals.reshape(root_weights.shape) * root_weights
    # Each window's normal equations: `normals @ x = gradients`, with x in units of `scale`.
    normals = design.transpose(0, 2, 1) @ design
    gradients = (target[:, None] @ design)[:, 0]
    weight = _residual_weight(normals, gradients, float(np.mean(weights * residuals**2)))
    normals, gradients = weight * normals, weight * gradients
    normal, gradient = normals.sum(axis=0), gradients.sum(axis=0)
    spreads = _likeliest_spreads(parameters, normal, gradient)
    precision = normal + _prior_precision(parameters, spreads)
    root = np.linalg.cholesky(precision).T
    bounds = [(bound - nominal) / scale for bound in (parameters.lower, parameters.upper)]
    best = lsq_linear(root, np.linalg.solve(root.T, gradient), bounds, method="bvls").x
    expected, observed = np.linalg.inv(precision), _jackknife(precision, normals, gradients)
    widening = np.sqrt(np.maximum(np.diag(observed) / np.diag(expected), 1)) * scale
    shared = frozenset(key for key, spread in spreads.items() if spread == _SPREADS[0])
    fitted = np.clip(nominal + best * scale, parameters.lower, parameters.upper)
    return Posterior(fitted, expected * np.outer(widening, widening), shared)


def _jackknife(precision: Vector, normals: Vector, gradients: Vector) -> Vector:
    """Estimate the covariance by leaving out each window in turn."""
    others = (gradients.sum(axis=0) - gradients)[..., None]
    solutions = np.linalg.solve(precision - normals, others)[..., 0]
    return np.atleast_2d(np.cov(solutions.T, bias=True)) * (len(normals) - 1)


def _residual_weight(normals: Vector, gradients: Vector, variance: float) -> float:
    """Return 1 / variance, reduced because the residuals within a window are correlated."""
    variance = max(variance, 1e-6)
    precision = normals.sum(axis=0) / variance + np.eye(gradients.shape[1]) / _PRIOR_STD**2
    observed = np.diag(_jackknife(precision, normals / variance, gradients / variance))
    return 1 / variance / max(float(np.median(observed / np.diag(np.linalg.inv(precision)))), 1.0)


def _prior_precision(parameters: FitParameters, spreads: dict[str, float]) -> Vector:
    precision = np.zeros((len(parameters.keys),) * 2)
    for key, indices in parameters.indices.items():
        count = len(indices)
        mean = np.full((count, count), 1 / count)
        deviations = (np.eye(count) - mean) / spreads.get(key, 1.0) ** 2
        precision[np.ix_(indices, indices)] = deviations + mean / count / _PRIOR_STD**2
    return precision


def _likeliest_spreads(
    parameters: FitParameters, normal: Vector, gradient: Vector
) -> dict[str, float]:
    """Choose each per-joint key's spread, by coordinate ascent on the marginal likelihood."""

    def log_evidence(spreads: dict[str, float]) -> float:
        prior = _prior_precision(parameters, spreads)
        volume = np.linalg.slogdet(prior)[1] - np.linalg.slogdet(normal + prior)[1]
        penalty = _MIN_LOG_EVIDENCE * sum(spread > _SPREADS[0] for spread in spreads.values())
        return (gradient @ np.linalg.solve(normal + prior, gradient) + volume) / 2 - penalty

    spreads = dict.fromkeys(PER_JOINT_KEYS, 1.0)
    for key in PER_JOINT_KEYS * 3:
        spreads = max((spreads | {key: float(spread)} for spread in _SPREADS), key=log_evidence)
    return spreads
