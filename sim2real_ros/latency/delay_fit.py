"""Scores candidate round-trip delays by how well they explain the joints' recent motion.

For each candidate, the commands are shifted by it and put through the servo's law, with its limits.
The resulting torque should explain each joint's acceleration, and its effort if that is reported.
Gain, stiffness and damping are fitted freely, so a weak motor or a payload is not read as a delay.

Every signal first passes one FIR kernel, which leaves their relation unchanged. The start-up
probe's faint response is summed, against sensor noise. A policy's motion is differenced, which
removes gravity, and on a walker differenced again, which removes the contact forces.
"""

from collections import deque
from dataclasses import dataclass, field
from functools import reduce
from typing import NamedTuple

import numpy as np

from sim2real_ros.core.state import snapshot_state
from sim2real_ros.latency.command_log import CommandLog
from sim2real_ros.robot.servo import Servo
from sim2real_ros.robot.signals import JointSample, Vector

PROBE_KERNEL = (1, 1)
ARM_KERNEL = (-1, 1)
WALKER_KERNEL = (1, -2, 1)
# In s, and finest where robots usually are.
_CANDIDATES = np.concatenate([np.arange(-0.005, 0.16, 0.0025), np.arange(0.16, 0.651, 0.005)])
LONGEST_DELAY_SECONDS = 0.65  # of those
_COARSE_CANDIDATES = np.arange(0.0, 1.3, 0.01)  # s; for a probe that finds none of them
MIN_EVIDENCE = 10.0  # log-likelihood; a weaker reading is ignored
_WINDOW_SECONDS = 1.2
_MIN_SAMPLE_SECONDS = 0.0075  # closer joint states differ mostly by noise
_MAX_SAMPLE_SECONDS = 0.15  # a longer gap starts a new series
_MAX_EXPLAINED = 0.9  # caps each joint's share of explained variance, so that none dominates
_FREE_ROWS = 8  # so few rows fit anything, and are no evidence
_SAME_ANSWER_SECONDS = 0.011  # candidates this near the best one do not compete with it
USUAL_DELAY_SECONDS = 0.15
USUAL_CHANGE_SECONDS = 0.04
_PRIOR_PER_SECOND = 150.0  # log-likelihood lost beyond the usual; a gait can fit far off by chance
_NOISE_FLOOR = np.array([[0.1], [0.02]])  # of acceleration (rad/s^2) and effort (N m)
_EPSILON = 1e-18

# The number of rows, and for each joint the products signals x signals, signals x each candidate's
# torque, and that torque squared.
_Sums = tuple[int, Vector, Vector, Vector]


@dataclass(frozen=True)
class DelayReading:
    """The best round-trip `delay` (s) of one fit, and its log-likelihood over any other answer."""

    delay: float
    evidence: float


NO_READING = DelayReading(0.0, 0.0)


class MotionWindow(NamedTuple):
    """Joint states at rising `times` (s). `rows` (n, 3, joints) are as `sample_row` gives."""

    times: Vector
    rows: Vector


@snapshot_state("delay_fit_block")
@dataclass
class _Block:
    """The joint states between two readings. `rows` (n, 3, joints) are as `sample_row` gives."""

    times: Vector
    rows: Vector
    read_at: float
    sums_cache: _Sums | None = None


@snapshot_state("delay_fit")
@dataclass(eq=False)
class DelayFit:
    """A sliding window of joint states, from which the round-trip delay is read by least squares.

    `effort_limit` is (joints,) in N m, and `kernel` is one of this module's FIR kernels.
    """

    servo: Servo
    effort_limit: Vector
    kernel: tuple[int, ...]
    _rows: list[Vector] = field(default_factory=list)
    _times: list[float] = field(default_factory=list)
    _blocks: deque[_Block] = field(default_factory=deque)

    def add_sample(self, sample: JointSample, time: float) -> None:
        """Add a joint state, with its jitter-free arrival time in s."""
        gap = time - self._times[-1] if self._times else _MIN_SAMPLE_SECONDS
        if gap > _MAX_SAMPLE_SECONDS:
            self._rows, self._times = [], []
        if gap >= _MIN_SAMPLE_SECONDS:
            self._rows.append(sample_row(sample))
            self._times.append(time)

    def read(self, commands: CommandLog, expected: float | None, now: float) -> DelayReading | None:
        """Fit the whole window, favouring delays near `expected` (s). None if too little is new."""
        # The velocities at the two ends may have to come from their neighbours.
        overlap = len(self.kernel) + 2
        if len(self._times) <= overlap:
            return None
        times = np.array(self._times)
        self._blocks.append(_Block(times, np.array(self._rows), now))
        del self._rows[:-overlap], self._times[:-overlap]
        while self._blocks[0].times[-1] <= times[-1] - _WINDOW_SECONDS:
            self._blocks.popleft()
        for block in self._blocks:
            block.sums_cache = block.sums_cache or self._sums(block, commands, _CANDIDATES)
        rows, *products = zip(*(block.sums_cache or () for block in self._blocks), strict=True)
        totals = [reduce(np.add, terms) for terms in products]
        fit = _combined(_CANDIDATES, _scores(sum(rows), *totals), times)
        return _best(_CANDIDATES, fit - prior_penalty(_CANDIDATES, expected))

    def read_beyond(self, commands: CommandLog, now: float) -> DelayReading:
        """Fit the window of the last `read` to the delays that are too long for that one."""
        times, rows = self.window
        sums = self._sums(_Block(times, rows, now), commands, _COARSE_CANDIDATES)
        fit = _combined(_COARSE_CANDIDATES, _scores(*sums), times)
        prior = prior_penalty(np.minimum(_COARSE_CANDIDATES, LONGEST_DELAY_SECONDS), None)
        reading = _best(_COARSE_CANDIDATES, fit - prior)
        return reading if reading.delay > LONGEST_DELAY_SECONDS else NO_READING

    @property
    def window(self) -> MotionWindow:
        """The joint states of the last `read`."""
        times = np.concatenate([block.times for block in self._blocks])
        times, first = np.unique(times, return_index=True)
        return MotionWindow(times, np.concatenate([block.rows for block in self._blocks])[first])

    def _sums(self, block: _Block, commands: CommandLog, candidates: Vector) -> _Sums:
        servo, times = self.servo, block.times
        position, velocity, effort = block.rows.transpose(1, 0, 2)
        velocity = np.where(velocity.any(axis=0), velocity, np.gradient(position, times, axis=0))
        times = times[1:-1]
        acceleration = np.diff(velocity[1:-1], axis=0) / np.diff(times)[:, None]
        travel = np.diff(position[1:-1], axis=0) / np.diff(times)[:, None]
        position, velocity, effort = ((x[1:-2] + x[2:-1]) / 2 for x in (position, velocity, effort))
        delayed = commands.means(times - candidates[:, None], block.read_at)
        torque = delayed - (servo.active_stiffness * position + servo.damping * velocity)
        torque = self._filtered(np.clip(torque, -self.effort_limit, self.effort_limit).T)
        state = [np.ones_like(position), position - servo.home, velocity, travel - velocity]
        signals = self._filtered(np.array([*state, acceleration, effort]).T).transpose(0, 2, 1)
        gram = signals @ signals.transpose(0, 2, 1)
        return signals.shape[-1], gram, signals @ torque, np.sum(torque**2, axis=1)

    def _filtered(self, signals: Vector) -> Vector:
        """Apply the kernel along the rows of (joints, rows, signals)."""
        rows = signals.shape[1] - len(self.kernel) + 1
        return np.sum([w * signals[:, i : i + rows] for i, w in enumerate(self.kernel)], axis=0)


def sample_row(sample: JointSample) -> Vector:
    """Stack position, velocity and effort as (3, joints). An unreported effort is zero."""
    effort = 0 * sample.position if sample.effort is None else sample.effort
    # A derived velocity lags, and would read as delay. It is zero here, and differenced later.
    return np.array([sample.position, sample.reported_velocity, effort])


def prior_penalty(candidates: Vector, expected: float | None) -> Vector:
    """Return the log-likelihood that each delay (s) loses for being far from the `expected` one."""
    usual = USUAL_DELAY_SECONDS if expected is None else USUAL_CHANGE_SECONDS
    return _PRIOR_PER_SECOND * np.maximum(np.abs(candidates - (expected or 0.0)) - usual, 0)


def _combined(candidates: Vector, scores: Vector, times: Vector) -> Vector:
    """Add up the two rows of `_scores`, for joint states that arrived at `times` (s)."""
    motion, effort = scores
    # An effort is sampled at one instant, so it places the delay only to within one interval.
    reach = np.median(np.diff(times)) / 1.9
    starts, ends = np.searchsorted(candidates, np.add.outer((-reach, reach), candidates))
    nearby = np.minimum(starts[:, None] + np.arange((ends - starts).max()), ends[:, None] - 1)
    combined: Vector = motion + effort[nearby].max(axis=1)
    return combined


def _best(candidates: Vector, score: Vector) -> DelayReading:
    same = np.abs(candidates - candidates[score.argmax()]) <= _SAME_ANSWER_SECONDS
    delay = float(np.average(candidates[same], weights=np.exp(score[same] - score.max())))
    return DelayReading(max(delay, 0.0), float(score.max() - score[~same].max()))


def _scores(rows: int, gram: Vector, cross: Vector, torque: Vector) -> Vector:
    """Return (2, candidates) log-likelihoods, for the acceleration and for the effort.

    Each is what a candidate's torque explains beyond what the joint's own state does.
    """
    state, target = slice(-2), slice(-2, None)
    ridge = (1e-9 * gram[:, state, state] + _EPSILON) * np.eye(len(gram[0]) - 2)
    inverse = np.linalg.inv(gram[:, state, state] + ridge)
    fitted = gram[:, target, state] @ inverse
    target_left = np.einsum("jii->ji", gram[:, target, target] - fitted @ gram[:, state, target])
    torque_left = torque - np.sum(cross[:, state] * (inverse @ cross[:, state]), axis=1)
    shared = np.maximum(cross[:, target] - fitted @ cross[:, state], 0)
    variance = np.abs(target_left)[..., None] + rows * _NOISE_FLOOR**2
    explained = np.minimum(shared**2 / (variance * np.abs(torque_left)[:, None] + _EPSILON), 1)
    return -max(rows - _FREE_ROWS, 0) / 2 * np.log1p(-_MAX_EXPLAINED * explained).sum(axis=0)
