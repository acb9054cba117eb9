"""The schema of a deployment's `limits` and `stop`. docs/safety.md explains each key."""

from typing import Annotated, Literal

from pydantic import Field, model_validator

from sim2real_ros.core.schema import Number, Positive, Section, Triple
from sim2real_ros.safety.limits import StopKind

PositivePerJoint = Positive | dict[str, Positive]


class WorkspaceSection(Section):
    """Two corners (m, in the root frame) of the box in which the tool's origin must stay."""

    lower: Triple
    upper: Triple

    @model_validator(mode="after")
    def _not_empty(self) -> "WorkspaceSection":
        if not all(low < high for low, high in zip(self.lower, self.upper, strict=True)):
            raise ValueError("should have lower below upper on every axis")
        return self


class LimitsSection(Section):
    """The guard's limits, in SI units. Those left out are derived from the robot's model."""

    lower: Number | dict[str, Number] = Field(default_factory=dict)
    upper: Number | dict[str, Number] = Field(default_factory=dict)
    velocity: PositivePerJoint = Field(default_factory=dict)
    acceleration: PositivePerJoint = Field(default_factory=dict)
    effort: PositivePerJoint = Field(default_factory=dict)
    workspace: WorkspaceSection | None = None
    tool_speed: Positive | None = None
    start_speed: Annotated[Number, Field(ge=0.01)] = 0.75
    clamp_seconds: Positive = 2.0
    overspeed: PositivePerJoint = Field(default_factory=dict)
    jump: PositivePerJoint = Field(default_factory=dict)
    tracking_error: PositivePerJoint = Field(default_factory=dict)
    fingers: list[str] | None = None
    tilt: Positive = 1.05
    force: Positive | None = None
    silence: Annotated[Positive, Field(le=2)] | None = None


class StopSection(Section):
    """How the robot is stopped. What is left out is chosen to suit the robot and its interface."""

    ordinary: Literal[StopKind, "balance"] | None = None
    fault: StopKind | None = None
    damping: PositivePerJoint = Field(default_factory=dict)
    stand_seconds: Annotated[Number, Field(ge=0, le=10)] = 1.0
    keep_sending: bool | None = None
