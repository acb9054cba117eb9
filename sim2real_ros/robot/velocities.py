"""Judging a driver's joint velocities by its positions, and deriving those that are of no use."""

import math
from collections import deque

import numpy as np
from numpy.typing import NDArray

from sim2real_ros.core.state import snapshot_state
from sim2real_ros.robot.servo import Mask
from sim2real_ros.robot.signals import Vector, all_finite

_KEPT_MESSAGES = 128
_MIN_WINDOW_SECONDS = 0.01
_GAP_INTERVALS = 5  # a silence of this many usual intervals, and over `silence`, ends the history
_JITTER_SHARE = 0.75  # of the usual interval; a longer delay may be a lost message
_MIN_STAMP_SHARE = 0.5  # of the usual interval; closer stamps were made as the messages left
_STRETCH_RAD = 0.01  # a joint's velocity is judged each time that it has moved this far,
_MAX_STRETCH_RAD = 0.05  # or up to this far, if noise makes its stretches go back and forth
_STRETCH_GROWTH = 1.3
_MIN_JUDGED_SPEED = 0.07  # rad/s; a slower motion may lie in the driver's dead band
_CREEP_STRETCHES = 20  # no dead band explains this many in a row, if no joint ever had a velocity
# Reported over actual speed. Lag and noise make the gaps between these ranges undecided.
_RIGHT_RATIOS = (0.3, 3.0)
_MAX_SMALL_RATIO = 0.2  # turns per second give 0.16
_MIN_LARGE_RATIO = 7.0  # turns per minute give 9.5, and degrees per second 57
_TRUSTED_SCORE = 10
_WRONG_SCORE = -4


@snapshot_state("velocity_source")
class VelocitySource:
    """The velocities of one publisher's joints: its own if they are right, else derived ones.

    A joint's velocity is derived from its positions if the driver has never sent one, has sent only
    zeros while the joint clearly moved, or sends it with the wrong sign or unit. A joint whose
    velocity has matched its motion is trusted for good.

    Args:
        joints: How many joints the publisher's messages have.
        window: The time (s) over which a velocity is derived. It lags by half of that.
        silence: How late a message may be, in s.

    Attributes:
        derived: The joints whose velocity is being derived, or None if there are none.
    """

    derived: Mask | None = None
    _window: float
    _silence: float
    _trusted: bool = False  # whether every joint is
    _stamps: deque[int]  # ns
    _arrivals: deque[float]
    _positions: deque[Vector]
    _present: Mask  # the joints that have ever had a finite velocity
    _nonzero: Mask  # and those that have ever had one other than zero
    _moved: Mask  # the joints that have clearly moved with a velocity of zero
    _score: NDArray[np.int_]  # rises with each stretch of right velocity, falls with a wrong one
    # Each joint's current stretch of motion.
    _origin: Vector  # rad; NaN once the joint is trusted
    _length: Vector  # rad
    _velocity_sum: Vector
    _began: NDArray[np.int_]  # the value of `_messages` at its start
    _run: NDArray[np.int_]  # the stretches in a row that went one way, with that way's sign
    _messages: int = 0

    def __init__(self, joints: int, window: float, silence: float) -> None:
        self._window, self._silence = max(window, _MIN_WINDOW_SECONDS), silence
        self._stamps = deque(maxlen=_KEPT_MESSAGES)
        self._arrivals = deque(maxlen=_KEPT_MESSAGES)
        self._positions = deque(maxlen=_KEPT_MESSAGES)
        self._present, self._nonzero, self._moved = (np.zeros(joints, bool) for _ in range(3))
        self._score, self._began, self._run = (np.zeros(joints, int) for _ in range(3))
        self._origin, self._velocity_sum = np.zeros(joints), np.zeros(joints)
        self._length = np.full(joints, _STRETCH_RAD)

    def correct(self, values: Vector, stamp: int, now: float) -> None:
        """Take a message's (3, joints) positions, velocities and efforts, and mend it in place.

        Positions must be continuous. `stamp` is in ns, and `now` is the arrival time in s.
        """
        if self._trusted or not all_finite(values[0]):
            return
        position, velocity = values[0].copy(), values[1]
        self._remember(position, stamp, now)
        if np.count_nonzero(self._nonzero) < len(position):
            finite = np.isfinite(velocity)
            self._present |= finite
            self._nonzero |= finite & (velocity != 0)
            self._choose_derived()
        self._velocity_sum += velocity
        ended = np.abs(position - self._origin) > self._length
        if np.count_nonzero(ended):
            for joint in np.flatnonzero(ended).tolist():
                self._end_stretch(joint, position[joint], velocity[joint])
            self._choose_derived()
        if self.derived is not None:
            np.copyto(velocity, self._derive(), where=self.derived)
        elif self._trusted:
            self._forget()

    def _remember(self, position: Vector, stamp: int, now: float) -> None:
        arrivals = self._arrivals
        if len(arrivals) > 1 and now - arrivals[-1] > self._silence:
            usual = (arrivals[-1] - arrivals[0]) / (len(arrivals) - 1)
            if now - arrivals[-1] > _GAP_INTERVALS * usual:
                self._forget()
        self._messages += 1
        if not arrivals:
            self._origin = np.where(self._score < _TRUSTED_SCORE, position, np.nan)
            self._began[:], self._run[:], self._velocity_sum[:] = self._messages, 0, 0.0
        self._stamps.append(stamp)
        arrivals.append(now)
        self._positions.append(position)

    def _forget(self) -> None:
        self._stamps.clear()
        self._arrivals.clear()
        self._positions.clear()

    def _derive(self) -> Vector | float:
        """Return the mean velocities over the window, or zero until there is a time to go by."""
        kept = len(self._arrivals) - 1
        whole = self._seconds(kept) if kept else 0.0
        if whole <= 0:
            return 0.0
        back = min(max(round(self._window * kept / whole), 1), kept)
        seconds = self._seconds(back)
        # A first burst of messages with no stamps says nothing of the time between them.
        if whole < self._window / 2:
            return 0.0
        return (self._positions[-1] - self._positions[-1 - back]) / seconds

    def _seconds(self, back: int) -> float:
        """Return the time between the newest sample and the one `back` messages before it.

        Stamps are used if they advance as a clock does. Arrival times are mostly too uneven, so
        the usual interval replaces them.
        """
        stamps, arrivals = self._stamps, self._arrivals
        share = back / (len(arrivals) - 1)
        waited, all_waited = arrivals[-1] - arrivals[-1 - back], arrivals[-1] - arrivals[0]
        stamped, all_stamped = (
            (stamps[-1] - stamps[-1 - back]) / 1e9,
            (stamps[-1] - stamps[0]) / 1e9,
        )
        if 0 < stamped <= all_stamped < 2 * all_waited + self._silence:
            usual = share * all_stamped
            if stamped < 2 * (waited + usual) + self._silence:
                return stamped if stamped >= _MIN_STAMP_SHARE * usual else usual
        usual = share * all_waited
        return waited if waited > usual * (1 + _JITTER_SHARE / back) else usual

    def _end_stretch(self, joint: int, position: float, velocity: float) -> None:
        step = position - self._origin[joint]
        messages = self._messages - int(self._began[joint])
        reported = float(self._velocity_sum[joint]) / messages
        # After a reversal, a right velocity that lags has the wrong sign.
        onward = self._run[joint] * step > 0
        if abs(self._run[joint]) == 1 and not onward:
            self._length[joint] = min(self._length[joint] * _STRETCH_GROWTH, _MAX_STRETCH_RAD)
        elif abs(self._run[joint]) > 1 and onward:
            self._length[joint] = max(self._length[joint] / _STRETCH_GROWTH, _STRETCH_RAD)
        self._run[joint] = self._run[joint] * onward + (1 if step > 0 else -1)
        kept = len(self._arrivals) - 1
        seconds = self._seconds(min(messages, kept)) * max(messages / kept, 1.0)
        clear = onward and 0 < seconds * _MIN_JUDGED_SPEED < abs(step)
        if not self._nonzero[joint]:
            crept = abs(self._run[joint]) >= _CREEP_STRETCHES and not self._nonzero.any()
            self._moved[joint] |= clear or crept
        elif clear and math.isfinite(reported):
            self._score[joint] += _judge(reported * seconds / step, velocity)
            self._score[joint] = max(self._score[joint], 2 * _WRONG_SCORE)
        self._origin[joint] = position if self._score[joint] < _TRUSTED_SCORE else math.nan
        self._began[joint], self._velocity_sum[joint] = self._messages, 0.0
        self._trusted = bool(self._score.min() >= _TRUSTED_SCORE)

    def _choose_derived(self) -> None:
        # One joint speaks for all, until the driver shows that it has velocities for some.
        silent = self._moved if self._nonzero.any() else self._moved.any()
        derived = ~self._present | (silent & ~self._nonzero) | (self._score <= _WRONG_SCORE)
        self.derived = derived if np.count_nonzero(derived) else None


def _judge(ratio: float, newest: float) -> int:
    """Return the score of a ratio of reported to actual speed. Noise makes few right ones."""
    if _RIGHT_RATIOS[0] < ratio < _RIGHT_RATIOS[1]:
        return 2
    in_dead_band = newest == 0
    return -1 if (ratio < _MAX_SMALL_RATIO or ratio > _MIN_LARGE_RATIO) and not in_dead_band else 0
