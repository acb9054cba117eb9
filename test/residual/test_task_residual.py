"""The task residual in the tick: its bounds, its fading, its trials and its experience."""

from dataclasses import replace

import numpy as np
import pytest
from residuals import ObservedInsertionRun, constant_weights, goal_shift_weights, set_live_weights

from sim2real_ros.latency.image_sync import VIEW_SIDE, to_view
from sim2real_ros.residual.novelty import NoveltyDetector
from sim2real_ros.runtime.guard_events import EstopSignal

RLPD = {"learner": "rlpd"}


def alter_images(run, change):
    """Pass each image of a run through `change`, which returns None to drop it."""
    step = run.robot.step

    def altered_step():
        readings = [(name, change(value) if name == "camera" else value) for name, value in step()]
        return [(name, value) for name, value in readings if value is not None]

    run.robot.step = altered_step


def reported_views(run):
    steps = [message.steps for message in run.experience if message.steps]
    return np.concatenate([step["view"][step["fresh"]] for step in steps])


def test_an_excessive_shift_is_bounded_in_size_and_rate(deployment):
    run = ObservedInsertionRun(deployment(task={"seconds": 1}))
    set_live_weights(run, constant_weights([5.0, -3.0, 2.0], base=run.base))
    assert run.trial().fault is None
    shifts = np.array([np.zeros(3), *run.tick_values("correction")])
    assert np.hypot(*shifts[:, :2].T).max() == pytest.approx(0.008, rel=0.01)
    assert shifts[:, 2].max() == pytest.approx(0.15)
    assert (np.abs(np.diff(shifts, axis=0)) <= np.array([0.004, 0.004, 0.075]) + 1e-9).all()


def test_an_excessive_action_is_bounded_in_size_and_rate(deployment):
    run = ObservedInsertionRun(
        deployment(residual=RLPD | {"max_action": [0.1, 0, 0, 0]}, task={"seconds": 1})
    )
    set_live_weights(run, constant_weights([50.0, 50, -50, 50], "action", run.base))
    assert run.trial().success
    shares = np.array(run.tick_values("residual_action"))
    assert shares[:3, 0] == pytest.approx([0.5, 1, 1])
    steps = [message.steps for message in run.experience if message.steps]
    acted = [tick.action for tick in run.ticks if tick.action is not None]
    expected = np.clip(steps[6]["base_action"][0] + [0.1, 0, 0, 0], -1, 1)
    assert acted[6] == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("problem", ["stale", "blank", "frozen", "unfamiliar"])
def test_the_correction_fades_out_on_bad_images_and_returns(deployment, problem):
    run = ObservedInsertionRun(deployment(task={"seconds": 3, "search": False}))
    assert [run.trial().success for _ in range(3)] == [True] * 3
    detector = NoveltyDetector.fit(reported_views(run))
    set_live_weights(run, goal_shift_weights([0.003, 0], run.base, novelty_detector=detector))
    run.step_until_phase("inserting")
    run.step_for(0.2)
    assert run.ticks[-1].correction[0] == pytest.approx(0.003, abs=2e-4)
    kept = []
    faulty = True
    rng = np.random.default_rng(0)

    def change(image):
        kept.append(image.pixels)
        blots = rng.integers(0, 255, (8, 8, 3), dtype=np.uint8).repeat(12, 0).repeat(12, 1)
        pixels = {"blank": 0 * image.pixels, "frozen": kept[0], "unfamiliar": blots}.get(problem)
        if not faulty:
            return image
        return None if pixels is None else replace(image, pixels=pixels)

    alter_images(run, change)
    first = len(run.ticks)
    run.step_until(
        lambda: run.ticks[-1].correction is None or not run.ticks[-1].correction.any(), 1
    )
    fading = [tick.correction[0] for tick in run.ticks[first:] if tick.correction is not None]
    assert fading[-1] == 0
    assert np.abs(np.diff(fading)).max() < 0.001
    assert problem == "stale" or problem in run.policy.residuals.problems()[0]
    faulty = False
    run.step_until(lambda: (shift := run.ticks[-1].correction) is not None and shift[0] > 0.002)


def test_a_covered_lens_leaves_the_base_policy_alone(deployment):
    run = ObservedInsertionRun(deployment(residual=RLPD), light=[0, 0])
    run.offer_weights(constant_weights([1.0, 1, 1, 1], "action", run.base, explore=0.5))
    assert [run.trial().success for _ in range(3)] == [True] * 3
    assert run.tick_values("residual_action") == []
    assert "stayed faded out" in run.residual_log


@pytest.mark.parametrize(
    ("output", "words"), [([1.0, 2.0], "not 3 finite numbers"), ([np.inf, 0, 0], "not 3 finite")]
)
def test_an_actor_that_breaks_is_dropped_and_the_attempt_goes_on(deployment, output, words):
    run = ObservedInsertionRun(deployment())
    weights = constant_weights(output, base=run.base)
    set_live_weights(run, weights)
    assert run.trial().success
    assert words in run.residual_log
    assert run.ticks[-1].residual_version == 0


def test_a_harmful_candidate_never_goes_live(deployment):
    run = ObservedInsertionRun(deployment(task={"seconds": 1.5, "search": False}))
    run.offer_weights(goal_shift_weights([0.004, 0], run.base))
    assert [run.trial().success for _ in range(4)] == [False, True, True, False]
    assert "Version 1 of hindsight is dropped" in run.residual_log
    assert set(run.tick_values("residual_version")) == {0}


def test_live_weights_are_demoted_when_results_fall_even_when_frozen(deployment):
    run = ObservedInsertionRun(
        deployment(residual={"mode": "frozen"}, task={"seconds": 1, "search": False})
    )
    set_live_weights(run, goal_shift_weights([0.004, 0], run.base))
    assert [run.trial().success for _ in range(10)] == [False] * 5 + [True, True, False, True, True]
    assert "is demoted" in run.residual_log
    assert (run.ticks[-1].residual_version, run.experience) == (0, [])


def test_a_fault_drops_the_episode_and_the_candidate(deployment):
    run = ObservedInsertionRun(deployment(inputs={"estop": "/estop"}))
    run.offer_weights(goal_shift_weights([0, 0], run.base))
    run.start()
    run.step_until_phase("inserting")
    run.step_for(0.2)
    run.send_to_guard(EstopSignal("/estop", True))
    run.step_for(0.3)
    last = run.experience[-1]
    assert (last.ending, last.status.trial_version) == ({}, 0)
    assert "the guard stopped the robot" in run.residual_log


def test_hole_centring_labels_the_episode_with_the_holes_centre(deployment):
    run = ObservedInsertionRun(deployment(task={"search": False}))
    set_live_weights(run, goal_shift_weights([0.0002, -0.0003], run.base))
    run.start()
    run.step_until_phase("checking")
    seated = run.robot.physics.hole_pose.actInv(run.robot.physics.peg_pose.translation)
    assert run.trial().success
    run.step_until(lambda: run.experience[-1].ending)
    assert np.abs(seated[:2]).min() > 0.00025
    assert np.abs(run.experience[-1].ending["tool"][:2]).max() < 0.0001
    assert run.robot.physics.peak_force < 12


def test_noise_is_only_added_during_a_trial(deployment):
    run = ObservedInsertionRun(
        deployment(residual=RLPD | {"max_action": 0.01}, task={"seconds": 1})
    )
    run.offer_weights(constant_weights([0.0] * 4, "action", run.base, explore=0.3))
    while "is dropped" not in run.residual_log:
        run.trial()
    assert np.std(run.tick_values("residual_action")) == pytest.approx(0.3, rel=0.3)
    run.ticks.clear()
    run.trial()
    assert run.tick_values("residual_action") == []


def test_a_wide_image_gives_its_central_square():
    pixels = np.zeros((480, 640, 3), np.uint8)
    pixels[:, 80:560] = 200
    np.testing.assert_array_equal(to_view(pixels), np.full((VIEW_SIDE, VIEW_SIDE), 200))


def test_a_candidate_that_is_scaled_to_zero_is_not_promoted(deployment):
    run = ObservedInsertionRun(deployment(residual={"scale": 0}, task={"feel": False}))
    run.offer_weights(goal_shift_weights([0.004, 0], run.base))
    assert [run.trial().success for _ in range(3)] == [True] * 3
    assert "is dropped" in run.residual_log
