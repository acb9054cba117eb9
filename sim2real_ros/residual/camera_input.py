"""The wrist camera as the task residual uses it: the newest usable image, and the trust in it."""

import math
from dataclasses import dataclass

import numpy as np
import pinocchio as pin

from sim2real_ros.core.state import snapshot_state
from sim2real_ros.latency.image_sync import VIEW_SIDE, ImageJointSync
from sim2real_ros.residual.novelty import NoveltyDetector
from sim2real_ros.robot.model import RobotModel
from sim2real_ros.robot.signals import Pixels

_START_GRACE_SECONDS = 0.1  # the part was in place this long before the episode, at least
_FRESH_SECONDS = 0.3  # an image is fully trusted for this long
_FADE_SECONDS = 0.3  # and the trust then falls to zero over this time
_BLANK_GREY_LEVELS = 4.0  # an image with a smaller standard deviation shows only sensor noise
_FROZEN_METRES = 0.001  # an identical image after the tool has moved this far is a repeat


@snapshot_state("stamped_image")
@dataclass(frozen=True)
class StampedImage:
    """A small grey image, and the tool's pose in the root frame at the instant it was taken."""

    view: Pixels
    tool: pin.SE3


@snapshot_state("camera_input")
class CameraInput:
    """Screens the camera's images, and keeps the newest that a residual may act on.

    Attributes:
        problem: What was wrong with the last image: "blank", "frozen", "unfamiliar" or None.
        latest: The episode's newest image that was neither blank nor frozen. It is learned from.
        latest_familiar: The newest that also resembles the training images. It is acted on.
    """

    problem: str | None = None
    latest: StampedImage
    latest_familiar: StampedImage
    _image_sync: ImageJointSync
    _previous: StampedImage | None = None
    _episode_start: float
    _latest_at: float
    _familiar_at: float

    def __init__(self, model: RobotModel, image_sync: ImageJointSync) -> None:
        self._model = model
        self._image_sync = image_sync
        self.begin_episode(0.0)

    def begin_episode(self, now: float) -> None:
        """Discard the images of the previous episode."""
        self._episode_start = now
        self._latest_at = self._familiar_at = -math.inf
        black = np.zeros((VIEW_SIDE, VIEW_SIDE), np.uint8)
        self.latest = self.latest_familiar = StampedImage(black, pin.SE3.Identity())

    def update(self, detector: NoveltyDetector | None, now: float) -> bool:
        """Screen the newest image, if one has come. Returns whether `latest` has changed."""
        if (synced := self._image_sync.take_newest()) is None:
            return False
        image = StampedImage(synced.view, self._model.tool_pose(synced.position))
        is_blank = image.view.std() < _BLANK_GREY_LEVELS
        self.problem = "blank" if is_blank else self._check_frozen(image)
        # An image from before the episode may show the previous part.
        if self.problem or synced.time < self._episode_start - _START_GRACE_SECONDS:
            return False
        self.latest, self._latest_at = image, now
        if detector is None or detector.is_familiar(image.view):
            self.latest_familiar, self._familiar_at = image, now
        else:
            self.problem = "unfamiliar"
        return True

    def has_recent_image(self, now: float) -> bool:
        """Return whether `latest` is still fresh."""
        return now - self._latest_at <= _FRESH_SECONDS

    def trust(self, now: float) -> float:
        """Return the trust in `latest_familiar`: 1 while it is fresh, then falling to 0."""
        return min(max(1 - (now - self._familiar_at - _FRESH_SECONDS) / _FADE_SECONDS, 0.0), 1.0)

    def _check_frozen(self, image: StampedImage) -> str | None:
        previous = self._previous
        if previous is None or not np.array_equal(previous.view, image.view):
            self._previous = image
            return None
        moved = np.linalg.norm(image.tool.translation - previous.tool.translation) > _FROZEN_METRES
        return "frozen" if moved or self.problem == "frozen" else None
