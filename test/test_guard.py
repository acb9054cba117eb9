import math
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sim2real_ros.records.fault_memory import FaultMemory
from sim2real_ros.robot.signals import JointSample, JointTargets, Wrench
from sim2real_ros.safety.faults import Fault, Reason
from sim2real_ros.safety.guard import Guard
from sim2real_ros.safety.hold import Hold
from sim2real_ros.safety.machine import State

STEP = 0.01


class Bench:
    """A guard whose inputs are healthy until a test changes them. None makes one silent."""

    def __init__(self, setup, **limits):
        self.limits = replace(setup.limits, **limits)
        self.model = setup.model
        self.guard = Guard(self.limits, setup.model)
        self.home = setup.bundle.servo.home
        self.position, self.setpoint, self.force = self.home, self.home, np.zeros(3)
        self.watchdog = True
        self.stamp_offset = self.setpoint_lag = self.steps = 0
        self.commands = []
        self.run(0.2)

    @property
    def now(self):
        return self.steps * STEP

    def run(self, seconds):
        for _ in range(round(seconds / STEP)):
            self.steps += 1
            guard, now, stamp = self.guard, self.now, self.steps + self.stamp_offset
            sent = []
            if self.watchdog:
                guard.monitor.hear_watchdog(now)
            if self.force is not None:
                sent.append(guard.sense(Wrench(self.force, np.zeros(3)), now))
            if self.position is not None:
                sent.append(guard.sense(JointSample(stamp, self.position, np.zeros(6)), now))
            if self.position is not None and self.setpoint is not None and self.steps % 5 == 0:
                setpoint = JointTargets(stamp - self.setpoint_lag, self.setpoint)
                sent.append(guard.follow(setpoint, now))
            self.commands += [each.position for each in [*sent, guard.poll(now)] if each]

    def activate(self):
        assert self.guard.enable(self.now) is None
        assert self.guard.state is State.STARTING
        self.run(0.4)
        assert self.guard.state is State.ACTIVE
        return self

    def tool(self, position):
        return self.model.tool_pose(position).translation


BREAKAGES = [
    ("position", None, Reason.stale_joint_state),
    ("position", np.full(6, np.nan), Reason.non_finite_joint_state),
    ("force", None, Reason.stale_wrench),
    ("force", np.array([0, np.inf, 0]), Reason.non_finite_wrench),
    ("force", np.array([30, 0, -30.0]), Reason.contact_force),
    ("setpoint", None, Reason.stale_setpoint),
    ("setpoint_lag", 16, Reason.stale_setpoint),
    ("setpoint", np.full(6, np.inf), Reason.invalid_setpoint),
    ("setpoint", np.zeros(5), Reason.invalid_setpoint),
    ("watchdog", False, Reason.silent_watchdog),
]


def test_nothing_is_sent_before_the_first_enable(setup):
    bench = Bench(setup)
    bench.guard.stop(bench.now)
    bench.position = None
    bench.run(1)
    assert (bench.guard.state, bench.commands) == (State.STOPPED, [])


@pytest.mark.parametrize(("name", "broken", "reason"), BREAKAGES)
def test_a_fault_holds_the_robot_until_reset_and_enable(setup, name, broken, reason):
    bench = Bench(setup).activate()
    guard, healthy = bench.guard, getattr(bench, name)
    setattr(bench, name, broken)
    bench.run(0.6)
    assert (guard.state, guard.fault.reason) == (State.FAULT, reason)
    assert reason.name in guard.reset(bench.now)

    setattr(bench, name, healthy)
    bench.setpoint = bench.home + 0.1
    bench.run(0.3)
    guard.stop(bench.now)
    assert reason.name in guard.enable(bench.now)
    assert guard.reset(bench.now) is None
    bench.run(0.3)
    assert guard.state is State.STOPPED
    np.testing.assert_allclose(bench.commands, [bench.home] * len(bench.commands), atol=0.02)
    bench.activate()
    assert np.abs(bench.commands[-1] - bench.home).max() > 0.02


@pytest.mark.parametrize(
    ("name", "broken", "reason"),
    [
        *BREAKAGES,
        ("position", np.array([0, -1.3, 3.3, -0.7, 0, 0]), Reason.joint_out_of_range),
        ("position", np.array([1, -1.3, 2.0, -0.7, 0, 0]), Reason.outside_workspace),
    ],
)
def test_the_self_test_refuses_with_the_reason(setup, name, broken, reason):
    bench = Bench(setup)
    setattr(bench, name, broken)
    bench.run(0.6)
    assert reason.name in bench.guard.enable(bench.now)
    assert (bench.guard.state, bench.commands) == (State.STOPPED, [])


@pytest.mark.parametrize("offset", [10**12, -(10**12)])
def test_a_step_in_the_sender_s_clock_changes_nothing(setup, offset):
    bench = Bench(setup).activate()
    bench.stamp_offset = offset
    bench.run(1)
    assert bench.guard.state is State.ACTIVE


@given(st.lists(st.lists(st.floats() | st.floats(-3, 3), min_size=6, max_size=6), max_size=4))
def test_no_setpoint_yields_a_command_outside_the_limits(setup, setpoints):
    home = setup.bundle.servo.home
    bench = Bench(setup, target_lower=home - 0.15, target_upper=home + 0.2).activate()
    limits = bench.limits
    for setpoint in setpoints:
        bench.setpoint = np.array(setpoint)
        before = len(bench.commands) - 1
        bench.run(0.5)
        if bench.guard.state is State.ACTIVE:
            moves = np.diff(bench.commands[before:], axis=0)
            assert (np.abs(moves) <= limits.velocity * limits.period + 1e-9).all()
            travel = np.diff([bench.tool(each) for each in bench.commands[before:]], axis=0)
            assert np.linalg.norm(travel, axis=1).max() <= limits.tool_speed * limits.period + 1e-9
    for command in bench.commands:
        assert (limits.target_lower <= command).all()
        assert (command <= limits.target_upper).all()
        assert limits.beyond_workspace(bench.tool(command)) == 0


def test_the_tool_goes_up_to_the_workspace_s_edge_and_no_further(setup):
    bench = Bench(setup).activate()
    bench.setpoint = bench.home + np.eye(6)[0]
    bench.run(2)
    assert bench.tool(bench.commands[-1])[1] == pytest.approx(0.25, abs=1e-4)
    assert bench.guard.shaper.clamps["workspace"] > 0


def test_a_stop_holds_the_measured_pose_and_then_leaves_the_robot_alone(setup):
    bench = Bench(setup).activate()
    bench.position = bench.home + 0.005
    bench.run(STEP)
    bench.commands.clear()
    bench.guard.stop(bench.now)
    bench.run(1.1)
    assert len(bench.commands) > 10
    np.testing.assert_allclose(bench.commands, [bench.position] * len(bench.commands))
    bench.commands.clear()
    bench.run(1)
    assert bench.commands == []


def test_a_stop_in_contact_backs_off(setup):
    bench = Bench(setup).activate()
    bench.force = np.array([0, 0, -10.0])
    bench.run(STEP)
    bench.guard.stop(bench.now)
    bench.run(0.1)
    rise = bench.tool(bench.commands[-1]) - bench.tool(bench.home)
    np.testing.assert_allclose(rise, [0, 0, 0.003], atol=1e-5)


def test_a_hold_lets_go_of_a_robot_that_someone_has_moved():
    hold = Hold(np.ones(2), now=0)
    assert hold.command(np.full(2, 1.5), 0.1) is not None
    assert hold.command(np.full(2, 1.1), 2).position.tolist() == [1, 1]
    assert hold.command(np.full(2, 1.3), 3) is None
    assert hold.command(np.full(2, 1.1), 4) is None


@pytest.mark.parametrize(
    ("state", "fault", "recalled"),
    [
        (State.STOPPED, None, None),
        (State.ACTIVE, None, Fault(Reason.unclean_exit)),
        (State.FAULT, Fault(Reason.contact_force, 41, 40), Fault(Reason.contact_force, 41, 40)),
        (State.FAULT, Fault(Reason.stale_wrench, math.inf, 1), Fault(Reason.stale_wrench, None, 1)),
    ],
)
def test_what_a_restart_remembers(tmp_path, state, fault, recalled):
    FaultMemory(tmp_path / "guard.yaml").note(state, fault).result()
    assert FaultMemory(tmp_path / "guard.yaml").recall() == recalled


def test_a_damaged_memory_is_a_fault(tmp_path):
    (tmp_path / "guard.yaml").write_text("form")
    assert FaultMemory(tmp_path / "guard.yaml").recall() == Fault(Reason.unclean_exit)


def test_a_guard_that_wakes_from_a_freeze_leaves_the_robot_to_the_watchdog(setup):
    bench = Bench(setup).activate()
    bench.commands.clear()
    bench.steps += 500
    bench.guard.trip(Fault(Reason.silent_guard), bench.now)
    bench.position = bench.home + 0.1
    bench.run(1)
    assert (bench.guard.state, bench.commands) == (State.FAULT, [])
