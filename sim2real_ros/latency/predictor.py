"""Predicts the robot's state past the delay, by running the commands in flight through a model."""

import math
from abc import ABC, abstractmethod
from collections import deque
from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np

from sim2real_ros.core.state import snapshot_state
from sim2real_ros.latency.command_log import CommandLog
from sim2real_ros.robot.base_motion import BaseMotion
from sim2real_ros.robot.servo import Servo
from sim2real_ros.robot.signals import JointSample, Vector, all_finite, clipped

MAX_STEP_SECONDS = 0.004
_MIN_HORIZON_SECONDS = 1e-4
_MIN_OFFSET_SECONDS = 0.1  # the model's error is averaged over this time at first
_MAX_OFFSET_SECONDS = 0.5
_MAX_OFFSETS = (0.3, 4.0, 0.5)  # of joint positions (rad), velocities (rad/s) and the base's twist
_ERROR_AVERAGING_SECONDS = 1.0
_WARM_UP_SECONDS = 0.3  # before the squared errors count
_DISABLE_RATIO = 1.5  # of the squared error with prediction to that without
_ENABLE_RATIO = 0.7
_MAX_GAP_SECONDS = 0.25  # after a longer pause, the learned offset belongs to another pose


@dataclass(frozen=True)
class MotionState:
    """The robot's joints and base at one instant, and the (3,) force on its tool (N, tool axes)."""

    joints: JointSample
    base: BaseMotion = field(default_factory=BaseMotion)
    force: Vector | None = None


class Dynamics(ABC):
    """A nominal model of a robot under its servos, which a `Predictor` rolls forward.

    Attributes:
        shortest_delay: A shorter delay (s) is not worth predicting.
        negligible_error: A smaller error of the joints (rad) is no sign of a bad model.
        starts_at_rest: Whether the robot is still when the first prediction is made.
        servo: The gains that the commands are for.
    """

    shortest_delay: ClassVar[float]
    negligible_error: ClassVar[float]
    starts_at_rest: ClassVar[bool]
    servo: Servo

    def reset(self) -> None:  # noqa: B027
        """Forget whatever is carried over from one rollout to the next."""

    @abstractmethod
    def rollout(self, state: MotionState, times: Vector, commands: Vector) -> MotionState | None:
        """Simulate from the first of the evenly spaced `times` (s) to the last.

        `commands` has a torque at zero (see `CommandLog`) for each step, (steps, joints). Returns
        None if the simulation diverges.
        """


@snapshot_state("forecast")
@dataclass(frozen=True)
class _Forecast:
    """A flattened prediction for the time `due`, and the `measured` state that it started from."""

    due: float
    modelled: Vector
    corrected: Vector
    measured: Vector


@snapshot_state("predictor")
class Predictor:
    """Rolls a measured state forward through the commands that it does not show yet.

    Each prediction is later compared with what was measured at its time. The mean error is added to
    the next predictions, so that an unknown payload leaves no offset.

    Attributes:
        disabled: Predicting did worse than not predicting, so `predict` returns the measured state.
            Predictions are still made and scored, and are used again once they do better.
    """

    disabled: bool
    _dynamics: Dynamics
    _commands: CommandLog
    _joint_count: int
    _max_offset: Vector
    _forecasts: deque[_Forecast]
    _previous: tuple[float, Vector] | None
    _offset: Vector
    _at_rest: bool
    _age: float
    _error: float
    _error_without: float

    def __init__(self, dynamics: Dynamics, commands: CommandLog, joint_count: int) -> None:
        self._dynamics = dynamics
        self._commands = commands
        self._joint_count = joint_count
        self._max_offset = np.repeat(_MAX_OFFSETS, (joint_count, joint_count, 6))
        self.reset()

    def reset(self) -> None:
        """Forget the learned offset and the scores."""
        self._dynamics.reset()
        self._forecasts = deque()
        self._previous = None
        self._offset = np.zeros_like(self._max_offset)
        self._at_rest = self._dynamics.starts_at_rest
        self._age = self._error = self._error_without = 0.0
        self.disabled = False

    def predict(self, state: MotionState, time: float, delay: float, until: float) -> MotionState:
        """Return the state that shows the commands sent up to the time `until`.

        `state` arrived at `time`, and shows those sent up to `delay` before that. All are in s.
        """
        measured = _flatten(state)
        self._score_due_forecasts(measured, time)
        horizon = max(until - time + delay, _MIN_HORIZON_SECONDS)
        steps = math.ceil(horizon / MAX_STEP_SECONDS)
        times = time - delay + np.arange(steps + 1.0) * (horizon / steps)
        rolled = self._dynamics.rollout(state, times, self._commands.even_means(times))
        if rolled is None or not all_finite(modelled := _flatten(rolled)):
            self._dynamics.reset()
            self.disabled = True
            return state
        if self._at_rest:
            # Any motion of the model is then its error, such as a weight that the driver cancels.
            self._offset = np.clip(measured - modelled, -self._max_offset, self._max_offset)
            self._at_rest = False
        corrected = modelled + self._offset
        self._forecasts.append(_Forecast(time + horizon, modelled, corrected, measured))
        if self.disabled:
            return state
        joints, count = state.joints, self._joint_count
        return MotionState(
            JointSample(joints.stamp, corrected[:count], corrected[count:-6], joints.effort),
            BaseMotion(rolled.base.rotation, corrected[-6:]),
        )

    def _score_due_forecasts(self, measured: Vector, time: float) -> None:
        if self._previous and time - self._previous[0] > _MAX_GAP_SECONDS:
            self.reset()
        then, before = self._previous or (time, measured)
        self._previous = (time, measured)
        while time > then and self._forecasts and self._forecasts[0].due <= time:
            forecast = self._forecasts.popleft()
            share = max(forecast.due - then, 0) / (time - then)
            self._score(forecast, before + share * (measured - before), time - then)

    def _score(self, forecast: _Forecast, truth: Vector, seconds: float) -> None:
        """Update the offset, and decide whether prediction does more good than harm."""
        gain = min(seconds / min(_MIN_OFFSET_SECONDS + self._age, _MAX_OFFSET_SECONDS), 1)
        offset = self._offset + gain * (truth - forecast.modelled - self._offset)
        self._offset = clipped(offset, -self._max_offset, self._max_offset)
        self._age += seconds
        if self._age < _WARM_UP_SECONDS:
            return
        count = self._joint_count
        position = truth[:count].tolist()
        error = math.dist(position, forecast.corrected[:count].tolist()) ** 2 / count
        without = math.dist(position, forecast.measured[:count].tolist()) ** 2 / count
        self._error += seconds / _ERROR_AVERAGING_SECONDS * (error - self._error)
        self._error_without += seconds / _ERROR_AVERAGING_SECONDS * (without - self._error_without)
        allowed = self._error_without + self._dynamics.negligible_error**2
        self.disabled = self._error > (_ENABLE_RATIO if self.disabled else _DISABLE_RATIO) * allowed


def _flatten(state: MotionState) -> Vector:
    return np.concatenate([state.joints.position, state.joints.velocity, state.base.twist])
