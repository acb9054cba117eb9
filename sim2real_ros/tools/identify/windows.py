"""The short pieces of a log that are simulated again, and those that are held out."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from sim2real_ros.core.errors import InputError
from sim2real_ros.tools.identify.log import MotionLog

# A window lasts this long (s): shorter ones bias the fit.
WINDOW_S = 0.4
# Its start is found over this time before it. A walker may need it to land.
_ARM_LEAD, _WALKER_LEAD = 0.1, 0.35
MAX_DELAY_S = 0.2
_FITTED, _FEWEST, _HELD_OUT_SHARE = 48, 8, 0.25
_COMPARED_SAMPLES = 40
# With this many in which the robot moves, the others are not used.
ENOUGH_MOVING_WINDOWS = 16
# No window holds a longer silence (s) of the joints, or a greater force (N) on the tool.
_SILENCE, _TOUCH = 0.06, 2.0
# A joint that ranges over less than this (rad) in a window counts as still.
_STILL = 0.002

Indices = NDArray[np.intp]


@dataclass(frozen=True)
class Window:
    """Indices of samples: where its lead and itself begin, and those that are compared."""

    lead: int
    first: int
    compared: Indices


def split_windows(log: MotionLog, floating: bool) -> tuple[list[Window], list[Window]]:
    """Those to fit, and the last quarter, on which the fit is judged."""
    windows = _windows(log, _WALKER_LEAD if floating else _ARM_LEAD)
    if len(windows) < _FEWEST:
        raise InputError(
            f"has {len(windows)} usable pieces of {WINDOW_S} s, and the fit needs {_FEWEST}. "
            "Record a longer run, in which the robot moves and its tool touches nothing."
        )
    lively = moving_windows(log, windows)
    windows = lively if len(lively) >= ENOUGH_MOVING_WINDOWS else windows
    held = round(_HELD_OUT_SHARE * len(windows))
    return _spread(windows[:-held]), _spread(windows[-held:])


def moving_windows(log: MotionLog, windows: list[Window]) -> list[Window]:
    position = log.rows("position")
    return [each for each in windows if np.ptp(position[each.compared], axis=0).max() > _STILL]


def _spread(windows: list[Window]) -> list[Window]:
    count = min(len(windows), _FITTED)
    return [windows[round(i)] for i in np.linspace(0, len(windows) - 1, count)]


def _windows(log: MotionLog, ahead: float) -> list[Window]:
    times, spoiled = log.times, np.cumsum(_spoiled(log))
    found = []
    for begin, end in log.stretches:
        # By then, the command that acts is known whatever the delay.
        at = begin + MAX_DELAY_S
        while at + ahead + WINDOW_S <= min(end, times[-1]):
            lead, first, last = np.searchsorted(
                times, [at, at + ahead, at + ahead + WINDOW_S - 1e-6]
            )
            if spoiled[last] > spoiled[max(lead - 1, 0)] or last - first < 4:
                at += WINDOW_S / 8
                continue
            compared = np.linspace(first + 1, last, _COMPARED_SAMPLES).round().astype(int)
            found.append(Window(int(lead), int(first), compared))
            at += WINDOW_S
    return found


def _spoiled(log: MotionLog) -> NDArray[np.bool_]:
    spoiled = np.diff(log.times, prepend=log.times[0]) > _SILENCE
    spoiled |= [not (x.joints.finite and (x.imu is None or x.imu.usable)) for x in log.samples]
    spoiled |= [bool(x.odometry and not np.isfinite(x.odometry.linear).all()) for x in log.samples]
    forces = np.array([np.full(3, np.nan) if x.force is None else x.force for x in log.samples])
    if len(felt := forces[np.isfinite(forces).all(axis=1)]):
        # A sensor that was not tared reads as it does at first, before the tool touches.
        spoiled |= np.linalg.norm(forces - np.median(felt[:50], axis=0), axis=1) > _TOUCH
    return spoiled
