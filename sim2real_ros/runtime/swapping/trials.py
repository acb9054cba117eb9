"""What no policy may do on trial."""

from dataclasses import replace

import numpy as np

from sim2real_ros.config.deployment import SwapSection
from sim2real_ros.core.errors import InferenceTimeoutError
from sim2real_ros.robot.servo import Servo
from sim2real_ros.robot.signals import JointSample, JointTargets, Vector
from sim2real_ros.runtime.deployed_policy import DeployedPolicy, Proposal
from sim2real_ros.safety.clamps import LastingClampDetector
from sim2real_ros.safety.limits import SafetyLimits

# Unless it is stated, in rad.
_WALKER_DIFFERENCE, _ARM_DIFFERENCE = 0.2, 0.35
# No policy means a target this far (rad) past what the guard would let through.
_WILD = 1.0
# Missed deadlines are forgiven at one a second, and more than this many are too many.
_MISSES = 2.5


def max_difference(keys: SwapSection, limits: SafetyLimits) -> float:
    return keys.max_difference or (_WALKER_DIFFERENCE if limits.floating else _ARM_DIFFERENCE)


class OutputChecks:
    """`failure` says what a policy has done that ends its trial."""

    def __init__(self, limits: SafetyLimits) -> None:
        self._limits = limits
        self._misses = 0.0
        self.failure: str | None = None

    def check(self, proposal: Proposal | None, seconds: float) -> None:
        """Once a tick. None is an answer that did not come in time."""
        self._misses = max(self._misses - seconds, 0.0) + (proposal is None)
        if self._misses > _MISSES:
            self.fail("it missed its deadlines")
        elif proposal and not proposal.finite:
            self.fail("its output was not finite (NaN or infinity)")
        elif proposal:
            limits, position = self._limits, proposal.position
            beyond = np.maximum(limits.target_lower - position, position - limits.target_upper)
            if (beyond * limits.followed).max() > _WILD:
                worst = int((beyond * limits.followed).argmax())
                self.fail(
                    f"it asked '{limits.joints[worst]}' for {position[worst]:.3g}, so far past "
                    "its limit that the guard would clamp it"
                )

    def fail(self, cause: str) -> None:
        self.failure = self.failure or cause


# A newcomer's trial beside the live policy.


# A recurrent state is taken to settle in this time, in s.
_SETTLING = 0.3


class ShadowTrial(OutputChecks):
    """It first fills the newcomer's history, and then compares it with the live policy."""

    def __init__(
        self, seat: DeployedPolicy, limits: SafetyLimits, keys: SwapSection, kind: str, now: float
    ) -> None:
        """`kind` is "swap", "forced", or "rollback", which only fills the history."""
        super().__init__(limits)
        layout = seat.bundle.layout
        self.candidate, self.kind, self.started_at = seat, kind, now
        self._filling = max(
            (layout.history_ticks - 1) * layout.period, _SETTLING * bool(layout.state)
        )
        self.seconds = self._filling + keys.audition * (kind != "rollback")
        self._allowed = max_difference(keys, limits) if kind == "swap" else np.inf
        self._heard, self._count = 0.0, 0
        self._squares: Vector = np.zeros(len(limits.joints))

    @property
    def finished(self) -> bool:
        return self._count > 0 and self._heard >= self.seconds

    def skip_history(self) -> None:
        """For a policy that has been running all along."""
        self._filling = self.seconds = 0.0

    def compare(self, apart: Vector, seconds: float) -> None:
        """Once a tick, also of a target that a slower policy would still be holding."""
        if self._heard >= self._filling - 1e-9:
            self._squares, self._count = self._squares + apart**2, self._count + 1
        self._heard += seconds + 1e-9
        if self.finished and (rms := np.sqrt(self._squares / self._count)).max() > self._allowed:
            self.fail(
                f"its actions are far from the live policy's: {rms.max():.2f} rad at "
                f"'{self._limits.joints[rms.argmax()]}', and swap.max_difference is "
                f"{self._allowed:g}. Watch it as the shadow; then stop the robot, or force it"
            )


# A newcomer's first time as the live policy: its blend, and what would roll it back.


# A clamp may last for this share of the guard's patience, and a walker's no longer than this (s).
_CLAMP_SHARE, _WALKER_CLAMP = 0.5, 0.15
# On probation it may differ by this multiple of `swap.max_difference`, over this time (s).
_STRAYING, _LATELY = 3.0, 0.1


class Probation(OutputChecks):
    """Its clock runs only while the newcomer acts. `share` is the newcomer's of the output."""

    def __init__(
        self, limits: SafetyLimits, keys: SwapSection, kind: str, blended: bool, proven: bool
    ) -> None:
        """`kind` is that of its audition. A `proven` policy is watched only during its blend."""
        super().__init__(limits)
        blend, seconds = keys.blend * blended, keys.probation * (not proven)
        # A walker can fall well within its limits. One that was not compared may differ on purpose.
        compared = limits.floating and blended and kind == "swap"
        self._allowed = _STRAYING * max_difference(keys, limits) if compared else np.inf
        self._squares: Vector = np.zeros(len(limits.joints))
        patience = _CLAMP_SHARE * limits.clamp_seconds
        patience = min(patience, _WALKER_CLAMP) if limits.floating else patience
        self._limits = replace(limits, clamp_seconds=patience)
        self._blend, self.seconds_left = blend, max(blend, seconds)
        self.restart()
        self.share = 0.0 if blend else 1.0
        # Whether another policy had a part in the last output.
        self.shared = True
        self._lag: Vector = np.zeros(len(limits.joints))
        # The clamps of a way back are of the policy that is being left.
        self._answers_for_clamps = kind != "rollback"

    def restart(self) -> None:
        self._clamp, self.share = LastingClampDetector(self._limits), 1.0

    def advance(self, seconds: float) -> None:
        self.seconds_left -= seconds
        if self.share < 1:
            self.share = min(round(self.share + seconds / self._blend, 6), 1.0)

    def blend(
        self, own: Proposal | None, backup: Proposal | None, servo: Servo, joints: JointSample
    ) -> Proposal:
        """For that servo. Raises OverdueError if neither policy has answered."""
        if own is None:
            if backup is None:
                raise InferenceTimeoutError
            return backup.for_gains(servo, joints)
        alone, rest = own.for_gains(servo, joints), 1 - self.share
        if not rest:
            return alone
        if backup is None:
            # The way that was left to go is still gone evenly.
            return replace(alone, position=alone.position + rest * self._lag)
        blended = backup.blended_with(own, self.share)
        self._lag = (blended.position - alone.position) / rest
        return blended

    def compare(self, apart: Vector, seconds: float) -> None:
        """With the previous policy, once a tick."""
        self._squares = self._squares + min(seconds / _LATELY, 1) * (apart**2 - self._squares)
        if (rms := np.sqrt(self._squares)).max() > self._allowed:
            joint = self._limits.joints[rms.argmax()]
            self.fail(f"it strayed {rms.max():.2f} rad from the previous policy at '{joint}'")

    def check_clamps(self, setpoint: JointTargets, command: JointTargets, now: float) -> None:
        """`command` is the last that the guard made of that setpoint."""
        self._clamp.update(setpoint, command, now)
        if self._answers_for_clamps and (fault := self._clamp.fault(now)):
            self.fail(f"the guard kept clamping its '{fault.where}', for {fault.value:.2f} s")
