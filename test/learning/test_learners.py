"""The learners, their manager and their checkpoints, on synthetic episodes."""

import os

import numpy as np
import pytest
import torch
from residuals import BASE_SHA256, goal_shift_weights, tracking_episode

from sim2real_ros.core.errors import InputError
from sim2real_ros.latency.image_sync import VIEW_SIDE
from sim2real_ros.learning.checkpoint import Checkpoint, prepare_checkpoint_folder
from sim2real_ros.learning.hindsight import HindsightLearner
from sim2real_ros.learning.learner import load_learner_class
from sim2real_ros.learning.manager import LearnerManager, RunResidualFolders
from sim2real_ros.learning.rlpd import ReplayBuffer, RlpdLearner
from sim2real_ros.learning.tracking import TrackingLearner
from sim2real_ros.residual.experience import Episode, Experience, PromotionStatus, decode_experience
from sim2real_ros.residual.provenance import Provenance
from sim2real_ros.residual.registry import SHIPPED_LEARNERS
from sim2real_ros.residual.storage import load_residual, save_residual

DEVICES = [
    "cpu",
    pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")),
]


@pytest.fixture(autouse=True)
def _one_thread():
    """As in the residual node. More threads only spin on networks this small."""
    torch.set_num_threads(1)


def random_episode(rng, steps=6, success=True, has_camera=True):
    """Make an attempt at a task whose signals and images are noise."""
    rows = {
        "tool": rng.uniform(-0.008, 0.008, (steps, 6)),
        "state": rng.normal(size=(steps, 3)).astype("f4"),
        "base_action": np.zeros((steps, 2), "f4"),
        "action": rng.uniform(-1, 1, (steps, 2)).astype("f4"),
    }
    if has_camera:
        rows["view"] = rng.integers(0, 255, (steps, VIEW_SIDE, VIEW_SIDE), dtype=np.uint8)
        rows["fresh"] = rows["seen"] = np.ones(steps, bool)
    return Episode(rows, {"success": np.array(success), "tool": rng.normal(0, 0.001, 6)})


def spot_episode(rng):
    """Make a success whose images show a bright spot at the goal, at 2 pixels to the mm."""
    goal, episode = rng.uniform(-0.006, 0.006, 2), random_episode(rng, steps=2)
    row, column = np.round(VIEW_SIDE / 2 + 2000 * goal).astype(int)
    episode["view"][:] //= 16
    episode["view"][:, row - 3 : row + 3, column - 3 : column + 3] = 255
    episode["tool"][:] = 0
    episode.ending["tool"] = np.r_[goal, np.zeros(4)]
    return episode


def held_out_share(learner, episode):
    """Return the error of the learner's actor, as a share of the error with no residual."""
    actor = learner.actor()
    steps = ({name: episode[name][i] for name in episode.steps} for i in range(len(episode)))
    outputs = np.array([actor.run(step) for step in steps])
    return learner.error(episode, outputs) / learner.error(episode, None)


def as_messages(episode, learner="hindsight", number=1, base=BASE_SHA256):
    """Split an episode into the messages that the robot would send, each encoded and decoded."""
    header = Provenance(learner, base), "task", number
    rows = [{name: episode[name][i : i + 1] for name in episode.steps} for i in range(len(episode))]
    messages = [Experience(*header, row, steps) for row, steps in enumerate(rows)]
    messages.append(Experience(*header, len(rows), {}, episode.ending, PromotionStatus(None, 0)))
    return [decode_experience(message.encode()) for message in messages]


def train(manager, messages, seconds=0.0):
    """Deliver the messages, run that many seconds of updates, and return the candidates."""
    candidates = list(filter(None, map(manager.on_experience, messages)))
    manager.advance(seconds)
    while manager.run_due_updates():
        pass
    return candidates


@pytest.fixture
def make_manager(tmp_path):
    return lambda: LearnerManager(tmp_path / "checkpoints", lambda _: tmp_path / "live", 0)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("kind", [HindsightLearner, RlpdLearner])
def test_the_onnx_actor_computes_what_was_trained(kind, device):
    episode = random_episode(np.random.default_rng(0))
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
            units = [0.01, 0.01, 0.15]
            trained = network(batch["view"], batch["tool"].float()).cpu().numpy() * units
    deployed = learner.actor().run({name: rows[2] for name, rows in episode.steps.items()})
    assert np.abs(deployed).max() > 1e-4
    np.testing.assert_allclose(deployed, trained[2], rtol=0.02, atol=1e-6)


@pytest.mark.parametrize("spec", SHIPPED_LEARNERS.values(), ids=SHIPPED_LEARNERS)
def test_each_shipped_learner_corrects_what_it_declares(spec):
    make_episode = tracking_episode if spec.corrects == "torque" else random_episode
    episode = make_episode(np.random.default_rng(0))
    learner = load_learner_class(spec.name)(episode, 0, "cpu")
    learner.hear(episode)
    learner.update()
    assert learner.actor().corrects == spec.corrects


@pytest.mark.parametrize("kind", [HindsightLearner, RlpdLearner])
def test_the_image_encoder_has_its_format_1_name_in_a_checkpoint(kind):
    assert "0.eyes.1.weight" in kind(random_episode(np.random.default_rng(0)), 0, "cpu").state()


def test_hindsight_learns_to_locate_the_goal_in_an_image():
    rng = np.random.default_rng(0)
    learner = HindsightLearner(spot_episode(rng), 0, "cpu")
    for _ in range(100):
        learner.hear(spot_episode(rng))
    for _ in range(150):
        learner.update()
    assert np.mean([held_out_share(learner, spot_episode(rng)) for _ in range(10)]) < 0.4


def test_tracking_fits_the_missing_torque_despite_outliers():
    rng = np.random.default_rng(0)
    episode = tracking_episode(rng)
    episode["asked"][::20] += 100
    learner = TrackingLearner(episode, 0, "cpu")
    learner.hear(episode)
    assert learner.actor() is None
    learner.update()
    assert held_out_share(learner, tracking_episode(rng)) < 0.1


def test_rlpd_starts_at_zero_and_learns_from_a_sparse_reward():
    rng = np.random.default_rng(0)
    episodes = [random_episode(rng, steps=2, has_camera=False) for _ in range(300)]
    learner = RlpdLearner(episodes[0], 0, "cpu")
    for episode in episodes:
        won = episode["action"][0, 0] * episode["state"][0, 0] > 0
        steps = {name: rows[:1] if won else rows for name, rows in episode.steps.items()}
        learner.hear(Episode(steps, {"success": np.array(won)}))

    def action_at(state):
        return learner.actor().run({"state": [state, 0, 0], "base_action": [0, 0]})[0]

    assert action_at(1) == 0
    for _ in range(300):
        learner.update()
    assert action_at(-1) < -0.2 < 0.2 < action_at(1)


def test_the_buffer_is_a_ring_whose_returns_stay_within_their_episode():
    def numbered(first, count, success):
        return Episode({"n": np.arange(first, first + count)}, {"success": np.array(success)})

    ring = ReplayBuffer(numbered(0, 1, True), ["n"], capacity=12)
    for first, success in ((0, True), (10, False), (20, True)):
        ring.add(numbered(first, 5, success))
    drawn = ring.sample(500, np.random.default_rng(0))
    rows = zip(
        drawn["n"], drawn["next.n"], drawn["reward"][:, 0], drawn["discount"][:, 0], strict=True
    )
    table = {step: (later, round(float(r), 3), round(float(d), 3)) for step, later, r, d in rows}
    assert sorted(table) == [3, 4, *range(10, 15), *range(20, 25)]
    assert [table[x] for x in (20, 22, 24)] == [(23, 0, 0.857), (24, 0.902, 0), (24, 1, 0)]
    assert table[13] == (14, 0, 0.95)


def test_a_learner_that_sees_only_noise_offers_nothing(make_manager):
    rng, manager = np.random.default_rng(0), make_manager()
    assert [train(manager, as_messages(random_episode(rng), number=n), 0.3) for n in range(12)] == [
        []
    ] * 12
    assert manager.trainers["task"].held_out_errors[0] > manager.trainers["task"].held_out_errors[2]


def test_an_episode_with_a_lost_message_a_fault_or_no_images_is_dropped(make_manager):
    rng, manager = np.random.default_rng(0), make_manager()
    whole, no_images = as_messages(random_episode(rng)), random_episode(rng)
    no_images.steps["seen"] = np.zeros(6, bool)
    aborted = as_messages(Episode(random_episode(rng).steps, {}))
    for messages in (
        whole[:2] + whole[3:],
        whole[1:],
        whole[:3] + whole[-1:],
        aborted,
        as_messages(no_images),
    ):
        train(manager, messages)
    assert (manager.dropped_episodes, manager.trainers) == (5, {})
    train(manager, whole[:3] + whole, 0.5)
    assert (manager.trainers["task"].episodes, manager.trainers["task"].updates) == (1, 10)
    train(manager, aborted, 0.5)
    assert (manager.is_learning, manager.trainers["task"].updates) == (False, 10)


@pytest.mark.parametrize("learner", ["hindsight", "rlpd"])
def test_a_learner_resumes_from_its_checkpoint_and_only_with_its_own_policy(make_manager, learner):
    rng, first = np.random.default_rng(0), make_manager()
    for number in range(3):
        train(first, as_messages(random_episode(rng), learner, number), 0.25)
    first.save()
    before, second = first.trainers["task"].learner.actor(), make_manager()
    train(second, as_messages(random_episode(rng), learner))
    resumed = second.trainers["task"]
    assert (resumed.episodes, resumed.updates) == (4, 15)
    step = {name: rows[0] for name, rows in random_episode(rng).steps.items()}
    np.testing.assert_allclose(resumed.learner.actor().run(step), before.run(step), rtol=0.05)
    train(second, as_messages(random_episode(rng), learner, base="cd" * 32))
    assert (second.trainers["task"].episodes, second.trainers["task"].updates) == (1, 0)


def test_a_checkpoint_is_bounded_and_names_its_policy(tmp_path):
    provenance, rng = Provenance("rlpd", BASE_SHA256), np.random.default_rng(0)
    checkpoint = Checkpoint(tmp_path, provenance, max_steps=20)
    for _ in range(9):
        checkpoint.save_episode(random_episode(rng))
    (tmp_path / ".episode-000000009.safetensors.partial").write_bytes(b"cut short by a kill")
    assert len(list(Checkpoint(tmp_path, provenance, max_steps=20).load_episodes())) == 3
    with pytest.raises(InputError, match="another learner or base policy"):
        list(Checkpoint(tmp_path, Provenance("rlpd", "cd" * 32), max_steps=20).load_episodes())


def test_old_checkpoints_are_deleted_and_an_initial_one_is_copied(tmp_path):
    names = [f"{number:016x}-{0:08x}" for number in range(11)]
    (tmp_path / "stored" / names[-1]).mkdir(parents=True)
    (tmp_path / "stored" / names[-1] / "state.safetensors").write_text("learned before")
    (tmp_path / "checkpoints" / "notes").mkdir(parents=True)
    for number, name in enumerate(names):
        folder = prepare_checkpoint_folder(tmp_path / "checkpoints", [name], tmp_path / "stored")
        os.utime(folder, (number, number))
    assert sorted(path.name for path in folder.parent.iterdir()) == [*names[3:], "notes"]
    assert (folder / "state.safetensors").read_text() == "learned before"


def test_weights_that_are_no_longer_live_are_kept_aside(make_manager, tmp_path):
    manager, weights = make_manager(), goal_shift_weights([0.001, 0])
    for live in (weights, None):
        manager.on_experience(
            Experience(weights.provenance, "task", 1, 0, status=PromotionStatus(live, 0))
        )
    assert load_residual(tmp_path / "live", BASE_SHA256) == {}
    assert (
        load_residual(tmp_path / "live" / "former", BASE_SHA256)["task"].encode()
        == weights.encode()
    )


def test_a_state_that_no_longer_fits_is_set_aside_and_the_episodes_stay(make_manager, tmp_path):
    rng, first = np.random.default_rng(0), make_manager()
    train(first, as_messages(random_episode(rng)), 0.25)
    (folder,) = (tmp_path / "checkpoints").iterdir()
    older = {"state/gone": np.zeros(1), "updates": np.array(5), "version": np.array(1)}
    Checkpoint(folder, Provenance("hindsight", BASE_SHA256), 100).save_state(older)
    train(second := make_manager(), as_messages(random_episode(rng)))
    assert (second.trainers["task"].episodes, second.trainers["task"].updates) == (2, 0)
    assert (folder / "former-state.safetensors").exists()


def test_a_run_keeps_its_main_folder_for_one_policy_across_restarts(tmp_path):
    other = "cd" * 32
    save_residual(tmp_path, {"task": goal_shift_weights([0.001, 0])})
    RunResidualFolders(tmp_path / "run").start_with(BASE_SHA256, tmp_path)
    folders = RunResidualFolders(tmp_path / "run")
    folders.resume()
    assert folders.folder_for(other) == tmp_path / "run" / f"residual-{other[:16]}"
    assert folders.folder_for(BASE_SHA256) == tmp_path / "run" / "residual"
    folders.start_with(BASE_SHA256, None)
    assert load_residual(folders.main, BASE_SHA256)["task"].version == 1
