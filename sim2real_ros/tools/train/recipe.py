"""A recipe: the layout of a policy, and how to train it for a deployment's robot and task."""

from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from sim2real_ros.core.schema import Count, FileSchema, Ordered, RelativePath, Section
from sim2real_ros.policy.layout import Layout
from sim2real_ros.sim.site import Amount, Conditions, Delays, Seconds, Strength

AmountRange = Annotated[tuple[Amount, Amount], Ordered]


class Randomisation(Section):
    """The ranges from which each training episode draws its site, in the units of a site."""

    command_delay: Annotated[tuple[Seconds, Seconds], Ordered] = (0.0, 0.0)
    payload: AmountRange = (0.0, 0.0)
    joint_friction: AmountRange = (0.0, 0.0)
    joint_damping: AmountRange = (0.0, 0.0)
    armature: AmountRange = (0.0, 0.0)
    motor_strength: Annotated[tuple[Strength, Strength], Ordered] = (1.0, 1.0)

    def draw(self, rng: np.random.Generator) -> Conditions:
        """Draw one episode's conditions, uniformly from each range."""
        drawn = {name: rng.uniform(*bounds) for name, bounds in self}
        delay = Delays(command=drawn.pop("command_delay"))
        return Conditions.model_validate(drawn | {"delay": delay})


class Recipe(FileSchema):
    """A recipe file: which policy to train for which deployment, and for how many steps.

    With an `expert`, the policy imitates that script. Else it learns an insertion by PPO.
    """

    deployment: RelativePath
    policy: Layout
    steps: Annotated[Count, Field(ge=1)]
    expert: Literal["pick"] | None = None
    seed: Count = 0
    randomise: Randomisation = Randomisation()
