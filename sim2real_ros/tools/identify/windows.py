"""Cuts a motion log into short windows, to fit a site on or to hold out and judge the fit by."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from sim2real_ros.config.loaded import LoadedDeployment
from sim2real_ros.core.errors import InputError
from sim2real_ros.tools.identify.log import MotionLog

WINDOW_S = 0.4  # shorter windows bias the fit
MAX_DELAY_S = 0.2
# With this many windows in which the robot moves, the others are not used.
ENOUGH_MOVING_WINDOWS = 16
# A window's start state is estimated over this time before it. A walker may need it to land.
_ARM_LEAD_S = 0.1
_WALKER_LEAD_S = 0.35
_MIN_WINDOWS = 8
_MAX_WINDOWS = 48
_HELD_OUT_FRACTION = 0.25
_COMPARED_SAMPLES = 40
# No window holds a longer gap between joint states, or a greater force on the tool.
_MAX_GAP_S = 0.06
_MAX_FORCE_N = 2.0
_MIN_MOTION_RAD = 0.002
# A gripper's joint holds an object if, for `MAX_DELAY_S`, it stays this far from its target and
# moves less than this. Both are fractions of its range.
_GRASP_ERROR_FRACTION = 0.1
_GRASP_MOTION_FRACTION = 0.02


@dataclass(frozen=True)
class Window:
    """A short span of a log that is simulated open-loop, given as indices of the log's samples.

    Attributes:
        lead: The start of the lead-in, over which the window's start state is estimated.
        first: The start of the window itself.
        compared: The samples at which the simulation is compared with the log.
    """

    lead: int
    first: int
    compared: NDArray[np.intp]


def split_windows(log: MotionLog, loaded: LoadedDeployment) -> tuple[list[Window], list[Window]]:
    """Return the windows to fit, and those of the last quarter, which are held out."""
    lead_s = _WALKER_LEAD_S if loaded.limits.floating else _ARM_LEAD_S
    windows = _cut_windows(log, lead_s, _unusable_samples(log) | _grasping_samples(log, loaded))
    if len(windows) < _MIN_WINDOWS:
        raise InputError(
            f"has {len(windows)} usable pieces of {WINDOW_S} s, and the fit needs {_MIN_WINDOWS}. "
            "Record a longer run, in which the robot moves and its tool touches nothing."
        )
    moving = moving_windows(log, windows)
    windows = moving if len(moving) >= ENOUGH_MOVING_WINDOWS else windows
    held_out = round(_HELD_OUT_FRACTION * len(windows))
    return _subsample(windows[:-held_out]), _subsample(windows[-held_out:])


def moving_windows(log: MotionLog, windows: list[Window]) -> list[Window]:
    """Return the windows in which some joint moves."""
    position = log.rows("position")
    return [w for w in windows if np.ptp(position[w.compared], axis=0).max() > _MIN_MOTION_RAD]


def _subsample(windows: list[Window]) -> list[Window]:
    count = min(len(windows), _MAX_WINDOWS)
    return [windows[round(index)] for index in np.linspace(0, len(windows) - 1, count)]


def _cut_windows(log: MotionLog, lead_s: float, unusable: NDArray[np.bool_]) -> list[Window]:
    times, unusable_so_far = log.times, np.cumsum(unusable)
    windows = []
    for begin, end in log.segments:
        # By then, the command that acts is known whatever the delay.
        time = begin + MAX_DELAY_S
        while time + lead_s + WINDOW_S <= min(end, times[-1]):
            edges = [time, time + lead_s, time + lead_s + WINDOW_S - 1e-6]
            lead, first, last = np.searchsorted(times, edges)
            if unusable_so_far[last] > unusable_so_far[max(lead - 1, 0)] or last - first < 4:
                time += WINDOW_S / 8
                continue
            compared = np.linspace(first + 1, last, _COMPARED_SAMPLES).round().astype(int)
            windows.append(Window(int(lead), int(first), compared))
            time += WINDOW_S
    return windows


def _grasping_samples(log: MotionLog, loaded: LoadedDeployment) -> NDArray[np.bool_]:
    """Mark the samples in which an object blocks a gripper's joint, and so also loads the arm."""
    model = loaded.model
    fingers = loaded.limits.gripping & loaded.bundle.servo.mode_masks["position"]
    span, position = model.upper - model.lower, log.rows("position")
    acting = np.maximum(np.searchsorted(log.sent, log.times) - 1, 0)
    targets = np.clip(log.commands.position[acting], model.lower, model.upper)
    short = fingers & (np.abs(targets - position) > _GRASP_ERROR_FRACTION * span)
    earlier = np.searchsorted(log.times, log.times - MAX_DELAY_S)
    still = np.abs(position - position[earlier]) < _GRASP_MOTION_FRACTION * span
    grasping = np.array((short & short[earlier] & still).any(axis=1))
    grasping[earlier[grasping]] = True
    return grasping


def _unusable_samples(log: MotionLog) -> NDArray[np.bool_]:
    """Mark the samples that follow a gap, are not finite, or in which the tool is in contact."""
    unusable = np.diff(log.times, prepend=log.times[0]) > _MAX_GAP_S
    unusable |= [not (s.joints.finite and (s.imu is None or s.imu.usable)) for s in log.samples]
    unusable |= [bool(s.odometry and not np.isfinite(s.odometry.linear).all()) for s in log.samples]
    forces = np.array([np.full(3, np.nan) if s.force is None else s.force for s in log.samples])
    finite = forces[np.isfinite(forces).all(axis=1)]
    if len(finite):
        # The first readings, before any contact, give the offset of a sensor that was not tared.
        unusable |= np.linalg.norm(forces - np.median(finite[:50], axis=0), axis=1) > _MAX_FORCE_N
    return unusable
