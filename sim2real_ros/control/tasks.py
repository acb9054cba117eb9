"""The `task` of a deployment."""

from typing import Annotated, Literal

from pydantic import Field

from sim2real_ros.files.schema import Number, Positive, Section, Triple

Pose = tuple[Number, Number, Number, Number, Number, Number, Number]
Seconds = Annotated[Positive, Field(le=3600)]


class InsertionTask(Section):
    kind: Literal["insertion"]
    seconds: Annotated[Positive, Field(le=60)] = 6.0
    peg_width: Annotated[Number, Field(ge=0.002, le=0.1)] = 0.008
    play: Annotated[Number, Field(ge=0.0001, le=0.01)] = 0.0005
    depth: Annotated[Number, Field(ge=0.005, le=0.1)] = 0.015
    standoff: Annotated[Number, Field(ge=0.01, le=0.2)] = 0.025
    scatter: Annotated[Number, Field(ge=0, le=0.1)] = 0.008
    travel_speed: Annotated[Number, Field(ge=0.01, le=1)] = 0.12
    max_tilt: Annotated[Positive, Field(le=3.2)] = 0.5
    search: bool = True


class WalkTask(Section):
    kind: Literal["walk"]
    velocity: Triple = (0.5, 0.0, 0.0)
    seconds: Seconds = 20.0


class ReachTask(Section):
    """`goals` are x, y, z, qw, qx, qy, qz, in `frame` or else in that of the bundle's goals."""

    kind: Literal["reach"]
    seconds: Seconds | None = None
    goals: list[Pose] | None = Field(None, min_length=1)
    frame: str | None = None


Task = Annotated[InsertionTask | WalkTask | ReachTask, Field(discriminator="kind")]
