"""Runs another deployment's guard beside the recorded guard, on the recorded inputs.

The robot moves as it was recorded, whatever the other guard commands. So once the commands differ,
that motion no longer shows what the other guard would have seen, and its findings say so.
"""

from collections import Counter
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from sim2real_ros.config.loaded import LoadedDeployment
from sim2real_ros.recording.event_codec import OutputRecord
from sim2real_ros.recording.recorded_run import RecordedRun
from sim2real_ros.runtime import events
from sim2real_ros.runtime.guard_runtime import GuardRuntime
from sim2real_ros.safety.states import GuardState
from sim2real_ros.tools.replay.comparison import TOLERANCE, OutputComparison
from sim2real_ros.tools.replay.journal_reader import JournalPage
from sim2real_ros.tools.replay.replacement import ReplacedSetpoints
from sim2real_ros.tools.replay.replacement_guard import ReplacementGuard
from sim2real_ros.tools.replay.replayer import (
    Replayer,
    ReplayStep,
    recompute_output,
    refuse_unfit_journal,
)

# The faults that compare the robot's motion with its commands.
_FOLLOWING_FAULTS = {
    *("tracking_error", "not_following", "frozen_joint_state", "jumping_joint_state"),
    *("wrong_turn", "flipped_wrench"),
}
# The faults that other commands could bring about or prevent, by how they move the robot.
_MOTION_FAULTS = {
    *("overspeed", "tilt", "contact_force", "joint_out_of_range", "outside_workspace"),
    *("tracking_error", "not_following", "start_blocked", "wrong_turn", "flipped_wrench"),
}
_COMMAND_SIGNALS = ("command", "command_drive", "command_damping")


@dataclass(frozen=True)
class GuardFault:
    """A fault at a `time` of the bag (ns). Not `certain` if the motion would have differed."""

    time: int
    reason: str
    message: str
    certain: bool = True


@dataclass
class EnabledPeriod:
    """What both guards did from one recorded enable until the next.

    Attributes:
        recorded_fault: The fault in which the recorded guard ended it.
        other_fault: The fault that the other guard raised.
        refusal: The time (ns) and the reason, if the other guard refused the enable.
        commands_differ_at: Since when (ns) the commands differ by enough to move the robot.
        stop_differs: Whether both stopped the robot at once, but with other commands.
    """

    recorded_fault: GuardFault | None = None
    other_fault: GuardFault | None = None
    refusal: tuple[int, str] | None = None
    commands_differ_at: int | None = None
    stop_differs: bool = False

    def motion_holds(self, reason: str, time: int) -> bool:
        """Return whether the recorded motion can show if the other guard has a fault at a time."""
        differed = self.commands_differ_at is not None and self.commands_differ_at < time
        return not (differed and reason in _MOTION_FAULTS)

    @property
    def recurs(self) -> bool | None:
        """Whether the other guard would raise the recorded fault. None if that cannot be told."""
        recorded, other = self.recorded_fault, self.other_fault
        if recorded is None or self.refusal or (other and not other.certain):
            return None
        if other:
            return other.reason == recorded.reason
        return False if self.motion_holds(recorded.reason, recorded.time) else None


class GuardComparison:
    """Gives the recorded guard's events to the guard of the `other` deployment, and compares them.

    Args:
        recording: The run or incident.
        recorded: Its deployment.
        other: The deployment to try.
        keep_parameters: Apply the recorded changes of limits to the other guard too.
        tolerance: By how much an output may differ and still be the same.

    Attributes:
        divergence: The time (ns) and the signal of the first output that differs.
        periods: One for each recorded enable, and for each time that the record begins or resumes.
        recorded_clamps: How many commands each limit changed, and `other_clamps` would have.
    """

    def __init__(
        self,
        recording: RecordedRun,
        recorded: LoadedDeployment,
        other: LoadedDeployment,
        keep_parameters: bool,
        tolerance: float,
    ) -> None:
        self._replayer = Replayer(recording, recorded, "guard", restore_all=tolerance > 0)
        self._replayer.on_snapshot = self._on_snapshot
        self._replacement = ReplacementGuard(recorded, other, keep_parameters)
        self._outputs, self._commands = OutputComparison(tolerance), OutputComparison(TOLERANCE)
        # The recording has no signal of a switch that only the other deployment has.
        self._holds_deadman = recorded.limits.deadman is None and other.limits.deadman is not None
        self._other = self._replacement.start(None)
        self._in_gap = True  # until the next snapshot gives the other guard its state
        self._counted = Counter[str](), Counter[str]()
        self.divergence: tuple[int, str] | None = None
        self.periods: list[EnabledPeriod] = []
        self.recorded_clamps, self.other_clamps = Counter[str](), Counter[str]()

    @refuse_unfit_journal()
    def run(self, setpoints: ReplacedSetpoints | None) -> None:
        """Go through the recording. `setpoints` are the other policy's, if it is another."""
        for step in self._replayer.steps():
            event = step.event
            if event is None:
                self._in_gap = True
            elif not self._in_gap and self._replacement.takes(event):
                if setpoints and isinstance(event, events.Setpoint):
                    event = events.Setpoint(setpoints.substitute(event.targets))
                self._compare(step, event)

    def _on_snapshot(self, page: JournalPage) -> None:
        if page.number == 0:
            self._continue_with(self._replacement.start(self._replayer.runtime.guard.fault))
        elif self._in_gap:
            self._continue_with(self._replacement.take_over(page.snapshot, page.now))
        else:
            return
        self.periods.append(EnabledPeriod())

    def _compare(self, step: ReplayStep, event: events.Event) -> None:
        other = self._other
        self._replacement.tare_if_due(other, step.now)
        if self._holds_deadman:
            other.guard.monitor.interlocks.on_deadman(True, step.now)
        was_stopped = other.guard_state is GuardState.STOPPED
        recorded, output = step.recorded or {}, recompute_output(other, event, step.now) or {}
        if signal := self._outputs.first_difference(*map(_decisions, (step.output, output))):
            self.divergence = self.divergence or (step.time, signal)
        self._count_clamps(other)
        if recorded.get("state") == GuardState.STARTING.value:
            self._begin_period(other, step, output if was_stopped else {})
            return
        period = self.periods[-1]
        if recorded.get("state") == GuardState.FAULT.value:
            period.recorded_fault = GuardFault(step.time, recorded["fault"], recorded["message"])
        if output.get("state") == GuardState.FAULT.value:
            self._on_other_fault(period, step, output)
        elif recorded.get("state") == "active" and other.guard_state is GuardState.STARTING:
            # The robot now follows the policy, so a slower start could never end.
            self._take_over_now(step)
        self._compare_commands(period, step, output)

    def _begin_period(self, other: GuardRuntime, step: ReplayStep, output: OutputRecord) -> None:
        """Follow a recorded enable, whatever the other guard made of the time before it."""
        period = EnabledPeriod()
        self.periods.append(period)
        if "refused" in output:
            period.refusal = step.time, output["message"]
        elif other.guard_state is GuardState.STARTING:
            other.guard.set_limits(other.limits)
        else:
            self._take_over_now(step)

    def _on_other_fault(
        self, period: EnabledPeriod, step: ReplayStep, output: OutputRecord
    ) -> None:
        reason, recorded = output["fault"], period.recorded_fault
        still_enabled = self._replayer.runtime.guard_state.enabled
        if period.commands_differ_at and reason in _FOLLOWING_FAULTS and still_enabled:
            # The robot followed the recorded commands, and cannot have followed these.
            self._take_over_now(step)
        # After the recorded fault the robot was being stopped, which may cause any other.
        elif recorded is None or recorded.time == step.time or recorded.reason == reason:
            certain = period.motion_holds(reason, step.time)
            period.other_fault = GuardFault(step.time, reason, output["message"], certain)

    def _compare_commands(
        self, period: EnabledPeriod, step: ReplayStep, output: OutputRecord
    ) -> None:
        guard, limits = self._other.guard, self._other.limits
        enabled = guard.state.enabled
        if self._commands.first_difference(*map(_commands, (step.output, output))):
            if enabled:
                period.commands_differ_at = period.commands_differ_at or step.time
            elif _stop_together(period) and not self._replayer.runtime.guard_state.enabled:
                period.stop_differs = True
        if enabled and period.commands_differ_at and guard.limits is limits:
            # These checks would blame the robot for not following commands that it never got.
            no_limit = np.full_like(limits.lower, np.inf)
            unwatched = replace(
                limits,
                tracking_error=no_limit,
                overspeed=no_limit,
                start_lag=no_limit,
                tracking_seconds=np.zeros_like(limits.lower),
            )
            guard.set_limits(unwatched)

    def _take_over_now(self, step: ReplayStep) -> None:
        snapshot = self._replayer.snapshots.take(self._replayer.runtime)
        self._continue_with(self._replacement.take_over(snapshot, step.now))

    def _continue_with(self, other: GuardRuntime) -> None:
        self._other, self._in_gap = other, False
        self._counted = Counter(self._replayer.runtime.guard.clamps), Counter(other.guard.clamps)

    def _count_clamps(self, other: GuardRuntime) -> None:
        totals = self.recorded_clamps, self.other_clamps
        guards = self._replayer.runtime.guard, other.guard
        for total, guard, counted in zip(totals, guards, self._counted, strict=True):
            if new := guard.clamps - counted:
                total.update(new)
                counted.update(new)


def _stop_together(period: EnabledPeriod) -> bool:
    """Return whether both guards began their stop at once, and from the same commands."""
    times = [fault and fault.time for fault in (period.recorded_fault, period.other_fault)]
    return times[0] == times[1] and not (period.commands_differ_at or period.refusal)


def _decisions(output: OutputRecord | None) -> dict[str, Any]:
    """Leave out the name of the gains, which a swapped-in policy has and its replacement lacks."""
    return {signal: x for signal, x in (output or {}).items() if signal != "command_profile"}


def _commands(output: OutputRecord | None) -> dict[str, Any]:
    return {signal: x for signal, x in (output or {}).items() if signal in _COMMAND_SIGNALS}
