"""The watchdog takes over from a frozen guard, and hands the robot back."""

from dataclasses import replace

import numpy as np
import pytest
from policies import Run, arm_spec, linear, standing_dog, still_arm, write_bundle, write_deployment

from sim2real_ros.runtime import events, guard_events
from sim2real_ros.safety.faults import Reason
from sim2real_ros.safety.states import GuardState


def moving_arm(folder, **keys):
    """Return a run whose first joint is turning at 0.5 rad/s."""
    write_bundle(folder / "bundle", arm_spec(), linear(np.zeros((6, 6)), 2 * np.eye(6)[0]))
    run = Run(write_deployment(folder, limits={"velocity": 0.5}, **keys))
    assert run.start() is None
    run.go(0.5)
    return run


def record_commands(run):
    """Return a list that collects the sender and the targets of each command from now on."""
    commands, send = [], run.send_command

    def send_and_record(command, sender):
        commands.append(("watchdog" if sender is run.watchdog else "guard", command))
        send(command, sender)

    run.send_command = send_and_record
    return commands


def senders(commands):
    return {sender for sender, _ in commands}


def test_the_watchdog_stops_the_arm_when_the_lease_runs_out(tmp_path):
    run = moving_arm(tmp_path)
    commands = record_commands(run)
    run.guard_frozen = True
    while not run.watchdog.stopping:
        run.step()
    silence = run.loaded.limits.silence
    assert silence < run.now - run.watchdog.heartbeat_at < silence + 0.01
    position = run.robot.physics.position
    run.go(1)
    assert (senders(commands), run.fault) == ({"watchdog"}, "silent_guard")
    assert run.policy.guard_state is GuardState.FAULT
    np.testing.assert_allclose(run.robot.physics.position, position, atol=0.01)


def test_a_heartbeat_that_was_queued_during_the_watchdog_s_own_stall_is_in_time(tmp_path):
    run = moving_arm(tmp_path)
    watchdog, late = run.watchdog, run.now + 1
    watchdog.handle(guard_events.Poll(), late)
    assert late < watchdog.deadline <= late + 0.002
    watchdog.handle(events.GuardHeartbeat(run.loaded.limits.silence), late + 0.001)
    watchdog.handle(guard_events.Poll(), late + 0.003)
    assert not watchdog.stopping


@pytest.mark.parametrize("lease", [np.nan, np.inf])
def test_a_lease_that_is_not_finite_does_not_disarm_the_watchdog(tmp_path, lease):
    run = moving_arm(tmp_path)
    run.guard_frozen = True
    run.route(events.GuardHeartbeat(lease))
    run.go(0.05)
    assert run.watchdog.stopping


def test_a_watchdog_that_has_seen_no_command_sends_none(tmp_path):
    run = Run(standing_dog(tmp_path))
    commands = record_commands(run)
    run.guard_frozen = True
    run.route(events.GuardHeartbeat(0.01))
    run.go(0.2)
    assert (commands, run.watchdog.stopping) == ([], False)


@pytest.mark.parametrize("keep_sending", [False, True])
def test_a_guard_that_returns_sends_nothing_until_the_handback(tmp_path, keep_sending):
    run = moving_arm(tmp_path, stop={"keep_sending": keep_sending})
    run.guard_frozen = True
    while not run.watchdog.stopping:
        run.step()
    began, commands = run.now, record_commands(run)
    run.guard_frozen = False
    while run.watchdog.stopping:
        assert senders(commands) <= {"watchdog"}
        run.step()
    assert run.now - began == pytest.approx(0.2, abs=0.03)
    assert run.guard.fault.reason is Reason.silent_guard

    held = commands[-1][1].position
    commands.clear()
    run.go(0.3)
    assert senders(commands) == ({"guard"} if keep_sending else set())
    assert all((command.position == held).all() for _, command in commands)
    assert run.send_to_guard(guard_events.Reset()) is None
    assert run.start() is None


def test_the_watchdog_makes_no_step_to_a_reading_that_is_stuck(tmp_path):
    run = moving_arm(tmp_path)
    offer, stuck = run.offer, run.robot.physics.position.copy()
    run.offer = lambda name, joints: offer(name, replace(joints, position=stuck))
    commands = record_commands(run)
    run.go(0.1)
    run.guard_frozen = True
    run.go(1)
    steps = np.diff([command.position[0] for _, command in commands])
    assert (senders(commands), steps.min() < 0) == ({"guard", "watchdog"}, True)
    assert np.abs(steps).max() <= 0.5 * run.loaded.limits.period * 1.001


@pytest.mark.parametrize("absent_after", [0.05, 1.5])
def test_the_watchdog_sends_nothing_to_a_robot_that_comes_back_elsewhere(tmp_path, absent_after):
    run = moving_arm(tmp_path)
    run.guard_frozen = True
    run.go(run.loaded.limits.silence + absent_after)
    offer, run.offer = run.offer, lambda name, reading: None
    run.go(0.3)
    commands = record_commands(run)
    run.go(0.1)
    run.offer = lambda name, joints: offer(name, replace(joints, position=joints.position + 0.2))
    run.go(1.2)
    assert (commands, run.watchdog.stopping) == ([], True)


def test_a_frozen_watchdog_makes_the_guard_stop_the_arm(tmp_path):
    run = moving_arm(tmp_path)
    run.watchdog_frozen = True
    run.go(run.loaded.limits.silence + 0.015)
    assert run.fault == "silent_watchdog"
    run.go(0.5)
    assert np.abs(run.robot.physics.velocity).max() < 0.01


def test_a_stalled_guard_stops_the_arm_itself_if_the_watchdog_does_not(tmp_path):
    run = moving_arm(tmp_path)
    run.guard_frozen = run.watchdog_frozen = True
    run.go(0.2)
    commands = record_commands(run)
    run.guard_frozen = False
    run.go(run.loaded.limits.silence - 0.01)
    assert commands == []
    run.go(0.1)
    assert (senders(commands), run.fault) == ({"guard"}, "silent_guard")


def test_a_walker_is_taken_to_its_default_pose_and_stays_up(tmp_path):
    run = Run(standing_dog(tmp_path))
    assert run.start() is None
    run.go(0.3)
    commands = record_commands(run)
    run.guard_frozen = True
    run.go(1.5)
    assert senders(commands) == {"watchdog"}
    np.testing.assert_allclose(commands[-1][1].position, run.loaded.limits.servo.home)
    assert run.robot.physics.base.rotation[2, 2] > 0.95


@pytest.mark.parametrize(
    ("guard_frozen", "fault"), [(False, "silent_watchdog"), (True, "silent_guard")]
)
def test_a_watchdog_that_is_asked_to_exit_stays_until_the_arm_is_stopped(
    tmp_path, guard_frozen, fault
):
    run = moving_arm(tmp_path)
    run.guard_frozen = guard_frozen
    deadline = run.now + 1
    while not run.watchdog.request_exit(run.now):
        assert run.now < deadline
        run.step()
    assert run.fault == fault
    run.watchdog_frozen = True
    run.go(0.5)
    assert np.abs(run.robot.physics.velocity).max() < 0.01


def stopped_effort_arm(folder):
    """Return a run whose arm takes efforts, and is held up by a stopped guard."""
    gains = {"damping": 0, "gravity_compensation": False}
    spec = arm_spec(action={"kind": "joint_effort"}, gains=gains)
    run = Run(still_arm(folder, spec))
    assert run.start() is None
    run.send_to_guard(guard_events.Stop())
    run.run_until(run.robot.time + 0.25)
    return run


def test_an_arm_that_takes_efforts_stays_up_while_the_guard_stalls_and_after_it(tmp_path):
    run = stopped_effort_arm(tmp_path)
    position, commands = run.robot.physics.position.copy(), record_commands(run)
    for frozen in (True, False):
        run.guard_frozen = frozen
        run.run_until(run.robot.time + 0.5)
        assert commands[-1][0] == ("watchdog" if frozen else "guard")
        np.testing.assert_allclose(run.robot.physics.position, position, atol=0.01)
    assert all(command.drive.any() for _, command in commands)


@pytest.mark.parametrize("exits", [False, True])
def test_the_watchdog_leaves_no_effort_acting_that_nobody_corrects(tmp_path, exits):
    run = stopped_effort_arm(tmp_path)
    commands, run.guard_frozen = record_commands(run), True
    run.run_until(run.robot.time + 0.3)
    assert commands[-1][1].drive.any()
    if exits:
        assert not run.watchdog.request_exit(run.now)
    else:
        run.route(events.GuardHeartbeat(0.0))
    run.run_until(run.robot.time + 0.2)
    assert not commands[-1][1].drive_or_zero.any()
    assert run.watchdog.request_exit(run.now)
