"""Compares an arm's motion with that of an exact follower, and with that of its trained servo.

A stiff position controller, like mock hardware, repeats its commands after a delay. The servo's
law explains nothing of that, so its delay is read here, from the positions alone.
"""

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from sim2real_ros.latency.command_log import CommandLog
from sim2real_ros.latency.delay_fit import DelayReading, MotionWindow, prior_penalty
from sim2real_ros.robot.servo import Mask, Servo
from sim2real_ros.robot.signals import Vector

_GRID_SECONDS = 0.005
# The candidate delays, longest first. A busy node can get a command after its effect.
_DELAYS: Vector = _GRID_SECONDS * np.arange(200, -21, -1, dtype=np.float64)
_MIN_SPAN_SECONDS = 0.02  # speeds are averaged over a tick, and over at least this long
_MIN_SPANS = 3  # a shorter window fits anything
_MIN_SPEED = 1e-3  # rad/s, root mean square; a slower arm is at rest
# Errors are shares of the measured speeds' sum of squares.
_GOOD_ERROR = 0.15  # a model with less explains the motion
_CLEAR_ERROR = 0.06  # a model with less is not ruled out, as smooth motion fits both
_CLEAR_RATIO = 4.0  # of the worse model's error to the better one's
_ERROR_FLOOR = 0.01  # smaller differences come from timing
_SAME_ANSWER_SPANS = 2  # candidates this near the best one do not compete with it
_ALIAS_RATIO = 2.0  # a shorter delay whose error is within this factor of the best is as good


@dataclass(frozen=True)
class FollowerReading:
    """The result of one comparison.

    Attributes:
        is_stiff: Whether the arm repeats its commands (True) or moves as its trained servo would
            (False). None if this motion does not tell.
        delay: The round trip, if the arm repeats its commands. A lag in its response is included.
    """

    is_stiff: bool | None = None
    delay: DelayReading | None = None


@dataclass(frozen=True)
class FollowerFit:
    """Fits both models to the position-controlled `joints`, whose `inertia` is in kg m^2."""

    joints: Mask
    inertia: Vector

    def read(
        self,
        window: MotionWindow,
        commands: CommandLog,
        servo: Servo,
        period: float,
        expected: float | None,
    ) -> FollowerReading:
        """Fit a window, favouring delays near `expected`. That and the tick's `period` are in s."""
        span = round(max(period, _MIN_SPAN_SECONDS) / _GRID_SECONDS)
        times = np.arange(window.times[0], window.times[-1], _GRID_SECONDS)
        joints = self.joints & (servo.active_stiffness > 0)
        if len(times) < (_MIN_SPANS + 2) * span or not joints.any():
            return FollowerReading()
        positions = window.rows[:, 0, joints].T
        measured = _speeds(np.array([np.interp(times, window.times, q) for q in positions]), span)
        if np.mean(measured**2) < _MIN_SPEED**2:
            return FollowerReading()
        steps = np.arange(len(times) + len(_DELAYS)) - 0.5
        edges = times[0] - _DELAYS[0] + _GRID_SECONDS * steps
        stiffness = servo.active_stiffness[joints, None]
        held = _speeds(commands.means(edges).T[joints] / stiffness, span)
        # The responses of a controller that ramps to each command in a tick, and of the servo.
        frequency = np.fft.rfftfreq(2 * held.shape[1], _GRID_SECONDS)
        s = 2j * np.pi * frequency
        load = servo.damping[joints, None] * s + self.inertia[joints, None] * s**2
        gains = np.sinc(frequency * period) + 0 * load, stiffness / (stiffness + load)
        spectrum = np.fft.rfft(held, 2 * held.shape[1])
        ramped, trained = np.fft.irfft(spectrum * np.array(gains))[..., : held.shape[1]]
        errors = np.minimum(_errors(measured, held), _errors(measured, ramped))
        stiff_error, trained_error = errors.min(), _errors(measured, trained).min()
        better, worse = sorted((stiff_error, trained_error))
        is_clear = better < _GOOD_ERROR and worse > max(_CLEAR_RATIO * better, _CLEAR_ERROR)
        delay = _best_delay(errors, len(times) / span, span, expected)
        return FollowerReading(
            bool(stiff_error < trained_error) if is_clear else None,
            delay if stiff_error < _GOOD_ERROR else None,
        )


def read_follower_delay(
    window: MotionWindow, commands: CommandLog, servo: Servo
) -> DelayReading | None:
    """Return the round trip of any robot whose position-controlled joints repeat their commands."""
    fit = FollowerFit(servo.mode_masks["position"], np.zeros_like(servo.stiffness))
    return fit.read(window, commands, servo, _MIN_SPAN_SECONDS, None).delay


def _speeds(positions: Vector, span: int) -> Vector:
    """Return the speeds (rad/s) between means of `span` points of (joints, points) positions."""
    sums = np.cumsum(positions - positions[:, :1], axis=1)
    change = sums[:, 2 * span :] - 2 * sums[:, span:-span] + sums[:, : -2 * span]
    return change / (span**2 * _GRID_SECONDS)


def _errors(measured: Vector, modelled: Vector) -> Vector:
    """Return the share of the measured speeds that the modelled ones miss, for each delay."""
    shared = sum(np.correlate(model, row) for model, row in zip(modelled, measured, strict=True))
    size = sliding_window_view(np.sum(modelled**2, axis=0), measured.shape[1]).sum(axis=1)
    errors: Vector = np.maximum(1 + (size - 2 * shared) / np.sum(measured**2), 0)
    return errors


def _best_delay(errors: Vector, spans: float, span: int, expected: float | None) -> DelayReading:
    """Pick the delay. Of those that a repeating motion fits alike, it is the nearest."""
    errors = errors + _ERROR_FLOOR
    distance = np.abs(_DELAYS - (expected or 0.0))
    nearest = _DELAYS[np.where(errors <= _ALIAS_RATIO * errors.min(), distance, np.inf).argmin()]
    width = _SAME_ANSWER_SPANS * span * _GRID_SECONDS
    best = np.where(np.abs(_DELAYS - nearest) <= width, errors, np.inf).argmin()
    score = -spans * np.log(errors)
    # Further answers are held to the prior; nearer ones need no help against this one.
    prior = prior_penalty(_DELAYS, expected)
    rivals = (score - np.maximum(prior - prior[best], 0))[np.abs(_DELAYS - _DELAYS[best]) > width]
    return DelayReading(max(float(_DELAYS[best]), 0.0), float(score[best] - rivals.max()))
