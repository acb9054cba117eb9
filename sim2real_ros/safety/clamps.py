"""Counting the limits that act, and noticing one that does not let go."""

from collections import Counter

import numpy as np

from sim2real_ros.robot.signals import JointTargets, Vector, clipped
from sim2real_ros.safety.faults import Fault, Reason, worst_joint_fault
from sim2real_ros.safety.limits import HasLimits, SafetyLimits

# A command is held back once it is this far from its setpoint: in rad or rad/s, or as a share
# of the effort limit.
_NEAR, _NEAR_EFFORT = 0.02, 0.1
# A command that has closed its gap to this share is on its way, and not held.
_PROGRESS = 0.8
# So is one that nears a setpoint inside the range at this share of its speed limit.
_PACE = 0.25


class ClampCounts(Counter[str]):
    """How many commands each limit has changed."""

    def clip(self, limit: str, values: Vector, lower: Vector, upper: Vector) -> Vector:
        within = clipped(values, lower, upper)
        if np.count_nonzero(within != values):
            self[limit] += 1
        return within


class LastingClampDetector(HasLimits):
    def __init__(self, limits: SafetyLimits) -> None:
        self.limits = limits
        servo = limits.servo
        self._near = np.where(servo.mode_masks["effort"], _NEAR_EFFORT * limits.effort, _NEAR)
        self._near[limits.grips | servo.mode_masks["passive"]] = np.inf
        self._since = np.full_like(self._near, np.inf)
        self._gap = np.full_like(self._near, np.inf)

    def update(self, setpoint: JointTargets, command: JointTargets, now: float) -> None:
        limits = self.limits
        # A target up to a full torque past the range is how a policy leans on a joint's stop.
        beyond = limits.beyond_range(setpoint.position)
        leaning = np.minimum(beyond, limits.servo.offset_at_effort_limit(limits.effort))
        gap = np.abs(setpoint.position - command.position) - leaning
        driven = np.abs(setpoint.drive_or_zero - command.drive_or_zero)
        gap = np.where(limits.servo.mode_masks["position"], gap, driven)
        # A slow robot takes long to reach a far setpoint.
        stride = _PACE * limits.velocity * limits.clamp_seconds
        nearing = (beyond == 0) & (self._gap - gap > stride)
        free, closing = gap <= self._near, nearing | (gap < _PROGRESS * self._gap)
        self._since[closing], self._gap[closing] = now, gap[closing]
        self._since[free] = self._gap[free] = np.inf

    def fault(self, now: float) -> Fault | None:
        limits = self.limits
        return worst_joint_fault(
            Reason.lasting_clamp, now - self._since, limits.clamp_seconds, limits.joints
        )
