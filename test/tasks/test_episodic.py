"""How an attempt is judged, and what happens between two attempts."""

import itertools

import numpy as np
import pytest
from helpers import assert_refused
from policies import HOME, Run, arm_spec, linear, standing_dog, write_bundle, write_deployment
from recordings import swaying_arm
from residuals import ObservedInsertionRun

from sim2real_ros.inputs.built_in import GOAL
from sim2real_ros.runtime.events import ResetAnswered, Verdict
from sim2real_ros.runtime.guard_events import Stop

RESET_POSE = {"shoulder_pan": 0.08, "wrist_3": 0.3}


def start_without_verdicts(run):
    """Start a run whose scene only gives goals. The test sends the verdicts and reset answers."""
    run.answer_task = lambda tick: (
        tick.part_request and run.offer(GOAL, run.scene.goal(tick.part_request))
    )
    assert run.start() is None
    return run


def phases(run):
    return [phase for phase, _ in itertools.groupby(tick.phase for tick in run.ticks)]


def test_a_topic_decides_whatever_the_encoders_measure(deployment):
    run = start_without_verdicts(
        ObservedInsertionRun(deployment(residual=None, task={"success": "/seated", "seconds": 1.5}))
    )
    run.step_until_phase("inserting")
    run.send_to_policy(Verdict(False))
    run.step_until(lambda: run.tick_values("outcome"))
    assert run.scene.succeeded
    run.step_until_phase("inserting")
    run.step_for(0.3)
    run.send_to_policy(Verdict(True))
    run.step_for(0.1)
    outcomes = [(end.success, round(end.seconds, 1)) for end in run.tick_values("outcome")]
    assert outcomes == [(False, 1.5), (True, pytest.approx(0.35, abs=0.06))]


def test_no_attempt_begins_while_the_topic_still_reports_success(deployment):
    run = start_without_verdicts(
        ObservedInsertionRun(deployment(residual=None, task={"success": "/seated"}))
    )
    for _ in range(15):
        run.send_to_policy(Verdict(True))
        run.step_for(0.2)
    assert "reports a success before the attempt" in run.ticks[-1].problem
    assert "inserting" not in phases(run)
    run.send_to_policy(Verdict(False))
    run.step_until_phase("inserting")


def test_the_robot_waits_for_the_operator_and_the_wait_is_not_counted(deployment):
    run = start_without_verdicts(ObservedInsertionRun(deployment(task={"success": "operator"})))
    run.step_until_phase("judging")
    held = run.ticks[-1].setpoint.position
    run.step_for(2)
    assert (run.ticks[-1].setpoint.position == held).all()
    run.send_to_policy(Verdict(False))
    run.step_for(0.1)
    (outcome,) = run.tick_values("outcome")
    assert (outcome.success, outcome.seconds) == (False, pytest.approx(0.65, abs=0.06))
    assert not run.experience[-1].ending["success"]


def test_a_reset_moves_the_arm_and_then_waits_for_the_service(deployment):
    reset = {"through": [RESET_POSE], "speed": 0.4, "service": "/feed"}
    run = start_without_verdicts(
        ObservedInsertionRun(deployment(residual=None, task={"reset": reset}))
    )
    run.step_until(lambda: run.tick_values("reset_request"))
    run.send_to_policy(ResetAnswered(7, True, "of another attempt"))
    run.step_for(0.5)
    assert run.robot.physics.position == pytest.approx(
        HOME + np.array([0.08, 0, 0, 0, 0, 0.3]), abs=0.01
    )
    targets = [tick.setpoint.position for tick in run.ticks if tick.phase == "resetting"]
    speeds = np.abs(np.diff(targets, axis=0)) * 20
    assert speeds.max() == pytest.approx(0.4, rel=0.05)
    run.send_to_policy(ResetAnswered(1, True, ""))
    assert run.trial().success
    run.step_until(lambda: run.ticks[-1].reset_request == 2)
    run.send_to_policy(ResetAnswered(2, False, "the feeder is empty"))
    run.step_for(1)
    assert "/feed failed (the feeder is empty)" in run.ticks[-1].problem
    cycle = ["backing_out", "resetting", "waiting", "travelling", "inserting", "checking"]
    assert phases(run)[-8:] == [*cycle, *cycle[:2]]


def test_any_policy_runs_in_episodes_from_its_default_pose(cli, tmp_path):
    task = {"kind": "episode", "seconds": 1, "success": "/done"}
    run = Run(swaying_arm(tmp_path, task=task, residual={"learner": "rlpd"}))
    run.start()
    run.go(3)
    assert phases(run)[1:5] == ["resetting", "attempting"] * 2
    pairs = itertools.pairwise(run.ticks)
    starts = [
        a.setpoint.position for a, b in pairs if (a.phase, b.phase) == ("resetting", "attempting")
    ]
    np.testing.assert_allclose(starts, [HOME] * len(starts), atol=1e-9)
    assert any(step.ending for tick in run.ticks for step in tick.experience)
    assert_refused(cli("eval", run.loaded.path), "cannot judge")


def test_a_walker_stays_under_its_policy_between_episodes(cli, tmp_path):
    task = {"kind": "episode", "seconds": 0.5}
    run = start_without_verdicts(Run(standing_dog(tmp_path, task=task)))
    run.go(1.5)
    assert (run.ticks[-1].phase, run.fault) == ("judging", None)
    assert run.ticks[-1].action is not None
    path = standing_dog(tmp_path, task=task | {"reset": {"through": [[0.5, -1] * 4]}})
    assert_refused(cli("up", path), "a walker needs its policy")


def test_a_key_pressed_twice_judges_one_attempt(tmp_path):
    run = start_without_verdicts(
        Run(standing_dog(tmp_path, task={"kind": "episode", "seconds": 5}))
    )
    for _ in range(2):
        run.go(0.1)
        run.send_to_policy(Verdict(True))
    run.go(0.3)
    assert sum(bool(tick.outcome) for tick in run.ticks) == 1


def test_a_walker_that_is_told_to_stop_makes_no_more_attempts(tmp_path):
    task = {"kind": "episode", "seconds": 0.1, "success": "/done", "reset": {"service": "/feed"}}
    run = Run(standing_dog(tmp_path, task=task))
    run.start()
    run.go(0.5)
    run.send_to_guard(Stop())
    run.go(0.05)
    assert any(tick.outcome for tick in run.ticks)
    run.ticks.clear()
    run.go(0.2)
    assert (run.guard.state.policy_in_control, phases(run)) == (True, ["running"])


def test_a_joint_under_velocity_control_is_stopped_between_attempts(tmp_path):
    action = {"kind": "joint_velocity", "scale": 1}
    write_bundle(tmp_path / "bundle", arm_spec(action=action), linear(np.zeros((6, 6)), 0.05))
    run = start_without_verdicts(
        Run(write_deployment(tmp_path, task={"kind": "episode", "seconds": 0.5}))
    )
    run.go(0.3)
    assert run.ticks[-1].setpoint.drive.all()
    run.go(0.5)
    assert (run.ticks[-1].phase, run.ticks[-1].setpoint.drive) == ("judging", None)
