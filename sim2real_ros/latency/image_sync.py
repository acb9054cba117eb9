"""The small grey picture that the residual sees, from a camera image of any size."""

import bisect
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass

import cv2
import numpy as np

from sim2real_ros.latency.camera_delay import CANDIDATE_DELAYS, CameraDelayEstimator, thumbnail
from sim2real_ros.robot.signals import Image, JointSample, Pixels, Vector

VIEW_SIDE = 48
# A picture that varies less than this, in grey levels, shows nothing but the sensor's noise.
_BLANK = 4.0


def to_view(pixels: Pixels) -> Pixels:
    """(SIDE, SIDE): the image's central square, shrunk."""
    rows, columns = pixels.shape[:2]
    side = min(rows, columns)
    top, left = (rows - side) // 2, (columns - side) // 2
    grey = cv2.cvtColor(pixels[top : top + side, left : left + side], cv2.COLOR_RGB2GRAY)
    return np.asarray(
        cv2.resize(grey, (VIEW_SIDE, VIEW_SIDE), interpolation=cv2.INTER_AREA), np.uint8
    )


def is_blank(view: Pixels) -> bool:
    return bool(view.std() < _BLANK)


# Finding the joint positions of the moment at which an image was taken.


_REMEMBERED_SECONDS = 1.0
_WAITING_FRAMES = 16
# Stamps are believed while they agree with the motion to within this, in s.
_AGREE = 0.025
_FOLLOW = 0.1


@dataclass(frozen=True)
class SyncedView:
    """`moment` is when the joint state of the image's instant arrived."""

    view: Pixels
    time: float
    position: Vector


class ImageJointSync:
    """A camera's delay is how much later than a joint state of the same instant its image arrives.

    A stated one counts first; then the stamps, if they are plausible and the motion does not
    contradict them; then the motion.
    """

    def __init__(self, stated: float | None, to_view: Callable[[Pixels], Pixels] | None) -> None:
        """With no `to_view`, nobody takes images, and none is kept."""
        self._stated, self._to_view = stated, to_view
        self._moments: list[float] = []
        self._angles: list[Vector] = []
        self._stamp = 0
        self._waiting: deque[tuple[Pixels, float]] = deque(maxlen=_WAITING_FRAMES)
        self._unmatched: deque[tuple[Vector, float]] = deque(maxlen=_WAITING_FRAMES)
        self._by_motion = CameraDelayEstimator()
        self._by_stamps: float | None = None

    @property
    def delay(self) -> float | None:
        """In s; None while it is not known."""
        if self._stated is not None:
            return self._stated
        return self._by_stamps if self._trusts_stamps else self._by_motion.value

    def add_joint_position(self, sample: JointSample, moment: float) -> None:
        self._moments.append(max([moment, *self._moments[-1:]]))
        self._angles.append(sample.position)
        self._stamp = sample.stamp
        old = bisect.bisect(self._moments, moment - _REMEMBERED_SECONDS)
        del self._moments[:old], self._angles[:old]

    def on_image(self, frame: Image, now: float) -> None:
        if not self._angles:
            return
        delay = now - self._moments[-1] - (frame.stamp - self._stamp) / 1e9
        if frame.stamp and CANDIDATE_DELAYS[0] < delay < CANDIDATE_DELAYS[-1]:
            before = delay if self._by_stamps is None else self._by_stamps
            self._by_stamps = before + _FOLLOW * (delay - before)
        else:
            self._by_stamps = None
        if self._to_view:
            taken = now - (delay if self._trusts_stamps else self.delay or 0.0)
            self._waiting.append((self._to_view(frame.pixels), taken))
        if self._stated is None:
            self._match(frame, now)

    def take_newest(self) -> SyncedView | None:
        """The newest image not yet taken whose joint state has arrived."""
        newest = None
        while self._waiting and self._waiting[0][1] <= self._moments[-1] + 1e-6:
            newest = self._waiting.popleft()
        return newest and SyncedView(*newest, self._positions(np.array([newest[1]]))[0])

    @property
    def _trusts_stamps(self) -> bool:
        stamps, motion = self._by_stamps, self._by_motion.value
        usable = self._stated is None and stamps is not None
        return usable and (motion is None or abs((stamps or 0.0) - motion) <= _AGREE)

    def _match(self, frame: Image, now: float) -> None:
        self._unmatched.append((thumbnail(frame.pixels), now))
        while self._unmatched and self._unmatched[0][1] - CANDIDATE_DELAYS[0] <= self._moments[-1]:
            picture, arrival = self._unmatched.popleft()
            self._by_motion.add_image(picture, self._positions(arrival - CANDIDATE_DELAYS))

    def _positions(self, moments: Vector) -> Vector:
        places = np.interp(moments, self._moments, np.arange(len(self._moments)))
        before = places.astype(int)
        first, second = (
            np.array([self._angles[index] for index in each])
            for each in (before, np.minimum(before + 1, len(self._angles) - 1))
        )
        return first + (places - before)[:, None] * (second - first)
