"""Measures the round-trip delay, and predicts the state in which the next command takes effect."""

import math
from dataclasses import dataclass, replace

import numpy as np

from sim2real_ros.core.state import snapshot_state
from sim2real_ros.latency.arrival_clock import ArrivalClock
from sim2real_ros.latency.command_log import CommandLog
from sim2real_ros.latency.delay_estimate import DelayEstimate
from sim2real_ros.latency.delay_fit import (
    ARM_KERNEL,
    LONGEST_DELAY_SECONDS,
    MIN_EVIDENCE,
    NO_READING,
    PROBE_KERNEL,
    WALKER_KERNEL,
    DelayFit,
    DelayReading,
)
from sim2real_ros.latency.follower_fit import read_follower_delay
from sim2real_ros.latency.model_servo import ModelServo
from sim2real_ros.latency.predictor import Dynamics, MotionState, Predictor
from sim2real_ros.latency.repeat_check import RepeatCheck
from sim2real_ros.robot.model import RobotModel
from sim2real_ros.robot.servo import Servo
from sim2real_ros.robot.signals import JointSample, JointTargets, Vector, all_finite, all_zero

_PROBE_TAIL_SECONDS = 0.1  # the probe's response still arrives this long after the policy starts
_MEASURING_PERIODS = (0.05, 0.1)  # s between readings, before and after an estimate is confirmed
_CHECKING_PERIODS = (0.1, 0.4)  # the same, when the readings only check a stated delay
_WARM_UP_SECONDS = 0.08  # after the first command, the servos are only taking up their load
_TICK_TIME_GAIN = 0.1  # of the running mean of the time from a tick to its command
_MAX_TICK_SECONDS = 0.02


@snapshot_state("delay_settings", immutable=True)
@dataclass(frozen=True)
class DelaySettings:
    """What is known about the round-trip delay before it is measured, in s.

    Attributes:
        stated: The delay to compensate; None to compensate the measured one.
        max_delay: The delay beyond which the guard stops the robot.
        smoothing: The mean lag that interpolation between ticks adds to a command.
        remembered: The estimate of an earlier run, used until there is a new one.
    """

    stated: float | None
    max_delay: float
    smoothing: float = 0.0
    remembered: float | None = None


@snapshot_state("latency_compensator")
class LatencyCompensator:
    """Estimates the delay from a command to the joint state that shows it, and predicts past it.

    Feed it every joint state and every command, and call `predict` once a tick. With no `dynamics`
    it only measures. `floating` is true for a robot with a floating base.

    Before the policy runs, the delay is fitted to the probe: a small test motion that the guard
    commands at start-up. From then on it is fitted to the policy's own motion.

    Attributes:
        sent_commands: The commands as they were sent. The delay is measured from these.
        intended_commands: The same without the tracking residual's correction. That residual makes
            the robot follow them as the nominal model does, so predictions use these, and do not
            cancel the same model error a second time.
        model_servo: For an arm that takes positions. While it is active, it replaces the predictor.
    """

    servo: Servo
    dynamics: Dynamics | None
    settings: DelaySettings
    sent_commands: CommandLog
    intended_commands: CommandLog
    clock: ArrivalClock
    estimate: DelayEstimate
    predictor: Predictor | None = None
    model_servo: ModelServo | None = None
    _fit: DelayFit
    _repeats: RepeatCheck
    _probing_until: float | None = math.inf  # None once the policy's motion is being fitted
    _read_at: float = -math.inf
    _pending_tick: tuple[int, float] | None = None  # its joint state's stamp, and its time
    _tick_seconds: float = 0.0
    _joints: JointSample | None = None
    _differenced_velocity: Vector  # for a driver that reports no velocities

    def __init__(
        self,
        model: RobotModel,
        servo: Servo,
        floating: bool,
        dynamics: Dynamics | None,
        settings: DelaySettings,
        model_servo: ModelServo | None = None,
    ) -> None:
        self.model_servo = model_servo
        self.servo = servo
        self.dynamics = dynamics
        self.sent_commands, self.intended_commands = CommandLog(), CommandLog()
        self.clock = ArrivalClock()
        self._repeats = RepeatCheck()
        self.estimate = DelayEstimate(settings.max_delay, settings.remembered)
        self._model = model
        self._floating = floating
        self._policy_kernel = WALKER_KERNEL if floating else ARM_KERNEL
        self._differenced_velocity = np.zeros(len(model.joints))
        self._restart_fit()
        self.configure(settings)

    def configure(self, settings: DelaySettings) -> None:
        """Apply new settings. A stated delay of 0 turns prediction off."""
        self.settings = settings
        if settings.stated == 0:
            self.predictor = None
        elif self.dynamics and self.predictor is None:
            joint_count = len(self._model.joints)
            self.predictor = Predictor(self.dynamics, self.intended_commands, joint_count)

    def set_servo(self, servo: Servo) -> None:
        """Use these gains for the commands from now on."""
        stiffness = servo.active_stiffness - self.servo.active_stiffness
        damping = servo.damping - self.servo.damping
        self.servo = servo
        if self.dynamics:
            self.dynamics.servo = servo
        if self.model_servo:
            self.model_servo.set_servo(servo)
        if stiffness.any() or damping.any():
            self._restart_fit()
            if self._joints:
                for log in (self.sent_commands, self.intended_commands):
                    log.shift(stiffness * self._joints.position + damping * self._joints.velocity)

    @property
    def delay(self) -> float:
        """The round trip that is compensated, in s."""
        stated = self.settings.stated
        return (self.estimate.value or 0.0) if stated is None else stated

    @property
    def likeliest_delay(self) -> float:
        """The measured round trip in s, or the stated one until there is a measurement."""
        return self.delay if self.estimate.value is None else self.estimate.value

    @property
    def worst_delay(self) -> float | None:
        """The longer of the stated and the trusted measured round trip in s, for the guard."""
        delays = (self.settings.stated, self.estimate.trusted_value)
        return max([delay for delay in delays if delay is not None], default=None)

    @property
    def delay_to_remember(self) -> float | None:
        """The delay (s) that the next start may assume; never one that stops the robot."""
        # Only the probe shows a stiff arm for what it is before its policy moves it.
        return None if self.model_servo and self.model_servo.is_stiff else self._harmless_delay

    @property
    def _harmless_delay(self) -> float | None:
        trusted = self.estimate.trusted_value
        return trusted if (trusted or 0.0) <= self.settings.max_delay else None

    @property
    def can_predict(self) -> bool:
        """Whether the predictor is on, and has a command to work from."""
        has_commands = self.sent_commands.oldest_time < math.inf
        return bool(self.predictor and not self.predictor.disabled and has_commands)

    def reset(self) -> None:
        """Start over after a stop. The delay may change meanwhile, so it is only remembered."""
        self.sent_commands.clear()
        self.intended_commands.clear()
        self._probing_until = math.inf
        self._restart_fit()
        if self.predictor:
            self.predictor.reset()
        if self.model_servo:
            self.model_servo.reset()
        self.estimate = DelayEstimate(self.settings.max_delay, self._harmless_delay)

    def on_joint_state(self, joints: JointSample, now: float) -> float:
        """Take a joint state, and return its jitter-free arrival time in s."""
        previous, self._joints = self._joints, joints
        previous_time = self.clock.arrival_time
        time = self.clock.on_arrival(joints.stamp, now)
        self._repeats.on_joint_state(joints.stamp, time)
        if previous and all_zero(joints.velocity):
            seconds = max(time - previous_time, self.clock.interval, 1e-4)
            self._differenced_velocity = (joints.position - previous.position) / seconds
        if time > self.sent_commands.oldest_time + _WARM_UP_SECONDS:
            self._fit.add_sample(joints, time)
        return time

    def on_command(self, command: JointTargets, now: float, intended: JointTargets) -> None:
        """Log a command that was sent. `intended` is the same without the tracking residual.

        The delay is fitted here, just after a tick, where the work holds nothing up.
        """
        if not all_finite(torque := self.servo.command(command).torque_at_zero):
            return
        self.sent_commands.add(torque, now)
        self._repeats.on_command(command.stamp, now)
        if intended is not command:
            torque = self.servo.command(intended).torque_at_zero
        self.intended_commands.add(torque, now)
        if self._pending_tick and self._pending_tick[0] == command.stamp:
            elapsed = min(now - self._pending_tick[1], _MAX_TICK_SECONDS)
            self._tick_seconds += _TICK_TIME_GAIN * (elapsed - self._tick_seconds)
            self._pending_tick = None
        fast, slow = _MEASURING_PERIODS if self.settings.stated is None else _CHECKING_PERIODS
        if now - self._read_at >= 0.99 * (slow if self.estimate.confirmed else fast):
            self._read_at = now
            if reading := self._read(now):
                self.estimate.on_reading(reading, now)

    def predict(self, state: MotionState, now: float) -> MotionState:
        """Advance the newest measured state to when this tick's command takes effect.

        Call it once a tick. It returns `state` itself if it predicts nothing.
        """
        self._pending_tick = (state.joints.stamp, now)
        if self._probing_until is not None:
            self._probing_until = min(self._probing_until, now + _PROBE_TAIL_SECONDS)
            if now >= self._probing_until:
                self._probing_until = None
                self._restart_fit()
        if self.model_servo and self.model_servo.active:
            joints = self.model_servo.observe(state.joints, self.likeliest_delay)
            return replace(state, joints=joints)
        if not (self.predictor and self.dynamics and self.sent_commands.oldest_time < now):
            return state
        arrival = self.clock.arrival_time
        # Jitter alone must not turn prediction on and off; a lost message does.
        gap = now - arrival if now - arrival > self.clock.interval else 0.0
        if self.delay + self.settings.smoothing + gap < self.dynamics.shortest_delay:
            return state
        if all_zero(state.joints.velocity):
            joints = replace(state.joints, velocity=self._differenced_velocity)
            state = replace(state, joints=joints)
        until = now + self._tick_seconds + self.settings.smoothing
        return self.predictor.predict(state, arrival, self.delay, max(until, arrival))

    def to_setpoint(self, targets: JointTargets, held: Vector) -> JointTargets:
        """Return the setpoint for a tick's `targets`. `held` is the last command's position."""
        return self.model_servo.follow(targets, held) if self.model_servo else targets

    def as_requested(self, command: JointTargets) -> JointTargets:
        """Undo `to_setpoint` on the command that the guard made of it."""
        return self.model_servo.as_requested(command) if self.model_servo else command

    def _read(self, now: float) -> DelayReading | None:
        """Take a reading. One that a repeating motion would explain has no evidence."""
        reading, expected = self._fit_motion(now), self.estimate.value
        if reading is None or reading.evidence < MIN_EVIDENCE:
            return reading
        ambiguous = self._repeats.is_ambiguous(reading.delay, expected, self.sent_commands, now)
        return NO_READING if ambiguous else reading

    def _fit_motion(self, now: float) -> DelayReading | None:
        """Fit the recent motion, by the model that suits the robot."""
        commands, expected = self.sent_commands, self.estimate.value
        if not (reading := self._fit.read(commands, expected, now)):
            return None
        if self.model_servo:
            by_positions = self.model_servo.measure(self._fit.window, commands, expected)
            if self.model_servo.is_stiff:
                return by_positions or NO_READING
        unanswered = self._probing_until is not None and not self.estimate.confirmed
        overdue = now - commands.oldest_time > LONGEST_DELAY_SECONDS
        if not (unanswered and overdue) or reading.evidence >= MIN_EVIDENCE:
            return reading
        # The probe may be answered by stiff legs, or later than the usual fit looks.
        if self._floating:
            by_positions = read_follower_delay(self._fit.window, commands, self.servo)
            if by_positions and by_positions.evidence >= MIN_EVIDENCE:
                return by_positions
        return self._fit.read_beyond(commands, now)

    def _restart_fit(self) -> None:
        kernel = self._policy_kernel if self._probing_until is None else PROBE_KERNEL
        self._fit = DelayFit(self.servo, self._model.effort_limit, kernel)
