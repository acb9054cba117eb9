"""Smooth scripted moves, for use between attempts."""

import math

import numpy as np
import pinocchio as pin

from sim2real_ros.core.state import snapshot_state
from sim2real_ros.robot.servo import Mask
from sim2real_ros.robot.signals import Vector
from sim2real_ros.tasks.task import TaskInput

# The ratio of a half cosine's peak speed to its mean speed.
PEAK_TO_MEAN_SPEED = math.pi / 2
_PEAK_TURN_SPEED = 0.6  # rad/s
_MAX_COMMAND_LAG_RAD = 1e-3


def guard_keeps_up(inputs: TaskInput, joints: Mask | bool = True) -> bool:
    """Return whether the guard's command has reached the last targets of these joints.

    A move pauses while the guard's limits hold it back, so that the robot stays on its path.
    """
    lag = np.abs(inputs.joint_targets - inputs.commanded) * joints
    return bool(lag.max() < _MAX_COMMAND_LAG_RAD)


@snapshot_state("cosine_progress")
class CosineProgress:
    """The progress of a move from 0 to 1 along a half cosine, over `seconds`.

    It counts ticks and not time, so that a late tick delays the move and causes no jump.
    """

    _seconds: float
    _tick: float = 0.0
    _ticks: int = 1

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds

    @property
    def done(self) -> bool:
        """Whether the progress has reached 1."""
        return self._tick >= self._ticks

    def advance(self, period: float) -> float:
        """Return the progress after one more tick. A swap may change `period` (s) in mid-move."""
        ticks = max(1, math.ceil(self._seconds / period))
        self._tick = min(self._tick * ticks / self._ticks + 1, ticks)
        self._ticks = ticks
        return (1 - math.cos(math.pi * self._tick / ticks)) / 2


@snapshot_state("straight_move")
class StraightMove:
    """A straight move of the tool between two poses (root frame), at a peak `speed` in m/s."""

    end: pin.SE3
    _start: pin.SE3
    _shift: Vector
    _turn: Vector
    _progress: CosineProgress

    def __init__(self, start: pin.SE3, end: pin.SE3, speed: float) -> None:
        self._start = start
        self.end = end
        self._shift = end.translation - start.translation
        self._turn = pin.log3(start.rotation.T @ end.rotation)
        distance, angle = np.linalg.norm(self._shift), np.linalg.norm(self._turn)
        seconds = max(distance / speed, angle / _PEAK_TURN_SPEED)
        self._progress = CosineProgress(float(PEAK_TO_MEAN_SPEED * seconds))

    @property
    def done(self) -> bool:
        """Whether the last target was the end pose."""
        return self._progress.done

    def advance(self, period: float) -> pin.SE3:
        """Return the tool's target after one more tick of `period` s."""
        fraction = self._progress.advance(period)
        rotation = self._start.rotation @ pin.exp3(fraction * self._turn)
        return pin.SE3(rotation, self._start.translation + fraction * self._shift)
