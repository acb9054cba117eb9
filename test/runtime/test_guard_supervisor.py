"""The guard's stalls, heartbeats, polls, autostart and shutdown, on a simulated arm."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
from policies import Run, arm_spec, linear, still_arm, write_bundle, write_deployment
from swaps.variants import variant

from sim2real_ros.policy.bundle import load_bundle
from sim2real_ros.runtime import events, guard_events
from sim2real_ros.runtime.guard_runtime import GuardRuntime
from sim2real_ros.runtime.guard_supervisor import POLL_SECONDS, GuardSupervisor
from sim2real_ros.safety.faults import Fault, Reason
from sim2real_ros.safety.states import GuardState


class RecordingHost:
    """Hosts a new supervisor for the guard of a lock-step run, and keeps what passes through."""

    def __init__(self, run, **options):
        self.run = run
        self.problems = ""
        self.handled, self.published, self.states, self.polls = [], [], [], []
        run.supervisor = GuardSupervisor(run.guard_runtime, self.handle, self, **options)

    def handle(self, event, now):
        self.handled.append(event)
        return self.run.guard_runtime.handle(event, now)

    def now(self):
        return self.run.now

    def wall_time(self):
        return self.run.now

    def send_command(self, command):
        self.run.send_command(command, self.run.guard_runtime)

    def publish(self, event):
        self.published.append((self.run.now, event))
        self.run.route(event)

    def announce_state(self, state, previous):
        self.states.append((previous, state))

    def schedule_poll(self, seconds):
        self.polls.append(seconds)

    def connection_problems(self):
        return self.problems

    @property
    def heartbeats(self):
        """The time and the lease of each heartbeat."""
        sent = [pair for pair in self.published if isinstance(pair[1], events.GuardHeartbeat)]
        return np.array([(time, heartbeat.lease) for time, heartbeat in sent])

    @property
    def stalls(self):
        return [event for event in self.handled if isinstance(event, guard_events.GuardStalled)]


@pytest.fixture
def run(tmp_path):
    return Run(still_arm(tmp_path))


def freeze_guard(run, seconds):
    run.guard_frozen = True
    run.go(seconds)
    run.guard_frozen = False


def braking_run(folder):
    """Return a run whose arm moves at 1 rad/s, and needs half a second to stop."""
    write_bundle(folder / "bundle", arm_spec(), linear(np.zeros((6, 6)), 2 * np.eye(6)[0]))
    run = Run(write_deployment(folder, limits={"velocity": 1, "acceleration": 2}))
    assert run.start() is None
    run.go(0.7)
    return run


def test_each_state_is_announced_once_and_a_healthy_run_has_no_stall(run):
    host = RecordingHost(run)
    assert run.start() is None
    run.go(0.5)
    run.send_to_guard(guard_events.Stop())
    run.go(0.5)
    states = [None, GuardState.STOPPED, GuardState.STARTING, GuardState.ACTIVE, GuardState.STOPPED]
    assert host.states == list(pairwise(states))
    assert host.stalls == []


def test_the_lease_is_held_from_the_enable_until_the_robot_has_braked(tmp_path):
    run = braking_run(tmp_path)
    host, silence = RecordingHost(run), run.loaded.limits.silence
    run.go(0.1)
    run.send_to_guard(guard_events.Stop())
    stopped_at = run.now
    run.go(1)
    times, leases = host.heartbeats.T
    assert set(leases[times < stopped_at + 0.45]) == {silence}
    assert set(leases[times > stopped_at + 0.6]) == {0}
    assert np.diff(times).max() < silence / 2


@pytest.mark.parametrize("rate", [25, 10])
def test_no_poll_is_put_off_past_the_lease_after_a_swap_to_a_slower_policy(run, rate):
    """The slower policy's longer silence must reach the watchdog before the guard relies on it."""
    host, spare = RecordingHost(run), []

    def check_poll(seconds):
        sent_at, lease = host.heartbeats[-1]
        spare.append(sent_at + lease - run.now - seconds)

    run.start()
    submit = run.supervisor.submit
    # A live guard sleeps between setpoints, so only those renew the lease.
    run.supervisor.submit = lambda event: None if event == guard_events.Poll() else submit(event)
    host.schedule_poll = check_poll
    run.swap(load_bundle(variant(run.loaded.bundle.folder, "slow", rate=rate)))
    run.go(1.5)
    assert (run.fault, run.policy.live_policy.profile.period) == (None, 1 / rate)
    assert min(spare) > 0.02


def test_a_short_stall_is_reported_and_is_no_fault(run):
    host = RecordingHost(run)
    run.start()
    run.go(0.1)
    while not run.step():
        pass
    began, heartbeat_at = run.now, host.heartbeats[-1, 0]
    # One setpoint is lost, and the next is in time.
    freeze_guard(run, 1.7 * run.loaded.limits.period)
    woke_at = run.now
    run.go(0.5)
    (stall,) = host.stalls
    assert began <= stall.since < began + run.loaded.limits.period
    assert stall.heartbeat_age == pytest.approx(woke_at - heartbeat_at, abs=POLL_SECONDS)
    assert (run.guard.state, run.fault) == (GuardState.ACTIVE, None)


def test_a_long_stall_is_blamed_on_the_guard_and_not_on_the_inputs_that_it_missed(run):
    host = RecordingHost(run)
    run.start()
    run.watchdog_frozen = True
    freeze_guard(run, 0.3)
    run.go(0.02)
    assert run.guard.fault.reason is Reason.silent_guard
    assert run.guard.fault.value == pytest.approx(0.3, abs=0.03)
    # The lease that asks the watchdog to take over.
    assert 0 < host.heartbeats[-1, 1] < 0.001


def test_under_a_short_silence_the_wait_for_a_poll_is_no_stall(tmp_path):
    write_bundle(tmp_path / "bundle", arm_spec(rate=100), linear(np.zeros((6, 6))))
    run = Run(write_deployment(tmp_path, limits={"silence": 0.02}))
    host = RecordingHost(run)
    assert run.start() is None
    run.offer = lambda name, reading: None
    run.go(0.02 + POLL_SECONDS + 0.002)
    assert (host.stalls, run.fault) == ([], "stale_joint_state")


def test_an_exit_brakes_with_the_joint_states_in_view_and_cannot_be_undone(tmp_path):
    run = braking_run(tmp_path)
    began = run.now
    while not run.supervisor.request_exit():
        run.step()
    assert run.now - began == pytest.approx(0.5, abs=0.04)
    assert run.send_to_guard(guard_events.Enable()) == "The guard is shutting down."


def test_autostart_waits_until_each_e_stop_has_said_false(run):
    RecordingHost(run, autostart=True)
    run.send_to_guard(guard_events.EstopLost("/red"))
    assert seconds_until_enabled(run, 1.5) is None
    run.send_to_guard(guard_events.EstopSignal("/red", pressed=False))
    assert seconds_until_enabled(run, 1.5)
    run.send_to_guard(guard_events.EstopLost("/red"))
    assert run.fault == "silent_estop"


def test_an_inactive_controller_stops_the_robot(run):
    run.start()
    run.send_to_guard(guard_events.ControllerReported("/commands", active=False))
    assert str(run.guard.fault).startswith("inactive_controller (/commands)")


def test_a_stall_at_rest_is_no_fault(run):
    run.go(0.2)
    freeze_guard(run, 1)
    run.go(0.1)
    assert (run.fault, run.start()) == (None, None)


def test_polls_wait_for_the_next_setpoint_only_while_no_check_can_fail(run):
    host, limits = RecordingHost(run), run.loaded.limits
    run.go(0.2)
    assert set(host.polls) == {POLL_SECONDS}
    run.start()
    run.go(0.2)
    assert limits.period < max(host.polls) < limits.silence / 2
    run.watchdog_frozen = True
    run.go(limits.silence / 2 + 0.005)
    host.polls.clear()
    run.go(limits.silence)
    assert set(host.polls) == {POLL_SECONDS}


def test_the_watchdog_is_sent_the_limits_in_force_even_after_a_refusal(run):
    run.start()
    assert run.send_to_guard(guard_events.LimitsChanged({"velocity": 0.5})) is None
    assert "cannot be loosened" in run.send_to_guard(guard_events.LimitsChanged({"velocity": 1}))
    assert run.watchdog.profiles.limit_changes == {"velocity": 0.5}


def test_a_missing_connection_refuses_a_start_that_would_otherwise_pass(run):
    host = RecordingHost(run)
    host.problems = "no driver listens."
    assert "no driver" not in run.send_to_guard(guard_events.Enable())
    run.go(0.2)
    assert run.send_to_guard(guard_events.Enable()) == "The self-test failed: no driver listens."
    assert run.guard.state is GuardState.STOPPED


def seconds_until_enabled(run, timeout):
    began = run.now
    while not run.guard.state.enabled and run.now - began < timeout:
        run.step()
    return run.now - began if run.guard.state.enabled else None


def test_autostart_enables_once_after_the_self_test_has_passed_for_a_second(run):
    RecordingHost(run, autostart=True)
    run.go(0.8)
    run.watchdog_frozen = True
    run.go(0.2)
    run.watchdog_frozen = False
    assert seconds_until_enabled(run, 2) == pytest.approx(1, abs=0.03)
    run.guard.halt(run.now)
    assert seconds_until_enabled(run, 1.5) is None


@pytest.mark.parametrize(("ready_at", "enabled_at"), [(0.5, 1.5), (None, 11)])
def test_autostart_waits_for_the_recorder_for_up_to_ten_seconds(run, ready_at, enabled_at):
    RecordingHost(run, autostart=True, wait_for_recorder=True)
    if ready_at:
        run.go(ready_at)
        run.supervisor.on_recorder_ready()
    seconds_until_enabled(run, 12)
    assert run.now == pytest.approx(enabled_at, abs=0.03)


def test_autostart_keeps_trying_until_the_driver_is_connected(run):
    host = RecordingHost(run, autostart=True)
    host.problems = "no driver listens."
    assert seconds_until_enabled(run, 1.5) is None
    host.problems = ""
    assert seconds_until_enabled(run, 1) <= 2 * POLL_SECONDS


@pytest.mark.parametrize(
    "event",
    [*guard_events.REQUESTS.values(), guard_events.EstopSignal("/red", pressed=True)],
    ids=lambda event: event.kind,
)
def test_any_request_or_an_e_stop_cancels_autostart(run, event):
    RecordingHost(run, autostart=True)
    run.send_to_guard(guard_events.EstopSignal("/red", pressed=False))
    assert run.supervisor.autostart_pending
    run.send_to_guard(event)
    run.send_to_guard(guard_events.EstopSignal("/red", pressed=False))
    assert seconds_until_enabled(run, 1.5) is None


def test_a_fault_from_the_last_run_cancels_autostart(run):
    run.replace_guard(GuardRuntime(run.loaded, Fault(Reason.unclean_exit)))
    RecordingHost(run, autostart=True)
    assert not run.supervisor.autostart_pending


def test_an_error_cancels_autostart_and_stops_a_moving_robot(run):
    RecordingHost(run, autostart=True)
    run.supervisor.on_error()
    assert not run.supervisor.autostart_pending
    run.start()
    run.supervisor.on_error()
    assert run.fault == "guard_error"


def test_a_setpoint_for_an_unknown_profile_is_a_fault(run):
    run.start()
    run.go(0.1)
    run.send_to_guard(events.Setpoint(replace(run.ticks[-1].setpoint, profile="unknown")))
    assert run.fault == "invalid_setpoint"


@pytest.mark.parametrize(("moving", "seconds"), [(False, 0.2), (True, 0.5)])
def test_a_shutdown_lasts_until_the_robot_has_braked_and_keeps_the_lease(tmp_path, moving, seconds):
    run = braking_run(tmp_path)
    if not moving:
        run.send_to_guard(guard_events.Stop())
        run.go(1)
    began = run.now
    run.supervisor.begin_shutdown()
    # The node takes no more messages by then.
    run.guard_frozen = True
    while run.supervisor.continue_shutdown():
        run.go(POLL_SECONDS)
    assert run.now - began == pytest.approx(seconds, abs=0.04)
    run.go(0.5)
    assert (run.guard.state, run.fault) == (GuardState.STOPPED, None)
