"""Pairs each camera image with the joint positions of the instant at which it was taken."""

import bisect
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass

import cv2
import numpy as np

from sim2real_ros.core.state import snapshot_state
from sim2real_ros.latency.camera_delay import CANDIDATE_DELAYS, CameraDelayEstimator, thumbnail
from sim2real_ros.robot.signals import Image, JointSample, Pixels, Vector

VIEW_SIDE = 48  # pixels
_HISTORY_SECONDS = 1.0
_MAX_WAITING_FRAMES = 16
_AGREEMENT_SECONDS = 0.025  # stamps are used while they agree this well with the motion
_STAMP_DELAY_GAIN = 0.1


def to_view(pixels: Pixels) -> Pixels:
    """Shrink an RGB image's central square to a "view": (VIEW_SIDE, VIEW_SIDE) grey levels."""
    rows, columns = pixels.shape[:2]
    side = min(rows, columns)
    top, left = (rows - side) // 2, (columns - side) // 2
    grey = cv2.cvtColor(pixels[top : top + side, left : left + side], cv2.COLOR_RGB2GRAY)
    view = cv2.resize(grey, (VIEW_SIDE, VIEW_SIDE), interpolation=cv2.INTER_AREA)
    return np.asarray(view, np.uint8)


@dataclass(frozen=True)
class SyncedView:
    """A shrunk image, and the `position` (rad) and arrival `time` (s) of its joint state."""

    view: Pixels
    time: float
    position: Vector


@snapshot_state("image_joint_sync")
class ImageJointSync:
    """Measures the camera's delay, and gives each image the joint positions of its instant.

    The delay is how much later an image arrives than the joint state of the same instant. A
    `stated` one (s) comes first; then the header stamps, if they are plausible and the motion does
    not contradict them; then the motion. With no `to_view` it only measures, and keeps no images.
    """

    _times: list[float]
    _positions: list[Vector]
    _joint_stamp: int = 0
    _views: deque[tuple[Pixels, float]]  # each waits for the joint state of that time
    _thumbnails: deque[tuple[Vector, float]]  # each waits for those of every candidate delay
    _by_motion: CameraDelayEstimator
    _by_stamps: float | None = None

    def __init__(self, stated: float | None, to_view: Callable[[Pixels], Pixels] | None) -> None:
        self._stated = stated
        self._to_view = to_view
        self._times, self._positions = [], []
        self._views = deque(maxlen=_MAX_WAITING_FRAMES)
        self._thumbnails = deque(maxlen=_MAX_WAITING_FRAMES)
        self._by_motion = CameraDelayEstimator()

    @property
    def delay(self) -> float | None:
        """The camera's delay in s; None while it is unknown."""
        if self._stated is not None:
            return self._stated
        return self._by_stamps if self._trusts_stamps else self._by_motion.value

    def add_joint_position(self, sample: JointSample, time: float) -> None:
        """Add a joint state, with its jitter-free arrival time in s."""
        self._times.append(max([time, *self._times[-1:]]))
        self._positions.append(sample.position)
        self._joint_stamp = sample.stamp
        expired = bisect.bisect(self._times, time - _HISTORY_SECONDS)
        del self._times[:expired], self._positions[:expired]

    def on_image(self, image: Image, now: float) -> None:
        """Update the delay from an image, and queue the image for `take_newest`."""
        if not self._positions:
            return
        delay = now - self._times[-1] - (image.stamp - self._joint_stamp) / 1e9
        if image.stamp and CANDIDATE_DELAYS[0] < delay < CANDIDATE_DELAYS[-1]:
            mean = delay if self._by_stamps is None else self._by_stamps
            self._by_stamps = mean + _STAMP_DELAY_GAIN * (delay - mean)
        else:
            self._by_stamps = None
        if self._to_view:
            time = now - (delay if self._trusts_stamps else self.delay or 0.0)
            self._views.append((self._to_view(image.pixels), time))
        if self._stated is None:
            self._thumbnails.append((thumbnail(image.pixels), now))
        while self._thumbnails and self._thumbnails[0][1] - CANDIDATE_DELAYS[0] <= self._times[-1]:
            small, arrival = self._thumbnails.popleft()
            self._by_motion.add_image(small, self._interpolate(arrival - CANDIDATE_DELAYS))

    def take_newest(self) -> SyncedView | None:
        """Pop the newest image whose joint state has arrived, and discard the older ones."""
        newest = None
        while self._views and self._views[0][1] <= self._times[-1] + 1e-6:
            newest = self._views.popleft()
        return newest and SyncedView(*newest, self._interpolate(np.array([newest[1]]))[0])

    @property
    def _trusts_stamps(self) -> bool:
        if self._stated is not None or self._by_stamps is None:
            return False
        by_motion = self._by_motion.value
        return by_motion is None or abs(self._by_stamps - by_motion) <= _AGREEMENT_SECONDS

    def _interpolate(self, times: Vector) -> Vector:
        """Return the joint positions at the given times, (times, joints)."""
        index = np.interp(times, self._times, np.arange(len(self._times)))
        before = index.astype(int)
        after = np.minimum(before + 1, len(self._positions) - 1)
        first, second = (np.array([self._positions[i] for i in rows]) for rows in (before, after))
        return first + (index - before)[:, None] * (second - first)
