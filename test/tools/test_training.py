"""`train`: PPO, the ONNX export and the shipped recipe."""

import numpy as np
import torch
import yaml
from helpers import CONFIG

from sim2real_ros.config.loaded import load_deployment
from sim2real_ros.policy.session import open_session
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
