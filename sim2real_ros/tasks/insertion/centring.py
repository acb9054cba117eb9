"""Finding the middle of a hole, by leaning the seated peg on its walls, one way and the other.

The peg may end anywhere within the play. Were that place the label, a residual would learn its own
errors, and drift to a wall.
"""

import numpy as np
import pinocchio as pin

from sim2real_ros.robot.model import displacement
from sim2real_ros.robot.signals import Vector

# The target's speed in m/s, and the furthest (m) that it goes.
_SPEED, _FURTHEST = 0.012, 0.008
# There is no wall where the tool itself gets this many times the play from where it was seated.
_OPEN = 2.4
_WAYS = (1.0, -1.0)


class HoleCentring:
    def __init__(self, target: pin.SE3, tool: pin.SE3, play: float, lean: float) -> None:
        """On each axis, a wall is found when it pushes back with `lean`, in N."""
        self._target, self._tool, self._play, self._lean = target, tool, play, lean
        self._offset = self._least = self._most = np.zeros(2)
        self._leg, self._moving = 0, np.ones(2, bool)

    @property
    def done(self) -> bool:
        return self._leg == len(_WAYS)

    @property
    def centre(self) -> pin.SE3:
        return self._tool * displacement(np.append((self._least + self._most) / 2, 0.0))

    def advance(self, tool: pin.SE3, force: Vector, period: float) -> pin.SE3:
        """The tool's next target."""
        place, way = self._tool.actInv(tool.translation)[:2], _WAYS[self._leg]
        self._least, self._most = np.minimum(self._least, place), np.maximum(self._most, place)
        free = (-way * force[:2] < self._lean) & (way * place < _OPEN * self._play)
        self._moving = self._moving & free & (way * self._offset < _FURTHEST)
        self._offset = self._offset + way * _SPEED * period * self._moving
        if not self._moving.any():
            self._leg, self._moving = self._leg + 1, np.ones(2, bool)
        return self._target * displacement(np.append(self._offset, 0.0))
