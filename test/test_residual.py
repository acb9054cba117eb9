import json

import numpy as np
import pytest
import torch
from helpers import CONFIG, random_weights, shipped_site, site
from hypothesis import given
from hypothesis import strategies as st

from sim2real_ros.errors import InputError
from sim2real_ros.residual.actor import UNIT, Actor
from sim2real_ros.residual.experience import Arrival, Sighting, decode, encode
from sim2real_ros.residual.learners.hindsight import UPDATES_PER_SECOND, HindsightLearner
from sim2real_ros.residual.learners.network import Network
from sim2real_ros.residual.view import SIDE, standardise, to_view
from sim2real_ros.residual.weights import decode_weights, load_weights, save_weights
from sim2real_ros.sim.cell import Purpose
from sim2real_ros.sim.evaluation import evaluate
from sim2real_ros.sim.trials.insertion import InsertionRun

BASE = "ab" * 32


def test_a_minute_and_a_half_of_learning_beats_the_search(cli, setup, tmp_path):
    common = (CONFIG / "insertion.yaml", "--site", CONFIG / "sites" / "hard.yaml", "--json")
    learned = json.loads(cli("learn", *common, "--minutes", "1.5", "-o", tmp_path / "out")[1])
    assert learned["robot_minutes"] == pytest.approx(1.5, abs=0.001)
    assert 0 < learned["updates"] <= 90 * UPDATES_PER_SECOND
    search, residual = (
        json.loads(cli("eval", *common, "--episodes", "20", "--residual", each)[1])
        for each in ("search", tmp_path / "out")
    )
    assert residual["successes"] >= 19
    assert residual["mean_cycle_s"] < 0.7 * search["mean_cycle_s"]
    weights = load_weights(tmp_path / "out", setup.bundle.sha256)
    assert evaluate(setup, shipped_site("hard"), 20, 1, False, weights)["successes"] >= 14


def test_the_onnx_actor_computes_what_was_trained():
    weights = random_weights(BASE)
    network = Network()
    network.restore(weights.parameters)
    view = np.random.default_rng(1).integers(0, 255, (SIDE, SIDE), dtype=np.uint8)
    trained = network(torch.from_numpy(standardise(view[None])), torch.tensor([[0.012 / UNIT]]))
    deployed = Actor().offset(weights.parameters, view, 0.012)
    np.testing.assert_allclose(deployed, trained.detach().numpy()[0] * UNIT, atol=1e-6)


@pytest.mark.parametrize(("light", "largest"), [([1, 1], 0.008), ([0, 0], 0)])
def test_wild_weights_stay_within_the_bound_and_do_nothing_blind(setup, light, largest):
    run = InsertionRun(setup, site(light=light), Purpose.EVALUATION.seed(0), with_camera=True)
    run.policy.corrector.weights = random_weights(setup.bundle.sha256, scale=30)
    ticks = []
    run.on_tick = ticks.append
    assert run.trial().fault is None
    sizes = [np.linalg.norm(tick.correction) for tick in ticks if tick.correction is not None]
    assert 0.9 * largest <= max(sizes) <= largest + 1e-12


def test_a_learner_that_sees_only_noise_publishes_nothing():
    rng, learner, published = np.random.default_rng(0), HindsightLearner(BASE, 0), []
    for attempt in range(12):
        for _ in range(8):
            tool = np.eye(4)
            tool[:3, 3] = rng.uniform(-0.008, 0.008, 3)
            view = rng.integers(0, 255, (SIDE, SIDE), dtype=np.uint8)
            learner.hear(decode(encode(Sighting(attempt, view, tool))))
            learner.update()
        arrival = Arrival(attempt, np.r_[rng.normal(0, 0.001, 2), 0.012])
        published.append(learner.hear(decode(encode(arrival))))
    assert learner.labelled == 12
    assert published == [None] * 12


def test_a_failed_attempt_lends_no_images_to_the_next():
    learner = HindsightLearner(BASE, 0)
    learner.hear(Sighting(1, np.zeros((SIDE, SIDE), np.uint8), np.eye(4)))
    learner.hear(Arrival(2, np.zeros(3)))
    assert learner.labelled == 0


def test_saved_weights_come_back_and_replace_older_ones(tmp_path):
    save_weights(tmp_path, None)
    assert load_weights(tmp_path, BASE) is None
    for version in (1, 2):
        weights = random_weights(BASE, scale=version, version=version)
        save_weights(tmp_path, weights)
    assert load_weights(tmp_path, BASE).encode() == weights.encode()
    assert sorted(p.name for p in tmp_path.iterdir()) == ["residual.yaml", "weights-2.safetensors"]


@pytest.mark.parametrize(
    ("bias", "words"), [(np.float32([np.nan, 0]), "not finite"), (np.float32([0]), "shape")]
)
def test_broken_weights_are_refused(bias, words):
    weights = random_weights(BASE)
    weights.parameters["offset.bias"] = bias
    with pytest.raises(InputError, match=words):
        decode_weights(weights.encode(), BASE)


@given(st.integers(0, 2000), st.binary(max_size=20))
def test_a_mangled_message_is_refused(cut, junk):
    with pytest.raises(InputError):
        decode_weights(random_weights(BASE).encode()[:cut] + junk, BASE)


def test_a_wide_image_gives_its_central_square():
    pixels = np.zeros((480, 640, 3), np.uint8)
    pixels[:, 80:560] = 200
    np.testing.assert_array_equal(to_view(pixels), np.full((SIDE, SIDE), 200))
