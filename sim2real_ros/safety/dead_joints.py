"""Detects a joint whose reading does not answer its commands at all."""

import numpy as np

from sim2real_ros.core.state import snapshot_state
from sim2real_ros.robot.signals import JointSample, JointTargets, Vector, clipped
from sim2real_ros.safety.faults import Fault, Reason, worst_joint_fault
from sim2real_ros.safety.limits import HasLimits, SafetyLimits

# A command must be answered once it has moved a target this far,
_POSITION_RAD = 0.15
_EFFORT_SHARE = 0.2  # and by this share of the motor's effort, which overcomes any friction
_TRAVEL_RAD = 1.0  # or once its velocity would have turned a joint this far
_MEMORY_RAD = 0.5  # a velocity's error fades while the reported velocity covers this angle
_GRACE_SECONDS = 0.25  # beyond the delay
_END_STOP_RAD = 0.02  # a joint this near the end of its range may be pressed against it


@snapshot_state("dead_joint_detector")
class DeadJointDetector(HasLimits):
    """Detects a position that stays exactly the same, although its command asks for motion.

    Behind a stuck encoder, the joint can swing unseen while its error stays within
    `limits.tracking_error`, and a wheel has no such limit.
    """

    _position: Vector  # rad, as last measured
    _target: Vector  # rad, the target that each joint had reached when its position last changed
    _travel: Vector  # rad since then, by the commanded less the reported velocity
    _asked_at: Vector  # when the command first asked for enough; infinity if it has not
    _updated_at: float

    def __init__(self, limits: SafetyLimits, target: Vector, measured: Vector, now: float) -> None:
        self.limits = limits
        self._position, self._target = measured, target
        self._travel = np.zeros_like(measured)
        self._asked_at = np.full_like(measured, np.inf)
        self._updated_at = now

    def check(
        self, command: JointTargets, joints: JointSample, delay: float, now: float
    ) -> Fault | None:
        """Add a joint state and the last command. `delay` (s) is the longest round trip."""
        limits, servo = self.limits, self.limits.servo
        still = joints.position == self._position
        seconds, self._updated_at = now - self._updated_at, now
        self._position = joints.position
        # A moving joint trails its command, and has yet to answer that part of it.
        lead = command.position - joints.position
        trail = clipped(joints.velocity * (delay + limits.horizon), *np.sort([0 * lead, lead], 0))
        self._target = np.where(still, self._target, command.position - trail)
        self._travel = self._travel * still
        self._asked_at[~still] = np.inf
        if not np.count_nonzero(still):
            return None
        # Some wheels report a true velocity, which droops and lags, and a constant position.
        missed = (command.drive_or_zero - joints.velocity) * seconds * still
        kept = np.exp(-np.abs(joints.velocity) * seconds / _MEMORY_RAD)
        self._travel = (self._travel + missed) * kept
        # Beyond an end stop, a target asks only for force.
        lower, upper = limits.lower + _END_STOP_RAD, limits.upper - _END_STOP_RAD
        asked = np.clip(command.position, lower, upper) - np.clip(self._target, lower, upper)
        enough = np.maximum(
            _EFFORT_SHARE * servo.offset_at_effort_limit(limits.effort), _POSITION_RAD
        )
        by_velocity = servo.mode_masks["velocity"] & ~limits.gripping
        asked = np.abs(np.where(by_velocity, self._travel, asked * limits.followed))
        enough = np.where(by_velocity, _TRAVEL_RAD, enough)
        # A stated `tracking_error` allows as much as it says.
        enough = np.where(limits.tracking_seconds == 0, np.inf, enough)
        # A wheel that has caught up has answered, whatever its position says.
        unanswered = np.where(by_velocity, np.inf, self._asked_at)
        self._asked_at = np.where(asked > enough, np.minimum(self._asked_at, now), unanswered)
        late = now - self._asked_at > delay + limits.horizon + _GRACE_SECONDS
        return worst_joint_fault(Reason.tracking_error, asked * late, enough, limits.joints)
