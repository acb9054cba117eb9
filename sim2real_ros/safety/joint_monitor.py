"""Finds what is wrong with a joint state."""

import math

import numpy as np

from sim2real_ros.core.state import snapshot_state
from sim2real_ros.robot.signals import JointSample, Vector, all_zero
from sim2real_ros.safety.faults import Fault, Reason, fault_above, worst_joint_fault
from sim2real_ros.safety.feedback_monitors import LatenessMonitor, OverspeedMonitor
from sim2real_ros.safety.limits import HasLimits, SafetyLimits
from sim2real_ros.safety.sensor_monitors import MOVING_SPEED, FrozenSensorDetector

# At this speed even a coarse encoder would count, so one joint alone can be found frozen.
_CLEARLY_MOVING_SPEED = 0.2  # rad/s
_SPEED_WINDOW_SILENCES = 8  # the longest time over which a speed is derived from positions
_MISSED_STAMPS = 3  # a stamp that stays for this many of its usual steps is being resent


@snapshot_state("joint_monitor")
class JointMonitor(HasLimits):
    """Checks joint states for broken values, jumps, overspeed, freezing and growing lateness."""

    last: JointSample | None = None  # the newest sample that was complete and finite
    fault: Fault | None = None  # of the newest sample
    last_at: float = 0.0  # when `last` arrived
    pause: float = 0.0  # s between the arrivals of `last` and of the sample before it
    commanded: bool = False  # whether the robot is enabled, so that its targets may step
    lateness: LatenessMonitor
    _overspeed: OverspeedMonitor
    _frozen: FrozenSensorDetector
    _changed_at: Vector  # when each joint last changed, or was too slow to have to
    _stamp_changed_at: float = math.inf
    _stamp_step: float = math.inf  # s between the last two changes of the stamp
    _window_start: tuple[Vector, float] | None = None  # positions and time, to derive a speed

    def __init__(self, limits: SafetyLimits) -> None:
        self.limits = limits
        self._frozen = FrozenSensorDetector(3 * len(limits.joints), limits.silence)
        self._changed_at = np.zeros_like(limits.lower)
        self.lateness = LatenessMonitor(limits)
        self._overspeed = OverspeedMonitor(limits)

    @property
    def repeating(self) -> bool:
        """Whether all values of the newest sample equal those of the one before."""
        return self._frozen.repeating

    def repeated_for(self, now: float) -> float:
        """Return how long (s) all values of the samples have been the same."""
        return self._frozen.frozen_for(now, must_change=True, may_rest=False)

    def update(self, sample: JointSample, now: float) -> None:
        """Examine a joint state, and set `fault` and `last`."""
        limits = self.limits
        effort = np.zeros(limits.lower.shape) if sample.effort is None else sample.effort
        fields = (sample.position, sample.velocity, effort)
        if not (all(field.shape == limits.lower.shape for field in fields) and sample.finite):
            self.fault = Fault(Reason.non_finite_joint_state)
            return
        # A velocity that was derived from the positions is no evidence about them.
        self._frozen.update(
            np.concatenate((sample.position, sample.reported_velocity, effort)), now
        )
        previous = self.last or sample
        self.pause = now - self.last_at
        moved = np.abs(sample.position - previous.position)
        frozen = self._frozen_fault(sample, previous, now)
        too_fast = self._overspeed_fault(sample, moved, now)
        jumped = self._jump_fault(sample, previous, moved)
        late = self.lateness.check(sample.stamp, now)
        self.fault = jumped or late or too_fast or frozen
        if jumped:
            self._window_start = None
        self.last, self.last_at = sample, now

    def _overspeed_fault(self, sample: JointSample, moved: Vector, now: float) -> Fault | None:
        """Judge the reported speeds or, if there are none, the least that the positions imply."""
        limits = self.limits
        start, since = self._window_start or (sample.position, now)
        if self._window_start is None or now - since > _SPEED_WINDOW_SILENCES * limits.silence:
            self._window_start = (sample.position, now)
        speed = np.abs(sample.reported_velocity)
        fault = self._overspeed.check(speed, moved, self.pause, now)
        if all_zero(speed):
            speed = (np.abs(sample.position - start) - limits.jump) / (now - since + limits.silence)
        elif self.last:
            return fault
        return worst_joint_fault(Reason.overspeed, speed, limits.overspeed, limits.joints)

    def _jump_fault(
        self, sample: JointSample, previous: JointSample, moved: Vector
    ) -> Fault | None:
        limits = self.limits
        speed = np.maximum(np.abs(sample.reported_velocity), np.abs(previous.reported_velocity))
        # The previous message may have been late by all of `silence`. Stamps are not trusted.
        seconds = self.pause + limits.silence
        allowed = limits.jump + (limits.velocity if all_zero(speed) else speed) * seconds
        if self.commanded and not limits.floating:
            # A quick joint makes a command's whole step between two readings of no velocity.
            step = limits.velocity * (self.pause + limits.period)
            allowed = np.maximum(allowed, limits.jump + step)
        return worst_joint_fault(Reason.jumping_joint_state, moved, allowed, limits.joints)

    def _frozen_fault(self, sample: JointSample, previous: JointSample, now: float) -> Fault | None:
        """Return the fault if the whole message is frozen, or else if a single joint is."""
        limits, silence = self.limits, self.limits.silence
        velocity = sample.reported_velocity
        speed = np.abs(velocity) * ~limits.grips
        changed = (sample.position != previous.position) | (velocity != previous.reported_velocity)
        self._changed_at[changed | (speed <= _CLEARLY_MOVING_SPEED) | (self.last is None)] = now
        if sample.stamp != previous.stamp:
            self._stamp_step, self._stamp_changed_at = abs(now - self._stamp_changed_at), now
        resent = now - self._stamp_changed_at > max(_MISSED_STAMPS * self._stamp_step, silence)
        must_change = resent or max(speed.tolist()) > MOVING_SPEED
        frozen = self._frozen.frozen_for(now, must_change, may_rest=all_zero(speed))
        return fault_above(Reason.frozen_joint_state, frozen, silence) or worst_joint_fault(
            Reason.frozen_joint_state, now - self._changed_at, silence, limits.joints
        )
