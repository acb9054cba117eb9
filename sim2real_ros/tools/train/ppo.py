"""Proximal policy optimisation with a Gaussian actor and generalised advantage estimation."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from sim2real_ros.tools.train.environment import InsertionEnvironment

_WIDTH = 64
_HORIZON_STEPS = 128
_EPOCHS = 8
_MINIBATCH_SIZE = 512
_DISCOUNT = 0.96
_GAE_LAMBDA = 0.9
_CLIP_RANGE = 0.2
_LEARNING_RATE = 1e-3
_INITIAL_STD = 0.5


@dataclass(frozen=True)
class TrainingProgress:
    """The environment steps so far, and the success rate in the last iteration."""

    steps: int
    success_rate: float


@dataclass(frozen=True)
class _Batch:
    """The transitions of one iteration, one in each row."""

    observations: Tensor
    actions: Tensor
    log_probabilities: Tensor
    advantages: Tensor
    returns: Tensor
    success_rate: float


def make_network(inputs: int, outputs: int) -> nn.Sequential:
    """Return an MLP with two hidden layers, whose outputs start near zero."""
    last = nn.Linear(_WIDTH, outputs)
    with torch.no_grad():
        last.weight *= 0.01
        last.bias.zero_()
    hidden = [nn.Linear(inputs, _WIDTH), nn.Tanh(), nn.Linear(_WIDTH, _WIDTH), nn.Tanh()]
    return nn.Sequential(*hidden, last)


class Ppo:
    """Trains a Gaussian policy by PPO, on environments that are stepped side by side.

    `actor` is the MLP from an observation to the mean action, whose length is `actions`.
    """

    def __init__(self, environments: Sequence[InsertionEnvironment], actions: int) -> None:
        self._environments = environments
        self._observations = as_tensor([environment.reset() for environment in environments])
        self.actor = make_network(self._observations.shape[1], actions)
        self._critic = make_network(self._observations.shape[1], 1)
        self._log_std = nn.Parameter(torch.full((actions,), math.log(_INITIAL_STD)))
        self._parameters = [*self.actor.parameters(), *self._critic.parameters(), self._log_std]
        self._optimiser = torch.optim.Adam(self._parameters, _LEARNING_RATE)

    def train(self, steps: int) -> Iterator[TrainingProgress]:
        """Train for at least this many environment steps, and yield after each iteration."""
        batch_size = _HORIZON_STEPS * len(self._environments)
        for done in range(0, steps, batch_size):
            self._optimiser.param_groups[0]["lr"] = _LEARNING_RATE * (1 - done / steps)
            batch = self._collect()
            for _ in range(_EPOCHS):
                for rows in torch.randperm(batch_size).split(_MINIBATCH_SIZE):
                    self._update(batch, rows)
            yield TrainingProgress(done + batch_size, batch.success_rate)

    def _policy(self, observations: Tensor) -> torch.distributions.Normal:
        return torch.distributions.Normal(self.actor(observations), self._log_std.exp(), False)

    def _value(self, observations: Tensor) -> Tensor:
        value: Tensor = self._critic(observations)
        return value.squeeze(-1)

    @torch.no_grad()
    def _collect(self) -> _Batch:
        """Step every environment for one horizon, and compute the advantages."""
        rows = []
        outcomes: list[bool] = []
        for _ in range(_HORIZON_STEPS):
            observations = self._observations
            policy = self._policy(observations)
            actions = policy.sample()
            pairs = zip(self._environments, actions.double().numpy(), strict=True)
            steps = [environment.step(action) for environment, action in pairs]
            next_observations = as_tensor([step.observation for step in steps])
            # A time-out is not part of the state, so it is bootstrapped. A success is terminal.
            bootstrapped = as_tensor([not step.succeeded for step in steps])
            next_value = self._value(next_observations) * bootstrapped
            value = self._value(observations)
            td_error = as_tensor([step.reward for step in steps]) + _DISCOUNT * next_value - value
            ended = [step.succeeded or step.timed_out for step in steps]
            for index in np.flatnonzero(ended).tolist():
                outcomes.append(steps[index].succeeded)
                next_observations[index] = as_tensor(self._environments[index].reset())
            log_probabilities = policy.log_prob(actions).sum(-1)
            rows.append((observations, actions, log_probabilities, value, td_error, ended))
            self._observations = next_observations
        columns = list(zip(*rows, strict=True))
        observations, actions, log_probabilities, values, advantages = map(torch.stack, columns[:5])
        continues = 1 - as_tensor(columns[5])
        for tick in reversed(range(_HORIZON_STEPS - 1)):
            advantages[tick] += _DISCOUNT * _GAE_LAMBDA * continues[tick] * advantages[tick + 1]
        return _Batch(
            observations.flatten(0, 1),
            actions.flatten(0, 1),
            log_probabilities.flatten(),
            ((advantages - advantages.mean()) / (advantages.std() + 1e-8)).flatten(),
            (advantages + values).flatten(),
            sum(outcomes) / max(len(outcomes), 1),
        )

    def _update(self, batch: _Batch, rows: Tensor) -> None:
        observations, advantages = batch.observations[rows], batch.advantages[rows]
        log_probabilities = self._policy(observations).log_prob(batch.actions[rows]).sum(-1)
        ratio = (log_probabilities - batch.log_probabilities[rows]).exp()
        surrogate = torch.min(
            ratio * advantages, ratio.clamp(1 - _CLIP_RANGE, 1 + _CLIP_RANGE) * advantages
        )
        value_error = (self._value(observations) - batch.returns[rows]).square()
        self._optimiser.zero_grad()
        (0.5 * value_error - surrogate).mean().backward()
        nn.utils.clip_grad_norm_(self._parameters, 1.0)
        self._optimiser.step()


def as_tensor(values: object) -> Tensor:
    """Return numbers or arrays as one tensor of 32-bit floats."""
    return torch.from_numpy(np.array(values, dtype=np.float32))
