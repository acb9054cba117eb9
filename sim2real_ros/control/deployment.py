"""The deployment file, which ties a bundle to a robot. docs/files.md explains each key."""

import re
from typing import Annotated, Literal

from pydantic import AfterValidator, Field, model_validator

from sim2real_ros.files.schema import File, Number, Positive, RelativePath, Section, Triple

MAX_DELAY = 0.5


def _absolute_topic(name: str) -> str:
    absolute = name if name.startswith("/") else f"/{name}"
    if not re.fullmatch(r"(/[A-Za-z_][A-Za-z0-9_]*)+", absolute) or len(name) > 200:
        raise ValueError("should be a topic name of letters, digits and _, such as /joint_states")
    return absolute


Topic = Annotated[str, AfterValidator(_absolute_topic)]
Delay = Annotated[Number, Field(ge=0, le=MAX_DELAY)]


class CommandInterface(Section):
    interface: Literal["joint_state"] = "joint_state"
    topic: Topic = "/joint_command"


class Robot(Section):
    model: RelativePath
    tool: str | None = None
    joint_states: Topic = "/joint_states"
    camera: Topic | None = None
    wrench: Topic | None = None
    command: CommandInterface = CommandInterface()


class Inputs(Section):
    pose: Topic = "/goal_pose"


class Workspace(Section):
    lower: Triple
    upper: Triple

    @model_validator(mode="after")
    def _not_empty(self) -> "Workspace":
        if not all(low < high for low, high in zip(self.lower, self.upper, strict=True)):
            raise ValueError("should have lower below upper on every axis")
        return self


class Limits(Section):
    velocity: Positive | dict[str, Positive] = Field(default_factory=dict)
    lower: Number | dict[str, Number] = Field(default_factory=dict)
    upper: Number | dict[str, Number] = Field(default_factory=dict)
    workspace: Workspace | None = None
    tool_speed: Positive | None = None
    force: Positive | None = None
    silence: Annotated[Positive, Field(le=2)] | None = None


class Latency(Section):
    delay: Literal["auto"] | Delay = "auto"
    camera: Literal["auto"] | Delay = "auto"


class Residual(Section):
    learner: Literal["hindsight"]
    mode: Literal["off", "frozen", "learn"] = "learn"
    max_correction: Annotated[Positive, Field(le=0.05)] = 0.008
    weights: RelativePath | None = None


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


class Record(Section):
    dir: RelativePath | None = None


class Deployment(File):
    robot: Robot
    policy: RelativePath
    inputs: Inputs = Inputs()
    autostart: bool = False
    limits: Limits = Limits()
    latency: Latency = Latency()
    residual: Residual | None = None
    task: InsertionTask | None = None
    record: Record = Record()

    @model_validator(mode="after")
    def _has_what_its_parts_need(self) -> "Deployment":
        if self.task and not (self.robot.wrench and self.limits.force):
            raise ValueError("has an insertion task, which needs robot.wrench and limits.force")
        if self.limits.force and not self.robot.wrench:
            raise ValueError("has limits.force, which needs the sensor's topic as robot.wrench")
        if self.residual and not (self.task and self.robot.camera):
            raise ValueError("has a hindsight residual, which needs a task and robot.camera")
        if len(set(self.topics)) != len(self.topics):
            raise ValueError("uses one topic for two things. Give each its own")
        return self

    @property
    def topics(self) -> list[str]:
        """Every topic shared with the robot and its cell."""
        robot = self.robot
        named = [robot.joint_states, robot.command.topic, robot.camera, robot.wrench]
        return [topic for topic in [*named, self.inputs.pose] if topic]
