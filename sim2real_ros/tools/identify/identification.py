"""What `sim2real identify` finds, as its JSON object."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.sparse.csgraph import connected_components

from sim2real_ros.config.loaded import LoadedDeployment
from sim2real_ros.robot.signals import Vector
from sim2real_ros.sim.sim_robot import noise_levels
from sim2real_ros.sim.site import PER_JOINT_KEYS
from sim2real_ros.tools.identify.fit import SiteFit
from sim2real_ros.tools.identify.log import MotionLog
from sim2real_ros.tools.identify.parameters import KEYS, FitParameters
from sim2real_ros.tools.identify.posterior import Posterior
from sim2real_ros.tools.identify.rollouts import Rollouts
from sim2real_ros.tools.identify.signals import sensor_noise, servo_efforts
from sim2real_ros.tools.identify.windows import (
    ENOUGH_MOVING_WINDOWS,
    WINDOW_S,
    Window,
    moving_windows,
    split_windows,
)

_TO_95 = 2.0
# The windows' starts are estimates, whose errors all windows share and no resampling shows.
# This share of a typical gap stands for them, on an arm and on a walker.
_UNSEEN = (0.03, 0.08)
_CONFOUNDED = 0.9
# A fit is poor if it leaves more than this share of an error that is well above the noise.
_POOR, _ABOVE_NOISE = 0.5, 3.0
_IDLE = (
    "The robot hardly moved, so the values may be far off and the intervals too narrow. "
    "Record a run in which it moves for ten seconds or more."
)
_UNUSED = (
    "The efforts are not the torques that the bundle's gains ask for, so they were not used. "
    "Check that they are in N m, and that the driver has those gains."
)


def identify(
    loaded: LoadedDeployment,
    log: MotionLog,
    with_effort: bool,
    tell: Callable[[float], None] = lambda share: None,
) -> dict[str, Any]:
    fitted, held_out = split_windows(log, loaded.limits.floating)
    reported = with_effort and bool(log.rows("effort").any())
    effort = servo_efforts(loaded, log, fitted) if reported else None
    rollouts = Rollouts(loaded, log, fitted, effort)
    unknowns = FitParameters(loaded, rollouts.physics)
    posterior = SiteFit(rollouts, unknowns, tell).run(effort)
    values, error = posterior.values, _replay_error(loaded, log, held_out, unknowns, posterior)
    sigma = np.hypot(
        np.sqrt(np.diag(posterior.covariance)), _UNSEEN[unknowns.floating] * unknowns.typical
    )
    ends = np.clip(values + _TO_95 * np.outer((-1, 1), sigma), unknowns.lower, unknowns.upper).T
    for own in (unknowns.indices[key] for key in posterior.shared):
        ends[own] = np.median(ends[own], axis=0)
    # Of a key that all joints share, the first stands for the rest.
    named = {
        (key if key in posterior.shared else unknowns.name(index)): index
        for key, own in unknowns.indices.items()
        for index in (own[:1] if key in posterior.shared else own)
    }
    site = _by_key(unknowns, posterior, values)
    site |= {
        "delay": _two_ways(values[0], log.state_delay),
        "sensor_noise": sensor_noise(loaded, log),
    }
    pinned = [name for name, i in named.items() if _at_an_end(unknowns, values, i)]
    warnings = [_UNUSED] * (reported and not effort) + _doubts(error, site, pinned, loaded)
    warnings += [_IDLE] * (len(moving_windows(log, fitted + held_out)) < ENOUGH_MOVING_WINDOWS)
    return {
        "site": {"format": 1} | site,
        "intervals": _by_key(unknowns, posterior, ends),
        "confounded": _confounded(named, posterior.covariance),
        "undetermined": [name for name, i in named.items() if sigma[i] > unknowns.typical[i]],
        "replay_error": error,
        "effort_used": effort is not None,
        "fitted_s": round(WINDOW_S * len(fitted), 1),
        "held_out_s": round(WINDOW_S * len(held_out), 1),
        "warnings": warnings,
    }


def _replay_error(
    loaded: LoadedDeployment,
    log: MotionLog,
    windows: list[Window],
    unknowns: FitParameters,
    posterior: Posterior,
) -> dict[str, float]:
    """The RMS of the joints' positions, in rad. Both begin in the same states."""
    rollouts = Rollouts(loaded, log, windows, None)
    before, after = map(unknowns.conditions, (unknowns.nominal, posterior.values))
    rollouts.estimate_starts(after)
    return {
        name: _rounded(np.sqrt(np.mean(rollouts.residuals(conditions)[0] ** 2)))
        for name, conditions in (("before", before), ("after", after))
    }


def _by_key(unknowns: FitParameters, posterior: Posterior, rows: Vector) -> dict[str, Any]:
    """As in a site: one entry, or one for each joint."""
    found = {}
    for key in KEYS:
        own = [_rounded(each) for each in rows[unknowns.indices[key]]]
        apart = key in PER_JOINT_KEYS and key not in posterior.shared
        found[key] = dict(zip(unknowns.joints, own, strict=True)) if apart else own[0]
    return found


def _rounded(value: Any) -> Any:
    if np.ndim(value):
        return [_rounded(each) for each in value]
    return round(float(f"{value:.4g}"), 7)


def _two_ways(round_trip: float, by_stamps: float | None) -> dict[str, float]:
    """Only the sum is fitted. Stamps from a clock that is not the recorder's cannot split it."""
    plausible = by_stamps is not None and 0 <= by_stamps <= round_trip + 0.005
    state = min(by_stamps or 0.0, round_trip) if plausible else 0.0
    return {"command": _rounded(round_trip - state), "state": _rounded(state)}


def _confounded(named: dict[str, int], covariance: Vector) -> list[list[str]]:
    own = covariance[np.ix_(*[list(named.values())] * 2)]
    sigma = np.sqrt(np.diag(own))
    count, labels = connected_components(np.abs(own / np.outer(sigma, sigma)) > _CONFOUNDED)
    sets = [[name for name, x in zip(named, labels, strict=True) if x == i] for i in range(count)]
    return [each for each in sets if len(each) > 1]


def _at_an_end(unknowns: FitParameters, values: Vector, index: int) -> bool:
    """Other than the model's own value, which for most keys is the lowest."""
    ends = {unknowns.lower[index], unknowns.upper[index]} - {unknowns.nominal[index]}
    return any(np.isclose(values[index], end, rtol=0.01) for end in ends)


def _doubts(
    error: dict[str, float], site: dict[str, Any], pinned: list[str], loaded: LoadedDeployment
) -> list[str]:
    found = []
    noise = max(site["sensor_noise"], 1) * noise_levels(loaded)[0]
    if error["after"] > max(_POOR * error["before"], _ABOVE_NOISE * noise):
        found.append(
            "Much of the error is left, so something that no key of a site expresses is at work, "
            "and the intervals are too narrow. Check the model's masses and the driver's gains."
        )
    if pinned:
        found.append(f"{', '.join(pinned)}: at the end of what is searched, and not to be trusted.")
    return found
