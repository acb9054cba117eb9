"""Finds joint states that are well formed, but are late, stuck, or only seem too fast."""

import math

import numpy as np

from sim2real_ros.core.state import snapshot_state
from sim2real_ros.robot.servo import Mask
from sim2real_ros.robot.signals import JointSample, Vector, clipped
from sim2real_ros.safety.faults import Fault, Reason, fault_above, worst_joint_fault
from sim2real_ros.safety.limits import HasLimits, SafetyLimits

_CLOCK_DRIFT = 0.01  # s per s by which a sender's clock may run slow
_MIN_STAMP_STEP_SECONDS = 1e-4  # stamps that advance by less count messages, and not time
_LATE_CLOCK_DRIFT = 0.001  # and while they are too late; this is still more than a crystal's
_RESTART_SECONDS = 0.5  # after a longer pause, the joint states come from a new start

_STUCK_BAND_SHARE = 0.25  # of `limits.jump`; a stuck reading's noise stays within this
_TRAVEL_MEMORY_SECONDS = 1.0  # the time constant that forgets a velocity's offset and noise
# A reading is moving if it leaves that band within this multiple of the time that it last took,
_PACE_FACTOR = 1.5
_MAX_MOVE_SECONDS = 0.25  # and within this time
_SLIP_SECONDS = 0.5  # a reading that stepped is sound again after this long near its target
_NOISE_GAIN = 0.125  # of the running mean of how often a position reverses
_NOISY_SHARE = 0.5  # of the messages; pure noise reverses in two of three
_MIN_REVERSAL = 1e-12  # rad^2, the product of two changes; less is a simulator's rounding

_CATCH_UP_RATE = 1.125  # in speed limits; a slower joint makes up for having been ahead
# No single step of a command reads as too fast for this long, and in this many messages.
_LASTING_SECONDS = 1 / 32
_LASTING_MESSAGES = 4
# A step's velocity lasts for one cycle of the driver: at least this long,
_MIN_CYCLE_SECONDS = 1 / 2048
_STEP_SHARE = 0.5  # and less than this share of the time since the last message


def moved_away_fault(
    limits: SafetyLimits, target: Vector, before: JointSample, after: JointSample, pause: float
) -> Fault | None:
    """Return the fault of a joint that left its `target` (rad) in a `pause` (s) of its reading.

    A long `limits.silence` lets a driver restart unnoticed, and explains almost any jump.
    """
    further = np.abs(target - after.position) - np.abs(target - before.position)
    allowed = limits.jump + np.abs(before.velocity) * pause
    further = further * limits.servo.mode_masks["position"]
    return worst_joint_fault(Reason.jumping_joint_state, further, allowed, limits.joints)


@snapshot_state("lateness_monitor")
class LatenessMonitor(HasLimits):
    """Finds joint states that arrive ever later, as they do behind a queue that grows.

    Only intervals are compared, so the offset of the sender's clock does not matter. A step of that
    clock, or a pause, starts the count again, and a slow drift is forgotten as it builds up.

    Joint states that are too late stay so until their stamps catch up, or their sender restarts.
    A clock that was slowed for a while looks the same, so that too is forgotten, but very slowly.
    """

    seconds: float = 0.0  # by which the newest sample is later than the promptest before it
    _stamp: int = 0
    _stamp_at: float = -math.inf

    def __init__(self, limits: SafetyLimits) -> None:
        self.limits = limits

    def check(self, stamp: int, now: float) -> Fault | None:
        """Add the stamp (ns) of a joint state that has just arrived, and return any fault."""
        limit = max(self.limits.max_delay, self.limits.silence)
        if stamp != self._stamp:
            waited, stamped = now - self._stamp_at, (stamp - self._stamp) / 1e9
            self._stamp, self._stamp_at = stamp, now
            too_late = self.seconds > limit
            if waited > max(self.limits.silence, _RESTART_SECONDS * too_late):
                self.seconds = 0.0
            elif stamped >= _MIN_STAMP_STEP_SECONDS:
                drift = _LATE_CLOCK_DRIFT if too_late else _CLOCK_DRIFT
                self.seconds = max(self.seconds + waited * (1 - drift) - stamped, 0.0)
        return fault_above(Reason.late_joint_state, self.seconds, limit)

    def unseen_motion(self, velocity: Vector, delay: float | None) -> Vector:
        """Return how far (rad) joints that were measured at `velocity` (rad/s) may have moved on.

        `delay` (s) is the round trip, if it is known.
        """
        late = self.seconds > self.limits.period
        queued = self.limits.velocity * self.seconds if late else 0.0
        return queued + np.abs(velocity) * (delay or 0.0)


@snapshot_state("stuck_encoder_detector")
class StuckEncoderDetector(HasLimits):
    """Finds a position that stays, noise aside, while its command and its velocity both move on.

    An encoder that was noisy in every message, and now repeats itself exactly, has gone quiet. A
    stop does not trust it. That is a fault if its joint takes efforts: such a joint has no target,
    so its velocity is the only other evidence.

    The fault lasts until that position moves, since a start from it would be a step.

    It also notes a position that steps away from its target by more than `limits.jump`. A late
    message could do that, so it is no fault, but a stop must not send the joint to that reading.
    """

    fault: Fault | None = None
    _position: Vector  # rad, where each reading last moved to
    _command: Vector  # rad, each joint's target at that time
    _moved_at: Vector
    _move_seconds: Vector  # how long that move took
    _travel: Vector  # rad since then, by the reported velocity and no further than the command
    _updated_at: float = 0.0
    _last: Vector  # rad, the newest positions
    _change: Vector  # rad, of each position when it last changed
    _changed_at: Vector
    _noise: Vector  # the share of recent messages in which each position reversed
    _slipped_at: Vector | None = None  # when each stepped, or was last far from its target since

    def __init__(self, limits: SafetyLimits) -> None:
        self.limits = limits
        self._position = self._command = self._moved_at = self._travel = np.zeros_like(limits.lower)
        self._last = self._change = self._changed_at = self._noise = np.zeros_like(limits.lower)
        self._move_seconds = np.zeros_like(limits.lower)

    @property
    def slipped(self) -> bool:
        """Whether a reading has stepped away from its target, and has not yet proved sound."""
        return self._slipped_at is not None

    @property
    def quiet(self) -> Mask:
        """The joints whose noisy position has been exactly the same for `limits.silence`."""
        return self._quiet_seconds() > self.limits.silence

    def restart(self, measured: Vector, command: Vector, now: float) -> None:
        """Begin to watch a motion that starts at these positions and targets (rad)."""
        self._slipped_at = None
        self._position, self._command, self._updated_at = measured, command, now
        self._moved_at, self._travel = np.full_like(measured, now), np.zeros_like(measured)
        self._move_seconds = np.zeros_like(measured)

    def update(self, sample: JointSample, command: Vector | None, now: float) -> None:
        """Add a joint state and the last targets (rad), which are None unless it is enabled."""
        limits, seconds = self.limits, now - self._updated_at
        by_effort = limits.servo.mode_masks["effort"]
        self._learn_noise(sample.position, now)
        self._updated_at = now
        if command is None and self.fault is None:
            # The noise is learned at rest. An encoder that goes quiet there may be switched off.
            self._noise = self._noise * (now - self._changed_at <= limits.silence)
            return
        distance = np.abs(sample.position - self._position)
        moved = distance > _STUCK_BAND_SHARE * limits.jump
        target = self._command if command is None else command
        if self.slipped or np.count_nonzero(distance > limits.jump):
            self._watch_slips(sample, target, seconds, now)
        if command is not None:
            asked = target - self._command
            travel = self._travel * math.exp(-seconds / _TRAVEL_MEMORY_SECONDS)
            travel += sample.reported_velocity * seconds
            self._travel = clipped(travel, np.minimum(asked, 0.0), np.maximum(asked, 0.0))
            self._travel[by_effort] = travel[by_effort]
        if np.count_nonzero(moved):
            self._position = np.where(moved, sample.position, self._position)
            self._move_seconds = np.where(moved, now - self._moved_at, self._move_seconds)
            self._moved_at = np.where(moved, now, self._moved_at)
            self._travel = self._travel * ~moved
            self._command = np.where(moved, target, self._command)
        lasting = np.abs(self._travel) * (now - self._moved_at > limits.silence)
        self.fault = worst_joint_fault(
            Reason.frozen_joint_state, lasting, limits.jump, limits.joints
        )
        if self.fault is None and "effort" in limits.servo.modes:
            quiet = self._quiet_seconds() * (by_effort & ~limits.grips)
            self.fault = worst_joint_fault(
                Reason.frozen_joint_state, quiet, limits.silence, limits.joints
            )

    def moving(self, sample: JointSample, command: Vector) -> Mask:
        """Return the joints whose reading keeps up its pace in this newest sample, and so is sound.

        It must have moved since the targets (rad) were near `command`. With no stamp there are
        none, since the sample may then be late by any time.
        """
        recent = np.abs(command - self._command) <= self.limits.jump
        return self._keeps_pace() & recent & (sample.stamp != 0)

    def maybe_late(self, sample: JointSample) -> Mask:
        """Return the joints that a sample with no stamp may show as they were long ago.

        A joint at rest with no reported effort is left out, since it may as well be blocked.
        """
        has_efforts = sample.effort is not None and bool(sample.effort.any())
        return (self._keeps_pace() | has_efforts) & (sample.stamp == 0)

    def _keeps_pace(self) -> Mask:
        pace = np.minimum(_PACE_FACTOR * self._move_seconds, _MAX_MOVE_SECONDS)
        return self._updated_at - self._moved_at < pace

    def _watch_slips(self, sample: JointSample, target: Vector, seconds: float, now: float) -> None:
        limits, position = self.limits, sample.position
        on_its_way = clipped(position, *np.sort([self._position, target], axis=0))
        step = np.abs(position - on_its_way) - np.abs(sample.reported_velocity) * seconds
        at = -math.inf if self._slipped_at is None else self._slipped_at
        still_far = (now - at <= _SLIP_SECONDS) & (np.abs(target - position) > limits.jump)
        at = np.where(((step > limits.jump) | still_far) & limits.followed, now, at)
        self._slipped_at = at if now - at.max() <= _SLIP_SECONDS else None

    def _quiet_seconds(self) -> Vector:
        """Return how long (s) each noisy position has been the same, and zero for the others."""
        return (self._updated_at - self._changed_at) * (self._noise > _NOISY_SHARE)

    def _learn_noise(self, position: Vector, now: float) -> None:
        change = position - self._last
        changed = change != 0
        reversal = change * self._change < -_MIN_REVERSAL
        # Motion hides the noise, so an encoder that has shown it stays noisy.
        gain = _NOISE_GAIN * (self._noise <= _NOISY_SHARE)
        noise = self._noise + gain * (reversal - self._noise)
        # A coarse or slow encoder repeats itself between its changes, and may do so for good.
        steady = self._changed_at == self._updated_at
        # A message that is only sent again repeats all the joints, and they then change together.
        arm = ~self.limits.grips
        if np.count_nonzero(arm) > 1 and changed[arm].all() and np.ptp(self._changed_at[arm]) == 0:
            steady |= now - self._changed_at <= self.limits.silence
        self._noise = np.where(changed, noise * steady, self._noise)
        self._last, self._change = position, np.where(changed, change, self._change)
        self._changed_at = np.where(changed, now, self._changed_at)


@snapshot_state("overspeed_monitor")
class OverspeedMonitor(HasLimits):
    """Tells a joint that is too fast from one that makes a command's step in a single cycle.

    Mock hardware, and a driver that differentiates a stiff joint's position, report such a step as
    a huge velocity. So a high reading of a joint that takes positions counts only if it lasts, or
    if the joint has gone further than any commands within the speed limit could have taken it. A
    walker's legs are too soft to make such a step, and it would fall while the guard waits.
    """

    _ahead: Vector  # s by which each joint is ahead of one that keeps to its speed limit
    _fast_since: float = math.inf
    _fast_messages: int = 0

    def __init__(self, limits: SafetyLimits) -> None:
        self.limits = limits
        self._ahead = np.zeros_like(limits.lower)

    def check(self, speed: Vector, moved: Vector, seconds: float, now: float) -> Fault | None:
        """Add the reported speeds (rad/s), and the distances (rad) moved in the last `seconds`."""
        limits = self.limits
        gained = moved / limits.velocity - _CATCH_UP_RATE * seconds
        self._ahead = np.maximum(self._ahead + gained, 0.0)
        fault = worst_joint_fault(Reason.overspeed, speed, limits.overspeed, limits.joints)
        if fault is None:
            self._fast_since, self._fast_messages = math.inf, 0
            return None
        # With a queue of one, the guard may get only the messages that have a step in them.
        stepped = (speed * _MIN_CYCLE_SECONDS <= moved) & (moved < speed * _STEP_SHARE * seconds)
        if (stepped | (speed <= limits.overspeed)).all():
            self._fast_since, self._fast_messages = math.inf, 0
        else:
            self._fast_since = min(self._fast_since, now)
            self._fast_messages += 1
        if self._fast_messages >= _LASTING_MESSAGES and now - self._fast_since >= _LASTING_SECONDS:
            return fault
        may_step = limits.servo.mode_masks["position"] & (not limits.floating)
        proven = (self._ahead > limits.horizon) | ~may_step
        return worst_joint_fault(Reason.overspeed, speed * proven, limits.overspeed, limits.joints)
