"""Counts the limits that clamp a command, and detects a clamp that lasts."""

from collections import Counter

import numpy as np

from sim2real_ros.core.state import snapshot_state
from sim2real_ros.robot.signals import JointTargets, Vector, clipped
from sim2real_ros.safety.faults import Fault, Reason, worst_joint_fault
from sim2real_ros.safety.limits import HasLimits, SafetyLimits

# A command counts as held back once it is this far from its setpoint.
CLAMP_TOLERANCE = 0.02  # rad or rad/s
_EFFORT_TOLERANCE_SHARE = 0.1  # of the effort limit
# It is making progress if its gap shrinks to this share,
_PROGRESS_SHARE = 0.8
# or if it nears a setpoint inside the range at this share of its speed limit.
_PROGRESS_SPEED_SHARE = 0.25


@snapshot_state("clamp_counts")
class ClampCounts(Counter[str]):
    """How many commands each limit has changed, by the limit's name."""

    def clip(self, limit: str, values: Vector, lower: Vector, upper: Vector) -> Vector:
        """Clip the values, and count that under the name `limit` if it changes any."""
        within = clipped(values, lower, upper)
        if np.count_nonzero(within != values):
            self[limit] += 1
        return within


@snapshot_state("lasting_clamp_detector")
class LastingClampDetector(HasLimits):
    """Detects a joint whose command a limit keeps from its setpoint, with no progress."""

    _tolerance: Vector
    _since: Vector  # when each joint last made progress; infinity if it is not held back
    _gap: Vector  # between setpoint and command at that time

    def __init__(self, limits: SafetyLimits) -> None:
        self.limits = limits
        modes = limits.servo.mode_masks
        effort_tolerance = _EFFORT_TOLERANCE_SHARE * limits.effort
        self._tolerance = np.where(modes["effort"], effort_tolerance, CLAMP_TOLERANCE)
        self._tolerance[limits.gripping | modes["passive"]] = np.inf
        self._since = np.full_like(self._tolerance, np.inf)
        self._gap = np.full_like(self._tolerance, np.inf)

    def update(self, setpoint: JointTargets, command: JointTargets, now: float) -> None:
        """Compare a setpoint with the command that the limits made of it."""
        limits = self.limits
        # A policy presses a joint against its end stop with a target up to full torque past it.
        beyond = limits.beyond_range(setpoint.position)
        pressing = np.minimum(beyond, limits.servo.offset_at_effort_limit(limits.effort))
        position_gap = np.abs(setpoint.position - command.position) - pressing
        drive_gap = np.abs(setpoint.drive_or_zero - command.drive_or_zero)
        gap = np.where(limits.servo.mode_masks["position"], position_gap, drive_gap)
        # A slow robot takes long to reach a far setpoint.
        enough = _PROGRESS_SPEED_SHARE * limits.velocity * limits.clamp_seconds
        nearing = (beyond == 0) & (self._gap - gap > enough)
        progress = nearing | (gap < _PROGRESS_SHARE * self._gap)
        self._since[progress], self._gap[progress] = now, gap[progress]
        free = gap <= self._tolerance
        self._since[free] = self._gap[free] = np.inf

    def fault(self, now: float) -> Fault | None:
        """Return the fault if a joint has been held back for over `limits.clamp_seconds`."""
        return worst_joint_fault(
            Reason.lasting_clamp, now - self._since, self.limits.clamp_seconds, self.limits.joints
        )
