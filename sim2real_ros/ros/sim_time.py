"""A simulator's time, for a node that was started with `use_sim_time`."""

import math
import time

# Between readings it creeps on at this share of the wall's pace, so that no two times are equal.
_CREEP = 1e-3


class SimTime:
    """It follows the simulator's steps forwards, and never back.

    Once the simulator has stood for `patience` (s), it runs on at the wall's pace: a dead clock
    must not suspend the deadlines of a robot that moves.
    """

    def __init__(self, patience: float, wall: float) -> None:
        self._patience, self._reading = patience, math.inf
        self._base, self._stepped_at = wall, wall - patience

    def on_clock(self, reading: float, wall: float) -> None:
        step, self._reading = reading - self._reading, reading
        if step > 0:
            self._base, self._stepped_at = self.at(wall) + step, wall

    def seconds_stalled(self, wall: float) -> float:
        return wall - self._stepped_at

    def at(self, wall: float) -> float:
        stood = self.seconds_stalled(wall)
        return self._base + _CREEP * stood + max(stood - self._patience, 0.0)

    def now(self) -> float:
        return self.at(time.monotonic())
