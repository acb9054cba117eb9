"""The probation of a policy that has been swapped in: its blend, its checks and its clock."""

import math
from dataclasses import replace

import numpy as np

from sim2real_ros.config.deployment import SwapSection
from sim2real_ros.core.errors import InferenceTimeoutError
from sim2real_ros.core.state import snapshot_state
from sim2real_ros.robot.servo import Servo
from sim2real_ros.robot.signals import JointSample, JointTargets, Vector
from sim2real_ros.runtime.deployed_policy import DeployedPolicy, Proposal
from sim2real_ros.runtime.swapping.standby import ShadowInput
from sim2real_ros.runtime.swapping.trials import OutputChecks, SwapKind, max_difference
from sim2real_ros.safety.clamps import LastingClampDetector
from sim2real_ros.safety.limits import SafetyLimits

# A clamp may last this fraction of `limits.clamp_seconds`; a walker's has a cap too.
_CLAMP_FRACTION = 0.5
_WALKER_CLAMP_SECONDS = 0.15
# A policy may differ by these multiples of `swap.max_difference`, as a running RMS.
_WALKER_DIFFERENCE_FACTOR = 2.0
_ARM_DIFFERENCE_FACTOR = 3.0
_RMS_WINDOW_SECONDS = 0.1
# Past this fraction of `limits.tilt`, any policy may differ only by `swap.max_difference`.
_TIPPING_FRACTION = 1 / 3
# A policy is exercised while it moves a joint this far in this time,
_MIN_MOTION_RAD = 0.03
_MOTION_SECONDS = 0.5
# and, if it takes a velocity command, while that is at least this large, in m/s or rad/s.
_MIN_COMMAND = 0.1
# A policy ignores a command of this size (m/s or rad/s) if it keeps still for this long,
_CLEAR_COMMAND = 0.25
_IGNORING_SECONDS = 1.0
# while it differs by this fraction of `swap.max_difference`.
_IGNORING_DIFFERENCE_FRACTION = 0.25
_FORCE_HINT = "(if it is meant to differ, force the swap)"


@snapshot_state("probation")
class Probation(OutputChecks):
    """Blends a new live policy in, and watches it for a while. A failure rolls the swap back.

    Its time runs only while the policy is exercised: while it moves the joints, under a velocity
    command if it takes one. A policy that is already proven is watched only during its blend.
    """

    seconds_left: float
    share: float  # the new policy's share of the targets, from 0 to 1
    was_shared: bool = True  # whether another policy had a part in the last targets
    _blend_seconds: float
    _lag: Vector  # the blend's offset from the new policy's targets, per unit of share left
    _max_difference: float
    _mean_square: Vector
    # Where the joints were when they last counted as moving, and the `PolicySlot.starts` of then.
    _moved_to: Vector | None = None
    _moved_in_start: int | None = None
    _still_seconds: float = 0.0
    _ignoring_seconds: float = 0.0
    _clamps: LastingClampDetector
    _fails_on_clamps: bool

    def __init__(
        self,
        policy: DeployedPolicy,
        limits: SafetyLimits,
        settings: SwapSection,
        kind: SwapKind,
        blend: bool,
    ) -> None:
        clamp_seconds = _CLAMP_FRACTION * limits.clamp_seconds
        if limits.floating:
            clamp_seconds = min(clamp_seconds, _WALKER_CLAMP_SECONDS)
        super().__init__(replace(limits, clamp_seconds=clamp_seconds))
        self.restart()
        self._blend_seconds = settings.blend * blend
        self.seconds_left = 0.0 if policy.proven else settings.probation
        self.share = 0.0 if self._blend_seconds else 1.0
        self._lag = np.zeros(len(limits.joints))
        self._max_difference = math.inf if policy.proven else max_difference(settings, limits)
        # Clamps during a rollback are caused by the policy that is being left.
        self._fails_on_clamps = kind != "rollback"

    @property
    def passed(self) -> bool:
        """Whether the blend is over, and the policy has been exercised for long enough."""
        return self.share == 1 and self.seconds_left <= 0 and not self.failure

    def restart(self) -> None:
        """End the blend and forget the last motion, since the guard has started the robot anew."""
        self._clamps = LastingClampDetector(self._limits)
        self._mean_square = np.zeros(len(self._limits.joints))
        self.share = 1.0

    def advance_blend(self, period: float) -> None:
        """Raise the new policy's share by one tick of `period` s."""
        if self.share < 1:
            self.share = min(round(self.share + period / self._blend_seconds, 6), 1.0)

    def blend(
        self, new: Proposal | None, previous: Proposal | None, servo: Servo, joints: JointSample
    ) -> Proposal:
        """Blend the two policies' targets for that servo. Either may have missed its deadline.

        Raises:
            InferenceTimeoutError: Both have.
        """
        if new is None:
            if previous is None:
                raise InferenceTimeoutError
            return previous.for_gains(servo, joints)
        alone, share_left = new.for_gains(servo, joints), 1 - self.share
        if not share_left:
            return alone
        if previous is None:
            # Let the last known offset fade out evenly.
            return alone._replace(position=alone.position + share_left * self._lag)
        blended = previous.blended_with(new, self.share)
        self._lag = (blended.position - alone.position) / share_left
        return blended

    def compare(self, difference: Vector, tick: ShadowInput, live: DeployedPolicy) -> None:
        """Add one tick's `target_difference` between the `live` policy and its fallback.

        A forced policy differs on purpose. It fails only if it should walk, and the base tips.
        """
        limits, weight = self._limits, min(tick.period / _RMS_WINDOW_SECONDS, 1)
        self._mean_square = self._mean_square + weight * (difference**2 - self._mean_square)
        rms = np.sqrt(self._mean_square)
        largest, joint = rms.max(), limits.joints[rms.argmax()]
        ignoring = (
            live.profile.takes_velocity
            and _command_size(tick) >= _CLEAR_COMMAND
            and largest > _IGNORING_DIFFERENCE_FRACTION * self._max_difference
        )
        self._ignoring_seconds = self._ignoring_seconds + tick.period if ignoring else 0.0
        tilt = math.acos(np.clip(tick.observation.base.rotation[2, 2], -1, 1))
        upright = limits.floating and (live.profile.takes_velocity or not live.forced)
        factor = _WALKER_DIFFERENCE_FACTOR if limits.floating else _ARM_DIFFERENCE_FACTOR
        strayed = f"it strayed {largest:.2f} rad from the last proven policy at '{joint}'"
        if upright and largest > self._max_difference and tilt > _TIPPING_FRACTION * limits.tilt:
            self.fail(f"{strayed}, and the base tilted by {tilt:.2f} rad")
        elif not live.forced and largest > factor * self._max_difference:
            self.fail(f"{strayed} {_FORCE_HINT}")
        elif not live.forced and self._ignoring_seconds > _IGNORING_SECONDS:
            self.fail(f"it kept still under a velocity command, and {strayed} {_FORCE_HINT}")

    def count_exercise(self, tick: ShadowInput, live: DeployedPolicy) -> None:
        """Count the time since the joints last moved, if they have. Noise about a pose does not."""
        position = tick.observation.joints.position
        if self._moved_to is not None and tick.start == self._moved_in_start:
            if not live.profile.takes_velocity or _command_size(tick) >= _MIN_COMMAND:
                self._still_seconds += tick.period
            if np.abs(position - self._moved_to).max() < _MIN_MOTION_RAD:
                return
            self.seconds_left -= min(self._still_seconds, _MOTION_SECONDS)
        self._moved_to, self._moved_in_start = position, tick.start
        self._still_seconds = self._ignoring_seconds = 0.0

    def check_clamps(self, setpoint: JointTargets, command: JointTargets, now: float) -> None:
        """Fail if the guard keeps clamping. `command` is the last that it made of `setpoint`."""
        self._clamps.update(setpoint, command, now)
        if self._fails_on_clamps and (fault := self._clamps.fault(now)):
            self.fail(f"the guard kept clamping its '{fault.where}', for {fault.value:.2f} s")


def _command_size(tick: ShadowInput) -> float:
    return float(np.abs(tick.observation.velocity_command).max())
