"""Detects a robot that does not follow its commands."""

import math

import numpy as np

from sim2real_ros.core.state import snapshot_state
from sim2real_ros.robot.model import RobotModel
from sim2real_ros.robot.servo import Mask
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
_STALL_MARGIN = 0.3  # of a weak motor's effort, for friction and an inexact model
_SWINGING_RAD = 0.01  # a jammed joint moves less
_MIN_SAG_SHARE = 0.25  # an arm that sags less has other servos than its model's, and is not weak


@snapshot_state("tracking_monitor")
class TrackingMonitor(HasLimits):
    """Detects a joint that stays far from its command, and readings that ignore the commands."""

    _model: RobotModel
    _sag_share: float = 1.0
    _overloaded: Mask  # the joints that have given way under the weight, and are not yet back
    _measured: Vector
    _measured_at: float
    _drift: Vector  # rad, the leaky integral of commanded less measured velocity
    _stuck_position: Vector  # where each joint last made progress or was near its command
    _stuck_since: Vector
    _error_at_change: Vector  # rad, when each joint's reading last changed
    _ignored_since: Vector  # when its command went noticeably away from there
    _target_at_change: Vector | None = None  # the targets when the joint state last changed
    _target_moved_at: float  # when they went noticeably away from there

    def __init__(
        self,
        limits: SafetyLimits,
        model: RobotModel,
        measured: Vector,
        now: float,
        sag_share: float = 1.0,
    ) -> None:
        """`sag_share` is how much the arm sags, as a share of what the model's servo would."""
        self.limits = limits
        self._sag_share = sag_share
        self._overloaded = np.zeros(len(measured), bool)
        self._model = model
        self._measured = measured
        self._measured_at = self._target_moved_at = now
        self._drift, self._error_at_change = np.zeros_like(measured), np.zeros_like(measured)
        self._ignored_since = np.full_like(measured, now)
        self._stuck_position, self._stuck_since = measured.copy(), np.full_like(measured, now)

    def check(
        self,
        command: JointTargets,
        measured: Vector,
        repeating: bool,
        now: float,
        delay: float,
    ) -> Fault | None:
        """Compare measured positions (rad) with the last command, and return any fault.

        `repeating` says that the whole joint state equals the one before. `delay` (s) is the
        longest round trip.
        """
        limits = self.limits
        seconds = now - self._measured_at
        self._drift = self._drift * math.exp(-seconds / VELOCITY_MEMORY_SECONDS)
        self._drift += command.drive_or_zero * seconds - (measured - self._measured)
        changed = measured != self._measured
        self._measured, self._measured_at = measured, now
        by_velocity = limits.servo.mode_masks["velocity"]
        error = np.where(by_velocity, self._drift, command.position - measured)
        progress = np.sign(error) * (measured - self._stuck_position)
        near = np.abs(error) <= limits.tracking_error
        free = near | (progress > _PROGRESS_SHARE * limits.tracking_error)
        self._stuck_position[free], self._stuck_since[free] = measured[free], now
        self._overloaded[near] = False
        self._error_at_change[changed] = error[changed]
        unanswered = np.minimum(np.abs(error), np.abs(error - self._error_at_change))
        self._ignored_since[unanswered <= _NOTICEABLE_RAD] = now
        frozen = self._frozen_fault(command.position, repeating, now)
        if frozen or np.count_nonzero(near) == near.size:
            return frozen
        excused = self._explained_by_weight(measured, error)
        self._stuck_position[excused] = measured[excused]
        self._stuck_since[excused] = self._ignored_since[excused] = now
        # A policy that sees no motion asks for ever more, so a dead encoder must be found early.
        ignored = now - self._ignored_since > delay + limits.horizon
        lasting = ignored | (now - self._stuck_since >= limits.tracking_seconds)
        return worst_joint_fault(
            Reason.tracking_error, np.abs(error) * lasting, limits.tracking_error, limits.joints
        )

    def _explained_by_weight(self, measured: Vector, error: Vector) -> Mask:
        """Return the weak joints that lag because of the arm's weight, and not of a jam.

        Such a joint has given way under the weight. It swings freely, or hangs where its motor can
        just bear the arm.
        """
        limits = self.limits
        if self._sag_share > _MIN_SAG_SHARE and limits.weak.any():
            weight = self._sag_share * self._model.bias_torque(measured, np.zeros_like(measured))
            share = np.sign(error) * weight / limits.effort
            moving = np.abs(measured - self._stuck_position) > _SWINGING_RAD
            self._overloaded |= limits.weak & moving & (share > 1 - _STALL_MARGIN)
            return self._overloaded & (moving | (np.abs(share - 1) < _STALL_MARGIN))
        return np.zeros_like(self._overloaded)

    def _frozen_fault(self, target: Vector, repeating: bool, now: float) -> Fault | None:
        """Detect a noiseless sensor that froze at rest, which shows in no other way."""
        limits = self.limits
        if self._target_at_change is None or not repeating:
            self._target_at_change = target
        if np.max(np.abs(target - self._target_at_change) * limits.followed) <= _NOTICEABLE_RAD:
            self._target_moved_at = now
        timeout = max(_RESPONSE_SECONDS, limits.silence)
        return fault_above(Reason.frozen_joint_state, now - self._target_moved_at, timeout)
