"""The joints' residual, learned in lock-step on the shipped arm and on a small walker."""

from dataclasses import replace

import numpy as np
import pytest
from helpers import site
from policies import (
    HOME,
    Run,
    altered,
    arm_spec,
    dog,
    dog_spec,
    linear,
    standing_dog,
    still_arm,
    write_bundle,
    write_deployment,
)
from recordings import swaying_arm
from residuals import constant_weights, set_live_weights

from sim2real_ros.config.loaded import load_deployment
from sim2real_ros.residual.storage import load_residual
from sim2real_ros.sim.learning import learn

TRACKING = {"residual": {"learner": "tracking"}}
LOADED = {"payload": 3, "joint_friction": 1.5, "motor_strength": 0.8, "sensor_noise": 1}
LATE = {"delay": {"command": 0.04, "state": 0.02}}


def learned(path, faults, seconds=25):
    loaded = load_deployment(path)
    learn(loaded, site(**faults), seconds, 0, path.parent / "out")
    return load_residual(path.parent / "out", loaded.bundle.sha256).get("joints")


def motion(path, weights=None, **faults):
    """The joints, and how the policy saw them, over the third and fourth second of its run."""
    run, rows = Run(path, **faults), []
    run.send_to_policy("settings", {"mode": "frozen"})
    if weights:
        set_live_weights(run, weights)
    run.on_tick = lambda tick: tick.action is None or rows.append(run.robot.physics.position)
    run.start()
    while len(rows) < 200:
        run.step()
        assert run.fault is None
    return np.array(rows[100:])


@pytest.mark.parametrize(("delay", "left"), [({}, 0.2), (LATE, 0.3)])
def test_a_loaded_arm_moves_as_the_nominal_one_does(tmp_path, delay, left):
    path = swaying_arm(tmp_path, **TRACKING)
    weights, nominal = learned(path, LOADED | delay), motion(path, **delay)
    before, after = (
        np.abs(motion(path, x, **LOADED, **delay) - nominal).mean() for x in (None, weights)
    )
    assert after < left * before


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
    assert learned(still_arm(tmp_path, **TRACKING), {"sensor_noise": 3}, 15) is None


def test_a_wild_torque_is_bounded_and_comes_in_gently(tmp_path):
    run = Run(still_arm(tmp_path, arm_spec(), residual={"tracking": True, "max_effort_share": 0.1}))
    set_live_weights(run, constant_weights([1e5] * 6, "torque", run.loaded.bundle.sha256))
    run.start()
    run.go(1)
    shares = np.array([x.residual_torque for x in run.ticks if x.residual_torque is not None])
    shares /= run.loaded.model.effort_limit
    assert (shares[0].max(), shares.max()) == pytest.approx((0, 0.1))
    assert np.diff(shares, axis=0).max() < 0.006
    run.send_to_policy("settings", {"mode": "off"})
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


def test_a_walkers_weak_motors_are_learned_from_their_effort(tmp_path):
    weights = np.zeros((8, 2))
    weights[:, 0] = [0.05, -0.1] * 4
    spec = dog_spec(observations=[{"term": "gait_clock", "period": 0.7}])
    write_bundle(tmp_path / "bundle", spec, linear(weights))
    path = write_deployment(tmp_path, dog(tmp_path), task={"kind": "walk"}, **TRACKING)
    weights = learned(path, {"motor_strength": 0.7}, 26)
    sags = [
        np.abs(motion(path, x, motor_strength=0.7) - motion(path)).mean() for x in (None, weights)
    ]
    assert sags[1] < 0.3 * sags[0]


def test_a_walker_that_reports_no_effort_is_told_so(tmp_path):
    run = altered(Run(standing_dog(tmp_path, **TRACKING)), lambda x: replace(x, effort=None))
    run.start()
    run.go(2)
    assert "effort" in run.policy.residuals.problems()[0]
    assert not any(each.steps for tick in run.ticks for each in tick.experience)
