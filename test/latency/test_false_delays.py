"""Stiff arms and repeating motions, which must neither stop nor shake; and delays that are real."""

from collections import deque
from dataclasses import replace

import numpy as np
import pytest
from helpers import assert_refused
from policies import (
    HOME,
    SHARED,
    Run,
    arm_spec,
    linear,
    needs_shared,
    shared_bundle,
    standing_dog,
    still_arm,
    write_bundle,
    write_deployment,
)
from stiff_arm import StiffArm

from sim2real_ros.inputs.built_in import GOAL
from sim2real_ros.runtime.events import CommandSent
from sim2real_ros.runtime.policy_runtime import PolicyRuntime

CONTROLLERS = {
    "forward": {},
    "forward, with one-cycle velocities": {"rate": 500, "velocities": True},
    "trajectory": {"ramps": True, "velocities": True},
}


def shuttling_arm(folder, period, **keys):
    """Write an arm's deployment whose policy shuttles between two poses every `period` s."""
    weights = np.outer([1, -1, 1, -1, 1, -1], [5, 0])
    clock = {"term": "gait_clock", "period": period}
    spec = arm_spec(observations=[clock], action={"scale": 0.02, "clip": 1})
    write_bundle(folder / "bundle", spec, linear(weights))
    return write_deployment(folder, **keys)


def leading_arm(folder, **keys):
    """Write an arm's deployment whose policy leads its soft servo to 0.02 rad from the default."""
    write_bundle(folder / "bundle", arm_spec(), linear(-1.5 * np.eye(6), 0.05))
    return write_deployment(folder, **keys)


def deliver_commands_late(run, seconds):
    """Let the policy runtime hear of each command late, as an overloaded node does."""
    queue, send, step = deque(), run._receivers["policy"], run.robot.step

    def receive(event):
        queue.append((run.now, event)) if isinstance(event, CommandSent) else send(event)

    def late_step():
        while queue and queue[0][0] + seconds <= run.now:
            send(queue.popleft()[1])
        return step()

    run._receivers["policy"], run.robot.step = receive, late_step


@pytest.mark.parametrize("delay", ["auto", 0.01])
@pytest.mark.parametrize("stiff", [False, True])
def test_a_repeating_motion_with_late_commands_is_no_long_delay(tmp_path, stiff, delay):
    run = Run(shuttling_arm(tmp_path, 0.32, latency={"delay": delay}))
    if stiff:
        StiffArm(run)
    assert run.start() is None
    run.go(0.6)
    deliver_commands_late(run, 0.04)
    run.go(2)
    assert run.fault is None
    assert run.policy.latency.estimate.value < 0.02


@pytest.mark.parametrize("delay", ["auto", 0.01])
@pytest.mark.parametrize("stiff", [False, True])
def test_a_delay_that_grows_past_its_maximum_is_a_fault(tmp_path, stiff, delay):
    changes = [{"at": 2, "delay": {"command": 0.26}}]
    run = Run(shuttling_arm(tmp_path, 0.9, latency={"delay": delay}), changes=changes)
    arm = StiffArm(run) if stiff else None
    assert run.start() is None
    run.run_until(2)
    if arm:
        arm.delay = 0.26
    while not run.fault and run.now < 5:
        run.step()
    assert run.fault == "long_delay"
    assert run.guard.fault.value == pytest.approx(0.26, abs=0.02)


@pytest.mark.parametrize("controller", CONTROLLERS)
def test_the_probe_finds_a_stiff_arm_and_its_policy_then_settles(tmp_path, controller):
    run = Run(leading_arm(tmp_path))
    arm = StiffArm(run, delay=0.03, **CONTROLLERS[controller])
    assert run.start() is None
    latency = run.policy.latency
    assert (latency.prediction, latency.delay_to_remember) == ("servo", None)
    assert latency.delay == pytest.approx(0.035, abs=0.011)
    run.go(1.6)
    assert (run.fault, arm.shake(0.4) < 1e-4) == (None, True)
    np.testing.assert_allclose(arm.position, HOME + 0.02, atol=1e-3)


@pytest.mark.parametrize("stated", [0, 0.1])
def test_a_stiff_arm_settles_under_a_stated_delay_even_a_wrong_one(tmp_path, stated):
    run = Run(leading_arm(tmp_path, latency={"delay": stated}))
    arm = StiffArm(run, noise=1e-4)
    assert run.start() is None
    run.go(1.6)
    assert (run.fault, arm.shake(0.4) < 1e-3) == (None, True)


@pytest.mark.parametrize(("place", "shakes"), [("driver", True), ("model", False)])
def test_the_servos_place_can_be_stated(tmp_path, place, shakes):
    run = Run(leading_arm(tmp_path, latency={"delay": 0}, control={"servo": place}))
    arm = StiffArm(run)
    assert run.start() is None
    run.go(0.7)
    assert (arm.shake(0.7) > 0.1) == shakes


def test_a_walkers_servo_cannot_run_in_the_model(cli, tmp_path):
    keys = {"control": {"servo": "model"}, "task": {"kind": "walk"}}
    assert_refused(cli("eval", standing_dog(tmp_path, **keys)), "control.servo")


def test_the_policy_of_a_stiff_arm_sees_that_it_is_blocked(tmp_path):
    run = Run(leading_arm(tmp_path, latency={"delay": 0}, control={"servo": "model"}))
    StiffArm(run, noise=1e-6).blocked = True
    assert run.start() is None
    assert np.abs(run.go(1)).max() < 0.002


@pytest.mark.parametrize(
    "conditions",
    [{}, {"motor_strength": 2, "sensor_noise": 1}, {"joint_friction": 2, "payload": 3}],
)
def test_an_arm_with_its_trained_servo_is_not_taken_for_a_stiff_one(tmp_path, conditions):
    run = Run(shuttling_arm(tmp_path, 0.7), **conditions)
    verdicts = set()
    run.on_tick = lambda tick: verdicts.add(run.policy.latency.model_servo.is_stiff)
    assert run.start() is None
    run.run_until(run.now + 1)
    assert verdicts == {False}


@needs_shared
def test_the_public_ur10_comes_to_rest_at_its_goal_on_a_stiff_arm(tmp_path):
    shared_bundle(tmp_path, "isaaclab_ur10_reach")
    model = SHARED / "isaaclab_ur10_reach" / "robot.xml"
    run = Run(write_deployment(tmp_path, model, task={"kind": "reach"}, limits={"velocity": 30}))
    arm, goal = StiffArm(run), run.scene.goal(1)
    assert run.start() is None
    run.offer(GOAL, goal)
    run.go(3)
    assert (run.fault, arm.shake(0.5) < 1e-3) == (None, True)
    tool = run.loaded.model.tool_pose(arm.position)
    assert np.linalg.norm(tool.translation - goal.position) < 0.02


def assert_refused_before_the_policy(run, fault):
    assert run.start() == fault
    assert {tick.phase for tick in run.ticks} == {"holding"}


def g1(folder):
    shared_bundle(folder, "unitree_rl_lab_g1")
    return write_deployment(folder, SHARED / "unitree_rl_lab_g1" / "robot.xml")


@pytest.mark.parametrize("remembered", [None, 0.02])
@pytest.mark.parametrize("walker", [standing_dog, pytest.param(g1, marks=needs_shared)])
def test_a_walker_at_a_quarter_of_a_second_never_gets_its_policy(tmp_path, walker, remembered):
    run = Run(walker(tmp_path), delay={"command": 0.25})
    run.replace_policy(PolicyRuntime(run.loaded, remembered))
    assert_refused_before_the_policy(run, "long_delay")


def dog_taken_for_a_biped(folder, **conditions):
    run = Run(standing_dog(folder), **conditions)
    run.replace_policy(PolicyRuntime(replace(run.loaded, biped=True)))
    return run


def test_a_biped_with_stiff_legs_starts(tmp_path):
    run = dog_taken_for_a_biped(tmp_path)
    StiffArm(run, ramps=True, velocities=True, delay=0.03)
    assert run.start() is None
    assert run.policy.latency.delay == pytest.approx(0.04, abs=0.011)


def test_a_biped_whose_probe_is_not_answered_is_refused(tmp_path):
    run = dog_taken_for_a_biped(tmp_path, delay={"command": 0.9, "state": 0.9})
    run.run_until(1)
    assert_refused_before_the_policy(run, "unknown_delay")
    assert "state latency.delay" in str(run.guard.fault)


def test_an_arm_whose_probe_is_answered_very_late_is_refused(tmp_path):
    run = Run(still_arm(tmp_path), delay={"command": 0.9}, sensor_noise=1)
    assert_refused_before_the_policy(run, "long_delay")
    assert run.guard.fault.value == pytest.approx(0.9, abs=0.02)


def test_an_arm_that_friction_holds_still_starts(tmp_path):
    assert Run(still_arm(tmp_path), joint_friction=50, sensor_noise=1).start() is None
