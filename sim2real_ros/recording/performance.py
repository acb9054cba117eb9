"""Compares a robot's latest episodes with its own history. It reads no clock and no file.

The history is a fixed sample, and not a moving average, so that neither a lasting fall nor a slow
drift becomes the new normal. Only episodes that are clearly better replace it.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from statistics import fmean
from typing import Any

# The number of episodes whose mean is shown as the recent value.
RECENT_EPISODES = 10
# Each of these numbers of latest episodes is compared with the history. A large fall shows in a
# short window, and a small one in a long window.
_WINDOWS = (5, 10, 20, 50, 100)
_MIN_HISTORY = 10  # episodes, before which nothing is compared
_MAX_HISTORY = 100  # episodes
# An episode joins an incomplete history only after this many more have shown no fall.
_HELD_BACK_EPISODES = 20
_FALL_P_VALUE = 2e-5
_GAIN_P_VALUE = 2e-4
# Against a history shorter than this, five episodes can never reach `_FALL_P_VALUE`. A history is
# that short only once and briefly, so a higher p-value then adds few false warnings.
_SHORT_HISTORY = 20  # episodes
_SHORT_HISTORY_P_VALUE = 4e-4


@dataclass(frozen=True)
class Measure:
    """One measure of an episode, and the least change of its mean that matters.

    Attributes:
        label: Its name in a message.
        template: Formats a value with its unit.
        worse: 1 if a higher value is worse, and -1 if a lower one is.
        min_change: In the measure's unit.
        min_share: As a fraction of the history's mean. The larger of the two applies.
    """

    label: str
    template: str
    worse: int
    min_change: float
    min_share: float = 0.0


MEASURES = {
    "success": Measure("success", "{:.0%}", worse=-1, min_change=0.1),
    "cycle_s": Measure("cycle", "{:.2f} s", worse=1, min_change=0.2, min_share=0.25),
    "peak_force_n": Measure("peak force", "{:.1f} N", worse=1, min_change=2.0, min_share=0.25),
}


@dataclass
class Series:
    """One measure's values, oldest first.

    Attributes:
        history: The values that are normal for this robot.
        latest: The newest of the values since then.
        fallen_window: How many of the latest values showed a fall, or 0 if there is none.
    """

    history: list[float] = field(default_factory=list)
    latest: list[float] = field(default_factory=list)
    fallen_window: int = 0

    @property
    def recent(self) -> list[float]:
        """The newest values: those that a fall was seen in, or else `RECENT_EPISODES`."""
        return (self.history + self.latest)[-(self.fallen_window or RECENT_EPISODES) :]

    def add(self, value: float, measure: Measure) -> None:
        """Take the next episode's value."""
        if len(self.history) < _MIN_HISTORY:
            self.history.append(value)
            return
        self.latest = [*self.latest, value][-max(_WINDOWS) :]
        margin = max(measure.min_change, measure.min_share * fmean(self.history))
        is_short = len(self.history) < _SHORT_HISTORY
        p_value = _SHORT_HISTORY_P_VALUE if is_short else _FALL_P_VALUE
        if self.fallen_window:
            self._clear_if_recovered(measure.worse, margin / 2)
        elif window := self._changed_window(measure.worse, margin, p_value):
            self.fallen_window = window
        elif window := self._changed_window(-measure.worse, margin, _GAIN_P_VALUE, _MIN_HISTORY):
            self.history, self.latest = self.latest[-window:], []
        elif len(self.history) < _MAX_HISTORY and len(self.latest) > _HELD_BACK_EPISODES:
            self.history.append(self.latest.pop(0))

    def _changed_window(self, sign: int, margin: float, p_value: float, shortest: int = 0) -> int:
        """Return the shortest window whose mean has clearly moved in that direction, or 0."""
        before = [sign * value for value in self.history]
        for window in _WINDOWS:
            if shortest <= window <= len(self.latest):
                after = [sign * value for value in self.latest[-window:]]
                if fmean(after) - fmean(before) > margin and _rise_p_value(before, after) < p_value:
                    return window
        return 0

    def _clear_if_recovered(self, sign: int, margin: float) -> None:
        window = self.latest[-max(self.fallen_window, RECENT_EPISODES) :]
        if sign * (fmean(window) - fmean(self.history)) < margin:
            # The earlier episodes of the fall must neither raise it again nor join the history.
            self.latest, self.fallen_window = window, 0
        else:
            self.fallen_window = len(window)


def _rise_p_value(before: Sequence[float], after: Sequence[float]) -> float:
    """Fisher's exact test, one-sided, on how many values are above the middle of the two means."""
    middle = (fmean(before) + fmean(after)) / 2
    high_after = sum(value > middle for value in after)
    high = high_after + sum(value > middle for value in before)
    total, drawn = len(before) + len(after), len(after)
    ways = sum(
        math.comb(high, count) * math.comb(total - high, drawn - count)
        for count in range(high_after, drawn + 1)
    )
    return ways / math.comb(total, drawn)


class PerformanceMonitor:
    """Follows the success, cycle time and peak force of one robot's episodes.

    Args:
        has_cycle: Whether an episode's length is a cycle time. A walk's is not.
        series: Each measure's values from earlier runs, by its key in `MEASURES`.
    """

    def __init__(self, has_cycle: bool, series: Mapping[str, Series] | None = None) -> None:
        self._has_cycle = has_cycle
        self.series = {key: (series or {}).get(key) or Series() for key in MEASURES}

    def add(self, episode: Mapping[str, Any]) -> None:
        """Take an episode, as the digest stores it. Only a success has a cycle time."""
        values = {
            "success": float(episode["success"]),
            "cycle_s": episode["seconds"] if episode["success"] and self._has_cycle else None,
            "peak_force_n": episode["measures"].get("peak_force_n"),
        }
        for key, value in values.items():
            if value is not None and math.isfinite(value):
                self.series[key].add(round(value, 3), MEASURES[key])

    def start_new_history(self) -> None:
        """Forget every episode so far, so that the next ones define what is normal."""
        self.series = {key: Series() for key in MEASURES}

    def values(self) -> dict[str, float]:
        """Return each measure's mean as `recent_KEY` and, once it is known, as `usual_KEY`."""
        values = {}
        for key, series in self.series.items():
            if series.recent:
                values[f"recent_{key}"] = round(fmean(series.recent), 3)
            if len(series.history) >= _MIN_HISTORY:
                values[f"usual_{key}"] = round(fmean(series.history), 3)
        return values

    def falls(self) -> dict[str, str]:
        """Describe each measure that has fallen away from its history, by its key."""
        return {
            key: _describe_fall(MEASURES[key], series)
            for key, series in self.series.items()
            if series.fallen_window and series.history
        }


def _describe_fall(measure: Measure, series: Series) -> str:
    now, usual = (measure.template.format(fmean(x)) for x in (series.recent, series.history))
    return f"{measure.label} is {now} over the last {len(series.recent)} episodes, usually {usual}"
