"""Off-policy reinforcement learning of a residual action, from a sparse reward.

It follows SPARR (arXiv 2602.23253), which builds on RLPD (arXiv 2302.02948): the base policy's own
successes are the demonstrations, half of each batch comes from them, and fast successes join them.
"""

import copy
from collections import deque

import numpy as np
import torch
from torch import Tensor, nn
from typing_extensions import override

from sim2real_ros.learning import networks
from sim2real_ros.learning.learner import Learner
from sim2real_ros.learning.onnx_builder import OnnxGraphBuilder
from sim2real_ros.residual.actor import Actor
from sim2real_ros.residual.experience import Episode
from sim2real_ros.residual.registry import ACTION_OUTPUT
from sim2real_ros.residual.serialisation import Arrays
from sim2real_ros.robot.signals import Vector

_SIGNALS = ("view", "state", "base_action", "action")
_BATCH_SIZE = 64
_HIDDEN_UNITS = 128
_IMAGE_FEATURES = 32
_LEARNING_RATE = 1e-3
_DISCOUNT = 0.95
_RETURN_STEPS = 3
_POLYAK_RATE = 0.01  # of the target critics, and of the steadier copy that becomes the actor
_FIRST_DEMONSTRATIONS = 20  # this many successes are demonstrations, however slow
_FIRST_NOISE = 0.3  # exploration, as a share of the action's bound
_LAST_NOISE = 0.1
_NOISE_DECAY_EPISODES = 150
_TARGET_SMOOTHING_NOISE = 0.1
_ACTION_COST = 0.02  # of a residual at its bound; a success earns 1
_SCALING_EPISODES = 10  # the inputs are standardised by the statistics of the first episodes
_INPUT_CLIP = 5.0  # standard deviations


class ReplayBuffer:
    """The newest `capacity` steps, with n-step returns from a sparse reward.

    It keeps the signals `names`, shaped as in `example`.
    """

    def __init__(self, example: Episode, names: list[str], capacity: int) -> None:
        self._signals = {
            name: np.zeros((capacity, *example[name].shape[1:]), example[name].dtype)
            for name in names
        }
        self._returns = np.zeros((capacity, 2), np.float32)  # each step's reward and discount
        self._next = np.zeros(capacity, np.int64)  # the row that each step bootstraps from
        self._added = 0

    def __len__(self) -> int:
        return min(self._added, len(self._next))

    def add(self, episode: Episode) -> None:
        """Add an episode. A success ends with a reward of 1; a time-out is not terminal."""
        capacity = len(self._next)
        length = min(len(episode), capacity)
        steps = np.arange(length)
        rows = (self._added + steps) % capacity
        for name, ring in self._signals.items():
            ring[rows] = episode[name][-length:]
        following = np.minimum(steps + _RETURN_STEPS, length - 1)
        terminal = episode.success & (steps + _RETURN_STEPS >= length)
        discount = _DISCOUNT ** (following - steps)
        self._returns[rows] = np.stack([discount * terminal, discount * ~terminal], axis=1)
        self._next[rows] = rows[following]
        self._added += length

    def sample(self, count: int, rng: np.random.Generator) -> Arrays:
        """Draw steps uniformly, with the signals of their bootstrap steps as "next.NAME".

        A step's value is its "reward", plus its "discount" times the value of that next step.
        """
        rows = rng.integers(len(self), size=count)
        batch = {name: ring[rows] for name, ring in self._signals.items()}
        batch |= {f"next.{name}": ring[self._next[rows]] for name, ring in self._signals.items()}
        return batch | {"reward": self._returns[rows, :1], "discount": self._returns[rows, 1:]}


class _Policy(nn.Module):
    """The actor: `head` maps `features` to a residual action, from -1 to 1."""

    mean: Tensor
    scale: Tensor

    def __init__(self, has_camera: bool, inputs: int, actions: int) -> None:
        super().__init__()
        self.encoder = _image_encoder() if has_camera else None
        self.feature_size = inputs + has_camera * _IMAGE_FEATURES
        output = nn.Linear(_HIDDEN_UNITS, actions)
        for parameter in output.parameters():
            nn.init.zeros_(parameter)
        self.head = nn.Sequential(*_hidden_layers(self.feature_size), output, nn.Tanh())
        self.register_buffer("mean", torch.zeros(inputs))
        self.register_buffer("scale", torch.ones(inputs))

    def features(self, batch: dict[str, Tensor], prefix: str = "") -> Tensor:
        inputs = torch.cat([batch[f"{prefix}state"], batch[f"{prefix}base_action"]], 1)
        scaled = ((inputs - self.mean) * self.scale).clamp(-_INPUT_CLIP, _INPUT_CLIP)
        if self.encoder is None:
            return scaled
        return torch.cat([scaled, self.encoder(batch[f"{prefix}view"])], 1)


class RlpdLearner(Learner):
    """Trains a deterministic actor and two critics, TD3-style, on replay and demonstrations.

    Its error is how far short of a success (1) the critics expect an actor's actions to fall.
    """

    keeps = 30_000

    def __init__(self, example: Episode, seed: int, device: str) -> None:
        super().__init__(example, seed, device)
        torch.manual_seed(seed)
        self._rng = np.random.default_rng(seed)
        self._shapes = {name: example[name].shape[1:] for name in _SIGNALS if name in example.steps}
        self._replay = ReplayBuffer(example, list(self._shapes), self.keeps)
        self._demonstrations = ReplayBuffer(example, list(self._shapes), self.keeps // 4)
        self._success_lengths: deque[int] = deque(maxlen=5 * _FIRST_DEMONSTRATIONS)
        self._first_inputs: list[Vector] = []
        self._episodes = 0
        states, actions = self._shapes["state"][0], self._shapes["action"][0]
        self._policy = policy = _Policy("view" in self._shapes, states + actions, actions)
        self._critics = nn.ModuleList(_critic(policy.feature_size + actions) for _ in range(2))
        self._targets, self._average = copy.deepcopy(self._critics), copy.deepcopy(policy)
        self._networks = nn.ModuleList([policy, self._critics, self._targets, self._average])
        self._networks.to(device)
        # The image encoder is trained by the critics' loss alone.
        encoder = policy.encoder.parameters() if policy.encoder else []
        groups = [*self._critics.parameters(), *encoder], policy.head.parameters()
        self._optimisers = [networks.adam(group, _LEARNING_RATE) for group in groups]

    @override
    def hear(self, episode: Episode) -> None:
        self._episodes += 1
        self._replay.add(episode)
        if episode.success:
            lengths = self._success_lengths
            if len(lengths) < _FIRST_DEMONSTRATIONS or len(episode) <= np.median(lengths):
                self._demonstrations.add(episode)
            lengths.append(len(episode))
        if len(self._first_inputs) < _SCALING_EPISODES:
            self._first_inputs.append(np.hstack([episode["state"], episode["base_action"]]))
            self._fit_scaling(np.vstack(self._first_inputs))

    @override
    def update(self) -> None:
        if not self._demonstrations:
            return
        online = self._replay.sample(_BATCH_SIZE // 2, self._rng)
        demos = self._demonstrations.sample(_BATCH_SIZE // 2, self._rng)
        batch = self._tensors({key: np.concatenate([online[key], demos[key]]) for key in online})
        policy = self._policy
        critic_optimiser, actor_optimiser = self._optimisers
        with torch.no_grad():
            features = policy.features(batch, "next.")
            action = policy.head(features)
            action = (action + _TARGET_SMOOTHING_NOISE * torch.randn_like(action)).clamp(-1, 1)
            next_q = _q_values(self._targets, features, action).amin(1, keepdim=True).clamp(0, 1)
            target = batch["reward"] + batch["discount"] * next_q
        features = policy.features(batch)
        td_error = _q_values(self._critics, features, batch["action"]) - target
        _descend(critic_optimiser, td_error.square().mean())
        features = features.detach()
        action = policy.head(features)
        value = _q_values(self._critics, features, action).mean()
        _descend(actor_optimiser, _ACTION_COST * action.square().mean() - value)
        networks.polyak_update(self._targets, self._critics, _POLYAK_RATE)
        networks.polyak_update(self._average, policy, _POLYAK_RATE)

    @override
    def actor(self) -> Actor:
        graph, policy = OnnxGraphBuilder(), self._average
        inputs = [graph.input(name, self._shapes[name]) for name in ("state", "base_action")]
        value = graph.node("Concat", *inputs, axis=1)
        value = graph.node("Sub", value, graph.parameter(policy.mean.cpu().numpy()))
        value = graph.node("Mul", value, graph.parameter(policy.scale.cpu().numpy()))
        value = graph.node("Clip", value, graph.constant(-_INPUT_CLIP), graph.constant(_INPUT_CLIP))
        if policy.encoder:
            view = graph.input("view", self._shapes["view"])
            image_features = networks.export_layers(graph, policy.encoder, view)
            value = graph.node("Concat", value, image_features, axis=1)
        action = networks.export_layers(graph, policy.head, value)
        decay = float(np.exp(-self._episodes / _NOISE_DECAY_EPISODES))
        explore = _LAST_NOISE + (_FIRST_NOISE - _LAST_NOISE) * decay
        return graph.build_actor(action, ACTION_OUTPUT, self._shapes["action"][0], explore)

    @override
    @torch.no_grad()
    def error(self, episode: Episode, outputs: Vector | None) -> float:
        batch = self._tensors({name: episode[name] for name in self._shapes})
        chosen = np.zeros_like(episode["action"]) if outputs is None else outputs
        action = torch.tensor(chosen, dtype=torch.float32, device=self.device)
        return 1 - float(_q_values(self._critics, self._policy.features(batch), action).mean())

    @override
    def state(self) -> Arrays:
        episodes = {"episodes": np.array(self._episodes)}
        return networks.state_to_arrays(self._networks, *self._optimisers) | episodes

    @override
    def restore(self, state: Arrays) -> None:
        networks.restore_state(state, self._networks, *self._optimisers)
        self._episodes = int(state["episodes"])

    def _fit_scaling(self, inputs: Vector) -> None:
        deviation = inputs.std(axis=0)
        # An input that barely moved, such as a joint that the task leaves alone, is not amplified.
        scale = 1 / np.maximum(deviation, 0.2 * deviation.mean() + 1e-6)
        for policy in (self._policy, self._average):
            policy.mean.copy_(torch.from_numpy(inputs.mean(axis=0)))
            policy.scale.copy_(torch.from_numpy(scale))

    def _tensors(self, arrays: Arrays) -> dict[str, Tensor]:
        return {name: torch.tensor(array, device=self.device) for name, array in arrays.items()}


def _descend(optimiser: torch.optim.Optimizer, loss: Tensor) -> None:
    optimiser.zero_grad()
    loss.backward(inputs=optimiser.param_groups[0]["params"])
    optimiser.step()


def _image_encoder() -> nn.Sequential:
    layers = [networks.convolution(1, 16, 6, 3), nn.ReLU(), networks.convolution(16, 16, 3, 2)]
    projection = [nn.Linear(16 * 7 * 7, _IMAGE_FEATURES), nn.LayerNorm(_IMAGE_FEATURES), nn.Tanh()]
    return nn.Sequential(networks.Standardise(), *layers, nn.ReLU(), nn.Flatten(), *projection)


def _critic(inputs: int) -> nn.Sequential:
    return nn.Sequential(*_hidden_layers(inputs), nn.Linear(_HIDDEN_UNITS, 1))


def _hidden_layers(inputs: int) -> list[nn.Module]:
    """Layer norm keeps a critic from overestimating actions that are not in its data."""
    return [
        layer
        for width in (inputs, _HIDDEN_UNITS)
        for layer in (nn.Linear(width, _HIDDEN_UNITS), nn.LayerNorm(_HIDDEN_UNITS), nn.ReLU())
    ]


def _q_values(critics: nn.ModuleList, features: Tensor, action: Tensor) -> Tensor:
    inputs = torch.cat([features, action], 1)
    return torch.cat([critic(inputs) for critic in critics], 1)
