"""Detects camera images that are unlike those a residual was trained on."""

from dataclasses import dataclass

import numpy as np

from sim2real_ros.core.state import snapshot_state
from sim2real_ros.latency.image_sync import VIEW_SIDE
from sim2real_ros.residual.serialisation import Arrays, take_array
from sim2real_ros.robot.signals import Pixels, Vector

_GRID_SIDE = 12
_COMPONENTS = 16
_LIMIT_FACTOR = 3.0  # times the 95th percentile of the training images' novelty
_LIMIT_RANGE = (0.15, 0.5)  # shares of an image's variance


@snapshot_state("novelty_detector")
@dataclass(frozen=True)
class NoveltyDetector:
    """Scores an image by its reconstruction error under a PCA of coarse training images.

    Attributes:
        mean: The mean of the training images' features, (144,).
        axes: Their principal components, (144, 16).
        limit: The largest novelty of a familiar image.
    """

    mean: Vector
    axes: Vector
    limit: float

    @staticmethod
    def fit(views: Pixels) -> "NoveltyDetector":
        """Fit a detector to grey images, (n, VIEW_SIDE, VIEW_SIDE)."""
        features = _features(views)
        mean = features.mean(axis=0)
        axes = np.linalg.eigh((features - mean).T @ (features - mean))[1][:, -_COMPONENTS:].copy()
        usual = np.quantile(NoveltyDetector(mean, axes, 0.0).novelty(views), 0.95)
        return NoveltyDetector(mean, axes, float(np.clip(_LIMIT_FACTOR * usual, *_LIMIT_RANGE)))

    def novelty(self, views: Pixels) -> Vector:
        """Return, for each image, the share of its variance that the components do not explain."""
        centred = _features(views) - self.mean
        return np.mean((centred - centred @ self.axes @ self.axes.T) ** 2, axis=1)

    def is_familiar(self, view: Pixels) -> bool:
        """Return whether one image resembles the training images."""
        return bool(self.novelty(view[None])[0] <= self.limit)

    def to_arrays(self) -> Arrays:
        """Return the detector as named arrays."""
        return {"mean": self.mean, "axes": self.axes, "limit": np.array(self.limit)}

    @staticmethod
    def from_arrays(arrays: Arrays) -> "NoveltyDetector":
        """Invert `to_arrays`. Raises InputError if an array is missing or has the wrong shape."""
        mean = take_array(arrays, "mean", (_GRID_SIDE**2,), np.float64)
        axes = take_array(arrays, "axes", (_GRID_SIDE**2, _COMPONENTS), np.float64)
        return NoveltyDetector(mean, axes, float(take_array(arrays, "limit", (), np.float64)))


def _features(views: Pixels) -> Vector:
    """Average each image over a coarse grid, and normalise its brightness and contrast."""
    block = VIEW_SIDE // _GRID_SIDE
    blocks = views.reshape(-1, _GRID_SIDE, block, _GRID_SIDE, block)
    coarse = blocks.mean(axis=(2, 4)).reshape(len(views), -1)
    coarse -= coarse.mean(axis=1, keepdims=True)
    return coarse / (coarse.std(axis=1, keepdims=True) + 1e-3)
