"""Swaps between third-party policies, in lock-step."""

import numpy as np
import pytest
from policies import (
    SHARED,
    needs_shared,
    shared_bundle,
    shared_spec,
    write_bundle,
    write_deployment,
)
from swap_helpers import SwapRun
from swaps.exchanged import command_speed, swap_at_rest, with_terms_exchanged
from swaps.variants import spoiled, variant

from sim2real_ros.config.loaded import load_deployment

pytestmark = needs_shared
WALK = {"robot": {"odometry": "/odom"}, "task": {"kind": "walk", "seconds": 100}}


def started(folder, name, delay=0, **keys):
    shared_bundle(folder, name)
    deployment = write_deployment(folder, SHARED / name / "robot.xml", **keys)
    run = SwapRun(deployment, sensor_noise=1, delay={"command": delay})
    assert run.start() is None
    return run


def speed(run):
    """Run for a second, and return the base's mean forward speed in m/s."""
    samples = []
    for _ in range(20):
        run.go(0.05)
        samples.append(run.robot.physics.base.linear[0])
    return np.mean(samples)


def test_g1_walks_on_between_two_action_scales_and_refuses_a_wrong_sign(tmp_path):
    run = started(tmp_path, "unitree_rl_lab_g1", **WALK, limits={"velocity": 30})
    action = shared_spec("unitree_rl_lab_g1")["action"]
    other, wrong = (
        variant(run.bundle, f"times{k}", action=action | {"scale": k * action["scale"]})
        for k in (1.2, -1)
    )
    run.go(2)
    usual, before = run.largest_step(since=-50), len(run.commands)
    for folder in (other, run.bundle, other):
        assert run.swap_to(folder, 1.3)
        assert speed(run) > 0.35
    assert not run.swap_to(wrong, 1)
    assert run.fault is None
    assert run.largest_step(since=before) < min(1.5 * usual, 30 * 0.02)


def test_ur5e_changes_between_its_two_policies_on_the_way_to_its_goals(tmp_path):
    name = "isaaclab_ur5e_reach"
    run = started(tmp_path, name, task={"kind": "reach"}, limits={"velocity": 3})
    graph = (SHARED / name / "policy_delay_trained.onnx").read_bytes()
    other = write_bundle(tmp_path / "other", shared_spec(name), graph, SHARED / name / "robot.xml")
    for number, folder in enumerate((other, run.bundle, other, run.bundle)):
        run.offer("goal", run.scene.goal(number + 1))
        assert run.swap_to(folder, 5)
        assert run.scene.error < 0.1
    assert run.fault is None
    assert run.largest_step() <= 3 / 60 + 1e-9


@pytest.mark.parametrize("delay", [0, 0.06])
def test_go1_does_not_stumble_when_a_policy_turns_to_nan_after_a_second(tmp_path, delay):
    run = started(tmp_path, "playground_go1", delay, **WALK)
    run.go(1)
    assert not run.swap_to(variant(run.bundle, "nan", spoiled(50, offset=np.nan)), 1.2)
    assert "nan was rolled back" in run.swap_messages
    assert (speed(run) > 0.4, run.fault) == (True, None)


@pytest.mark.parametrize(
    ("terms", "stopped"),
    [((0, 1), False), ((0, 1), True), ((5, 6), False)],
    ids=["standing", "stopped", "deaf to its command"],
)
def test_go1_with_two_terms_exchanged_is_rolled_back_before_it_falls(tmp_path, terms, stopped):
    bundle = shared_bundle(tmp_path, "playground_go1")
    model = SHARED / "playground_go1" / "robot.xml"
    loaded = load_deployment(write_deployment(tmp_path, model, robot={"odometry": "/odom"}))
    assert swap_at_rest(loaded, with_terms_exchanged(bundle, *terms), stopped) == "rolled back"


def test_go1_passes_its_probation_by_walking_and_not_by_standing(tmp_path):
    keys = {"robot": {"odometry": "/odom"}, "swap": {"probation": 0.5, "audition": 0.1}}
    run = started(tmp_path, "playground_go1", **keys)
    assert run.swap_to(variant(run.bundle, "gentler", spoiled(0, 0.9)), 1)
    assert run.swaps.probation.seconds_left == 0.5
    command_speed(run, 0.5, seconds=1)
    assert (run.live.name, run.swaps.live.proven, run.fault) == ("gentler", True, None)


def test_go1_refuses_gains_and_a_rate_that_would_topple_it_and_accepts_milder_ones(tmp_path):
    command = {"interface": "impedance", "joints": shared_spec("playground_go1")["joints"]}
    keys = WALK | {"robot": {"odometry": "/odom", "command": command}}
    run = started(tmp_path, "playground_go1", **keys)
    run.go(1)
    for number, changes in enumerate([(10, 0.5, 50), (200, 0.5, 50), (35, 0.5, 5), (42, 0.8, 40)]):
        gains, rate = dict(zip(("stiffness", "damping"), changes, strict=False)), changes[2]
        folder = variant(run.bundle, f"other{number}", gains=gains, rate=rate)
        assert run.swap_to(folder, 1) is (number == 3)
    assert (speed(run) > 0.4, run.fault, run.commands[-1].stiffness[0]) == (True, None, 42)
