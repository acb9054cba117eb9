"""Detects a robot that does not follow its commands."""

import math

import numpy as np

from sim2real_ros.core.state import snapshot_state
from sim2real_ros.robot.signals import JointTargets, Vector
from sim2real_ros.safety.faults import Fault, Reason, fault_above, worst_joint_fault
from sim2real_ros.safety.limits import HasLimits, SafetyLimits

# The time constant over which a velocity error is integrated into a position error.
VELOCITY_MEMORY_SECONDS = 1.0
# A joint that moves this share of `limits.tracking_error` toward its command is making progress.
_PROGRESS_SHARE = 0.25
# Targets that have moved this far must change some reading within this time.
_NOTICEABLE_RAD = 0.05
_RESPONSE_SECONDS = 0.5


@snapshot_state("tracking_monitor")
class TrackingMonitor(HasLimits):
    """Detects a joint that stays far from its command, and readings that ignore the commands."""

    _measured: Vector
    _measured_at: float
    _drift: Vector  # rad, the leaky integral of commanded less measured velocity
    _stuck_position: Vector  # where each joint last made progress or was near its command
    _stuck_since: Vector
    _target_at_change: Vector | None = None  # the targets when the joint state last changed
    _target_moved_at: float  # when they went noticeably away from there

    def __init__(self, limits: SafetyLimits, measured: Vector, now: float) -> None:
        self.limits = limits
        self._measured = measured
        self._measured_at = self._target_moved_at = now
        self._drift = np.zeros_like(measured)
        self._stuck_position, self._stuck_since = measured.copy(), np.full_like(measured, now)

    def check(
        self, command: JointTargets, measured: Vector, repeating: bool, now: float
    ) -> Fault | None:
        """Compare measured positions (rad) with the last command, and return any fault.

        `repeating` says that the whole joint state equals the one before.
        """
        limits = self.limits
        seconds = now - self._measured_at
        self._drift = self._drift * math.exp(-seconds / VELOCITY_MEMORY_SECONDS)
        self._drift += command.drive_or_zero * seconds - (measured - self._measured)
        self._measured, self._measured_at = measured, now
        by_velocity = limits.servo.mode_masks["velocity"]
        error = np.where(by_velocity, self._drift, command.position - measured)
        progress = np.sign(error) * (measured - self._stuck_position)
        near = np.abs(error) <= limits.tracking_error
        free = near | (progress > _PROGRESS_SHARE * limits.tracking_error)
        self._stuck_position[free], self._stuck_since[free] = measured[free], now
        lasting = np.abs(error) * (now - self._stuck_since >= limits.tracking_seconds)
        return self._frozen_fault(command.position, repeating, now) or worst_joint_fault(
            Reason.tracking_error, lasting, limits.tracking_error, limits.joints
        )

    def _frozen_fault(self, target: Vector, repeating: bool, now: float) -> Fault | None:
        """Detect a noiseless sensor that froze at rest, which shows in no other way."""
        limits = self.limits
        if self._target_at_change is None or not repeating:
            self._target_at_change = target
        if np.max(np.abs(target - self._target_at_change) * limits.followed) <= _NOTICEABLE_RAD:
            self._target_moved_at = now
        timeout = max(_RESPONSE_SECONDS, limits.silence)
        return fault_above(Reason.frozen_joint_state, now - self._target_moved_at, timeout)
