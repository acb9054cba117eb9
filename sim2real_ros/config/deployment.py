"""The deployment file, which ties a bundle to a robot. docs/deployments.md explains each key."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, model_validator

from sim2real_ros.config.command_channels import CommandSection, TopicName
from sim2real_ros.config.safety_section import LimitsSection, StopSection
from sim2real_ros.core.schema import (
    Count,
    FileSchema,
    Number,
    OneOrMore,
    Positive,
    RelativePath,
    Section,
)
from sim2real_ros.policy.engine import Provider
from sim2real_ros.residual.registry import HINDSIGHT
from sim2real_ros.residual.section import ResidualSection
from sim2real_ros.robot.description import Mount
from sim2real_ros.robot.joint_mapping import JointCalibration
from sim2real_ros.tasks.sections import (
    ENCODERS,
    OPERATOR,
    AnyTask,
    EpisodeSection,
    EpisodicSection,
    InsertionSection,
    ReachSection,
)

MAX_DELAY = 0.5
Delay = Annotated[Number, Field(ge=0, le=MAX_DELAY)]


def _as_name(value: Any) -> Any:
    return str(value) if type(value) is int else value


def _as_text(value: Any) -> Any:
    return str(value).lower() if isinstance(value, bool | int | float) else value


Name = Annotated[str, Field(max_length=200), BeforeValidator(_as_name)]


class RobotSection(Section):
    model: RelativePath
    xacro_args: dict[str, Annotated[str, BeforeValidator(_as_text)]] = Field(default_factory=dict)
    base: Literal["fixed", "floating"] | None = None
    tool: Mount | None = None
    joints: dict[str, JointCalibration] = Field(default_factory=dict)
    joint_states: TopicName = "/joint_states"
    imu: TopicName | None = None
    imu_mount: Mount | None = None
    odometry: TopicName | None = None
    camera: TopicName | None = None
    wrench: TopicName | None = None
    command: Annotated[list[CommandSection], OneOrMore] = Field([CommandSection()], min_length=1)

    @property
    def command_topics(self) -> list[str]:
        return list(dict.fromkeys(topic for each in self.command for topic in each.all_topics))


class InputsSection(Section):
    pose: TopicName = "/goal_pose"
    velocity: TopicName = "/cmd_vel"
    velocity_timeout: Annotated[Positive, Field(le=10)] = 0.5
    estop: Annotated[list[TopicName], OneOrMore] = Field(default_factory=list)
    deadman: TopicName | None = None
    deadman_timeout: Annotated[Positive, Field(le=2)] = 0.25


class LatencySection(Section):
    delay: Literal["auto"] | Delay = "auto"
    camera: Literal["auto"] | Annotated[Number, Field(ge=-MAX_DELAY, le=MAX_DELAY)] = "auto"
    max_delay: Annotated[Positive, Field(le=MAX_DELAY)] | None = None
    probe: Annotated[Number, Field(ge=0, le=0.05)] | None = None
    model: RelativePath | None = None

    @property
    def stated_delay(self) -> float | None:
        return None if self.delay == "auto" else self.delay


class ControlSection(Section):
    rate: Annotated[Positive, Field(le=1000)] | None = None
    between: Literal["hold", "interpolate"] = "hold"

    @model_validator(mode="after")
    def _has_a_rate_to_fill(self) -> "ControlSection":
        if self.between == "interpolate" and self.rate is None:
            raise ValueError("interpolates, which needs the driver's 'rate'")
        return self


class SwapSection(Section):
    audition: Annotated[Number, Field(ge=0.1, le=10)] = 0.5
    max_difference: Positive | None = None
    blend: Annotated[Number, Field(ge=0, le=10)] = 0.5
    probation: Annotated[Number, Field(ge=0, le=3600)] = 10.0
    deadline: Annotated[Positive, Field(le=2)] | None = None
    load_seconds: Annotated[Positive, Field(le=86400)] = 1800.0


class RecordSection(Section):
    dir: RelativePath | None = None
    enabled: bool = True
    continuous: bool = True
    split_bytes: Annotated[Number, Field(ge=1e5)] = 250e6
    quota_bytes: Annotated[Number, Field(ge=1e6)] = 10e9
    before: Annotated[Number, Field(ge=0, le=120)] = 10.0
    after: Annotated[Number, Field(ge=0.5, le=30)] = 2.0
    unit: Name | None = None
    site: Name | None = None


class Deployment(FileSchema):
    robot: RobotSection
    policy: RelativePath
    policy_dirs: list[RelativePath] | None = None
    provider: Literal["auto"] | Provider = "auto"
    fp16: bool = False
    cores: Annotated[list[Annotated[Count, Field(le=1023)]], Field(min_length=1)] | None = None
    swap: SwapSection = SwapSection()
    inputs: InputsSection = InputsSection()
    autostart: bool = False
    limits: LimitsSection = LimitsSection()
    stop: StopSection = StopSection()
    latency: LatencySection = LatencySection()
    control: ControlSection = ControlSection()
    residual: ResidualSection | None = None
    task: AnyTask | None = None
    record: RecordSection = RecordSection()
    release: RelativePath | None = None

    @model_validator(mode="after")
    def _has_what_its_parts_need(self) -> "Deployment":
        if self.insertion and not (self.robot.wrench and self.limits.force):
            raise ValueError("has an insertion task, which needs robot.wrench and limits.force")
        learner = self.residual and self.residual.task_learner
        if learner and not self.episodic_task:
            raise ValueError(
                f"has a {learner} residual, which needs an insertion, reach or episode as its task"
            )
        if learner == HINDSIGHT and not self.robot.camera:
            raise ValueError("has a hindsight residual, which needs robot.camera")
        if self.fp16 and self.provider not in ("auto", "tensorrt"):
            raise ValueError("has fp16, which only TensorRT can do. Use provider tensorrt or auto")
        if self.latency.model and self.residual and self.residual.tracking_learner:
            raise ValueError(
                "has latency.model and a tracking residual, which cancel the same errors. Keep one"
            )
        if isinstance(self.task, EpisodeSection) and self.task.success == ENCODERS:
            raise ValueError("has an episode, whose 'success' must be operator or a topic")
        # Messages with names can share a topic; arrays cannot.
        commands = self.robot.command
        unnamed = [
            t for each in commands if each.interface != "joint_state" for t in each.all_topics
        ]
        named = {each.topic for each in commands if each.interface == "joint_state"}
        topics = [*self._sensor_topics, *unnamed, *named]
        if len(set(topics)) != len(topics):
            raise ValueError("uses one topic for two things. Give each its own")
        return self

    @property
    def insertion(self) -> InsertionSection | None:
        return self.task if isinstance(self.task, InsertionSection) else None

    @property
    def episodic_task(self) -> EpisodicSection | None:
        """The task, if it is run in rounds. A plain reach only follows its goals."""
        task, learns = self.task, self.residual and self.residual.task_learner
        if isinstance(task, ReachSection) and not (
            learns or task.reset or task.success != ENCODERS
        ):
            return None
        return task if isinstance(task, EpisodicSection) else None

    @property
    def success_topic(self) -> str | None:
        task = self.episodic_task
        return task.success if task and task.success not in (ENCODERS, OPERATOR) else None

    @property
    def _sensor_topics(self) -> list[str]:
        robot, inputs = self.robot, self.inputs
        named = [robot.joint_states, robot.imu, robot.odometry, robot.camera, robot.wrench]
        named += [inputs.pose, inputs.velocity, *inputs.estop, inputs.deadman, self.success_topic]
        return [topic for topic in named if topic]

    @property
    def topics(self) -> list[str]:
        """Every topic that it names."""
        return [*self._sensor_topics, *self.robot.command_topics]
