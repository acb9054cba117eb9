"""All that can happen to the guard, as named events: a journal of them repeats a run."""

import math
from dataclasses import replace
from typing import Any, NamedTuple

from sim2real_ros.config.loaded import LoadedDeployment
from sim2real_ros.core.errors import InputError
from sim2real_ros.robot.signals import JointTargets
from sim2real_ros.runtime.profiles import ProfileRegistry, first_loosened_key, limit_value
from sim2real_ros.safety.faults import Fault, Reason, fault_above
from sim2real_ros.safety.guard import Guard
from sim2real_ros.safety.self_test import WarmupResult
from sim2real_ros.safety.states import GuardState

REQUESTS = ("enable", "stop", "halt", "reset")


class GuardDecision(NamedTuple):
    """`state` is there only if it has changed, and `fault` with it."""

    command: JointTargets | None
    state: GuardState | None
    fault: Fault | None
    refusal: str | None


class GuardRuntime:
    """`limits` are those in force, of the tuning that the newest setpoint named."""

    side_events = ()
    # What differed from the release manifest at the start; None if there is no manifest.
    release_differences: list[str] | None = None

    def __init__(self, loaded: LoadedDeployment, fault: Fault | None = None) -> None:
        self.limits = loaded.limits
        self.profiles = ProfileRegistry(loaded)
        # A stop keeps the gains that it began with, whichever policy is chosen meanwhile.
        self._tuning = self._sent_tuning = ""
        self.assembler = loaded.make_assembler()
        self.guard = Guard(loaded.limits, loaded.model, fault)

    @property
    def guard_state(self) -> GuardState:
        return self.guard.state

    @property
    def totals(self) -> dict[str, Any]:
        return {"clamps": self.guard.clamps}

    def apply(self, kind: str, now: float, value: Any) -> GuardDecision | None:
        guard, before = self.guard, self.guard.state
        if kind == "limits":
            refusal = self._change_limits(value)
        else:
            refusal = getattr(guard, kind)(now) if kind in REQUESTS else None
        command = self._answer(kind, now, value)
        if command and (self._tuning or self._sent_tuning):
            self._sent_tuning = self._tuning if guard.state.enabled else self._sent_tuning
            command = replace(command, profile=self._sent_tuning)
        if guard.state is not before:
            return GuardDecision(command, guard.state, guard.fault, refusal)
        return GuardDecision(command, None, None, refusal) if command or refusal else None

    def _change_limits(self, changes: dict[str, Any]) -> str | None:
        try:
            tunings = self.profiles.with_limit_changes(self.profiles.limit_changes | changes)
        except InputError as error:
            return str(error)
        limits = tunings.limits(self._tuning) or self.limits
        moving = self.guard.state.enabled or self.guard.stopper.moving
        if moving and (key := first_loosened_key(changes, self.limits, limits)):
            return f"limits.{key} cannot be loosened while the robot is enabled. Stop it first."
        self.profiles = tunings
        self._tune(self._tuning)
        self._compare_with_release()
        return None

    def _compare_with_release(self) -> None:
        if self.release_differences is None:
            return
        changes = self.profiles.limit_changes
        stated, own = (
            x.limits("") or self.limits
            for x in (self.profiles.with_limit_changes({}), self.profiles)
        )
        changed = any((limit_value(stated, key) != limit_value(own, key)).any() for key in changes)
        self.guard.release_mismatch = ", ".join(
            dict.fromkeys(self.release_differences + ["limits"] * changed)
        )

    def _tune(self, tuning: str) -> bool:
        """Whether it is known."""
        limits = self.profiles.limits(tuning)
        if limits and limits is not self.limits:
            self.guard.set_limits(limits)
        if limits:
            self.limits, self._tuning = limits, tuning
        return limits is not None

    def _answer(self, kind: str, now: float, value: Any) -> JointTargets | None:
        guard = self.guard
        if kind == "joints":
            sample = self.assembler.add(value, now)
            return guard.on_feedback(sample, now) if sample else None
        if kind in ("imu", "odometry", "wrench"):
            return guard.on_feedback(value, now)
        if kind == "setpoint":
            if not self._tune(value.profile):
                value = replace(value, position=value.position * math.nan)
            return guard.on_setpoint(value, now)
        if kind == "between":
            return guard.interpolate(now)
        if kind == "wind_down":
            # With no checks, one of which may be the error that ends the process.
            guard.halt(now)
            # The watchdog's answer cannot be heard any more, so the robot is left to it.
            return None if guard.stopper.awaits_watchdog else guard.stopper.command(now)
        return guard.poll(now) if self._hear(kind, now, value) else None

    def _hear(self, kind: str, now: float, value: Any) -> bool:
        """Whether the guard must look at once."""
        guard, interlocks = self.guard, self.guard.monitor.interlocks
        if kind == "watchdog":
            interlocks.on_watchdog(value, now)
            return bool(value)
        if kind == "woke":
            slept_at, unheard = value
            guard.monitor.on_stall(slept_at, now)
            guard.trip(fault_above(Reason.silent_guard, unheard, self.limits.silence), now)
        elif kind == "estop":
            interlocks.on_estop(*value)
        elif kind == "deadman":
            interlocks.on_deadman(value, now)
        elif kind == "writer":
            interlocks.on_second_writer(value, now)
        elif kind == "error":
            guard.trip(Fault(Reason.guard_error), now)
        elif kind == "handback":
            interlocks.on_watchdog(False, now)
            if self.limits.stops.keep_sending:
                guard.take_back(value.position, now)
        elif kind == "rehearsal":
            guard.warmup = value and WarmupResult(*value)
        elif kind == "delay":
            guard.monitor.delay = value
        elif kind == "tunings":
            self.profiles.admit(value, self._tuning, self._sent_tuning)
        elif kind == "release":
            self.release_differences = value
            self._compare_with_release()
        return kind not in ("woke", "handback", "rehearsal", "delay", "tunings", "release")
