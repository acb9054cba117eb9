"""What the task residual and the tracking residual share: episodes, weights and experience."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from sim2real_ros.core.errors import InputError
from sim2real_ros.core.state import snapshot_state
from sim2real_ros.residual.experience import Experience
from sim2real_ros.residual.promotion import WeightPromotion
from sim2real_ros.residual.provenance import Provenance, Setup
from sim2real_ros.residual.serialisation import Arrays
from sim2real_ros.residual.weights import Weights
from sim2real_ros.robot.signals import Vector, all_finite

_MAX_STANDBY_POLICIES = 4


@snapshot_state("residual_settings")
@dataclass
class ResidualSettings:
    """The residual's settings that can change while the robot runs. Both layers share them.

    Attributes:
        mode: "off", "frozen" (correct, but do not learn) or "learn".
        scale: The share of a correction that is applied, from 0 to 1.
    """

    mode: str
    scale: float


class ResidualLayer:
    """One learned correction in the tick: runs its weights, scores episodes and reports them.

    A residual has up to two layers, the subclasses `TaskResidual` and `TrackingResidual`.

    Attributes:
        name: The layer's name in messages and files.
        provenance: The layer's learner, the base policy that is running, and the set-up.
        promotion: Decides which weights act with that base policy.
        unsent_experience: Messages for the learner. The caller sends them and empties the list.
    """

    name: ClassVar[str]
    provenance: Provenance
    promotion: WeightPromotion
    unsent_experience: list[Experience]
    _settings: ResidualSettings
    _standby: dict[str, WeightPromotion]  # of the policies that were swapped out, by their key
    _episode: int = 0
    _reported_steps: int = 0
    _in_episode: bool = False
    _reporting: bool = False

    def __init__(
        self, provenance: Provenance, settings: ResidualSettings, has_attempts: bool = True
    ) -> None:
        self.provenance = provenance
        self.promotion = WeightPromotion()
        self.unsent_experience = []
        self._settings = settings
        self._standby = {}
        self._has_attempts = has_attempts

    @property
    def version(self) -> int:
        """The version of the live weights; 0 if there are none."""
        return self.promotion.live.version if self.promotion.live else 0

    @property
    def is_reporting(self) -> bool:
        """Whether an episode is under way, and is being sent to the learner."""
        return self._in_episode and self._reporting

    @property
    def weights_set_aside(self) -> Weights | None:
        """The live weights of the policy that was last swapped out, while this policy has none."""
        waiting = [promotion.live for promotion in self._standby.values() if promotion.live]
        return waiting[-1] if waiting and not self.promotion.live else None

    def set_base_policy(self, sha256: str, policy: Setup) -> None:
        """Switch to the weights of another base policy, and keep these for a swap back."""
        provenance = self.provenance.with_policy(sha256, policy)
        if provenance == self.provenance:
            return
        self.drop_episode()
        previous = self._standby[self.provenance.policy_key] = self.promotion
        self.promotion = self._standby.pop(provenance.policy_key, WeightPromotion())
        self._standby = dict(list(self._standby.items())[-_MAX_STANDBY_POLICIES:])
        self.provenance = provenance
        self.promotion.take_over_from(previous)

    def freeze(self) -> None:
        """Drop the episode under way, and end the trials of new candidates."""
        self.drop_episode()
        for promotion in (self.promotion, *self._standby.values()):
            promotion.freeze()

    def drop_episode(self, fault: bool = False) -> None:
        """End any episode without learning from it. A `fault` counts against the active weights."""
        if not self._in_episode:
            return
        if fault and self._settings.mode != "off":
            self.promotion.on_fault()
        else:
            self.promotion.abandon_episode()
        self._close_episode({})

    @property
    def _active_weights(self) -> Weights | None:
        """The weights to run now. Between episodes, a candidate does not act."""
        active = None if self._settings.mode == "off" else self.promotion.active
        return active if self._in_episode or active is self.promotion.live else None

    def _open_episode(self) -> None:
        self.drop_episode()
        self.promotion.begin_episode()
        self._episode += 1
        self._reported_steps = 0
        self._in_episode = True
        self._reporting = self._settings.mode == "learn"

    def _run_actor(self, weights: Weights, step: Arrays, size: int) -> Vector | None:
        """Return the actor's `size` outputs. Weights that fail are rejected, and give None."""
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
            header = self.provenance, self.name, self._episode, self._reported_steps
            self.unsent_experience.append(Experience(*header, rows))
            self._reported_steps += len(steps)

    def _score_episode(self, cost: float, applied: bool, ending: Arrays) -> None:
        """End the episode with that cost. `applied` is False if the residual was faded out."""
        if self._in_episode:
            mode, scale = self._settings.mode, self._settings.scale
            if mode != "off":
                learning = mode == "learn"
                self.promotion.end_episode(
                    cost, applied and scale > 0, learning, self._has_attempts
                )
            self._close_episode(ending)

    def _close_episode(self, ending: Arrays) -> None:
        self._in_episode = False
        if self._reporting:
            header = self.provenance, self.name, self._episode, self._reported_steps
            self.unsent_experience.append(Experience(*header, {}, ending, self.promotion.status))


def slew(value: Vector, target: Vector, max_step: Vector | float) -> Vector:
    """Move each element of `value` toward `target`, by at most `max_step`."""
    return value + np.clip(target - value, -max_step, max_step)
