"""The `task` of a deployment."""

from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from sim2real_ros.config.command_channels import TopicName
from sim2real_ros.core.schema import Number, PerJoint, Positive, Section, Triple

Pose = tuple[Number, Number, Number, Number, Number, Number, Number]
Seconds = Annotated[Positive, Field(le=3600)]
ENCODERS, OPERATOR = "encoders", "operator"
SuccessSource = Annotated[
    Literal["encoders", "operator"] | TopicName, Field(union_mode="left_to_right")
]
# A reach has arrived within this distance, in m.
ARRIVAL_DISTANCE = 0.02


def _one_or_more_poses(value: object) -> object:
    flat = isinstance(value, list) and value and not isinstance(value[0], list | dict)
    return [value] if flat or isinstance(value, dict) else value


class ResetSection(Section):
    """Between two attempts the joints go `through` these positions, then `service` is called."""

    through: Annotated[list[PerJoint] | None, BeforeValidator(_one_or_more_poses)] = Field(
        None, max_length=100
    )
    speed: Annotated[Number, Field(ge=0.01, le=5)] = 0.5
    service: TopicName | None = None


class EpisodicSection(Section):
    """A task that is tried again and again."""

    success: SuccessSource = "encoders"
    reset: ResetSection | None = None


class InsertionSection(EpisodicSection):
    kind: Literal["insertion"]
    seconds: Annotated[Positive, Field(le=60)] = 6.0
    peg_width: Annotated[Number, Field(ge=0.002, le=0.1)] = 0.008
    play: Annotated[Number, Field(ge=0.0001, le=0.01)] = 0.0005
    depth: Annotated[Number, Field(ge=0.005, le=0.1)] = 0.015
    standoff: Annotated[Number, Field(ge=0.01, le=0.2)] = 0.025
    scatter: Annotated[Number, Field(ge=0, le=0.1)] = 0.008
    scatter_yaw: Annotated[Number, Field(ge=0, le=0.5)] = 0.08
    travel_speed: Annotated[Number, Field(ge=0.01, le=1)] = 0.12
    max_tilt: Annotated[Positive, Field(le=3.2)] = 0.5
    search: bool = True
    feel: bool = True


class WalkSection(Section):
    kind: Literal["walk"]
    velocity: Triple = (0.5, 0.0, 0.0)
    seconds: Seconds = 20.0


class ReachSection(EpisodicSection):
    """`goals` are x, y, z, qw, qx, qy, qz, in `frame` or else in that of the bundle's goals."""

    kind: Literal["reach"]
    seconds: Seconds | None = None
    goals: list[Pose] | None = Field(None, min_length=1)
    frame: str | None = None


class EpisodeSection(EpisodicSection):
    """Whatever the policy does, for at most `seconds`."""

    kind: Literal["episode"]
    seconds: Annotated[Positive, Field(le=600)]
    success: SuccessSource = "operator"


AnyTask = Annotated[
    InsertionSection | WalkSection | ReachSection | EpisodeSection, Field(discriminator="kind")
]
