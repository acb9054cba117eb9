"""The last seconds of joint states, by which another sensor's stamp becomes a time and a pose."""

import bisect

import numpy as np

from sim2real_ros.core.state import snapshot_state
from sim2real_ros.robot.signals import JointSample, Vector

HISTORY_SECONDS = 2.0
# To keep snapshots small, fast joint states are thinned to this interval where little is lost.
_MAX_THINNED_SECONDS = 0.012
_MAX_THINNING_ERROR_RAD = 5e-4
# Joint states that are merged from several publishers go back a little. More is a reset clock.
_MAX_STEP_BACK_NS = 100_000_000
# A stamp may be this far ahead of the newest joint state, which has its own way to travel.
_MAX_EXTRAPOLATION_NS = 100_000_000


@snapshot_state("joint_history")
class JointHistory:
    """Joint positions with their stamps (ns, the driver's clock) and arrival times (s)."""

    _times: list[float]
    _stamps: list[int]
    _positions: list[Vector]
    _velocity: Vector | None = None  # of the newest joint state

    def __init__(self) -> None:
        self._times, self._stamps, self._positions = [], [], []

    def add(self, joints: JointSample, now: float) -> None:
        """Add a joint state that arrived at `now`."""
        times, stamps, positions = self._times, self._stamps, self._positions
        if stamps and joints.stamp < stamps[-1] - _MAX_STEP_BACK_NS:
            del times[:], stamps[:], positions[:]
        elif len(times) > 1 and self._last_is_redundant(joints, now):
            del times[-1], stamps[-1], positions[-1]
        stamps.append(max(joints.stamp, stamps[-1]) if stamps else joints.stamp)
        times.append(now)
        positions.append(joints.position)
        self._velocity = joints.velocity
        while times[0] < now - HISTORY_SECONDS:
            del times[0], stamps[0], positions[0]

    def _last_is_redundant(self, joints: JointSample, now: float) -> bool:
        """Return whether the last entry lies on the line from a recent one to a new joint state."""
        if now - self._times[-2] > _MAX_THINNED_SECONDS:
            return False
        before, last = self._positions[-2:]
        share = (self._stamps[-1] - self._stamps[-2]) / max(joints.stamp - self._stamps[-2], 1)
        error = before + share * (joints.position - before) - last
        return bool(error.dot(error) < _MAX_THINNING_ERROR_RAD**2)

    def time_of(self, stamp: int) -> float | None:
        """Return when a joint state with this stamp arrived, or would have. None with no stamps."""
        if not (stamp and self._stamps and self._stamps[-1]):
            return None
        index = min(bisect.bisect_left(self._stamps, stamp), len(self._stamps) - 1)
        return self._times[index] + (stamp - self._stamps[index]) / 1e9

    def position_at(self, stamp: int) -> Vector | None:
        """Return the joint positions at a stamp, or None if the history does not cover it."""
        stamps, positions = self._stamps, self._positions
        if self._velocity is None or not stamps[0] <= stamp <= stamps[-1] + _MAX_EXTRAPOLATION_NS:
            return None
        if stamp >= stamps[-1]:
            return positions[-1] + self._velocity * (stamp - stamps[-1]) / 1e9
        after = bisect.bisect_right(stamps, stamp)
        share = (stamp - stamps[after - 1]) / (stamps[after] - stamps[after - 1])
        return positions[after - 1] + share * (positions[after] - positions[after - 1])

    def positions_since(self, time: float) -> Vector:
        """Return the positions that arrived from `time` on: (samples, joints), oldest first."""
        return np.array(self._positions[bisect.bisect_left(self._times, time) :])
