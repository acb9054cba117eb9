"""A replay buffer with n-step returns, for reinforcement learning from a sparse reward."""

import numpy as np

from sim2real_ros.residual.experience import Episode
from sim2real_ros.residual.serialisation import Arrays

_DISCOUNT = 0.95
_RETURN_STEPS = 3


class ReplayBuffer:
    """A ring of the newest `capacity` steps. It keeps the signals `names`, shaped as `example`."""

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
