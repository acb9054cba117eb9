"""Whether a view is like those that a residual learned from."""

from dataclasses import dataclass

import numpy as np

from sim2real_ros.latency.image_sync import VIEW_SIDE
from sim2real_ros.residual.serialisation import Arrays, take_array
from sim2real_ros.robot.signals import Pixels, Vector

_CELLS, _AXES = 12, 16
# A view is strange from this multiple of the strangeness that 95% of the known ones stay under,
# taken within these shares of a sketch's variance.
_TOLERANCE, _LIMITS = 3.0, (0.15, 0.5)


@dataclass(frozen=True)
class NoveltyDetector:
    """The known views' `mean` sketch, and the `axes` along which they mostly differ from it."""

    mean: Vector
    axes: Vector
    limit: float

    @staticmethod
    def fit(views: Pixels) -> "NoveltyDetector":
        sketches = _sketches(views)
        mean = sketches.mean(axis=0)
        axes = np.linalg.eigh((sketches - mean).T @ (sketches - mean))[1][:, -_AXES:].copy()
        usual = np.quantile(NoveltyDetector(mean, axes, 0.0).novelty(views), 0.95)
        return NoveltyDetector(mean, axes, float(np.clip(_TOLERANCE * usual, *_LIMITS)))

    def novelty(self, views: Pixels) -> Vector:
        """For each view, the share of its sketch's variance that the axes cannot explain."""
        apart = _sketches(views) - self.mean
        return np.mean((apart - apart @ self.axes @ self.axes.T) ** 2, axis=1)

    def is_familiar(self, view: Pixels) -> bool:
        return bool(self.novelty(view[None])[0] <= self.limit)

    def to_arrays(self) -> Arrays:
        return {name: np.array(value) for name, value in vars(self).items()}

    @staticmethod
    def from_arrays(arrays: Arrays) -> "NoveltyDetector":
        mean = take_array(arrays, "mean", (_CELLS**2,), np.float64)
        axes = take_array(arrays, "axes", (_CELLS**2, _AXES), np.float64)
        return NoveltyDetector(mean, axes, float(take_array(arrays, "limit", (), np.float64)))


def _sketches(views: Pixels) -> Vector:
    """Coarse, and with each view's brightness and contrast taken out."""
    cell = VIEW_SIDE // _CELLS
    coarse = views.reshape(-1, _CELLS, cell, _CELLS, cell).mean(axis=(2, 4)).reshape(len(views), -1)
    coarse -= coarse.mean(axis=1, keepdims=True)
    return coarse / (coarse.std(axis=1, keepdims=True) + 1e-3)
