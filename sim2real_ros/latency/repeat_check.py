"""Tells a longer delay from a motion that repeats, which also fits a delay of one repeat more."""

from collections import deque
from dataclasses import dataclass, field

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from sim2real_ros.core.state import snapshot_state
from sim2real_ros.latency.command_log import CommandLog
from sim2real_ros.latency.delay_fit import USUAL_CHANGE_SECONDS, USUAL_DELAY_SECONDS

_GRID_SECONDS = 0.01
_WINDOW_POINTS = 120
_CHANGE_POINTS = 6  # commands are compared by their change over this long, to hide jitter
_MIN_LIKENESS = 0.6  # the correlation of commands that repeat
_MAX_UNLIKENESS = 0.3  # within a repeat it falls below this, which in a slow motion it does not
_TIMING_SLACK_SECONDS = 0.02
_PROMPT_SECONDS = 0.008  # the fit still finds a delay that looks this far below zero
_MAX_LATENESS_SECONDS = 0.25
_UNKNOWN_LATENESS_SECONDS = 0.1  # with no stamp to go by
_LATENESS_HISTORY_SECONDS = 2.0


@snapshot_state("repeat_check")
@dataclass(eq=False)
class RepeatCheck:
    """Finds the readings of a longer delay that a nearer delay would explain too.

    An overloaded node hears of a command late, even after the joint state that shows it. The true
    delay then looks negative, and only the one that is a repeat longer is left. So this also keeps
    how long after its tick's joint state each command came. Times are in s, and stamps in ns.
    """

    _joint_states: deque[tuple[int, float]] = field(default_factory=deque)  # stamp and arrival
    _answered: int | None = None  # the stamp of the last command
    _lateness: deque[tuple[float, float]] = field(default_factory=deque)  # when, and how late

    def on_joint_state(self, stamp: int, time: float) -> None:
        """Take a joint state's stamp and its jitter-free arrival time."""
        self._joint_states.append((stamp, time))
        while self._joint_states[0][1] < time - _MAX_LATENESS_SECONDS:
            self._joint_states.popleft()

    def on_command(self, stamp: int | None, now: float) -> None:
        """Take the stamp of a command, which is that of the joint state that it answers."""
        if stamp and stamp == self._answered:
            return
        self._answered = stamp
        late = _MAX_LATENESS_SECONDS if stamp else _UNKNOWN_LATENESS_SECONDS
        for candidate, arrival in reversed(self._joint_states):
            if stamp and candidate == stamp:
                late = now - arrival
                break
        self._lateness.append((now, late))
        while self._lateness[0][0] < now - _LATENESS_HISTORY_SECONDS:
            self._lateness.popleft()

    def is_ambiguous(
        self, delay: float, expected: float | None, commands: CommandLog, now: float
    ) -> bool:
        """Return whether the commands of `delay` ago are much like those of about `expected`."""
        longest = USUAL_DELAY_SECONDS if expected is None else expected + USUAL_CHANGE_SECONDS
        if delay <= longest:
            return False
        lateness = max((late for _, late in self._lateness), default=0.0)
        shifts = np.arange(delay, -lateness - _TIMING_SLACK_SECONDS, -_GRID_SECONDS)
        points = _WINDOW_POINTS + _CHANGE_POINTS + len(shifts)
        means = commands.means(now - _GRID_SECONDS * np.arange(points)[::-1])
        changes = means[_CHANGE_POINTS:] - means[:-_CHANGE_POINTS]
        windows = sliding_window_view(changes, _WINDOW_POINTS, axis=0).reshape(len(shifts), -1)
        sizes = np.linalg.norm(windows, axis=1)
        likeness = windows @ windows[0] / (sizes * sizes[0] + 1e-18)
        repeated = np.minimum.accumulate(likeness) < _MAX_UNLIKENESS
        if self._answered and lateness > (expected or 0.0) + _PROMPT_SECONDS:
            # With the true delay out of reach, even the way back fits the way out.
            likeness = np.abs(likeness)
        return bool(np.any(repeated & (likeness > _MIN_LIKENESS) & (shifts <= longest)))
