"""How well each candidate round trip explains the joints' recent motion.

For each candidate, the commands are shifted by it and put through the servo's law, limits and all.
The torque that results should explain each joint's acceleration, and its effort if that is
reported. Gain, stiffness and damping are fitted freely, so a weak motor or a payload is no delay.
"""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np

from sim2real_ros.latency.command_log import CommandLog
from sim2real_ros.robot.servo import Servo
from sim2real_ros.robot.signals import JointSample, Vector

_WINDOW = 1.2
# States closer than this (s) differ mostly by noise, and those further apart are of two stretches.
_CLOSEST, _FURTHEST = 0.0075, 0.15
# No joint is believed to be explained better than this, so that none outvotes the rest.
_BEST_FIT = 0.9
# The first rows of a window prove nothing: a few numbers fit anything.
_FREE_ROWS = 8
# Candidates this near (s) to the best one are the same answer.
_SAME = 0.011
# A gait repeats itself, so a far candidate may fit by chance. Each second beyond a usual delay, or
# beyond a usual change of a known one, costs the last of these in log-likelihood.
_USUAL_DELAY, _USUAL_CHANGE, _SURPRISE = 0.15, 0.04, 150.0
# An acceleration (rad/s^2) and an effort (N m) too small to learn from, even with no noise.
_FAINT = np.array([[0.1], [0.02]])
_TINY = 1e-18


@dataclass(frozen=True)
class DelayReading:
    """`evidence` is the log-likelihood by which `delay` (s) beats every other answer."""

    delay: float
    evidence: float


_Sums = tuple[int, Any, Any, Any]


@dataclass
class _Block:
    """`rows` (n, 3, joints) are the positions, velocities and efforts between two readings."""

    times: Vector
    rows: Vector
    read_at: float
    sums_cache: _Sums | None = None


class DelayFit:
    def __init__(
        self, servo: Servo, effort_limit: Vector, candidates: Vector, kernel: Sequence[int]
    ) -> None:
        """Every signal is filtered by the same `kernel`, which leaves their relation as it is."""
        self._servo, self._limit = servo, effort_limit
        self._candidates, self._kernel = candidates, kernel
        self._rows: list[Vector] = []
        self._times: list[float] = []
        self._blocks: deque[_Block] = deque()

    def add_sample(self, sample: JointSample, moment: float) -> None:
        gap = moment - self._times[-1] if self._times else _CLOSEST
        if gap > _FURTHEST:
            self._rows, self._times = [], []
        if gap >= _CLOSEST:
            effort = 0 * sample.position if sample.effort is None else sample.effort
            self._rows.append(np.array([sample.position, sample.velocity, effort]))
            self._times.append(moment)

    def read(self, commands: CommandLog, expected: float | None, now: float) -> DelayReading | None:
        """Take in what was heard since the last call, and judge the whole window."""
        # The velocities at the two ends may have to come from their neighbours.
        overlap = len(self._kernel) + 2
        if len(self._times) <= overlap:
            return None
        times = np.array(self._times)
        self._blocks.append(_Block(times, np.array(self._rows), now))
        del self._rows[:-overlap], self._times[:-overlap]
        while self._blocks[0].times[-1] <= times[-1] - _WINDOW:
            self._blocks.popleft()
        for block in self._blocks:
            block.sums_cache = block.sums_cache or self._sums(block, commands)
        rows, *products = zip(*(each.sums_cache or () for each in self._blocks), strict=True)
        motion, effort = _scores(sum(rows), *(reduce(np.add, each) for each in products))
        # An effort is of one instant, so it places the delay only to within a row's length.
        reach = np.median(np.diff(times)) / 1.9
        starts, ends = np.searchsorted(
            self._candidates, np.add.outer((-reach, reach), self._candidates)
        )
        places = np.minimum(starts[:, None] + np.arange((ends - starts).max()), ends[:, None] - 1)
        score = motion + effort[places].max(axis=1)
        usual = _USUAL_DELAY if expected is None else _USUAL_CHANGE
        score -= _SURPRISE * np.maximum(np.abs(self._candidates - (expected or 0.0)) - usual, 0)
        same = np.abs(self._candidates - self._candidates[score.argmax()]) <= _SAME
        weights = np.exp(score[same] - score.max())
        delay = float(np.average(self._candidates[same], weights=weights))
        return DelayReading(max(delay, 0.0), float(score.max() - score[~same].max()))

    def _sums(self, block: _Block, commands: CommandLog) -> _Sums:
        """The count of new rows and, for each joint, their products: of the measured signals with
        each other, of those with each candidate's torque, and of that torque with itself.
        """
        servo, times = self._servo, block.times
        position, velocity, effort = block.rows.transpose(1, 0, 2)
        velocity = np.where(velocity.any(axis=0), velocity, np.gradient(position, times, axis=0))
        times = times[1:-1]
        acceleration = np.diff(velocity[1:-1], axis=0) / np.diff(times)[:, None]
        travel = np.diff(position[1:-1], axis=0) / np.diff(times)[:, None]
        position, velocity, effort = ((x[1:-2] + x[2:-1]) / 2 for x in (position, velocity, effort))
        pulls = commands.means(times - self._candidates[:, None], block.read_at)
        torque = pulls - (servo.active_stiffness * position + servo.damping * velocity)
        torque = self._filtered(np.clip(torque, -self._limit, self._limit).T)
        known = [np.ones_like(position), position - servo.home, velocity, travel - velocity]
        measured = self._filtered(np.array([*known, acceleration, effort]).T).transpose(0, 2, 1)
        own = measured @ measured.transpose(0, 2, 1)
        return measured.shape[-1], own, measured @ torque, np.sum(torque**2, axis=1)

    def _filtered(self, signals: Vector) -> Vector:
        """Along the rows of (joints, rows, signals)."""
        rows = signals.shape[1] - len(self._kernel) + 1
        return np.sum([w * signals[:, i : i + rows] for i, w in enumerate(self._kernel)], axis=0)


def _scores(rows: int, own: Vector, mixed: Vector, torque: Vector) -> Vector:
    """(2, candidates): the log-likelihood that the torque adds to what the joint's own state
    explains, of the last two measured signals.
    """
    known, wanted = slice(-2), slice(-2, None)
    ridge = (1e-9 * own[:, known, known] + _TINY) * np.eye(len(own[0]) - 2)
    inverse = np.linalg.inv(own[:, known, known] + ridge)
    fitted = own[:, wanted, known] @ inverse
    left = np.einsum("jii->ji", own[:, wanted, wanted] - fitted @ own[:, known, wanted])
    torque_left = torque - np.sum(mixed[:, known] * (inverse @ mixed[:, known]), axis=1)
    shared = np.maximum(mixed[:, wanted] - fitted @ mixed[:, known], 0)
    spread = (np.abs(left)[..., None] + rows * _FAINT**2) * np.abs(torque_left)[:, None]
    explained = np.minimum(shared**2 / (spread + _TINY), 1)
    return -max(rows - _FREE_ROWS, 0) / 2 * np.log1p(-_BEST_FIT * explained).sum(axis=0)
