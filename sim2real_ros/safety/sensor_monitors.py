"""Finds what is wrong with a reading of the wrist sensor, the IMU or the odometry."""

import math

import numpy as np
import pinocchio as pin

from sim2real_ros.core.errors import printable
from sim2real_ros.core.state import snapshot_state
from sim2real_ros.inputs.built_in import ODOMETRY_TIMEOUT_S
from sim2real_ros.robot import signals
from sim2real_ros.robot.model import RobotModel
from sim2real_ros.robot.poses import quaternion_to_matrix
from sim2real_ros.robot.sensor_frames import force_on_tool, imu_link, wrench_link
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
_MAX_UNREPORTED_TURN_RAD = 0.05  # that the gyro or the orientation may show without the other
_TURN_FADE_SECONDS = 0.5  # the time constant with which such a turn is forgotten
_MAX_COUNTED_STEP_RAD = 0.03  # of the orientation, so that one correction of its heading passes
_MAX_COUNTED_RATE = 0.3  # rad/s of the gyro, so that an orientation may be updated more slowly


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
    """Checks the wrist sensor for broken values, an unknown frame, too much force and freezing.

    Nothing reads its torques, so it need not measure them. Only their sudden loss is a fault.
    """

    _frozen: FrozenSensorDetector
    _frame: str = ""  # of the newest reading
    _absent_torques: int = 3  # how many were NaN in that reading

    def __init__(self, limits: SafetyLimits, model: RobotModel) -> None:
        self.limits = limits
        self._model = model
        self._frozen = FrozenSensorDetector(6, limits.silence)

    def check(self, wrench: signals.Wrench, now: float) -> Fault | None:
        """Add a reading, and return its fault if it has one."""
        if not (_finite_triple(wrench.force) and wrench.torque.shape == (3,)):
            return Fault(Reason.non_finite_wrench)
        absent = np.isnan(wrench.torque)
        absent_before, self._absent_torques = self._absent_torques, int(np.count_nonzero(absent))
        # The force stands in for an absent torque, so that the share of noisy values is the same.
        values = np.concatenate([wrench.force, np.where(absent, wrench.force, wrench.torque)])
        if self._absent_torques > absent_before or not all_finite(values):
            return Fault(Reason.non_finite_wrench)
        if wrench_link(self._model, wrench.frame) is None:
            return Fault(Reason.unknown_wrench_frame, where=printable(wrench.frame))
        self._frame = wrench.frame
        self._frozen.update(values, now)
        frozen = self._frozen.frozen_for(now, must_change=False, may_rest=all_zero(values))
        force = math.hypot(*wrench.force)
        contact = fault_above(Reason.contact_force, force, self.limits.force or math.inf)
        return contact or fault_above(Reason.frozen_wrench, frozen, self.limits.silence)

    def in_tool_axes(self, force: Vector | None, joints: JointSample | None) -> Vector | None:
        """Turn the newest reading's force (N) into the tool's axes, if that is possible."""
        return None if force is None else force_on_tool(self._model, force, self._frame, joints)


@snapshot_state("unreported_turn")
class UnreportedTurn:
    """Sums the recent turn that one half of an IMU shows, while the other half shows none.

    Old turns fade, so that neither a drifting orientation nor a gyro's bias adds up.
    """

    found: bool = False  # it stays true until the other half shows a turn
    _turn: Vector | None = None  # rad, a rotation vector

    def clear(self) -> None:
        """Note that the other half has shown a turn."""
        self.found, self._turn = False, None

    def add(self, turn: Vector, max_angle: float, seconds: float) -> None:
        """Add up to `max_angle` (rad) of the rotation vector that was turned in `seconds`."""
        angle = math.hypot(*turn.tolist())
        total = turn * (max_angle / angle) if angle > max_angle else turn
        if self._turn is not None:
            total = total + self._turn * math.exp(-seconds / _TURN_FADE_SECONDS)
        self._turn = total
        self.found |= math.hypot(*total.tolist()) > _MAX_UNREPORTED_TURN_RAD


@snapshot_state("imu_monitor")
class ImuMonitor(HasLimits):
    """Checks the IMU for broken or absent values, jumps and freezing, and the base for tilt."""

    _frozen: FrozenSensorDetector
    _missing_gyro: UnreportedTurn
    _missing_orientation: UnreportedTurn
    _last: tuple[Vector, float, float] | None = None  # up in the IMU's axes, rad/s, time
    _last_quaternion: list[float] | None = None

    def __init__(self, limits: SafetyLimits, model: RobotModel) -> None:
        self.limits = limits
        self._model = model
        self._frozen = FrozenSensorDetector(7, limits.silence)
        self._missing_gyro = UnreportedTurn()
        self._missing_orientation = UnreportedTurn()

    def check(self, imu: signals.Imu, joints: JointSample | None, now: float) -> Fault | None:
        """Add a reading, and return its fault if it has one. `joints` place the IMU on the base."""
        if not imu.has_gyro:
            return Fault(Reason.missing_gyro)
        if not (imu.quaternion_xyzw.shape == (4,) and _finite_triple(imu.gyro) and imu.usable):
            return Fault(Reason.invalid_imu)
        link = imu_link(self._model, imu.frame)
        if link is None:
            return Fault(Reason.unknown_imu_frame, where=printable(imu.frame))
        quaternion = imu.quaternion_xyzw.tolist()
        up = quaternion_to_matrix(*quaternion)[2]
        rate = math.hypot(*imu.gyro.tolist())
        last_up, last_rate, last_at = self._last or (up, rate, now)
        self._last = (up, rate, now)
        silence = self.limits.silence
        explained = _MAX_TILT_JUMP_RAD + max(rate, last_rate) * (now - last_at + silence)
        self._frozen.update(np.concatenate([imu.quaternion_xyzw, imu.gyro]), now)
        frozen = self._frozen.frozen_for(now, must_change=rate > MOVING_SPEED, may_rest=not rate)
        missing = self._missing_half(quaternion, up, imu.gyro, now - last_at)
        return (
            fault_above(Reason.jumping_imu, _angle(up, last_up), explained)
            or fault_above(Reason.frozen_imu, frozen, silence)
            or self._tilt_fault(up, link, joints)
            or missing
        )

    def _missing_half(
        self, quaternion: list[float], up: Vector, gyro: Vector, seconds: float
    ) -> Fault | None:
        """Return a fault if the gyro is zero, or the orientation fixed, while the other turns."""
        last, self._last_quaternion = self._last_quaternion or quaternion, quaternion
        if all_zero(gyro):
            turn = pin.log3(quaternion_to_matrix(*last).T @ quaternion_to_matrix(*quaternion))
            self._missing_gyro.add(turn, _MAX_COUNTED_STEP_RAD, seconds)
        else:
            self._missing_gyro.clear()
        if quaternion == last:
            seconds = min(seconds, self.limits.silence)
            # Only tilting counts, since an orientation need not include a heading.
            tilting = gyro - up * (up @ gyro)
            self._missing_orientation.add(tilting * seconds, _MAX_COUNTED_RATE * seconds, seconds)
        else:
            self._missing_orientation.clear()
        if self._missing_gyro.found:
            return Fault(Reason.missing_gyro)
        return Fault(Reason.missing_orientation) if self._missing_orientation.found else None

    def _tilt_fault(self, up: Vector, link: str, joints: JointSample | None) -> Fault | None:
        if not (self.limits.floating and joints):
            return None
        mounted = self._model.frame_on_base(link, joints)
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
        if not _finite_triple(linear):
            return Fault(Reason.non_finite_odometry)
        change = 0.0 if self._last is None else math.dist(linear.tolist(), self._last.tolist())
        self._last = linear
        self._frozen.update(linear, now)
        frozen = self._frozen.frozen_for(now, must_change=False, may_rest=all_zero(linear))
        jumped = fault_above(Reason.jumping_odometry, change, _MAX_VELOCITY_JUMP)
        return jumped or fault_above(Reason.frozen_odometry, frozen, self._timeout)


def _finite_triple(vector: Vector) -> bool:
    return vector.shape == (3,) and all_finite(vector)


def _angle(a: Vector, b: Vector) -> float:
    """Return the angle (rad) between two unit vectors. Unlike `acos`, it tolerates rounding."""
    return 2 * math.atan2(math.hypot(*(a - b).tolist()), math.hypot(*(a + b).tolist()))
