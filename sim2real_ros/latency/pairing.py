"""Finding the joint positions of the moment at which an image was taken."""

from collections import deque

import numpy as np

from sim2real_ros.robot.signals import JointSample, Vector

_REMEMBERED_SECONDS = 1.0
# Both come from one clock if the image's stamp is this close to the joint states'.
_CLOCK_SLACK_NS = 100_000_000


class JointHistory:
    def __init__(self, camera_delay: float | None) -> None:
        """`camera_delay` is how much later than a joint state of the same moment an image
        arrives, in seconds. Without it, stamps are trusted where they are plausible.
        """
        self._camera_delay = camera_delay
        self._samples: deque[tuple[float, JointSample]] = deque()

    def add(self, sample: JointSample, now: float) -> None:
        if self._samples and sample.stamp < self._samples[-1][1].stamp:
            self._samples.clear()
        self._samples.append((now, sample))
        while now - self._samples[0][0] > _REMEMBERED_SECONDS:
            self._samples.popleft()

    def moment(self, stamp: int, arrival: float) -> tuple[float, Vector]:
        """When a joint state of the image's moment arrived, and its positions. Needs one `add`."""
        arrivals = [time for time, _ in self._samples]
        stamps = [sample.stamp - stamp for _, sample in self._samples]
        if self._camera_delay is None and stamps[0] < 0 < stamps[-1] + _CLOCK_SLACK_NS:
            index = np.interp(0, stamps, range(len(stamps)))
        else:
            index = np.interp(arrival - (self._camera_delay or 0.0), arrivals, range(len(stamps)))
        before, share = int(index), float(index) % 1
        after = min(before + 1, len(stamps) - 1)
        first, second = self._samples[before][1].position, self._samples[after][1].position
        return arrivals[before], first + share * (second - first)
