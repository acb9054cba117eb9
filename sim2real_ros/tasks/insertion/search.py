"""The classic remedy for a missed hole: press, and spiral outward until the peg drops."""

import math

import numpy as np

from sim2real_ros.robot.signals import Vector

# In units of the play: the gap between turns (the hole is 2 wide), and the speed a second.
_PITCH = 1.6
_SPEED = 24.0
# The turns nearest the middle are too tight to follow at that speed, in rad/s.
_FASTEST_TURN = 7.0
# The peg has dropped once it is this much deeper (m) than it ever got on the surface.
_DROP = 0.0015


class SpiralSearch:
    """Works sideways, in the part's frame, in metres."""

    def __init__(self, play: float, period: float) -> None:
        self._play = play
        self._period = period
        self._surface: float | None = None
        self._angle = 0.0
        self._found: Vector | None = None

    def aim(self, centre: Vector, tool: Vector, blocked: bool) -> Vector:
        """Where (2,) to aim, given the best guess (2,) and the tool's position (3,)."""
        if self._surface is None and blocked:
            self._surface, self._angle = float(tool[2]), 0.0
        if self._surface is not None and not blocked and tool[2] > self._surface + _DROP:
            self._surface, self._found = None, tool[:2]
        if self._found is not None:
            centre = self._found
        if self._surface is None:
            return centre
        radius = _PITCH * self._play * (self._angle / math.tau + 0.5)
        self._angle += self._period * min(_SPEED * self._play / radius, _FASTEST_TURN)
        return centre + radius * np.array([math.cos(self._angle), math.sin(self._angle)])
