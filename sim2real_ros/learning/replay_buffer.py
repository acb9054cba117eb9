"""A ring of steps for reinforcement learning, each with the return of the few that follow it."""

import numpy as np

from sim2real_ros.residual.experience import Episode
from sim2real_ros.residual.serialisation import Arrays

DISCOUNT, _STEPS_AHEAD = 0.95, 3


class ReplayBuffer:
    def __init__(self, example: Episode, names: list[str], capacity: int) -> None:
        """It keeps the signals of those `names`."""
        self._signals = {
            name: np.zeros((capacity, *example[name].shape[1:]), example[name].dtype)
            for name in names
        }
        self._returns = np.zeros((capacity, 2), np.float32)
        self._later = np.zeros(capacity, np.int64)
        self._added = 0

    def __len__(self) -> int:
        return min(self._added, len(self._later))

    def add(self, episode: Episode) -> None:
        """A success earns 1 at its last step. After a time-out more could have followed."""
        capacity = len(self._later)
        length = min(len(episode), capacity)
        steps = np.arange(length)
        rows = (self._added + steps) % capacity
        for name, ring in self._signals.items():
            ring[rows] = episode[name][-length:]
        later = np.minimum(steps + _STEPS_AHEAD, length - 1)
        ends = episode.success & (steps + _STEPS_AHEAD >= length)
        weight = DISCOUNT ** (later - steps)
        self._returns[rows] = np.stack([weight * ends, weight * ~ends], axis=1)
        self._later[rows] = rows[later]
        self._added += length

    def sample(self, count: int, rng: np.random.Generator) -> Arrays:
        """A step's value is its `reward`, and its `discount` times that of the `later.` step."""
        rows = rng.integers(len(self), size=count)
        drawn = {name: ring[rows] for name, ring in self._signals.items()}
        drawn |= {f"later.{name}": ring[self._later[rows]] for name, ring in self._signals.items()}
        return drawn | {"reward": self._returns[rows, :1], "discount": self._returns[rows, 1:]}
