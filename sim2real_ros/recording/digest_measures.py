"""The timing and the residual's size, as each line of a digest sums them up."""

import math
import statistics
from collections import Counter, defaultdict
from typing import Any

from sim2real_ros.inputs.built_in import JOINTS
from sim2real_ros.robot.model import RobotModel
from sim2real_ros.runtime.events import SensorReading, Setpoint

_REMEMBERED_STAMPS = 64


def latency_bin(seconds: float) -> str:
    """Return the histogram's bin for a latency: its ms, rounded to 0.1 ms and to three digits."""
    return f"{round(1000 * seconds, 1):.3g}"


class LatencyHistograms:
    """Counts the intervals between the guard's events. Times are in s, on the guard's clock."""

    def __init__(self) -> None:
        self._counts = defaultdict[str, Counter[str]](Counter)
        self._arrival_by_stamp: dict[int, float] = {}
        self._last_event_at: dict[str, float] = {}

    def on_event(self, kind: str, fields: Any, now: float, enabled: bool) -> None:
        """Take an event of the guard's journal. It counts only while the robot is `enabled`."""
        arrivals = self._arrival_by_stamp
        if kind == SensorReading.kind and fields["source"] == JOINTS:
            arrivals[fields["stamp"]] = now
            if len(arrivals) > _REMEMBERED_STAMPS:
                del arrivals[next(iter(arrivals))]
            self._count_interval("joint_state_gap", now, enabled)
        elif kind == Setpoint.kind:
            self._count_interval("tick_gap", now, enabled)
            if enabled and fields["stamp"] and fields["stamp"] in arrivals:
                self.count("reaction", now - arrivals[fields["stamp"]])

    def forget_events(self) -> None:
        """Measure no interval from an earlier event, since those after it were not recorded."""
        self._arrival_by_stamp.clear()
        self._last_event_at.clear()

    def count(self, name: str, seconds: float) -> None:
        """Add one latency to the histogram of that name."""
        self._counts[name][latency_bin(seconds)] += 1

    def take(self) -> dict[str, Counter[str]]:
        """Return the histograms since the last call."""
        counts = dict(self._counts)
        self._counts.clear()
        return counts

    def _count_interval(self, name: str, now: float, enabled: bool) -> None:
        if enabled and name in self._last_event_at:
            self.count(name, now - self._last_event_at[name])
        self._last_event_at[name] = now


class ResidualSizes:
    """Collects the size of each kind of correction, on the ticks on which it acts.

    A size is the length of a vector whose values all have one unit: `correction` is the goal's
    shift (m) and `goal_turn` its turn (rad), `residual_action` is in shares of the action's bounds,
    `residual_torque` is on the revolute joints (N m) and `residual_force` on the prismatic (N).
    """

    def __init__(self, model: RobotModel) -> None:
        sliding = model.file.sliding_joints
        self._slides = [joint in sliding for joint in model.joints]
        self._sizes = defaultdict[str, list[float]](list)

    def on_tick(self, tick: dict[str, Any]) -> None:
        """Take the JSON record of a tick."""
        correction = tick["correction"] or []
        efforts = list(zip(tick["residual_torque"] or [], self._slides, strict=False))
        vectors = {
            "correction": correction[:2],
            "goal_turn": correction[2:],
            "residual_action": tick["residual_action"] or [],
            "residual_torque": [effort for effort, slides in efforts if not slides],
            "residual_force": [effort for effort, slides in efforts if slides],
        }
        for name, vector in vectors.items():
            if 0 < (size := math.hypot(*vector)) < math.inf:
                self._sizes[name].append(size)

    def take(self) -> dict[str, tuple[int, float, float]]:
        """Return each kind's count of ticks, mean size and largest size since the last call."""
        summary = {name: (len(x), statistics.fmean(x), max(x)) for name, x in self._sizes.items()}
        self._sizes.clear()
        return summary
