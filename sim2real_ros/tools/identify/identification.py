"""Fits a site to a motion log, and reports the values, their intervals and any warnings."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.sparse.csgraph import connected_components

from sim2real_ros.config.loaded import LoadedDeployment
from sim2real_ros.inputs.built_in import joint_noise
from sim2real_ros.robot.signals import Vector
from sim2real_ros.sim.site import PER_JOINT_KEYS
from sim2real_ros.tools.identify import windows
from sim2real_ros.tools.identify.fit import SiteFit
from sim2real_ros.tools.identify.log import MotionLog
from sim2real_ros.tools.identify.parameters import KEYS, FitParameters
from sim2real_ros.tools.identify.posterior import Posterior
from sim2real_ros.tools.identify.rollouts import Rollouts
from sim2real_ros.tools.identify.signals import sensor_noise, servo_efforts

_SIGMAS_FOR_95_PERCENT = 2.0
# The windows' start states are estimates, whose errors all windows share and no resampling shows.
# Each standard deviation is widened for them by this fraction of the parameter's scale.
_ARM_START_ERROR = 0.03
_WALKER_START_ERROR = 0.08
_CONFOUNDED_CORRELATION = 0.9
# A fit is poor if it leaves more than this fraction of the error, and this many times the noise.
_POOR_FIT_FRACTION = 0.5
_POOR_FIT_NOISES = 3.0


def identify(
    loaded: LoadedDeployment,
    log: MotionLog,
    use_effort: bool,
    on_progress: Callable[[float], None],
) -> dict[str, Any]:
    """Fit a site. Return the JSON object of `identify`, without its ranges and files."""
    floating = loaded.limits.floating
    fitted, held_out = windows.split_windows(log, loaded)
    has_efforts = use_effort and bool(log.rows("effort").any())
    efforts = servo_efforts(loaded, log, fitted) if has_efforts else None
    rollouts = Rollouts(loaded, log, fitted, efforts)
    parameters = FitParameters(loaded, rollouts.physics)
    posterior = SiteFit(rollouts, parameters, on_progress).run(efforts)
    values, scale = posterior.values, parameters.scale
    error = _replay_error(Rollouts(loaded, log, held_out, None), parameters, values)
    start_error = (_WALKER_START_ERROR if floating else _ARM_START_ERROR) * scale
    sigma = np.hypot(np.sqrt(np.diag(posterior.covariance)), start_error)
    margins = _SIGMAS_FOR_95_PERCENT * np.outer((-1, 1), sigma)
    intervals = np.clip(values + margins, parameters.lower, parameters.upper).T
    # The index of each value that is reported. A key that all joints share is reported once.
    reported: dict[str, int] = {}
    for key, indices in parameters.indices.items():
        if key in posterior.shared:
            intervals[indices] = np.median(intervals[indices], axis=0)
            reported[key] = indices[0]
        else:
            reported |= {parameters.name(index): index for index in indices.tolist()}
    site = _by_key(parameters, posterior, values)
    site["delay"] = _split_delay(values[0], log.state_delay)
    site["sensor_noise"] = sensor_noise(log, floating)
    warnings = []
    if has_efforts and not efforts:
        warnings.append(
            "The efforts are not the torques that the bundle's gains ask for, so they were not "
            "used. Check that they are in N m, and that the driver has those gains."
        )
    noise = max(site["sensor_noise"], 1) * joint_noise(floating)[0]
    if error["after"] > max(_POOR_FIT_FRACTION * error["before"], _POOR_FIT_NOISES * noise):
        warnings.append(
            "Much of the error is left, so something that no key of a site expresses is at work, "
            "and the intervals are too narrow. Check the model's masses and the driver's gains."
        )
    if names := ", ".join(n for n, i in reported.items() if _at_bound(parameters, values, i)):
        warnings.append(f"{names}: at the end of what is searched, and not to be trusted.")
    if len(windows.moving_windows(log, fitted + held_out)) < windows.ENOUGH_MOVING_WINDOWS:
        warnings.append(
            "The robot hardly moved, so the values may be far off and the intervals too narrow. "
            "Record a run in which it moves for ten seconds or more."
        )
    return {
        "site": {"format": 1} | site,
        "intervals": _by_key(parameters, posterior, intervals),
        "confounded": _confounded(reported, posterior.covariance),
        "undetermined": [name for name, index in reported.items() if sigma[index] > scale[index]],
        "replay_error": error,
        "effort_used": efforts is not None,
        "fitted_s": round(windows.WINDOW_S * len(fitted), 1),
        "held_out_s": round(windows.WINDOW_S * len(held_out), 1),
        "warnings": warnings,
    }


def _replay_error(
    rollouts: Rollouts, parameters: FitParameters, values: Vector
) -> dict[str, float]:
    """Return the RMS joint position error (rad) before and after the fit, from the same starts."""
    before, after = map(parameters.conditions, (parameters.nominal, values))
    rollouts.estimate_starts(after)
    return {
        name: _rounded(np.sqrt(np.mean(rollouts.residuals(conditions)[0] ** 2)))
        for name, conditions in (("before", before), ("after", after))
    }


def _by_key(parameters: FitParameters, posterior: Posterior, rows: Vector) -> dict[str, Any]:
    """Arrange one row for each parameter as a site does: by key, and then by joint if need be."""
    table = {}
    for key in KEYS:
        entries = _rounded(rows[parameters.indices[key]])
        by_joint = key in PER_JOINT_KEYS and key not in posterior.shared
        table[key] = dict(zip(parameters.joints, entries, strict=True)) if by_joint else entries[0]
    return table


def _rounded(value: Any) -> Any:
    """Round a number, or an array as nested lists, to four significant digits."""
    return list(map(_rounded, value)) if np.ndim(value) else round(float(f"{value:.4g}"), 7)


def _split_delay(round_trip: float, by_stamps: float | None) -> dict[str, float]:
    """Split the fitted round trip (s) by the stamps, unless they are from another clock."""
    plausible = by_stamps is not None and 0 <= by_stamps <= round_trip + 0.005
    state = min(by_stamps or 0.0, round_trip) if plausible else 0.0
    return {"command": _rounded(round_trip - state), "state": _rounded(state)}


def _confounded(reported: dict[str, int], covariance: Vector) -> list[list[str]]:
    """Return the groups of parameters that are too correlated for the data to tell apart."""
    names, indices = np.array(list(reported)), list(reported.values())
    block = covariance[np.ix_(indices, indices)]
    sigma = np.sqrt(np.diag(block))
    correlated = np.abs(block / np.outer(sigma, sigma)) > _CONFOUNDED_CORRELATION
    count, labels = connected_components(correlated)
    groups = [names[labels == label].tolist() for label in range(count)]
    return [group for group in groups if len(group) > 1]


def _at_bound(parameters: FitParameters, values: Vector, index: int) -> bool:
    """Return whether a value is at a bound. The model's own value, often zero, does not count."""
    bounds = {parameters.lower[index], parameters.upper[index]} - {parameters.nominal[index]}
    return any(np.isclose(values[index], bound, rtol=0.01) for bound in bounds)
