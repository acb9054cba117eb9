"""Joints that move together, such as the fingers of a parallel gripper."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from sim2real_ros.robot.servo import JointCommand
from sim2real_ros.robot.signals import Vector


class Mimic(NamedTuple):
    """A joint's position as `multiplier` times that of `leader`, plus `offset` (rad or m)."""

    leader: str
    multiplier: float = 1.0
    offset: float = 0.0

    def position(self, leader_position: float) -> float:
        """Return the joint's position for that of its leader."""
        return self.multiplier * leader_position + self.offset

    def through(self, further: "Mimic") -> "Mimic":
        """Return the same relation to the leader's own leader, which `further` relates it to."""
        multiplier = self.multiplier * further.multiplier
        return Mimic(further.leader, multiplier, self.position(further.offset))

    def inverse(self, follower: str) -> "Mimic":
        """Return the leader's relation to the joint, whose name is `follower`."""
        return Mimic(follower, 1 / self.multiplier, -self.offset / self.multiplier)


class Couplings:
    """Groups of joints that each have one degree of freedom. Any joint may lead its group.

    Attributes:
        mimics: For all joints of a group but one, the relation to that one.
    """

    def __init__(self, stated: Iterable[tuple[str, Mimic]] = ()) -> None:
        """Join the joints of each relation, unless earlier ones have already joined them."""
        self.mimics: dict[str, Mimic] = {}
        for follower, mimic in stated:
            own, led = self._to_root(follower), mimic.through(self._to_root(mimic.leader))
            if own.leader != led.leader:
                joined = own.inverse(follower).through(led)
                for name in self.group(own.leader):
                    self.mimics[name] = self._to_root(name).through(joined)

    def __bool__(self) -> bool:
        return bool(self.mimics)

    def _to_root(self, joint: str) -> Mimic:
        return self.mimics.get(joint, Mimic(joint))

    def root(self, joint: str) -> str:
        """Return a joint's name that is the same for all of its group."""
        return self._to_root(joint).leader

    def group(self, joint: str) -> list[str]:
        """Return the joints that move with this one, itself included."""
        root = self.root(joint)
        return [root, *(name for name, mimic in self.mimics.items() if mimic.leader == root)]

    def follow(self, joint: str, leaders: Iterable[str]) -> Mimic | None:
        """Return a joint's relation to the first of `leaders` that it moves with, if any."""
        own = self._to_root(joint)
        for leader in (name for name in leaders if self.root(name) == own.leader):
            return own.through(self._to_root(leader).inverse(leader))
        return None

    def substitutes(self, joint: str) -> list[Mimic]:
        """Return a joint's relation to each other joint of its group."""
        others = (name for name in self.group(joint) if name != joint)
        return [mimic for name in others if (mimic := self.follow(joint, [name]))]

    def followers(self, leaders: Collection[str]) -> dict[str, Mimic]:
        """Return every other joint that moves with one of `leaders`, with its relation."""
        others = [name for leader in leaders for name in self.group(leader) if name not in leaders]
        return {name: mimic for name in others if (mimic := self.follow(name, leaders))}


class Coordinates:
    """Converts between vectors of the controlled joints and of all the joints that they move.

    Args:
        controlled: The names of the controlled joints, in their order.
        moving: The names of those joints and of their followers, in the other order.
        followers: The relation of each follower to a controlled joint.

    Attributes:
        places: Where each controlled joint is among `moving`.
        leaders: For each of `moving`, the index of the controlled joint that moves it.
    """

    def __init__(
        self, controlled: Sequence[str], moving: Sequence[str], followers: Mapping[str, Mimic]
    ) -> None:
        mimics = [followers.get(name, Mimic(name)) for name in moving]
        self.places = np.array([moving.index(name) for name in controlled])
        self.leaders = np.array([controlled.index(mimic.leader) for mimic in mimics])
        self._coupled = bool(followers)
        self._offsets = np.array([mimic.offset for mimic in mimics])
        self._jacobian = np.zeros((len(moving), len(controlled)))
        self._jacobian[range(len(moving)), self.leaders] = [mimic.multiplier for mimic in mimics]

    def positions(self, position: Vector) -> Vector:
        """Return the positions of all moving joints."""
        if self._coupled:
            return self._jacobian @ position + self._offsets
        return position[self.leaders]

    def rates(self, rate: Vector) -> Vector:
        """Return the velocities or accelerations of all moving joints."""
        return self._jacobian @ rate if self._coupled else rate[self.leaders]

    def reduce(self, values: Vector) -> Vector:
        """Return torques or a Jacobian's columns (..., moving) as the controlled joints' own."""
        return values @ self._jacobian if self._coupled else values[..., self.places]


class CommandShare:
    """Turns the command of some joints into one that does the same through coupled joints.

    Each group gets the mean of its targets. Its efforts and gains are added up, and then divided
    among the joints that take them. A group whose joints are the same on both sides is copied.

    Args:
        couplings: The groups, in the convention of the commands.
        given: The joints of the command.
        taken: The joints to command in their place.
    """

    def __init__(self, couplings: Couplings, given: Sequence[str], taken: Sequence[str]) -> None:
        self._mean, self._sum, self._gains = np.zeros((3, len(taken), len(given)))
        self._offset = np.zeros(len(taken))
        for row, name in enumerate(taken):
            group = set(couplings.group(name))
            sources, takers = group.intersection(given), group.intersection(taken)
            if sources == takers:
                sources = takers = {name}
            for column in sorted(map(given.index, sources)):
                _, ratio, offset = couplings.follow(name, [given[column]]) or Mimic(name)
                self._mean[row, column] = ratio / len(sources)
                self._offset[row] += offset / len(sources)
                self._sum[row, column] = 1 / (ratio * len(takers))
                self._gains[row, column] = self._sum[row, column] / ratio

    def convert(self, command: JointCommand) -> JointCommand:
        """Return the command of the joints that take it."""
        return JointCommand(
            self._mean @ command.position + self._offset,
            self._mean @ command.velocity,
            self._gains @ command.stiffness,
            self._gains @ command.damping,
            self._sum @ command.effort,
        )
