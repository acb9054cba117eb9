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
from sim2real_ros.safety.faults import Fault, Reason
from sim2real_ros.safety.interlocks import Interlocks
from sim2real_ros.safety.monitor import InputMonitor
from sim2real_ros.safety.self_test import WarmupResult
from sim2real_ros.safety.states import GuardState

EQUIPPED = {
    "sensors": frozenset({"wrench", "imu", "odometry"}),
    "force": 40,
    "deadman": 0.25,
    "floating": True,
    "stops": {"stand_seconds": 4, "balance": True},
}
NAN = per_joint(np.nan)
# What the bench is given for each fault that lasts as long as its cause.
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
    bench = GuardHarness(**EQUIPPED | changes)
    if state is GuardState.STARTING:
        bench.guard.enable(bench.now)
    elif state is not GuardState.STOPPED:
        bench.activate()
    if state is GuardState.FAULT:
        bench.guard.trip(Fault(Reason.unclean_exit), bench.now)
    if state in (GuardState.STANDING, GuardState.BALANCING):
        bench.guard.stop(bench.now)
    if state is GuardState.BALANCING:
        bench.steps += 512
        bench.guard.monitor.on_stall(bench.now - 4, bench.now + STEP)
        bench.run(0.125)
    assert bench.state is state
    return bench


def test_what_differs_from_its_release_is_not_enabled():
    bench = in_state(GuardState.STOPPED)
    bench.guard.release_mismatch = "policy, limits"
    assert "unreleased (policy, limits)" in bench.guard.enable(bench.now)
    assert bench.state is GuardState.STOPPED


@pytest.mark.parametrize("state", GuardState)
def test_every_state_against_every_fault(state):
    for reason in Reason:
        bench = in_state(state)
        before, fault = bench.guard.fault, Fault(reason, 2, 1)
        bench.commands.clear()
        bench.setpoint = X / 2
        bench.guard.trip(fault, bench.now)
        bench.run(0.125)
        after = (GuardState.FAULT, fault) if state.enabled else (state, before)
        assert (bench.state, bench.guard.fault) == after
        assert bool(bench.commands) == (state is not GuardState.STOPPED)
        assert all(each.stamp is None and not each.position.any() for each in bench.commands)


@pytest.mark.parametrize(("reason", "cause"), CAUSES)
@pytest.mark.parametrize("state", [state for state in GuardState if state.enabled])
def test_a_fault_holds_the_robot_until_reset_and_then_enable(state, reason, cause):
    bench = in_state(state)
    guard, bench.follows = bench.guard, False
    healthy = {name: getattr(bench, name) for name in cause}
    vars(bench).update(cause)
    bench.until(lambda: bench.state is not state, 0.3)
    assert (bench.state, bench.reason) == (GuardState.FAULT, reason)
    assert guard.reset(bench.now).startswith(f"Its cause is still there. {reason}")

    vars(bench).update(healthy | {"setpoint": X / 8})
    bench.run(0.5)
    guard.stop(bench.now)
    assert guard.enable(bench.now) == f"A fault is latched; reset it first. {guard.fault}"
    assert guard.reset(bench.now) is None
    bench.run(0.125)
    assert (bench.state, guard.fault) == (GuardState.STOPPED, None)
    assert not np.any([each.position for each in bench.commands])
    assert bench.activate().run(0.125)[-1].position[0] == 0.125


@pytest.mark.parametrize(("reason", "cause"), CAUSES)
def test_the_self_test_refuses_with_the_reason(reason, cause):
    bench = in_state(GuardState.STOPPED)
    vars(bench).update(cause)
    bench.run(0.3)
    assert bench.guard.enable(bench.now).startswith(f"The self-test failed. {reason}")
    assert (bench.state, bench.commands) == (GuardState.STOPPED, [])


def test_an_e_stop_stays_pressed_until_its_own_topic_releases_it():
    bench = GuardHarness().activate()
    for topic, pressed in (("/b", True), ("/a", True), ("/a", False), ("/c", False)):
        bench.interlocks.on_estop(topic, pressed)
    bench.run(STEP)
    assert fault_fields(bench.guard.fault) == ("estop", None, None, "/b")
    assert bench.guard.reset(bench.now)
    bench.interlocks.on_estop("/b", False)
    bench.put(None)
    bench.run(1)
    assert bench.guard.reset(bench.now) is None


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
    bench = in_state(GuardState.ACTIVE)
    bench.until(lambda: bench.steps % 4 == 0)
    setattr(bench, name, None)
    assert bench.until(lambda: bench.reason) == limit + STEP
    assert fault_fields(bench.guard.fault) == (reason, limit + STEP, limit, None)


def test_a_silent_driver_is_blamed_before_the_policy_that_it_silences():
    bench = GuardHarness().activate()
    bench.until(lambda: bench.steps % 4 == 3)
    bench.put(None)
    bench.until(lambda: bench.reason)
    assert bench.reason == "stale_joint_state"


def test_a_fault_from_an_earlier_run_is_latched_and_sends_nothing():
    bench = GuardHarness(Fault(Reason.unclean_exit))
    assert "unclean_exit" in bench.guard.enable(bench.now)
    assert (bench.state, bench.commands) == (GuardState.FAULT, [])
    assert bench.guard.reset(bench.now) is None
    bench.activate()
    assert (bench.guard.reset(bench.now), bench.state) == (None, GuardState.ACTIVE)


@pytest.mark.parametrize(
    ("rehearsal", "fault"),
    [
        (None, ("unproven_model", None, None, None)),
        (WarmupResult(False, 0.001), ("wrong_bundle", None, None, None)),
        (WarmupResult(True, 0.04), ("slow_model", 0.04, PERIOD, None)),
        (WarmupResult(True, PERIOD), None),
    ],
)
def test_the_self_test_wants_the_right_model_inside_its_deadline(rehearsal, fault):
    bench = GuardHarness()
    bench.guard.warmup = rehearsal
    assert fault_fields(bench.guard.self_test(bench.now)) == fault


def test_a_guard_that_has_heard_nothing_refuses():
    guard = type(GuardHarness().guard)(GuardHarness().limits, None)
    assert (guard.warmup, guard.fault) == (None, None)
    assert "silent_watchdog" in guard.enable(0)
    assert guard.on_setpoint(JointTargets(0, ZERO), 0) is guard.poll(0) is None


@pytest.mark.parametrize("source", ["joint_state", "imu"])
def test_the_self_test_wants_sensors_as_fast_as_the_policy(source):
    for steps, fault in ((5, None), (6, ("slow_sensor", 6 * STEP, 5 * STEP, source))):
        bench = in_state(GuardState.STOPPED)
        arrivals = bench.guard.monitor.arrivals
        for number in range(32):
            arrivals.record(source, bench.now + number * steps * STEP)
        assert fault_fields(bench.guard.self_test(bench.now)) == fault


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
def test_the_self_test_wants_the_robot_in_range(position, changes, fault):
    bench = GuardHarness(**changes)
    bench.put(position)
    bench.run(0.125)
    assert fault_fields(bench.guard.self_test(bench.now)) == fault


@pytest.mark.parametrize(
    ("modes", "reason"), [("effort", "joint_out_of_range"), ("position", None)]
)
def test_only_joints_that_no_target_holds_are_watched_for_their_range(modes, reason):
    bench = GuardHarness(modes=modes, lower=-0.1, tracking_error=np.inf).activate()
    bench.put(-0.2 * X)
    bench.run(0.125)
    assert bench.reason == reason


def test_faults_of_the_motion_itself():
    def reason(seconds, setpoint=0.0, position=None, **changes):
        bench = GuardHarness(**changes).activate()
        bench.setpoint = per_joint(setpoint)
        if position is not None:
            bench.put(position)
        bench.run(seconds)
        return bench.reason

    assert reason(2, 9 * X) is reason(0.4, position=0.3 * X) is None
    assert reason(2.125, 9 * X) == "lasting_clamp"
    assert reason(0.6, position=0.3 * X) == "tracking_error"
    assert reason(0.6, 0.2 * X, ZERO) == "frozen_joint_state"
    assert reason(STEP, position=X) == "jumping_joint_state"


def test_a_command_that_is_not_finite_is_never_sent():
    bench = GuardHarness(modes="velocity", acceleration=np.nan)
    bench.guard.enable(bench.now)
    (command,) = bench.run(PERIOD)
    assert (bench.reason, command.stamp, command.drive) == ("guard_error", None, None)


def test_nor_is_a_target_that_is_not_finite():
    bench = GuardHarness().activate()
    bench.guard._motion._shaper.position = np.full(3, np.nan)
    commands = bench.run(PERIOD)
    assert bench.reason == "guard_error"
    assert np.isfinite([each.position for each in commands]).all()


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
    bench = GuardHarness(modes=modes, stops=stops, **changes).activate()
    for name, values in inputs:
        setattr(bench, name, values)
        bench.run(0.125)
    for command in bench.commands:
        assert (np.abs(command.position) <= (0.5 if box else 1)).all()
        assert (np.abs(command.drive_or_zero) <= [0, 2, 20]).all()
    steered = [command.position[0] for command in bench.commands if command.stamp]
    assert np.abs(np.diff(steered)).max() <= 2 * PERIOD + 1e-12


def test_a_broken_setpoint_is_not_usable():
    bench = GuardHarness()
    assert not bench.guard.monitor.on_setpoint(JointTargets(bench.stamp, NAN), bench.now)


def test_interlocks_that_have_heard_nothing_blame_silence_and_list_e_stops_in_order():
    interlocks = Interlocks(limits(deadman=0.25))
    for topic in "hgfedcba":
        interlocks.on_estop(topic, True)
    found = [fault_fields(fault) for fault in interlocks.findings(0) if fault]
    assert [where for *_, where in found[:8]] == list("abcdefgh")
    assert [each[:2] for each in found[8:]] == [("deadman", np.inf), ("silent_watchdog", np.inf)]


def test_a_driver_that_is_no_more_than_a_period_late_does_not_excuse_the_policy():
    bench = GuardHarness()
    bench.setpoint = None
    bench.run(9 * STEP)
    bench.put(None)
    bench.run(PERIOD)
    assert fault_fields(next(bench.guard.monitor.faults(bench.now)))[0] == "stale_setpoint"


def test_a_robot_with_no_workspace_needs_no_tool():
    monitor = InputMonitor(limits(), None)
    monitor.joints.update(sample(), 0)
    assert monitor.pose_fault() is None
