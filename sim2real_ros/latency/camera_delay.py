"""Estimates a camera's delay by correlating the motion in its images with that of the joints."""

from collections import deque
from dataclasses import dataclass, field

import numpy as np

from sim2real_ros.core.state import snapshot_state
from sim2real_ros.robot.signals import Pixels, Vector

CANDIDATE_DELAYS = np.arange(-0.15, 0.4, 0.005)  # s
_THUMBNAIL_PIXELS = 32
_WINDOW_FRAMES = 300
_MIN_FRAMES = 60
_FRAMES_PER_READING = 20
_MIN_CORRELATION = 0.5
_MIN_MARGIN = 0.03  # of the best correlation over those of the distant candidates
_DISTANT_SECONDS = 0.06
_AGREEMENT_SECONDS = 0.011  # between two readings in a row


@snapshot_state("camera_delay_estimator")
@dataclass(eq=False)
class CameraDelayEstimator:
    """Finds how much later an image arrives than the joint state of the same instant.

    An image changes most between frames when the joints move most. The estimate is the candidate
    delay at which the two changes correlate best, once two readings in a row agree.

    Attributes:
        value: The estimate in s, or None while there is none.
    """

    value: float | None = None
    _changes: deque[Vector] = field(default_factory=lambda: deque(maxlen=_WINDOW_FRAMES))
    _previous: tuple[Vector, Vector] | None = None
    _frames: int = 0
    _last_reading: float = np.inf

    def add_image(self, image: Vector, positions: Vector) -> None:
        """Add a `thumbnail`, with the joint positions (rad) at each candidate delay before it."""
        previous, self._previous = self._previous, (image, positions)
        if previous is None or previous[0].shape != image.shape:
            return
        joint_travel = np.linalg.norm(positions - previous[1], axis=1)
        self._changes.append(np.append(joint_travel, np.abs(image - previous[0]).mean()))
        self._frames += 1
        if self._frames >= _MIN_FRAMES and self._frames % _FRAMES_PER_READING == 0:
            self._take_reading()

    def _take_reading(self) -> None:
        """Correlate by rank, since an image's change levels off, and jumps with the lighting."""
        series = np.array(self._changes).T
        ranks = np.array([np.searchsorted(np.sort(row), row) for row in series], dtype=float)
        ranks -= ranks.mean(axis=1, keepdims=True)
        ranks /= np.linalg.norm(ranks, axis=1, keepdims=True) + 1e-9
        correlation = ranks[:-1] @ ranks[-1]
        best = float(CANDIDATE_DELAYS[correlation.argmax()])
        runner_up = correlation[abs(CANDIDATE_DELAYS - best) > _DISTANT_SECONDS].max()
        is_clear = correlation.max() >= max(_MIN_CORRELATION, runner_up + _MIN_MARGIN)
        if is_clear and abs(best - self._last_reading) <= _AGREEMENT_SECONDS:
            self.value = (best + self._last_reading) / 2
        self._last_reading = best if is_clear else np.inf


def thumbnail(pixels: Pixels) -> Vector:
    """Shrink an RGB image to a small grey one, divided by its mean brightness."""
    stride = max(min(pixels.shape[:2]) // _THUMBNAIL_PIXELS, 1)
    grey = pixels[::stride, ::stride].mean(axis=2)
    return grey / (grey.mean() + 1)
