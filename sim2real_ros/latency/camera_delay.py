"""How much later than its joint state an image arrives, from the motion that both show."""

from collections import deque

import numpy as np

from sim2real_ros.robot.signals import Pixels, Vector

CANDIDATE_DELAYS = np.arange(-0.15, 0.4, 0.005)
_SIDE = 32
_FRAMES, _FEWEST, _EVERY = 300, 60, 20
# The best candidate's correlation must reach the first, and beat by the second those that are the
# third (s) away. Two readings in a row must agree within the last (s).
_LIKELY, _MARGIN, _APART, _AGREE = 0.5, 0.03, 0.06, 0.011


class CameraDelayEstimator:
    """A picture changes most between frames when the joints move most. `value` is in s."""

    def __init__(self) -> None:
        self._rows: deque[Vector] = deque(maxlen=_FRAMES)
        self._last: tuple[Vector, Vector] | None = None
        self._count = 0
        self._reading = np.inf
        self.value: float | None = None

    def add_image(self, picture: Vector, positions: Vector) -> None:
        """`positions` has a row for each candidate: the joints that long before it arrived."""
        last, self._last = self._last, (picture, positions)
        if last is None or last[0].shape != picture.shape:
            return
        moved = np.linalg.norm(positions - last[1], axis=1)
        self._rows.append(np.append(moved, np.abs(picture - last[0]).mean()))
        self._count += 1
        if self._count >= _FEWEST and self._count % _EVERY == 0:
            self._read()

    def _read(self) -> None:
        # By rank, since a picture's change levels off, and leaps when the light changes.
        rows = np.array(self._rows)
        ranks = np.array([np.searchsorted(np.sort(each), each) for each in rows.T], dtype=float)
        ranks -= ranks.mean(axis=1, keepdims=True)
        ranks /= np.linalg.norm(ranks, axis=1, keepdims=True) + 1e-9
        match = ranks[:-1] @ ranks[-1]
        best = float(CANDIDATE_DELAYS[match.argmax()])
        clear = match.max() >= max(
            _LIKELY, match[abs(CANDIDATE_DELAYS - best) > _APART].max() + _MARGIN
        )
        if clear and abs(best - self._reading) <= _AGREE:
            self.value = (best + self._reading) / 2
        self._reading = best if clear else np.inf


def thumbnail(pixels: Pixels) -> Vector:
    """Small, and with its brightness taken out."""
    stride = max(min(pixels.shape[:2]) // _SIDE, 1)
    grey = pixels[::stride, ::stride].mean(axis=2)
    return grey / (grey.mean() + 1)
