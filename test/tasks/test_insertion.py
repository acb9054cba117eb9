"""The insertion task, in lock-step simulation."""

import json
from dataclasses import replace

import numpy as np
import onnx
import pytest
from helpers import CONFIG, shipped_site, site

from sim2real_ros.config.loaded import load_deployment
from sim2real_ros.core.errors import InputError
from sim2real_ros.inputs.built_in import GOAL
from sim2real_ros.robot.signals import Goal, Wrench
from sim2real_ros.runtime.events import SensorReading
from sim2real_ros.runtime.policy_runtime import PolicyRuntime
from sim2real_ros.sim.evaluation import evaluate
from sim2real_ros.sim.lockstep import LockstepRunner
from sim2real_ros.sim.sim_robot import SeedPurpose
from sim2real_ros.sim.statistics import exact_interval


def test_the_base_policy_succeeds_in_its_own_simulator_and_eval_repeats(cli):
    arguments = ("eval", CONFIG / "insertion.yaml", "--episodes", "20", "--seed", "3", "--json")
    status, output, _ = cli(*arguments)
    result = json.loads(output)
    assert (status, result["episodes"], result["successes"], result["faults"]) == (0, 20, 20, {})
    assert result["mean_cycle_s"] < 1
    assert cli(*arguments)[1] == output


def test_on_the_hard_site_the_base_fails_and_the_search_helps(loaded):
    base, search = (evaluate(loaded, shipped_site("hard"), 16, 0, on) for on in (False, True))
    assert base["successes"] <= 4
    assert search["successes"] >= 10
    assert base["faults"] == search["faults"] == {}


@pytest.mark.parametrize("ceiling", [15, 40])
def test_a_blocked_peg_presses_within_the_ceiling(deployment, ceiling):
    loaded = load_deployment(deployment(limits={"force": ceiling}))
    result = evaluate(loaded, site(goal_bias=[0.008, 0, 0], delay={"command": 0.02}), 2, 0, False)
    assert (result["successes"], result["mean_cycle_s"], result["faults"]) == (0, None, {})
    assert 0.2 * ceiling < result["metrics"]["peak_force_n"] < ceiling


@pytest.mark.parametrize(
    ("bias_mm", "seated"),
    [
        ([0, 0, 3], True),
        ([0, 0, -4], True),
        ([0, 0, 9], False),  # a little way into the hole
        ([5, 0, 13], False),  # on the part's surface
        ([0, 0, 20], False),  # in the air
    ],
)
def test_the_encoders_accept_only_a_seated_peg_if_the_height_is_misjudged(loaded, bias_mm, seated):
    result = evaluate(loaded, site(goal_bias=[mm / 1000 for mm in bias_mm]), 1, 0, search=False)
    assert (result["successes"], result["metrics"]["misjudged"]) == (seated, 0)
    assert result["faults"] == {}


def test_eval_fails_an_attempt_that_only_the_task_calls_a_success(loaded):
    run = LockstepRunner(loaded, site(), SeedPurpose.EVALUATION.seed(0), with_camera=False)
    trial = run.scene.score(success=True, seconds=1.0)
    assert (trial.success, trial.measures["misjudged"]) == (False, True)


def test_an_arm_that_sags_under_a_load_goes_on_to_the_next_part(loaded):
    result = evaluate(loaded, site(payload=2, motor_strength=0.8), 2, 0, search=False)
    assert (result["successes"], result["faults"]) == (2, {})


def test_a_fault_fails_its_trial_and_the_trials_go_on(loaded):
    outage = site(changes=[{"at": 1, "drop_rate": 1}, {"at": 2, "drop_rate": 0}])
    result = evaluate(loaded, outage, 3, 0, search=False)
    assert (result["successes"], result["faults"]) == (2, {"stale_joint_state": 1})


def test_a_robot_that_never_answers_ends_each_trial(loaded):
    assert evaluate(loaded, site(drop_rate=1), 2, 0, False)["faults"] == {"stale_joint_state": 2}


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_a_policy_that_is_not_finite_faults(loaded, value):
    model = onnx.load_from_string(loaded.bundle.model)
    bias = model.graph.initializer[-1]
    bias.CopyFrom(onnx.numpy_helper.from_array(np.full(4, value, np.float32), bias.name))
    broken = replace(loaded, bundle=replace(loaded.bundle, model=model.SerializeToString()))
    assert evaluate(broken, site(), 1, 0, search=False)["faults"] == {"invalid_setpoint": 1}


def test_a_stop_inside_the_hole_resumes_by_backing_straight_out(loaded):
    run = LockstepRunner(loaded, site(), SeedPurpose.EVALUATION.seed(0), with_camera=False)
    while run.robot.physics.peg_depth() < 0.006:
        run.guard.enable(run.robot.time)
        run.step()
    run.guard.stop(run.robot.time)
    for _ in range(300):
        run.step()
    assert run.robot.physics.peg_depth() > 0.004
    trial = run.trial()
    assert trial.success
    assert trial.measures["peak_force_n"] < 10


@pytest.mark.parametrize(
    ("position", "quaternion", "frame", "words"),
    [
        ([0.5, 0.1, 0.1], [1, 0, 0, 0], "camera", "has no frame .camera."),
        ([0.5, np.nan, 0.1], [1, 0, 0, 0], "", "finite"),
        ([0.5, 0.1, 0.1], [0, 0, 0, 0], "", "length 1"),
        ([5, 0.1, 0.1], [1, 0, 0, 0], "base_link", "beyond the robot's reach"),
        ([0.7, 0.1, 0.1], [1, 0, 0, 0], "base_link", "workspace"),
        ([0.5, 0.1, 0.1], [0, 0, 0, 1], "", "point into the hole"),
        ([0.5, 0.1, 0.24], [1, 0, 0, 0], "", "workspace"),
    ],
)
def test_an_unusable_goal_is_refused(loaded, position, quaternion, frame, words):
    goal = Goal(np.array(position), np.array(quaternion), frame)
    with pytest.raises(InputError, match=words):
        PolicyRuntime(loaded).handle(SensorReading(GOAL, goal), 0)


@pytest.mark.parametrize(
    ("successes", "trials", "interval"),
    [(198, 200, (0.9643, 0.9988)), (10, 10, (0.6915, 1)), (0, 10, (0, 0.3085))],
)
def test_intervals_are_clopper_pearson(successes, trials, interval):
    assert exact_interval(successes, trials) == pytest.approx(interval, abs=1e-4)


def test_a_loaded_arm_sinks_no_further_with_each_start_and_stop(loaded):
    run = LockstepRunner(loaded, site(payload=2), SeedPurpose.EVALUATION.seed(0), with_camera=False)
    heights = []
    for _ in range(3):
        run.run_until(run.robot.time + 1.2)
        assert run.start() is None
        run.guard.stop(run.robot.time)
        heights.append(run.robot.physics.peg_pose.translation[2])
    assert np.ptp(heights) < 0.001


def test_an_untared_wrist_sensor_begins_no_attempt(loaded, monkeypatch):
    run = LockstepRunner(loaded, site(), SeedPurpose.EVALUATION.seed(0), with_camera=False)
    untared = Wrench(np.array([0, 15.0, 0]), np.zeros(3))
    monkeypatch.setattr(type(run.robot.physics), "wrench", untared)
    ticks = []
    run.on_tick = ticks.append
    assert run.trial(until=4) is None
    assert "Tare it" in ticks[-1].problem
    assert "inserting" not in {tick.phase for tick in ticks}


def test_an_attempt_waits_for_a_slow_arm_to_arrive(deployment):
    loaded = load_deployment(deployment(limits={"tool_speed": 0.02}))
    run = LockstepRunner(loaded, site(), SeedPurpose.EVALUATION.seed(0), with_camera=False)
    starts = []
    run.on_tick = lambda tick: (
        tick.phase == "inserting" and starts.append(run.robot.physics.peg_pose)
    )
    run.trial()
    x, y, z = run.robot.physics.hole_pose.actInv(starts[0].translation)
    assert max(abs(x), abs(y)) < 0.009
    assert z == pytest.approx(-0.025, abs=0.001)
