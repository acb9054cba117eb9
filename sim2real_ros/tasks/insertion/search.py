"""The spiral search for a hole that the peg has missed."""

import math

import numpy as np

from sim2real_ros.core.state import snapshot_state
from sim2real_ros.robot.signals import Vector

# The gap between two turns. The peg fits anywhere in a width of 2 plays.
_PITCH_IN_PLAYS = 1.6
_PLAYS_PER_SECOND = 24.0
# In rad/s. The innermost turns are too tight to follow at the full speed.
_MAX_TURN_SPEED = 7.0
# The peg has dropped into the hole once it is this much deeper than where it met the surface.
_DROP_DEPTH_M = 0.0015


@snapshot_state("spiral_search")
class SpiralSearch:
    """Moves the goal outward in a spiral while the peg presses on the surface, until it drops in.

    Positions are in m, in the hole's frame, whose z points into the hole. `play` (m) is how far
    the peg can be off the hole's centre, to either side, and still fit.
    """

    _period: float
    # The depth at which the peg met the surface. None while no search is running.
    _surface_depth: float | None = None
    _angle: float = 0.0
    _found: Vector | None = None

    def __init__(self, period: float) -> None:
        self._period = period

    def aim(self, centre: Vector, tool: Vector, blocked: bool, play: float) -> Vector:
        """Return where (2,) to aim, from the hole's estimate (2,) and the tool's position (3,).

        `blocked` says that the peg is pressing on the part's surface.
        """
        if self._surface_depth is None and blocked:
            self._surface_depth = float(tool[2])
            self._angle = 0.0
        surface = self._surface_depth
        if surface is not None and not blocked and tool[2] > surface + _DROP_DEPTH_M:
            self._surface_depth = None
            self._found = tool[:2]
        if self._found is not None:
            centre = self._found
        if self._surface_depth is None:
            return centre
        radius = _PITCH_IN_PLAYS * play * (self._angle / math.tau + 0.5)
        self._angle += self._period * min(_PLAYS_PER_SECOND * play / radius, _MAX_TURN_SPEED)
        return centre + radius * np.array([math.cos(self._angle), math.sin(self._angle)])
