"""Proximal policy optimisation with a Gaussian actor and generalised advantage estimation."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from sim2real_ros.tools.train.environment import InsertionEnvironment

_HIDDEN = 64
_HORIZON = 128
_EPOCHS = 8
_MINIBATCH = 512
_DISCOUNT = 0.96
_TRACE_DECAY = 0.9
_CLIP = 0.2
_LEARNING_RATE = 1e-3
_FIRST_NOISE = 0.5


@dataclass(frozen=True)
class TrainingProgress:
    steps: int
    success_rate: float


@dataclass(frozen=True)
class _Batch:
    observations: Tensor
    actions: Tensor
    log_probabilities: Tensor
    advantages: Tensor
    returns: Tensor
    success_rate: float


def _network(inputs: int, outputs: int) -> nn.Sequential:
    last = nn.Linear(_HIDDEN, outputs)
    with torch.no_grad():
        last.weight *= 0.01
        last.bias.zero_()
    hidden = [nn.Linear(inputs, _HIDDEN), nn.Tanh(), nn.Linear(_HIDDEN, _HIDDEN), nn.Tanh()]
    return nn.Sequential(*hidden, last)


class Ppo:
    def __init__(self, environments: Sequence[InsertionEnvironment], actions: int) -> None:
        self._environments = environments
        self._observations = _tensor([environment.reset() for environment in environments])
        self.actor = _network(self._observations.shape[1], actions)
        self._critic = _network(self._observations.shape[1], 1)
        self._log_noise = nn.Parameter(torch.full((actions,), math.log(_FIRST_NOISE)))
        self._parameters = [*self.actor.parameters(), *self._critic.parameters(), self._log_noise]
        self._optimiser = torch.optim.Adam(self._parameters, _LEARNING_RATE)

    def train(self, steps: int) -> Iterator[TrainingProgress]:
        per_round = _HORIZON * len(self._environments)
        for done in range(0, steps, per_round):
            self._optimiser.param_groups[0]["lr"] = _LEARNING_RATE * (1 - done / steps)
            batch = self._collect()
            for _ in range(_EPOCHS):
                for rows in torch.randperm(per_round).split(_MINIBATCH):
                    self._update(batch, rows)
            yield TrainingProgress(done + per_round, batch.success_rate)

    def _policy(self, observations: Tensor) -> torch.distributions.Normal:
        return torch.distributions.Normal(self.actor(observations), self._log_noise.exp(), False)

    def _value(self, observations: Tensor) -> Tensor:
        value: Tensor = self._critic(observations)
        return value.squeeze(-1)

    @torch.no_grad()
    def _collect(self) -> _Batch:
        rows = []
        outcomes: list[bool] = []
        for _ in range(_HORIZON):
            seen = self._observations
            policy = self._policy(seen)
            actions = policy.sample()
            pairs = zip(self._environments, actions.double().numpy(), strict=True)
            steps = [environment.step(action) for environment, action in pairs]
            following = _tensor([step.observation for step in steps])
            # A time-out is not part of the state, so its future still counts; a success has none.
            future = self._value(following) * _tensor([not step.succeeded for step in steps])
            value = self._value(seen)
            surprise = _tensor([step.reward for step in steps]) + _DISCOUNT * future - value
            ended = [step.succeeded or step.timed_out for step in steps]
            for index in np.flatnonzero(ended).tolist():
                outcomes.append(steps[index].succeeded)
                following[index] = _tensor(self._environments[index].reset())
            rows.append((seen, actions, policy.log_prob(actions).sum(-1), value, surprise, ended))
            self._observations = following
        columns = list(zip(*rows, strict=True))
        seen, actions, log_probabilities, values, advantages = map(torch.stack, columns[:5])
        continues = 1 - _tensor(columns[5])
        for tick in reversed(range(_HORIZON - 1)):
            advantages[tick] += _DISCOUNT * _TRACE_DECAY * continues[tick] * advantages[tick + 1]
        return _Batch(
            seen.flatten(0, 1),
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
        gain = torch.min(ratio * advantages, ratio.clamp(1 - _CLIP, 1 + _CLIP) * advantages)
        value_error = (self._value(observations) - batch.returns[rows]).square()
        self._optimiser.zero_grad()
        (0.5 * value_error - gain).mean().backward()
        nn.utils.clip_grad_norm_(self._parameters, 1.0)
        self._optimiser.step()


def _tensor(values: object) -> Tensor:
    return torch.from_numpy(np.array(values, dtype=np.float32))
