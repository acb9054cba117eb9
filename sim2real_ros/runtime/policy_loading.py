"""Whether a bundle may be loaded, and can take the place of the deployment's own."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from sim2real_ros.config.command_channels import GAIN_TOLERANCE
from sim2real_ros.config.loaded import LoadedDeployment
from sim2real_ros.config.profile import ControlProfile
from sim2real_ros.config.required_inputs import find_required_inputs
from sim2real_ros.core.errors import InputError
from sim2real_ros.core.schema import resolve_path
from sim2real_ros.policy.bundle import DESCRIPTION_FILE, MODEL_FILE, Bundle, default_pose_problem
from sim2real_ros.policy.network import Network
from sim2real_ros.policy.situation import RobotObservation
from sim2real_ros.robot.model import RobotModel, as_goal
from sim2real_ros.robot.signals import JointSample, JointTargets
from sim2real_ros.runtime.deployed_policy import DeployedPolicy
from sim2real_ros.runtime.tick_result import Pilot, TickResult

_RESTART = "Restart the graph with it as the deployment's policy."


def allowed_folder(loaded: LoadedDeployment, name: str) -> Path:
    """The folder that `name` leads to, if the deployment lets a running graph load it."""
    deployment = loaded.deployment
    if not name.strip() or "\0" in name:
        raise InputError(f"{name!r} is no path. Give the folder of a bundle.")
    try:
        folder = resolve_path(name, loaded.path.parent)
    except ValueError as error:
        raise InputError(f"{name}: {error}.") from None
    if folder == deployment.policy:
        return folder
    stated = deployment.policy_dirs
    homes = [deployment.policy.parent] if stated is None else stated
    for path in (folder, resolve_path(DESCRIPTION_FILE, folder), resolve_path(MODEL_FILE, folder)):
        if not any(map(path.is_relative_to, homes)):
            raise InputError(
                f"{name}: it leads to {path}, outside policy_dirs "
                f"({', '.join(map(str, homes)) or 'none'}). Copy the bundle below one of them."
            )
    return folder


def load_initial_policy(loaded: LoadedDeployment) -> DeployedPolicy:
    session = Network(loaded.bundle, engine=loaded.engine).session
    pilot = Pilot(loaded.bundle, loaded.model, loaded.deployment.limits.force, session)
    return DeployedPolicy(
        pilot, loaded.model, loaded.model.joints, loaded.profile, loaded.required_inputs
    )


def load_candidate(loaded: LoadedDeployment, bundle: Bundle, session: Any = None) -> DeployedPolicy:
    """Raises InputError unless the running graph, its guard and its drivers can all take it."""
    deployment, joints = loaded.deployment, loaded.model.joints
    _same_joints(bundle, joints)
    model = bundle.layout.model(
        loaded.model.file, deployment.robot.tool, deployment.robot.imu_mount
    )
    if problem := default_pose_problem(bundle, model):
        raise InputError(f"{bundle.source}: {problem}")
    traits = _with_carried_gains(loaded, bundle, ControlProfile.from_bundle(bundle, joints))
    _same_drive(loaded, bundle, traits, model)
    try:
        needs = find_required_inputs(
            loaded.path, deployment, bundle, loaded.model, loaded.limits.floating
        )
        loaded.limits_for(traits)
    except InputError as error:
        raise InputError(f"{bundle.source}: does not suit the deployment. {error}") from None
    seat = DeployedPolicy(
        Pilot(bundle, model, deployment.limits.force, session), model, joints, traits, needs
    )
    seat.origin = bundle.fingerprint
    seat.profile_key = "" if traits.key == loaded.profile.key else traits.key
    return seat


def check_at_rest(seat: DeployedPolicy) -> None:
    """One step in its default pose, with its goal reached. Raises InputError unless it is sane."""
    home, model = seat.profile.servo.home, seat.model
    senses = RobotObservation(JointSample(0, home, np.zeros_like(home), np.zeros_like(home)))
    if len(model.tool_candidates) == 1:
        senses = replace(senses, goal=as_goal(model.tool_pose(seat.bundle.servo.home)))
    if not seat.act(TickResult(JointTargets(None, home)), senses).finite:
        raise InputError(
            f"{seat.bundle.graph_path}: its output is not finite (NaN or infinity) in its own "
            "default pose. Check the training and the export."
        )
    seat.reset(home)


def _same_joints(bundle: Bundle, joints: tuple[str, ...]) -> None:
    extra = [name for name in bundle.layout.joints if name not in joints]
    absent = [name for name in joints if name not in bundle.layout.joints]
    if extra or absent:
        what = f"has the joint '{extra[0]}'" if extra else f"lacks the joint '{absent[0]}'"
        raise InputError(
            f"{bundle.source}: it {what}, and so is for another robot than the live policy. "
            f"Give a bundle for these joints, in any order: {', '.join(joints)}."
        )


def _same_drive(
    loaded: LoadedDeployment, bundle: Bundle, traits: ControlProfile, model: RobotModel
) -> None:
    own, servo = loaded.profile.servo, traits.servo
    for name, mode, before in zip(loaded.model.joints, servo.modes, own.modes, strict=True):
        if mode != before:
            raise InputError(
                f"{bundle.source}: it commands '{name}' by {mode}, and the graph does by "
                f"{before}. {_RESTART}"
            )
    if servo.gravity_compensation != own.gravity_compensation:
        raise InputError(
            f"{bundle.source}: its gains.gravity_compensation is not the live policy's, and no "
            f"command changes that in the driver. {_RESTART}"
        )
    if loaded.deployment.insertion:
        tool = loaded.model.tool_pose(servo.home)
        if not model.tool_pose(bundle.servo.home).isApprox(tool, 1e-6):
            raise InputError(f"{bundle.source}: its tool is not the one that inserts. {_RESTART}")


def _with_carried_gains(
    loaded: LoadedDeployment, bundle: Bundle, traits: ControlProfile
) -> ControlProfile:
    """Where an interface carries no gains, the driver's stay as they are."""
    own = loaded.profile.servo
    gains = {key: getattr(traits.servo, key).copy() for key in ("stiffness", "damping")}
    for outlet in (each for each in loaded.channels if each.field != "all"):
        acting = {"position": list(gains), "velocity": ["damping"]}.get(outlet.field, [])
        for key, values in gains.items():
            asked, driver = values[outlet.indices], getattr(own, key)[outlet.indices]
            unlike = ~np.isclose(asked, driver, rtol=GAIN_TOLERANCE) & (key in acting)
            for place in np.flatnonzero(unlike):
                raise InputError(
                    f"{bundle.source}: its {key} for '{outlet.names[place]}' is {asked[place]:g}, "
                    f"not {driver[place]:g}, and {outlet.settings.topic} carries no gains. Use "
                    "the impedance interface, or set the driver's gains and restart the graph."
                )
            values[outlet.indices] = driver
    return replace(traits, servo=replace(traits.servo, **gains))
