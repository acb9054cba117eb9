"""The checks that a candidate must pass before it goes live, in its shadow trial.

Each failure is a clause that follows "was refused, as" or "was rolled back, as".
"""

from typing import Literal

import numpy as np

from sim2real_ros.config.deployment import SwapSection
from sim2real_ros.core.state import snapshot_state
from sim2real_ros.robot.joint_mapping import JointStateAssembler
from sim2real_ros.robot.signals import Vector
from sim2real_ros.runtime.deployed_policy import DeployedPolicy, Proposal
from sim2real_ros.safety.checks import MAX_SOURCE_PERIODS
from sim2real_ros.safety.limits import SafetyLimits
from sim2real_ros.safety.states import GuardState

# A forced swap skips the comparison with the live policy. A rollback only refills the history.
SwapKind = Literal["swap", "forced", "rollback"]

# The defaults of `swap.max_difference`.
_WALKER_DIFFERENCE_RAD = 0.2
_ARM_DIFFERENCE_RAD = 0.35
# A target this far past what the guard would let through cannot be intended.
_MAX_OVERSHOOT_RAD = 1.0
# Missed deadlines are forgiven at one per second. A policy fails with more than this many left.
_MAX_MISSES = 2.5
# A recurrent state is assumed to settle in this time.
_SETTLING_SECONDS = 0.3


def unmet_requirement(
    candidate: DeployedPolicy,
    live: DeployedPolicy,
    guard_state: GuardState,
    assembler: JointStateAssembler,
    interval: float,
    missing: list[str],
) -> str | None:
    """Explain what the candidate needs and the running robot does not supply, if anything.

    `interval` is the time (s) between joint states, or 0 if none has arrived. `missing` names the
    candidate's sensors that have no usable value.
    """
    period, required = candidate.profile.period, candidate.required_inputs
    if not (interval or guard_state.enabled):
        # No driver is up yet. The guard's self-test checks the inputs before the robot moves.
        return None
    if period < live.profile.period and interval > MAX_SOURCE_PERIODS * period:
        return (
            f"it runs at {1 / period:g} Hz, and joint states come at {1 / interval:.0f} Hz. "
            "Publish them faster"
        )
    if absent := assembler.unreported_field(required.fields):
        return "it observes the {} of '{}', which the driver does not report".format(*absent)
    for source in missing:
        if guard_state.enabled or source not in live.required_inputs.sources:
            topic = required.sources[source]
            return f"it needs the {source}, and nothing usable comes on {topic}. Publish that"
    stopping = guard_state in (GuardState.STANDING, GuardState.BALANCING)
    if stopping and not candidate.profile.takes_velocity:
        return "it takes no command to stand, and the robot was told to stop. Halt it first"
    return None


class OutputChecks:
    """Checks that a policy's targets arrive in time, are finite and lie near the joint limits."""

    _limits: SafetyLimits
    _misses: float = 0.0
    failure: str | None = None  # the first check that failed

    def __init__(self, limits: SafetyLimits) -> None:
        self._limits = limits

    def check(self, targets: Proposal | None, period: float) -> None:
        """Check the targets of one tick of `period` s. None means that the deadline was missed."""
        self._misses = max(self._misses - period, 0.0) + (targets is None)
        if self._misses > _MAX_MISSES:
            self.fail("it missed its deadlines")
        elif targets and not targets.finite:
            self.fail("its output was not finite (NaN or infinity)")
        elif targets:
            limits, position = self._limits, targets.position
            overshoot = np.maximum(limits.target_lower - position, position - limits.target_upper)
            overshoot *= limits.followed
            if overshoot.max() > _MAX_OVERSHOOT_RAD:
                worst = int(overshoot.argmax())
                self.fail(
                    f"it asked '{limits.joints[worst]}' for {position[worst]:.3g}, so far past "
                    "its limit that the guard would clamp it"
                )

    def fail(self, cause: str) -> None:
        """Record a failure, unless there was an earlier one."""
        self.failure = self.failure or cause


@snapshot_state("shadow_trial")
class ShadowTrial(OutputChecks):
    """Fills a candidate's history while it runs beside the live policy, then compares the two."""

    candidate: DeployedPolicy
    kind: SwapKind
    started_at: float
    seconds: float  # for how long the candidate must run
    _fill_seconds: float  # the first part of that time, which is not compared
    _elapsed: float = 0.0
    _max_difference: float
    _sum_of_squares: Vector
    _count: int = 0

    def __init__(
        self,
        candidate: DeployedPolicy,
        limits: SafetyLimits,
        settings: SwapSection,
        kind: SwapKind,
        now: float,
    ) -> None:
        super().__init__(limits)
        self.candidate = candidate
        self.kind = kind
        self.started_at = now
        layout = candidate.bundle.layout
        settling = _SETTLING_SECONDS if layout.state else 0.0
        self._fill_seconds = max((layout.history_ticks - 1) * layout.period, settling)
        self.seconds = self._fill_seconds + (0.0 if kind == "rollback" else settings.audition)
        self._max_difference = max_difference(settings, limits) if kind == "swap" else np.inf
        self._sum_of_squares = np.zeros(len(limits.joints))

    @property
    def finished(self) -> bool:
        """Whether the candidate has run for long enough."""
        return self._count > 0 and self._elapsed >= self.seconds

    def skip_history(self) -> None:
        """Finish after one tick, for a candidate that has been running in standby all along."""
        self._fill_seconds = self.seconds = 0.0

    def compare(self, difference: Vector, period: float) -> None:
        """Add one tick's `target_difference`, even if a slower candidate did not step on it."""
        if self._elapsed >= self._fill_seconds - 1e-9:
            self._sum_of_squares = self._sum_of_squares + difference**2
            self._count += 1
        self._elapsed += period + 1e-9
        if not self.finished:
            return
        rms = np.sqrt(self._sum_of_squares / self._count)
        if rms.max() > self._max_difference:
            self.fail(
                f"its actions are far from the live policy's: {rms.max():.2f} rad at "
                f"'{self._limits.joints[rms.argmax()]}', and swap.max_difference is "
                f"{self._max_difference:g}. Watch it as the shadow; then force it, if it is "
                "meant to differ"
            )


def max_difference(settings: SwapSection, limits: SafetyLimits) -> float:
    """Return `swap.max_difference` in rad: as stated, or else the default for that robot."""
    default = _WALKER_DIFFERENCE_RAD if limits.floating else _ARM_DIFFERENCE_RAD
    return settings.max_difference or default
