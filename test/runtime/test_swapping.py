"""Swaps between variants of one policy, in lock-step."""

import json
from dataclasses import replace

import numpy as np
import pytest
from helpers import shipped_site
from hypothesis import given
from hypothesis import strategies as st
from policies import (
    HOME,
    SENSED,
    altered,
    arm_spec,
    linear,
    standing_dog,
    still_arm,
    write_bundle,
    write_deployment,
)
from recordings import swaying_arm
from residuals import goal_shift_weights, set_live_weights
from swap_helpers import IMPEDANCE, STIFF, LateSession, SwapRun, moving_arm, reordered, scaled
from swaps.variants import spoiled, variant

from sim2real_ros.config.loaded import load_deployment
from sim2real_ros.core.errors import InputError
from sim2real_ros.policy.bundle import load_bundle
from sim2real_ros.robot.servo import Servo
from sim2real_ros.robot.signals import Goal, JointSample
from sim2real_ros.runtime.deployed_policy import Proposal
from sim2real_ros.runtime.events import RollbackRequested, SettingsChanged, ShadowChanged
from sim2real_ros.runtime.guard_events import LimitsChanged, Stop
from sim2real_ros.runtime.policy_loading import allowed_folder, load_candidate
from sim2real_ros.runtime.swapping.standby import step_shadow
from sim2real_ros.safety.states import GuardState
from sim2real_ros.sim.lockstep import LockstepRunner
from sim2real_ros.sim.sim_robot import SeedPurpose

NAN = spoiled(50, offset=np.nan)


def setpoints(run):
    return np.array([tick.setpoint.position for tick in run.ticks])


@pytest.mark.parametrize("order", [range(6), [3, 0, 5, 1, 4, 2]])
def test_swapping_in_a_copy_leaves_the_setpoints_unchanged(tmp_path, order):
    run, untouched = moving_arm(tmp_path / "a"), moving_arm(tmp_path / "b")
    assert run.swap_to(reordered(variant(run.bundle, "copy"), order))
    untouched.go(2)
    assert np.ptp(setpoints(run)[-50:]) > 0.05
    np.testing.assert_allclose(setpoints(run), setpoints(untouched), atol=1e-6)
    assert run.ticks[-1].policy_origin == run.swaps.live.bundle.fingerprint


@pytest.mark.parametrize(("blend", "smooth"), [(0.5, True), (0, False)])
def test_the_new_policy_is_blended_in(tmp_path, blend, smooth):
    run = moving_arm(tmp_path, swap={"blend": blend})
    usual, before = run.largest_step(since=-40), len(run.commands)
    assert run.swap_to(variant(run.bundle, "aside", default_position=(HOME + 0.15).tolist()))
    assert (run.largest_step(since=before) < usual + 0.01) == smooth
    assert np.mean(setpoints(run)[-35:] - HOME) == pytest.approx(0.15, abs=0.02)


def test_a_very_different_policy_is_refused_unless_forced_or_the_robot_is_stopped(tmp_path):
    run, untouched = moving_arm(tmp_path / "a"), moving_arm(tmp_path / "b")
    far = variant(run.bundle, "far", default_position=(HOME + 0.5).tolist())
    assert not run.swap_to(far)
    assert "far from the live policy's: 0.44 rad" in run.swaps.refusal
    untouched.go(2)
    np.testing.assert_array_equal(setpoints(run), setpoints(untouched))
    assert run.swap_to(far, forced=True)
    untouched.send_to_guard(Stop())
    assert untouched.swap_to(far, 0.1)
    assert untouched.start() is None
    np.testing.assert_allclose(untouched.robot.physics.position, HOME + 0.5, atol=0.02)


@pytest.mark.parametrize("rate", [10, 30, 100])
def test_the_guard_follows_a_change_of_rate_both_ways(tmp_path, rate):
    run = moving_arm(tmp_path, {"delay": {"command": 0.02}})
    assert run.swap_to(variant(run.bundle, "other", rate=rate))
    for expected in (rate, 50):
        before = len(run.commands)
        run.go(1)
        assert len(run.commands) - before == pytest.approx(expected, abs=1)
        assert run.guard.monitor.limits.silence == pytest.approx(max(3 / expected, 0.06))
        run.send_to_policy(RollbackRequested())
        run.go(1)
    assert run.fault is None


def test_gains_are_blended_too_and_a_stop_keeps_the_gains_that_it_began_with(tmp_path):
    run = moving_arm(tmp_path, {"delay": {"command": 0.03}}, **IMPEDANCE)
    assert run.swap_to(variant(run.bundle, "stiff", gains=STIFF))
    assert run.commands[-1].stiffness.tolist() == [800] * 6
    assert run.largest_step("stiffness") == pytest.approx(400 / 25)
    assert run.policy.latency.prediction == "on"
    assert run.policy.latency.delay == pytest.approx(0.03, abs=0.005)
    run.send_to_guard(Stop())
    run.send_to_policy(RollbackRequested())
    run.go(0.5)
    assert (run.live, run.commands[-1].stiffness[0]) == (run.bundle, 800)
    assert run.start() is None
    assert run.commands[-1].stiffness[0] == 400


VECTORS = st.lists(st.floats(-3, 3), min_size=2, max_size=2).map(np.array)
SPRINGS = st.lists(st.floats(1, 1000), min_size=2, max_size=2).map(np.array)


@given(VECTORS, VECTORS, SPRINGS, SPRINGS, VECTORS, VECTORS, st.floats(0, 1))
def test_a_blend_asks_for_the_blend_of_the_torques(old, new, soft, stiff, at, speed, share):
    def torque(proposal):
        return (
            proposal.servo.active_stiffness * (proposal.position - at)
            - proposal.servo.damping * speed
        )

    soft, stiff = (Servo(x, x[::-1] / 9, False, at, ("position",) * 2) for x in (soft, stiff))
    old, new = Proposal(old, None, soft, 0.02), Proposal(new, None, stiff, 0.02)
    expected = (1 - share) * torque(old) + share * torque(new)
    np.testing.assert_allclose(torque(old.blended_with(new, share)), expected, atol=1e-6)
    same = old.for_gains(stiff, JointSample(0, at, speed))
    np.testing.assert_allclose(torque(same), torque(old), atol=1e-6)


@pytest.mark.parametrize(
    ("edit", "message"), [(NAN, "not finite"), (spoiled(50, offset=50), "far past its limit")]
)
@pytest.mark.parametrize("changes", [{}, {"gains": STIFF, "rate": 25}, {"rate": 100}])
def test_the_previous_policy_takes_the_very_tick_that_fails(tmp_path, edit, message, changes):
    run = moving_arm(tmp_path, swap={"audition": 0.2}, **IMPEDANCE)
    assert not run.swap_to(variant(run.bundle, "bad", edit, **changes), 3)
    assert "bad is live." in run.swap_messages
    assert message in run.swap_messages.partition("was rolled back")[2]
    assert (run.fault, run.swaps.previous, run.commands[-1].stiffness[0]) == (None, None, 400)
    assert np.abs(setpoints(run) - HOME).max() < 0.2


def test_a_failure_after_the_probation_is_a_fault_and_no_rollback(tmp_path):
    run = moving_arm(tmp_path, swap={"probation": 0.6})
    assert run.swap_to(variant(run.bundle, "bad", spoiled(100, offset=np.nan)), 3)
    assert run.fault == "invalid_setpoint"


def test_a_policy_that_was_swapped_in_at_rest_is_on_probation_once_it_moves(tmp_path):
    run = SwapRun(swaying_arm(tmp_path, swap={"probation": 2}))
    run.go(0.1)
    assert run.swap_to(variant(run.bundle, "bad", NAN), 3)
    assert run.start() is None
    run.go(2)
    assert (run.live, run.fault) == (run.bundle, None)


def test_an_arm_that_keeps_still_stays_on_probation(tmp_path):
    run = SwapRun(still_arm(tmp_path, swap={"probation": 0.2}), sensor_noise=1)
    assert run.swap_to(variant(run.bundle, "bad", NAN), 0.1)
    assert run.start() is None
    run.go(1.2)
    assert (run.live, run.fault) == (run.bundle, None)


@pytest.mark.parametrize("forced", [False, True])
def test_an_arm_that_was_swapped_while_stopped_is_compared_unless_forced(tmp_path, forced):
    run = SwapRun(still_arm(tmp_path, swap={"max_difference": 0.02}))
    stays = variant(run.bundle, "aside", spoiled(5, offset=0.1))
    assert run.swap_to(stays, 0.1, forced)
    assert run.start() is None
    run.go(0.5)
    assert (run.live == stays, "strayed" in run.swap_messages) == (forced, not forced)


def test_a_lasting_clamp_is_rolled_back_before_the_guard_faults(tmp_path):
    run = moving_arm(tmp_path, limits={"upper": {"wrist_3": 0.2}})
    assert not run.swap_to(variant(run.bundle, "pushing", spoiled(50, offset=0.4)), 5)
    assert "kept clamping its 'wrist_3'" in run.swap_messages
    assert run.fault is None


@pytest.mark.parametrize(
    ("late", "stays", "message"),
    [([5, 60, 160], True, "is live"), ([5, 6, 7], False, "refused"), ([60, 61, 62], False, "back")],
)
def test_single_inference_timeouts_are_tolerated_and_repeated_ones_end_the_swap(
    tmp_path, late, stays, message
):
    run = moving_arm(tmp_path)
    run.swap(load_bundle(copy := variant(run.bundle, "copy")))
    LateSession(run.swaps.candidate, late)
    before = len(run.commands)
    run.go(4)
    assert (run.live == copy, message in run.swap_messages, run.fault) == (stays, True, None)
    assert ("missed its deadlines" in run.swap_messages) is not stays
    assert len(run.commands) - before == pytest.approx(200, abs=1)


def test_a_walker_that_strays_from_its_predecessor_is_rolled_back(tmp_path):
    run = SwapRun(standing_dog(tmp_path))
    assert run.start() is None
    assert not run.swap_to(variant(run.bundle, "bad", spoiled(60, offset=0.9)))
    assert ("strayed" in run.swap_messages, run.fault) == (True, None)


def test_a_rollback_is_smooth_at_any_moment_and_can_be_undone(tmp_path):
    run = moving_arm(tmp_path, swap={"probation": 1})
    usual, before = run.largest_step(since=-40), len(run.commands)
    aside = variant(run.bundle, "aside", default_position=(HOME + 0.15).tolist())
    # In the blend, on probation, and after it.
    for seconds in (0.7, 1.3, 3):
        assert run.swap_to(aside, seconds)
        run.send_to_policy(RollbackRequested())
        run.go(1)
        assert run.live == run.bundle
    run.send_to_policy(RollbackRequested())
    run.go(1)
    assert run.live == aside
    assert run.largest_step(since=before) < usual + 0.01


def test_a_candidate_gets_a_sensor_that_the_live_policy_did_not_use(tmp_path):
    deployment = standing_dog(tmp_path, robot={"odometry": "/odom"}, latency={"delay": 0})
    with_odometry = variant(tmp_path / "bundle", "with_odometry")
    spec = load_bundle(with_odometry).layout.model_dump(mode="json", exclude_unset=True)
    write_bundle(tmp_path / "bundle", spec | {"observations": SENSED[1:]}, linear(np.zeros((8, 9))))
    run = SwapRun(deployment, odometry_bias=[0.3, 0, 0])
    assert run.start() is None
    assert "odometry" not in run.loaded.sources
    assert run.swap_to(with_odometry)
    assert np.linalg.norm(run.ticks[-1].observation[:3]) == pytest.approx(0.3, abs=0.01)


@pytest.mark.parametrize(
    ("terms", "rate", "message"),
    [
        (["joint_position"], 400, "joint states come at 100 Hz"),
        (["joint_effort"], 50, "the effort of 'shoulder_pan', which the driver does not report"),
        (["goal_position"] * 2, 50, "nothing usable comes on /goal_pose"),
    ],
)
def test_a_refusal_names_the_input_that_the_robot_lacks(tmp_path, terms, rate, message):
    run = altered(moving_arm(tmp_path), lambda joints: replace(joints, effort=None))
    spec = arm_spec(observations=terms, rate=rate)
    assert not run.swap_to(write_bundle(tmp_path / "new", spec, linear(np.zeros((6, 6)))), 5)
    assert message in run.swaps.refusal
    assert run.fault is None


def test_an_arm_that_waits_for_a_goal_is_compared_once_it_has_one_or_blends_if_forced(tmp_path):
    spec = arm_spec(observations=["goal_position"])
    write_bundle(tmp_path / "bundle", spec, linear(np.zeros((6, 3))))
    goal_free = write_bundle(tmp_path / "goal_free", arm_spec(), linear(np.zeros((6, 6)), 0.5))
    run = SwapRun(write_deployment(tmp_path))
    assert run.start() is None
    assert not run.swap_to(goal_free, 11)
    assert "Give it a goal" in run.swaps.refusal
    assert run.swap_to(goal_free, forced=True)
    np.testing.assert_allclose(run.robot.physics.position, HOME + 0.5, atol=0.01)
    assert np.abs(np.diff(setpoints(run), axis=0)).max() < 0.1
    run.send_to_policy(RollbackRequested())
    assert not run.swap_to(goal_free.with_name("bundle"), 0.1)
    run.offer("goal", Goal(np.array([0.4, 0, 0.3]), np.array([0.0, 0, 0, 1])))
    run.go(1)
    assert "0.50 rad" in run.swaps.refusal


def test_unproven_policies_fall_back_to_the_last_proven_policy(tmp_path):
    run = SwapRun(swaying_arm(tmp_path))
    run.go(0.1)
    for name, steps in (("first", 90), ("second", 50)):
        assert run.swap_to(variant(run.bundle, name, spoiled(steps, offset=np.nan)), 0.1)
    assert run.start() is None
    run.go(3)
    assert (run.live, run.fault, run.swap_messages.count("rolled back")) == (run.bundle, None, 1)

    assert run.swap_to(variant(run.bundle, "third", spoiled(150, offset=np.nan)), 1)
    for _ in range(2):
        run.send_to_policy(RollbackRequested())
        run.go(0.6)
    assert run.live.name == "third"
    run.go(3)
    assert (run.live, run.fault) == (run.bundle, None)


def test_a_rollback_that_the_guard_slows_is_not_itself_rolled_back(tmp_path):
    run = moving_arm(tmp_path, limits={"velocity": 0.3, "clamp_seconds": 4}, swap={"blend": 2.5})
    away = variant(run.bundle, "away", default_position=(HOME + 0.5).tolist())
    assert run.swap_to(away, 4, forced=True)
    assert run.send_to_guard(LimitsChanged({"velocity": 0.1})) is None
    run.send_to_policy(RollbackRequested())
    run.go(3)
    assert (run.live, run.swaps.previous.bundle.folder) == (run.bundle, away)


def test_a_blend_stays_smooth_if_the_previous_policy_times_out(tmp_path):
    run = moving_arm(tmp_path)
    usual, before = run.largest_step(since=-40), len(run.commands)
    LateSession(run.swaps.live, range(32, 999))
    assert run.swap_to(variant(run.bundle, "aside", default_position=(HOME + 0.15).tolist()))
    assert run.largest_step(since=before) < usual + 0.01


@pytest.mark.parametrize(
    ("keys", "changes", "message"),
    [
        ({}, {"gains": STIFF}, "carries no gains"),
        (IMPEDANCE, {"action": {"kind": "joint_velocity", "scale": 1}}, "by velocity"),
        (IMPEDANCE, {"gains": STIFF | {"gravity_compensation": False}}, "gravity_compensation"),
        ({"limits": {"silence": 0.06}}, {"rate": 10}, "limits.silence"),
        ({"control": {"rate": 50}}, {"rate": 100}, "control.rate"),
        ({}, {"default_position": 9}, "outside its range"),
    ],
)
def test_a_bundle_that_the_graph_cannot_take_is_refused(tmp_path, keys, changes, message):
    loaded = load_deployment(swaying_arm(tmp_path, **keys))
    with pytest.raises(InputError, match=message):
        load_candidate(loaded, load_bundle(variant(tmp_path / "bundle", "new", **changes)))


def test_only_paths_below_policy_dirs_are_allowed(tmp_path):
    loaded = load_deployment(swaying_arm(tmp_path, policy_dirs=["shelf"]))
    shelf = tmp_path / "shelf"
    for name in ("shelf/good", "shelf/leaky", "shelf2/near"):
        (tmp_path / name).mkdir(parents=True)
    (shelf / "out").symlink_to(tmp_path / "shelf2" / "near")
    (shelf / "latest").symlink_to("good")
    (shelf / "leaky" / "policy.onnx").symlink_to(tmp_path / "bundle" / "policy.onnx")
    assert {allowed_folder(loaded, f"shelf/{x}") for x in ("good", "latest")} == {shelf / "good"}
    assert allowed_folder(loaded, "bundle") == tmp_path / "bundle"
    for name in ("shelf2/near", "shelf/../shelf2/near", "shelf/out", "shelf/leaky", "/", "", "\0"):
        with pytest.raises(InputError, match=r"outside policy_dirs|is no path"):
            allowed_folder(loaded, name)


def test_a_shadow_reports_its_difference_and_changes_nothing(tmp_path):
    run, untouched = moving_arm(tmp_path / "a"), moving_arm(tmp_path / "b")
    aside = variant(run.bundle, "aside", spoiled(40, offset=np.nan), action=scaled(3))
    shadow = load_candidate(run.loaded, load_bundle(aside))
    reports = []
    step_standby = run.swaps.step_standby

    def step_shadow_first(*arguments):
        live = run.policy.slot.targets
        reports.append(step_shadow(shadow, run.swaps.limits, run.swaps.shadow_input, live))
        step_standby(*arguments)

    run.swaps.step_standby = step_shadow_first
    run.send_to_policy(ShadowChanged(shadow.required_inputs.to_json()))
    run.go(1)
    untouched.go(1)
    np.testing.assert_array_equal(setpoints(run), setpoints(untouched))
    assert 0.08 < max(report.get("difference", 0) for report in reports) < 0.15
    problems = [report["problem"] for report in reports if "problem" in report]
    assert problems == ["its output is not finite"]
    json.dumps(reports, allow_nan=False)


def test_each_base_policy_keeps_its_own_residual_across_swaps(loaded, tmp_path):
    (tmp_path / "own").symlink_to(loaded.bundle.folder)
    other = load_bundle(variant(tmp_path / "own", "other", spoiled(0, 0.95), rate=25))
    run = LockstepRunner(loaded, shipped_site("nominal"), SeedPurpose.EVALUATION.seed(0), True)
    set_live_weights(run, goal_shift_weights([0, 0], loaded.bundle.sha256, version=7))

    def residual_version():
        assert [run.trial().success for _ in range(3)] == [True] * 3
        return run.policy.residuals.task_residual.version

    assert residual_version() == 7
    run.swap(other)
    assert residual_version() == 0
    assert (run.policy.live_policy.profile.period, run.guard.state) == (0.04, GuardState.ACTIVE)
    set_live_weights(run, goal_shift_weights([0, 0], other.sha256, version=2))
    assert residual_version() == 2
    run.send_to_policy(RollbackRequested())
    assert residual_version() == 7


def test_the_residuals_scale_and_the_delay_change_live(loaded, tmp_path):
    run = LockstepRunner(loaded, shipped_site("nominal"), SeedPurpose.EVALUATION.seed(0), True)
    set_live_weights(run, goal_shift_weights([1, 0], loaded.bundle.sha256))
    run.send_to_policy(SettingsChanged({"scale": 0.25}))
    ticks = []
    run.on_tick = ticks.append
    run.trial()
    sizes = [np.linalg.norm(tick.correction[:2]) for tick in ticks if tick.correction is not None]
    assert max(sizes) == pytest.approx(0.25 * 0.008, rel=0.1)

    arm = moving_arm(tmp_path, {"delay": {"command": 0.04}}, latency={"delay": 0})
    for delay, compensated, prediction in ((0.03, 0.03, "on"), (None, 0.04, "on"), (0, 0, "none")):
        arm.send_to_policy(SettingsChanged({"delay": delay}))
        arm.go(2)
        assert arm.policy.latency.delay == pytest.approx(compensated, abs=0.005)
        assert (arm.policy.latency.prediction, arm.fault) == (prediction, None)
