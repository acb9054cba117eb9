"""How ros2_control's joint trajectory controller, with default settings, follows a message."""

import time

import numpy as np


def point_times(message):
    return [p.time_from_start.sec + p.time_from_start.nanosec / 1e9 for p in message.points]


def trajectory_complaint(message, joints):
    """Why the controller would reject the message, or None."""
    times, start = point_times(message), message.header.stamp.sec
    if not times[-1] or (start and start + times[-1] < time.time()):
        return "the trajectory ends in the past"
    if (np.diff(times) <= 0).any():
        return "the times do not increase"
    if any(message.points[-1].velocities) or sorted(message.joint_names) != sorted(joints):
        return "a moving last point, or a partial list of joints"
    return None


class TrajectorySampler:
    """Starts each message from the measured position. Jazzy samples a cycle ahead of Humble."""

    def __init__(self, release, cycle):
        self._cycle = cycle
        self._lead = {"humble": 0.0, "jazzy": cycle}[release]
        self.message = None

    def receive(self, message):
        self.message, self._cycles = message, 0

    def update(self, measured):
        """Return the position command of this cycle."""
        if not self._cycles:
            self._times = point_times(self.message)
            self._rows = [point.positions for point in self.message.points]
            if self._times[0] > 0:
                self._times, self._rows = [0.0, *self._times], [measured, *self._rows]
        now = self._cycles * self._cycle + self._lead
        self._cycles += 1
        return np.array([np.interp(now, self._times, joint) for joint in np.transpose(self._rows)])
