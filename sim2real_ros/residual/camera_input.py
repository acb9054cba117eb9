"""The wrist camera as a residual uses it: the newest usable view, and how far to trust it."""

import math
from dataclasses import dataclass

import numpy as np
import pinocchio as pin

from sim2real_ros.latency.image_sync import VIEW_SIDE, ImageJointSync, is_blank
from sim2real_ros.residual.novelty import NoveltyDetector
from sim2real_ros.robot.model import RobotModel
from sim2real_ros.robot.signals import Pixels

# The part was in place at least this long (s) before the attempt, while the arm travelled to it.
_START_GRACE = 0.1
# A view is trusted for the first time (s), and that trust fades out over the second.
_FRESH, _FADE = 0.3, 0.3
# The very same picture after the tool has moved this far (m) is an old one, sent again.
_MOVED = 0.001


@dataclass(frozen=True)
class StampedImage:
    """`tool` is its pose, from the encoders, at the moment at which the `view` was taken."""

    view: Pixels
    tool: pin.SE3


class CameraInput:
    """`trouble` says what was wrong with the last image: blank, frozen or unfamiliar."""

    def __init__(self, model: RobotModel, pairing: ImageJointSync) -> None:
        self._model, self._pairing = model, pairing
        self._previous: StampedImage | None = None
        self.problem: str | None = None
        self.begin_episode(0.0)

    def begin_episode(self, now: float) -> None:
        self._began = now
        self._seen_at = self._known_at = -math.inf
        self.latest = self.latest_familiar = StampedImage(
            np.zeros((VIEW_SIDE, VIEW_SIDE), np.uint8), pin.SE3.Identity()
        )

    def update(self, familiarity: NoveltyDetector | None, now: float) -> bool:
        """Whether there is a new `last` glimpse. If it is familiar, it is the `known` one too."""
        if (pair := self._pairing.take_newest()) is None:
            return False
        glimpse = StampedImage(pair.view, self._model.tool_pose(pair.position))
        self.problem = "blank" if is_blank(pair.view) else self._repeated(glimpse)
        # An image from before the attempt may show the previous part.
        if self.problem or pair.time < self._began - _START_GRACE:
            return False
        self.latest, self._seen_at = glimpse, now
        if familiarity is None or familiarity.is_familiar(pair.view):
            self.latest_familiar, self._known_at = glimpse, now
        else:
            self.problem = "unfamiliar"
        return True

    def has_recent_image(self, now: float) -> bool:
        return now - self._seen_at <= _FRESH

    def trust(self, now: float) -> float:
        """In the `known` glimpse, from 0 to 1."""
        return min(max(1 - (now - self._known_at - _FRESH) / _FADE, 0.0), 1.0)

    def _repeated(self, glimpse: StampedImage) -> str | None:
        before = self._previous
        if before is None or not np.array_equal(before.view, glimpse.view):
            self._previous = glimpse
            return None
        moved = np.linalg.norm(glimpse.tool.translation - before.tool.translation) > _MOVED
        return "frozen" if moved or self.problem == "frozen" else None
