"""Where the joints will be when a command sent now takes effect."""

import math
from collections import deque
from itertools import pairwise

import numpy as np

from sim2real_ros.robot.model import RobotModel
from sim2real_ros.robot.servo import Servo
from sim2real_ros.robot.signals import JointSample, Vector

_STEP = 0.005
# After a longer gap than this between calls, the model starts again from the measurement.
_LONGEST_GAP = 1.0


class Predictor:
    """A Smith predictor: the nominal arm follows the commands really sent, and its change over
    the delay is added to the measurement. A payload or a steady contact moves the real arm and
    not the model, so neither leaves an offset.
    """

    def __init__(self, model: RobotModel, servo: Servo, delay: float) -> None:
        """`delay` is the round trip in seconds, from a command out to its effect seen."""
        self._model = model
        self._servo = servo
        self.delay = delay
        self._commands: deque[tuple[float, Vector]] = deque(maxlen=1024)
        self.reset()

    def reset(self) -> None:
        self._commands.clear()
        self._lagged_time = -math.inf

    def note_command(self, position: Vector, now: float) -> None:
        if self.delay and np.isfinite(position).all():
            self._commands.append((now, position))

    def predict(self, measured: JointSample, now: float) -> JointSample:
        if not self.delay:
            return measured
        seen = now - self.delay
        if seen - self._lagged_time > _LONGEST_GAP:
            self._lagged, self._lagged_time = (measured.position, measured.velocity), seen
            self._commands.appendleft((-math.inf, measured.position))
        self._lagged = self._roll(self._lagged, self._lagged_time, seen)
        self._lagged_time = seen
        while len(self._commands) > 1 and self._commands[1][0] <= seen:
            self._commands.popleft()
        position, velocity = self._roll(self._lagged, seen, now)
        predicted = JointSample(
            measured.stamp,
            measured.position + position - self._lagged[0],
            measured.velocity + velocity - self._lagged[1],
            measured.effort,
        )
        if not predicted.finite:
            self.reset()
            return measured
        return predicted

    def _roll(
        self, state: tuple[Vector, Vector], start: float, end: float
    ) -> tuple[Vector, Vector]:
        for (sent, target), (replaced, _) in pairwise([*self._commands, (end, state[0])]):
            seconds = min(replaced, end) - max(sent, start)
            if seconds > 0:
                steps = math.ceil(seconds / _STEP)
                for _ in range(steps):
                    state = self._step(*state, target, seconds / steps)
        return state

    def _step(
        self, position: Vector, velocity: Vector, target: Vector, seconds: float
    ) -> tuple[Vector, Vector]:
        """Implicit in the servo's terms, which are far too stiff for a light wrist otherwise."""
        model, servo = self._model, self._servo
        torque = servo.stiffness * (target - position - seconds * velocity / 2)
        torque -= servo.damping * velocity + model.bias_torque(position, velocity)
        if servo.gravity_compensation:
            torque += model.bias_torque(position, np.zeros_like(velocity))
        yielding = seconds * servo.damping + seconds**2 * servo.stiffness / 2
        change = np.linalg.solve(model.inertia(position) + np.diag(yielding), seconds * torque)
        return position + seconds * (velocity + change / 2), velocity + change
