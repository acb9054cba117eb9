"""A newcomer's two trials: its audition beside the live policy, and its probation as that."""

from dataclasses import replace

import numpy as np

from sim2real_ros.control.deployment import Swap
from sim2real_ros.control.swapping.seat import Proposal, Seat
from sim2real_ros.robot.signals import JointTargets, Vector
from sim2real_ros.safety.clamps import LastingClamp
from sim2real_ros.safety.limits import SafetyLimits

# Unless it is stated, in rad.
_WALKER_DIFFERENCE, _ARM_DIFFERENCE = 0.2, 0.35
# No policy means a target this far (rad) past what the guard would let through.
_WILD = 1.0
# Missed deadlines are forgiven at one a second, and more than this many are too many.
_MISSES = 2.5
# A clamp may last for this share of the guard's patience, and a walker's no longer than this (s).
_CLAMP_SHARE, _WALKER_CLAMP = 0.5, 0.15
# On probation it may differ by this multiple of `swap.max_difference`, over this time (s).
_STRAYING, _LATELY = 3.0, 0.1
# A recurrent state is taken to settle in this time, in s.
_SETTLING = 0.3


def _max_difference(keys: Swap, limits: SafetyLimits) -> float:
    return keys.max_difference or (_WALKER_DIFFERENCE if limits.floating else _ARM_DIFFERENCE)


class Conduct:
    """`failure` says what a policy has done that ends its trial."""

    def __init__(self, limits: SafetyLimits) -> None:
        self._limits = limits
        self._misses = 0.0
        self.failure: str | None = None

    def judge(self, proposal: Proposal | None, seconds: float) -> None:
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


class Audition(Conduct):
    """It first fills the newcomer's history, and then compares it with the live policy."""

    def __init__(self, seat: Seat, limits: SafetyLimits, keys: Swap, kind: str, now: float) -> None:
        """`kind` is "swap", "forced", or "rollback", which only fills the history."""
        super().__init__(limits)
        layout = seat.bundle.layout
        self.seat, self.kind, self.since = seat, kind, now
        self._filling = max(
            (layout.memory_ticks - 1) * layout.period, _SETTLING * bool(layout.state)
        )
        self.seconds = self._filling + keys.audition * (kind != "rollback")
        self._allowed = _max_difference(keys, limits) if kind == "swap" else np.inf
        self._heard, self._count = 0.0, 0
        self._squares: Vector = np.zeros(len(limits.joints))

    @property
    def over(self) -> bool:
        return self._count > 0 and self._heard >= self.seconds

    def waive_history(self) -> None:
        """For a policy that has been running all along."""
        self._filling = self.seconds = 0.0

    def compare(self, apart: Vector, seconds: float) -> None:
        """After each of its steps."""
        if self._heard >= self._filling - 1e-9:
            self._squares, self._count = self._squares + apart**2, self._count + 1
        self._heard += seconds + 1e-9
        if self.over and (rms := np.sqrt(self._squares / self._count)).max() > self._allowed:
            self.fail(
                f"its actions are far from the live policy's: {rms.max():.2f} rad at "
                f"'{self._limits.joints[rms.argmax()]}', and swap.max_difference is "
                f"{self._allowed:g}. Watch it as the shadow; then stop the robot, or force it"
            )


class Probation(Conduct):
    """Its clock runs only while the newcomer acts. `share` is the newcomer's of the output."""

    def __init__(self, limits: SafetyLimits, keys: Swap, kind: str, moving: bool) -> None:
        """`kind` is that of its audition. A rollback is watched only during its blend."""
        super().__init__(limits)
        blend, seconds = keys.blend * moving, keys.probation * (kind != "rollback")
        # A walker can fall well within its limits. One that was not compared may differ on purpose.
        compared = limits.floating and moving and kind == "swap"
        self._allowed = _STRAYING * _max_difference(keys, limits) if compared else np.inf
        self._squares: Vector = np.zeros(len(limits.joints))
        patience = _CLAMP_SHARE * limits.clamp_seconds
        patience = min(patience, _WALKER_CLAMP) if limits.floating else patience
        self._limits = replace(limits, clamp_seconds=patience)
        self._blend, self.left = blend, max(blend, seconds)
        self.restart()
        self.share = 0.0 if blend else 1.0
        # Whether another policy had a part in the last output.
        self.shared = True

    def restart(self) -> None:
        self._clamp, self.share = LastingClamp(self._limits), 1.0

    def advance(self, seconds: float) -> None:
        self.left -= seconds
        if self.share < 1:
            self.share = min(round(self.share + seconds / self._blend, 6), 1.0)

    def compare(self, apart: Vector, seconds: float) -> None:
        """With the previous policy, after each step of that."""
        self._squares = self._squares + min(seconds / _LATELY, 1) * (apart**2 - self._squares)
        if (rms := np.sqrt(self._squares)).max() > self._allowed:
            joint = self._limits.joints[rms.argmax()]
            self.fail(f"it strayed {rms.max():.2f} rad from the previous policy at '{joint}'")

    def watch_guard(self, setpoint: JointTargets, command: JointTargets, now: float) -> None:
        """`command` is the last that the guard made of that setpoint."""
        self._clamp.note(setpoint, command, now)
        if fault := self._clamp.fault(now):
            self.fail(f"the guard kept clamping its '{fault.where}', for {fault.value:.2f} s")
