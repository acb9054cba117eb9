"""Loading a deployment with the files that it names, and checking them against each other."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from sim2real_ros.config import command_channels, driver_joints
from sim2real_ros.config.deployment import Deployment
from sim2real_ros.config.profile import ControlProfile
from sim2real_ros.config.release import manifest_differences, release_hashes
from sim2real_ros.config.required_inputs import (
    available_sources,
    find_required_inputs,
    sensor_kinds,
)
from sim2real_ros.config.safety_limits import derive_safety_limits
from sim2real_ros.config.safety_section import LimitsSection
from sim2real_ros.config.scene_section import SceneSection
from sim2real_ros.core import schema
from sim2real_ros.core.errors import InputError
from sim2real_ros.core.yaml_text import read_yaml
from sim2real_ros.inputs.buffer import InputBuffer
from sim2real_ros.inputs.built_in import GOAL
from sim2real_ros.inputs.observation import RequiredInputs
from sim2real_ros.inputs.sensor_kind import SensorKind
from sim2real_ros.policy.bundle import Bundle, default_pose_problem, load_bundle
from sim2real_ros.policy.engine import CPU, Engine
from sim2real_ros.policy.layout import Layout
from sim2real_ros.residual.registry import goal_free_learners
from sim2real_ros.robot.description import RobotFile, read_robot
from sim2real_ros.robot.feet import Feet
from sim2real_ros.robot.joint_mapping import JointMapping, JointStateAssembler
from sim2real_ros.robot.model import RobotModel
from sim2real_ros.safety.limits import SafetyLimits
from sim2real_ros.tasks.registry import default_task
from sim2real_ros.tasks.section import TaskSection
from sim2real_ros.tasks.task import Task, TaskContext

# The guard imports this module, but must not load ONNX Runtime.
if TYPE_CHECKING:
    from sim2real_ros.residual.task_residual import TaskResidual


@dataclass(frozen=True)
class LoadedDeployment:
    """A checked deployment with its bundle, robot model and limits. It builds the runtimes' parts.

    Attributes:
        path: The deployment file, which error messages name.
        deployment: The file's keys.
        bundle: The policy that it starts with.
        model: The robot's model. Its `joints` are the bundle's, and order every joint vector.
        limits: The guard's limits, derived from the file, the model and the policy.
        joint_mapping: Converts between the driver's joints and the model's.
        channels: The entries of `robot.command`, matched to joints.
        required_inputs: The sensors and joint state fields that the policy and the task need.
        profile: The policy's rate, gains and default pose.
        biped: Whether the robot falls over without its policy.
        predictor_model: The model that `latency.model` gives the state predictor, if any.
        hashes: The hashes that a release manifest of this deployment would hold.
        release_differences: The hashes that differ from its manifest, or None if it names none.
        engine: Where the policy runs, once `choose_providers` has chosen.
        residual_engine: Where the residual runs.
    """

    path: Path
    deployment: Deployment
    bundle: Bundle
    model: RobotModel
    limits: SafetyLimits
    joint_mapping: JointMapping
    channels: list[command_channels.CommandChannel]
    required_inputs: RequiredInputs
    profile: ControlProfile
    biped: bool
    predictor_model: RobotModel | None
    hashes: dict[str, str]
    release_differences: list[str] | None
    engine: Engine = CPU
    residual_engine: Engine = CPU

    @cached_property
    def sensors(self) -> dict[str, SensorKind]:
        """The kind of each built-in sensor and each entry of `sensors`, by name."""
        return sensor_kinds(self.deployment)

    @property
    def sources(self) -> Mapping[str, str]:
        """The topic of each sensor that the policy or the task needs, by name."""
        return self.required_inputs.sources

    @property
    def available_sources(self) -> dict[str, str]:
        """The topic of each sensor that a swapped-in policy could use, by name."""
        return available_sources(self.deployment, self.limits.floating)

    @property
    def task(self) -> TaskSection:
        """The task's settings. With no task stated, every property has its default."""
        return self.deployment.task or TaskSection(kind="")

    @property
    def attempt_seconds(self) -> float:
        """The time limit of one attempt."""
        return self.task.attempt_seconds(self.bundle.layout)

    def with_task(self, task: TaskSection | None) -> "LoadedDeployment":
        """Return a copy with another task, which is not checked and must need no other sensor."""
        return replace(self, deployment=self.deployment.model_copy(update={"task": task}))

    def with_default_task(self) -> "LoadedDeployment":
        """Return a copy that, if no task is stated, has one that keeps a simulated robot moving."""
        default = default_task(self.limits.floating, GOAL in self.sources)
        return self.with_task(self.deployment.task or default)

    def with_scene(self, scene: SceneSection | None) -> "LoadedDeployment":
        """Return a copy that is simulated in another scene."""
        return replace(self, deployment=self.deployment.model_copy(update={"scene": scene}))

    def with_residual(self, **keys: Any) -> "LoadedDeployment":
        """Return a copy with these keys of its residual replaced, unchecked, if it has one."""
        residual = self.deployment.residual and self.deployment.residual.model_copy(update=keys)
        return replace(self, deployment=self.deployment.model_copy(update={"residual": residual}))

    def create_task(self, residual: "TaskResidual | None") -> Task:
        """Build the task. Raises InputError if its settings do not suit the robot."""
        episodic = self.deployment.episodic_task is not None
        facts = self.model, self.bundle.servo, self.limits, self.attempt_seconds
        context = TaskContext(*facts, episodic, residual, self.deployment.inputs.track_pose)
        try:
            return self.task.create_task(context)
        except InputError as error:
            raise InputError(f"{self.path}: {error}") from None

    def make_assembler(self) -> JointStateAssembler:
        """Build what merges the driver's joint state messages into whole samples."""
        mapping, limits, fields = self.joint_mapping, self.limits, self.required_inputs.fields
        endless = driver_joints.endless_joints(self.bundle.layout, self.model, limits, mapping)
        return JointStateAssembler(
            mapping, fields, limits.silence, limits.period, limits.grips, endless
        )

    def make_input_buffer(self) -> InputBuffer:
        """Build the buffer of the newest sensor values, set up for the deployment's own policy."""
        velocity = self.task.default_velocity
        buffer = InputBuffer(
            self.sensors,
            self.model,
            self.bundle.servo.home,
            floating=self.limits.floating,
            silence=self.limits.silence,
            velocity_timeout=self.deployment.inputs.velocity_timeout,
            scripted_velocity=(velocity, self.attempt_seconds) if velocity else None,
            wheeled=bool(self.limits.wheels.any()),
        )
        predicting = self.deployment.latency.stated_delay != 0
        buffer.configure([self.required_inputs], self.limits.period, predicting)
        return buffer

    def limits_for(
        self, profile: ControlProfile, stated: LimitsSection | None = None
    ) -> SafetyLimits:
        """Derive the limits for another policy's `profile`, or for other `stated` limits."""
        deployment = self.deployment.model_copy(update={"limits": stated} if stated else None)
        robot = self.model, self.channels, self.limits.floating, self.biped
        return derive_safety_limits(self.path, deployment, profile, *robot, self.sources.keys())

    def require_speed_limits(self) -> None:
        """Raise InputError if a driven joint has no speed limit, which only a simulation allows."""
        for name, speed, mode in zip(
            self.model.joints, self.limits.velocity, self.bundle.servo.modes, strict=True
        ):
            if mode != "passive" and not math.isfinite(speed):
                raise InputError(
                    f"{self.path}: {self.model.path.name} has no speed limit for '{name}'. "
                    "Add limits.velocity, in rad/s."
                )

    @property
    def warnings(self) -> list[str]:
        """What the user should know before running this deployment on a robot."""
        warnings = command_channels.gain_warnings(self.channels, self.bundle.servo, self.path)
        if self.release_differences:
            differences = ", ".join(self.release_differences)
            warnings.append(f"It will not enable. Not as released: {differences}.")
        stated_tool = bool(self.deployment.robot.tool or self.bundle.layout.tool)
        guessed = self.limits.gripping & ~(self.profile.switched | self.model.fingers & stated_tool)
        for channel in self.channels:
            guessed[channel.moved] &= not channel.settings.is_gripper_action
        if guessed.any() and self.deployment.limits.fingers is None:
            warnings.append(
                f"{', '.join(np.array(self.model.joints)[guessed])}: taken for a gripper, which an "
                "object may block with no fault. If that is wrong, list the fingers as "
                "limits.fingers."
            )
        if self.limits.stops.balance:
            warnings.append("'stop' leaves it balancing. Ctrl-C, 'halt' or a fault lets it fall.")
        elif self.biped:
            warnings.append("It falls without its policy. Support it before any stop.")
        return warnings


def load_deployment(
    path: Path,
    bundle: Bundle | None = None,
    residual: Mapping[str, Any] | None = None,
    pinned: bool = True,
) -> LoadedDeployment:
    """Load a deployment file and all that it names. Raises InputError for the first mistake.

    Args:
        path: The deployment file.
        bundle: Replaces the file's `policy`.
        residual: Replaces or adds to the keys of the file's `residual`.
        pinned: False ignores the file's release manifest.
    """
    deployment = _read_deployment(path, residual)
    if not pinned:
        deployment = deployment.model_copy(update={"release": None})
    robot = deployment.robot
    bundle = bundle or load_bundle(deployment.policy)
    robot_file = read_robot(robot.model, robot.xacro_args)
    robot_file = driver_joints.with_fixed_positions(path, deployment, bundle.layout, robot_file)
    model = bundle.layout.model(robot_file, robot.tool, robot.imu_mount)
    if problem := default_pose_problem(bundle, model):
        raise InputError(f"{bundle.source}: {problem}")
    floating = _has_floating_base(path, deployment, bundle.layout, robot_file)
    required = find_required_inputs(path, deployment, bundle, model, floating)
    if GOAL not in required.sources:
        _refuse_goal_users(path, deployment)
    mapping = driver_joints.map_joints(path, deployment, bundle.layout, model)
    channels = command_channels.match_channels(robot.command, bundle.servo, mapping, path)
    # This raises if the driver's stated gains are not the policy's.
    command_channels.gain_warnings(channels, bundle.servo, path)
    for channel in channels:
        if channel.settings.interface == "pose":
            command_channels.check_pose_channel(channel, model, path)
    profile = ControlProfile.from_bundle(bundle, model.joints)
    biped = floating and Feet(model, bundle.servo.home).is_biped
    limits = derive_safety_limits(
        path, deployment, profile, model, channels, floating, biped, required.sources
    )
    predictor_model, model_files = None, [model.file]
    if deployment.latency.model:
        corrected = read_robot(deployment.latency.model)
        model_files.append(corrected.with_fixed_positions(robot_file.fixed_positions))
        predictor_model = bundle.layout.model(model_files[-1], robot.tool, robot.imu_mount)
    hashes = release_hashes(deployment, bundle, model_files)
    differences = manifest_differences(deployment.release, hashes) if deployment.release else None
    parts = model, limits, mapping, channels, required, profile, biped, predictor_model
    loaded = LoadedDeployment(path, deployment, bundle, *parts, hashes, differences)
    # Weights that went on changing would not be those of the release.
    learns = deployment.residual and deployment.residual.mode == "learn"
    return loaded.with_residual(mode="frozen") if deployment.release and learns else loaded


def _read_deployment(path: Path, residual: Mapping[str, Any] | None) -> Deployment:
    if path.is_dir():
        raise InputError(
            f"{path}: is a folder. Give a deployment, the YAML file that names a bundle."
        )
    document = read_yaml(path)
    if residual and isinstance(document.data, dict):
        stated = document.data.get("residual") or {}
        merged = {**stated, **residual} if isinstance(stated, dict) else stated
        document = replace(document, data=document.data | {"residual": merged})
    return schema.validate(document, Deployment, merged=bool(residual))


def _refuse_goal_users(path: Path, deployment: Deployment) -> None:
    """Raise InputError if the learner or the task needs a goal, given that the policy has none."""
    learner = deployment.residual.task_spec if deployment.residual else None
    task = deployment.episodic_task
    if learner and learner.needs_goal:
        user = learner.name
    elif task and task.needs_goal_policy:
        user = f"a {task.kind}"
    else:
        return
    raise InputError(
        f"{path}: its policy observes no goal, which {user} needs. "
        f"Use {' or '.join(goal_free_learners())}, with an episode as the task."
    )


def _has_floating_base(path: Path, deployment: Deployment, layout: Layout, file: RobotFile) -> bool:
    """Decide by `robot.base`, or else by the model file, or else by the task and the policy."""
    task, stated = deployment.task, deployment.robot.base
    floating = file.floating if stated is None else stated == "floating"
    if floating is None:
        floating = bool(task and task.base == "floating") or layout.needs("imu")
    base = "floating" if floating else "fixed"
    if task and task.base not in (None, base):
        raise InputError(
            f"{path}: its task is {task.kind}, but the robot's base is {base}. "
            "Change the task, or robot.base."
        )
    return floating
