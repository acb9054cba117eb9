"""A recipe: the layout of a policy, and how to train it for a deployment's robot and task."""

from typing import Annotated

import numpy as np
from pydantic import Field

from sim2real_ros.core.schema import Count, FileSchema, Ordered, RelativePath, Section
from sim2real_ros.policy.layout import Layout
from sim2real_ros.sim.site import Added, Conditions, Delays, Seconds, Strength

AddedRange = Annotated[tuple[Added, Added], Ordered]


class Randomisation(Section):
    command_delay: Annotated[tuple[Seconds, Seconds], Ordered] = (0.0, 0.0)
    payload: AddedRange = (0.0, 0.0)
    joint_friction: AddedRange = (0.0, 0.0)
    joint_damping: AddedRange = (0.0, 0.0)
    armature: AddedRange = (0.0, 0.0)
    motor_strength: Annotated[tuple[Strength, Strength], Ordered] = (1.0, 1.0)

    def draw(self, rng: np.random.Generator) -> Conditions:
        drawn = {name: rng.uniform(*ends) for name, ends in self}
        delay = Delays(command=drawn.pop("command_delay"))
        return Conditions.model_validate(drawn | {"delay": delay})


class Recipe(FileSchema):
    deployment: RelativePath
    policy: Layout
    steps: Annotated[Count, Field(ge=1)]
    seed: Count = 0
    randomise: Randomisation = Randomisation()
