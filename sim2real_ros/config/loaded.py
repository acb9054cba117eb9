"""A deployment with everything that it names, loaded and checked against each other."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from sim2real_ros.config.command_channels import CommandChannel, gain_warnings, match_channels
from sim2real_ros.config.deployment import Deployment
from sim2real_ros.config.profile import ControlProfile
from sim2real_ros.config.release import manifest_differences, release_hashes
from sim2real_ros.config.required_inputs import (
    RequiredInputs,
    available_sources,
    find_required_inputs,
)
from sim2real_ros.config.safety_limits import derive_safety_limits
from sim2real_ros.config.safety_section import LimitsSection
from sim2real_ros.core import schema
from sim2real_ros.core.errors import InputError, suggest
from sim2real_ros.core.yaml_text import read_yaml
from sim2real_ros.policy.bundle import Bundle, default_pose_problem, load_bundle
from sim2real_ros.policy.engine import CPU, Engine
from sim2real_ros.policy.layout import Layout
from sim2real_ros.residual.registry import HINDSIGHT
from sim2real_ros.robot.description import RobotFile, read_robot
from sim2real_ros.robot.feet import Feet
from sim2real_ros.robot.joint_mapping import JointMapping, JointStateAssembler
from sim2real_ros.robot.model import RobotModel
from sim2real_ros.robot.signals import Goal
from sim2real_ros.safety.limits import SafetyLimits
from sim2real_ros.tasks.sections import EpisodeSection, ReachSection, WalkSection

_REACH_SECONDS = 4.0


@dataclass(frozen=True)
class LoadedDeployment:
    """`corrected` is the model for the predictor, if the deployment gives it one of its own.

    `unreleased` names what differs from its release manifest, and is None if it has none.
    """

    path: Path
    deployment: Deployment
    bundle: Bundle
    model: RobotModel
    limits: SafetyLimits
    joint_mapping: JointMapping
    channels: list[CommandChannel]
    required_inputs: RequiredInputs
    profile: ControlProfile
    biped: bool
    predictor_model: RobotModel | None
    hashes: dict[str, str]
    release_differences: list[str] | None
    # Where the models run, once `with_providers` has chosen.
    engine: Engine = CPU
    residual_engine: Engine = CPU

    @property
    def sources(self) -> Mapping[str, str]:
        return self.required_inputs.sources

    @property
    def available_sources(self) -> dict[str, str]:
        return available_sources(self.deployment, self.limits.floating)

    @property
    def attempt_seconds(self) -> float:
        task, trained = self.deployment.task, self.bundle.layout.commands.pose
        return (task and task.seconds) or (trained.seconds if trained else _REACH_SECONDS)

    def with_residual(self, **keys: Any) -> "LoadedDeployment":
        """With other values for those keys of its residual, if it has one, that need no check."""
        residual = self.deployment.residual and self.deployment.residual.model_copy(update=keys)
        return replace(self, deployment=self.deployment.model_copy(update={"residual": residual}))

    def check_goal(self, goal: Goal) -> None:
        if self.limits.beyond_workspace(goal.position) > 0:
            raise InputError(f"{goal.position.round(3)} is outside limits.workspace.")

    def make_assembler(self) -> JointStateAssembler:
        limits = self.limits
        return JointStateAssembler(
            self.joint_mapping, self.required_inputs.fields, limits.silence, limits.grips
        )

    def limits_for(
        self, traits: ControlProfile, stated: LimitsSection | None = None
    ) -> SafetyLimits:
        """As they would be with another policy, or with other `stated` limits."""
        deployment = self.deployment.model_copy(update={"limits": stated} if stated else None)
        body = self.model, self.channels, self.limits.floating, self.biped
        return derive_safety_limits(self.path, deployment, traits, *body, self.sources.keys())

    def require_speed_limits(self) -> None:
        """A simulation may do without them; a robot may not."""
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
        found = gain_warnings(self.channels, self.bundle.servo, self.path)
        if self.release_differences:
            found.append(
                f"It will not enable. Not as released: {', '.join(self.release_differences)}."
            )
        guessed = self.limits.grips & ~self.profile.switched
        if guessed.any() and not (self.deployment.robot.tool or self.bundle.layout.tool):
            found.append(
                f"{', '.join(np.array(self.model.joints)[guessed])}: taken for a gripper, whose "
                "motion is not watched. If that is wrong, name the tool as robot.tool."
            )
        if self.limits.stops.balance:
            found.append("'stop' leaves it balancing. Ctrl-C, 'halt' or a fault lets it fall.")
        elif self.biped:
            found.append("It falls without its policy. Support it before any stop.")
        return found


def load_deployment(
    path: Path,
    bundle: Bundle | None = None,
    residual: Mapping[str, Any] | None = None,
    pinned: bool = True,
) -> LoadedDeployment:
    """A given `bundle` takes the place of the deployment's own, as do keys of its `residual`.

    Unless it is `pinned`, its release manifest is passed over.
    """
    deployment = _read_deployment(path, residual)
    deployment = deployment if pinned else deployment.model_copy(update={"release": None})
    robot, bundle = deployment.robot, bundle or load_bundle(deployment.policy)
    layout = bundle.layout
    file = read_robot(robot.model, robot.xacro_args)
    model = layout.model(file, robot.tool, robot.imu_mount)
    if problem := default_pose_problem(bundle, model):
        raise InputError(f"{bundle.source}: {problem}")
    floating = _is_floating(path, deployment, layout, file)
    needs = find_required_inputs(path, deployment, bundle, model, floating)
    _check_goals(path, deployment, needs)
    wiring = _wiring(path, deployment, model)
    outlets = match_channels(robot.command, model, bundle.servo, wiring, path)
    gain_warnings(outlets, bundle.servo, path)
    for outlet in outlets:
        if outlet.settings.interface == "pose":
            _check_pose_outlet(path, outlet, model)
    traits = ControlProfile.from_bundle(bundle, model.joints)
    biped = floating and Feet(model, bundle.servo.home).is_biped
    limits = derive_safety_limits(
        path, deployment, traits, model, outlets, floating, biped, needs.sources
    )
    corrected = None
    if deployment.latency.model:
        corrected = layout.model(read_robot(deployment.latency.model), robot.tool, robot.imu_mount)
    pins = release_hashes(deployment, bundle, [each.file for each in (model, corrected) if each])
    unreleased = manifest_differences(deployment.release, pins) if deployment.release else None
    parts = model, limits, wiring, outlets, needs, traits, biped, corrected, pins, unreleased
    loaded = LoadedDeployment(path, deployment, bundle, *parts)
    # Weights that went on changing would not be those of the release.
    learns = deployment.residual and deployment.residual.mode == "learn"
    return loaded.with_residual(mode="frozen") if deployment.release and learns else loaded


def _read_deployment(path: Path, residual: Mapping[str, Any] | None) -> Deployment:
    if path.is_dir():
        raise InputError(
            f"{path}: is a folder. Give a deployment, the YAML file that names a bundle."
        )
    document = read_yaml(path)
    if residual and isinstance(data := document.data, dict):
        stated = data.get("residual") or {}
        merged = {**stated, **residual} if isinstance(stated, dict) else stated
        document = replace(document, data=data | {"residual": merged})
    return schema.validate(document, Deployment, merged=bool(residual))


def _check_goals(path: Path, deployment: Deployment, needs: RequiredInputs) -> None:
    hindsight = deployment.residual and deployment.residual.task_learner == HINDSIGHT
    if "goal" not in needs.sources and (
        hindsight or isinstance(deployment.episodic_task, ReachSection)
    ):
        raise InputError(
            f"{path}: its policy observes no goal, which {'hindsight' if hindsight else 'a reach'} "
            "needs. Use rlpd, with an episode as the task."
        )


def _is_floating(path: Path, deployment: Deployment, layout: Layout, file: RobotFile) -> bool:
    walks, stated = isinstance(deployment.task, WalkSection), deployment.robot.base
    floating = file.floating if stated is None else stated == "floating"
    if floating is None:
        floating = walks or layout.needs("imu")
    if deployment.task and not isinstance(deployment.task, EpisodeSection) and floating != walks:
        raise InputError(
            f"{path}: its task is {deployment.task.kind}, but the robot's base is "
            f"{'floating' if floating else 'fixed'}. Change the task, or robot.base."
        )
    return floating


def _wiring(path: Path, deployment: Deployment, model: RobotModel) -> JointMapping:
    stated, known = deployment.robot.joints, model.file.joints
    for name in (name for name in stated if name not in known):
        raise InputError(
            f"{path}: robot.joints has the unknown joint '{name}'. {suggest(name, known)}"
        )
    wiring = JointMapping(model.joints, stated)
    if len(set(wiring.names)) != len(wiring.names):
        raise InputError(f"{path}: robot.joints gives two joints one name. Give each its own.")
    return wiring


def _check_pose_outlet(path: Path, outlet: CommandChannel, model: RobotModel) -> None:
    for index in set(np.flatnonzero(model.joints_moving(model.tool))) - set(outlet.indices):
        raise InputError(
            f"{path}: '{model.joints[index]}' moves the tool, so it must go to "
            f"{outlet.settings.topic} too. Give it that joint, or name the tool as robot.tool."
        )
    try:
        model.fixed_pose(outlet.settings.frame or "")
    except InputError as error:
        raise InputError(f"{path}: in robot.command, {error}") from None
