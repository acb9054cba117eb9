"""The residual inside a tick: from wrist images to a bounded shift of the goal."""

import numpy as np
import pinocchio as pin

from sim2real_ros.latency.pairing import Pairing
from sim2real_ros.residual.actor import Actor
from sim2real_ros.residual.experience import Arrival, Experience, Sighting
from sim2real_ros.residual.view import is_blank
from sim2real_ros.residual.weights import Weights
from sim2real_ros.robot.model import RobotModel
from sim2real_ros.robot.signals import Vector

# Each new image moves the correction this share of the way to what it shows.
_FOLLOW = 0.5
# The part was in place at least this long (s) before the attempt, while the arm travelled to it.
_START_GRACE = 0.1


class Corrector:
    """`correction` (2,) is in metres, in the frame of the part's estimate.

    It starts each attempt at zero and stays as it is while there is no usable image.
    """

    def __init__(self, model: RobotModel, bound: float, pairing: Pairing) -> None:
        self._model = model
        self._bound = bound
        self._actor = Actor()
        self._pairing = pairing
        self.weights: Weights | None = None
        self.enabled, self.scale = True, 1.0
        self.blank = False
        self.begin(0, pin.SE3.Identity(), 0.0)

    def begin(self, attempt: int, mouth: pin.SE3, now: float) -> None:
        self._attempt, self._mouth, self._began = attempt, mouth, now
        self.correction: Vector = np.zeros(2)
        self.version_used = 0

    def look(self) -> list[Experience]:
        """Use the newest image, if it has not been used, and give it to the learner too."""
        if (pair := self._pairing.take()) is None:
            return []
        view = pair.view
        self.blank = is_blank(view)
        # An image from before the attempt may show the previous part.
        if self.blank or pair.moment < self._began - _START_GRACE:
            return []
        tool = self._mouth.actInv(self._model.tool_pose(pair.position))
        if self.weights and self.enabled:
            offset = self._actor.offset(self.weights.parameters, view, -tool.translation[2])
            self._follow(tool.act(np.r_[offset, 0.0])[:2])
            self.version_used = self.weights.version
        return [Sighting(self._attempt, view, tool.homogeneous)]

    def arrive(self, tool: pin.SE3) -> list[Experience]:
        return [Arrival(self._attempt, self._mouth.actInv(tool.translation))]

    def _follow(self, hole: Vector) -> None:
        distance = float(np.linalg.norm(hole))
        if np.isfinite(distance):
            bounded = self.scale * hole * self._bound / max(distance, self._bound)
            self.correction = self.correction + _FOLLOW * (bounded - self.correction)
