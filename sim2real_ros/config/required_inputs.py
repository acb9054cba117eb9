"""What a policy must be given: its topics, and the fields of the joint states."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from sim2real_ros.config.deployment import Deployment
from sim2real_ros.core.errors import InputError
from sim2real_ros.policy.bundle import Bundle
from sim2real_ros.robot.model import RobotModel
from sim2real_ros.robot.servo import Mask

_USUAL_IMU_TOPIC = "/imu/data"


@dataclass(frozen=True)
class RequiredInputs:
    """`sources` gives the topic of each input beside the joint states. `fields` says of
    "velocity" and "effort" which of the model's joints must report it.
    """

    sources: Mapping[str, str]
    fields: Mapping[str, Mask]
    image: bool
    base_velocity: bool

    def to_json(self) -> dict[str, Any]:
        """For a shadow, whose `fields` bind nobody."""
        return {
            "sources": dict(self.sources),
            "image": self.image,
            "base_velocity": self.base_velocity,
        }

    @staticmethod
    def from_json(written: Mapping[str, Any]) -> "RequiredInputs":
        return RequiredInputs(fields={}, **written)


def find_required_inputs(
    path: Path, deployment: Deployment, bundle: Bundle, model: RobotModel, floating: bool
) -> RequiredInputs:
    layout, sources = bundle.layout, _sources(path, deployment, bundle, floating)
    velocity = layout.joints_needing("joint_velocity") | bundle.servo.mode_masks["effort"]
    if layout.needs("base_velocity") and "odometry" not in sources:
        velocity[:] = True
    order = [layout.joints.index(name) for name in model.joints]
    fields = {"velocity": velocity[order], "effort": layout.joints_needing("joint_effort")[order]}
    if deployment.limits.force and "wrench" not in sources and len(model.tool_candidates) == 1:
        # The contact force is then estimated from these.
        fields = {
            key: np.logical_or(own, model.joints_moving(model.tool)) for key, own in fields.items()
        }
    return RequiredInputs(sources, fields, layout.needs("camera"), layout.needs("base_velocity"))


def available_sources(deployment: Deployment, floating: bool) -> dict[str, str]:
    """The topic of every input that some policy could ask for."""
    robot, inputs = deployment.robot, deployment.inputs
    named = {
        "wrench": robot.wrench,
        "imu": robot.imu or (_USUAL_IMU_TOPIC if floating else None),
        "odometry": robot.odometry,
        "camera": robot.camera,
        "goal": inputs.pose,
        "velocity": inputs.velocity,
    }
    return {name: topic for name, topic in named.items() if topic}


def _sources(path: Path, deployment: Deployment, bundle: Bundle, floating: bool) -> dict[str, str]:
    layout, offered = bundle.layout, available_sources(deployment, floating)
    for source in ("camera", "wrench"):
        if layout.needs(source) and source not in offered:
            raise InputError(f"{path}: the policy observes a {source}. Add robot.{source}.")
    imu = "imu" in offered and (floating or layout.needs("imu"))
    clocked = any(getattr(term, "standing", "run") != "run" for term in layout.terms)
    moves = layout.needs("base_velocity") or (floating and deployment.latency.stated_delay != 0)
    wanted = {
        "wrench": True,
        "imu": imu,
        "odometry": imu and moves,
        "camera": layout.needs("camera")
        or (deployment.residual and deployment.residual.task_learner),
        "goal": layout.needs("goal") or deployment.insertion,
        "velocity": layout.needs("velocity_command") or clocked,
    }
    return {name: topic for name, topic in offered.items() if wanted[name]}
