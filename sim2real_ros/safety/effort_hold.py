"""Holds up the joints that take efforts, while no policy commands them."""

import math

import numpy as np

from sim2real_ros.core.state import snapshot_state
from sim2real_ros.robot.model import RobotModel
from sim2real_ros.robot.servo import Mask
from sim2real_ros.robot.signals import Vector, clipped
from sim2real_ros.safety.limits import SafetyLimits

# The loop oscillates if its damping rate times its lag, the delay and a period, is about 1.2.
_LOOP_GAIN = 0.75
_MIN_DELAY_SECONDS = 0.045  # the gains allow for this much, even if the delay is said to be less
_MIN_STEP_SECONDS = 0.004  # a shorter step would turn an encoder's noise into speed
_SWING_RAD = 0.005  # a joint that passes its target by this much has swung
_GROWING_SWINGS = 2  # after this many larger ones, the delay is what makes it swing
_SWING_DELAYS = 3.0  # each swing lasts this many times the lag
_MAX_DELAY_SECONDS = 0.15  # slower swings come from an inertia that the model lacks
_MAX_SWING_RAD = 0.3  # an arm that swings this far, and ever further, is safer with no effort
# Who bears the arm's weight shows once it has moved this far, and as far as it falls in this time.
_EVIDENCE_RAD = 0.01
_EVIDENCE_SECONDS = 0.03
_EVIDENCE_SHARE = 0.35  # of a free fall's acceleration; a wrong mass or a payload gives less
_BLIND_SECONDS = 0.5  # how long the weight is still borne with no measurement
# A joint that stays within `_STILL_RAD` for `_STILL_SECONDS`, this far from its target, is blocked.
_BLOCKED_RAD = 0.1
_STILL_RAD = 0.005
_STILL_SECONDS = 0.4
# A still joint's error is summed only while it shrinks to this share in that time.
_PROGRESS_SHARE = 0.875
# The target follows a joint that is moved further than this, so as not to pull it all the way back.
_MAX_LEAD_RAD = 0.125
_PAYLOAD_SHARE = 0.4  # of `limits.effort`; an arm's rated payload takes no more
_VISIBLE_WEIGHT = 0.5  # N m; a smaller gravity torque does not show who bears it
_TINY = 1e-9  # keeps the mass matrix invertible, and a division finite


def borne_share(limits: SafetyLimits, model: RobotModel, position: Vector, effort: Vector) -> float:
    """Return the `weight_share` of a hold that sent `effort` (N m) at `position` (rad)."""
    gravity = model.bias_torque(position, np.zeros_like(position)) * limits.held
    if gravity @ gravity < _VISIBLE_WEIGHT**2:
        return limits.weight_share
    return float(effort @ gravity > gravity @ gravity / 2)


@snapshot_state("effort_hold")
class EffortHold:
    """A position servo for `limits.held`: the model's gravity torque, plus a PID controller.

    It brings the joints to rest from the first position that it is given, and keeps them there.
    The integral bears what the model lacks, such as a payload. The gains are scaled by the mass
    matrix, and are lowered if the loop oscillates, as it does under a long delay.

    Args:
        limits: The robot's limits.
        model: Its dynamics.
        weight_share: The share of the model's gravity torque that the driver leaves to the
            commands. None, for a robot at rest, starts from `limits.weight_share` and corrects it.
        delay: The round trip (s), if it is known.
    """

    weight_share: float
    failed: bool = False  # the loop is unstable, and gives no more effort
    _limits: SafetyLimits
    _model: RobotModel
    _checks_share: bool
    _delay: float  # s, as given or as the swings have shown
    _position: Vector | None = None  # rad, as last measured
    _measured_at: float = -math.inf
    _target: Vector  # rad
    _yielded: Vector | float = 0.0  # rad that the target has followed since the arm was last still
    _coasting: Vector | None = None  # rad/s, of the target; None until a speed has been measured
    _peak: Vector  # rad, each joint's largest error in its present swing
    _last_peak: Vector  # rad, the size of the swing before
    _growths: Vector  # how many swings in a row have grown
    _crossed_at: Vector  # when the present swing began
    _rest: Vector  # rad, the positions at `_moved_at`
    _moved_at: float = -math.inf
    _progress_error: Vector | float = 0.0  # rad, each joint's at `_progress_at`
    _progress_at: Vector | float = -math.inf  # when it last moved, or its error shrank
    _integral: Vector  # N m
    _steady: Vector  # N m, the gravity torque and the integral
    _effort: Vector  # N m, as last returned

    def __init__(
        self,
        limits: SafetyLimits,
        model: RobotModel,
        weight_share: float | None = None,
        delay: float | None = None,
    ) -> None:
        self._limits = limits
        self._model = model
        self._checks_share = weight_share is None
        self.weight_share = limits.weight_share if weight_share is None else weight_share
        self._delay = delay or 0.0
        zeros = np.zeros_like(limits.lower)
        self._target = self._rest = self._peak = self._last_peak = self._growths = zeros
        self._crossed_at = np.full_like(zeros, -math.inf)
        self._integral = self._steady = self._effort = zeros

    def mark_away(self) -> None:
        """Hold the joints where they are next measured, as they may have been moved meanwhile."""
        self._position = None

    def bears(self, now: float) -> bool:
        """Return whether the last `effort` still held the arm up."""
        return not self.failed and now - self._measured_at <= _BLIND_SECONDS

    def effort(self, measured: Vector | None, now: float) -> Vector:
        """Return the efforts (N m), with zero for other joints. Call it about once a period.

        `measured` (rad) is None if there is no fresh and sound joint state.
        """
        limits, seconds = self._limits, now - self._measured_at
        if measured is None:
            # A constant torque that nothing corrects would in the end swing the arm over.
            self._effort = self._steady * (seconds <= _BLIND_SECONDS)
        elif seconds >= _MIN_STEP_SECONDS:
            if seconds > _BLIND_SECONDS:
                self._restart(measured)
                self._position = None
            if self._position is None:
                self._target, self._coasting = measured, None
                self._position, seconds = measured, math.inf
            self._effort = self._control(measured, self._position, seconds, now)
            self._position, self._measured_at = measured, now
        return clipped(self._effort * (not self.failed), -limits.effort, limits.effort)

    def _restart(self, measured: Vector) -> None:
        self._target, self._coasting = measured, None
        self._integral = self._peak = np.zeros_like(measured)

    def _control(self, measured: Vector, previous: Vector, seconds: float, now: float) -> Vector:
        limits, held = self._limits, self._limits.held
        velocity = (measured - previous) / seconds
        # Where the arm will be, since a gravity torque that comes late would drive a swing.
        ahead = measured + velocity * (self._delay + limits.period)
        gravity = self._model.bias_torque(ahead, np.zeros_like(measured)) * held
        feedback = np.zeros_like(measured)
        if seconds < math.inf:
            # The inverse inertia of the held joints, while the other joints are free to move.
            mass = self._model.mass_matrix(measured) + _TINY * np.eye(len(held))
            mobility = np.linalg.inv(mass)[np.ix_(held, held)]
            rate = _LOOP_GAIN / (max(self._delay, _MIN_DELAY_SECONDS) + max(seconds, limits.period))
            error = self._error(measured, velocity, rate, seconds, now)
            if self._checks_share and np.abs(error).max() > _EVIDENCE_RAD:
                fall = gravity[held] @ mobility @ gravity[held]
                self._correct_share(gravity / (fall + _TINY), error, velocity, seconds)
            # All three poles of the loop lie at a third of `rate`.
            summed = error * self._responding(error + self._yielded, now)
            wanted = [rate**2 / 3 * error - rate * velocity, (rate / 3) ** 3 * seconds * summed]
            torques = np.zeros((2, len(held)))
            torques[:, held] = np.linalg.solve(mobility, np.transpose(wanted)[held]).T
            feedback = torques[0]
            payload = _PAYLOAD_SHARE * limits.effort
            self._integral = clipped(self._integral + torques[1], -payload, payload)
        self._steady = self.weight_share * gravity + self._integral
        return self._steady + feedback

    def _error(
        self, measured: Vector, velocity: Vector, rate: float, seconds: float, now: float
    ) -> Vector:
        """Update the target, and return how far (rad) it is from each held joint."""
        # The target slows down as a damped joint does, so that a moving arm is not pulled back.
        coasting = velocity if self._coasting is None else self._coasting
        self._target = self._target + coasting * seconds
        self._coasting = coasting * math.exp(-rate * seconds)
        followed = clipped(self._target, measured - _MAX_LEAD_RAD, measured + _MAX_LEAD_RAD)
        held = self._limits.held
        self._yielded = self._yielded + (self._target - followed) * held
        self._target = followed
        error = (self._target - measured) * held
        if np.abs((measured - self._rest) * held).max() > _STILL_RAD:
            self._rest, self._moved_at = measured, now
        if now - self._moved_at > _STILL_SECONDS:
            self._yielded = 0.0
            if np.abs(error).max() > _BLOCKED_RAD:
                # An obstacle or another controller has the arm, which would leap once it is let go.
                self._restart(measured)
                return 0 * error
        self._watch_swings(error + self._yielded, now)
        return error

    def _responding(self, error: Vector, now: float) -> Mask:
        """Return the joints that answer their efforts. One on its brake would leap once let go."""
        progress = np.abs(error - self._progress_error) > _STILL_RAD
        progress |= np.abs(error) < _PROGRESS_SHARE * np.abs(self._progress_error)
        self._progress_error = np.where(progress, error, self._progress_error)
        self._progress_at = np.where(progress, now, self._progress_at)
        return now - self._progress_at <= _STILL_SECONDS

    def _watch_swings(self, error: Vector, now: float) -> None:
        """Take the delay from the duration of swings that are quick, and that grow."""
        size, peak = np.abs(error), np.abs(self._peak)
        crossed = (error * self._peak <= 0) & (size > _SWING_RAD)
        delays = (now - self._crossed_at) / _SWING_DELAYS - self._limits.period
        growing = (peak > self._last_peak) & (self._last_peak > 0)
        self._growths = np.where(crossed, (self._growths + 1) * growing, self._growths)
        oscillating = crossed & (self._growths >= _GROWING_SWINGS)
        quick = oscillating & (delays < _MAX_DELAY_SECONDS)
        self._delay = float(np.max(delays[quick], initial=self._delay))
        self.failed |= bool((peak[oscillating] > _MAX_SWING_RAD).any())
        self._crossed_at = np.where(crossed, now, self._crossed_at)
        self._last_peak = np.where(crossed, peak, self._last_peak)
        self._peak = np.where(crossed | (size > np.maximum(peak, _SWING_RAD)), error, self._peak)

    def _correct_share(self, axis: Vector, error: Vector, velocity: Vector, seconds: float) -> None:
        """Set `weight_share` from the acceleration with which the arm has left its place.

        Along `axis`, a free fall has an acceleration of -1. Speed and distance together give the
        acceleration, however late the first command arrived.
        """
        speed = float(axis @ velocity)
        # The speed is that of half a step ago.
        fallen = float(axis @ error) + speed * seconds / 2
        if abs(fallen) > _EVIDENCE_SECONDS**2 / 2:
            self._checks_share = False
            if speed**2 > 2 * abs(fallen) * _EVIDENCE_SHARE:
                self.weight_share = float(fallen > 0)
