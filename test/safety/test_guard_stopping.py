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
from sim2real_ros.safety import stops as stop_planning
from sim2real_ros.safety.faults import Fault, Reason
from sim2real_ros.safety.states import GuardState


def test_a_stop_is_repeated_for_a_second_and_then_the_robot_is_left_alone():
    harness = GuardHarness().activate()
    harness.place(per_joint(0.0625))
    harness.run(STEP)
    harness.guard.stop(harness.now)
    commands = harness.run(2)
    assert (harness.state, len(commands)) == (GuardState.STOPPED, 32)
    assert {(command.stamp, *command.position) for command in commands} == {
        (None, 0.0625, 0.0625, 0.0625)
    }


@pytest.mark.parametrize(
    "change", [{"second_writer": "/x"}, {"position": X / 8}, {"position": None}]
)
def test_a_repeated_stop_yields_to_a_program_a_person_and_a_silent_driver(change):
    harness = GuardHarness(stops={"keep_sending": True}).activate()
    harness.follows = False
    harness.guard.stop(harness.now)
    assert len(harness.run(3)) == 96
    vars(harness).update(change)
    harness.run(0.125)
    assert harness.run(1) == []
    harness.second_writer = None
    assert harness.run(1) == []


def test_an_enable_ends_the_stop():
    harness = GuardHarness().activate()
    harness.guard.stop(harness.now)
    harness.guard.enable(harness.now)
    assert all(command.stamp for command in harness.run(0.25))


def braking(wait=PERIOD, **changes):
    """Return a harness whose robot has begun to brake from 2 m/s, which takes half a second."""
    harness = GuardHarness(braking=4, **{"stops": {"ordinary": "brake"}} | changes).activate()
    harness.setpoint = X
    harness.until(lambda: harness.position[0] > 0.1)
    harness.setpoint = None
    harness.run(wait)
    harness.setpoint = X
    harness.guard.stop(harness.now)
    return harness


def test_a_brake_goes_on_from_the_targets_velocity_unless_they_have_stalled():
    for wait, distance in ((PERIOD, 0.5), (2 * PERIOD, 0)):
        assert braking(wait).run(1)[-1].position[0] == pytest.approx(0.125 + distance, abs=0.03)


def test_a_braking_robot_is_moving_and_is_not_enabled():
    harness = braking()
    assert harness.guard.stopper.moving
    harness.run(0.25)
    assert harness.guard.enable(harness.now) == "It is still braking. Enable it once it is at rest."
    assert harness.until(lambda: not harness.guard.stopper.moving) == pytest.approx(
        0.25, abs=PERIOD
    )
    harness = braking()
    harness.run(0.375)
    assert (harness.guard.enable(harness.now), harness.guard.stopper.moving) == (None, False)


@pytest.mark.parametrize(("position", "sent"), [(0.55, True), (0.125, False)])
def test_the_end_of_a_brake_is_sent_however_late_if_it_is_no_step(position, sent):
    harness = braking()
    assert harness.guard.stopper.command(harness.now)
    harness.guard.monitor.on_feedback(sample(position * X), harness.now + 9)
    command = harness.guard.stopper.command(harness.now + 9)
    assert command.position[0] > 0.6 if sent else command is None
    assert not harness.guard.moving


def test_a_fault_while_braking_is_latched_and_gets_its_own_stop():
    for kind, end in (("hold", 0.5), ("brake", 0.625)):
        harness = braking(stops={"ordinary": "brake", "fault": kind})
        harness.run(0.25 + STEP)
        harness.interlocks.on_estop("/red", True)
        assert harness.run(1)[-1].position[0] == pytest.approx(end, abs=0.04)
        assert (harness.state, harness.reason) == (GuardState.FAULT, "estop")


def test_the_stop_for_a_fault_does_not_wait_for_the_next_command_of_a_brake():
    harness = braking()
    assert harness.guard.poll(harness.now)
    harness.guard.trip(Fault(Reason.estop), harness.now)
    assert harness.guard.poll(harness.now)


def test_a_contact_cuts_the_brake_of_an_earlier_fault_short():
    harness = braking(**WRIST, stops={"ordinary": "brake", "fault": "brake"})
    harness.interlocks.on_estop("/red", True)
    harness.run(0.125)
    touched, harness.wrench = harness.position[0], Wrench(-50 * X, ZERO)
    assert harness.run(1)[-1].position[0] == pytest.approx(touched - 0.003, abs=1e-6)
    assert harness.reason == "estop"


def test_a_guard_that_freezes_while_braking_yields_to_the_watchdog():
    harness = braking()
    harness.interlocks.on_estop("/red", True)
    harness.guard.trip(Fault(Reason.estop), harness.now)
    harness.guard.trip(Fault(Reason.silent_guard), harness.now)
    assert (harness.guard.stopper.awaits_watchdog, harness.run(PERIOD)) == (True, [])


def test_a_walker_that_falls_after_its_stop_goes_limp_once():
    stops = {"fallen": "damping", "keep_sending": True}
    harness = GuardHarness(**WALKER, sensors=frozenset({"imu"}), stops=stops).activate()
    harness.guard.stop(harness.now)
    assert not harness.run(2)[-1].damping.any()
    harness.imu = leaning(2)
    harness.run(PERIOD)
    assert [command.damping[0] for command in harness.run(1)] == [3] * 32
    assert harness.state is GuardState.STOPPED


def test_nothing_stiffens_a_fallen_walker_again():
    harness = walking(fallen="damping")
    for reason in (Reason.tilt, Reason.overspeed):
        harness.guard.trip(Fault(reason), harness.now)
    assert all(command.damping.all() for command in harness.run(0.5))
    harness.guard.reset(harness.now)
    harness.activate().guard.stop(harness.now)
    harness.guard.trip(Fault(Reason.tilt), harness.now)
    assert harness.run(0.125)[-1].damping.all()


@pytest.mark.parametrize("kind", ["hold", "damping"])
def test_the_guard_takes_back_what_the_watchdog_held_if_that_is_legal(kind):
    harness = GuardHarness(stops={"fault": kind})
    for position in (per_joint(np.nan), 1.5 * X, -1.5 * X):
        harness.guard.take_back(position, harness.now)
        assert harness.run(0.125) == []
    harness.place([1, -1, 0])
    harness.run(0.125)
    harness.guard.take_back(per_joint([1, -1, 0]), harness.now)
    command = harness.run(0.125)[-1]
    assert (command.position.tolist(), command.stamp) == ([1, -1, 0], None)
    assert command.damping.any() == (kind == "damping")
    harness.follows = True
    harness.activate().guard.take_back(X, harness.now)
    assert all(command.stamp for command in harness.run(0.125))


def test_a_joint_that_is_too_fast_is_held_where_it_is_and_a_broken_reading_is_not_used():
    for velocity, held in ((5 * Z, 0), (per_joint(np.nan), 0.25)):
        harness = GuardHarness().activate()
        harness.place(ZERO)
        harness.setpoint = X
        harness.run(0.1875)
        harness.velocity = velocity
        assert harness.run(0.75)[-1].position[0] == held


def test_with_no_fresh_joint_state_the_stop_is_near_the_last_one():
    harness = GuardHarness().activate()
    harness.place(ZERO)
    harness.setpoint = X
    harness.run(0.1875)
    harness.place(None)
    assert harness.run(0.5)[-1].position[0] == 0.25


def test_if_planning_a_stop_fails_the_last_command_is_held(monkeypatch):
    harness = GuardHarness(workspace=BOX, modes=("position", "position", "velocity")).activate()
    harness.setpoint, harness.drive = X / 4, Z / 8
    harness.run(0.25)
    monkeypatch.setattr(stop_planning, "plan_stop", None)
    with pytest.raises(TypeError):
        harness.guard.stop(harness.now)
    command = harness.run(0.125)[-1]
    assert (harness.state, command.stamp, command.drive) == (GuardState.STOPPED, None, None)
    assert command.position.tolist() == [0.25, 0, 0]


def walking(**stops):
    harness = GuardHarness(
        **WALKER, stops={"ordinary": "stand", "fault": "stand"} | stops
    ).activate()
    harness.setpoint = X / 4
    harness.run(0.25)
    return harness


def test_a_walker_stands_under_its_policy_before_it_is_held():
    harness = walking(stand_seconds=1)
    harness.guard.stop(harness.now)
    assert all(command.stamp for command in harness.run(0.5))
    harness.guard.stop(harness.now)
    assert harness.until(lambda: harness.state is not GuardState.STANDING) == 0.5
    assert (harness.state, harness.run(0.5)[-1].position.tolist()) == (GuardState.STOPPED, [0] * 3)


def test_a_biped_balances_until_it_is_halted_or_enabled():
    harness = walking(stand_seconds=0.25, balance=True)
    for action, state in (
        (harness.guard.enable, GuardState.ACTIVE),
        (harness.guard.halt, GuardState.STOPPED),
    ):
        for _ in range(2):
            harness.guard.stop(harness.now)
            assert all(command.stamp for command in harness.run(0.5))
            assert harness.state is GuardState.BALANCING
        action(harness.now)
        harness.run(0.5)
        assert harness.state is state


def test_a_walker_that_is_still_rising_stops_at_once_where_it_is():
    harness = GuardHarness(**WALKER, stops={"ordinary": "stand", "stand_seconds": 1})
    harness.position = X / 2
    harness.run(0.125)
    harness.guard.enable(harness.now)
    harness.guard.stop(harness.now)
    assert (harness.state, harness.run(1)[-1].position[0]) == (GuardState.STOPPED, 0.5)


def test_a_guard_that_wakes_from_a_freeze_leaves_the_robot_to_the_watchdog():
    harness = walking()
    assert not harness.guard.stopper.awaits_watchdog
    harness.guard.trip(Fault(Reason.silent_guard), harness.now)
    assert (harness.run(PERIOD), harness.guard.stopper.awaits_watchdog) == ([], True)
    harness.stopping, harness.second_writer = True, "/joint_command"
    assert (harness.run(1), harness.guard.stopper.awaits_watchdog) == ([], False)
    assert harness.guard.reset(harness.now) is None
    assert "silent_guard" in harness.guard.enable(harness.now)
    harness.stopping = False
    assert harness.run(SILENCE) == []
    assert harness.guard.enable(harness.now) is None


def test_a_guard_whose_watchdog_does_not_answer_stops_the_robot_itself():
    harness = walking(ordinary="hold")
    harness.guard.trip(Fault(Reason.silent_guard), harness.now)
    assert harness.run(SILENCE - STEP) == []
    assert len(harness.run(STEP)) == 1
    assert not harness.guard.stopper.awaits_watchdog
    assert harness.run(0.5)[-1].position.tolist() == [0] * 3


def test_a_guard_yields_to_a_watchdog_that_missed_its_heartbeats():
    harness = walking()
    harness.stopping = True
    assert (harness.run(1), harness.reason) == ([], "silent_guard")


def test_a_second_writer_counts_for_half_a_second_and_the_watchdog_never_does():
    interlocks = GuardHarness().interlocks
    assert interlocks.second_writer(0) is None
    interlocks.on_second_writer("/x", 20)
    assert fault_fields(interlocks.second_writer(20.49)) == ("second_writer", None, None, "/x")
    assert interlocks.second_writer(20.5) is None
    interlocks.on_watchdog(True, 20)
    assert interlocks.second_writer(20) is None


def test_a_later_fault_that_needs_no_other_stop_does_not_restart_a_brake():
    harness = braking(stops={"ordinary": "brake", "fault": "brake"})
    harness.guard.trip(Fault(Reason.estop), harness.now)
    running = harness.guard.stopper.running
    harness.guard.trip(Fault(Reason.deadman), harness.now)
    assert harness.guard.stopper.running is running
    harness.run(0.75)
    harness.guard.trip(Fault(Reason.contact_force), harness.now)
    assert harness.guard.stopper.running is running


def test_a_guard_that_awaits_the_watchdog_is_not_braking_and_may_be_handed_the_robot():
    harness = braking()
    harness.guard.trip(Fault(Reason.silent_guard), harness.now)
    assert (harness.guard.stopper.running, harness.guard.stopper.moving) == (None, False)
    harness.guard.take_back(X / 8, harness.now)
    assert harness.run(0.5)[-1].position[0] == 0.125


def test_after_a_freeze_the_targets_have_no_speed_left_to_brake():
    harness = GuardHarness(braking=4, stops={"fault": "brake"}).activate()
    harness.setpoint = X / 2
    harness.run(1)
    harness.guard.trip(Fault(Reason.silent_guard), harness.now)
    assert {tuple(command.position) for command in harness.run(0.5)} == {(0.5, 0, 0)}


def test_a_walker_that_is_enabled_while_it_comes_to_a_stand_walks_on():
    harness = walking(stand_seconds=0.25)
    harness.guard.stop(harness.now)
    harness.guard.enable(harness.now)
    harness.run(0.5)
    assert harness.state is GuardState.ACTIVE


def test_a_fault_does_not_latch_once_the_robot_is_at_rest():
    harness = braking()
    harness.run(0.625)
    harness.interlocks.on_estop("/red", True)
    assert (len(harness.run(0.25)), harness.state, harness.reason) == (8, GuardState.STOPPED, None)
