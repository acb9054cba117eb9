"""The guard's timing: stalls of its own process, heartbeats, autostart, polls and shutdown."""

import math
from collections.abc import Callable
from typing import Protocol

from sim2real_ros.robot.signals import JointTargets
from sim2real_ros.runtime import events, guard_events
from sim2real_ros.runtime.guard_runtime import GuardDecision, GuardRuntime
from sim2real_ros.safety.checks import find_faults
from sim2real_ros.safety.states import GuardState

POLL_SECONDS = 0.01
# While all is well, the next poll may wait for the next setpoint, within both of these bounds.
_MAX_POLL_PERIODS = 1.25  # policy periods
_MAX_POLL_SHARE = 0.42  # of `limits.silence`
_MIN_STALL_SHARE = 0.25  # of `limits.silence`; a shorter pause is not reported
_MIN_STALL_SECONDS = 1.5 * POLL_SECONDS  # nor is the mere wait for the next poll
_HEARTBEAT_SHARE = 0.2  # of `limits.silence`
_MAX_HEARTBEAT_SECONDS = 0.04
# A lease that has run out on arrival. It asks the watchdog to stop the robot.
_EXPIRED_LEASE_SECONDS = 1e-4
# Autostart waits until the self-test has passed for this long, since start-up is erratic.
_AUTOSTART_SECONDS = 1.0
# It also waits for the recorder, so that the start can be replayed, but no longer than this.
_RECORDER_TIMEOUT_SECONDS = 10.0
# DDS needs the process alive to deliver the last stop, and to resend it if it is lost.
_MIN_SHUTDOWN_SECONDS = 0.2


class GuardHost(Protocol):
    """The clocks and outputs that a `GuardSupervisor` runs on: a ROS node, or a simulator."""

    def now(self) -> float:
        """Return the runtime's time (s), which follows the simulator under `use_sim_time`."""

    def wall_time(self) -> float:
        """Return the monotonic time (s) by which the watchdog measures the guard's silence."""

    def send_command(self, command: JointTargets) -> None:
        """Send a command to the robot, and a copy to the other runtimes."""

    def publish(self, event: events.Event) -> None:
        """Send an event to the runtimes that the routing table lists for it."""

    def announce_state(self, state: GuardState, previous: GuardState | None) -> None:
        """Publish the guard's new state. `previous` is None the first time."""

    def schedule_poll(self, seconds: float) -> None:
        """Submit the next `Poll` within this time, in place of the one that was scheduled."""

    def connection_problems(self) -> str:
        """Describe the command topics with no driver and the e-stops with no publisher, if any."""


class GuardSupervisor:
    """Passes events to a `GuardRuntime`, sends its decisions, and does what depends on real time.

    It detects stalls of the guard's process, sends heartbeats, enables the robot under `autostart`
    and schedules polls. Each heartbeat carries a lease: the time (s) after which the watchdog stops
    the robot unless another heartbeat arrives, or zero for a robot at rest. All that the supervisor
    decides reaches the runtime as an event, so a replay of the recorded events needs no supervisor.

    Args:
        runtime: The guard's runtime.
        handle: The runtime's `handle`, or a wrapper that also records each event.
        host: The clocks and outputs.
        autostart: Enable the robot once the self-test passes, unless a fault is latched.
        wait_for_recorder: Delay autostart until `on_recorder_ready`, or a timeout.
    """

    def __init__(
        self,
        runtime: GuardRuntime,
        handle: Callable[[events.Event, float], GuardDecision | None],
        host: GuardHost,
        *,
        autostart: bool = False,
        wait_for_recorder: bool = False,
    ) -> None:
        self._runtime = runtime
        self._guard = runtime.guard
        self._handle = handle
        self._host = host
        self.autostart_pending = autostart and not runtime.guard.fault
        self._exiting = False
        self._announced_state: GuardState | None = None
        self._heartbeat_silence = runtime.limits.silence  # in force at the last heartbeat
        # All of these are readings of `host.wall_time`.
        self._event_at = self._heartbeat_at = self._not_ready_at = host.wall_time()
        self._recorder_deadline = self._event_at + _RECORDER_TIMEOUT_SECONDS * wait_for_recorder
        self._idle_until = self._earliest_exit = -math.inf

    def submit(self, event: events.Event) -> str | None:
        """Process any event for the guard. Return the reason if it is a request that is refused."""
        match event:
            case events.SensorReading():
                pass
            case events.Setpoint():
                self._dispatch(event, self._detect_stall())
                self._run_timers()
                self._schedule_poll(self._safe_poll_interval())
                return None
            case guard_events.Poll():
                self._dispatch(event, self._detect_stall())
                self._schedule_poll(POLL_SECONDS)
                self._run_timers()
                return None
            case events.ProfilesOffered() | guard_events.LimitsChanged():
                refusal = self._dispatch(event, self._detect_stall())
                # The policy node waits for this reply, and the watchdog plans its stop from it.
                profiles = self._runtime.profiles
                accepted = events.ProfilesAccepted(profiles.to_json(), profiles.limit_changes)
                self._host.publish(accepted)
                return refusal
            case guard_events.Enable():
                self.autostart_pending = False
                return self._enable()
            case guard_events.Stop() | guard_events.Halt() | guard_events.Reset():
                self.autostart_pending = False
            case guard_events.EstopSignal(pressed=True):
                self.autostart_pending = False
        return self._dispatch(event, self._detect_stall())

    def on_recorder_ready(self) -> None:
        """Stop delaying autostart for the recorder."""
        self._recorder_deadline = -math.inf

    def on_error(self) -> None:
        """Stop the robot, because a callback of the guard raised an exception."""
        self.autostart_pending = False
        self._dispatch(guard_events.GuardError(), self._host.now())

    def request_exit(self) -> bool:
        """Halt the robot, and return whether its stop has been sent.

        Go on submitting events until then, so that the stop sees the robot and yields to faults.
        """
        if not self._exiting:
            self._exiting = True
            self.submit(guard_events.Halt())
        return not self._guard.moving

    def begin_shutdown(self) -> None:
        """Stop the robot before the process ends. Then call `continue_shutdown` at each poll."""
        self.submit(guard_events.Shutdown())
        self._earliest_exit = self._host.wall_time() + _MIN_SHUTDOWN_SECONDS

    def continue_shutdown(self) -> bool:
        """Send the stop and a heartbeat again. Return False once the process may end."""
        if self._host.wall_time() >= self._earliest_exit and not self._guard.stopper.moving:
            return False
        self._dispatch(guard_events.Shutdown(), self._host.now())
        self._send_heartbeat()
        return True

    def _detect_stall(self) -> float:
        """Report a stall of this process, as the watchdog saw it. Return the runtime's time."""
        wall_time = self._host.wall_time()
        now = self._host.now()
        silence = self._runtime.limits.silence
        stall = wall_time - max(self._event_at, min(self._idle_until, wall_time))
        heartbeat_age = wall_time - self._heartbeat_at
        self._event_at = wall_time
        if stall > max(_MIN_STALL_SHARE * silence, _MIN_STALL_SECONDS) or heartbeat_age > silence:
            self._handle(guard_events.GuardStalled(now - stall, heartbeat_age), now)
        return now

    def _dispatch(self, event: events.Event, now: float) -> str | None:
        """Pass an event to the runtime and send what it decides. Return any refusal."""
        decision = self._handle(event, now)
        if decision and decision.command:
            self._host.send_command(decision.command)
        if self._guard.state is not self._announced_state:
            previous = self._announced_state
            self._announced_state = self._guard.state
            self._send_heartbeat()
            self._host.announce_state(self._announced_state, previous)
            self._schedule_poll(POLL_SECONDS)
        return decision.refusal if decision else None

    def _enable(self) -> str | None:
        if self._exiting:
            return "The guard is shutting down."
        # A controller that came up after the start would get a command far from the robot's pose.
        stopped = self._guard.state is GuardState.STOPPED
        ready = stopped and not self._guard.self_test(self._host.now())
        if ready and (problems := self._host.connection_problems()):
            return f"The self-test failed: {problems}"
        return self._dispatch(guard_events.Enable(), self._detect_stall())

    def _run_timers(self) -> None:
        """Autostart and send a heartbeat, if either is due."""
        wall_time = self._event_at
        if self.autostart_pending:
            if wall_time < self._recorder_deadline or self._guard.self_test(self._host.now()):
                self._not_ready_at = wall_time
            elif wall_time - self._not_ready_at > _AUTOSTART_SECONDS:
                self.autostart_pending = self._enable() is not None
        silence = self._runtime.limits.silence
        interval = min(silence * _HEARTBEAT_SHARE, _MAX_HEARTBEAT_SECONDS)
        # A swap can lengthen the silence, and with it the polls, beyond the lease that is running.
        if wall_time - self._heartbeat_at > interval or silence != self._heartbeat_silence:
            self._send_heartbeat()

    def _send_heartbeat(self) -> None:
        self._heartbeat_at = self._host.wall_time()
        self._heartbeat_silence = self._runtime.limits.silence
        guard, silence = self._guard, self._heartbeat_silence
        # A watchdog that wants to end falls silent, and waits for a lease of zero.
        watched = self._host.now() - guard.monitor.interlocks.watchdog_at <= silence
        if guard.stopper.awaits_watchdog:
            lease = _EXPIRED_LEASE_SECONDS
        else:
            lease = silence if guard.moving or (guard.stopper.holds_up and watched) else 0.0
        self._host.publish(events.GuardHeartbeat(lease))

    def _safe_poll_interval(self) -> float:
        """Return a time (s) that passes the next setpoint, if no check can fail until then."""
        limits = self._runtime.limits
        interval = min(_MAX_POLL_PERIODS * limits.period, _MAX_POLL_SHARE * limits.silence)
        active = self._guard.state is GuardState.ACTIVE
        if active and not find_faults(self._guard.monitor, self._host.now() + interval):
            return max(interval, POLL_SECONDS)
        return POLL_SECONDS

    def _schedule_poll(self, seconds: float) -> None:
        # Time that the guard chose to sleep is no stall.
        self._idle_until = self._event_at + seconds - POLL_SECONDS
        self._host.schedule_poll(seconds)
