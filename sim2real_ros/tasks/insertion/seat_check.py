"""Checking by touch that a peg is deep inside a hole."""

import math

import numpy as np
import pinocchio as pin

from sim2real_ros.core.state import snapshot_state
from sim2real_ros.robot.poses import displacement
from sim2real_ros.robot.signals import Vector

_LEAN_DIRECTION = np.array([1.0, 1.0]) / math.sqrt(2)  # x and y, in the tool's axes
_LEAN_SPEED = 0.012  # m/s
# There is no wall once the tool has gone sideways by this many times the play, and this much more.
_MAX_TRAVEL_IN_PLAYS = 3.0
_MAX_DEFLECTION_M = 0.002
# Friction keeps the tool from following its target fully, so that goes back by this much more.
_EXTRA_LIFT_M = 0.001
# The tool has settled below this speed along its axis, in m/s.
_SETTLED_SPEED = 0.01
# How much longer than its moves the check may take.
_SPARE_SECONDS = 1.5


@snapshot_state("seat_check")
class SeatCheck:
    """Lets the peg settle, draws it back, leans it on the hole's wall, and puts it in again.

    The peg is seated if it then is `min_depth` deeper than where it felt the wall. That takes no
    estimate of the part's height, and no bottom of the hole. Lengths are in m and forces in N, in
    the tool's axes, whose z points into the hole.

    Attributes:
        seated: The verdict, or None while the check goes on.
    """

    seated: bool | None = None
    _start_target: pin.SE3
    _start_pose: pin.SE3
    _min_depth: float
    _max_travel: float
    _speed: float
    _seconds_left: float
    # How far the target is drawn back, how far it is to be, and how far it leans.
    _lift: float = 0.0
    _full_lift: float = 0.0
    _lean: float = 0.0
    # The tool's depths from `_start_pose`: on the last tick, once settled, and on the wall.
    _last_depth: float = math.inf
    _settled_depth: float | None = None
    _wall_depth: float | None = None

    def __init__(
        self, target: pin.SE3, tool: pin.SE3, min_depth: float, play: float, speed: float
    ) -> None:
        """Start from the tool's `target` and measured pose (root frame). `speed` is in m/s."""
        self._start_target = target
        self._start_pose = tool
        self._min_depth = min_depth
        self._max_travel = _MAX_TRAVEL_IN_PLAYS * play + _MAX_DEFLECTION_M
        self._speed = speed
        moves = 2 * min_depth / speed + self._max_travel / _LEAN_SPEED
        self._seconds_left = moves + _SPARE_SECONDS

    def advance(self, tool: pin.SE3, force: Vector, wall_force: float, period: float) -> pin.SE3:
        """Return the tool's next target. A wall is felt once `force` has `wall_force` sideways."""
        offset = self._start_pose.actInv(tool.translation)
        depth = float(offset[2])
        settled = abs(depth - self._last_depth) < _SETTLED_SPEED * period
        self._last_depth = depth
        on_wall = abs(force[:2] @ _LEAN_DIRECTION) >= wall_force
        if self._settled_depth is None and settled:
            self._settled_depth = depth
            self._full_lift = self._min_depth + _EXTRA_LIFT_M
        if self._wall_depth is None and self._settled_depth is not None:
            self._draw_back(self._settled_depth - depth, settled, on_wall, period)
        if self._wall_depth is None and not on_wall:
            self._lean += _LEAN_SPEED * period
        if self._wall_depth is not None:
            # Back to where the policy left it: a residual may take that pose as its label.
            self._lift = max(self._lift - self._speed * period, 0.0)
            self._lean = 0.0
        self._seconds_left -= period
        self.seated = self._verdict(offset)
        shift = np.append(self._lean * _LEAN_DIRECTION, -self._lift)
        return self._start_target * displacement(shift)

    def _draw_back(self, risen: float, settled: bool, on_wall: bool, period: float) -> None:
        """Raise the target for one tick, until the tool has `risen` enough and is on the wall."""
        # Behind a delay, the tool also seems settled before it has begun to rise.
        if settled and self._lift == self._full_lift and risen > self._min_depth / 4:
            shortfall = self._min_depth + _EXTRA_LIFT_M / 2 - risen
            if shortfall > 0:
                # The target had been pressing the peg on something, and was ahead of the tool.
                self._full_lift += shortfall + _EXTRA_LIFT_M / 2
            elif on_wall:
                self._wall_depth = self._last_depth
        self._lift = min(self._lift + self._speed * period, self._full_lift)

    def _verdict(self, offset: Vector) -> bool | None:
        if self._wall_depth is not None and offset[2] - self._wall_depth >= self._min_depth:
            return True
        no_wall = self._wall_depth is None and offset[:2] @ _LEAN_DIRECTION > self._max_travel
        return False if no_wall or self._seconds_left < 0 else None
