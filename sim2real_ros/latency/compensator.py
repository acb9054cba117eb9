"""Measuring the round trip, and showing the policy the robot as its next command will find it."""

import math
from dataclasses import dataclass, replace

import numpy as np

from sim2real_ros.latency.arrival_clock import ArrivalClock
from sim2real_ros.latency.command_log import CommandLog
from sim2real_ros.latency.delay_estimate import DelayEstimate
from sim2real_ros.latency.delay_fit import DelayFit
from sim2real_ros.latency.predictor import Dynamics, MotionState, Predictor
from sim2real_ros.robot.model import RobotModel
from sim2real_ros.robot.servo import Servo
from sim2real_ros.robot.signals import JointSample, JointTargets, all_finite, all_zero

# The round trips that are tried, in s: finely where robots usually are.
_CANDIDATES = np.concatenate([np.arange(-0.005, 0.16, 0.0025), np.arange(0.16, 0.651, 0.005)])
# A probe's faint answer is summed, against the sensors' noise. A policy's motion is differenced,
# which takes out gravity, and a second time a walker's contacts.
_PROBING, _REACHING, _WALKING = (1, 1), (-1, 1), (1, -2, 1)
# The probe's answer is still arriving this long (s) after the policy has taken over.
_PROBE_ECHO = 0.1
# The time (s) between readings, before an estimate is confirmed and after. Beside a stated delay
# they only check it.
_MEASURING, _CHECKING = (0.05, 0.1), (0.1, 0.4)
# For this long (s) after the first command, the servos are only taking up their load.
_WARM_UP = 0.08
# Of the time from a tick to its command: how fast its mean follows, and the most that counts (s).
_FOLLOW, _SLOWEST_TICK = 0.1, 0.02


@dataclass(frozen=True)
class DelaySettings:
    """In s. `stated` is None for a delay that is to be measured, and `smoothing` is how much
    later than a step a command acts on average.
    """

    stated: float | None
    longest: float
    smoothing: float = 0.0
    remembered: float | None = None


class LatencyCompensator:
    """`sent` are the commands, and `meant` the same before a tracking residual's part in them.

    That residual makes the robot answer `meant` as the model does, so predictions go by those, and
    the error that it cancels is not cancelled again.
    """

    def __init__(
        self,
        model: RobotModel,
        servo: Servo,
        floating: bool,
        dynamics: Dynamics | None,
        timing: DelaySettings,
    ) -> None:
        """With no `dynamics` it only measures."""
        self.servo, self._dynamics, self._timing = servo, dynamics, timing
        self.sent_commands, self.intended_commands = CommandLog(), CommandLog()
        self._model = model
        self._piloted_kernel = _WALKING if floating else _REACHING
        self._fit = self._new_fit(_PROBING)
        self._probing_until: float | None = math.inf
        self.clock = ArrivalClock()
        self.estimate = DelayEstimate(timing.longest, timing.remembered)
        self.predictor: Predictor | None = None
        self.configure(timing)
        self._read_at = -math.inf
        self._tick: tuple[int, float] | None = None
        self._tick_seconds = 0.0
        self._joints: JointSample | None = None
        self._speed = np.zeros(len(model.joints))

    @property
    def dynamics(self) -> Dynamics | None:
        return self._dynamics

    def configure(self, timing: DelaySettings) -> None:
        self._timing = timing
        if timing.stated == 0:
            self.predictor = None
        elif self._dynamics and self.predictor is None:
            self.predictor = Predictor(
                self._dynamics, self.intended_commands, len(self._model.joints)
            )

    def set_servo(self, servo: Servo) -> None:
        """The commands from now on are for these gains."""
        before, self.servo = self.servo, servo
        stiffer, thicker = (
            servo.active_stiffness - before.active_stiffness,
            servo.damping - before.damping,
        )
        if self._dynamics:
            self._dynamics.servo = servo
        if self._joints and (stiffer.any() or thicker.any()):
            for log in (self.sent_commands, self.intended_commands):
                log.shift(stiffer * self._joints.position + thicker * self._joints.velocity)
        if stiffer.any() or thicker.any():
            piloted = self._probing_until is None
            self._fit = self._new_fit(self._piloted_kernel if piloted else _PROBING)

    def _new_fit(self, kernel: tuple[int, ...]) -> DelayFit:
        return DelayFit(self.servo, self._model.effort_limit, _CANDIDATES, kernel)

    @property
    def delay(self) -> float:
        """The round trip that is compensated."""
        stated = self._timing.stated
        return (self.estimate.value or 0.0) if stated is None else stated

    @property
    def likeliest_delay(self) -> float:
        return self.delay if self.estimate.value is None else self.estimate.value

    @property
    def worst_delay(self) -> float | None:
        """For the guard: the longer of what is stated and what is surely measured."""
        known = [
            each for each in (self._timing.stated, self.estimate.trusted_value) if each is not None
        ]
        return max(known, default=None)

    @property
    def delay_to_remember(self) -> float | None:
        """What the next start may take the delay to be. One that stops the robot is not kept."""
        sure = self.estimate.trusted_value
        return sure if (sure or 0.0) <= self._timing.longest else None

    @property
    def can_predict(self) -> bool:
        return bool(
            self.predictor
            and not self.predictor.disabled
            and self.sent_commands.oldest_time < math.inf
        )

    def reset(self) -> None:
        """The guard has stopped. The delay may change before it starts again, so it is then only
        remembered.
        """
        self.sent_commands.clear()
        self.intended_commands.clear()
        self._fit, self._probing_until = self._new_fit(_PROBING), math.inf
        if self.predictor:
            self.predictor.reset()
        self.estimate = DelayEstimate(self._timing.longest, self.delay_to_remember)

    def on_joint_state(self, joints: JointSample, now: float) -> float:
        """Gives the moment at which it would have come without jitter."""
        before, last, self._joints = self.clock.arrival_time, self._joints, joints
        moment = self.clock.on_arrival(joints.stamp, now)
        if last and all_zero(joints.velocity):
            seconds = max(moment - before, self.clock.interval, 1e-4)
            self._speed = (joints.position - last.position) / seconds
        if moment > self.sent_commands.oldest_time + _WARM_UP:
            self._fit.add_sample(joints, moment)
        return moment

    def on_command(self, command: JointTargets, now: float, meant: JointTargets) -> None:
        """The delay is read here, just after a tick, where nothing waits for it."""
        if not all_finite(pull := self.servo.command(command).torque_at_zero):
            return
        self.sent_commands.add(pull, now)
        self.intended_commands.add(
            pull if meant is command else self.servo.command(meant).torque_at_zero, now
        )
        if self._tick and self._tick[0] == command.stamp:
            took, self._tick = min(now - self._tick[1], _SLOWEST_TICK), None
            self._tick_seconds += _FOLLOW * (took - self._tick_seconds)
        before, after = _MEASURING if self._timing.stated is None else _CHECKING
        if now - self._read_at >= 0.99 * (after if self.estimate.confirmed else before):
            self._read_at = now
            if reading := self._fit.read(self.sent_commands, self.estimate.value, now):
                self.estimate.on_reading(reading, now)

    def predict(self, body: MotionState, now: float) -> MotionState:
        """Once a tick, of the last joint state that was heard."""
        self._tick = (body.joints.stamp, now)
        if self._probing_until is not None:
            self._probing_until = min(self._probing_until, now + _PROBE_ECHO)
            if now >= self._probing_until:
                self._fit, self._probing_until = self._new_fit(self._piloted_kernel), None
        moment, until = self.clock.arrival_time, now + self._tick_seconds + self._timing.smoothing
        if not (self.predictor and self._dynamics and self.sent_commands.oldest_time < now):
            return body
        # Jitter alone must not turn prediction on and off; a lost message does.
        lost = now - moment if now - moment > self.clock.interval else 0.0
        if self.delay + self._timing.smoothing + lost < self._dynamics.shortest_delay:
            return body
        if all_zero(body.joints.velocity):
            body = replace(body, joints=replace(body.joints, velocity=self._speed))
        return self.predictor.predict(body, moment, self.delay, max(until, moment))
