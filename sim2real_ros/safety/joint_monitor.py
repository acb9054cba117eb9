"""Detection: what is wrong with a joint state."""

import math

import numpy as np

from sim2real_ros.robot.signals import JointSample, Vector, all_zero
from sim2real_ros.safety.faults import Fault, Reason, fault_above, worst_joint_fault
from sim2real_ros.safety.frozen_sensor import MOVING_SPEED, FrozenSensorDetector
from sim2real_ros.safety.limits import HasLimits, SafetyLimits

# One joint alone is frozen if it claims this speed (rad/s): even a coarse encoder would count.
_CLEARLY_MOVING = 0.2
# A speed is also taken from the positions, over up to this many silences.
_SPEED_WINDOW = 8
_MISSED_STAMPS = 3


class JointMonitor(HasLimits):
    """`last` is the last sample that was whole and finite, and `fault` that of the newest."""

    def __init__(self, limits: SafetyLimits) -> None:
        self.limits = limits
        self._repeats = FrozenSensorDetector(3 * len(limits.joints), limits.silence)
        self._changed_at: Vector = np.zeros_like(limits.lower)
        self._heard_at = 0.0
        # When the stamp last changed, and how long it had stood before that.
        self._stamped_at = self._stamp_step = math.inf
        self._passed: tuple[Vector, float] | None = None
        self.last: JointSample | None = None
        self.fault: Fault | None = None

    @property
    def repeating(self) -> bool:
        return self._repeats.repeating

    def update(self, sample: JointSample, now: float) -> None:
        limits = self.limits
        effort = np.zeros(limits.lower.shape) if sample.effort is None else sample.effort
        fields = (sample.position, sample.velocity, effort)
        if not (all(each.shape == limits.lower.shape for each in fields) and sample.finite):
            self.fault = Fault(Reason.non_finite_joint_state)
            return
        self._repeats.update(np.concatenate(fields), now)
        speed, before = self._speed(sample, now), self.last or sample
        frozen = self._frozen(sample, before, now)
        too_fast = worst_joint_fault(Reason.overspeed, speed, limits.overspeed, limits.joints)
        jumped = self._jump(sample, before, now)
        self.fault = jumped or too_fast or frozen
        if jumped:
            self._passed = None
        self.last, self._heard_at = sample, now

    def _speed(self, sample: JointSample, now: float) -> Vector:
        """As reported; or, from a driver that reports none, the least that the positions imply."""
        limits = self.limits
        position, then = self._passed or (sample.position, now)
        if self._passed is None or now - then > _SPEED_WINDOW * limits.silence:
            self._passed = (sample.position, now)
        if not all_zero(sample.velocity):
            return np.abs(sample.velocity)
        return (np.abs(sample.position - position) - limits.jump) / (now - then + limits.silence)

    def _jump(self, sample: JointSample, before: JointSample, now: float) -> Fault | None:
        limits = self.limits
        speed = np.maximum(np.abs(sample.velocity), np.abs(before.velocity))
        # The last message may have been late by all of `silence`. Stamps are not trusted.
        seconds = now - self._heard_at + limits.silence
        allowed = limits.jump + (limits.velocity if all_zero(speed) else speed) * seconds
        moved = np.abs(sample.position - before.position)
        return worst_joint_fault(Reason.jumping_joint_state, moved, allowed, limits.joints)

    def _frozen(self, sample: JointSample, before: JointSample, now: float) -> Fault | None:
        limits, speed = self.limits, np.abs(sample.velocity) * ~self.limits.grips
        changed = (sample.position != before.position) | (sample.velocity != before.velocity)
        self._changed_at[changed | (speed <= _CLEARLY_MOVING) | (self.last is None)] = now
        if sample.stamp != before.stamp:
            self._stamp_step, self._stamped_at = abs(now - self._stamped_at), now
        resent = now - self._stamped_at > max(_MISSED_STAMPS * self._stamp_step, limits.silence)
        whole = self._repeats.frozen_for(
            now, resent or max(speed.tolist()) > MOVING_SPEED, all_zero(speed)
        )
        return fault_above(Reason.frozen_joint_state, whole, limits.silence) or worst_joint_fault(
            Reason.frozen_joint_state, now - self._changed_at, limits.silence, limits.joints
        )
