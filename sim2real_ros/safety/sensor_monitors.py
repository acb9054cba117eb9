"""Finds what is wrong with a reading of the wrist sensor, the IMU or the odometry."""

import math

import numpy as np

from sim2real_ros.core.state import snapshot_state
from sim2real_ros.inputs.built_in import ODOMETRY_TIMEOUT_S
from sim2real_ros.robot import signals
from sim2real_ros.robot.model import RobotModel
from sim2real_ros.robot.poses import quaternion_to_matrix
from sim2real_ros.robot.signals import JointSample, Vector, all_finite, all_zero
from sim2real_ros.safety.faults import Fault, Reason, fault_above
from sim2real_ros.safety.limits import HasLimits, SafetyLimits

# A reading that reports more than this speed cannot stay the same. A lower speed may be the
# offset of a coarse encoding that has no zero.
MOVING_SPEED = 0.05  # rad/s
_NOISY_SHARE = 0.3  # of the values that reverse direction from one message to the next
_NOISE_GAIN = 0.05  # of the running mean of that share
_MIN_REVERSAL = 1e-12  # the product of two changes; less is a simulator's rounding
_MAX_TILT_JUMP_RAD = 0.3  # between two messages, beyond what the gyro explains
_MAX_VELOCITY_JUMP = 5.0  # m/s, between two messages


@snapshot_state("frozen_sensor_detector")
class FrozenSensorDetector:
    """Distinguishes a frozen sensor from a robot at rest.

    A sensor that has been noisy, and has never repeated itself for long, must keep changing.

    Args:
        size: The number of values in a reading.
        silence: The time (s) after which the caller counts the sensor as frozen.
    """

    repeating: bool = False  # whether the newest reading equals the one before
    _values: Vector
    _change: Vector
    _changed_at: float = 0.0
    _noise: float = 0.0

    def __init__(self, size: int, silence: float) -> None:
        # Brief repeats are normal, since a driver may publish faster than its sensor measures.
        self._brief_seconds = silence / 3
        self._values = self._change = np.full(size, np.nan)

    def update(self, values: Vector, now: float) -> None:
        """Add a reading."""
        change = values - self._values
        changed = np.count_nonzero(change)
        if changed:
            reversals = np.count_nonzero(change * self._change < -_MIN_REVERSAL) / len(values)
            paused = self.repeating and now - self._changed_at > self._brief_seconds
            self._noise = 0.0 if paused else self._noise + _NOISE_GAIN * (reversals - self._noise)
            self._values, self._change, self._changed_at = values, change, now
        self.repeating = not changed

    def frozen_for(self, now: float, must_change: bool, may_rest: bool) -> float:
        """Return how long (s) the reading has been the same, or zero if that is not suspicious.

        Args:
            now: The time.
            must_change: The reading reports motion, so it must change even if it has no noise.
            may_rest: The reading is exact zeros, which many noisy drivers report at rest.
        """
        suspect = must_change or (self._noise > _NOISY_SHARE and not may_rest)
        return now - self._changed_at if suspect else 0.0


@snapshot_state("wrench_monitor")
class WrenchMonitor(HasLimits):
    """Checks the wrist force sensor for broken values, too much force and freezing."""

    _frozen: FrozenSensorDetector

    def __init__(self, limits: SafetyLimits) -> None:
        self.limits = limits
        self._frozen = FrozenSensorDetector(6, limits.silence)

    def check(self, wrench: signals.Wrench, now: float) -> Fault | None:
        """Add a reading, and return its fault if it has one."""
        if not _finite_triples(wrench.force, wrench.torque):
            return Fault(Reason.non_finite_wrench)
        values = np.concatenate([wrench.force, wrench.torque])
        self._frozen.update(values, now)
        frozen = self._frozen.frozen_for(now, must_change=False, may_rest=all_zero(values))
        force = math.hypot(*wrench.force)
        contact = fault_above(Reason.contact_force, force, self.limits.force or math.inf)
        return contact or fault_above(Reason.frozen_wrench, frozen, self.limits.silence)


@snapshot_state("imu_monitor")
class ImuMonitor(HasLimits):
    """Checks the IMU for broken values, jumps and freezing, and a floating base for tilt."""

    _frozen: FrozenSensorDetector
    _last: tuple[Vector, float, float] | None = None  # up in the IMU's axes, rad/s, time

    def __init__(self, limits: SafetyLimits, model: RobotModel) -> None:
        self.limits = limits
        self._model = model
        self._frozen = FrozenSensorDetector(7, limits.silence)

    def check(self, imu: signals.Imu, joints: JointSample | None, now: float) -> Fault | None:
        """Add a reading, and return its fault if it has one. `joints` place the IMU on the base."""
        if not (imu.quaternion_xyzw.shape == (4,) and _finite_triples(imu.gyro) and imu.usable):
            return Fault(Reason.invalid_imu)
        up = quaternion_to_matrix(*imu.quaternion_xyzw.tolist())[2]
        rate = math.hypot(*imu.gyro.tolist())
        last_up, last_rate, last_at = self._last or (up, rate, now)
        self._last = (up, rate, now)
        silence = self.limits.silence
        explained = _MAX_TILT_JUMP_RAD + max(rate, last_rate) * (now - last_at + silence)
        self._frozen.update(np.concatenate([imu.quaternion_xyzw, imu.gyro]), now)
        frozen = self._frozen.frozen_for(now, must_change=rate > MOVING_SPEED, may_rest=not rate)
        return (
            fault_above(Reason.jumping_imu, _angle(up, last_up), explained)
            or fault_above(Reason.frozen_imu, frozen, silence)
            or self._tilt_fault(up, joints)
        )

    def _tilt_fault(self, up: Vector, joints: JointSample | None) -> Fault | None:
        if not (self.limits.floating and joints):
            return None
        mounted = self._model.frame_on_base(self._model.imu, joints)
        return fault_above(Reason.tilt, _angle(up, mounted.rotation[2]), self.limits.tilt)


@snapshot_state("odometry_monitor")
class OdometryMonitor:
    """Checks the odometry's linear velocity for broken values, jumps and freezing."""

    _frozen: FrozenSensorDetector
    _last: Vector | None = None

    def __init__(self, limits: SafetyLimits) -> None:
        self._timeout = max(limits.silence, ODOMETRY_TIMEOUT_S)
        self._frozen = FrozenSensorDetector(3, self._timeout)

    def check(self, odometry: signals.Odometry, now: float) -> Fault | None:
        """Add a reading, and return its fault if it has one."""
        linear = odometry.linear
        if not _finite_triples(linear):
            return Fault(Reason.non_finite_odometry)
        change = 0.0 if self._last is None else math.dist(linear.tolist(), self._last.tolist())
        self._last = linear
        self._frozen.update(linear, now)
        frozen = self._frozen.frozen_for(now, must_change=False, may_rest=all_zero(linear))
        jumped = fault_above(Reason.jumping_odometry, change, _MAX_VELOCITY_JUMP)
        return jumped or fault_above(Reason.frozen_odometry, frozen, self._timeout)


def _finite_triples(*vectors: Vector) -> bool:
    return all(vector.shape == (3,) and all_finite(vector) for vector in vectors)


def _angle(a: Vector, b: Vector) -> float:
    """Return the angle (rad) between two unit vectors. Unlike `acos`, it tolerates rounding."""
    return 2 * math.atan2(math.hypot(*(a - b).tolist()), math.hypot(*(a + b).tolist()))
