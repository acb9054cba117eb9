"""The `residual` of a deployment. docs/learning.md explains each key."""

from typing import Annotated, Literal

from pydantic import Field, model_validator

from sim2real_ros.core.errors import suggest
from sim2real_ros.core.schema import NonNegative, Number, Positive, RelativePath, Section
from sim2real_ros.policy.engine import Provider
from sim2real_ros.residual.registry import HINDSIGHT, RLPD, TRACKING, known_learners

Name = Annotated[str, Field(min_length=1, max_length=100)]


class ResidualSection(Section):
    learner: Name | None = None
    tracking: bool | Name = Field(False, union_mode="left_to_right")
    mode: Literal["off", "frozen", "learn"] = "learn"
    scale: Annotated[Number, Field(ge=0, le=1)] = 1.0
    max_correction: Annotated[Positive, Field(le=0.05)] = 0.008
    max_turn: Annotated[NonNegative, Field(le=0.5)] = 0.15
    max_action: NonNegative | list[NonNegative] | None = None
    max_effort_share: Annotated[Positive, Field(le=1)] = 0.5
    weights: RelativePath | None = None
    remote: bool = False
    provider: Literal["auto"] | Provider | None = None

    @model_validator(mode="after")
    def _names_learners(self) -> "ResidualSection":
        names, known = self.learners, known_learners()
        if not names:
            raise ValueError(f"names no learner. Give one as 'learner'. Known: {', '.join(known)}")
        if self.tracking_learner in (HINDSIGHT, RLPD):
            raise ValueError(
                f"has {self.tracking_learner} as its 'tracking'. Give that as 'learner'"
            )
        # A remote learner need only be installed where it runs.
        for name in (name for name in names if name not in known and not self.remote):
            raise ValueError(f"has the unknown learner '{name}'. {suggest(name, known)[:-1]}")
        return self

    @property
    def learners(self) -> list[str]:
        return [name for name in (self.task_learner, self.tracking_learner) if name]

    @property
    def task_learner(self) -> str | None:
        return None if self.learner == TRACKING else self.learner

    @property
    def tracking_learner(self) -> str | None:
        if isinstance(self.tracking, str):
            return self.tracking
        return TRACKING if self.tracking or self.learner == TRACKING else None
