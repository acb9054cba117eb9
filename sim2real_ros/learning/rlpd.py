"""Off-policy reinforcement learning of a residual action, from a sparse reward.

It follows SPARR (arXiv 2602.23253), which builds on RLPD (arXiv 2302.02948): the base policy's own
successes are the demonstrations, half of each batch comes from them, and fast successes join them.
"""

import copy
from collections import deque

import numpy as np
import torch
from torch import Tensor, nn

from sim2real_ros.learning import networks
from sim2real_ros.learning.learner import Learner
from sim2real_ros.learning.onnx_builder import OnnxGraphBuilder
from sim2real_ros.learning.replay_buffer import ReplayBuffer
from sim2real_ros.residual.actor import ACTION_OUTPUT, Actor
from sim2real_ros.residual.experience import Episode
from sim2real_ros.residual.serialisation import Arrays
from sim2real_ros.robot.signals import Vector

_BATCH, _HIDDEN, _FEATURES = 64, 128, 32
_LEARNING_RATE, _TARGET_SHARE = 1e-3, 0.01
# What is offered is a running average of the trained actor, which is steadier.
_AVERAGING = 0.01
# So many successes are demonstrations, however slow.
_DEMONSTRATIONS = 20
# The noise falls from the first share of the bound to the second, by e in this many episodes.
_EXPLORE, _SETTLING = (0.3, 0.1), 150
_SMOOTHING_NOISE = 0.1
# The cost of a residual at its bound, against the 1 of a success.
_THRIFT = 0.02
# A signal is scaled by its spread over this many first episodes, and taken no further out than 5.
_SCALING_EPISODES, _FURTHEST = 10, 5.0


class _Policy(nn.Module):
    mean: Tensor
    scale: Tensor

    def __init__(self, sees: bool, signals: int, actions: int) -> None:
        super().__init__()
        self.eyes = _eyes() if sees else None
        self.width = signals + sees * _FEATURES
        last = nn.Linear(_HIDDEN, actions)
        for each in last.parameters():
            nn.init.zeros_(each)
        self.head = nn.Sequential(*_trunk(self.width), last, nn.Tanh())
        self.register_buffer("mean", torch.zeros(signals))
        self.register_buffer("scale", torch.ones(signals))

    def features(self, batch: dict[str, Tensor], prefix: str = "") -> Tensor:
        signals = torch.cat([batch[f"{prefix}state"], batch[f"{prefix}base_action"]], 1)
        scaled = ((signals - self.mean) * self.scale).clamp(-_FURTHEST, _FURTHEST)
        return torch.cat([scaled, self.eyes(batch[f"{prefix}view"])], 1) if self.eyes else scaled


class RlpdLearner(Learner):
    keeps = 30_000

    def __init__(self, example: Episode, seed: int, device: str) -> None:
        super().__init__(example, seed, device)
        torch.manual_seed(seed)
        self._rng = np.random.default_rng(seed)
        names: list[str] = [
            x for x in ("view", "state", "base_action", "action") if x in example.steps
        ]
        self._shapes = {name: example[name].shape[1:] for name in names}
        self._all = ReplayBuffer(example, names, self.keeps)
        self._demonstrations = ReplayBuffer(example, names, self.keeps // 4)
        self._lengths: deque[int] = deque(maxlen=5 * _DEMONSTRATIONS)
        self._first: list[Vector] = []
        self._episodes = 0
        actions = self._shapes["action"][0]
        self._policy = policy = _Policy(
            "view" in names, self._shapes["state"][0] + actions, actions
        )
        self._critics = nn.ModuleList(
            nn.Sequential(*_trunk(policy.width + actions), nn.Linear(_HIDDEN, 1)) for _ in range(2)
        )
        self._targets, self._average = copy.deepcopy(self._critics), copy.deepcopy(policy)
        self._networks = nn.ModuleList([policy, self._critics, self._targets, self._average])
        self._networks.to(device)
        # The eyes learn from the critics' errors alone.
        judging = [*self._critics.parameters(), *(policy.eyes.parameters() if policy.eyes else [])]
        self._optimisers = [
            networks.adam(own, _LEARNING_RATE) for own in (judging, policy.head.parameters())
        ]

    def hear(self, episode: Episode) -> None:
        self._episodes += 1
        self._all.add(episode)
        if episode.success:
            if len(self._lengths) < _DEMONSTRATIONS or len(episode) <= np.median(self._lengths):
                self._demonstrations.add(episode)
            self._lengths.append(len(episode))
        if len(self._first) < _SCALING_EPISODES:
            self._first.append(np.hstack([episode["state"], episode["base_action"]]))
            self._rescale(np.vstack(self._first))

    def update(self) -> None:
        if not self._demonstrations:
            return
        halves = [each.sample(_BATCH // 2, self._rng) for each in (self._all, self._demonstrations)]
        batch = self._tensors({k: np.concatenate([x[k] for x in halves]) for k in halves[0]})
        policy = self._policy
        with torch.no_grad():
            later = policy.features(batch, "later.")
            action = policy.head(later)
            action = (action + _SMOOTHING_NOISE * torch.randn_like(action)).clamp(-1, 1)
            ahead = _values(self._targets, later, action).amin(1, keepdim=True).clamp(0, 1)
            target = batch["reward"] + batch["discount"] * ahead
        features = policy.features(batch)
        missed = _values(self._critics, features, batch["action"]) - target
        self._descend(0, missed.square().mean())
        features = features.detach()
        action = policy.head(features)
        worth = _values(self._critics, features, action).mean()
        self._descend(1, _THRIFT * action.square().mean() - worth)
        networks.polyak_update(self._targets, self._critics, _TARGET_SHARE)
        networks.polyak_update(self._average, policy, _AVERAGING)

    def actor(self) -> Actor:
        plan, policy = OnnxGraphBuilder(), self._average
        read = [plan.input(name, self._shapes[name]) for name in ("state", "base_action")]
        value = plan.node(
            "Sub", plan.node("Concat", *read, axis=1), plan.parameter(policy.mean.cpu().numpy())
        )
        value = plan.node("Mul", value, plan.parameter(policy.scale.cpu().numpy()))
        value = plan.node("Clip", value, plan.constant(-_FURTHEST), plan.constant(_FURTHEST))
        if policy.eyes:
            seen = networks.export_layers(
                plan, policy.eyes, plan.input("view", self._shapes["view"])
            )
            value = plan.node("Concat", value, seen, axis=1)
        first, last = _EXPLORE
        explore = last + (first - last) * float(np.exp(-self._episodes / _SETTLING))
        action = networks.export_layers(plan, policy.head, value)
        return plan.build_actor(action, ACTION_OUTPUT, self._shapes["action"][0], explore)

    @torch.no_grad()
    def error(self, episode: Episode, outputs: Vector | None) -> float:
        """How far short of a success the critics expect those actions to fall."""
        batch = self._tensors({name: episode[name] for name in self._shapes})
        chosen = np.zeros_like(episode["action"]) if outputs is None else outputs
        action = torch.tensor(chosen, dtype=torch.float32, device=self.device)
        return 1 - float(_values(self._critics, self._policy.features(batch), action).mean())

    def state(self) -> Arrays:
        episodes = {"episodes": np.array(self._episodes)}
        return networks.state_to_arrays(self._networks, *self._optimisers) | episodes

    def restore(self, state: Arrays) -> None:
        networks.restore_state(state, self._networks, *self._optimisers)
        self._episodes = int(state["episodes"])

    def _rescale(self, signals: Vector) -> None:
        spread = signals.std(axis=0)
        # One that barely moved, such as a joint that the task leaves alone, is not blown up.
        scale = 1 / np.maximum(spread, 0.2 * spread.mean() + 1e-6)
        for policy in (self._policy, self._average):
            policy.mean.copy_(torch.from_numpy(signals.mean(axis=0)))
            policy.scale.copy_(torch.from_numpy(scale))

    def _tensors(self, arrays: Arrays) -> dict[str, Tensor]:
        return {name: torch.tensor(each, device=self.device) for name, each in arrays.items()}

    def _descend(self, number: int, loss: Tensor) -> None:
        optimiser = self._optimisers[number]
        optimiser.zero_grad()
        loss.backward(inputs=optimiser.param_groups[0]["params"])
        optimiser.step()


def _eyes() -> nn.Sequential:
    layers = [networks.convolution(1, 16, 6, 3), nn.ReLU(), networks.convolution(16, 16, 3, 2)]
    summary = [nn.Linear(16 * 7 * 7, _FEATURES), nn.LayerNorm(_FEATURES), nn.Tanh()]
    return nn.Sequential(networks.Standardise(), *layers, nn.ReLU(), nn.Flatten(), *summary)


def _trunk(inputs: int) -> list[nn.Module]:
    """Layer norm keeps a critic from promising much of actions that it has never seen."""
    return [
        layer
        for width in (inputs, _HIDDEN)
        for layer in (nn.Linear(width, _HIDDEN), nn.LayerNorm(_HIDDEN), nn.ReLU())
    ]


def _values(critics: nn.ModuleList, features: Tensor, action: Tensor) -> Tensor:
    both = torch.cat([features, action], 1)
    return torch.cat([critic(both) for critic in critics], 1)
