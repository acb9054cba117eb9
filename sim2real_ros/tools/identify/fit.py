"""Robust least squares for a site: first with one value for all joints, then joint by joint."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import least_squares

from sim2real_ros.robot.signals import Vector
from sim2real_ros.sim.site import PER_JOINT_KEYS
from sim2real_ros.tools.identify.parameters import FitParameters
from sim2real_ros.tools.identify.posterior import Posterior, solve_posterior
from sim2real_ros.tools.identify.rollouts import Rollouts
from sim2real_ros.tools.identify.signals import Efforts
from sim2real_ros.tools.identify.windows import MAX_DELAY_S

_DELAY_GRID_S = np.arange(0, MAX_DELAY_S, 0.01) + 0.005
_OUTLIER_SCALE = 2.5  # a normalised residual of this size has half weight
_MIN_RESIDUAL_SCALE = (2e-5, 2e-3)  # of positions in rad, and of efforts in N m
_SHARED_ROUNDS = 4
_PER_JOINT_ROUNDS = 5
_STEPS_PER_ROUND = 5
_LINE_SEARCH_FRACTIONS = (1.0, 0.4, 0.15)
# A walker's derivatives are clipped at this many times the median of the windows' largest ones.
_DERIVATIVE_CLIP = 1.5
# The finite-difference step towards a heavier walker, in steps of the payload.
_HEAVIER_STEPS = 4.0
# A motor's fit is repeated if its strength differs from the median by this fraction.
_MAX_STRENGTH_DEVIATION = 0.4
# The per-joint rounds end when one removes less than this fraction of the cost.
_MIN_IMPROVEMENT = 0.03


@dataclass
class SiteFit:
    """Finds the parameter vector under which short windows of a recording are best simulated.

    Each round estimates the windows' start states and each signal's residual scale, and then holds
    them while it takes a few steps. `on_progress` is called with the fraction of the work done.
    """

    rollouts: Rollouts
    parameters: FitParameters
    on_progress: Callable[[float], None]
    _residual_scale: Vector | float = 1.0

    def run(self, efforts: Efforts | None) -> Posterior:
        """Fit all parameters. `efforts` give the first guess of the delay and motor strengths."""
        parameters = self.parameters
        values = parameters.nominal.copy()
        values[0] = efforts.delay if efforts else self._search_delay(values)
        if efforts:
            values[parameters.indices["motor_strength"]] = efforts.strengths
        values = np.clip(values, parameters.lower, parameters.upper)
        for number in range(_SHARED_ROUNDS):
            self.on_progress(0.1 + 0.3 * number / _SHARED_ROUNDS)
            values = self._shared_round(values)
        posterior = self._fit_per_joint(values)
        # A light joint can converge to a far too strong motor. Restart it from the joints' median.
        strength = posterior.values[parameters.indices["motor_strength"]]
        outliers = np.abs(strength / np.median(strength) - 1) > _MAX_STRENGTH_DEVIATION
        if not outliers.any():
            return posterior
        table = posterior.values[2:].reshape(len(PER_JOINT_KEYS), -1)
        table = np.where(outliers, np.median(table, axis=1, keepdims=True), table)
        restarted = self._fit_per_joint(np.r_[posterior.values[:2], table.ravel()])
        return min(restarted, posterior, key=lambda fit: _cost(self._residuals(fit.values)))

    def _fit_per_joint(self, values: Vector) -> Posterior:
        for number in range(_PER_JOINT_ROUNDS):
            self.on_progress(0.4 + 0.6 * number / _PER_JOINT_ROUNDS)
            posterior, cost_ratio = self._per_joint_round(values)
            values = posterior.values
            if cost_ratio > 1 - _MIN_IMPROVEMENT:
                break
        return posterior

    def _search_delay(self, values: Vector) -> float:
        """Return the delay that ranks best over all windows. A periodic gait misleads some."""
        self._begin_round(values)
        costs = []
        for delay in _DELAY_GRID_S:
            residuals = self._residuals(np.r_[delay, values[1:]])
            # Less each signal's mean, which a payload shifts more than any delay does.
            centred = residuals - residuals.mean(axis=1, keepdims=True)
            costs.append(np.log1p(centred**2).sum((1, 2)))
        ranks = np.argsort(np.argsort(costs, axis=0), axis=0)
        return float(_DELAY_GRID_S[ranks.sum(axis=1).argmin()])

    def _begin_round(self, values: Vector) -> Vector:
        """Estimate the start states and residual scales. Return the normalised residuals."""
        self.rollouts.estimate_starts(self.parameters.conditions(values))
        self._residual_scale = 1.0
        raw = self._residuals(values)
        floor = np.repeat(_MIN_RESIDUAL_SCALE, len(self.parameters.joints))[: raw.shape[2]]
        # A quantile high enough to come from the times at which a joint moves.
        self._residual_scale = np.maximum(np.quantile(np.abs(raw), 0.68, axis=(0, 1)), floor)
        return raw / self._residual_scale

    def _residuals(self, values: Vector) -> Vector:
        """Return the residuals (windows, samples, signals), divided by each signal's scale."""
        parts = self.rollouts.residuals(self.parameters.conditions(values))
        joined = np.concatenate([part for part in parts if part is not None], axis=2)
        return np.nan_to_num(joined / self._residual_scale, nan=1e6)

    def _jacobian(
        self, values: Vector, residuals: Vector, directions: Vector, steps: Vector
    ) -> Vector:
        """Return finite differences (windows, samples, signals, directions).

        `directions` is (parameters, directions), and its second column is the payload's.
        """

        def derivative(direction: Vector, size: float) -> Vector:
            step = size if (values + size * direction <= self.parameters.upper).all() else -size
            return (self._residuals(values + step * direction) - residuals) / step

        jacobian = np.stack(list(map(derivative, directions.T, steps)), axis=-1)
        if not self.parameters.floating:
            return jacobian
        # This small derivative would be lost as the difference of two noisy ones, so measure it.
        heavier = self.parameters.mass_scaling_direction(values)
        jacobian[..., 1] = derivative(heavier, _HEAVIER_STEPS * steps[1])
        # A foot that lands one step sooner is a discontinuity, which would shorten every step.
        limit = _DERIVATIVE_CLIP * np.median(np.abs(jacobian).max(axis=1), axis=0)
        jacobian = np.clip(jacobian, -limit, limit)
        components = np.linalg.lstsq(directions, heavier, rcond=None)[0]
        jacobian[..., 1] -= np.delete(jacobian, 1, axis=-1) @ np.delete(components, 1)
        return jacobian

    def _shared_round(self, values: Vector) -> Vector:
        """Fit one change of each key for all joints, so that their differences stay."""
        parameters, sharing = self.parameters, self.parameters.sharing
        first = sharing.argmax(axis=0)
        offsets = values - sharing @ values[first]
        smallest = [parameters.scale[indices].min() for indices in parameters.indices.values()]
        steps = parameters.step * np.array(smallest)
        # The solver asks for the residuals and the Jacobian at the same point.
        cache = {values[first].tobytes(): self._begin_round(values)}

        def residuals(shared: Vector) -> Vector:
            if shared.tobytes() not in cache:
                cache.clear()
                cache[shared.tobytes()] = self._residuals(sharing @ shared + offsets)
            return cache[shared.tobytes()]

        def jacobian(shared: Vector) -> Vector:
            full = self._jacobian(sharing @ shared + offsets, residuals(shared), sharing, steps)
            return full.reshape(-1, len(shared))

        solution = least_squares(
            lambda shared: residuals(shared).ravel(),
            values[first],
            jacobian,
            bounds=(parameters.lower[first], parameters.upper[first]),
            method="dogbox",
            x_scale=parameters.key_scale,
            loss="soft_l1",
            f_scale=_OUTLIER_SCALE,
            max_nfev=_STEPS_PER_ROUND,
            ftol=0.01,
        )
        return np.clip(sharing @ solution.x + offsets, parameters.lower, parameters.upper)

    def _per_joint_round(self, values: Vector) -> tuple[Posterior, float]:
        """Take steps with one Jacobian, which is costly. Also return the cost's new/old ratio."""
        parameters = self.parameters
        residuals = self._begin_round(values)
        steps = parameters.step * parameters.scale
        jacobian = self._jacobian(values, residuals, np.eye(len(values)), steps)
        first_cost = _cost(residuals)
        for _ in range(_STEPS_PER_ROUND):
            weights = 1 / (1 + (residuals / _OUTLIER_SCALE) ** 2)
            posterior = solve_posterior(parameters, values, residuals, jacobian, weights)
            # The Jacobian holds only nearby, so a step that raises the cost is shortened.
            for fraction in _LINE_SEARCH_FRACTIONS:
                candidate = values + fraction * (posterior.values - values)
                candidate_residuals = self._residuals(candidate)
                if _cost(candidate_residuals) < _cost(residuals):
                    values, residuals = candidate, candidate_residuals
                    break
            else:
                break
        return replace(posterior, values=values), _cost(residuals) / first_cost


def _cost(residuals: Vector) -> float:
    """Return the Cauchy loss of normalised residuals."""
    return float(np.log1p((residuals / _OUTLIER_SCALE) ** 2).sum()) + 1e-9
