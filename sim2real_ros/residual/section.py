"""The `residual` section of a deployment. docs/learning.md explains each key."""

from typing import Annotated, Literal

from pydantic import Field, model_validator

from sim2real_ros.core.errors import suggest
from sim2real_ros.core.schema import NonNegative, Number, Positive, RelativePath, Section
from sim2real_ros.policy.engine import Provider
from sim2real_ros.residual import registry
from sim2real_ros.residual.registry import TORQUE_OUTPUT

Name = Annotated[str, Field(min_length=1, max_length=100)]


class ResidualSection(Section):
    """Which learners correct the policy, and the bounds on their corrections."""

    learner: Name | None = None
    tracking: bool | Name = Field(False, union_mode="left_to_right")
    mode: Literal["off", "frozen", "learn"] = "learn"
    scale: Annotated[Number, Field(ge=0, le=1)] = 1.0
    max_correction: Annotated[Positive, Field(le=0.05)] = 0.008
    max_turn: Annotated[NonNegative, Field(le=0.5)] = 0.15
    max_action: NonNegative | list[NonNegative] | None = None
    max_effort_share: Annotated[Positive, Field(le=1)] = 0.5
    weights: RelativePath | None = None
    resume: bool = True
    remote: bool = False
    provider: Literal["auto"] | Provider | None = None

    @model_validator(mode="after")
    def _check_learners(self) -> "ResidualSection":
        known, tracking = registry.known_learners(), self.tracking_learner
        if not self.learners:
            raise ValueError(f"names no learner. Give one as 'learner'. Known: {', '.join(known)}")
        if tracking and registry.learner_spec(tracking).corrects not in (None, TORQUE_OUTPUT):
            raise ValueError(f"has {tracking} as its 'tracking'. Give that as 'learner'")
        for name in self.learners:
            # A remote learner need only be installed where it runs.
            if name not in known and not self.remote:
                raise ValueError(f"has the unknown learner '{name}'. {suggest(name, known)[:-1]}")
        return self

    @property
    def learners(self) -> list[str]:
        """The names of the task layer's learner and the joints layer's, where there is one."""
        return [name for name in (self.task_learner, self.tracking_learner) if name]

    @property
    def task_spec(self) -> registry.LearnerSpec | None:
        """The declaration of the task layer's learner, if there is one."""
        spec = registry.learner_spec(self.learner) if self.learner else None
        return spec if spec and spec.corrects != TORQUE_OUTPUT else None

    @property
    def task_learner(self) -> str | None:
        """The name of the task layer's learner, if there is one."""
        return self.learner if self.task_spec else None

    @property
    def tracking_learner(self) -> str | None:
        """The name of the joints layer's learner, if there is one."""
        if isinstance(self.tracking, str):
            return self.tracking
        if self.learner and not self.task_spec:
            return self.learner
        return registry.DEFAULT_TRACKING_LEARNER.name if self.tracking else None
