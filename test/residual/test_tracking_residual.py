"""The tracking residual in lock-step, on the shipped arm and on a small walker.

benchmarks/learners/convergence.py checks how much of a gap it closes.
"""

from dataclasses import replace

import numpy as np
import pytest
from policies import (
    HOME,
    Run,
    altered,
    arm_spec,
    standing_dog,
    still_arm,
)
from recordings import swaying_arm
from residuals import constant_weights, learn_tracking, set_live_weights, swaying_dog

from sim2real_ros.residual import tracking_residual
from sim2real_ros.runtime.events import SettingsChanged, Verdict

TRACKING = {"residual": {"learner": "tracking"}}
LATE = {"delay": {"command": 0.04, "state": 0.02}}


def reported_steps(run, seconds):
    """Run for that long, and return the signals of all the steps sent to the learner."""
    assert run.start() is None
    run.go(seconds)
    pieces = [message.steps for tick in run.ticks for message in tick.experience if message.steps]
    return {name: np.concatenate([piece[name] for piece in pieces]) for name in pieces[0]}


@pytest.mark.parametrize("delay", [{}, LATE], ids=["prompt", "late"])
def test_an_arms_payload_shows_as_missing_torque(tmp_path, delay):
    steps = reported_steps(Run(swaying_arm(tmp_path, **TRACKING), payload=3, **delay), 3)
    missing = (steps["asked"] - steps["needed"])[steps["usable"]]
    weight = 3 * steps["load"][..., 0][steps["usable"]]
    assert np.abs(missing - weight).mean() < 0.1 * np.abs(weight).mean()


def test_a_walkers_weak_motors_show_in_their_effort(tmp_path):
    steps = reported_steps(Run(swaying_dog(tmp_path, **TRACKING), motor_strength=0.7), 3)
    asked, effort = steps["asked"][steps["usable"]], steps["needed"][steps["usable"]]
    assert asked @ effort / (asked @ asked) == pytest.approx(0.7, abs=0.02)


def test_the_predictor_does_not_cancel_the_same_error_again(tmp_path):
    run = Run(still_arm(tmp_path, latency={"delay": 0.06}, **TRACKING), payload=3, **LATE)
    lift = 3 * run.loaded.model.payload_regressor(HOME, 0 * HOME, 0 * HOME)[:, 0]
    set_live_weights(run, constant_weights(lift.tolist(), "torque", run.loaded.bundle.sha256))
    run.start()
    seen = run.go(3)
    assert np.abs(run.ticks[-1].setpoint.position - HOME).max() > 0.02
    assert seen == pytest.approx(run.robot.physics.position - HOME, abs=1e-3)
    # Fed the corrected commands, it would have had to learn the load as its own error.
    assert np.abs(run.policy.latency.predictor._offset[:6]).max() < 0.003


def test_a_still_and_noisy_arm_with_no_gap_gets_no_residual(tmp_path):
    assert learn_tracking(still_arm(tmp_path, **TRACKING), {"sensor_noise": 3}, 15) is None


def test_an_excessive_torque_is_bounded_and_blended_in_and_out(tmp_path):
    run = Run(still_arm(tmp_path, arm_spec(), residual={"tracking": True, "max_effort_share": 0.1}))
    set_live_weights(run, constant_weights([1e5] * 6, "torque", run.loaded.bundle.sha256))
    run.start()
    run.go(1)
    shares = np.array([x.residual_torque for x in run.ticks if x.residual_torque is not None])
    shares /= run.loaded.model.effort_limit
    assert (shares[0].max(), shares.max()) == pytest.approx((0, 0.1))
    assert np.diff(shares, axis=0).max() < 0.006
    run.send_to_policy(SettingsChanged({"mode": "off"}))
    run.go(0.2)
    assert run.ticks[-1].residual_torque.min() > 0
    run.go(0.4)
    assert not run.ticks[-1].residual_torque.any()


def test_weights_for_a_load_that_has_gone_are_demoted(tmp_path):
    run = Run(swaying_arm(tmp_path, **TRACKING))
    set_live_weights(
        run, constant_weights([0.0, -15, -10, 0, 0, 0], "torque", run.loaded.bundle.sha256)
    )
    run.start()
    run.go(15)
    assert "is dropped" in " ".join(tick.residual_message or "" for tick in run.ticks)
    assert not run.ticks[-1].residual_torque.any()


def test_a_long_attempts_outcome_counts_for_the_torques_that_it_began_with(tmp_path, monkeypatch):
    monkeypatch.setattr(tracking_residual, "_MAX_EPISODE_SECONDS", 0.9)
    monkeypatch.setattr(tracking_residual, "_EPISODE_SECONDS", 0.2)
    run = Run(still_arm(tmp_path, task={"kind": "episode", "seconds": 9}, **TRACKING))
    run.offer_weights(constant_weights([0.0] * 6, "torque", run.loaded.bundle.sha256))
    trial = run.policy.residuals.tracking_residual.promotion.trial
    run.start()
    for success in (False, True):
        run.go(1.6)
        run.send_to_policy(Verdict(success))
    run.go(0.1)
    assert (trial.candidate_outcomes, trial.baseline_outcomes) == ([False], [True])


def test_a_walker_that_reports_no_effort_gets_a_warning_and_no_experience(tmp_path):
    run = altered(Run(standing_dog(tmp_path, **TRACKING)), lambda x: replace(x, effort=None))
    run.start()
    run.go(2)
    assert "effort" in run.policy.residuals.problems()[0]
    assert not any(message.steps for tick in run.ticks for message in tick.experience)
