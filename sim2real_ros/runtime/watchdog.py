"""The watchdog's logic: stop the robot when the guard's heartbeat ends, and hand it back later."""

import math
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from sim2real_ros.config.loaded import LoadedDeployment
from sim2real_ros.core.errors import InputError
from sim2real_ros.inputs import built_in
from sim2real_ros.robot.signals import JointSample, JointTargets, Vector
from sim2real_ros.runtime import events
from sim2real_ros.runtime.guard_events import Poll
from sim2real_ros.runtime.profiles import ProfileRegistry
from sim2real_ros.safety.effort_hold import EffortHold, borne_share
from sim2real_ros.safety.faults import Reason
from sim2real_ros.safety.feedback_monitors import LatenessMonitor, StuckEncoderDetector
from sim2real_ros.safety.monitor import DELAY_AWAITED
from sim2real_ros.safety.running_stop import RunningStop, away_seconds, begin_stop
from sim2real_ros.safety.stops import StopContext, choose_kind, holds_by_effort

# After a stall of the watchdog a heartbeat may be unread, so an expired lease waits this long.
_GRACE_SECONDS = 0.002
_MIN_STOP_SECONDS = 0.2  # a stop is sent for this long, even if the guard is back
# The interval between its own heartbeats and stop commands, while it has no heartbeat to answer.
_SEND_SHARE = 0.4  # of `limits.silence`
_MAX_SEND_SECONDS = 0.05


class WatchdogOutput(NamedTuple):
    """What the watchdog sends after one event: first the command, then the events in order."""

    command: JointTargets | None  # for the robot
    to_guard: list[events.Event]


class WatchdogRuntime:
    """Stops the robot when the guard's process goes silent.

    Each heartbeat of the guard carries a lease: the time (s) within which the next must arrive, or
    zero if the guard is not moving the robot. The watchdog follows the guard's commands and the
    joint states, so that it can plan the guard's fault stop when a lease runs out. It hands the
    robot back after a lease of zero. Send it a `Poll` whenever `deadline` has passed. All times
    are monotonic wall times (s).
    """

    def __init__(self, loaded: LoadedDeployment, now: float) -> None:
        self._model = loaded.model
        self.assembler = loaded.make_assembler()
        self.profiles = ProfileRegistry(loaded)
        self.limits = loaded.limits  # those of its last stop
        self._profile = ""  # that of its last stop
        self._last_command: JointTargets | None = None
        self._sample: JointSample | None = None
        self._encoders = StuckEncoderDetector(loaded.limits)
        self._lateness = LatenessMonitor(loaded.limits)
        self._delay: float | None = None
        self._position_at = self.heartbeat_at = -math.inf
        self._guard_at_rest = True
        self._policy_in_control = self._exiting = False
        self._stop: RunningStop | None = None
        self._hold: EffortHold | None = None
        # The positions (rad) and efforts (N m) with which the guard last held the arm up.
        self._borne: tuple[Vector, Vector] | None = None
        # The command that ends its own hold's efforts, unless the guard takes them over by then.
        self._let_go: JointTargets | None = None
        self._let_go_at = self._late_at = -math.inf
        self._send_period = min(self.limits.silence * _SEND_SHARE, _MAX_SEND_SECONDS)
        self._send_at = now + self._send_period
        self._lease_ends_at = self._grace_ends_at = math.inf

    @property
    def stopping(self) -> bool:
        """Whether the watchdog has taken the robot over."""
        return self._stop is not None

    @property
    def deadline(self) -> float:
        """The time at which the next `Poll` is due."""
        return min(self._send_at, self._lease_ends_at, self._grace_ends_at)

    def handle(self, event: events.Event, now: float) -> WatchdogOutput | None:
        """Process an event that arrived at `now`, and return what must be sent."""
        match event:
            case events.SensorReading(source=built_in.JOINTS):
                sample = self.assembler.add(event.value, now)
                if sample and sample.finite:
                    self._sample, self._position_at = sample, now
                    if self._lateness.check(sample.stamp, now):
                        self._late_at = now
                    self._encoders.update(sample, (self._last_command or sample).position, now)
            case events.CommandSent():
                self._last_command = event.targets
                self.assembler.on_command(event.targets, now)
                self._note_borne_weight(event.targets)
            case events.DelayReported():
                self._delay = None if event.seconds == DELAY_AWAITED else event.seconds
            case events.GuardHeartbeat():
                return self._on_heartbeat(event.lease, now)
            case Poll():
                return self._poll(now)
            case events.GuardStateChanged() if event.state.enabled:
                self._policy_in_control = event.state.policy_in_control
            case events.ProfilesAccepted():
                with suppress(InputError):
                    if event.limit_changes != self.profiles.limit_changes:
                        self.profiles = self.profiles.with_limit_changes(event.limit_changes)
                self.profiles.admit(event.profiles, self._profile)
        return None

    def request_exit(self, now: float) -> bool:
        """Return whether the process may end, which it may not while the robot moves.

        From the first call the watchdog sends no heartbeat, so the guard stops the robot. If the
        guard is silent too, the watchdog still does.
        """
        self._exiting = True
        if self._hold or self._let_go:
            return False
        if self._stop:
            return self._stop.arrived(now - _MIN_STOP_SECONDS)
        return self._guard_at_rest or not self._last_command

    def _note_borne_weight(self, command: JointTargets) -> None:
        """Keep the last efforts of the start, which show whether the driver bears the weight."""
        if self._policy_in_control or self._sample is None or command.drive is None:
            return
        if command.drive[self.limits.held].any():
            self._borne = (self._sample.position, command.drive)

    def _on_heartbeat(self, lease: float, now: float) -> WatchdogOutput | None:
        self.heartbeat_at = now
        self._guard_at_rest = lease == 0
        # A lease that is not finite would never run out, so it counts as having run out already.
        ends_at = now + lease if math.isfinite(lease) else now
        self._lease_ends_at = math.inf if self._guard_at_rest else ends_at
        self._grace_ends_at = math.inf
        if not self._guard_at_rest:
            self._let_go = None
        if self._stop:
            return None
        # Answering at once saves both processes a wake-up of their own.
        self._send_at = now + self._send_period
        return self._output(now)

    def _poll(self, now: float) -> WatchdogOutput | None:
        send = now >= self._send_at
        if send:
            # Like a ROS timer, it keeps its phase and skips the periods that it has missed.
            self._send_at = now + self._send_period - (now - self._send_at) % self._send_period
        if now >= self._lease_ends_at:
            self._lease_ends_at = math.inf
            self._grace_ends_at = now + _GRACE_SECONDS
        elif now >= self._grace_ends_at:
            self._grace_ends_at = math.inf
            if self._last_command and not self._stop:
                self._take_over(self._last_command, now)
                send = True
        return self._output(now) if send else None

    def _take_over(self, command: JointTargets, now: float) -> None:
        fresh = now - self._position_at <= self.limits.silence
        self.limits = self.profiles.limits_or_default(command.profile)
        self._profile = command.profile
        context = StopContext(command, None, fresh, self._policy_in_control, Reason.silent_guard)
        if sample := self._sample:
            context = replace(
                context,
                measured=sample.position,
                unseen=self._lateness.unseen_motion(sample.velocity, self._delay),
                moving=self._encoders.moving(sample, command.position),
                maybe_late=self._encoders.maybe_late(sample),
                effort=sample.effort,
                slipped=self._encoders.slipped,
                quiet=self._encoders.quiet,
            )
        self._stop = begin_stop(self.limits, self._model, context, now)
        limits = self.limits
        if self._stop.limp and holds_by_effort(limits, choose_kind(limits, context)):
            borne = self._borne
            share = borne_share(limits, self._model, *borne) if borne else limits.weight_share
            self._hold = EffortHold(limits, self._model, share, self._delay)

    def _stop_command(self, stop: RunningStop, now: float) -> JointTargets | None:
        """Return the stop's command, with the efforts that hold the arm up if it takes any."""
        if self._exiting:
            self._hold = self._let_go = None
        seen = self._seen_position(now)
        if self._hold is None:
            return stop.command(seen, now, lets_go=bool(self.limits.held.any()))
        measured = seen if self._late_at < self._position_at else None
        if measured is None:
            self._hold.mark_away()
        effort = self._hold.effort(measured, now)
        command = stop.command(seen, now, lets_go=not self._hold.bears(now))
        self._let_go, self._let_go_at = command, now + self.limits.horizon
        return command and replace(command, drive=command.drive_or_zero + effort)

    def _seen_position(self, now: float) -> Vector | None:
        seen = now - self._position_at <= away_seconds(self.limits)
        return self._sample.position if self._sample and seen else None

    def _output(self, now: float) -> WatchdogOutput:
        """Continue the stop if there is one, end it if the guard is back, and add a heartbeat."""
        command = None
        to_guard: list[events.Event] = []
        if self._stop:
            command = self._stop_command(self._stop, now)
            if command:
                self.assembler.on_command(command, now)
            if self._guard_at_rest and self._stop.arrived(now - _MIN_STOP_SECONDS):
                self._stop = self._hold = None
                if command:
                    to_guard.append(events.Handback(command))
        elif self._let_go and now >= self._let_go_at:
            command, self._let_go = self._let_go, None
        if self._stop or not self._exiting:
            to_guard.append(events.WatchdogHeartbeat(self.stopping))
        return WatchdogOutput(command and replace(command, profile=self._profile), to_guard)
