"""Applies events to the guard. A journal of these events is enough to replay it."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from sim2real_ros.config.loaded import LoadedDeployment
from sim2real_ros.core.errors import InputError
from sim2real_ros.core.state import snapshot_state
from sim2real_ros.inputs import built_in
from sim2real_ros.robot.joint_mapping import JointStateAssembler
from sim2real_ros.robot.signals import JointTargets
from sim2real_ros.runtime import events, guard_events
from sim2real_ros.runtime.driver_faults import driver_fault
from sim2real_ros.runtime.profiles import ProfileRegistry, first_loosened_key, limit_value
from sim2real_ros.safety.checks import WarmupResult
from sim2real_ros.safety.faults import Fault, Reason, fault_above
from sim2real_ros.safety.guard import Guard
from sim2real_ros.safety.limits import CHECKED_SENSORS, SafetyLimits
from sim2real_ros.safety.states import GuardState


class GuardDecision(NamedTuple):
    """The guard's response to one event."""

    command: JointTargets | None  # to be sent to the robot
    state: GuardState | None  # only if the event changed it
    fault: Fault | None  # only with `state`
    refusal: str | None  # why a request or a change of limits was not carried out


@snapshot_state("guard_runtime")
class GuardRuntime:
    """Turns each event into calls on the `Guard`, under the limits of the policy in control.

    Each setpoint names its control profile (gains and rate), which selects the limits.

    Args:
        loaded: The deployment.
        fault: A fault that is still latched from an earlier run.
    """

    guard: Guard
    assembler: JointStateAssembler
    profiles: ProfileRegistry
    limits: SafetyLimits  # those in force
    release_differences: list[str] | None = None  # None if there is no release manifest
    _profile: str = ""  # of the newest setpoint
    _sent_profile: str = ""  # of the newest command

    side_events = ()  # no event occurs inside `handle`, so the journal has none to add

    def __init__(self, loaded: LoadedDeployment, fault: Fault | None = None) -> None:
        self.guard = Guard(loaded.limits, loaded.model, fault)
        self.assembler = loaded.make_assembler()
        self.profiles = ProfileRegistry(loaded)
        self.limits = loaded.limits

    @property
    def guard_state(self) -> GuardState:
        """The guard's current state."""
        return self.guard.state

    @property
    def totals(self) -> dict[str, Any]:
        """How many commands each limit has clamped, for the journal."""
        return {"clamps": self.guard.clamps}

    def handle(self, event: events.Event, now: float) -> GuardDecision | None:
        """Process an event that arrived at `now` (s). Return None if nothing comes of it."""
        guard = self.guard
        previous_state = guard.state
        command = refusal = None
        match event:
            case events.SensorReading(source=built_in.JOINTS):
                sample = self.assembler.add(event.value, now)
                guard.monitor.driver_fault = driver_fault(self.assembler, now)
                command = guard.on_feedback(sample, now) if sample else None
            case events.SensorReading() if event.source in CHECKED_SENSORS:
                command = guard.on_feedback(event.value, now)
            case events.Setpoint(targets=targets):
                if not self._select_profile(targets.profile):
                    # The guard then faults with `invalid_setpoint`.
                    targets = replace(targets, position=targets.position * math.nan)
                command = guard.on_setpoint(targets, now)
            case guard_events.Interpolate():
                command = guard.interpolate(now)
            case guard_events.Shutdown():
                # No checks are run, since one of them may be the error that ends the process.
                guard.halt(now)
                # The watchdog's reply can no longer be received, so the robot is left to it.
                if not guard.stopper.awaits_watchdog:
                    command = guard.stopper.command(now, exiting=True)
            case _ if not self._record_report(event, now):
                refusal = self._apply_request(event, now)
                command = guard.poll(now)
        if command:
            self.assembler.on_command(command, now)
        if command and (self._profile or self._sent_profile):
            # A stop keeps the gains that it began with, whichever policy is selected meanwhile.
            if guard.state.enabled:
                self._sent_profile = self._profile
            command = replace(command, profile=self._sent_profile)
        if guard.state is not previous_state:
            return GuardDecision(command, guard.state, guard.fault, refusal)
        return GuardDecision(command, None, None, refusal) if command or refusal else None

    def _record_report(self, event: events.Event, now: float) -> bool:
        """Apply an event after which the checks can wait. Return False for any other event."""
        guard = self.guard
        match event:
            case events.WatchdogHeartbeat(stopping=False):
                guard.monitor.interlocks.on_watchdog(False, now)
            case events.Handback():
                guard.monitor.interlocks.on_watchdog(False, now)
                if self.limits.stops.keep_sending:
                    guard.take_back(event.targets.position, now, event.targets.drive)
            case guard_events.GuardStalled(heartbeat_age=age):
                guard.monitor.on_stall(event.since, now)
                guard.trip(fault_above(Reason.silent_guard, age, self.limits.silence), now)
            case events.WarmupReported():
                guard.warmup = WarmupResult(*event.result) if event.result else None
            case events.DelayReported():
                guard.monitor.delay = event.seconds
            case events.InputsMissing():
                guard.monitor.missing_inputs = event.names
            case events.ProfilesOffered():
                self.profiles.admit(event.profiles, self._profile, self._sent_profile)
            case guard_events.ReleaseChecked():
                self.release_differences = event.differences
                self._update_release_mismatch()
            case _:
                return False
        return True

    def _apply_request(self, event: events.Event, now: float) -> str | None:
        """Apply an event after which the checks must run at once. Return any refusal."""
        guard = self.guard
        match event:
            case guard_events.Enable():
                return guard.enable(now)
            case guard_events.Reset():
                return guard.reset(now)
            case guard_events.LimitsChanged():
                return self._change_limits(event.changes)
            case guard_events.Stop():
                guard.stop(now)
            case guard_events.Halt():
                guard.halt(now)
            case guard_events.GuardError():
                guard.trip(Fault(Reason.guard_error), now)
            case guard_events.EstopSignal():
                guard.monitor.interlocks.on_estop(event.topic, event.pressed, now)
            case guard_events.EstopLost():
                guard.monitor.interlocks.on_estop_lost(event.topic)
            case guard_events.ControllerReported():
                guard.monitor.interlocks.on_controller(event.topic, event.active)
            case guard_events.DeadmanSignal():
                guard.monitor.interlocks.on_deadman(event.held, now)
            case guard_events.SecondWriter():
                guard.monitor.interlocks.on_second_writer(event.topic, now)
            case events.WatchdogHeartbeat():
                guard.monitor.interlocks.on_watchdog(event.stopping, now)
        return None

    def _select_profile(self, name: str) -> bool:
        """Put the limits of a control profile in force. Return False if it is unknown."""
        limits = self.profiles.limits(name)
        if limits is None:
            return False
        if limits is not self.limits:
            self.guard.set_limits(limits)
        self.limits = limits
        self._profile = name
        return True

    def _change_limits(self, changes: Mapping[str, Any]) -> str | None:
        try:
            profiles = self.profiles.with_limit_changes({**self.profiles.limit_changes, **changes})
        except InputError as error:
            return str(error)
        limits = profiles.limits(self._profile) or self.limits
        if self.guard.moving and (key := first_loosened_key(changes, self.limits, limits)):
            return f"limits.{key} cannot be loosened while the robot is enabled. Stop it first."
        self.profiles = profiles
        self._select_profile(self._profile)
        self._update_release_mismatch()
        return None

    def _update_release_mismatch(self) -> None:
        """Count limits that were changed at run time as a difference from the manifest."""
        if self.release_differences is None:
            return
        differences = list(self.release_differences)
        released = self.profiles.with_limit_changes({}).limits("") or self.limits
        current = self.profiles.limits("") or self.limits
        for key in self.profiles.limit_changes:
            if (limit_value(released, key) != limit_value(current, key)).any():
                differences.append("limits")
        self.guard.release_mismatch = ", ".join(dict.fromkeys(differences))
