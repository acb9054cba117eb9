"""The learners' side: what they learn from made-up episodes, and how they resume."""

import os

import numpy as np
import pytest
import torch
from residuals import BASE_SHA256, goal_shift_weights

from sim2real_ros.core.errors import InputError
from sim2real_ros.latency.image_sync import VIEW_SIDE
from sim2real_ros.learning.checkpoint import Checkpoint, prepare_checkpoint_folder
from sim2real_ros.learning.hindsight import HindsightLearner
from sim2real_ros.learning.manager import LearnerManager
from sim2real_ros.learning.replay_buffer import ReplayBuffer
from sim2real_ros.learning.rlpd import RlpdLearner
from sim2real_ros.residual.experience import Episode, Experience, PromotionStatus, decode_experience
from sim2real_ros.residual.storage import load_residual
from sim2real_ros.residual.weights import Provenance

DEVICES = [
    "cpu",
    pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")),
]


def attempt(rng, steps=6, success=True, sees=True):
    """Its images are noise."""
    rows = {
        "tool": rng.uniform(-0.008, 0.008, (steps, 6)),
        "state": rng.normal(size=(steps, 3)).astype("f4"),
        "base_action": np.zeros((steps, 2), "f4"),
        "action": rng.uniform(-1, 1, (steps, 2)).astype("f4"),
    }
    if sees:
        rows["view"] = rng.integers(0, 255, (steps, VIEW_SIDE, VIEW_SIDE), dtype=np.uint8)
        rows["fresh"] = rows["seen"] = np.ones(steps, bool)
    return Episode(rows, {"success": np.array(success), "tool": rng.normal(0, 0.001, 6)})


def pieces(episode, learner="hindsight", number=1, base=BASE_SHA256):
    place = Provenance(learner, base), "task", number
    rows = [{k: x[row : row + 1] for k, x in episode.steps.items()} for row in range(len(episode))]
    told = [Experience(*place, row, steps) for row, steps in enumerate(rows)]
    told.append(Experience(*place, len(rows), {}, episode.ending, PromotionStatus(None, 0)))
    return [decode_experience(each.encode()) for each in told]


def teach(school, told, seconds=0.0):
    candidates = [candidate for each in told if (candidate := school.on_experience(each))]
    school.advance(seconds)
    while school.run_due_updates():
        pass
    return candidates


@pytest.fixture
def school(tmp_path):
    return lambda: LearnerManager(tmp_path / "memory", lambda _: tmp_path / "live", 0)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("kind", [HindsightLearner, RlpdLearner])
def test_the_onnx_actor_computes_what_was_trained(kind, device):
    episode = attempt(np.random.default_rng(0))
    learner = kind(episode, 0, device)
    learner.hear(episode)
    for _ in range(15):
        learner.update()
    batch = {name: torch.tensor(rows, device=device) for name, rows in episode.steps.items()}
    network = learner._average
    with torch.no_grad():
        if kind is RlpdLearner:
            trained = network.head(network.features(batch)).cpu().numpy()
        else:
            trained = network(batch["view"], batch["tool"].float()).cpu().numpy() * [
                0.01,
                0.01,
                0.15,
            ]
    deployed = learner.actor().run({name: rows[2] for name, rows in episode.steps.items()})
    assert np.abs(deployed).max() > 1e-4
    np.testing.assert_allclose(deployed, trained[2], rtol=0.02, atol=1e-6)


def test_rlpd_starts_at_zero_and_learns_from_a_sparse_reward():
    rng = np.random.default_rng(0)
    episodes = [attempt(rng, steps=2, sees=False) for _ in range(300)]
    learner = RlpdLearner(episodes[0], 0, "cpu")
    for each in episodes:
        won = each["action"][0, 0] * each["state"][0, 0] > 0
        steps = {name: rows[:1] if won else rows for name, rows in each.steps.items()}
        learner.hear(Episode(steps, {"success": np.array(won)}))

    def push(state):
        return learner.actor().run({"state": [state, 0, 0], "base_action": [0, 0]})[0]

    assert push(1) == 0
    for _ in range(300):
        learner.update()
    assert push(-1) < -0.2 < 0.2 < push(1)


def test_the_buffer_is_a_ring_whose_returns_stay_within_their_episode():
    def numbered(first, count, success):
        return Episode({"n": np.arange(first, first + count)}, {"success": np.array(success)})

    ring = ReplayBuffer(numbered(0, 1, True), ["n"], capacity=12)
    for first, success in ((0, True), (10, False), (20, True)):
        ring.add(numbered(first, 5, success))
    drawn = ring.sample(500, np.random.default_rng(0))
    rows = zip(
        drawn["n"], drawn["later.n"], drawn["reward"][:, 0], drawn["discount"][:, 0], strict=True
    )
    table = {step: (later, round(float(r), 3), round(float(d), 3)) for step, later, r, d in rows}
    assert sorted(table) == [3, 4, *range(10, 15), *range(20, 25)]
    assert [table[x] for x in (20, 22, 24)] == [(23, 0, 0.857), (24, 0.902, 0), (24, 1, 0)]
    assert table[13] == (14, 0, 0.95)


def test_a_learner_that_sees_only_noise_offers_nothing(school):
    rng, own = np.random.default_rng(0), school()
    assert [teach(own, pieces(attempt(rng), number=n), 0.3) for n in range(12)] == [[]] * 12
    assert own.trainers["task"].errors[0] > own.trainers["task"].errors[2]


def test_an_episode_with_a_hole_a_fault_or_no_images_is_dropped(school):
    rng, own = np.random.default_rng(0), school()
    whole, blind = pieces(attempt(rng)), attempt(rng)
    blind.steps["seen"] = np.zeros(6, bool)
    spoiled = pieces(Episode(attempt(rng).steps, {}))
    for told in (whole[:2] + whole[3:], whole[1:], whole[:3] + whole[-1:], spoiled, pieces(blind)):
        teach(own, told)
    assert (own.dropped, own.trainers) == (5, {})
    teach(own, whole[:3] + whole, 0.5)
    assert (own.trainers["task"].episodes, own.trainers["task"].updates) == (1, 10)
    teach(own, spoiled, 0.5)
    assert (own.is_learning, own.trainers["task"].updates) == (False, 10)


@pytest.mark.parametrize("learner", ["hindsight", "rlpd"])
def test_a_learner_goes_on_from_its_checkpoint_and_only_with_its_own_policy(school, learner):
    rng, first = np.random.default_rng(0), school()
    for number in range(3):
        teach(first, pieces(attempt(rng), learner, number), 0.25)
    first.save()
    before, second = first.trainers["task"].learner.actor(), school()
    teach(second, pieces(attempt(rng), learner))
    resumed = second.trainers["task"]
    assert (resumed.episodes, resumed.updates) == (4, 15)
    step = {name: rows[0] for name, rows in attempt(rng).steps.items()}
    np.testing.assert_allclose(resumed.learner.actor().run(step), before.run(step), rtol=0.05)
    teach(second, pieces(attempt(rng), learner, base="cd" * 32))
    assert (second.trainers["task"].episodes, second.trainers["task"].updates) == (1, 0)


def test_a_checkpoint_is_bounded_and_names_its_policy(tmp_path):
    author, rng = Provenance("rlpd", BASE_SHA256), np.random.default_rng(0)
    checkpoint = Checkpoint(tmp_path, author, keeps=20)
    for _ in range(9):
        checkpoint.save_episode(attempt(rng))
    (tmp_path / ".episode-000000009.safetensors.partial").write_bytes(b"cut short by a kill")
    assert len(list(Checkpoint(tmp_path, author, keeps=20).load_episodes())) == 3
    with pytest.raises(InputError, match="another learner or base policy"):
        list(Checkpoint(tmp_path, Provenance("rlpd", "cd" * 32), keeps=20).load_episodes())


def test_old_checkpoints_make_room_and_a_stored_one_is_taken_up(tmp_path):
    names = [f"{number:016x}-{0:08x}" for number in range(11)]
    (tmp_path / "stored" / names[-1]).mkdir(parents=True)
    (tmp_path / "stored" / names[-1] / "state.safetensors").write_text("learned before")
    (tmp_path / "memory" / "notes").mkdir(parents=True)
    for number, name in enumerate(names):
        folder = prepare_checkpoint_folder(tmp_path / "memory", name, tmp_path / "stored")
        os.utime(folder, (number, number))
    assert sorted(each.name for each in folder.parent.iterdir()) == [*names[3:], "notes"]
    assert (folder / "state.safetensors").read_text() == "learned before"


def test_weights_that_are_no_longer_live_are_kept_aside(school, tmp_path):
    own, weights = school(), goal_shift_weights([0.001, 0])
    for live in (weights, None):
        own.hear(Experience(weights.provenance, "task", 1, 0, status=PromotionStatus(live, 0)))
    assert load_residual(tmp_path / "live", BASE_SHA256) == {}
    assert (
        load_residual(tmp_path / "live" / "former", BASE_SHA256)["task"].encode()
        == weights.encode()
    )


def test_a_state_that_no_longer_fits_is_set_aside_and_the_episodes_stay(school, tmp_path):
    rng, first = np.random.default_rng(0), school()
    teach(first, pieces(attempt(rng)), 0.25)
    (folder,) = (tmp_path / "memory").iterdir()
    older = {"state/gone": np.zeros(1), "updates": np.array(5), "version": np.array(1)}
    Checkpoint(folder, Provenance("hindsight", BASE_SHA256), 100).save_state(older)
    teach(second := school(), pieces(attempt(rng)))
    assert (second.trainers["task"].episodes, second.trainers["task"].updates) == (2, 0)
    assert (folder / "former-state.safetensors").exists()
