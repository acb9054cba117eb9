"""Detection: a robot that does not do as it is commanded."""

import math

import numpy as np

from sim2real_ros.robot.signals import JointTargets, Vector
from sim2real_ros.safety.faults import Fault, Reason, fault_above, worst_joint_fault
from sim2real_ros.safety.limits import HasLimits, SafetyLimits

# The time (s) over which a velocity's error is summed into a position's.
VELOCITY_MEMORY = 1.0
# A joint that has come this share of its limit toward its command is on its way.
_PROGRESS = 0.25
# Targets that have moved this far (rad) must show in some reading within this time (s).
_NOTICEABLE, _RESPONSE = 0.05, 0.5


class TrackingMonitor(HasLimits):
    def __init__(self, limits: SafetyLimits, measured: Vector, now: float) -> None:
        self.limits = limits
        self._measured, self._heard_at = measured, now
        self._owed: Vector = np.zeros_like(measured)
        self._stuck_at, self._stuck_since = measured.copy(), np.full_like(measured, now)
        self._answered: Vector | None = None
        self._asked_at = now

    def check(
        self, command: JointTargets, measured: Vector, repeating: bool, now: float
    ) -> Fault | None:
        """`repeating` says that the whole joint state is the same as the one before."""
        limits, seconds = self.limits, now - self._heard_at
        self._owed = self._owed * math.exp(-seconds / VELOCITY_MEMORY)
        self._owed += command.drive_or_zero * seconds - (measured - self._measured)
        self._measured, self._heard_at = measured, now
        error = np.where(
            limits.servo.mode_masks["velocity"], self._owed, command.position - measured
        )
        progress = np.sign(error) * (measured - self._stuck_at)
        free = np.abs(error) <= limits.tracking_error
        anew = free | (progress > _PROGRESS * limits.tracking_error)
        self._stuck_at[anew], self._stuck_since[anew] = measured[anew], now
        lasting = np.abs(error) * (now - self._stuck_since >= limits.tracking_seconds)
        return self._unanswered(command.position, repeating, now) or worst_joint_fault(
            Reason.tracking_error, lasting, limits.tracking_error, limits.joints
        )

    def _unanswered(self, target: Vector, repeating: bool, now: float) -> Fault | None:
        """A sensor with no noise that froze at rest shows in no other way."""
        if self._answered is None or not repeating:
            self._answered = target
        if np.max(np.abs(target - self._answered) * self.limits.followed) <= _NOTICEABLE:
            self._asked_at = now
        patience = max(_RESPONSE, self.limits.silence)
        return fault_above(Reason.frozen_joint_state, now - self._asked_at, patience)
