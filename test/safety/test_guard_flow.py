"""Starting, stopping and handing over, on a healthy robot."""

import numpy as np
import pytest
from gantry import (
    BOX,
    MASS,
    PERIOD,
    SILENCE,
    STEP,
    ZERO,
    Bench,
    X,
    Y,
    Z,
    each,
    facts,
    leaning,
    sample,
)
from numpy.testing import assert_allclose

from sim2real_ros.robot.signals import JointTargets, Odometry, Wrench
from sim2real_ros.safety import stopper
from sim2real_ros.safety.faults import Fault, Reason
from sim2real_ros.safety.machine import State

WRIST = {"sensors": frozenset({"wrench"}), "force": 40}
WEIGHT = MASS * 9.81 * Z
WALKER = {"floating": True, "home": 0.0}


def stop_of(bench):
    bench.guard.stop(bench.now)
    return bench.guard.poll(bench.now).position


def test_nothing_is_sent_before_the_first_enable():
    bench = Bench()
    bench.guard.stop(bench.now)
    bench.guard.halt(bench.now)
    assert (bench.run(2), bench.state) == ([], State.STOPPED)


def test_the_start_is_a_ramp_from_the_measured_pose_that_ignores_the_policy():
    bench = Bench(modes=("position", "position", "velocity"))
    bench.position, bench.setpoint, bench.drive = each([0.25, 0, 0]), Y / 2, Z / 8
    bench.run(0.125)
    bench.activate()
    ramp = np.array([[*each.position, *each.drive] for each in bench.commands])
    assert (ramp[0, 0], ramp[-1, 0]) == (pytest.approx(0.25, abs=0.002), 0)
    assert not ramp[:, 1:].any()
    assert bench.guard.enable(bench.now) is None
    command = bench.run(0.5)[-1]
    assert (command.position.tolist(), command.drive.tolist()) == ([0, 0.5, 0], [0, 0, 0.125])
    assert bench.stamp - 4 < command.stamp <= bench.stamp
    assert bench.guard.clamps.keys() == {"velocity"}


def test_a_ramp_is_no_lasting_clamp_and_one_that_is_not_followed_is_a_fault():
    bench = Bench(clamp_seconds=0.125, acceleration=0.25)
    bench.position = X / 2
    bench.run(0.125)
    bench.activate()
    bench = Bench()
    bench.put(X)
    bench.run(0.125)
    bench.guard.enable(bench.now)
    bench.until(lambda: bench.state is not State.STARTING)
    assert bench.reason == "not_following"
    assert bench.run(0.125)[-1].position[0] == 1


def test_a_start_just_outside_the_limits_begins_inside_them():
    bench = Bench(home=1)
    bench.position = each(1.01)
    bench.run(0.125)
    assert bench.activate().commands[0].position.tolist() == [1] * 3


def test_a_late_setpoint_buys_no_jump_and_an_early_one_only_its_share():
    bench = Bench().activate()
    bench.until(lambda: bench.steps % 4 == 0)
    setpoint = JointTargets(bench.stamp, X)
    steps = [bench.guard.follow(setpoint, bench.now + wait) for wait in (0, STEP, 3 * PERIOD)]
    assert_allclose([each.position[0] for each in steps], [0, 2 * STEP, 10 * STEP], atol=1e-5)


def test_a_setpoint_from_an_old_joint_state_is_not_followed():
    bench = Bench().activate()
    assert bench.guard.follow(JointTargets(bench.stamp - 13, X), bench.now) is None
    assert bench.guard.follow(JointTargets(bench.stamp - 12, X), bench.now)
    assert bench.state is State.ACTIVE


def test_the_oldest_part_of_a_shared_joint_state_is_its_age():
    bench = Bench()
    bench.guard.sense(sample(age=0.25), bench.now + 1)
    assert bench.guard.monitor.arrivals.age("joint_state", bench.now + 1) == 0.25


@pytest.mark.parametrize("step", [10**12, -(10**12), -500])
def test_a_step_in_the_sender_s_clock_changes_nothing(step):
    bench = Bench().activate()
    bench.stamp += step
    assert (len(bench.run(1)), bench.state) == (32, State.ACTIVE)


@pytest.mark.parametrize(("interval", "limit"), [(1 / 16, 3 / 16), (1 / 8, 0.25), (0, 0.25)])
def test_odometry_is_allowed_three_of_its_own_intervals(interval, limit):
    bench = Bench(sensors=frozenset({"odometry"}))
    monitor, bench.odometry = bench.guard.monitor, None
    for _ in range(32):
        bench.run(interval)
        monitor.hear(Odometry(ZERO, ""), bench.now)
    assert monitor.is_fresh("odometry", bench.now + 0.25)
    assert not monitor.is_fresh("odometry", bench.now + 0.26)
    bench.guard.enable(bench.now)
    bench.until(lambda: bench.reason)
    assert facts(bench.guard.fault) == ("stale_odometry", limit + STEP, limit, None)


def test_after_its_own_pause_the_guard_reads_what_has_queued_before_it_judges():
    for pause, judged in ((4 * STEP, False), (3 * STEP, True)):
        bench = Bench().activate()
        monitor, late = bench.guard.monitor, bench.now + SILENCE + STEP
        monitor.note_pause(late - pause, late)
        assert bool(list(monitor.faults(late + 0.009))) == judged
        assert list(monitor.faults(late + 0.01))


def test_a_stop_is_repeated_for_a_second_and_then_the_robot_is_left_alone():
    bench = Bench().activate()
    bench.put(each(0.125))
    bench.run(STEP)
    bench.guard.stop(bench.now)
    commands = bench.run(2)
    assert (bench.state, len(commands)) == (State.STOPPED, 32)
    assert {(each.stamp, *each.position) for each in commands} == {(None, 0.125, 0.125, 0.125)}


@pytest.mark.parametrize("change", [{"stranger": "/x"}, {"position": X / 8}, {"position": None}])
def test_a_stop_that_is_kept_up_yields_to_a_program_a_person_and_a_silent_driver(change):
    bench = Bench(stops={"keep_sending": True}).activate()
    bench.follows = False
    bench.guard.stop(bench.now)
    assert len(bench.run(3)) == 96
    vars(bench).update(change)
    bench.run(0.125)
    assert bench.run(1) == []
    bench.stranger = None
    assert bench.run(1) == []


def test_an_enable_ends_the_stop():
    bench = Bench().activate()
    bench.guard.stop(bench.now)
    bench.guard.enable(bench.now)
    assert all(each.stamp for each in bench.run(0.25))


def braking(wait=PERIOD, **changes):
    """From 2 m/s, in half a second."""
    bench = Bench(braking=4, **{"stops": {"ordinary": "brake"}} | changes).activate()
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
    bench.guard.monitor.hear(sample(bench.position), bench.now + 9)
    assert bench.guard.stopper.command(bench.now + 9).position[0] > 0.6


def test_a_fault_while_braking_is_latched_and_gets_its_own_stop():
    for kind, end in (("hold", 0.5), ("brake", 0.625)):
        bench = braking(stops={"ordinary": "brake", "fault": kind})
        bench.run(0.25 + STEP)
        bench.interlocks.hear_estop("/red", True)
        assert bench.run(1)[-1].position[0] == pytest.approx(end, abs=0.04)
        assert (bench.state, bench.reason) == (State.FAULT, "estop")


def test_a_contact_cuts_the_brake_of_an_earlier_fault_short():
    bench = braking(**WRIST, stops={"ordinary": "brake", "fault": "brake"})
    bench.interlocks.hear_estop("/red", True)
    bench.run(0.125)
    touched, bench.wrench = bench.position[0], Wrench(-50 * X, ZERO)
    assert bench.run(1)[-1].position[0] == pytest.approx(touched - 0.003, abs=1e-6)
    assert bench.reason == "estop"


def test_a_guard_that_freezes_while_braking_yields_to_the_watchdog():
    bench = braking()
    bench.interlocks.hear_estop("/red", True)
    bench.guard.trip(Fault(Reason.estop), bench.now)
    bench.guard.trip(Fault(Reason.silent_guard), bench.now)
    assert (bench.guard.stopper.awaits_watchdog, bench.run(PERIOD)) == (True, [])


def test_a_fault_does_not_latch_once_the_robot_is_at_rest():
    bench = braking()
    bench.run(0.625)
    bench.interlocks.hear_estop("/red", True)
    assert (len(bench.run(0.25)), bench.state, bench.reason) == (8, State.STOPPED, None)


def test_a_walker_that_falls_after_its_stop_is_let_go_once():
    stops = {"fallen": "damping", "keep_sending": True}
    bench = Bench(**WALKER, sensors=frozenset({"imu"}), stops=stops).activate()
    bench.guard.stop(bench.now)
    assert not bench.run(2)[-1].damping.any()
    bench.imu = leaning(2)
    bench.run(PERIOD)
    assert [each.damping[0] for each in bench.run(1)] == [3] * 32
    assert bench.state is State.STOPPED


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
    bench = Bench(stops={"fault": kind})
    for position in (each(np.nan), 1.5 * X, -1.5 * X):
        bench.guard.adopt(position, bench.now)
        assert bench.run(0.125) == []
    bench.follows = False
    bench.guard.adopt(each([1, -1, 0]), bench.now)
    command = bench.run(0.125)[-1]
    assert (command.position.tolist(), command.stamp) == ([1, -1, 0], None)
    assert command.damping.any() == (kind == "damping")
    bench.activate().guard.adopt(X, bench.now)
    assert all(each.stamp for each in bench.run(0.125))


def sagging(lag=0.0625, **changes):
    bench = Bench(**changes)
    bench.put(-lag * Z)
    bench.run(0.125)
    return bench


def test_a_stop_and_the_next_start_allow_for_the_sag_under_load():
    bench = sagging(home=0.25 * X)
    bench.put([0.25, 0, -0.0625])
    bench.run(0.125)
    assert stop_of(bench.activate()).tolist() == [0.25, 0, 0]
    bench.guard.enable(bench.now)
    assert bench.run(PERIOD)[0].position.tolist() == [0.25, 0, 0]


def test_a_lag_is_no_sag_if_it_is_large_or_in_contact_or_in_motion_or_of_a_gripper():
    assert stop_of(sagging(0.1).activate())[2] == -0.1
    assert stop_of(sagging(-0.1).activate())[2] == 0.1
    touching = sagging(**WRIST)
    touching.wrench = Wrench(4 * X, ZERO)
    assert stop_of(touching.activate())[2] == pytest.approx(-0.0625)
    swaying = sagging()
    swaying.guard.enable(swaying.now)
    while swaying.state is State.STARTING:
        swaying.put(-0.0625 * Z + 0.01 * X * (swaying.steps // 4 % 2))
        swaying.run(STEP)
    assert stop_of(swaying)[2] == -0.0625
    for changes in ({"grips": (False, False, True)}, WALKER):
        bench = sagging(**changes).activate()
        bench.guard.halt(bench.now)
        bench.guard.enable(bench.now)
        assert bench.run(PERIOD)[0].position[2] < -0.06


@pytest.mark.parametrize(
    ("wrench", "seconds", "way"),
    [(4 * Y, STEP, Y), (-50 * Z, STEP, -Z), (3 * Y, STEP, ZERO), (4 * Y, 0.125, ZERO)],
)
def test_a_stop_in_contact_backs_off_if_the_sensor_is_fresh(wrench, seconds, way):
    bench = Bench(**WRIST).activate()
    bench.wrench = Wrench(wrench, ZERO)
    bench.run(STEP)
    bench.wrench = None
    bench.run(seconds)
    bench.guard.stop(bench.now)
    assert_allclose(bench.run(0.125)[-1].position, 0.003 * way, atol=1e-6)


def test_a_force_that_is_broken_or_beyond_all_numbers_is_not_backed_off_from():
    for wrench in (Wrench(9 * X, each(np.nan)), Wrench(each(1.7e308), ZERO)):
        bench = Bench(**WRIST).activate()
        bench.wrench = wrench
        assert bench.run(0.125)[-1].position.tolist() == [0] * 3


def test_without_a_wrist_sensor_contact_is_felt_in_the_efforts():
    bench = Bench(force=40)
    bench.effort = WEIGHT + 50 * X
    bench.run(1)
    bench.activate()
    for push, way in ((19, 0), (21, 1)):
        bench.effort = WEIGHT + 50 * X - push * Y
        bench.run(0.5)
        assert_allclose(stop_of(bench), 0.003 * way * Y, atol=1e-6)
        bench.effort = WEIGHT + 50 * X
        bench.run(0.75)
        bench.activate()
    bench.effort = bench.effort + 45 * Z
    bench.until(lambda: bench.reason, 0.25)
    assert facts(bench.guard.fault) == ("contact_force", pytest.approx(40.5, abs=0.5), 40, None)
    assert "still there" in bench.guard.reset(bench.now)
    bench.effort = WEIGHT + 50 * X
    bench.run(0.25)
    assert bench.guard.reset(bench.now) is None


@pytest.mark.parametrize("effort", [None, ZERO])
def test_a_driver_that_reports_no_efforts_cannot_feel_a_contact(effort):
    bench = Bench(force=40, home=0.25)
    bench.position, bench.effort, bench.setpoint = each(0.25), effort, 0.25 - Y / 32
    bench.run(0.125)
    bench.activate().run(0.125)
    assert facts(bench.guard.fault) == ("missing_effort", 1 / 32, 0.02, None)


def test_efforts_are_ignored_beside_a_wrist_sensor_and_with_no_ceiling():
    for changes in (WRIST, {}):
        bench = Bench(**changes).activate()
        bench.effort = each(999)
        bench.run(0.25)
        assert bench.state is State.ACTIVE


def test_a_joint_that_is_too_fast_is_held_where_it_is_and_a_broken_reading_is_not_used():
    for velocity, held in ((5 * X, 0), (each(np.nan), 0.25)):
        bench = Bench().activate()
        bench.put(ZERO)
        bench.setpoint = X
        bench.run(0.25)
        bench.velocity = velocity
        assert bench.run(0.125)[-1].position[0] == held


def test_with_no_fresh_joint_state_the_stop_is_near_the_last_one():
    bench = Bench().activate()
    bench.put(ZERO)
    bench.setpoint = X
    bench.run(0.25)
    bench.put(None)
    assert bench.run(0.25)[-1].position[0] == 0.25


def test_if_planning_a_stop_fails_the_last_command_is_held(monkeypatch):
    bench = Bench(workspace=BOX, modes=("position", "position", "velocity")).activate()
    bench.setpoint, bench.drive = X / 4, Z / 8
    bench.run(0.25)
    monkeypatch.setattr(stopper, "plan_stop", None)
    with pytest.raises(TypeError):
        bench.guard.stop(bench.now)
    command = bench.run(0.125)[-1]
    assert (bench.state, command.stamp, command.drive) == (State.STOPPED, None, None)
    assert command.position.tolist() == [0.25, 0, 0]


def walking(**stops):
    bench = Bench(**WALKER, stops={"ordinary": "stand", "fault": "stand"} | stops).activate()
    bench.setpoint = X / 4
    bench.run(0.25)
    return bench


def test_a_walker_stands_under_its_policy_before_it_is_held():
    bench = walking(stand_seconds=1)
    bench.guard.stop(bench.now)
    assert all(each.stamp for each in bench.run(0.5))
    bench.guard.stop(bench.now)
    assert bench.until(lambda: bench.state is not State.STANDING) == 0.5
    assert (bench.state, bench.run(0.5)[-1].position.tolist()) == (State.STOPPED, [0] * 3)


def test_a_biped_balances_until_it_is_halted_or_enabled():
    bench = walking(stand_seconds=0.25, balance=True)
    for action, state in ((bench.guard.enable, State.ACTIVE), (bench.guard.halt, State.STOPPED)):
        for _ in range(2):
            bench.guard.stop(bench.now)
            assert all(each.stamp for each in bench.run(0.5))
            assert bench.state is State.BALANCING
        action(bench.now)
        bench.run(0.5)
        assert bench.state is state


def test_a_walker_that_is_still_rising_stops_at_once_where_it_is():
    bench = Bench(**WALKER, stops={"ordinary": "stand", "stand_seconds": 1})
    bench.position = X / 2
    bench.run(0.125)
    bench.guard.enable(bench.now)
    bench.guard.stop(bench.now)
    assert (bench.state, bench.run(1)[-1].position[0]) == (State.STOPPED, 0.5)


def test_a_guard_that_wakes_from_a_freeze_leaves_the_robot_to_the_watchdog():
    bench = walking()
    assert not bench.guard.stopper.awaits_watchdog
    bench.guard.trip(Fault(Reason.silent_guard), bench.now)
    assert (bench.run(PERIOD), bench.guard.stopper.awaits_watchdog) == ([], True)
    bench.stopping, bench.stranger = True, "/joint_command"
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
    interlocks = Bench().interlocks
    assert interlocks.second_writer(0) is None
    interlocks.hear_writer("/x", 20)
    assert facts(interlocks.second_writer(20.49)) == ("second_writer", None, None, "/x")
    assert interlocks.second_writer(20.5) is None
    interlocks.hear_watchdog(True, 20)
    assert interlocks.second_writer(20) is None


def test_only_a_sound_joint_state_reaches_the_estimate_of_contact():
    bench = Bench(force=40, sensors=frozenset({"imu"})).activate()
    load = bench.guard._load
    bench.guard.sense(sample(X, effort=1e6), bench.now + STEP)
    bench.guard.sense(leaning(0), bench.now + STEP)
    assert (bench.reason, load.fault) == ("jumping_joint_state", None)


def test_another_sensor_s_message_is_not_taken_for_a_joint_state():
    bench = Bench(tracking_seconds=0, sensors=frozenset({"imu"})).activate()
    bench.put(ZERO)
    bench.setpoint = X
    bench.until(lambda: bench.commands[-1].position[0] > 0.25)
    bench.guard.sense(leaning(0), bench.now)
    assert bench.reason is None


def test_one_effort_once_shows_that_the_driver_reports_them():
    bench = Bench(force=40)
    bench.effort = X / 1000
    bench.run(STEP)
    bench.effort, bench.setpoint = ZERO, Y / 8
    bench.activate().run(0.25)
    assert bench.state is State.ACTIVE


def test_a_fault_that_a_brake_already_answers_does_not_start_it_again():
    bench = braking(stops={"ordinary": "brake", "fault": "brake"})
    bench.guard.trip(Fault(Reason.estop), bench.now)
    hold = bench.guard.stopper.hold
    bench.guard.trip(Fault(Reason.deadman), bench.now)
    assert bench.guard.stopper.hold is hold
    bench.run(0.75)
    bench.guard.trip(Fault(Reason.contact_force), bench.now)
    assert bench.guard.stopper.hold is hold


def test_a_guard_that_awaits_the_watchdog_is_not_braking_and_may_be_handed_the_robot():
    bench = braking()
    bench.guard.trip(Fault(Reason.silent_guard), bench.now)
    assert (bench.guard.stopper.hold, bench.guard.stopper.moving) == (None, False)
    bench.guard.adopt(X / 2, bench.now)
    assert bench.run(0.5)[-1].position[0] == 0.5


def test_after_a_freeze_the_targets_have_no_speed_left_to_brake():
    bench = Bench(braking=4, stops={"fault": "brake"}).activate()
    bench.setpoint = X / 2
    bench.run(1)
    bench.guard.trip(Fault(Reason.silent_guard), bench.now)
    assert {tuple(each.position) for each in bench.run(0.5)} == {(0.5, 0, 0)}


def test_a_walker_that_is_enabled_while_it_comes_to_a_stand_walks_on():
    bench = walking(stand_seconds=0.25)
    bench.guard.stop(bench.now)
    bench.guard.enable(bench.now)
    bench.run(0.5)
    assert bench.state is State.ACTIVE
