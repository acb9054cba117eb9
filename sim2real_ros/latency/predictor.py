"""What a predictor asks of a robot's nominal model."""

import math
from collections import deque
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np

from sim2real_ros.latency.command_log import CommandLog
from sim2real_ros.robot.base_motion import BaseMotion
from sim2real_ros.robot.servo import Servo
from sim2real_ros.robot.signals import JointSample, Vector, all_finite, clipped


@dataclass(frozen=True)
class MotionState:
    """The robot at one moment. `force` (3,) is what its tool feels, in N and in the tool's axes."""

    joints: JointSample
    base: BaseMotion = field(default_factory=BaseMotion)
    force: Vector | None = None


class Dynamics(Protocol):
    """A delay under `shortest` (s) is not worth predicting, and an error of the joints under
    `negligible` (rad) is no sign of a bad model.
    """

    longest_step: float
    shortest_delay: float
    negligible_error: float
    starts_at_rest: bool
    servo: Servo

    def reset(self) -> None:
        """Forget what earlier calls have shown."""

    def rollout(self, body: MotionState, times: Vector, pulls: Vector) -> MotionState | None:
        """From the first of the evenly spaced `times` to the last, with a row of `pulls` between
        each two. None if the model breaks down.
        """


# Where the robot will be when a command sent now takes effect.


# The time (s) over which the model's error is averaged: at first, and at most.
_FIRST_MEMORY, _MEMORY = 0.1, 0.5
# The largest correction of a position (rad), a speed (rad/s) and the base's twist (m/s, rad/s).
_LARGEST_OFFSETS = (0.3, 4.0, 0.5)
# Squared errors are averaged over this time (s), and judged from the second one on.
_JUDGING, _WARM_UP = 1.0, 0.3
# It turns off above the first multiple of the squared error without it, and on below the second.
_WORSE, _BETTER = 1.5, 0.7
# After a pause of this length (s), what was learned is of another pose, and is forgotten.
_LONGEST_GAP = 0.25
_INSTANT = 1e-4


@dataclass(frozen=True)
class _Forecast:
    due: float
    modelled: Vector
    corrected: Vector
    measured: Vector


class Predictor:
    """Each prediction is later held against what was measured at its time. The mean error is
    added to the next ones, so that a payload leaves no offset.

    While it is `off` it goes on predicting unseen, and comes back when it does better again.
    """

    def __init__(self, dynamics: Dynamics, commands: CommandLog, joints: int) -> None:
        self._dynamics, self._commands, self._joints = dynamics, commands, joints
        self._bound = np.repeat(_LARGEST_OFFSETS, (joints, joints, 6))
        self.reset()

    def reset(self) -> None:
        self._dynamics.reset()
        self._forecasts: deque[_Forecast] = deque()
        self._last: tuple[float, Vector] | None = None
        self._offset: Vector = np.zeros_like(self._bound)
        self._at_rest = self._dynamics.starts_at_rest
        self._age = self._error = self._error_without = 0.0
        self.disabled = False

    def predict(self, body: MotionState, moment: float, delay: float, until: float) -> MotionState:
        """`body` arrived at `moment`, and shows the commands sent up to `delay` before that.
        The result shows those sent up to `until`.
        """
        measured, seconds = _flat(body), until - moment + delay
        self._review(measured, moment)
        seconds = max(seconds, _INSTANT)
        steps = math.ceil(seconds / self._dynamics.longest_step)
        times = moment - delay + np.arange(steps + 1.0) * (seconds / steps)
        rolled = self._dynamics.rollout(body, times, self._commands.even_means(times))
        if rolled is None or not all_finite(modelled := _flat(rolled)):
            self._dynamics.reset()
            self.disabled = True
            return body
        if self._at_rest:
            # Any motion of the model is then its error, such as a weight that the driver bears.
            self._offset = np.clip(measured - modelled, -self._bound, self._bound)
            self._at_rest = False
        corrected = modelled + self._offset
        self._forecasts.append(_Forecast(moment + seconds, modelled, corrected, measured))
        if self.disabled:
            return body
        joints, count = body.joints, self._joints
        return MotionState(
            JointSample(joints.stamp, corrected[:count], corrected[count:-6], joints.effort),
            BaseMotion(rolled.base.rotation, corrected[-6:]),
        )

    def _review(self, measured: Vector, moment: float) -> None:
        if self._last and moment - self._last[0] > _LONGEST_GAP:
            self.reset()
        (then, before), self._last = self._last or (moment, measured), (moment, measured)
        while self._forecasts and self._forecasts[0].due <= moment > then:
            forecast = self._forecasts.popleft()
            share = max(forecast.due - then, 0) / (moment - then)
            self._learn(forecast, before + share * (measured - before), moment - then)

    def _learn(self, forecast: _Forecast, truth: Vector, seconds: float) -> None:
        share = min(seconds / min(_FIRST_MEMORY + self._age, _MEMORY), 1)
        offset = self._offset + share * (truth - forecast.modelled - self._offset)
        self._offset = clipped(offset, -self._bound, self._bound)
        self._age += seconds
        if self._age < _WARM_UP:
            return
        count = self._joints
        position = truth[:count].tolist()
        error = math.dist(position, forecast.corrected[:count].tolist()) ** 2 / count
        without = math.dist(position, forecast.measured[:count].tolist()) ** 2 / count
        self._error += seconds / _JUDGING * (error - self._error)
        self._error_without += seconds / _JUDGING * (without - self._error_without)
        allowed = self._error_without + self._dynamics.negligible_error**2
        self.disabled = self._error > (_BETTER if self.disabled else _WORSE) * allowed


def _flat(body: MotionState) -> Vector:
    return np.concatenate([body.joints.position, body.joints.velocity, body.base.twist])
