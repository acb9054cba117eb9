"""Every fault against every state, and what it takes to move again."""

import numpy as np
import pytest
from gantry import (
    BOX,
    LEVEL,
    PERIOD,
    SILENCE,
    STEP,
    ZERO,
    GuardHarness,
    X,
    Y,
    Z,
    fault_fields,
    leaning,
    limits,
    per_joint,
    sample,
)
from hypothesis import given
from hypothesis import strategies as st

from sim2real_ros.robot.signals import Imu, JointTargets, Odometry, Wrench
from sim2real_ros.safety import checks
from sim2real_ros.safety.checks import WarmupResult, find_faults, pose_fault
from sim2real_ros.safety.faults import Fault, Reason, fault_above
from sim2real_ros.safety.monitor import DELAY_AWAITED, InputMonitor
from sim2real_ros.safety.states import GuardState

EQUIPPED = {
    "sensors": frozenset({"wrench", "imu", "odometry"}),
    "force": 40,
    "deadman": 0.25,
    "floating": True,
    "stops": {"stand_seconds": 4, "balance": True},
}
NAN = per_joint(np.nan)
# Each fault that lasts as long as its cause, and the harness's inputs that cause it.
CAUSES = [
    ("deadman", {"deadman": False}),
    ("deadman", {"deadman": None}),
    ("stale_joint_state", {"position": None}),
    ("non_finite_joint_state", {"position": NAN}),
    ("frozen_joint_state", {"velocity": X}),
    ("overspeed", {"velocity": 5 * X}),
    ("stale_wrench", {"wrench": None}),
    ("non_finite_wrench", {"wrench": Wrench(NAN, ZERO)}),
    ("contact_force", {"wrench": Wrench(50 * Z, ZERO)}),
    ("stale_imu", {"imu": None}),
    ("invalid_imu", {"imu": Imu(0 * LEVEL, ZERO)}),
    ("frozen_imu", {"imu": leaning(0, 1)}),
    ("stale_odometry", {"odometry": None}),
    ("non_finite_odometry", {"odometry": Odometry(NAN, "")}),
    ("stale_setpoint", {"setpoint": None}),
    ("stale_setpoint", {"setpoint_lag": 13}),
    ("invalid_setpoint", {"setpoint": per_joint([0, np.nan, 0])}),
    ("invalid_setpoint", {"setpoint": np.zeros(2)}),
    ("invalid_setpoint", {"drive": NAN}),
    ("second_writer", {"second_writer": "/joint_command"}),
    ("silent_watchdog", {"stopping": None}),
]


def in_state(state, **changes):
    harness = GuardHarness(**EQUIPPED | changes)
    if state is GuardState.STARTING:
        harness.guard.enable(harness.now)
    elif state is not GuardState.STOPPED:
        harness.activate()
    if state is GuardState.FAULT:
        harness.guard.trip(Fault(Reason.unclean_exit), harness.now)
    if state in (GuardState.STANDING, GuardState.BALANCING):
        harness.guard.stop(harness.now)
    if state is GuardState.BALANCING:
        harness.steps += 512
        harness.guard.monitor.on_stall(harness.now - 4, harness.now + STEP)
        harness.run(0.125)
    assert harness.state is state
    return harness


def test_a_deployment_that_differs_from_its_release_is_not_enabled():
    harness = in_state(GuardState.STOPPED)
    harness.guard.release_mismatch = "policy, limits"
    assert "unreleased (policy, limits)" in harness.guard.enable(harness.now)
    assert harness.state is GuardState.STOPPED


@pytest.mark.parametrize("state", GuardState)
def test_every_state_against_every_fault(state):
    for reason in Reason:
        harness = in_state(state)
        before, fault = harness.guard.fault, Fault(reason, 2, 1)
        harness.commands.clear()
        harness.setpoint = X / 2
        harness.guard.trip(fault, harness.now)
        harness.run(0.125)
        after = (GuardState.FAULT, fault) if state.enabled else (state, before)
        assert (harness.state, harness.guard.fault) == after
        assert bool(harness.commands) == (state is not GuardState.STOPPED)
        assert all(
            command.stamp is None and not command.position.any() for command in harness.commands
        )


@pytest.mark.parametrize(("reason", "cause"), CAUSES)
@pytest.mark.parametrize("state", [state for state in GuardState if state.enabled])
def test_a_fault_holds_the_robot_until_reset_and_then_enable(state, reason, cause):
    harness = in_state(state)
    guard, harness.follows = harness.guard, False
    healthy = {name: getattr(harness, name) for name in cause}
    vars(harness).update(cause)
    harness.until(lambda: harness.state is not state, 0.3)
    assert (harness.state, harness.reason) == (GuardState.FAULT, reason)
    assert guard.reset(harness.now).startswith(f"Its cause is still there. {reason}")

    vars(harness).update(healthy | {"setpoint": X / 8})
    harness.run(0.5)
    guard.stop(harness.now)
    assert guard.enable(harness.now) == f"A fault is latched; reset it first. {guard.fault}"
    assert guard.reset(harness.now) is None
    harness.run(0.125)
    assert (harness.state, guard.fault) == (GuardState.STOPPED, None)
    assert not np.any([command.position for command in harness.commands])
    assert harness.activate().run(0.125)[-1].position[0] == 0.125


@pytest.mark.parametrize(("reason", "cause"), CAUSES)
def test_the_self_test_refuses_with_the_reason(reason, cause):
    harness = in_state(GuardState.STOPPED)
    vars(harness).update(cause)
    harness.run(0.3)
    assert harness.guard.enable(harness.now).startswith(f"The self-test failed. {reason}")
    assert (harness.state, harness.commands) == (GuardState.STOPPED, [])


def test_an_e_stop_stays_pressed_until_its_own_topic_releases_it():
    harness = GuardHarness().activate()
    for topic, pressed in (("/b", True), ("/a", True), ("/a", False), ("/c", False)):
        harness.interlocks.on_estop(topic, pressed)
    harness.run(STEP)
    assert fault_fields(harness.guard.fault) == ("estop", None, None, "/b")
    assert harness.guard.reset(harness.now)
    harness.interlocks.on_estop("/b", False)
    harness.place(None)
    harness.run(1)
    assert harness.guard.reset(harness.now) is None


@pytest.mark.parametrize(
    ("name", "reason", "limit"),
    [
        ("position", "stale_joint_state", SILENCE),
        ("setpoint", "stale_setpoint", SILENCE),
        ("wrench", "stale_wrench", SILENCE),
        ("odometry", "stale_odometry", SILENCE),
        ("stopping", "silent_watchdog", SILENCE),
        ("deadman", "deadman", 0.25),
    ],
)
def test_silence_is_a_fault_as_soon_as_it_passes_its_limit(name, reason, limit):
    harness = in_state(GuardState.ACTIVE)
    harness.until(lambda: harness.steps % 4 == 0)
    setattr(harness, name, None)
    assert harness.until(lambda: harness.reason) == limit + STEP
    assert fault_fields(harness.guard.fault) == (reason, limit + STEP, limit, None)


def test_the_input_that_silences_the_policy_is_named():
    harness = GuardHarness().activate()
    harness.guard.monitor.missing_inputs, harness.setpoint = "camera", None
    harness.until(lambda: harness.reason)
    assert (harness.reason, harness.guard.fault.where) == ("stale_setpoint", "camera")


def test_a_fault_of_the_driver_s_conventions_stops_the_robot():
    harness = GuardHarness().activate()
    harness.guard.monitor.driver_fault = Fault(Reason.wrong_turn)
    harness.run(STEP)
    assert harness.reason == "wrong_turn"


@pytest.mark.parametrize(("found", "reason"), [(DELAY_AWAITED, "unknown_delay"), (0.02, None)])
def test_a_walker_is_handed_to_its_policy_only_with_a_measured_delay(found, reason):
    harness = GuardHarness(floating=True, probe=0.03)
    monitor = harness.guard.monitor
    monitor.delay = -1.0  # as journals store it
    harness.guard.enable(harness.now)
    assert np.any([command.position for command in harness.run(0.25)])
    assert (monitor.delay_awaited, monitor.known_delay) == (True, None)
    monitor.delay = found
    harness.until(lambda: harness.state is not GuardState.STARTING)
    assert (harness.reason, harness.state.enabled) == (reason, reason is None)


def test_a_silent_driver_is_blamed_before_the_policy_that_it_silences():
    harness = GuardHarness().activate()
    harness.until(lambda: harness.steps % 4 == 3)
    harness.place(None)
    harness.until(lambda: harness.reason)
    assert harness.reason == "stale_joint_state"


def test_a_fault_from_an_earlier_run_is_latched_and_sends_nothing():
    harness = GuardHarness(Fault(Reason.unclean_exit))
    assert "unclean_exit" in harness.guard.enable(harness.now)
    assert (harness.state, harness.commands) == (GuardState.FAULT, [])
    assert harness.guard.reset(harness.now) is None
    harness.activate()
    assert (harness.guard.reset(harness.now), harness.state) == (None, GuardState.ACTIVE)


@pytest.mark.parametrize(
    ("warmup", "fault"),
    [
        (None, ("unproven_model", None, None, None)),
        (WarmupResult(False, 0.001), ("wrong_bundle", None, None, None)),
        (WarmupResult(True, 0.04), ("slow_model", 0.04, PERIOD, None)),
        (WarmupResult(True, PERIOD), None),
    ],
)
def test_the_self_test_requires_the_right_model_inside_its_deadline(warmup, fault):
    harness = GuardHarness()
    harness.guard.warmup = warmup
    assert fault_fields(harness.guard.self_test(harness.now)) == fault


def test_a_guard_with_no_input_refuses_to_start():
    guard = type(GuardHarness().guard)(GuardHarness().limits, None)
    assert (guard.warmup, guard.fault, guard.moving) == (None, None, False)
    assert "silent_watchdog" in guard.enable(0)
    assert guard.on_setpoint(JointTargets(0, ZERO), 0) is guard.poll(0) is None


@pytest.mark.parametrize("source", ["joint_state", "imu"])
def test_the_self_test_requires_sensors_as_fast_as_the_policy(source):
    for steps, fault in ((5, None), (6, ("slow_sensor", 6 * STEP, 5 * STEP, source))):
        harness = in_state(GuardState.STOPPED)
        arrivals = harness.guard.monitor.arrivals
        for number in range(32):
            arrivals.record(source, harness.now + number * steps * STEP)
        assert fault_fields(harness.guard.self_test(harness.now)) == fault


@pytest.mark.parametrize(
    ("position", "changes", "fault"),
    [
        (-1.0625 * Y, {}, ("joint_out_of_range", 0.0625, 0.02, "y")),
        (1.25 * Y, {"floating": True}, ("joint_out_of_range", 0.25, 0.2, "y")),
        (1.25 * Y, {"workspace": BOX}, ("joint_out_of_range", 0.25, 0.02, "y")),
        (0.75 * Y, {"workspace": BOX}, ("outside_workspace", 0.25, 0.01, None)),
        (1.01 * Y, {}, None),
        (0.505 * Y, {"workspace": BOX}, None),
        (9 * Y, {"modes": "passive"}, None),
    ],
)
def test_the_self_test_requires_the_robot_in_range(position, changes, fault):
    harness = GuardHarness(**changes)
    harness.place(position)
    harness.run(0.125)
    assert fault_fields(harness.guard.self_test(harness.now)) == fault


@pytest.mark.parametrize(
    ("modes", "reason"), [("effort", "joint_out_of_range"), ("position", None)]
)
def test_only_joints_that_no_target_holds_are_watched_for_their_range(modes, reason):
    harness = GuardHarness(modes=modes, lower=-0.1, tracking_error=np.inf).activate()
    harness.place(-0.2 * X)
    harness.run(0.125)
    assert harness.reason == reason


def test_faults_of_the_motion_itself():
    def reason(seconds, setpoint=0.0, position=None, **changes):
        harness = GuardHarness(**changes).activate()
        harness.setpoint = per_joint(setpoint)
        if position is not None:
            harness.place(position)
        harness.run(seconds)
        return harness.reason

    assert reason(2, 9 * X) is reason(0.4, position=0.3 * X) is None
    assert reason(2.125, 9 * X) == "lasting_clamp"
    assert reason(0.6, position=0.3 * X) == "tracking_error"
    assert reason(0.6, 0.2 * X, ZERO) == "frozen_joint_state"
    assert reason(STEP, position=X) == "jumping_joint_state"


@pytest.mark.parametrize(("delay", "seconds"), [(None, 0.625), (0.125, 0.5)])
def test_a_joint_that_never_answers_is_a_fault_within_its_tracking_error(delay, seconds):
    harness = GuardHarness().activate()
    harness.guard.monitor.delay, harness.setpoint = delay, 0.2 * X
    harness.place(ZERO)
    harness.until(lambda: harness.commands[-1].position[0] > 0.15)
    began = harness.now
    while not harness.reason and harness.now < began + 1:
        harness.effort = per_joint(harness.steps)
        harness.run(STEP)
    assert (harness.reason, harness.now - began) == ("tracking_error", seconds + 2 * STEP)


def test_a_command_that_is_not_finite_is_never_sent():
    harness = GuardHarness(modes="velocity")
    harness.guard.enable(harness.now)
    harness.guard._motion._drive_limiter.limit = lambda *_: NAN
    (command,) = harness.run(PERIOD)
    assert (harness.reason, command.stamp, command.drive) == ("guard_error", None, None)


def test_a_target_that_is_not_finite_is_never_sent():
    harness = GuardHarness().activate()
    harness.guard._motion._position_limiter.position = np.full(3, np.nan)
    commands = harness.run(PERIOD)
    assert harness.reason == "guard_error"
    assert np.isfinite([command.position for command in commands]).all()


NUMBERS = st.floats() | st.floats(-3, 3) | st.floats(-0.1, 0.1)
TRIPLES = st.tuples(NUMBERS, NUMBERS, NUMBERS).map(per_joint)
INPUTS = st.tuples(
    st.sampled_from(["setpoint", "drive", "position", "velocity", "effort"]), TRIPLES
)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("kind", ["hold", "brake"])
@pytest.mark.parametrize("modes", ["position", ("position", "velocity", "effort")])
@given(st.lists(INPUTS, max_size=6))
def test_no_floats_yield_a_command_outside_the_limits(modes, kind, inputs):
    stops, box = {"fault": kind}, BOX if modes == "position" else None
    changes = {
        "force": 1e9,
        "workspace": box,
        "acceleration": 16,
        "braking": 16,
        "overspeed": np.inf,
    }
    harness = GuardHarness(modes=modes, stops=stops, **changes).activate()
    for name, values in inputs:
        setattr(harness, name, values)
        harness.run(0.125)
    for command in harness.commands:
        assert (np.abs(command.position) <= (0.5 if box else 1)).all()
        assert (np.abs(command.drive_or_zero) <= [0, 2, 20]).all()
    followed = [command.position[0] for command in harness.commands if command.stamp]
    assert np.abs(np.diff(followed)).max() <= 2 * PERIOD + 1e-12


def test_a_broken_setpoint_is_not_usable():
    harness = GuardHarness()
    assert not harness.guard.monitor.on_setpoint(JointTargets(harness.stamp, NAN), harness.now)


def test_a_new_monitor_reports_silence_and_lists_e_stops_in_order():
    monitor = InputMonitor(limits(deadman=0.25), None)
    for topic in "hgfedcba":
        monitor.interlocks.on_estop(topic, True)
    found = [fault_fields(fault) for fault in find_faults(monitor, 0)]
    assert [where for *_, where in found[:8]] == list("abcdefgh")
    silent = ["deadman", "silent_watchdog", "stale_joint_state", "stale_setpoint"]
    assert [fault[:2] for fault in found[8:]] == [(reason, np.inf) for reason in silent]


def test_faults_that_are_present_together_are_listed_causes_first():
    harness = GuardHarness(**EQUIPPED, modes="velocity")
    harness.place(2 * X)
    harness.run(0.125)
    harness.wrench = harness.imu = harness.odometry = harness.position = harness.deadman = None
    harness.stopping = True
    harness.guard.monitor.on_setpoint(JointTargets(harness.stamp, NAN), harness.now)
    harness.run(STEP)
    harness.stopping, harness.second_writer = None, "/joint_command"
    harness.guard.monitor.delay = 1
    harness.interlocks.on_estop("/red", True)
    harness.interlocks.on_controller("/arm", False)
    harness.guard.monitor.driver_fault = Fault(Reason.wrong_turn)
    harness.run(0.5)
    assert [fault.reason.name for fault in find_faults(harness.guard.monitor, harness.now)] == [
        *("estop", "deadman", "silent_watchdog", "silent_guard", "second_writer"),
        *("inactive_controller", "wrong_turn"),
        *("stale_joint_state", "stale_wrench", "stale_imu", "stale_odometry"),
        *("joint_out_of_range", "long_delay", "invalid_setpoint", "stale_setpoint"),
    ]


def test_a_check_added_to_the_list_refuses_a_start_and_stops_the_robot(monkeypatch):
    def check_positive_x(monitor, now):
        yield fault_above(Reason.outside_workspace, monitor.joints.last.position[0], 0.25)

    monkeypatch.setattr(checks, "CHECKS", (*checks.CHECKS, check_positive_x))
    harness = GuardHarness().activate()
    harness.setpoint = X / 2
    harness.run(0.5)
    assert harness.reason == harness.guard.self_test(harness.now).reason.name == "outside_workspace"


def test_a_driver_that_is_no_more_than_a_period_late_does_not_excuse_the_policy():
    harness = GuardHarness()
    harness.setpoint = None
    harness.run(9 * STEP)
    harness.place(None)
    harness.run(PERIOD)
    assert fault_fields(find_faults(harness.guard.monitor, harness.now)[0])[0] == "stale_setpoint"


def test_a_robot_with_no_workspace_needs_no_tool():
    monitor = InputMonitor(limits(), None)
    monitor.joints.update(sample(), 0)
    assert pose_fault(monitor) is None
