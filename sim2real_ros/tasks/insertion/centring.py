"""Measuring the centre of a hole after a successful insertion."""

import numpy as np
import pinocchio as pin

from sim2real_ros.core.state import snapshot_state
from sim2real_ros.robot.poses import displacement
from sim2real_ros.robot.signals import Vector

_SPEED = 0.012  # m/s
_MAX_OFFSET_M = 0.008
# There is no wall on a side where the tool gets this many times the play from its seated pose.
_MAX_TRAVEL_IN_PLAYS = 2.4
_DIRECTIONS = (1.0, -1.0)


@snapshot_state("hole_centring")
class HoleCentring:
    """Finds a hole's centre by pressing the seated peg on its walls, first one way, then the other.

    The peg may seat anywhere within the `play`, its sideways clearance in m. A residual that took
    that place as its training label would learn its own errors, and drift to a wall. Offsets are x
    and y in m, in the tool's axes.
    """

    _start_target: pin.SE3
    _seated_pose: pin.SE3
    _target_offset: Vector
    _min_offset: Vector
    _max_offset: Vector
    _direction_index: int = 0
    # For x and y: whether the target still moves, having found no wall yet.
    _moving: np.ndarray

    def __init__(self, target: pin.SE3, tool: pin.SE3) -> None:
        """Start from the tool's `target` and its measured pose, both in the root frame."""
        self._start_target = target
        self._seated_pose = tool
        self._target_offset = self._min_offset = self._max_offset = np.zeros(2)
        self._moving = np.ones(2, bool)

    @property
    def done(self) -> bool:
        """Whether both directions have been tried."""
        return self._direction_index == len(_DIRECTIONS)

    @property
    def centre(self) -> pin.SE3:
        """The tool pose midway between the walls, in the root frame."""
        middle = (self._min_offset + self._max_offset) / 2
        return self._seated_pose * displacement(np.append(middle, 0.0))

    def advance(
        self, tool: pin.SE3, force: Vector, period: float, play: float, wall_force: float
    ) -> pin.SE3:
        """Return the tool's next target. A wall is found when it pushes with `wall_force`, in N."""
        direction = _DIRECTIONS[self._direction_index]
        offset = self._seated_pose.actInv(tool.translation)[:2]
        self._min_offset = np.minimum(self._min_offset, offset)
        self._max_offset = np.maximum(self._max_offset, offset)
        self._moving = (
            self._moving
            & (-direction * force[:2] < wall_force)
            & (direction * offset < _MAX_TRAVEL_IN_PLAYS * play)
            & (direction * self._target_offset < _MAX_OFFSET_M)
        )
        self._target_offset = self._target_offset + direction * _SPEED * period * self._moving
        if not self._moving.any():
            self._direction_index += 1
            self._moving = np.ones(2, bool)
        return self._start_target * displacement(np.append(self._target_offset, 0.0))
