"""A recipe: the layout of a policy, and how to train it for a deployment's robot and task."""

from typing import Annotated

import numpy as np
from pydantic import AfterValidator, Field

from sim2real_ros.files.schema import Count, File, RelativePath, Section
from sim2real_ros.policy.bundle import Layout
from sim2real_ros.sim.site import Added, Conditions, Delays, Seconds, Strength


def _ordered(ends: tuple[float, float]) -> tuple[float, float]:
    if ends[0] > ends[1]:
        raise ValueError("should give the lower end first")
    return ends


_Ordered = AfterValidator(_ordered)
AddedRange = Annotated[tuple[Added, Added], _Ordered]


class Randomisation(Section):
    command_delay: Annotated[tuple[Seconds, Seconds], _Ordered] = (0.0, 0.0)
    payload: AddedRange = (0.0, 0.0)
    joint_friction: AddedRange = (0.0, 0.0)
    joint_damping: AddedRange = (0.0, 0.0)
    armature: AddedRange = (0.0, 0.0)
    motor_strength: Annotated[tuple[Strength, Strength], _Ordered] = (1.0, 1.0)

    def draw(self, rng: np.random.Generator) -> Conditions:
        drawn = {name: rng.uniform(*ends) for name, ends in self}
        delay = Delays(command=drawn.pop("command_delay"))
        return Conditions.model_validate(drawn | {"delay": delay})


class Recipe(File):
    deployment: RelativePath
    policy: Layout
    steps: Annotated[Count, Field(ge=1)]
    seed: Count = 0
    randomise: Randomisation = Randomisation()
