"""Robust least squares over the windows: with all joints in step first, then each by itself."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy.optimize import least_squares

from sim2real_ros.robot.signals import Vector
from sim2real_ros.sim.site import PER_JOINT_KEYS
from sim2real_ros.tools.identify.parameters import FitParameters
from sim2real_ros.tools.identify.posterior import Posterior, solve_posterior
from sim2real_ros.tools.identify.rollouts import Rollouts
from sim2real_ros.tools.identify.signals import Efforts
from sim2real_ros.tools.identify.windows import MAX_DELAY_S

_DELAYS = np.arange(0, MAX_DELAY_S, 0.01) + 0.005
# A miss counts for half from this many times its signal's usual one.
_OUTLIER = 2.5
# No usual miss is taken to be smaller than these, in rad and in N m.
_FINEST = (2e-5, 2e-3)
# The most simulations that the optimiser may ask for in each round.
_SHARED_ROUNDS, _JOINT_ROUNDS, _TRIES = 4, 5, 5
_SHORTENED = (1.0, 0.4, 0.15)
# No slope of a walker counts for more than this many times the usual steepest one of a window.
_STEEP = 1.5
# The step to a heavier walker is this many of the payload's own.
_STRIDE = 4.0
# A motor whose strength is this share from the others' is doubted.
_ASTRAY = 0.4
# A further round for each joint is worth its time only if the last took this share of the misses.
_PROGRESS = 0.03


class SiteFit:
    """Each round finds the windows' starts and the signals' weights anew, then holds them."""

    def __init__(
        self, rollouts: Rollouts, unknowns: FitParameters, tell: Callable[[float], None]
    ) -> None:
        """`tell` is given the share of the work that is done."""
        self._rollouts, self._unknowns, self._tell = rollouts, unknowns, tell
        self._usual: Vector = np.ones(1)

    def run(self, efforts: Efforts | None) -> Posterior:
        unknowns, values = self._unknowns, self._unknowns.nominal.copy()
        values[0] = efforts.delay if efforts else self._first_delay(values)
        if efforts:
            values[unknowns.indices["motor_strength"]] = efforts.strengths
        values = np.clip(values, unknowns.lower, unknowns.upper)
        for number in range(_SHARED_ROUNDS):
            self._tell(0.1 + 0.3 * number / _SHARED_ROUNDS)
            values = self._fit_shared(values)
        posterior = self._each_joint(values)
        # A light joint can settle for a far too strong motor. It then begins again as the others.
        table = posterior.values[2:].reshape(len(PER_JOINT_KEYS), -1)
        strength = posterior.values[unknowns.indices["motor_strength"]]
        astray = np.abs(strength / np.median(strength) - 1) > _ASTRAY
        if not astray.any():
            return posterior
        table = np.where(astray, np.median(table, axis=1, keepdims=True), table)
        again = self._each_joint(np.r_[posterior.values[:2], table.ravel()])
        return min(again, posterior, key=lambda each: _cost(self._misses(each.values)))

    def _each_joint(self, values: Vector) -> Posterior:
        for number in range(_JOINT_ROUNDS):
            self._tell(0.4 + 0.6 * number / _JOINT_ROUNDS)
            posterior, left = self._fit_joints(values)
            values = posterior.values
            if left > 1 - _PROGRESS:
                break
        return posterior

    def _first_delay(self, values: Vector) -> float:
        """Each window votes, since a gait that repeats makes a wrong delay fit some of them."""
        self._begin_round(values)
        costs = []
        for delay in _DELAYS:
            misses = self._misses(np.r_[delay, values[1:]])
            # Less each signal's mean, which a payload shifts more than any delay does.
            costs.append(np.log1p((misses - misses.mean(axis=1, keepdims=True)) ** 2).sum((1, 2)))
        return float(_DELAYS[np.argsort(np.argsort(costs, axis=0), axis=0).sum(axis=1).argmin()])

    def _begin_round(self, values: Vector) -> Vector:
        """Gives the misses there."""
        self._rollouts.estimate_starts(self._unknowns.conditions(values))
        self._usual = np.ones(1)
        misses = self._misses(values)
        finest = np.repeat(_FINEST, len(self._unknowns.joints))[: misses.shape[2]]
        # A quantile that is high enough to be of the times at which a joint moves.
        self._usual = np.maximum(np.quantile(np.abs(misses), 0.68, axis=(0, 1)), finest)
        return misses / self._usual

    def _misses(self, values: Vector) -> Vector:
        """(windows, samples, signals), as multiples of the usual ones."""
        parts = self._rollouts.residuals(self._unknowns.conditions(values))
        joined = np.concatenate([each for each in parts if each is not None], axis=2)
        return np.nan_to_num(joined / self._usual, nan=1e6)

    def _slopes(self, values: Vector, misses: Vector, directions: Vector, steps: Vector) -> Vector:
        """(windows, samples, signals, directions). The second direction is the payload's."""

        def along(direction: Vector, size: float) -> Vector:
            step = size if (values + size * direction <= self._unknowns.upper).all() else -size
            return (self._misses(values + step * direction) - misses) / step

        slopes = np.stack(list(map(along, directions.T, steps)), axis=-1)
        if not self._unknowns.floating:
            return slopes
        # Left to the difference of two noisy slopes, this faint one would be lost.
        heavier = self._unknowns.heavier(values)
        slopes[..., 1] = along(heavier, _STRIDE * steps[1])
        # A foot that lands a step sooner is a leap and no slope, and would shorten every step.
        steepest = _STEEP * np.median(np.abs(slopes).max(axis=1), axis=0)
        slopes = np.clip(slopes, -steepest, steepest)
        shares = np.linalg.lstsq(directions, heavier, rcond=None)[0]
        slopes[..., 1] -= np.delete(slopes, 1, axis=-1) @ np.delete(shares, 1)
        return slopes

    def _fit_shared(self, values: Vector) -> Vector:
        """All joints move together, and keep their differences."""
        unknowns, sharing = self._unknowns, self._unknowns.sharing
        first = sharing.argmax(axis=0)
        apart = values - sharing @ values[first]
        typical = np.array([np.median(unknowns.typical[own]) for own in unknowns.indices.values()])
        steps = unknowns.step * np.array(
            [unknowns.typical[x].min() for x in unknowns.indices.values()]
        )
        known = {values[first].tobytes(): self._begin_round(values)}

        def misses(shared: Vector) -> Vector:
            if shared.tobytes() not in known:
                known.clear()
                known[shared.tobytes()] = self._misses(sharing @ shared + apart)
            return known[shared.tobytes()]

        def slopes(shared: Vector) -> Vector:
            found = self._slopes(sharing @ shared + apart, misses(shared), sharing, steps)
            return found.reshape(-1, len(shared))

        bounds = unknowns.lower[first], unknowns.upper[first]
        solved = _solve(lambda x: misses(x).ravel(), slopes, values[first], bounds, typical)
        return np.clip(sharing @ solved + apart, unknowns.lower, unknowns.upper)

    def _fit_joints(self, values: Vector) -> tuple[Posterior, float]:
        """And the share of the misses that is left. The slopes are dear, and are taken once."""
        unknowns, misses = self._unknowns, self._begin_round(values)
        slopes = self._slopes(values, misses, np.eye(len(values)), unknowns.step * unknowns.typical)
        before = _cost(misses)
        for _ in range(_TRIES):
            found = solve_posterior(
                unknowns, values, misses, slopes, 1 / (1 + (misses / _OUTLIER) ** 2)
            )
            # The slopes hold only nearby, so a step that makes it worse is shortened.
            steps = (values + share * (found.values - values) for share in _SHORTENED)
            tried = ((each, self._misses(each)) for each in steps)
            better = next((each for each in tried if _cost(each[1]) < _cost(misses)), None)
            if better is None:
                break
            values, misses = better
        return replace(found, values=values), _cost(misses) / before


def _cost(misses: Vector) -> float:
    return float(np.log1p((misses / _OUTLIER) ** 2).sum()) + 1e-9


def _solve(
    misses: Callable[[Vector], Vector],
    slopes: Callable[[Vector], Vector],
    start: Vector,
    bounds: tuple[Vector, Vector],
    typical: Vector,
) -> Vector:
    options = {"loss": "soft_l1", "f_scale": _OUTLIER, "max_nfev": _TRIES, "ftol": 0.01}
    return least_squares(misses, start, slopes, bounds, "dogbox", x_scale=typical, **options).x
