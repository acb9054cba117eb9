"""Imitation of an expert by DAgger: the policy drives, and the expert labels what it meets."""

from collections.abc import Iterator

import numpy as np
import torch

from sim2real_ros.robot.signals import Vector
from sim2real_ros.tools.train.pick import PickEnvironment
from sim2real_ros.tools.train.ppo import TrainingProgress, as_tensor, make_network

_ITERATION_STEPS = 2000
_MINIBATCH_SIZE = 256
_LEARNING_RATE = 3e-3
# The spread of the noise on each action, which shows the expert's recoveries to the policy.
_ACTION_NOISE = 0.2


class Dagger:
    """Fits a policy to an expert's actions. The expert drives only in the first iteration.

    `actor` is the MLP from an observation to the action, whose length is `actions`.
    """

    def __init__(self, environment: PickEnvironment, actions: int) -> None:
        self._environment = environment
        self.actor = make_network(len(environment.reset()), actions)
        self._optimiser = torch.optim.Adam(self.actor.parameters(), _LEARNING_RATE)
        self._observations: list[Vector] = []
        self._labels: list[Vector] = []

    def train(self, steps: int) -> Iterator[TrainingProgress]:
        """Train for at least this many environment steps, and yield after each iteration."""
        while (done := len(self._labels)) < steps:
            outcomes = []
            while len(self._labels) < min(done + _ITERATION_STEPS, steps):
                outcomes.append(self._run_episode(by_expert=not done))
            self._optimiser.param_groups[0]["lr"] = _LEARNING_RATE * (1 - done / steps)
            self._fit(updates=len(self._labels) - done)
            yield TrainingProgress(len(self._labels), float(np.mean(outcomes)))

    @torch.no_grad()
    def _run_episode(self, by_expert: bool) -> bool:
        """Store each observation with the expert's action, and return whether it succeeded."""
        environment = self._environment
        observation = environment.reset()
        while not environment.ended:
            label = environment.expert_action()
            self._observations.append(observation)
            self._labels.append(label)
            action = label if by_expert else self.actor(as_tensor(observation)).numpy()
            observation = environment.step(environment.rng.normal(action, _ACTION_NOISE))
        return environment.succeeded

    def _fit(self, updates: int) -> None:
        observations, labels = as_tensor(self._observations), as_tensor(self._labels)
        for rows in torch.randint(len(labels), (updates, _MINIBATCH_SIZE)):
            self._optimiser.zero_grad()
            (self.actor(observations[rows]) - labels[rows]).square().mean().backward()
            self._optimiser.step()
