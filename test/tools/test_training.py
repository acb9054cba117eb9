"""`train`: PPO, imitation, the ONNX export and the shipped recipes."""

import json

import numpy as np
import pytest
import torch
import yaml
from helpers import CONFIG, assert_refused

from sim2real_ros.config.loaded import load_deployment
from sim2real_ros.policy.bundle import load_bundle
from sim2real_ros.policy.session import open_session
from sim2real_ros.tools.train.dagger import Dagger
from sim2real_ros.tools.train.environment import Step
from sim2real_ros.tools.train.ppo import Ppo
from sim2real_ros.tools.train.train import export_actor


class Slider:
    """A point that must be brought to zero."""

    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)

    def reset(self):
        self.x, self.ticks = self.rng.choice([-1, 1]) * self.rng.uniform(0.8, 1), 0
        return np.full(19, self.x)

    def step(self, action):
        self.x += 0.2 * np.clip(action[0], -1, 1)
        self.ticks += 1
        return Step(np.full(19, self.x), -abs(self.x), abs(self.x) < 0.15, self.ticks >= 8)


def test_ppo_learns_and_its_export_acts_the_same():
    torch.set_num_threads(1)
    torch.manual_seed(0)
    ppo = Ppo([Slider(seed) for seed in range(8)], actions=4)
    rates = [progress.success_rate for progress in ppo.train(12_000)]
    assert rates[0] < 0.3
    assert rates[-1] > 0.9
    observation = torch.randn(1, 19)
    session = open_session(export_actor(ppo.actor))
    exported = session.run(None, {"obs": observation.numpy()})[0]
    np.testing.assert_allclose(exported, ppo.actor(observation).detach(), atol=1e-5)


def test_the_shipped_recipe_makes_a_bundle_of_the_shipped_layout(cli, deployment, loaded, tmp_path):
    recipe = yaml.safe_load((CONFIG / "recipes" / "insertion.yaml").read_text())
    recipe |= {"steps": 1, "deployment": str(deployment())}
    (tmp_path / "recipe.yaml").write_text(yaml.safe_dump(recipe))
    assert cli("train", tmp_path / "recipe.yaml", "-o", tmp_path / "trained")[0] == 0
    trained = load_deployment(deployment(policy="trained")).bundle
    differing = {"sha256", "robot"}
    assert trained.layout.model_dump(exclude=differing) == loaded.bundle.layout.model_dump(
        exclude=differing
    )
    assert len(loaded.bundle.model) == len(trained.model) < 10**6


class GuidedSlider(Slider):
    """The same point, with an expert."""

    @property
    def ended(self):
        return self.ticks >= 10

    @property
    def succeeded(self):
        return abs(self.x) < 0.15

    def step(self, action):
        return super().step(action).observation

    def expert_action(self):
        return np.clip([-3 * self.x], -1, 1)


def test_dagger_fits_the_experts_actions():
    torch.manual_seed(0)
    dagger = Dagger(GuidedSlider(0), actions=1)
    assert [progress.steps for progress in dagger.train(200)] == [200]
    actions = dagger.actor(torch.tensor([[-0.8], [0.1], [0.8]]).expand(3, 19)).detach()
    np.testing.assert_allclose(actions.ravel(), [1, -0.3, -1], atol=0.1)


def pick_recipe(folder, policy=None, **keys):
    recipe = yaml.safe_load((CONFIG / "recipes" / "pick.yaml").read_text())
    recipe |= {"steps": 1, "deployment": str(CONFIG / "pick.yaml")} | keys
    recipe["policy"] |= policy or {}
    (folder / "recipe.yaml").write_text(yaml.safe_dump(recipe))
    return folder / "recipe.yaml"


def test_the_pick_expert_lifts_the_cube_and_its_recipe_has_the_shipped_layout(cli, tmp_path):
    _, output, _ = cli("train", pick_recipe(tmp_path), "-o", tmp_path / "trained", "--json")
    assert json.loads(output)["success_rate"] == 1
    trained, shipped = (
        load_bundle(folder).layout.model_dump(exclude={"sha256", "robot"})
        for folder in (tmp_path / "trained", CONFIG / "policies" / "pick")
    )
    assert trained == shipped


@pytest.mark.parametrize(
    ("keys", "named"),
    [
        ({"policy": {"action": {"kind": "joint_position", "scale": 1}}}, "switch of one finger"),
        ({"policy": {"default_position": 0}}, "open in the default pose"),
        ({"expert": None}, "name an expert"),
    ],
)
def test_a_recipe_that_the_expert_cannot_teach_is_refused(cli, tmp_path, keys, named):
    assert_refused(cli("train", pick_recipe(tmp_path, **keys), "-o", tmp_path / "trained"), named)
