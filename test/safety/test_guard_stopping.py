"""Stops as they unfold, and the handover to the watchdog and back."""

import numpy as np
import pytest
from gantry import (
    BOX,
    PERIOD,
    SILENCE,
    STEP,
    WALKER,
    WRIST,
    ZERO,
    GuardHarness,
    X,
    Z,
    fault_fields,
    leaning,
    per_joint,
    sample,
)

from sim2real_ros.robot.signals import Wrench
from sim2real_ros.safety import stop_controller
from sim2real_ros.safety.faults import Fault, Reason
from sim2real_ros.safety.states import GuardState


def test_a_stop_is_repeated_for_a_second_and_then_the_robot_is_left_alone():
    bench = GuardHarness().activate()
    bench.put(per_joint(0.125))
    bench.run(STEP)
    bench.guard.stop(bench.now)
    commands = bench.run(2)
    assert (bench.state, len(commands)) == (GuardState.STOPPED, 32)
    assert {(each.stamp, *each.position) for each in commands} == {(None, 0.125, 0.125, 0.125)}


@pytest.mark.parametrize(
    "change", [{"second_writer": "/x"}, {"position": X / 8}, {"position": None}]
)
def test_a_stop_that_is_kept_up_yields_to_a_program_a_person_and_a_silent_driver(change):
    bench = GuardHarness(stops={"keep_sending": True}).activate()
    bench.follows = False
    bench.guard.stop(bench.now)
    assert len(bench.run(3)) == 96
    vars(bench).update(change)
    bench.run(0.125)
    assert bench.run(1) == []
    bench.second_writer = None
    assert bench.run(1) == []


def test_an_enable_ends_the_stop():
    bench = GuardHarness().activate()
    bench.guard.stop(bench.now)
    bench.guard.enable(bench.now)
    assert all(each.stamp for each in bench.run(0.25))


def braking(wait=PERIOD, **changes):
    """From 2 m/s, in half a second."""
    bench = GuardHarness(braking=4, **{"stops": {"ordinary": "brake"}} | changes).activate()
    bench.setpoint = X
    bench.until(lambda: bench.position[0] > 0.1)
    bench.setpoint = None
    bench.run(wait)
    bench.setpoint = X
    bench.guard.stop(bench.now)
    return bench


def test_a_brake_goes_on_from_the_targets_velocity_unless_they_have_stalled():
    for wait, distance in ((PERIOD, 0.5), (2 * PERIOD, 0)):
        assert braking(wait).run(1)[-1].position[0] == pytest.approx(0.125 + distance, abs=0.03)


def test_a_braking_robot_is_moving_and_is_not_enabled():
    bench = braking()
    assert bench.guard.stopper.moving
    bench.run(0.25)
    assert bench.guard.enable(bench.now) == "It is still braking. Enable it once it is at rest."
    assert bench.until(lambda: not bench.guard.stopper.moving) == pytest.approx(0.25, abs=PERIOD)
    bench = braking()
    bench.run(0.375)
    assert (bench.guard.enable(bench.now), bench.guard.stopper.moving) == (None, False)


def test_the_end_of_a_brake_is_sent_however_late():
    bench = braking()
    assert bench.guard.stopper.command(bench.now + 0.125)
    bench.guard.monitor.on_feedback(sample(bench.position), bench.now + 9)
    assert bench.guard.stopper.command(bench.now + 9).position[0] > 0.6


def test_a_fault_while_braking_is_latched_and_gets_its_own_stop():
    for kind, end in (("hold", 0.5), ("brake", 0.625)):
        bench = braking(stops={"ordinary": "brake", "fault": kind})
        bench.run(0.25 + STEP)
        bench.interlocks.on_estop("/red", True)
        assert bench.run(1)[-1].position[0] == pytest.approx(end, abs=0.04)
        assert (bench.state, bench.reason) == (GuardState.FAULT, "estop")


def test_a_contact_cuts_the_brake_of_an_earlier_fault_short():
    bench = braking(**WRIST, stops={"ordinary": "brake", "fault": "brake"})
    bench.interlocks.on_estop("/red", True)
    bench.run(0.125)
    touched, bench.wrench = bench.position[0], Wrench(-50 * X, ZERO)
    assert bench.run(1)[-1].position[0] == pytest.approx(touched - 0.003, abs=1e-6)
    assert bench.reason == "estop"


def test_a_guard_that_freezes_while_braking_yields_to_the_watchdog():
    bench = braking()
    bench.interlocks.on_estop("/red", True)
    bench.guard.trip(Fault(Reason.estop), bench.now)
    bench.guard.trip(Fault(Reason.silent_guard), bench.now)
    assert (bench.guard.stopper.awaits_watchdog, bench.run(PERIOD)) == (True, [])


def test_a_walker_that_falls_after_its_stop_is_let_go_once():
    stops = {"fallen": "damping", "keep_sending": True}
    bench = GuardHarness(**WALKER, sensors=frozenset({"imu"}), stops=stops).activate()
    bench.guard.stop(bench.now)
    assert not bench.run(2)[-1].damping.any()
    bench.imu = leaning(2)
    bench.run(PERIOD)
    assert [each.damping[0] for each in bench.run(1)] == [3] * 32
    assert bench.state is GuardState.STOPPED


def test_nothing_stiffens_a_fallen_walker_again():
    bench = walking(fallen="damping")
    for reason in (Reason.tilt, Reason.overspeed):
        bench.guard.trip(Fault(reason), bench.now)
    assert all(each.damping.all() for each in bench.run(0.5))
    bench.guard.reset(bench.now)
    bench.activate().guard.stop(bench.now)
    bench.guard.trip(Fault(Reason.tilt), bench.now)
    assert bench.run(0.125)[-1].damping.all()


@pytest.mark.parametrize("kind", ["hold", "damping"])
def test_the_guard_takes_back_what_the_watchdog_held_if_that_is_legal(kind):
    bench = GuardHarness(stops={"fault": kind})
    for position in (per_joint(np.nan), 1.5 * X, -1.5 * X):
        bench.guard.take_back(position, bench.now)
        assert bench.run(0.125) == []
    bench.follows = False
    bench.guard.take_back(per_joint([1, -1, 0]), bench.now)
    command = bench.run(0.125)[-1]
    assert (command.position.tolist(), command.stamp) == ([1, -1, 0], None)
    assert command.damping.any() == (kind == "damping")
    bench.activate().guard.take_back(X, bench.now)
    assert all(each.stamp for each in bench.run(0.125))


def test_a_joint_that_is_too_fast_is_held_where_it_is_and_a_broken_reading_is_not_used():
    for velocity, held in ((5 * X, 0), (per_joint(np.nan), 0.25)):
        bench = GuardHarness().activate()
        bench.put(ZERO)
        bench.setpoint = X
        bench.run(0.25)
        bench.velocity = velocity
        assert bench.run(0.125)[-1].position[0] == held


def test_with_no_fresh_joint_state_the_stop_is_near_the_last_one():
    bench = GuardHarness().activate()
    bench.put(ZERO)
    bench.setpoint = X
    bench.run(0.25)
    bench.put(None)
    assert bench.run(0.25)[-1].position[0] == 0.25


def test_if_planning_a_stop_fails_the_last_command_is_held(monkeypatch):
    bench = GuardHarness(workspace=BOX, modes=("position", "position", "velocity")).activate()
    bench.setpoint, bench.drive = X / 4, Z / 8
    bench.run(0.25)
    monkeypatch.setattr(stop_controller, "plan_stop", None)
    with pytest.raises(TypeError):
        bench.guard.stop(bench.now)
    command = bench.run(0.125)[-1]
    assert (bench.state, command.stamp, command.drive) == (GuardState.STOPPED, None, None)
    assert command.position.tolist() == [0.25, 0, 0]


def walking(**stops):
    bench = GuardHarness(**WALKER, stops={"ordinary": "stand", "fault": "stand"} | stops).activate()
    bench.setpoint = X / 4
    bench.run(0.25)
    return bench


def test_a_walker_stands_under_its_policy_before_it_is_held():
    bench = walking(stand_seconds=1)
    bench.guard.stop(bench.now)
    assert all(each.stamp for each in bench.run(0.5))
    bench.guard.stop(bench.now)
    assert bench.until(lambda: bench.state is not GuardState.STANDING) == 0.5
    assert (bench.state, bench.run(0.5)[-1].position.tolist()) == (GuardState.STOPPED, [0] * 3)


def test_a_biped_balances_until_it_is_halted_or_enabled():
    bench = walking(stand_seconds=0.25, balance=True)
    for action, state in (
        (bench.guard.enable, GuardState.ACTIVE),
        (bench.guard.halt, GuardState.STOPPED),
    ):
        for _ in range(2):
            bench.guard.stop(bench.now)
            assert all(each.stamp for each in bench.run(0.5))
            assert bench.state is GuardState.BALANCING
        action(bench.now)
        bench.run(0.5)
        assert bench.state is state


def test_a_walker_that_is_still_rising_stops_at_once_where_it_is():
    bench = GuardHarness(**WALKER, stops={"ordinary": "stand", "stand_seconds": 1})
    bench.position = X / 2
    bench.run(0.125)
    bench.guard.enable(bench.now)
    bench.guard.stop(bench.now)
    assert (bench.state, bench.run(1)[-1].position[0]) == (GuardState.STOPPED, 0.5)


def test_a_guard_that_wakes_from_a_freeze_leaves_the_robot_to_the_watchdog():
    bench = walking()
    assert not bench.guard.stopper.awaits_watchdog
    bench.guard.trip(Fault(Reason.silent_guard), bench.now)
    assert (bench.run(PERIOD), bench.guard.stopper.awaits_watchdog) == ([], True)
    bench.stopping, bench.second_writer = True, "/joint_command"
    assert (bench.run(1), bench.guard.stopper.awaits_watchdog) == ([], False)
    assert bench.guard.reset(bench.now) is None
    assert "silent_guard" in bench.guard.enable(bench.now)
    bench.stopping = False
    assert bench.run(SILENCE) == []
    assert bench.guard.enable(bench.now) is None


def test_a_guard_whose_watchdog_does_not_answer_stops_the_robot_itself():
    bench = walking(ordinary="hold")
    bench.guard.trip(Fault(Reason.silent_guard), bench.now)
    assert bench.run(SILENCE - STEP) == []
    assert len(bench.run(STEP)) == 1
    assert not bench.guard.stopper.awaits_watchdog
    assert bench.run(0.5)[-1].position.tolist() == [0] * 3


def test_a_guard_yields_to_a_watchdog_that_did_not_hear_it():
    bench = walking()
    bench.stopping = True
    assert (bench.run(1), bench.reason) == ([], "silent_guard")


def test_a_second_writer_lingers_and_the_watchdog_is_none():
    interlocks = GuardHarness().interlocks
    assert interlocks.second_writer(0) is None
    interlocks.on_second_writer("/x", 20)
    assert fault_fields(interlocks.second_writer(20.49)) == ("second_writer", None, None, "/x")
    assert interlocks.second_writer(20.5) is None
    interlocks.on_watchdog(True, 20)
    assert interlocks.second_writer(20) is None


def test_a_fault_that_a_brake_already_answers_does_not_start_it_again():
    bench = braking(stops={"ordinary": "brake", "fault": "brake"})
    bench.guard.trip(Fault(Reason.estop), bench.now)
    hold = bench.guard.stopper.running
    bench.guard.trip(Fault(Reason.deadman), bench.now)
    assert bench.guard.stopper.running is hold
    bench.run(0.75)
    bench.guard.trip(Fault(Reason.contact_force), bench.now)
    assert bench.guard.stopper.running is hold


def test_a_guard_that_awaits_the_watchdog_is_not_braking_and_may_be_handed_the_robot():
    bench = braking()
    bench.guard.trip(Fault(Reason.silent_guard), bench.now)
    assert (bench.guard.stopper.running, bench.guard.stopper.moving) == (None, False)
    bench.guard.take_back(X / 2, bench.now)
    assert bench.run(0.5)[-1].position[0] == 0.5


def test_after_a_freeze_the_targets_have_no_speed_left_to_brake():
    bench = GuardHarness(braking=4, stops={"fault": "brake"}).activate()
    bench.setpoint = X / 2
    bench.run(1)
    bench.guard.trip(Fault(Reason.silent_guard), bench.now)
    assert {tuple(each.position) for each in bench.run(0.5)} == {(0.5, 0, 0)}


def test_a_walker_that_is_enabled_while_it_comes_to_a_stand_walks_on():
    bench = walking(stand_seconds=0.25)
    bench.guard.stop(bench.now)
    bench.guard.enable(bench.now)
    bench.run(0.5)
    assert bench.state is GuardState.ACTIVE


def test_a_fault_does_not_latch_once_the_robot_is_at_rest():
    bench = braking()
    bench.run(0.625)
    bench.interlocks.on_estop("/red", True)
    assert (len(bench.run(0.25)), bench.state, bench.reason) == (8, GuardState.STOPPED, None)
