"""Starting and stopping robots that lag, hold a part, or are in mid-stride."""

import numpy as np
import pytest
from policies import (
    ARM,
    HOME,
    SHARED,
    Run,
    altered,
    arm_spec,
    arm_with_finger,
    linear,
    needs_shared,
    shared_bundle,
    write_bundle,
    write_deployment,
)

from sim2real_ros.config.loaded import load_deployment
from sim2real_ros.robot.signals import JointSample
from sim2real_ros.safety.states import GuardState


def arm_run(folder, output, action=None, conditions=None, **keys):
    policy = linear(np.zeros((len(output), 6)), output)
    write_bundle(folder / "bundle", arm_spec(action=action or {}), policy)
    return Run(write_deployment(folder, **keys), **(conditions or {}))


def test_an_arm_that_lags_its_target_stops_where_it_is(tmp_path):
    run = arm_run(
        tmp_path, [1.5, 0, 0, 0, 0, 0], conditions={"joint_damping": 600}, limits={"velocity": 1}
    )
    run.start()
    run.go(1.5)
    before = run.robot.physics.position
    assert before[0] < 0.8
    run.guard.stop(run.robot.time)
    run.go(3)
    np.testing.assert_allclose(run.robot.physics.position, before, atol=0.01)


def test_a_slow_arm_is_waited_for_and_its_lag_is_not_taken_for_sag(tmp_path):
    run = arm_run(tmp_path, [0] * 6, conditions={"joint_damping": 200})
    run.robot.physics.place(HOME + 0.6)
    assert run.start() is None
    run.go(3)
    run.guard.stop(run.robot.time)
    run.go(3)
    np.testing.assert_allclose(run.robot.physics.position, HOME, atol=0.004)


def test_a_robot_that_does_not_follow_its_start_is_never_led_far(tmp_path):
    run = arm_run(tmp_path, [0] * 6)
    run.robot.physics.place(HOME + 0.8 * np.eye(6)[0])
    sent = []
    run.robot.command = lambda command: sent.append(command.position[0])
    assert run.start() == "not_following"
    assert min(sent) > 0.6


def test_a_start_that_the_workspace_blocks_is_a_fault(tmp_path):
    behind = {"lower": [-1, -1, 0], "upper": [0, 1, 1]}
    run = arm_run(tmp_path, [0] * 6, limits={"workspace": behind})
    run.robot.physics.place(HOME + 2 * np.eye(6)[0])
    assert run.start() == "start_blocked"


def test_only_the_joints_that_expect_their_default_are_ramped(tmp_path):
    run = arm_run(tmp_path, [0] * 3, action={"joints": ARM[:3], "adds_to": "last_target"})
    run.robot.physics.place(HOME + 0.3)
    run.start()
    np.testing.assert_allclose(run.robot.physics.position - HOME, [0.3] * 3 + [0] * 3, atol=0.005)


@pytest.mark.parametrize("tool", ["tool", None])
def test_a_gripper_keeps_its_grip_through_a_stop(tmp_path, tool):
    spec = arm_spec(joints=[*ARM, "finger"], default_position=[*HOME.tolist(), 0], tool=tool)
    write_bundle(tmp_path / "bundle", spec, linear(np.zeros((7, 7))))
    run = Run(write_deployment(tmp_path, arm_with_finger(tmp_path)))
    run.start()
    now = run.robot.time + 0.01
    run.guard.on_feedback(JointSample(1, np.r_[HOME + 0.01, 0.02], np.zeros(7)), now)
    run.guard.stop(now)
    np.testing.assert_allclose(run.guard.poll(now).position, np.r_[HOME + 0.01, 0], atol=1e-3)


@pytest.mark.parametrize(("slide", "grips"), [("finger", True), ("quill", False)])
def test_with_no_stated_tool_a_lone_slide_is_a_gripper_only_by_its_name(tmp_path, slide, grips):
    spec = arm_spec(joints=[*ARM, slide], default_position=[*HOME.tolist(), 0])
    model = arm_with_finger(tmp_path)
    model.write_text(model.read_text().replace("finger", slide))
    write_bundle(tmp_path / "bundle", spec, linear(np.zeros((7, 7))), model)
    loaded = load_deployment(write_deployment(tmp_path, model))
    assert loaded.limits.grips.tolist() == [False] * 6 + [grips]
    assert any("taken for a gripper" in warning for warning in loaded.warnings) == grips


@needs_shared
@pytest.mark.parametrize("seconds", [1.0, 1.1, 1.2])
def test_go1_stays_up_when_its_joint_states_stop_in_mid_stride(tmp_path, seconds):
    shared_bundle(tmp_path, "playground_go1")
    keys = {"task": {"kind": "walk"}, "limits": {"velocity": 30}}
    run = Run(write_deployment(tmp_path, SHARED / "playground_go1" / "robot.xml", **keys))
    run.start()
    run.go(seconds)
    altered(run, lambda joints: None)
    run.go(2)
    assert run.guard.state is GuardState.FAULT
    assert run.robot.physics.base.rotation[2, 2] > 0.95
