"""The schema of a deployment file, which ties a policy bundle to a robot.

Sensors, tasks, residuals, limits and command interfaces bring their own sections. Times are in s
and rates in Hz. docs/deployments.md explains each key.
"""

from operator import attrgetter
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, model_validator

from sim2real_ros.config.command_channels import CommandSection
from sim2real_ros.config.safety_section import LimitsSection, StopSection
from sim2real_ros.config.scene_section import SceneSection
from sim2real_ros.core import schema
from sim2real_ros.core.schema import Count, Number, OneOrMore, Positive, Section, TopicName
from sim2real_ros.inputs.array_sensor import ArraySensor
from sim2real_ros.inputs.registry import NamedSensors
from sim2real_ros.policy.engine import Provider
from sim2real_ros.residual.section import ResidualSection
from sim2real_ros.robot.description import Mount
from sim2real_ros.robot.joint_mapping import JointCalibration
from sim2real_ros.tasks.episodic import EpisodicSection
from sim2real_ros.tasks.registry import EPISODIC_KINDS_TEXT, AnyTask
from sim2real_ros.tasks.success import ENCODERS, OPERATOR

MAX_DELAY = 0.5  # s
Delay = Annotated[Number, Field(ge=0, le=MAX_DELAY)]


def _as_name(value: Any) -> Any:
    """Accept a name such as `7`, which YAML reads as a number."""
    return str(value) if type(value) is int else value


def _as_text(value: Any) -> Any:
    """Turn a YAML number or boolean into the text that xacro expects."""
    return str(value).lower() if isinstance(value, bool | int | float) else value


Name = Annotated[str, Field(max_length=200), BeforeValidator(_as_name)]


class RobotSection(Section):
    """The robot's model and calibration, and the topics of its sensors and commands."""

    model: schema.RelativePath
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
    wrench_frame: Name | None = None
    wrench_sign: Literal[1, -1] | None = None
    efforts: Literal["with_gravity", "without_gravity"] | None = None
    command: Annotated[list[CommandSection], OneOrMore] = Field([CommandSection()], min_length=1)

    @property
    def command_topics(self) -> list[str]:
        """Every topic that commands are published on, each once."""
        return list(dict.fromkeys(topic for entry in self.command for topic in entry.all_topics))


class InputsSection(Section):
    """The topics of the operator's goals, velocity commands, e-stops and dead-man switch.

    With `track_pose`, `pose` is a stream that an attempt keeps following, and that is stale after
    `pose_timeout`. `scripted` lets a task's own velocity command move a real robot.
    """

    pose: TopicName = "/goal_pose"
    track_pose: bool = False
    pose_timeout: Annotated[Positive, Field(le=10)] = 0.5
    velocity: TopicName = "/cmd_vel"
    velocity_timeout: Annotated[Positive, Field(le=10)] = 0.5
    estop: Annotated[list[TopicName], OneOrMore] = Field(default_factory=list)
    deadman: TopicName | None = None
    deadman_timeout: Annotated[Positive, Field(le=2)] = 0.25
    scripted: bool = False


class LatencySection(Section):
    """The delays of the control loop and the camera, and how they are measured and predicted."""

    delay: Literal["auto"] | Delay = "auto"
    camera: Literal["auto"] | Annotated[Number, Field(ge=-MAX_DELAY, le=MAX_DELAY)] = "auto"
    max_delay: Annotated[Positive, Field(le=MAX_DELAY)] | None = None
    probe: Annotated[Number, Field(ge=0, le=0.05)] | None = None
    model: schema.RelativePath | None = None

    @property
    def stated_delay(self) -> float | None:
        """The loop delay in s, or None if it is to be measured."""
        return None if self.delay == "auto" else self.delay


class ControlSection(Section):
    """The rate at which the driver is sent commands, and what it is sent between policy ticks.

    `servo` is where the policy's trained servo runs. The model's is for a far stiffer driver.
    """

    rate: Annotated[Positive, Field(le=1000)] | None = None
    between: Literal["hold", "interpolate"] = "hold"
    servo: Literal["auto", "driver", "model"] = "auto"

    @model_validator(mode="after")
    def _interpolation_has_rate(self) -> "ControlSection":
        if self.between == "interpolate" and self.rate is None:
            raise ValueError("interpolates, which needs the driver's 'rate'")
        return self


class SwapSection(Section):
    """The stages of a policy swap: shadow trial (`audition`), blend and probation."""

    audition: Annotated[Number, Field(ge=0.1, le=10)] = 0.5
    max_difference: Positive | None = None
    blend: Annotated[Number, Field(ge=0, le=10)] = 0.5
    probation: Annotated[Number, Field(ge=0, le=3600)] = 10.0
    deadline: Annotated[Positive, Field(le=2)] | None = None
    load_seconds: Annotated[Positive, Field(le=86400)] = 1800.0


class RecordSection(Section):
    """Where bags are written, how much is kept, and the span of an incident's bag."""

    dir: schema.RelativePath | None = None
    enabled: bool = True
    continuous: bool = True
    split_bytes: Annotated[Number, Field(ge=1e5)] = 250e6
    quota_bytes: Annotated[Number, Field(ge=1e6)] = 10e9
    before: Annotated[Number, Field(ge=0, le=120)] = 10.0
    after: Annotated[Number, Field(ge=0.5, le=30)] = 2.0
    unit: Name | None = None
    site: Name | None = None


class Deployment(schema.FileSchema):
    """A deployment file as it is stated, before any file that it names is loaded."""

    robot: RobotSection
    policy: schema.RelativePath
    policy_dirs: list[schema.RelativePath] | None = None
    provider: Literal["auto"] | Provider = "auto"
    fp16: bool = False
    cores: Annotated[list[Annotated[Count, Field(le=1023)]], Field(min_length=1)] | None = None
    swap: SwapSection = SwapSection()
    inputs: InputsSection = InputsSection()
    sensors: NamedSensors = Field(default_factory=dict)
    autostart: bool = False
    allow_remote: bool = False
    limits: LimitsSection = LimitsSection()
    stop: StopSection = StopSection()
    latency: LatencySection = LatencySection()
    control: ControlSection = ControlSection()
    residual: ResidualSection | None = None
    task: AnyTask | None = None
    scene: SceneSection | None = None
    record: RecordSection = RecordSection()
    release: schema.RelativePath | None = None

    @model_validator(mode="after")
    def _sections_agree(self) -> "Deployment":
        task, residual = self.task, self.residual
        if task and any(attrgetter(key)(self) is None for key in task.required_keys):
            keys = " and ".join(task.required_keys)
            raise ValueError(f"has the task {task.kind}, which needs {keys}")
        if task and task.handles_part and self.inputs.track_pose:
            raise ValueError(
                f"has inputs.track_pose, but the task {task.kind} keeps one pose of its part for "
                "a whole attempt. Remove the key"
            )
        learner = residual.task_spec if residual else None
        if learner and not self.episodic_task:
            raise ValueError(
                f"has a {learner.name} residual, which needs {EPISODIC_KINDS_TEXT} as its task"
            )
        if learner and learner.needs_camera and not self.robot.camera:
            raise ValueError(f"has a {learner.name} residual, which needs robot.camera")
        if self.fp16 and self.provider not in ("auto", "tensorrt"):
            raise ValueError("has fp16, which only TensorRT can do. Use provider tensorrt or auto")
        if self.latency.model and residual and residual.tracking_learner:
            raise ValueError(
                "has latency.model and a tracking residual, which cancel the same errors. Keep one"
            )
        return self

    @model_validator(mode="after")
    def _topics_are_distinct(self) -> "Deployment":
        # Messages with joint names can share a topic; plain arrays cannot.
        named = [entry for entry in self.robot.command if entry.interface == "joint_state"]
        unnamed = [entry for entry in self.robot.command if entry not in named]
        topics = [*self._input_topics, *{entry.topic for entry in named}]
        topics += [topic for entry in unnamed for topic in entry.all_topics]
        if shared := [topic for topic in topics if topics.count(topic) > 1]:
            raise ValueError(f"uses one topic for two things: {shared[0]}. Give each its own")
        return self

    @property
    def episodic_task(self) -> EpisodicSection | None:
        """The task, if it runs as a series of attempts."""
        has_task_residual = bool(self.residual and self.residual.task_learner)
        if isinstance(self.task, EpisodicSection) and self.task.runs_attempts(has_task_residual):
            return self.task
        return None

    @property
    def success_topic(self) -> str | None:
        """The std_msgs/Bool topic that judges attempts, if one does."""
        task = self.episodic_task
        return task.success if task and task.success not in (ENCODERS, OPERATOR) else None

    @property
    def topics(self) -> list[str]:
        """Every topic that the deployment reads or commands."""
        return [*self._input_topics, *self.robot.command_topics]

    @property
    def _input_topics(self) -> list[str]:
        robot, inputs = self.robot, self.inputs
        topics = [robot.joint_states, robot.imu, robot.odometry, robot.camera, robot.wrench]
        arrays = [x.topic for x in self.sensors.values() if isinstance(x, ArraySensor)]
        topics += [x.topic for x in self.sensors.values() if not isinstance(x, ArraySensor)]
        # An array may be a further field of another sensor's messages.
        topics += [topic for topic in dict.fromkeys(arrays) if topic not in topics]
        topics += [inputs.pose, inputs.velocity, *inputs.estop, inputs.deadman, self.success_topic]
        return [topic for topic in topics if topic]
