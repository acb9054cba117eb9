"""What both layers of a residual have: a ladder for each base policy, and episodes to report."""

from dataclasses import dataclass

import numpy as np

from sim2real_ros.core.errors import InputError
from sim2real_ros.residual.experience import Experience
from sim2real_ros.residual.promotion import WeightPromotion
from sim2real_ros.residual.serialisation import Arrays
from sim2real_ros.residual.weights import Provenance, Weights
from sim2real_ros.robot.signals import Vector, all_finite

_BASES = 4


@dataclass
class ResidualSettings:
    """`mode` is off, frozen or learn, and `scale` the share of a correction that is applied."""

    mode: str
    scale: float


class ResidualLayer:
    """`told` is the experience that is still to be sent."""

    name: str

    def __init__(self, author: Provenance, dials: ResidualSettings) -> None:
        self.provenance, self._dials = author, dials
        self.promotion = WeightPromotion()
        self._shelf: dict[str, WeightPromotion] = {}
        self.unsent_experience: list[Experience] = []
        self._episode = self._steps = 0
        self._open = self._reporting = False

    @property
    def version(self) -> int:
        return self.promotion.live.version if self.promotion.live else 0

    @property
    def is_reporting(self) -> bool:
        """Whether a learner is told of the episode under way."""
        return self._open and self._reporting

    def set_base_policy(self, base: str) -> None:
        """Each base policy has weights of its own. A swap sets them aside, and loses none."""
        if base != self.provenance.base_sha256:
            self.drop_episode()
            self._shelf[self.provenance.base_sha256] = self.promotion
            self.promotion = self._shelf.pop(base, WeightPromotion())
            self.promotion.active = None
            self._shelf = dict(list(self._shelf.items())[-_BASES:])
            self.provenance = Provenance(self.provenance.learner, base)

    def freeze(self) -> None:
        self.drop_episode()
        for ladder in (self.promotion, *self._shelf.values()):
            ladder.freeze()

    def drop_episode(self, fault: bool = False) -> None:
        """The episode under way is spoiled, and nothing is learned from it."""
        if self._open:
            self.promotion.on_fault() if fault and self._dials.mode != "off" else self.promotion.abandon_episode()
            self._close({})

    @property
    def _acting(self) -> Weights | None:
        acting = None if self._dials.mode == "off" else self.promotion.active
        return acting if self._open or acting is self.promotion.live else None

    def _begin(self) -> None:
        self.drop_episode()
        self.promotion.begin_episode()
        self._episode, self._steps, self._open = self._episode + 1, 0, True
        self._reporting = self._dials.mode == "learn"

    def _run(self, weights: Weights, step: Arrays, size: int) -> Vector | None:
        """None if they turn out to be broken, which is the end of them."""
        try:
            output = weights.actor.run(step)
            if len(output) == size and all_finite(output):
                return output
            self.promotion.reject_active(f"its output is not {size} finite numbers")
        except InputError as error:
            self.promotion.reject_active(str(error))
        return None

    def _report(self, steps: list[Arrays]) -> None:
        if steps and self.is_reporting:
            rows = {name: np.stack([step[name] for step in steps]) for name in steps[0]}
            self.unsent_experience.append(
                Experience(self.provenance, self.name, self._episode, self._steps, rows)
            )
            self._steps += len(steps)

    def _end(self, cost: float, had_say: bool, ending: Arrays) -> None:
        if self._open:
            if self._dials.mode != "off":
                self.promotion.end_episode(
                    cost, had_say and self._dials.scale > 0, self._dials.mode == "learn"
                )
            self._close(ending)

    def _close(self, ending: Arrays) -> None:
        self._open = False
        if self._reporting:
            place = self.provenance, self.name, self._episode, self._steps
            self.unsent_experience.append(Experience(*place, {}, ending, self.promotion.status))


def slew(value: Vector, wanted: Vector, step: Vector | float) -> Vector:
    return value + np.clip(wanted - value, -step, step)
