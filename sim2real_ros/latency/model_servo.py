"""Runs a policy's trained servo in the model, for an arm that is far stiffer than that servo.

A policy learns to lead a soft servo by targets that overshoot. An arm that goes straight to each
target would shake, so it is sent the position that the trained servo would have reached.
"""

import math
from collections import deque
from dataclasses import replace
from typing import Literal

import numpy as np

from sim2real_ros.core.state import snapshot_state
from sim2real_ros.latency.arm_dynamics import ArmDynamics
from sim2real_ros.latency.command_log import CommandLog
from sim2real_ros.latency.delay_fit import DelayReading, MotionWindow
from sim2real_ros.latency.follower_fit import FollowerFit
from sim2real_ros.latency.predictor import MAX_STEP_SECONDS
from sim2real_ros.robot.model import RobotModel
from sim2real_ros.robot.servo import Servo
from sim2real_ros.robot.signals import JointSample, JointTargets, Vector, all_finite, clipped
from sim2real_ros.safety.limits import SafetyLimits

# Where the policy's servo runs: in the driver, in the model, or as the arm's motion shows.
ServoPlace = Literal["auto", "driver", "model"]

_DECIDING_READINGS = 2  # a majority of this many clear readings decides
_SLACK_TICKS = 3  # an arm may trail its round trip by this much, and still counts as following
_HISTORY_TICKS = 200


@snapshot_state("model_servo")
class ModelServo:
    """Finds out whether an arm repeats its commands, and if so moves it as its trained servo would.

    Vectors are (joints,), in rad and rad/s. Grippers get the policy's own targets.

    Attributes:
        is_stiff: Whether the arm has been seen to repeat its commands. That is never undone, since
            the model's smooth positions no longer tell, and a wrong change would shake the arm.
        period: The policy's period, in s.
    """

    is_stiff: bool = False
    period: float
    _dynamics: ArmDynamics
    _stiff_readings: int  # less those that showed the trained servo
    _position: Vector | None = None  # the model's, at the next tick; None until it runs
    _velocity: Vector
    _lead: Vector  # of the policy's last targets over those that were sent
    _sent: deque[Vector]  # the model's last positions, one for each tick

    def __init__(
        self, model: RobotModel, servo: Servo, limits: SafetyLimits, place: ServoPlace
    ) -> None:
        self.period = limits.period
        self._place = place
        self._modelled = ~limits.grips
        self._range = model.lower, model.upper
        self._max_speed = limits.velocity
        self._dynamics = ArmDynamics(model, servo)
        self._fit = FollowerFit(self._modelled, limits.inertia)
        self.set_servo(servo)
        self.reset()

    @property
    def active(self) -> bool:
        """Whether the arm is sent the model's positions."""
        return self.is_stiff if self._place == "auto" else self._place == "model"

    def set_servo(self, servo: Servo) -> None:
        """Use these gains from now on."""
        self._dynamics.servo = servo

    def reset(self) -> None:
        """Start from rest at the next tick. A stiff arm stays known as one."""
        self._position = None
        self._stiff_readings = 0
        self._velocity = self._lead = np.zeros(len(self._modelled))
        self._sent = deque(maxlen=_HISTORY_TICKS)

    def measure(
        self, window: MotionWindow, commands: CommandLog, expected: float | None
    ) -> DelayReading | None:
        """Update `is_stiff` from the recent motion. Return a stiff arm's delay, if that shows."""
        if self._stiff_readings <= -_DECIDING_READINGS:
            return None
        reading = self._fit.read(window, commands, self._dynamics.servo, self.period, expected)
        if reading.is_stiff is not None and not self.is_stiff:
            self._stiff_readings = self._stiff_readings + (1 if reading.is_stiff else -1)
            self.is_stiff = self._stiff_readings >= _DECIDING_READINGS
        return reading.delay

    def observe(self, measured: JointSample, delay: float) -> JointSample:
        """Return the model's joints, less what the arm lags beyond its round trip `delay` (s)."""
        if self._position is None:
            return measured
        ticks = math.ceil(delay / self.period) + _SLACK_TICKS
        recent = np.array(list(self._sent)[-ticks:])
        lag = measured.position - clipped(measured.position, recent.min(0), recent.max(0))
        position = np.where(self._modelled, self._position + lag, measured.position)
        velocity = np.where(self._modelled, self._velocity, measured.velocity)
        return replace(measured, position=position, velocity=velocity)

    def follow(self, targets: JointTargets, held: Vector) -> JointTargets:
        """Return a tick's setpoint for the policy's `targets`. `held` is the last command."""
        if not (self.active and all_finite(targets.position)):
            if self._position is not None:
                self.reset()
            return targets
        if self._position is None:
            self._sent.append(held)
        position = self._position = self._advance(targets.position)
        self._sent.append(position)
        # At an end stop the guard must still see how far past it the policy asks.
        stopped = position == clipped(targets.position, *self._range)
        sent = np.where(self._modelled & ~stopped, position, targets.position)
        self._lead = targets.position - sent
        return replace(targets, position=sent)

    def as_requested(self, command: JointTargets) -> JointTargets:
        """Return a command of the guard in terms of the policy's own targets."""
        if self._position is None:
            return command
        return replace(command, position=command.position + self._lead)

    def _advance(self, target: Vector) -> Vector:
        """Integrate one tick. The arm bears its own weight, so the model does not sag."""
        dynamics, position = self._dynamics, self._sent[-1]
        command = dynamics.servo.active_stiffness * target
        support = dynamics.unsupported_weight(position)
        steps = math.ceil(self.period / MAX_STEP_SECONDS)
        seconds = self.period / steps
        stride = self._max_speed * seconds
        for _ in range(steps):
            moved, velocity = dynamics.step(position, self._velocity, command, support, seconds)
            position = clipped(moved, position - stride, position + stride)
            self._velocity = clipped(velocity, -self._max_speed, self._max_speed)
        return position
