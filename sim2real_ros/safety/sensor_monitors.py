"""Detection: what is wrong with a reading of the wrist sensor, the IMU or the odometry."""

import math

import numpy as np

from sim2real_ros.robot.model import RobotModel
from sim2real_ros.robot.poses import quaternion_to_matrix
from sim2real_ros.robot.signals import (
    Imu,
    JointSample,
    Odometry,
    Vector,
    Wrench,
    all_finite,
    all_zero,
)
from sim2real_ros.safety.faults import Fault, Reason, fault_above
from sim2real_ros.safety.frozen_sensor import MOVING_SPEED, FrozenSensorDetector
from sim2real_ros.safety.limits import ODOMETRY_TIMEOUT, HasLimits, SafetyLimits

# From one message to the next: of tilt beyond what the gyro explains (rad), and of velocity (m/s).
_TILT_JUMP, _VELOCITY_JUMP = 0.3, 5.0


class WrenchMonitor(HasLimits):
    def __init__(self, limits: SafetyLimits) -> None:
        self.limits = limits
        self._repeats = FrozenSensorDetector(6, limits.silence)

    def check(self, wrench: Wrench, now: float) -> Fault | None:
        if not _finite_triples(wrench.force, wrench.torque):
            return Fault(Reason.non_finite_wrench)
        limits, values = self.limits, np.concatenate([wrench.force, wrench.torque])
        self._repeats.update(values, now)
        frozen = self._repeats.frozen_for(now, must_change=False, may_rest=all_zero(values))
        pressed = fault_above(
            Reason.contact_force, math.hypot(*wrench.force), limits.force or math.inf
        )
        return pressed or fault_above(Reason.frozen_wrench, frozen, limits.silence)


class ImuMonitor(HasLimits):
    def __init__(self, limits: SafetyLimits, model: RobotModel) -> None:
        self.limits, self._model = limits, model
        self._repeats = FrozenSensorDetector(7, limits.silence)
        self._last: tuple[Vector, float, float] | None = None

    def check(self, imu: Imu, joints: JointSample | None, now: float) -> Fault | None:
        if not (imu.quaternion_xyzw.shape == (4,) and _finite_triples(imu.gyro) and imu.usable):
            return Fault(Reason.invalid_imu)
        up, rate = (
            quaternion_to_matrix(*imu.quaternion_xyzw.tolist())[2],
            math.hypot(*imu.gyro.tolist()),
        )
        was_up, was_rate, then = self._last or (up, rate, now)
        self._last = (up, rate, now)
        silence = self.limits.silence
        explained = _TILT_JUMP + max(rate, was_rate) * (now - then + silence)
        self._repeats.update(np.concatenate([imu.quaternion_xyzw, imu.gyro]), now)
        frozen = self._repeats.frozen_for(now, must_change=rate > MOVING_SPEED, may_rest=not rate)
        return (
            fault_above(Reason.jumping_imu, _angle(up, was_up), explained)
            or fault_above(Reason.frozen_imu, frozen, silence)
            or self._tilt(up, joints)
        )

    def _tilt(self, up: Vector, joints: JointSample | None) -> Fault | None:
        if not (self.limits.floating and joints):
            return None
        mounted = self._model.frame_on_base(self._model.imu, joints)
        return fault_above(Reason.tilt, _angle(up, mounted.rotation[2]), self.limits.tilt)


class OdometryMonitor:
    def __init__(self, limits: SafetyLimits) -> None:
        self._patience = max(limits.silence, ODOMETRY_TIMEOUT)
        self._repeats = FrozenSensorDetector(3, self._patience)
        self._last: Vector | None = None

    def check(self, odometry: Odometry, now: float) -> Fault | None:
        linear = odometry.linear
        if not _finite_triples(linear):
            return Fault(Reason.non_finite_odometry)
        change = 0.0 if self._last is None else math.dist(linear.tolist(), self._last.tolist())
        self._last = linear
        self._repeats.update(linear, now)
        frozen = self._repeats.frozen_for(now, must_change=False, may_rest=all_zero(linear))
        jumped = fault_above(Reason.jumping_odometry, change, _VELOCITY_JUMP)
        return jumped or fault_above(Reason.frozen_odometry, frozen, self._patience)


def _finite_triples(*vectors: Vector) -> bool:
    return all(each.shape == (3,) and all_finite(each) for each in vectors)


def _angle(one: Vector, other: Vector) -> float:
    """Between two unit vectors. Unlike the arc cosine, it bears their rounding."""
    return 2 * math.atan2(math.hypot(*(one - other).tolist()), math.hypot(*(one + other).tolist()))
